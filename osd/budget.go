package osd

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// budget is memory that is given out in order of asking. Large amounts share
// three quarters of it, so small ones never queue behind them. One that is
// larger than that runs as the only large one.
type budget struct {
	size       int64
	all, large *semaphore.Weighted
	waiters    atomic.Int32
}

func newBudget(size int64) *budget {
	return &budget{size: size, all: semaphore.NewWeighted(size), large: semaphore.NewWeighted(size * 3 / 4)}
}

func (b *budget) charge(n int64) (_ int64, large bool) { return min(n, b.size*3/4), n > b.size/16 }

// try takes only small amounts.
func (b *budget) try(n int64) bool {
	n, large := b.charge(n)
	return !large && b.all.TryAcquire(n)
}

func (b *budget) take(ctx context.Context, n int64) error {
	n, large := b.charge(n)
	if large {
		if err := b.await(ctx, b.large, n); err != nil {
			return err
		}
	}
	err := b.await(ctx, b.all, n)
	if err != nil && large {
		b.large.Release(n)
	}
	return err
}

func (b *budget) await(ctx context.Context, s *semaphore.Weighted, n int64) error {
	if s.TryAcquire(n) {
		return nil
	}
	b.waiters.Add(1)
	defer b.waiters.Add(-1)
	return s.Acquire(ctx, n)
}

func (b *budget) give(n int64) {
	n, large := b.charge(n)
	if n > 0 {
		b.all.Release(n)
	}
	if large {
		b.large.Release(n)
	}
}

func (b *budget) exhausted() bool { return b.waiters.Load() > 0 }
