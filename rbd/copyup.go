package rbd

import (
	"context"
	"errors"
	"io/fs"

	"github.com/shoal-storage/shoal/librados"
)

// copyUp gives a clone the parent's data for an object, unless it has that object
// or the parent has no data there. The copy also shows in the clone's snapshots.
// That is right because, within the overlap, an object that hides data of the
// parent is never removed: if the head lacks it, so do they all.
//
// The caller is within the gate.
func (img *Image) copyUp(ctx context.Context, l *layer, object int64) error {
	done := make(chan struct{})
	for {
		other, busy := img.copying.LoadOrStore(object, done)
		if !busy {
			break
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	defer close(done)
	defer img.copying.Delete(object)

	m, err := img.objects.get(ctx)
	if err != nil {
		return err
	}
	if m.has(object) {
		if _, err := l.data.read(ctx, l.name(object)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	parent, err := l.parent.get(ctx)
	if err != nil {
		return err
	}
	var chunks []librados.Chunk
	err = parent.query(ctx, object, 0, within(object, l.overlap), func(off, n int64) librados.Query {
		return librados.ReadSparse(&chunks, off, n)
	})
	if err != nil || len(chunks) == 0 {
		return err
	}
	if err := img.mark(ctx, m, object); err != nil {
		return err
	}
	err = l.data.insist(ctx, l.name(object), append(writesOf(chunks), librados.IfAbsent(), librados.Backdate())...)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// writesOf returns the effects that store chunks in an empty object.
func writesOf(chunks []librados.Chunk) (steps []librados.WriteOption) {
	// With more, the holes are too small to save space, and may exceed an op's steps.
	const most = ObjectSize / 1024
	if len(chunks) > most {
		last := chunks[len(chunks)-1]
		all := make([]byte, last.Offset+int64(len(last.Data)))
		for _, c := range chunks {
			copy(all[c.Offset:], c.Data)
		}
		chunks = []librados.Chunk{{Data: all}}
	}
	for _, c := range chunks {
		steps = append(steps, librados.WriteAt(c.Data, c.Offset))
	}
	return steps
}

// copyUpFrom copies up every object that the parent shows from an offset on. Other
// I/O and operations may go on meanwhile, since none undoes a copy-up.
func (img *Image) copyUpFrom(ctx context.Context, off int64, o options) error {
	return img.onTop(ctx, func(start *layer) error {
		progress := newProgress(o, start.overlap)
		return progress.finish(each(ctx, start.nextInherited, off/ObjectSize, maxObjects, dataFanOut, func(object int64) error {
			defer progress.pass(object)
			return img.gated(ctx, func(top *layer) error {
				if within(object, top.overlap) == 0 {
					return nil
				}
				return img.copyUp(ctx, top, object)
			})
		}))
	})
}
