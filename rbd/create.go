package rbd

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/imagenames"
	"github.com/shoal-storage/shoal/librados"
)

// Create makes an image of size bytes, which reads as zeros and takes no space. A name
// is 1 to 255 bytes of UTF-8 without '/', '@' or control characters, and so is a
// snapshot's. What an interrupted creation or removal left of the name is cleared first.
func Create(ctx context.Context, p *librados.Pool, name string, size int64, opts ...Option) error {
	return fail("create", p, name, createFilled(ctx, p, name, size, gather(opts), func(*Image) error { return nil }))
}

// createFilled makes an image that nobody can see until fill has returned nil.
func createFilled(ctx context.Context, p *librados.Pool, name string, size int64, o options, fill func(*Image) error) error {
	return build(ctx, p, name, state{Size: size}, o, fill)
}

func build(ctx context.Context, p *librados.Pool, name string, first state, o options, fill func(*Image) error) error {
	if err := errors.Join(checkName("image", name), checkSize(first.Size)); err != nil {
		return err
	}
	s, err := o.store(p)
	if err != nil {
		return err
	}
	// The entry comes first, so that nothing exists that the directory does not lead to.
	e := entry{ID: imagenames.NewID(), Name: name, Phase: creating}
	img, watch, err := candidate(ctx, s, e, o.doing("create"), brief)
	if err != nil {
		return err
	}
	first.Created = time.Now().UnixNano()
	if err = img.install(&header{state: first}, false); err == nil {
		err = s.claim(ctx, e, o)
	}
	if err != nil {
		_ = watch.Close() // It lapses by itself.
		return img.leave(err)
	}
	img.watching.Go(func() { img.listen(watch, img.heedRequest) })
	if err = img.found(ctx, first); err == nil {
		err = fill(img)
	}
	if err == nil {
		err = img.publish(ctx)
	}
	if err != nil {
		tidy, o, cancel := img.tidying(ctx)
		defer cancel()
		_ = img.destroy(tidy, o) // What is left goes with the name's next use.
	}
	return img.leave(err)
}

// claim enters a new image in the directory, in place of any that is unfinished.
func (s store) claim(ctx context.Context, e entry, o options) error {
	for {
		if err := s.swap(ctx, entry{}, e); !errors.Is(err, errTaken) {
			return err
		}
		old, err := s.named(ctx, e.Name)
		if err == nil {
			err = s.clearUnfinished(ctx, old, o)
		}
		if busy, ok := errors.AsType[*BusyError](err); ok {
			return errorf(errTaken, "an image of that name is being created or removed by %v", busy.Holder)
		}
		if err != nil && !errors.Is(err, ErrNoImage) {
			return err
		}
	}
}

func (s store) clearUnfinished(ctx context.Context, e entry, o options) error {
	if e.Phase == ready {
		if _, err := s.liveHeader(ctx, e.ID); !errors.Is(err, errRemoving) {
			return errTaken
		}
	}
	o.onProgress = func(int64, int64) {}
	return s.erase(ctx, e, o)
}

// found stores the header and the map of a new image.
func (img *Image) found(ctx context.Context, first state) error {
	err := img.meta.do(ctx, headerName(img.id), librados.IfAbsent(), librados.SetXattr(formatAttr, []byte(format)),
		librados.SetXattr(stateAttr, encode(first)), librados.SetXattr(ownerAttr, img.self))
	if err != nil {
		return err
	}
	// Until there was a header, the entry looked abandoned to a rival.
	if _, err := img.meta.entry(ctx, byID+img.id); err != nil {
		return lostName(err)
	}
	return img.meta.do(ctx, mapName(img.id), librados.Create())
}

func (img *Image) publish(ctx context.Context) error {
	return lostName(img.meta.amend(ctx, img.id, func(e entry) entry {
		e.Phase = ready
		return e
	}))
}

func lostName(err error) error {
	if errors.Is(err, ErrNoImage) {
		return errorf(errTaken, "another process is creating or removing an image of that name")
	}
	return err
}

// Copy makes an independent image, in any pool of any cluster, with the data and
// metadata of another, but not its snapshots. Nobody sees it until it is complete. To
// copy an image that is being written, take a snapshot and pass AtSnapshot. It heeds
// OnProgress.
func Copy(ctx context.Context, p *librados.Pool, name string, dst *librados.Pool, to string, opts ...Option) error {
	o := gather(opts)
	snap := take(&o.snapshot)
	s, e, err := lookUp(ctx, p, name, o)
	var src *Image
	if err == nil {
		src, err = openReader(ctx, s, e, snap)
	}
	if err != nil {
		return fail("copy", p, name, err)
	}
	defer src.Close()
	size := src.Size()
	return fail("copy "+printable(p.Name()+"/"+name)+" to", dst, to, createFilled(ctx, dst, to, size, o, func(img *Image) error {
		if err := img.copyData(ctx, src, newProgress(o, size)); err != nil {
			return err
		}
		return img.copyMetadata(ctx, s, e.ID)
	}))
}

func (img *Image) copyData(ctx context.Context, src *Image, progress *progress) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(dataFanOut)
	for run, err := range src.Extents(failed, 0, img.Size()) {
		if err != nil {
			group.Go(func() error { return err })
			break
		}
		for off, end := run.Offset, run.Offset+run.Length; off < end && failed.Err() == nil; {
			at, n := off, min(end-off, ObjectSize-off%ObjectSize)
			group.Go(func() error {
				defer progress.pass(at / ObjectSize)
				b := make([]byte, n)
				if err := src.Read(ctx, b, at); err != nil {
					return err
				}
				return img.Write(ctx, b, at)
			})
			off += n
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return progress.finish(context.Cause(ctx))
}
