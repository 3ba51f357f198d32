package rbd

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"iter"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// Extents yields the parts of n bytes at off that may hold data, the parent's
// included, in order. All else reads as zeros. An error is the last thing yielded.
// It heeds OnProgress.
func (img *Image) Extents(ctx context.Context, off, n int64, opts ...Option) iter.Seq2[Extent, error] {
	return func(yield func(Extent, error) bool) {
		err := cmp.Or(checkUnheeded(opts), checkRange(off, n, img.Size()))
		if err == nil {
			err = img.scan(ctx, off, n, 0, gather(opts), func(c Change) bool { return yield(Extent{c.Offset, c.Length}, nil) })
		}
		if err != nil {
			yield(Extent{}, img.fail("map", err))
		}
	}
}

// Changes yields, in order, the runs in which the image may differ from an earlier
// snapshot, which counts as zeros past its size. If since is empty, that is all
// data, the parent's included. A run may be yielded although its bytes are the
// same. An error is the last thing yielded. It heeds OnProgress.
func (img *Image) Changes(ctx context.Context, since string, opts ...Option) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		base, err := img.base(ctx, since)
		err = cmp.Or(checkUnheeded(opts), err)
		if err == nil && (base == 0 || base != img.view.Load().top.at) {
			err = img.scan(ctx, 0, img.Size(), base, gather(opts), func(c Change) bool { return yield(c, nil) })
		}
		if err != nil {
			yield(Change{}, img.fail("compare", err))
		}
	}
}

func (img *Image) base(ctx context.Context, since string) (rados.SnapID, error) {
	ctx, cancel := img.bind(ctx)
	defer cancel()
	if err := img.reload(ctx, false); err != nil || since == "" {
		return 0, err
	}
	v := img.view.Load()
	snap, err := v.header.named(since)
	switch {
	case err != nil || v.top.at == 0 || snap.ID <= v.top.at:
	case img.at == 0:
		err = errorf(ErrBusy, "a rollback to before snapshot %s is under way or was interrupted; repeat it first", printable(since))
	default:
		err = errorf(fs.ErrInvalid, "snapshot %s is newer than the one to compare with it", printable(since))
	}
	return snap.ID, err
}

// scan gives emit the merged changes in a range since a snapshot, or with zero
// all data, until that returns false.
func (img *Image) scan(ctx context.Context, off, n int64, since rados.SnapID, o options, emit func(Change) bool) error {
	ctx, cancel := img.bind(ctx)
	defer cancel()
	if err := context.Cause(ctx); err != nil || n == 0 {
		return err
	}
	var run Change
	stopped := false
	from, to := off/ObjectSize, objectsIn(off+n)
	err := img.onTop(ctx, func(top *layer) error {
		l := top.mapped(from, to)
		next := l.next
		if since != 0 {
			next = l.nextOwn
		}
		return inOrder(ctx, l.vouched(next, to), from, to, func(object int64) ([]Change, error) {
			start := within(object, off)
			return l.changes(ctx, object, start, within(object, off+n)-start, since)
		}, func(object int64, changes []Change) bool {
			from = object + 1
			o.onProgress(min(n, from*ObjectSize-off), n)
			for _, c := range changes {
				c.Offset += object * ObjectSize
				if run.Offset+run.Length == c.Offset && run.Zero == c.Zero {
					run.Length += c.Length
					continue
				}
				if stopped = run.Length > 0 && !emit(run); stopped {
					return false
				}
				run = c
			}
			return true
		})
	})
	if err == nil && !stopped && run.Length > 0 {
		emit(run)
	}
	return err
}

