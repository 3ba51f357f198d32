package rbd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"sync/atomic"

	"github.com/shoal-storage/shoal/internal/imagenames"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// maxDepth bounds the ancestors of a clone.
const maxDepth = 16

// layer is one version of one image: the head or a snapshot. Where it has no
// object, its parent shows up to the overlap, and zeros beyond.
type layer struct {
	meta    store // Reaches the header and the map.
	data    store // Reaches this version's data objects.
	id      string
	prefix  string // Of their names.
	at      rados.SnapID
	size    int64
	overlap int64
	objects *lazy[objectMap] // Nil in a head that another may write.
	prover  *prover          // Nil unless objects is an owner's.
	parent  *lazy[layer]     // Nil if the overlap is zero.
}

// lazy is a value that is loaded when it is first needed.
type lazy[T any] struct {
	value atomic.Pointer[T]
	turn  chan struct{}
	load  func(context.Context) (*T, error)
}

func newLazy[T any](load func(context.Context) (*T, error)) *lazy[T] {
	return &lazy[T]{turn: make(chan struct{}, 1), load: load}
}

func (l *lazy[T]) get(ctx context.Context) (v *T, err error) {
	if v = l.value.Load(); v != nil {
		return v, nil
	}
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if v = l.value.Load(); v == nil {
		if v, err = l.load(ctx); err == nil {
			l.value.Store(v)
		}
	}
	return v, err
}

func (s store) lazyMap(id string, from, to int64) *lazy[objectMap] {
	return newLazy(func(ctx context.Context) (*objectMap, error) { return s.objectMap(ctx, id, from, to) })
}

// layer returns a version of an image. A snapshot's map is loaded after h was, so
// it lacks only objects that were copied up later, for which the parent stands in.
func (s store) layer(id string, h *header, version snapshot, depth int) (*layer, error) {
	l := &layer{meta: s, id: id, prefix: imagenames.DataPrefix(id), at: version.ID, size: version.Size, overlap: h.Overlap}
	opts := []librados.PoolOption{librados.InSnapshotSet(id)}
	if l.at != 0 {
		opts = append(opts, librados.AtSnapshot(l.at))
		l.objects = s.lazyMap(id, 0, maxObjects)
	}
	if l.overlap > 0 {
		to := *h.Parent
		l.parent = newLazy(func(ctx context.Context) (*layer, error) {
			parent, err := s.ancestor(ctx, to, depth+1)
			if err != nil {
				// Whatever the parent lacks, the image itself is there.
				return nil, &parentError{s.poolOf(to), err}
			}
			return parent, nil
		})
	}
	var err error
	l.data, err = s.with(opts...)
	return l, err
}

type parentError struct {
	pool string
	err  error
}

func (e *parentError) Error() string {
	return fmt.Sprintf("its parent in pool %s: %v", printable(e.pool), e.err)
}

func (e *parentError) Unwrap() error { return e.err }

func (s store) ancestor(ctx context.Context, to link, depth int) (*layer, error) {
	if depth > maxDepth {
		return nil, errorf(librados.ErrCorrupt, "the image has more than %d ancestors", maxDepth)
	}
	far, err := s.follow(ctx, to)
	if err != nil {
		return nil, err
	}
	h, err := far.header(ctx, to.Image)
	if err != nil {
		return nil, err
	}
	snap, ok := h.numbered(to.Snap)
	if !ok {
		return nil, ErrNoSnapshot
	}
	return far.layer(to.Image, h, snap, depth)
}

// ancestors counts the layers below l.
func (l *layer) ancestors(ctx context.Context) (n int, err error) {
	for ; l.parent != nil; n++ {
		if l, err = l.parent.get(ctx); err != nil {
			return 0, err
		}
	}
	return n, nil
}

func (l *layer) name(object int64) string {
	var digits [16]byte
	return l.prefix + string(strconv.AppendInt(digits[:0], object, 16))
}

// objectsIn is how many objects hold the first size bytes.
func objectsIn(size int64) int64 { return (size + ObjectSize - 1) / ObjectSize }

// within is how many bytes of an object lie below a size.
func within(object, size int64) int64 { return max(0, min(ObjectSize, size-object*ObjectSize)) }

func (l *layer) mayHave(ctx context.Context, object int64) (bool, error) {
	if l.objects == nil {
		return true, nil
	}
	m, err := l.objects.get(ctx)
	return err == nil && m.has(object), err
}

// read fills b from an offset in an object.
func (l *layer) read(ctx context.Context, object int64, b []byte, off int64) error {
	may, err := l.mayHave(ctx, object)
	if may {
		var n int
		l.data.trace.step(false)
		if n, err = l.data.pool.ReadAt(ctx, l.name(object), b, off); err == nil || err == io.EOF {
			clear(b[n:])
			return nil
		}
		err = orAbsent(err)
	}
	if err != nil {
		return err
	}
	if may || l.prover == nil {
		return l.inherit(ctx, object, b, off)
	}
	owned := l.prover.ask() // It travels while the parent is read.
	if err := l.inherit(ctx, object, b, off); err != nil {
		return err
	}
	return owned.wait(ctx)
}

// inherit is read for an object that l lacks.
func (l *layer) inherit(ctx context.Context, object int64, b []byte, off int64) error {
	shown := max(0, min(int64(len(b)), within(object, l.overlap)-off))
	if clear(b[shown:]); shown == 0 {
		return nil
	}
	parent, err := l.parent.get(ctx)
	if err != nil {
		return err
	}
	return parent.read(ctx, object, b[:shown], off)
}

// query asks the nearest layer that has an object about n bytes at off, less what
// the overlaps on the way hide. If none has it, nothing is asked.
func (l *layer) query(ctx context.Context, object, off, n int64, ask func(off, n int64) librados.Query) error {
	may, err := l.mayHave(ctx, object)
	if may {
		if _, err = l.data.read(ctx, l.name(object), ask(off, n)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	} else if err != nil {
		return err
	}
	if n = min(n, within(object, l.overlap)-off); n <= 0 {
		return nil
	}
	parent, err := l.parent.get(ctx)
	if err != nil {
		return err
	}
	return parent.query(ctx, object, off, n, ask)
}

// mapped returns l with a map that covers the objects from one up to another.
func (l *layer) mapped(from, to int64) *layer {
	if l.objects != nil {
		return l
	}
	fresh := *l
	fresh.objects = l.meta.lazyMap(l.id, from, to)
	return &fresh
}

// A finder returns the first object of interest from one on, or maxObjects.
type finder func(ctx context.Context, from int64) (int64, error)

// nextOwn finds the objects that l may have itself.
func (l *layer) nextOwn(ctx context.Context, from int64) (int64, error) {
	m, err := l.objects.get(ctx)
	if err != nil {
		return 0, err
	}
	return m.next(from), nil
}

// nextInherited finds the objects in which an ancestor may have data for l.
func (l *layer) nextInherited(ctx context.Context, from int64) (int64, error) {
	if from >= objectsIn(l.overlap) {
		return maxObjects, nil
	}
	parent, err := l.parent.get(ctx)
	if err != nil {
		return 0, err
	}
	object, err := parent.next(ctx, from)
	if object >= objectsIn(l.overlap) {
		object = maxObjects
	}
	return object, err
}

// next finds the objects in which l may show data.
func (l *layer) next(ctx context.Context, from int64) (int64, error) {
	own, err := l.nextOwn(ctx, from)
	if err != nil || own == from {
		return own, err
	}
	inherited, err := l.nextInherited(ctx, from)
	return min(own, inherited), err
}
