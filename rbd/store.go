package rbd

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// store reaches the objects of the images in one namespace of a pool.
type store struct {
	user  *librados.Pool // As the caller gave it.
	pool  *librados.Pool // In the images' own namespace.
	trace tracer
}

// A tracer, unless it is nil, is told before each request to the cluster whether
// that changes anything. Tests count and interrupt operations with it.
type tracer func(changes bool)

func (t tracer) step(changes bool) {
	if t != nil {
		t(changes)
	}
}

func newStore(p *librados.Pool, trace tracer) (store, error) {
	namespace := namespaces.Annex(namespaces.Images, p.Namespace())
	return store{user: p, pool: p, trace: trace}.with(librados.InNamespace(namespace))
}

func (s store) with(opts ...librados.PoolOption) (_ store, err error) {
	s.pool, err = s.pool.With(opts...)
	return s, err
}

func (s store) client() *librados.Client { return s.user.Client() }

func (s store) read(ctx context.Context, name string, steps ...librados.ReadOption) (librados.Info, error) {
	s.trace.step(false)
	return s.pool.Read(ctx, name, steps...)
}

func (s store) do(ctx context.Context, name string, steps ...librados.WriteOption) error {
	s.trace.step(true)
	_, err := s.pool.Do(ctx, name, steps...)
	// The object's name, and advice about objects, mean nothing to a user of images.
	if failed, ok := errors.AsType[*librados.OpError](err); ok && errors.Is(err, librados.ErrOverQuota) {
		return failed.Err
	}
	if errors.Is(err, librados.ErrNoSpace) {
		return errorf(err, "no space left in the cluster")
	}
	return err
}

// insist is do for steps that are harmless to repeat. It outlasts an outage of any length.
func (s store) insist(ctx context.Context, name string, steps ...librados.WriteOption) error {
	for {
		if err := s.do(ctx, name, steps...); !gaveUp(ctx, err) {
			return err
		}
	}
}

// gaveUp reports whether a write failed only because librados tired of resending it.
func gaveUp(ctx context.Context, err error) bool {
	return err != nil && errors.Is(err, librados.ErrOutcomeUnknown) && ctx.Err() == nil &&
		!errors.Is(err, librados.ErrClosed) && !errors.Is(err, librados.ErrNoPool) && !errors.Is(err, librados.ErrFenced)
}

// remove drops an object, if it is there.
func (s store) remove(ctx context.Context, name string) error {
	return orAbsent(s.insist(ctx, name, librados.Remove(), librados.UseReserve()))
}

func orAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// entries yields the omap from one key up to, but not including, another.
func (s store) entries(ctx context.Context, name, from, to string) iter.Seq2[librados.Entry, error] {
	return func(yield func(librados.Entry, error) bool) {
		for from := from; ; {
			var page librados.Page
			if _, err := s.read(ctx, name, librados.ReadOmapRange(&page, from, to, 0)); err != nil {
				yield(librados.Entry{}, err)
				return
			}
			for _, e := range page.Entries {
				if from = e.Key + "\x00"; !yield(e, nil) {
					return
				}
			}
			if !page.More {
				return
			}
		}
	}
}

// past returns the least key after all those with a prefix, which ends in a slash.
func past(prefix string) string { return prefix[:len(prefix)-1] + "0" }

// link names an image from anywhere in the cluster, and one of the snapshots of
// whichever end is the parent.
type link struct {
	Pool      string // Its name when the link was made. See poolOf.
	PoolID    rados.PoolID
	Namespace string
	Image     string // Its id.
	Snap      rados.SnapID
}

func (s store) linkTo(id string, snap rados.SnapID) (link, error) {
	at, err := s.pool.Locate(directory)
	return link{Pool: s.user.Name(), PoolID: at.PG.Pool, Namespace: s.user.Namespace(), Image: id, Snap: snap}, err
}

// poolOf returns the present name of l's pool, if that still exists.
func (s store) poolOf(l link) string {
	if pool, ok := s.client().LookupPool(l.PoolID); ok {
		return pool.Name
	}
	return l.Pool
}

// follow returns the store at the far end of l. ErrNoPool is the monitors' word.
func (s store) follow(ctx context.Context, l link) (store, error) {
	pool, ok := s.client().LookupPool(l.PoolID)
	if !ok {
		if _, err := s.client().Pools(ctx); err != nil {
			return store{}, err
		}
		if pool, ok = s.client().LookupPool(l.PoolID); !ok {
			return store{}, errorf(librados.ErrNoPool, "pool %s has been removed", printable(l.Pool))
		}
	}
	p, err := s.client().Pool(ctx, pool.Name, librados.InNamespace(l.Namespace))
	if s.poolOf(l) != pool.Name { // Renamed meanwhile, so p may be another pool.
		return s.follow(ctx, l)
	}
	if err != nil {
		return store{}, err
	}
	return newStore(p, s.trace)
}

const maxName = 255

func checkName(what, name string) error {
	switch {
	case name == "" || len(name) > maxName:
		return errorf(fs.ErrInvalid, "the %s name has %d bytes; it needs 1 to %d", what, len(name), maxName)
	case !utf8.ValidString(name) || strings.ContainsAny(name, "/@") || strings.ContainsFunc(name, unicode.IsControl):
		return errorf(fs.ErrInvalid, "the %s name %q must be UTF-8 text without '/', '@' or control characters", what, name)
	}
	return nil
}

func checkSize(size int64) error {
	switch {
	case size < 0:
		return errorf(fs.ErrInvalid, "the size, %d, is negative", size)
	case size > MaxSize:
		return errorf(librados.ErrTooLarge, "the size is %d bytes; the limit for an image is 1 PiB", size)
	}
	return nil
}

// record is what is stored or sent as MessagePack.
type record interface {
	entry | state | snapshot | owner | link | request | response
}

func encode[R record](r R) []byte {
	b, err := codec.Marshal(r)
	if err != nil {
		panic(err) // Records hold only numbers, strings and records.
	}
	return b
}

func decode[R record](b []byte) (r R, err error) {
	if err := codec.Unmarshal(b, &r); err != nil {
		return r, errorf(librados.ErrCorrupt, "a record of the image is damaged: %v", err)
	}
	return r, nil
}
