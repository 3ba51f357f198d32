package osd

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// budget is memory that is given out in order of asking. Something larger than
// all of it runs alone.
type budget struct {
	size    int64
	sem     *semaphore.Weighted
	waiters atomic.Int32
}

func newBudget(size int64) *budget { return &budget{size: size, sem: semaphore.NewWeighted(size)} }

func (b *budget) try(n int64) bool { return b.sem.TryAcquire(min(n, b.size)) }

func (b *budget) take(ctx context.Context, n int64) error {
	b.waiters.Add(1)
	defer b.waiters.Add(-1)
	return b.sem.Acquire(ctx, min(n, b.size))
}

func (b *budget) give(n int64) {
	if n > 0 {
		b.sem.Release(min(n, b.size))
	}
}

func (b *budget) exhausted() bool { return b.waiters.Load() > 0 }
