package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"time"

	"github.com/shoal-storage/shoal/librados"
)

// cluster makes the requests to a pool, and bounds the wait for each.
type cluster struct {
	pool     *librados.Pool
	patience time.Duration
	trace    tracer
}

// A tracer, unless it is nil, makes each write by calling send. Tests interrupt
// operations with it.
type tracer func(send func() error) error

func (c cluster) read(ctx context.Context, name string, steps ...librados.ReadOption) error {
	bounded, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	_, err := c.pool.Read(bounded, name, steps...)
	return explain(ctx, err)
}

func (c cluster) readAt(ctx context.Context, name string, b []byte, off int64) error {
	bounded, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	_, err := c.pool.ReadAt(bounded, name, b, off)
	return explain(ctx, err)
}

// do does not stop a write that it has sent when ctx ends. Clients hang up all the
// time, and a write whose outcome is unknown takes a fence to settle.
func (c cluster) do(ctx context.Context, name string, steps ...librados.WriteOption) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	send := func() error {
		bounded, cancel := context.WithTimeout(context.Background(), c.patience)
		defer cancel()
		_, err := c.pool.Do(bounded, name, steps...)
		return err
	}
	if c.trace != nil {
		return explain(ctx, c.trace(send))
	}
	return explain(ctx, send())
}

// explain marks the errors after which a caller should try again.
func explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, librados.ErrOutcomeUnknown), errors.Is(err, librados.ErrFenced),
		errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return err
}

// get reads some keys of an omap. An absent object has none.
func (c cluster) get(ctx context.Context, name string, keys ...string) (values map[string][]byte, err error) {
	if err = c.read(ctx, name, librados.ReadOmapKeys(&values, keys...)); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return values, err
}

// scan yields a range of an omap, a page at a time. An absent object has nothing.
func (c cluster) scan(ctx context.Context, name, from, to string) iter.Seq2[librados.Entry, error] {
	return func(yield func(librados.Entry, error) bool) {
		for from < to {
			var page librados.Page
			if err := c.read(ctx, name, librados.ReadOmapRange(&page, from, to, MaxListPage)); err != nil {
				if !errors.Is(err, fs.ErrNotExist) {
					yield(librados.Entry{}, err)
				}
				return
			}
			for _, e := range page.Entries {
				if !yield(e, nil) {
					return
				}
				from = e.Key + "\x00"
			}
			if !page.More {
				return
			}
		}
	}
}

// A change is one op, whose guards each have a meaning.
type change struct {
	steps    []librados.WriteOption
	refusals []error // What the failure of each guard means.
}

func (ch *change) require(g librados.Guard, otherwise error) {
	ch.steps, ch.refusals = append(ch.steps, g), append(ch.refusals, otherwise)
}

// expect requires a key to have a value, or to be absent if that is nil.
func (ch *change) expect(key string, value []byte, otherwise error) {
	if value == nil {
		ch.require(librados.IfOmapAbsent(key), otherwise)
	} else {
		ch.require(librados.IfOmap(key, value), otherwise)
	}
}

func (ch *change) add(steps ...librados.WriteOption) { ch.steps = append(ch.steps, steps...) }

func (ch *change) set(key string, value []byte) { ch.add(librados.SetOmap(key, value)) }

func (ch *change) remove(keys ...string) {
	for _, key := range keys {
		ch.add(librados.RemoveOmap(key))
	}
}

func (c cluster) apply(ctx context.Context, name string, ch *change) error {
	err := c.do(ctx, name, ch.steps...)
	if failed, ok := errors.AsType[*librados.GuardError](err); ok {
		return ch.refusals[failed.Index]
	}
	return err
}

// untilSettled repeats try for as long as others come first. Each such loss is
// another's progress.
func (c cluster) untilSettled(try func() error) error {
	var deadline time.Time
	for {
		err := try()
		switch {
		case !errors.Is(err, errRaced):
			return err
		case deadline.IsZero():
			deadline = time.Now().Add(c.patience)
		case time.Now().After(deadline):
			return ErrBusy
		}
	}
}

// ignoring returns err, unless it is the expected one.
func ignoring(expected, err error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
