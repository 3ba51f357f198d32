package rbd

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/librados"
)

const (
	// dataFanOut bounds one call's requests that carry data, and fanOut the others.
	dataFanOut = 8
	fanOut     = 32
)

func checkRange(off, n, size int64) error {
	if off < 0 || n < 0 || off > size || n > size-off {
		return errorf(ErrOutOfRange, "%d bytes at offset %d are not within the image's %d bytes", n, off, size)
	}
	return nil
}

// split runs f on the part of b, which is at off in the image, in each object. Within
// one object it stays on the caller's goroutine.
func split(ctx context.Context, l *layer, b []byte, off int64, f func(l *layer, ctx context.Context, object int64, b []byte, off int64) error) error {
	if err := checkRange(off, int64(len(b)), l.size); err != nil || len(b) == 0 {
		return err
	}
	if off%ObjectSize+int64(len(b)) <= ObjectSize {
		return f(l, ctx, off/ObjectSize, b, off%ObjectSize)
	}
	// A failure does not cancel the others, which would leave their outcome open.
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(dataFanOut)
	for len(b) > 0 && failed.Err() == nil {
		at, part := off, b[:min(int64(len(b)), ObjectSize-off%ObjectSize)]
		group.Go(func() error { return f(l, ctx, at/ObjectSize, part, at%ObjectSize) })
		b, off = b[len(part):], off+int64(len(part))
	}
	return group.Wait()
}

// each runs f on the objects from one up to another that next finds, several at once.
func each(ctx context.Context, next finder, from, to int64, width int, f func(object int64) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(width)
	for failed.Err() == nil {
		object, err := next(ctx, from)
		if err != nil {
			_ = group.Wait() // One error is enough.
			return err
		}
		if object >= to {
			break
		}
		group.Go(func() error { return f(object) })
		from = object + 1
	}
	return group.Wait()
}

// Read fills b from an offset. What was never written reads as zeros.
func (img *Image) Read(ctx context.Context, b []byte, off int64, opts ...Option) error {
	if err := checkUnheeded(opts); err != nil {
		return img.fail("read", err)
	}
	ctx, cancel := img.bindIO(ctx)
	defer cancel()
	err := img.admit(ctx, int64(len(b)))
	for current := false; err == nil && !current; {
		err = img.onTop(ctx, func(top *layer) error {
			err := split(ctx, top, b, off, (*layer).read)
			// An older version's parent may have shown where an object has since been discarded.
			current = img.view.Load().top == top
			return err
		})
	}
	return img.fail("read", err)
}

// ReadAt implements io.ReaderAt. It waits out any outage, until the Image ends.
func (img *Image) ReadAt(b []byte, off int64) (int, error) {
	for {
		size := img.Size()
		if off >= size && img.Err() == nil {
			return 0, io.EOF
		}
		n := len(b)
		if off >= 0 {
			n = int(max(0, min(int64(n), size-off)))
		}
		switch err := img.Read(img.life, b[:n], off); {
		case errors.Is(err, ErrOutOfRange) && img.Size() != size:
		case err != nil:
			return 0, err
		case n < len(b):
			return n, io.EOF
		default:
			return n, nil
		}
	}
}

// Write stores b at an offset, durably. After an error, any part of b may have been stored.
func (img *Image) Write(ctx context.Context, b []byte, off int64, opts ...Option) error {
	if err := checkUnheeded(opts); err != nil {
		return img.fail("write", err)
	}
	ctx, cancel := img.bindIO(ctx)
	defer cancel()
	return img.fail("write", img.change(ctx, int64(len(b)), func(top *layer) error {
		return split(ctx, top, b, off, img.write)
	}))
}

// WriteAt implements io.WriterAt. It waits out any outage, until the Image ends.
// It does not grow the image.
func (img *Image) WriteAt(b []byte, off int64) (int, error) {
	if err := img.Write(img.life, b, off); err != nil {
		return 0, err
	}
	return len(b), nil
}

