package catalog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/librados"
)

// readAhead bounds the pieces that one Reader holds.
const readAhead = 8

// Reader streams a range of an Object, and gives those bytes or an error. While it is
// open, the data outlives a replacement of the object, unless the pool is full. It is
// for one goroutine.
type Reader struct {
	o    *Object
	ctx  context.Context
	stop context.CancelFunc
	room *allowance

	// What is yet to be asked for: left bytes, from offset in the object.
	next         stretch // Its first blob holds offset. It is empty once used up.
	offset, left int64

	ahead []*fetch // The first is being consumed, if rest is not nil.
	rest  []byte
	err   error
}

type fetch struct {
	name   string
	data   buf.Buf
	ticket ticket
	done   chan struct{}
	err    error
}

// Open returns a Reader of n bytes at off, which lasts as long as ctx. It waits for the
// first of them, so that most failures come before an answer is begun.
func (o *Object) Open(ctx context.Context, off, n int64) (*Reader, error) {
	if off < 0 || n < 0 || off > o.Size || n > o.Size-off {
		return nil, fmt.Errorf("%d bytes at %d are not within an object of %d: %w", n, off, o.Size, fs.ErrInvalid)
	}
	if n == 0 {
		return &Reader{}, nil
	}
	if o.locator == nil {
		return &Reader{rest: o.data[off : off+n]}, nil
	}
	next, err := o.stretchAt(ctx, off)
	if err != nil {
		return nil, err
	}
	room, err := o.c.memory.admit(ctx, n, o.c.opts.Patience)
	if err != nil {
		return nil, err
	}
	r := &Reader{o: o, room: room, next: next, offset: off, left: n}
	r.ctx, r.stop = context.WithCancel(ctx)
	if n > pieceSize {
		go o.c.keepPinned(r.ctx, o.shard, o.locator.blob.id)
	}
	if err := r.advance(); err != nil {
		r.release()
		return nil, err
	}
	return r, nil
}

// keepPinned holds off the collection of some data until ctx ends. A short read never
// gets as far as writing. If a pin fails, the reader only risks ErrChanged.
func (c *Catalog) keepPinned(ctx context.Context, shard string, data id) {
	for sleep.For(ctx, max(c.opts.Grace/3, 100*time.Millisecond)) == nil {
		until := appendTime(nil, now().Add(c.opts.Grace))
		_ = c.cluster.do(ctx, shard, librados.IfExists(), librados.SetOmap(data.in(pinKeys), until))
	}
}

func (r *Reader) ask(t ticket) {
	b, at := r.next.blobs[0], r.offset-r.next.start
	within := at % b.pieceSize
	n := min(r.left, b.size-at, b.pieceSize-within, pieceSize)
	f := &fetch{name: pieceName(b.id, at/b.pieceSize), data: buf.Get(int(n)), ticket: t, done: make(chan struct{})}
	r.offset, r.left, r.ahead = r.offset+n, r.left-n, append(r.ahead, f)
	r.next = r.next.from(r.offset)
	go func() {
		defer close(f.done)
		f.err = r.o.c.cluster.readAt(r.ctx, f.name, f.data.B, within)
	}()
}

func (r *Reader) dropFirst() {
	f := r.ahead[0]
	<-f.done
	f.data.Release()
	f.ticket.giveBack()
	r.ahead, r.rest = r.ahead[1:], nil
}

// advance makes rest hold something.
func (r *Reader) advance() error {
	if len(r.rest) > 0 || r.err != nil {
		return r.err
	}
	if r.rest != nil && len(r.ahead) > 0 {
		r.dropFirst()
	}
	if r.left > 0 && len(r.next.blobs)+len(r.ahead) == 0 {
		if r.next, r.err = r.o.stretchAt(r.ctx, r.offset); r.err != nil {
			return r.err
		}
	}
	for r.left > 0 && len(r.next.blobs) > 0 && len(r.ahead) < readAhead {
		t := r.room.try() // With nothing ahead, the stream's own is free.
		if t == nil {
			break
		}
		r.ask(t)
	}
	if len(r.ahead) == 0 {
		return io.EOF
	}
	f := r.ahead[0]
	<-f.done
	switch {
	case errors.Is(f.err, fs.ErrNotExist), errors.Is(f.err, io.EOF):
		r.err = r.o.explainLoss(r.ctx, f.name)
	case f.err != nil:
		r.err = f.err
	default:
		r.rest = f.data.B
	}
	return r.err
}

// Read implements io.Reader.
func (r *Reader) Read(b []byte) (int, error) {
	if err := r.advance(); err != nil {
		return 0, err
	}
	n := copy(b, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

// WriteTo implements io.WriterTo, and copies nothing.
func (r *Reader) WriteTo(w io.Writer) (total int64, err error) {
	for {
		if err := r.advance(); err == io.EOF {
			return total, nil
		} else if err != nil {
			return total, err
		}
		n, err := w.Write(r.rest)
		total, r.rest = total+int64(n), r.rest[n:]
		if err != nil {
			return total, err
		}
	}
}

// Close frees the buffers. It never fails.
func (r *Reader) Close() error {
	r.release()
	return nil
}

func (r *Reader) release() {
	if r.room != nil {
		r.stop()
		for len(r.ahead) > 0 {
			r.dropFirst()
		}
		r.room.close()
	}
	r.room, r.rest, r.err = nil, nil, fs.ErrClosed
}
