package rbd

import (
	"context"

	"github.com/shoal-storage/shoal/librados"
)

// Resize sets an image's size. Shrinking drops the data past the new end for good,
// except from snapshots, and what growing adds reads as zeros. It heeds OnProgress.
func Resize(ctx context.Context, p *librados.Pool, name string, size int64, opts ...Option) error {
	return fail("resize", p, name, submit(ctx, p, name, request{Op: opResize, Size: size}, gather(opts)))
}

// Resize is the function of that name, for the owner.
func (img *Image) Resize(ctx context.Context, size int64, opts ...Option) error {
	return img.fail("resize", img.perform(ctx, request{Op: opResize, Size: size}, gather(opts)))
}

func (img *Image) resize(ctx context.Context, size int64, o options) error {
	h := img.view.Load().header
	if size >= h.Size {
		defer img.announce(ctx)
		return img.commit(func(h *header) { h.Size = size })
	}
	if size < h.Overlap && h.hasPast() {
		// The snapshots share the overlap, so they need their own copy of what it loses.
		if err := img.copyUpFrom(ctx, size, o); err != nil {
			return err
		}
	}
	err := img.drained(ctx, func() error {
		return img.commit(func(h *header) { h.Size, h.Overlap, h.Trim = size, min(size, h.Overlap), true })
	})
	if err != nil {
		return err
	}
	img.announce(ctx)
	if err := img.trim(ctx, o); err != nil {
		return err
	}
	return img.leaveParent(ctx)
}

// trim drops the data past the image's end, if the header says that there may be any.
func (img *Image) trim(ctx context.Context, o options) error {
	v := img.view.Load()
	if !v.header.Trim {
		return nil
	}
	if err := v.top.dropFrom(ctx, v.header.Size, newProgress(o, 0)); err != nil {
		return err
	}
	return img.commit(func(h *header) { h.Trim = false })
}

// dropFrom removes a head's data from an offset on.
func (l *layer) dropFrom(ctx context.Context, off int64, progress *progress) error {
	return progress.finish(each(ctx, l.nextOwn, off/ObjectSize, maxObjects, fanOut, func(object int64) error {
		defer progress.pass(object)
		if keep := within(object, off); keep > 0 {
			return orAbsent(l.data.insist(ctx, l.name(object), librados.IfExists(), librados.Zero(keep, ObjectSize-keep), librados.UseReserve()))
		}
		return l.data.remove(ctx, l.name(object))
	}))
}
