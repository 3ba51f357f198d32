package meta

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/sleep"
)

// Both holders answer pings and do not beat. One reaches the tree with a notice, as under a cap.
func TestAMountThatIsCutOffFromTheTreeLosesItsLeases(t *testing.T) {
	t.Parallel()
	pool := newPool(t)
	mount := func(ttl time.Duration, touching func(ctx context.Context, beat bool) error) *specimen {
		s, err := Open(pool, Options{touching: touching})
		x := &specimen{T: t, ctx: t.Context(), s: s}
		x.ok(errors.Join(err, s.Format(x.ctx, 0, 0)))
		x.ok(x.s.Join(x.ctx, Presence{TTL: ttl, Answer: func(context.Context, []byte) []byte { return nil }, Departed: func() {}}))
		t.Cleanup(func() { x.ok(x.s.Leave(context.Background(), true)) })
		return x
	}
	var troubled atomic.Bool
	hangIf := func(ctx context.Context, hang bool) error {
		if hang && troubled.Load() {
			<-ctx.Done()
		}
		return ctx.Err()
	}
	slow := mount(2*time.Second, func(ctx context.Context, beat bool) error { return hangIf(ctx, beat) })
	cut := mount(time.Second, func(ctx context.Context, _ bool) error { return hangIf(ctx, true) })
	other := mount(2*time.Second, nil)
	kept, lost := slow.fill(Root, "kept"), cut.fill(Root, "lost")
	troubled.Store(true)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for c := (Claim{}); c.Lease == nil; {
		var err error
		c, err = other.s.Claim(ctx, lost, false)
		other.ok(errors.Join(err, sleep.For(ctx, 20*time.Millisecond)))
	}
	if alive, err := other.s.ping(ctx, slow.s.Self().ID); !alive {
		t.Errorf("the slow mount does not pass for alive: %v", err)
	}
	if c, err := other.s.Claim(ctx, kept, false); err != nil || c.Rival != slow.s.Self().ID {
		t.Errorf("the slow mount's file gives %+v, %v", c, err)
	}
}
