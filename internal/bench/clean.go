package bench

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/librados"
)

// Announce shows Clean that a run is alive, until stop is called. It is a watch,
// so a process that is killed leaves nothing behind.
func Announce(ctx context.Context, pool *librados.Pool, run RunID) (stop func(), err error) {
	return answer(ctx, pool, string(run), func([]byte) []byte { return nil })
}

// answer responds to the notices for a name, until stop is called. ctx covers only this call.
func answer(ctx context.Context, pool *librados.Pool, name string, respond func([]byte) []byte) (stop func(), err error) {
	w, err := pool.Watch(ctx, name)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			n, err := w.Next(ctx)
			if errors.Is(err, librados.ErrWatchLost) {
				continue
			} else if err != nil {
				return
			}
			brief, cancel := context.WithTimeout(ctx, answerTime)
			_ = n.Respond(brief, respond(n.Payload)) // The sender sees the silence, and asks again or gives up.
			cancel()
		}
	}()
	return func() {
		cancel()
		<-done
		_ = w.Close() // A watch that cannot be ended expires.
	}, nil
}

const answerTime = 5 * time.Second

// Alive reports whether some process of a run still answers.
func Alive(ctx context.Context, pool *librados.Pool, run RunID) (bool, error) {
	responses, err := pool.Notify(ctx, string(run), nil)
	return slices.ContainsFunc(responses, func(r librados.Response) bool { return !r.Silent }), err
}

// Sweeper removes what other processes have left.
type Sweeper struct {
	engine
	Removed atomic.Int64
	Spared  []RunID // Runs that are still going.
}

// Clean removes the objects of all runs that have ended. The pool must be in
// Namespace; even there, names that no run could have made are left alone.
func (s *Sweeper) Clean(ctx context.Context, pool *librados.Pool) error {
	alive := map[RunID]bool{}
	return s.sweep(ctx, pool, "", func(ctx context.Context, run RunID) (bool, error) {
		live, known := alive[run]
		if !known {
			var err error
			if live, err = Alive(ctx, pool, run); err != nil {
				return false, err
			}
			if alive[run] = live; live {
				s.Spared = append(s.Spared, run)
			}
		}
		return live, nil
	})
}

// sweep removes the objects under a prefix. spare may be nil.
func (s *Sweeper) sweep(ctx context.Context, pool *librados.Pool, prefix string, spare func(context.Context, RunID) (bool, error)) error {
	live := s.begin(Cleaning, 0)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(1 + removers)
	group.Go(func() error {
		for name, err := range pool.List(ctx, librados.Prefix(prefix), librados.OnPage(s.advance)) {
			if err != nil {
				return err
			}
			match := objectName.FindStringSubmatch(name)
			if match == nil {
				continue
			}
			if spare != nil {
				if spared, err := spare(ctx, RunID(match[1])); err != nil {
					return err
				} else if spared {
					continue
				}
			}
			group.Go(func() error {
				err := remove(ctx, pool, name)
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
