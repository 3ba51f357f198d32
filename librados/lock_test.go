package librados_test

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
)

// lock takes the lock "l", with a TTL that no stall of the machine uses up.
func (e *env) lock(opts ...librados.LockOption) *librados.Lock {
	e.Helper()
	l, err := e.pool.Lock(e.ctx, "l", append([]librados.LockOption{librados.LockTTL(time.Hour)}, opts...)...)
	e.ok(err)
	return l
}

func (e *env) heldBy(want ...*librados.Lock) {
	e.Helper()
	got, err := e.pool.LockHolders(e.ctx, "l")
	e.ok(err)
	if len(got) != len(want) || slices.ContainsFunc(want, func(l *librados.Lock) bool { return !slices.Contains(got, l.Holder()) }) {
		e.Fatalf("the holders are %+v, want %d", got, len(want))
	}
}

// waitsFor wants Lock to find so many holders in its way.
func (e *env) waitsFor(holders int, opts ...librados.LockOption) {
	e.Helper()
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	var got []librados.Holder
	_, err := e.pool.Lock(ctx, "l", append(opts, librados.OnLockWait(func(h []librados.Holder) { got = h; cancel() }))...)
	e.fails(err, context.Canceled, "held by")
	if e.fails(err, librados.ErrLocked); len(got) != holders {
		e.Fatalf("waited for %+v, want %d holders", got, holders)
	}
}

func (e *env) loses(l *librados.Lock, words ...string) {
	e.Helper()
	select {
	case <-l.Done():
	case <-e.ctx.Done():
	}
	e.fails(l.Err(), librados.ErrLockLost, words...)
}

func TestLocks(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	other := e.other()
	e.put("l", "data")
	before := e.stat("l")
	first := e.lock(librados.LockLabel("first\n"))
	other.heldBy(first)
	other.waitsFor(1)
	other.waitsFor(1, librados.LockShared())
	_, err := other.pool.TryLock(e.ctx, "l")
	if locked, ok := errors.AsType[*librados.LockedError](err); !ok || locked.Holder != first.Holder() {
		t.Fatalf("got %v", err)
	}
	e.fails(err, librados.ErrLocked, `"first\n"`)
	e.ok(e.with(librados.InNamespace("ns")).lock().Unlock(e.ctx))
	if e.ok(first.Err()); e.stat("l") != before {
		t.Error("the lock changed its object")
	}
	e.lists("l")

	epoch := clustermap.Of(e.client).Epoch
	e.ok(first.Pool().Put(e.ctx, "l", []byte("mine")))
	e.ok(first.Unlock(e.ctx))
	e.ok(first.Unlock(e.ctx))
	e.fails(first.Err(), fs.ErrClosed)
	e.fails(first.Pool().Put(e.ctx, "l", nil), librados.ErrFenced)
	if m := clustermap.Of(e.client); m.Fenced(first.Session().ID()) {
		t.Errorf("an orderly release took a fence, between epochs %d and %d", epoch, m.Epoch)
	}

	a, b := e.lock(librados.LockShared()), other.lock(librados.LockShared())
	e.heldBy(a, b)
	e.waitsFor(2)
	e.ok(a.Unlock(e.ctx))
	e.heldBy(b)
	e.fails(e.pool.BreakLock(e.ctx, "l", a.Holder().Session), fs.ErrNotExist, "does not hold")
	e.ok(e.pool.BreakLock(e.ctx, "l", b.Holder().Session))
	e.loses(b, "broken")
	e.fails(b.Pool().Put(e.ctx, "l", nil), librados.ErrFenced)
	last := e.lock()
	e.ok(b.Unlock(e.ctx))
	e.heldBy(last)
	e.ok(last.Unlock(e.ctx))
	if left := all(e, e.pool.Locks().List(e.ctx)); len(left) > 0 {
		t.Errorf("the records %q are left", left)
	}

	e.fails(errOf(e.pool.Lock(e.ctx, "")), fs.ErrInvalid, "empty")
	e.fails(errOf(e.pool.Lock(e.ctx, "l", librados.LockTTL(0))), fs.ErrInvalid, "TTL")
	e.fails(errOf(e.pool.Lock(e.ctx, "l", librados.LockLabel(strings.Repeat("x", 1025)))), librados.ErrTooLarge, "1 KiB")
	orphan := other.lock()
	e.ok(other.client.Close())
	e.loses(orphan, "closed")
}

