package librados

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/osdclient"
)

// Lock is a lock that is held. It renews itself until it is lost or unlocked, and
// is safe for concurrent use.
type Lock struct {
	pool    *Pool // In the session.
	name    string
	session *Session
	record  lockRecord
	claim   claim
	beat    uint64

	held    context.Context
	end     context.CancelCauseFunc
	expiry  atomic.Pointer[time.Time] // Nobody takes the lock over before then.
	stopped chan struct{}             // Closed when no renewal is under way any more.
}

// maxRenewEvery bounds how long TryLock takes to find a holder alive.
const maxRenewEvery = 2 * time.Second

func (l *Lock) renewEvery() time.Duration { return min(l.claim.TTL/5, maxRenewEvery) }

// extend notes a renewal that was sent at t. A tenth of the TTL is kept back for
// clocks that run at different rates, and for timers that fire late.
func (l *Lock) extend(t time.Time) { l.expiry.Store(new(t.Add(l.claim.TTL - l.claim.TTL/10))) }

// enterLock gives ErrGuard if the lock is not to be had now.
func (p *Pool) enterLock(ctx context.Context, name string, record lockRecord, holder Holder) (*Lock, error) {
	l := &Lock{pool: new(*p), name: name, session: p.client.NewSession(), record: record, stopped: make(chan struct{})}
	l.pool.session, holder.Session = l.session.id, l.session.id
	l.claim.Holder = holder
	sent := time.Now()
	err := record.enter(ctx, &l.claim)
	entered := err == nil || errors.Is(err, ErrOutcomeUnknown)
	// After a stall, the lock would be nearly spent before the caller has it.
	for err == nil && time.Since(sent) > holder.TTL/2 {
		sent = time.Now()
		err = l.renew(ctx)
	}
	if err != nil {
		p.client.osds.CloseSession(l.session.id)
		if entered {
			p.client.collector.work(func(ctx context.Context) {
				ctx, cancel := context.WithTimeout(ctx, holder.TTL)
				defer cancel()
				_ = record.leave(ctx, &l.claim) // Or else it runs out.
			})
		}
		if errors.Is(err, ErrFenced) {
			return nil, ErrGuard
		}
		return nil, notApplied{err}
	}
	l.extend(sent)
	l.held, l.end = context.WithCancelCause(context.Background())
	p.client.collector.spawn(func() {
		defer close(l.stopped)
		l.lose(l.keep(p.client.collector.life))
	})
	return l, nil
}

func (l *Lock) renew(ctx context.Context) error {
	l.beat++
	return l.record.renew(ctx, &l.claim, l.beat)
}

var (
	errUnrenewed = errors.New("it was not renewed in time")
	errBroken    = errors.New("it was broken or taken over")
)

// keep renews the lock for as long as it can, and returns why not longer. Unlock
// does not interrupt a renewal, since that would take a fence to settle.
func (l *Lock) keep(life context.Context) error {
	c := l.pool.client
	tick := time.NewTicker(l.renewEvery())
	defer tick.Stop()
	for {
		changed := c.mons.Changed()
		if c.mons.Map().Fence(l.session.id).Bars(l.pool.place()) {
			return errBroken
		}
		select {
		case <-life.Done():
			return ErrClosed
		case <-l.held.Done():
			return nil
		case <-changed:
			continue
		case <-tick.C:
		}
		ctx, cancel := context.WithDeadline(life, *l.expiry.Load())
		sent := time.Now()
		err := l.renew(ctx)
		cancel()
		switch {
		case life.Err() != nil:
			return ErrClosed
		case errors.Is(err, ErrGuard) || errors.Is(err, ErrFenced):
			return errBroken
		case errors.Is(err, context.DeadlineExceeded):
			return fmt.Errorf("%w: %s", errUnrenewed, notApplied{err}.Error())
		case err != nil:
			return notApplied{err}
		}
		l.extend(sent)
	}
}

func (l *Lock) lose(why error) {
	if why != nil {
		l.end(l.pool.fail("hold lock", l.name, fmt.Errorf("%w: %w", ErrLockLost, why)))
	}
}

// Done returns a channel that is closed when the lock may be lost, which is before
// another can take it over, or when Unlock is called. A lost lock stays lost.
func (l *Lock) Done() <-chan struct{} { return l.held.Done() }

// Err is nil while the lock is held. Then it matches ErrLockLost, or after Unlock
// fs.ErrClosed. It is right even just after the process was frozen.
func (l *Lock) Err() error {
	if l.held.Err() == nil && !time.Now().Before(*l.expiry.Load()) {
		l.lose(errUnrenewed)
	}
	return context.Cause(l.held)
}

// Holder describes this lock as LockHolders does.
func (l *Lock) Holder() Holder { return l.claim.Holder }

// Pool returns the Pool that the lock was taken through, in the lock's session.
// None of its writes lands after the next holder has read or written that object,
// however long this process has been frozen.
func (l *Lock) Pool() *Pool { return l.pool }

// Session returns the lock's session, for use with other pools. Unlock closes it.
func (l *Lock) Session() *Session { return l.session }

// Unlock ends the lock's session, and lets others have the lock. Call it on a lost
// lock too. If it fails it may be repeated; otherwise the lock runs out.
func (l *Lock) Unlock(ctx context.Context) error {
	l.end(l.pool.fail("hold lock", l.name, fs.ErrClosed))
	select {
	case <-l.stopped:
	case <-ctx.Done():
		l.pool.client.osds.CloseSession(l.session.id)
		return l.pool.fail("unlock", l.name, osdclient.Interruption(ctx, "the last renewal"))
	}
	err := l.session.Close(ctx)
	if err == nil {
		err = l.record.leave(ctx, &l.claim)
	}
	return l.pool.fail("unlock", l.name, err)
}