// change runs f, which sends some bytes, within the limits and the gate.
func (img *Image) change(ctx context.Context, bytes int64, f func(*layer) error) error {
	if img.ReadOnly() {
		return ErrReadOnly
	}
	if err := img.admit(ctx, bytes); err != nil {
		return err
	}
	return img.gated(ctx, f)
}

func (img *Image) gated(ctx context.Context, f func(*layer) error) error {
	if err := img.gate.Acquire(ctx, 1); err != nil {
		return err
	}
	defer img.gate.Release(1)
	return img.onTop(ctx, f)
}

func (img *Image) write(l *layer, ctx context.Context, object int64, b []byte, off int64) error {
	m, err := img.objects.get(ctx)
	if err != nil {
		return err
	}
	name, effect, marked := l.name(object), librados.WriteAt(b, off), m.has(object)
	if shown := within(object, l.overlap); shown > 0 && !img.hides(off, int64(len(b)), shown) {
		if marked {
			if err := l.data.insist(ctx, name, librados.IfExists(), effect); !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		if err := img.copyUp(ctx, l, object); err != nil {
			return err
		}
	}
	if !marked {
		if err := img.mark(ctx, m, object); err != nil {
			return err
		}
	}
	return l.data.insist(ctx, name, effect)
}

// hides reports whether a change of n bytes at off in an object leaves no version in
// need of the bytes that the parent shows there.
func (img *Image) hides(off, n, shown int64) bool {
	return off == 0 && n >= shown && !img.view.Load().header.hasPast()
}

// Discard turns n bytes at off into zeros that take no space, once no snapshot
// shares them. It works on a full cluster, except where a clone first has to copy
// its parent's data: for the rest of an object, or for its own snapshots. It heeds
// OnProgress.
func (img *Image) Discard(ctx context.Context, off, n int64, opts ...Option) error {
	return img.fail("discard", img.zero(ctx, off, n, gather(opts)))
}

// WriteZeroes makes n bytes at off read as zeros. It does what Discard does: space
// cannot be set aside for later writes, since nothing is overwritten in place.
func (img *Image) WriteZeroes(ctx context.Context, off, n int64, opts ...Option) error {
	return img.fail("write zeros to", img.zero(ctx, off, n, gather(opts)))
}

func (img *Image) zero(ctx context.Context, off, n int64, o options) error {
	if err := o.unheeded(); err != nil {
		return err
	}
	ctx, cancel := img.bind(ctx)
	defer cancel()
	return img.change(ctx, 0, func(top *layer) error {
		if err := checkRange(off, n, top.size); err != nil || n == 0 {
			return err
		}
		progress, to := newProgress(o, n), objectsIn(off+n)
		return each(ctx, top.vouched(top.next, to), off/ObjectSize, to, fanOut, func(object int64) error {
			defer progress.pass(object - off/ObjectSize)
			from := within(object, off)
			return img.zeroObject(ctx, top, object, from, within(object, off+n)-from)
		})
	})
}

func (img *Image) zeroObject(ctx context.Context, l *layer, object, off, n int64) error {
	name, shown := l.name(object), within(object, l.overlap)
	effect := librados.Zero(off, n)
	if off == 0 && n == within(object, l.size) {
		if shown == 0 {
			return l.data.remove(ctx, name)
		}
		// An empty object keeps the parent from showing through.
		effect = librados.Truncate(0)
	}
	if shown > 0 && img.hides(off, n, shown) {
		m, err := img.objects.get(ctx)
		if err == nil {
			err = img.mark(ctx, m, object)
		}
		if err != nil {
			return err
		}
		return l.data.insist(ctx, name, effect, librados.UseReserve())
	}
	if off < shown {
		if err := img.copyUp(ctx, l, object); err != nil {
			return err
		}
	}
	return orAbsent(l.data.insist(ctx, name, librados.IfExists(), effect, librados.UseReserve()))
}