func TestLockExcludes(t *testing.T) {
	e := newEnv(t)
	var writers, readers atomic.Int32
	var g errgroup.Group
	for i := range 6 {
		pool, mine, opts := e.other().pool, &writers, []librados.LockOption{librados.LockTTL(time.Hour)}
		if i%2 == 0 {
			mine, opts = &readers, append(opts, librados.LockShared())
		}
		g.Go(func() error {
			for range shorter(10, 3) {
				l, err := pool.Lock(e.ctx, "l", opts...)
				if err != nil {
					return err
				}
				mine.Add(1)
				err = l.Pool().Append(e.ctx, "log", []byte("x"))
				if w := writers.Load(); w > 1 || w == 1 && readers.Load() > 0 {
					err = errors.New("an exclusive holder has company")
				}
				mine.Add(-1)
				if err = errors.Join(err, l.Unlock(e.ctx)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	e.ok(g.Wait())
	e.heldBy()
}

func TestSilentHoldersAreFencedAndReplaced(t *testing.T) {
	e := newEnv(t)
	const ttl = 300 * time.Millisecond
	frozen, err := e.other().pool.FrozenLock(e.ctx, "l", librados.Holder{TTL: ttl, Shared: true})
	e.ok(err)
	e.ok(frozen.Put(e.ctx, "o", []byte("old")))
	dead := e.other()
	old := dead.lock(librados.LockTTL(ttl), librados.LockShared())
	dead.client.Kill()

	start := time.Now()
	l := e.lock()
	if time.Since(start) < ttl {
		t.Error("the lock was taken before its TTL")
	}
	e.fails(old.Err(), librados.ErrLockLost)
	e.heldBy(l)
	e.ok(l.Pool().Put(e.ctx, "o", []byte("new")))
	e.fails(frozen.Put(e.ctx, "o", []byte("late")), librados.ErrFenced)
	e.ok(l.Unlock(e.ctx))

	e.ok(errOf(e.pool.FrozenLock(e.ctx, "l", librados.Holder{TTL: ttl})))
	e.ok(errOf(e.pool.TryLock(e.ctx, "l")))
}

// Renewals keep a lock for many times its TTL, unless the machine stalls. Then its
// holder has heard of the loss by the time that another has the lock.
func TestRenewalsKeepALock(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	other := e.other()
	for ttl := 100 * time.Millisecond; ; ttl *= 2 {
		holder := other.lock(librados.LockTTL(ttl))
		ctx, cancel := context.WithTimeout(e.ctx, 3*ttl)
		taken, err := e.pool.Lock(ctx, "l")
		cancel()
		if err == nil {
			e.fails(holder.Err(), librados.ErrLockLost)
			e.ok(taken.Unlock(e.ctx))
		} else if e.fails(err, context.DeadlineExceeded); holder.Err() == nil {
			return
		}
		e.ok(holder.Unlock(e.ctx))
	}
}

func TestLockIsLostInAnOutage(t *testing.T) {
	t.Parallel()
	cluster := ownCluster(t, embedded.OSDs(1))
	e := &env{T: t, ctx: t.Context(), cluster: cluster, client: cluster.Client()}
	var err error
	e.pool, err = e.client.CreatePool(e.ctx, "p", librados.PoolSize(1), librados.PoolPGs(1))
	e.ok(err)
	l := e.lock(librados.LockTTL(time.Second))
	e.ok(cluster.StopOSD(0))
	e.loses(l, "not renewed in time")
	e.ok(cluster.StartOSD(e.ctx, 0))
	e.ok(l.Unlock(e.ctx))
	e.heldBy()
}
