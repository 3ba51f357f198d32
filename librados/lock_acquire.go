package librados

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/osdclient"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/rados"
)

const (
	defaultLockTTL = 10 * time.Second
	minLockTTL     = 100 * time.Millisecond
	maxLockTTL     = 24 * time.Hour
	maxLockLabel   = 1024

	// A contender reads the lock again after pauses that double between these.
	minLockPause, maxLockPause = 5 * time.Millisecond, 200 * time.Millisecond
)

// A LockOption changes how a lock is taken.
type LockOption func(*lockSettings)

type lockSettings struct {
	holder Holder
	onWait func([]Holder)
}

// LockShared asks for a lock that other shared holders may have at the same time.
func LockShared() LockOption { return func(s *lockSettings) { s.holder.Shared = true } }

// LockLabel tells others who holds the lock, in up to 1 KiB. The default names the
// process and its host.
func LockLabel(label string) LockOption { return func(s *lockSettings) { s.holder.Label = label } }

// LockTTL sets how long the lock must go unrenewed before another may take it:
// from 100 ms to 24 hours, and 10 seconds by default.
func LockTTL(d time.Duration) LockOption { return func(s *lockSettings) { s.holder.TTL = d } }

// OnLockWait has f called with the holders that are in the way, whenever they change.
func OnLockWait(f func([]Holder)) LockOption { return func(s *lockSettings) { s.onWait = f } }

// LockedError names a live holder that is in the way. It matches ErrLocked.
type LockedError struct {
	Holder Holder // Only one, even if several share the lock.
}

// Error gives the holder's label.
func (e *LockedError) Error() string { return "the lock is held by " + printable(e.Holder.Label) }

// Is matches ErrLocked.
func (e *LockedError) Is(target error) bool { return target == ErrLocked }

// Lock takes the lock of a name, exclusively unless LockShared is given. It waits
// until the holders in its way have let go, or until it has seen them unrenewed for
// their TTL, in which case it fences them first. Waiters are not queued.
//
// Locks are advisory, need no object and change none, and work on a full cluster.
// ctx covers only this call.
func (p *Pool) Lock(ctx context.Context, name string, opts ...LockOption) (*Lock, error) {
	l, err := p.lock(ctx, name, true, opts)
	return l, p.fail("lock", name, err)
}

// TryLock is Lock, but gives a *LockedError once a holder in its way shows that it
// is alive, which takes up to a fifth of that holder's TTL and at most 2 seconds.
func (p *Pool) TryLock(ctx context.Context, name string, opts ...LockOption) (*Lock, error) {
	l, err := p.lock(ctx, name, false, opts)
	return l, p.fail("lock", name, err)
}

func newLockSettings(opts []LockOption) (lockSettings, error) {
	host, _ := os.Hostname() // A label without it still serves.
	s := lockSettings{holder: Holder{Label: fmt.Sprintf("process %d on %s", os.Getpid(), host), TTL: defaultLockTTL}}
	for _, opt := range opts {
		opt(&s)
	}
	switch h := &s.holder; {
	case h.TTL < minLockTTL || h.TTL > maxLockTTL:
		return s, invalid("the lock's TTL, %v, is not between 100 ms and 24 hours", h.TTL)
	case len(h.Label) > maxLockLabel:
		return s, rados.Errorf(rados.TooLarge, "the lock's label has %d bytes; the limit is 1 KiB", len(h.Label))
	}
	return s, nil
}

func (p *Pool) lock(ctx context.Context, name string, wait bool, opts []LockOption) (*Lock, error) {
	s, err := newLockSettings(opts)
	if err != nil {
		return nil, err
	}
	record, err := p.lockRecord(name)
	if err != nil {
		return nil, err
	}
	c := contender{lockSettings: s, record: record, wait: wait}
	for pause := minLockPause; ; pause = min(2*pause, maxLockPause) {
		if len(c.rivals) == 0 {
			if l, err := p.enterLock(ctx, name, record, s.holder); !errors.Is(err, ErrGuard) {
				return l, err
			}
		} else if sleep.For(ctx, pause) != nil {
			return nil, c.gaveUp(ctx)
		}
		if err := c.look(ctx); err != nil {
			if ctx.Err() != nil && len(c.rivals) > 0 && c.answeredLately() {
				return nil, c.gaveUp(ctx)
			}
			if errors.Is(err, ErrOutcomeUnknown) {
				err = notApplied{err}
			}
			return nil, err
		}
	}
}

// contender watches the holders that are in its way.
type contender struct {
	lockSettings
	record lockRecord
	wait   bool
	rivals []Holder
	seen   map[rados.SessionID]sighting
	looked time.Time
}

// sighting is when a holder's last renewal was first seen, which is after it was sent.
type sighting struct {
	beat  string
	since time.Time
}

// answeredLately tells a wait for a holder from one for the cluster.
func (c *contender) answeredLately() bool { return time.Since(c.looked) < 5*maxLockPause }

func (c *contender) gaveUp(ctx context.Context) error {
	return fmt.Errorf("%w; %w", &LockedError{c.rivals[0]}, osdclient.Interruption(ctx, "its release"))
}

// look reads the claims, and evicts those that have run out.
func (c *contender) look(ctx context.Context) error {
	claims, err := c.record.claims(ctx)
	if err != nil {
		return err
	}
	c.looked = time.Now()
	var rivals []Holder
	seen := map[rados.SessionID]sighting{}
	for _, other := range claims {
		last, known := c.seen[other.Session]
		switch {
		case other.Shared && c.holder.Shared:
			continue
		case other.revoked || known && last.beat == other.beat && c.looked.Sub(last.since) >= other.TTL:
			if err := c.record.expire(ctx, other); err != nil {
				return err
			}
			seen[other.Session] = last // It may have renewed after all.
			continue
		case known && last.beat == other.beat:
		case !c.wait && (known || c.seen != nil): // It has renewed, or has only just come.
			return &LockedError{other.Holder}
		default:
			last = sighting{other.beat, c.looked}
		}
		rivals, seen[other.Session] = append(rivals, other.Holder), last
	}
	if c.onWait != nil && len(rivals) > 0 && !slices.Equal(rivals, c.rivals) {
		c.onWait(slices.Clone(rivals))
	}
	c.rivals, c.seen = rivals, seen
	return nil
}
