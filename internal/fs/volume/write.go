package volume

import (
	"context"
	"math/bits"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/fs/meta"
	"github.com/shoal-storage/shoal/librados"
)

const (
	// The bytes that all files, and one, may have buffered or in flight.
	writeMemory, fileMemory = 128 << 20, 48 << 20
	maxFlights, maxRuns     = 32, 256 // Of one file, and of one chunk.

	markAhead = 31
)

// chunk is what is to be done to one object: first the cut, then the hole or the runs.
type chunk struct {
	cut  int64 // The size to cut it to, or -1.
	hole [2]int64
	runs []run // In the order of their writing.
	held int64 // Of memory.

	replaces int64 // The recorded size, if the cut empties the file and that is not recorded.
}

type run struct {
	off  int64
	data buf.Buf
	n    int
}

// flight is a chunk on its way.
type flight struct {
	object int64
	era    uint64
	held   int64
	done   chan struct{}
	err    error
}

func (f *file) chunk(object int64) *chunk {
	c := f.chunks[object]
	if c == nil {
		if f.chunks == nil {
			f.chunks = map[int64]*chunk{}
		}
		c = &chunk{cut: -1}
		f.chunks[object] = c
	}
	return c
}

func (v *Volume) free(c *chunk) {
	for _, r := range c.runs {
		r.data.Release()
	}
	v.writeMemory.Release(c.held)
}

func (f *file) dropChunks() {
	for _, c := range f.chunks {
		f.buffered -= c.held
		f.v.free(c)
	}
	f.chunks = nil
}

// write buffers data, and sends each object's share when it is complete.
func (f *file) write(ctx context.Context, data []byte, off int64) (written int, err error) {
	if off != f.streakEnd {
		f.streak = 0
	}
	era := f.era
	for written < len(data) && err == nil {
		var n int
		n, err = f.writeSome(ctx, data[written:], off)
		written, off, f.streak = written+n, off+int64(n), f.streak+int64(n)
	}
	if f.streakEnd = off; era != f.era || written == 0 {
		return 0, err
	}
	if f.grown == nil {
		f.grownSince = time.Now()
	}
	f.size = max(f.size, off)
	f.used = min(f.size, f.used+int64(written))
	f.grown = &growth{f.size, f.used, time.Now()}
	f.changed()
	return written, nil
}

func (f *file) writeSome(ctx context.Context, data []byte, off int64) (int, error) {
	object, within := off/meta.ObjectSize, off%meta.ObjectSize
	data = data[:min(int64(len(data)), meta.ObjectSize-within)]
	r := f.openRun(object, within)
	if r == nil {
		// A buffer as large as the streak so far makes few runs, and wastes at most half.
		room := min(max(int64(len(data)), f.streak), meta.ObjectSize-within)
		held := int64(buf.Align) << bits.Len64(uint64(room-1)/buf.Align)
		if err := f.reserve(ctx, held); err != nil {
			return 0, err
		}
		c := f.chunk(object)
		c.runs = append(c.runs, run{off: within, data: buf.Get(int(min(held, meta.ObjectSize-within)))})
		c.held, f.buffered = c.held+held, f.buffered+held
		r = &c.runs[len(c.runs)-1]
	}
	n := copy(r.data.B[r.n:], data)
	r.n += n
	if within+int64(n) == meta.ObjectSize || len(f.chunks[object].runs) >= maxRuns {
		f.push(object)
	}
	return n, nil
}

// openRun returns the last run of an object, if it ends at an offset and has room.
func (f *file) openRun(object, within int64) *run {
	if c := f.chunks[object]; c != nil && len(c.runs) > 0 {
		if r := &c.runs[len(c.runs)-1]; r.off+int64(r.n) == within && r.n < len(r.data.B) {
			return r
		}
	}
	return nil
}

