package librados

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"sync"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/osdclient"
)

// Reader streams the data that an object had when it was opened. It gives those
// bytes or ErrChanged, never others. An object of up to 4 MiB is fetched whole by
// Open. A striped one is unaffected by changes of its xattrs and omap, and stays
// readable for about a minute after it is replaced or removed, unless the cluster
// is short of space. A larger plain one gives ErrChanged past its first 4 MiB
// after any write, even to its xattrs or omap: one version covers them all, so
// nothing proves that the data is the same. PutFrom stores such data striped.
//
// A Reader is safe for concurrent use. Its reads wait for the cluster until it
// is closed, or until the context given by StreamContext ends.
type Reader struct {
	pool  *Pool
	name  string
	head  head
	start []byte // The first bytes of a plain object.
	unit  int64  // No fetch crosses a multiple of this.

	life context.Context
	stop context.CancelCauseFunc

	mu     sync.Mutex
	off    int64
	ahead  []*fetch // Contiguous, and the first holds off.
	window int      // How many fetches to keep going. It grows while reading is sequential.
}

type fetch struct {
	off, n int64
	done   chan struct{}
	data   buf.Buf
	err    error
}

// Open returns a Reader of an object of any size. ctx covers only this call.
func (p *Pool) Open(ctx context.Context, name string, opts ...ReadOption) (*Reader, error) {
	r := &Reader{pool: p, name: name, unit: p.client.striping.partSize, window: 1}
	steps := newRead(opts)
	defer steps.recycle()
	steps.queries = append(steps.queries, dataQuery(0, r.unit))
	_, err := p.read(ctx, name, steps, func(h head, plain []byte) error {
		r.head, r.start = h, bytes.Clone(plain)
		return nil
	})
	if err != nil {
		return nil, p.fail("open", name, err)
	}
	if r.head.Striped {
		r.unit = r.head.layout.partSize
	}
	if steps.stream == nil {
		steps.stream = context.Background()
	}
	r.life, r.stop = context.WithCancelCause(steps.stream)
	return r, nil
}

// Info describes the object as it was opened.
func (r *Reader) Info() Info { return r.head.Info }

// Close frees the Reader's buffers, and ends its reads with fs.ErrClosed.
func (r *Reader) Close() error {
	r.stop(fs.ErrClosed)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropAhead()
	return nil
}

// Read implements io.Reader. It reads ahead, by up to 32 MiB.
func (r *Reader) Read(b []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	data, err := r.peek()
	n := copy(b, data)
	r.advance(n)
	return n, err
}

// WriteTo implements io.WriterTo, which spares io.Copy a copy.
func (r *Reader) WriteTo(w io.Writer) (total int64, err error) {
	for {
		// The lock is not held across the write, which Close could not interrupt.
		r.mu.Lock()
		data, err := r.peek()
		var held buf.Buf
		if err == nil {
			held = r.ahead[0].data.Retain()
			r.advance(len(data))
		}
		r.mu.Unlock()
		if err == io.EOF {
			return total, nil
		} else if err != nil {
			return total, err
		}
		n, err := w.Write(data)
		held.Release()
		if total += int64(n); n < len(data) {
			_, _ = r.Seek(int64(n-len(data)), io.SeekCurrent) // Back over what was just read.
			if err == nil {
				err = io.ErrShortWrite
			}
		}
		if err != nil {
			return total, err
		}
	}
}

// Seek implements io.Seeker.
func (r *Reader) Seek(offset int64, whence int) (int64, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch whence {
	case io.SeekStart:
	case io.SeekCurrent:
		offset += r.off
	case io.SeekEnd:
		offset += r.head.Size
	default:
		return 0, r.pool.fail("seek", r.name, invalid("whence is %d; use io.SeekStart, io.SeekCurrent or io.SeekEnd", whence))
	}
	if offset < 0 {
		return 0, r.pool.fail("seek", r.name, invalid("the position would be negative"))
	}
	if len(r.ahead) > 0 && (offset < r.ahead[0].off || offset >= r.ahead[0].off+r.ahead[0].n) {
		r.dropAhead()
	}
	r.off = offset
	return offset, nil
}

// ReadAt implements io.ReaderAt. It fetches only what it is asked for.
func (r *Reader) ReadAt(b []byte, off int64) (int, error) {
	if off < 0 {
		return 0, r.pool.fail("read", r.name, invalid("the offset is negative"))
	}
	if err := r.ended(); err != nil {
		return 0, err
	}
	n := int(r.head.within(off, int64(len(b))))
	if err := gather(r.life, b[:n], off, r.unit, r.get); err != nil {
		return 0, r.pool.fail("read", r.name, err)
	}
	if n < len(b) {
		return n, io.EOF
	}
	return n, nil
}

func (r *Reader) ended() error {
	if r.life.Err() == nil {
		return nil
	}
	return r.pool.fail("read", r.name, osdclient.Interruption(r.life, ""))
}

// get returns n bytes that lie within one unit.
func (r *Reader) get(ctx context.Context, off, n int64) (buf.Buf, error) {
	if r.head.Striped {
		return r.pool.readPart(ctx, r.head.layout, off, n)
	}
	if off+n <= int64(len(r.start)) {
		return buf.Buf{B: r.start[off : off+n]}, nil
	}
	reply, err := r.pool.readVersion(ctx, r.name, r.head.Version, dataQuery(off, n))
	if err != nil {
		return buf.Buf{}, err
	}
	return exactly(reply.Data, n)
}

// peek returns the bytes at r.off that the first fetch holds.
func (r *Reader) peek() ([]byte, error) {
	if r.life.Err() != nil && len(r.ahead) == 0 {
		return nil, r.ended()
	}
	if r.off >= r.head.Size {
		return nil, io.EOF
	}
	next := r.off
	if n := len(r.ahead); n > 0 {
		next = r.ahead[n-1].off + r.ahead[n-1].n
	}
	for len(r.ahead) < r.window && next < r.head.Size {
		f := &fetch{off: next, n: r.head.within(next, r.unit-next%r.unit), done: make(chan struct{})}
		go func() {
			defer close(f.done)
			f.data, f.err = r.get(r.life, f.off, f.n)
		}()
		r.ahead, next = append(r.ahead, f), next+f.n
	}
	f := r.ahead[0]
	if <-f.done; f.err != nil {
		r.dropAhead()
		return nil, r.pool.fail("read", r.name, f.err)
	}
	return f.data.B[r.off-f.off:], nil
}

func (r *Reader) advance(n int) {
	if r.off += int64(n); n > 0 && r.off == r.ahead[0].off+r.ahead[0].n {
		r.ahead[0].data.Release()
		r.ahead, r.window = r.ahead[1:], min(2*r.window, parallelParts)
	}
}

// dropAhead leaves the buffers of unfinished fetches to the garbage collector.
func (r *Reader) dropAhead() {
	for _, f := range r.ahead {
		select {
		case <-f.done:
			f.data.Release()
		default:
		}
	}
	r.ahead, r.window = nil, 1
}