// inOrder asks about the objects that next finds, several at once, and gives use
// the answers in order, until that returns false.
func inOrder[T any](ctx context.Context, next finder, from, to int64, ask func(object int64) (T, error), use func(object int64, answer T) bool) error {
	// Batches start small, as many callers want only the first answer.
	for width := 2; from < to; width = min(2*width, fanOut) {
		var objects []int64
		for from < to && len(objects) < width {
			object, err := next(ctx, from)
			if err != nil {
				return err
			}
			if from = object + 1; object < to {
				objects = append(objects, object)
			}
		}
		answers := make([]T, len(objects))
		var group errgroup.Group
		for i, object := range objects {
			group.Go(func() (err error) {
				answers[i], err = ask(object)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		for i, object := range objects {
			if !use(object, answers[i]) {
				return nil
			}
		}
	}
	return nil
}

// changes compares part of an object with a snapshot, or with zeros. A comparison
// with a snapshot needs no parent: where that has data, either both versions have
// the object or neither.
func (l *layer) changes(ctx context.Context, object, off, n int64, since rados.SnapID) ([]Change, error) {
	var data []librados.Extent
	ask := func(off, n int64) librados.Query { return librados.ReadExtents(&data, off, n) }
	if since == 0 {
		err := l.query(ctx, object, off, n, ask)
		return classify(data, data), err
	}
	var changed librados.Changes
	_, err := l.data.read(ctx, l.name(object), ask(off, n), librados.ReadChanges(&changed, since, off, n))
	if !errors.Is(err, fs.ErrNotExist) {
		return classify(changed.Extents, data), err
	}
	base, err := l.data.with(librados.AtSnapshot(since))
	if err == nil {
		_, err = base.read(ctx, l.name(object), ask(off, n))
	}
	return classify(data, nil), orAbsent(err)
}

// classify cuts changed into what lies in data and what does not. Both are in order.
func classify(changed, data []librados.Extent) (changes []Change) {
	for _, c := range changed {
		for at, end := c.Offset, c.Offset+c.Length; at < end; {
			for len(data) > 0 && data[0].Offset+data[0].Length <= at {
				data = data[1:]
			}
			to, zero := end, len(data) == 0 || data[0].Offset > at
			if !zero {
				to = min(end, data[0].Offset+data[0].Length)
			} else if len(data) > 0 {
				to = min(end, data[0].Offset)
			}
			changes, at = append(changes, Change{at, to - at, zero}), to
		}
	}
	return changes
}

// Usage measures each of an image's snapshots, oldest first, and then the image
// itself. It reads no data. It heeds OnProgress.
func Usage(ctx context.Context, p *librados.Pool, name string, opts ...Option) ([]Space, error) {
	list, err := usage(ctx, p, name, gather(opts))
	return list, fail("measure", p, name, err)
}

func usage(ctx context.Context, p *librados.Pool, name string, o options) (list []Space, err error) {
	s, e, h, err := inspect(ctx, p, name, o)
	if err != nil {
		return nil, err
	}
	objects := s.lazyMap(e.ID, 0, maxObjects)
	var since rados.SnapID
	var done int64
	for _, version := range append(h.snapshots, snapshot{Size: h.Size}) {
		l, err := s.layer(e.ID, h, version, 0)
		if err != nil {
			return nil, err
		}
		l.objects = objects
		sum := Space{Snapshot: version.Name, Size: version.Size}
		err = inOrder(ctx, l.nextOwn, 0, objectsIn(l.size), func(object int64) (Space, error) {
			return l.space(ctx, object, since)
		}, func(_ int64, part Space) bool {
			sum.Data, sum.Added, done = sum.Data+part.Data, sum.Added+part.Added, done+ObjectSize
			o.onProgress(done, 0)
			return true
		})
		if err != nil {
			return nil, err
		}
		list, since = append(list, sum), version.ID
	}
	return list, nil
}

func (l *layer) space(ctx context.Context, object int64, since rados.SnapID) (sum Space, err error) {
	var data []librados.Extent
	var changed librados.Changes
	steps := []librados.ReadOption{librados.ReadExtents(&data, 0, ObjectSize)}
	if since != 0 {
		steps = append(steps, librados.ReadChanges(&changed, since, 0, ObjectSize))
	}
	_, err = l.data.read(ctx, l.name(object), steps...)
	if since == 0 {
		changed.Extents = data
	}
	for _, e := range data {
		sum.Data += e.Length
	}
	for _, c := range classify(changed.Extents, data) {
		if !c.Zero {
			sum.Added += c.Length
		}
	}
	return sum, orAbsent(err)
}
