package bench

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Sweeper removes what other processes have left.
type Sweeper struct {
	engine
	Removed atomic.Int64
	Aborted int64   // Unfinished uploads.
	Spared  []RunID // Runs that are still going.
}

// Clean removes the objects of all runs that have ended. Even in Namespace,
// names that no run could have made are left alone.
func (s *Sweeper) Clean(ctx context.Context, target Target) error {
	alive := map[RunID]bool{}
	return s.sweep(ctx, target, "", func(ctx context.Context, run RunID) (bool, error) {
		live, known := alive[run]
		if !known {
			var err error
			if live, err = target.Alive(ctx, run); err != nil {
				return false, err
			}
			if alive[run] = live; live {
				s.Spared = append(s.Spared, run)
			}
		}
		return live, nil
	})
}

// sweep removes the objects and the unfinished uploads under a prefix. spare may be nil.
func (s *Sweeper) sweep(ctx context.Context, store Store, prefix string, spare func(context.Context, RunID) (bool, error)) error {
	live := s.begin(Cleaning, 0)
	doomed := func(ctx context.Context, name string) (bool, error) {
		s.advance()
		match := objectName.FindStringSubmatch(name)
		if match == nil {
			match = signalName.FindStringSubmatch(name)
		}
		if match == nil || spare == nil {
			return match != nil, nil
		}
		spared, err := spare(ctx, RunID(match[1]))
		return !spared && err == nil, err
	}
	if bucket, ok := store.(*Bucket); ok {
		err := bucket.abortAll(ctx, prefix, func(ctx context.Context, name string) (bool, error) {
			abort, err := doomed(ctx, name)
			if abort {
				s.Aborted++
			}
			return abort, err
		})
		if err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(1 + removers)
	group.Go(func() error {
		for name, err := range store.list(ctx, prefix, s.advance) {
			if err != nil {
				return err
			}
			if remove, err := doomed(ctx, name); err != nil {
				return err
			} else if !remove {
				continue
			}
			group.Go(func() error {
				err := store.discard(ctx, name)
				if err == nil {
					live.done.Add(1)
					s.Removed.Add(1)
				}
				return err
			})
		}
		return nil
	})
	return group.Wait()
}
