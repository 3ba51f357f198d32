// Package bench loads a pool through the client's ordinary blocking calls, one
// goroutine for each op in flight, and measures rate and latency.
package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Store is the pool under test.
type Store interface {
	Put(ctx context.Context, name string, data []byte) error
	ReadAt(ctx context.Context, name string, buf []byte, off int64) (int, error)
	Remove(ctx context.Context, name string) error
}

// Config describes a load. Every number must be positive.
type Config struct {
	Size        int           // Bytes in each object.
	Concurrency int           // Ops in flight.
	Duration    time.Duration // No op is started after this.
	Objects     int64         // The most objects that are written.
}

// Result is one measured phase.
type Result struct {
	Ops     int64
	Elapsed time.Duration // From the first op's start to the last one's end.
	Latency Latency
}

// Bench is one run: a set of objects under a prefix of its own.
type Bench struct {
	store   Store
	config  Config
	objects *objectSet
	claimed atomic.Int64 // Object numbers handed to writers; it may pass config.Objects.
	done    atomic.Int64
}

// New prepares a run. It touches nothing in the store.
func New(store Store, config Config) *Bench {
	return &Bench{store: store, config: config, objects: newObjectSet(config.Size)}
}

// Prefix starts the name of every object of this run.
func (b *Bench) Prefix() string { return b.objects.prefix }

// Done counts the ops finished so far, in all phases. It is safe to call at any time.
func (b *Bench) Done() int64 { return b.done.Load() }

// Written counts the objects whose writes have been started.
func (b *Bench) Written() int64 { return min(b.claimed.Load(), b.config.Objects) }

// Write writes new objects until the time is up or all of them are written.
func (b *Bench) Write(ctx context.Context) (Result, error) {
	return b.run(ctx, b.config.Concurrency, b.config.Duration, b.writer)
}

// Fill writes all of the objects, however long that takes, for Read to read.
func (b *Bench) Fill(ctx context.Context) error {
	_, err := b.run(ctx, min(64, max(1, 64<<20/b.config.Size)), untimed, b.writer)
	return err
}

// Read reads whole objects at random and checks every byte. Write or Fill must
// have succeeded before.
func (b *Bench) Read(ctx context.Context) (Result, error) {
	names := make([]string, b.Written())
	for i := range names {
		names[i] = b.objects.name(int64(i))
	}
	return b.run(ctx, b.config.Concurrency, b.config.Duration, func() op {
		buf := make([]byte, b.config.Size)
		return func(ctx context.Context) error {
			i := rand.IntN(len(names))
			// The buffer may hold this very object from last time; spoiling both
			// ends shows a read that fills nothing, at no cost.
			want := b.objects.content(int64(i))
			buf[0], buf[len(buf)-1] = ^want[0], ^want[len(want)-1]
			n, err := b.store.ReadAt(ctx, names[i], buf, 0)
			if err != nil && !errors.Is(err, io.EOF) {
				return err
			}
			if !bytes.Equal(buf[:n], want) {
				return fmt.Errorf("%s: %w", names[i], ErrMismatch)
			}
			return nil
		}
	})
}

// ErrMismatch means that a read succeeded with the wrong bytes.
var ErrMismatch = errors.New("the bytes read are not the bytes written")

// Cleanup removes every object whose write was started, finished or not.
func (b *Bench) Cleanup(ctx context.Context) error {
	var next atomic.Int64
	written := b.Written()
	_, err := b.run(ctx, 64, untimed, func() op {
		return func(ctx context.Context) error {
			i := next.Add(1) - 1
			if i >= written {
				return errFinished
			}
			if err := b.store.Remove(ctx, b.objects.name(i)); !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return nil
		}
	})
	return err
}

func (b *Bench) writer() op {
	return func(ctx context.Context) error {
		i := b.claimed.Add(1) - 1
		if i >= b.config.Objects {
			return errFinished
		}
		return b.store.Put(ctx, b.objects.name(i), b.objects.content(i))
	}
}

// op does one operation for the goroutine that owns it, or returns errFinished.
type op func(context.Context) error

var errFinished = errors.New("nothing left to do")

const untimed = time.Duration(1<<63 - 1)

// run repeats ops on some goroutines. Each op costs the generator one reading
// of the clock and a few atomic adds.
func (b *Bench) run(ctx context.Context, workers int, limit time.Duration, newOp func() op) (Result, error) {
	ops := make([]op, workers)
	for i := range ops {
		ops[i] = newOp()
	}
	var (
		hist histogram
		stop atomic.Bool
	)
	group, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, func() { stop.Store(true) })()
	start := time.Now()
	for _, do := range ops {
		group.Go(func() error {
			for began := time.Since(start); !stop.Load(); {
				if err := do(ctx); errors.Is(err, errFinished) {
					return nil
				} else if err != nil {
					return err
				}
				ended := time.Since(start)
				hist.add(ended - began)
				b.done.Add(1)
				if began = ended; began >= limit {
					return nil
				}
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return Result{}, err
	}
	elapsed := time.Since(start)
	return Result{Ops: hist.count(), Elapsed: elapsed, Latency: hist.summary()}, nil
}
