package osd

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// drawEvery is how long a draw should last, and about the longest that it should have to wait.
	drawEvery = 25 * time.Millisecond
	// Ops of up to pettyBytes may overdraw a bandwidth by overdraft. So a lock's
	// renewal does not wait for the seconds that a large write has to.
	pettyBytes = 1 << 10
	overdraft  = 16 << 10
)

var errCapChanged = errors.New("the cap has changed")

// bucket is what this OSD has drawn on an account and not yet used.
type bucket struct {
	account
	changed chan struct{} // Closed when the map has another rate.

	mu      sync.Mutex
	balance int64 // Negative after ops that were larger than expected.
	waiters int

	turn     chan struct{} // Its holder is next, and owns the rest.
	usableAt pg.Time       // Of the latest draw.
	batch    int64
	m        *clustermap.Map
	keptBy   rados.OSDID
	up       int
	silentAt pg.Time
}

// bucket returns nil if the map sets no such limit.
func (o *daemon) bucket(a account) *bucket {
	k := &o.bank
	k.mu.Lock()
	defer k.mu.Unlock()
	// The map is taken under the lock, so retire cannot miss a bucket of an old one.
	if a = a.current(o.view.Load().m); a.rate == 0 {
		return nil
	}
	if k.buckets[a] == nil {
		k.buckets[a] = &bucket{account: a, changed: make(chan struct{}), turn: make(chan struct{}, 1), batch: 1}
	}
	return k.buckets[a]
}

// retire lets go of the ops that wait under limits which m has changed. Their
// debts go too, or they would come back with the old rate.
func (k *bank) retire(m *clustermap.Map) {
	outdated := func(a account, _ pg.Time) bool { return a.current(m) != a }
	k.kept.drop(outdated)
	k.shares.drop(outdated)
	k.mu.Lock()
	defer k.mu.Unlock()
	for a, b := range k.buckets {
		if a.current(m) != a {
			close(b.changed)
			delete(k.buckets, a)
		}
	}
}

// try takes n, or else joins the waiters, in which case take has to follow.
func (b *bucket) try(n int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiters == 0 && b.balance >= n || b.bytes && n <= pettyBytes && b.balance-n >= -overdraft {
		b.balance -= n
		return true
	}
	b.waiters++
	return false
}

// add returns the new balance.
func (b *bucket) add(n int64) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.balance += n
	return b.balance
}

// take waits for n, in order of asking. It reports whether the cap was the cause of
// a wait, rather than only the way to its keeper.
func (o *daemon) take(ctx context.Context, b *bucket, n int64) (held bool, _ error) {
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.waiters--
	}()
	began := now()
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-b.changed:
		return false, errCapChanged
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
	held = b.usableAt > began
	if lacks := -b.add(-n); lacks > 0 {
		amount, lasted := max(lacks, b.batch), now()-b.usableAt
		wait := o.draw(o.ctx, b, amount)
		b.add(amount)
		b.usableAt, held = now()+wait, held || wait > 0
		// Large draws save round trips. Small ones keep many OSDs from waiting long for
		// each other, and leave little lying unused.
		if lasted < drawEvery && wait < drawEvery {
			b.batch = max(1, min(2*amount, b.rate/int64(time.Second/drawEvery)))
		} else {
			b.batch = max(1, b.batch/2)
		}
	}
	if wait := b.usableAt - now(); wait > 0 {
		select {
		case <-time.After(wait):
		case <-b.changed:
			return held, errCapChanged
		case <-ctx.Done():
			return held, context.Cause(ctx)
		}
	}
	return held, nil
}