// reserve waits for memory. It sends its own buffers first, so those who wait hold none
// that will not come back.
func (f *file) reserve(ctx context.Context, n int64) error {
	if err := f.throttle(ctx); err != nil {
		return err
	}
	if f.v.writeMemory.TryAcquire(n) {
		return nil
	}
	f.pushAll()
	f.v.starved.Add(1)
	defer f.v.starved.Add(-1)
	signal(f.v.pressure)
	return f.v.writeMemory.Acquire(ctx, n)
}

// throttle waits until the file may send more.
func (f *file) throttle(ctx context.Context) error {
	for {
		if err := f.reap(); err != nil || f.buffered < fileMemory && len(f.flights) < maxFlights && len(f.chunks) < maxRuns {
			return err
		}
		if len(f.flights) == 0 {
			f.pushAll()
		}
		if err := await(ctx, f.flights[0].done); err != nil {
			return err
		}
	}
}

func (f *file) pushAll() {
	for object := range f.chunks {
		f.push(object)
	}
}

// push sends an object's chunk, after any that is on its way to the same object.
func (f *file) push(object int64) {
	c, lease := f.chunks[object], f.lease
	delete(f.chunks, object)
	var before *flight
	for _, other := range f.flights {
		if other.object == object {
			before = other
		}
	}
	fl := &flight{object: object, era: f.era, held: c.held, done: make(chan struct{})}
	f.flights = append(f.flights, fl)
	ahead := min(f.streak/meta.ObjectSize*4, markAhead)
	shorter, at := f.size < c.replaces, f.grownSince
	go func() {
		defer close(fl.done)
		defer f.v.free(c)
		if before != nil {
			<-before.done
		}
		ctx := f.v.life
		if shorter {
			if fl.err = f.recordEmpty(ctx, lease, at); fl.err != nil {
				return
			}
		}
		fl.err = f.v.makingRoom(ctx, func() error {
			if len(c.runs) > 0 && object > 0 {
				if err := f.mark(ctx, lease, object, ahead); err != nil {
					return err
				}
			}
			return lease.ChangeData(ctx, object, c.steps()...)
		})
	}()
}

func (f *file) mark(ctx context.Context, lease *meta.Lease, object, ahead int64) error {
	f.marking.Lock()
	defer f.marking.Unlock()
	group := object / meta.MarkGroup
	if f.marks[group]&(1<<(object%meta.MarkGroup)) != 0 {
		return nil
	}
	marks, untrimmed, err := lease.Mark(ctx, object, ahead)
	if err != nil {
		return err
	}
	if untrimmed {
		f.untrimmed.Store(true)
	}
	if f.marks == nil || len(f.marks) > 1024 {
		f.marks = map[int64]uint64{}
	}
	f.marks[group] = marks
	return nil
}

// steps that only remove data work on a full pool.
func (c *chunk) steps() (steps []librados.WriteOption) {
	switch {
	case len(c.runs) > 0:
		if c.cut >= 0 {
			steps = append(steps, librados.Truncate(c.cut))
		}
		for _, r := range c.runs {
			steps = append(steps, librados.WriteAt(r.data.B[:r.n], r.off))
		}
		return steps
	case c.cut == 0:
		return append(steps, librados.Remove())
	case c.cut > 0:
		return append(steps, librados.IfExists(), librados.Truncate(c.cut), librados.UseReserve())
	}
	return append(steps, librados.IfExists(), librados.Zero(c.hole[0], c.hole[1]-c.hole[0]), librados.UseReserve())
}

func (f *file) awaitFlights(ctx context.Context) error {
	for _, fl := range f.flights {
		if err := await(ctx, fl.done); err != nil {
			return err
		}
	}
	return nil
}

// reap drops the flights that have landed. If one has failed, it loses all unsaved writes.
func (f *file) reap() error {
	var failure error
	f.flights = slices.DeleteFunc(f.flights, func(fl *flight) bool {
		select {
		case <-fl.done:
			if f.buffered -= fl.held; failure == nil && fl.era == f.era {
				failure = fl.err
			}
			return true
		default:
			return false
		}
	})
	if failure != nil {
		return f.lose(failure)
	}
	return nil
}
