package volume

import (
	"context"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/fs/meta"
)

const (
	blockSize  = 1 << 20
	maxAhead   = 16       // Blocks of one handle.
	readMemory = 96 << 20 // Of all. Without any, reads go straight to the cluster.
	aheadTime  = 2 * time.Second
	// The kernel's own reads ahead come out of order by up to so much.
	aheadSlack = 512 << 10
	// holeTries is how often a hole is read, in a file that is saved anew each time.
	holeTries = 4
)

// Read fills b from an offset. It is short only at the end of the file.
func (h *Handle) Read(ctx context.Context, b []byte, off int64) (total int, err error) {
	if err := h.usable(false); err != nil {
		return 0, err
	}
	a, err := h.v.describe(h.node)
	if err == nil && int64(len(b)) > a.Size-off {
		a, err = h.v.GetAttr(ctx, h.node.ino)
	}
	if err != nil || off >= a.Size {
		return 0, err
	}
	b = b[:min(int64(len(b)), a.Size-off)]
	h.plan(off, int64(len(b)), a.Size)
	for len(b) > 0 {
		part := b[:min(int64(len(b)), blockSize-off%blockSize)]
		n := len(part)
		if !h.readBlock(ctx, part, off) {
			if n, err = h.fetch(ctx, part, off); err != nil {
				return 0, err // A short read would pass for the end.
			}
		}
		if total += n; n < len(part) {
			break
		}
		b, off = b[n:], off+int64(n)
	}
	return total, nil
}

// fetch reads within one object.
func (h *Handle) fetch(ctx context.Context, b []byte, off int64) (int, error) {
	v, object := h.v, off/meta.ObjectSize
	for try := 1; ; try++ {
		before, err := v.describe(h.node)
		if err == nil {
			err = h.file.expose(ctx, object)
		}
		if err != nil {
			return 0, err
		}
		n, err := v.store.ReadData(ctx, h.node.ino, object, b, off%meta.ObjectSize)
		if err != nil || n == len(b) {
			return n, err
		}
		// What is missing is a hole only if the file covered it all along. It may have been
		// removed, or cut and written again.
		if _, err := v.store.Inode(ctx, h.node.ino, nil); err != nil {
			return 0, err
		}
		after, err := v.describe(h.node)
		if err != nil || after.Stamp == before.Stamp || after.Size <= off || try == holeTries {
			clear(b[n:])
			return int(min(int64(len(b)), max(min(before.Size, after.Size)-off, 0))), err
		}
	}
}

// expose waits until an object has this mount's writes.
func (f *file) expose(ctx context.Context, object int64) error {
	if !f.isActive() {
		return nil
	}
	if err := enter(ctx, f.turn); err != nil {
		return err
	}
	if f.chunks[object] != nil {
		f.push(object)
	}
	var waits []*flight
	for _, fl := range f.flights {
		if fl.object == object && fl.era == f.era {
			waits = append(waits, fl)
		}
	}
	f.leave()
	for _, fl := range waits {
		if err := await(ctx, fl.done); err != nil {
			return err
		}
		if fl.err != nil {
			return &lostWrite{cause: fl.err}
		}
	}
	return nil
}

// readAhead holds the blocks in front of a sequential reader.
type readAhead struct {
	mu           sync.Mutex
	next, streak int64
	edition      uint64
	blocks       map[int64]*block
	idle         *time.Timer
}

type block struct {
	data  buf.Buf
	n     int // Zero after an error.
	done  chan struct{}
	users atomic.Int32
	v     *Volume
}

func (b *block) release() {
	if b.users.Add(-1) == 0 {
		b.data.Release()
		b.v.readMemory.Release(blockSize)
	}
}

func (r *readAhead) keep(from, to int64) {
	for i, b := range r.blocks {
		if i < from || i >= to {
			delete(r.blocks, i)
			b.release()
		}
	}
}

func (r *readAhead) dropAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.keep(0, 0); r.idle != nil {
		r.idle.Stop()
	}
}

// plan notes a read, and if it continues others, asks for what follows.
func (h *Handle) plan(off, n, size int64) {
	r := &h.ahead
	r.mu.Lock()
	defer r.mu.Unlock()
	edition := h.node.edition.Load()
	if jump := max(off-r.next, r.next-off); edition != r.edition || jump > aheadSlack || jump > 0 && n < 32<<10 {
		r.keep(0, 0)
		r.edition, r.next, r.streak = edition, off, 0
	}
	r.next, r.streak = max(r.next, off+n), r.streak+n
	if r.streak <= n || r.streak < 128<<10 {
		return
	}
	first := off / blockSize
	end := min(first+min(2+r.streak/blockSize, maxAhead), (size+blockSize-1)/blockSize)
	r.keep((off-aheadSlack)/blockSize, end+1)
	if r.blocks == nil {
		r.blocks, r.idle = map[int64]*block{}, time.AfterFunc(aheadTime, r.dropAll)
	}
	r.idle.Reset(aheadTime)
	for i := first; i < end; i++ {
		if r.blocks[i] != nil {
			continue
		}
		if !h.v.readMemory.TryAcquire(blockSize) {
			return
		}
		b := &block{data: buf.Get(int(min(blockSize, size-i*blockSize))), done: make(chan struct{}), v: h.v}
		b.users.Store(2)
		r.blocks[i] = b
		go func() {
			defer b.release()
			defer close(b.done)
			if n, err := h.fetch(h.v.life, b.data.B, i*blockSize); err == nil {
				b.n = n
			}
		}()
	}
}

// readBlock reports whether it could fill part from what was read ahead.
func (h *Handle) readBlock(ctx context.Context, part []byte, off int64) bool {
	r := &h.ahead
	r.mu.Lock()
	b := r.blocks[off/blockSize]
	if b == nil || r.edition != h.node.edition.Load() {
		r.mu.Unlock()
		return false
	}
	b.users.Add(1)
	r.mu.Unlock()
	defer b.release()
	within := int(off % blockSize)
	if await(ctx, b.done) != nil || within+len(part) > b.n {
		return false
	}
	copy(part, b.data.B[within:])
	return true
}

// Next is lseek for the next data, or else the next hole. It sees only the holes that
// cover whole objects.
func (h *Handle) Next(ctx context.Context, off int64, data bool) (int64, error) {
	a, err := h.v.GetAttr(ctx, h.node.ino)
	if err != nil {
		return 0, err
	}
	if off < 0 || off >= a.Size {
		return 0, syscall.ENXIO
	}
	h.v.mu.Lock()
	unsure := h.file.writers > 0 || h.v.active[h.file] // The kernel may hold pages of an mmap, too.
	h.v.mu.Unlock()
	if unsure && data {
		return off, nil
	} else if unsure {
		return a.Size, nil
	}
	hole := off / meta.ObjectSize
	for n, err := range h.v.store.Marked(ctx, a.Ino, hole, objectsIn(a.Size)) {
		if err != nil || data {
			return max(off, n*meta.ObjectSize), err
		}
		if n > hole {
			break
		}
		hole++
	}
	if data {
		return 0, syscall.ENXIO
	}
	return min(max(off, hole*meta.ObjectSize), a.Size), nil
}
