package rbd

import (
	"context"
	"io/fs"
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/shoal-storage/shoal/librados"
)

// SetLimits bounds the I/O of each Image that has the image open, at once and for
// good. A discard counts as one operation of no bytes.
func SetLimits(ctx context.Context, p *librados.Pool, name string, limits Limits, opts ...Option) error {
	return fail("limit", p, name, submit(ctx, p, name, request{Op: opLimit, Limits: limits}, gather(opts)))
}

// SetLimits is the function of that name, for the owner.
func (img *Image) SetLimits(ctx context.Context, limits Limits, opts ...Option) error {
	return img.fail("limit", img.perform(ctx, request{Op: opLimit, Limits: limits}, gather(opts)))
}

func (l Limits) check() error {
	if l.IOPS < 0 || l.BytesPerSecond < 0 {
		return errorf(fs.ErrInvalid, "a limit cannot be negative; zero means none")
	}
	return nil
}

// throttle enforces one setting of the limits.
type throttle struct {
	limits     Limits
	ops, bytes *rate.Limiter // Nil if unlimited.
	replaced   chan struct{}
}

// limiter allows bursts of a tenth of a second's worth.
func limiter(perSecond int64) *rate.Limiter {
	if perSecond <= 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(perSecond), int(max(1, min(perSecond/10, math.MaxInt32))))
}

func (img *Image) setLimits(limits Limits) {
	old := img.throttle.Load()
	if old != nil && old.limits == limits {
		return
	}
	img.throttle.Store(&throttle{limits, limiter(limits.IOPS), limiter(limits.BytesPerSecond), make(chan struct{})})
	if old != nil {
		close(old.replaced)
	}
}

// admit waits until the limits allow an operation on some bytes.
func (img *Image) admit(ctx context.Context, bytes int64) error {
	for ctx.Err() == nil {
		if t := img.throttle.Load(); t.take(ctx, t.ops, 1) && t.take(ctx, t.bytes, bytes) {
			return nil
		}
	}
	return context.Cause(ctx)
}

// take waits for n tokens. It fails if ctx ends or the limits change first.
func (t *throttle) take(ctx context.Context, l *rate.Limiter, n int64) bool {
	for l != nil && n > 0 {
		part := min(n, int64(l.Burst()))
		n -= part
		turn := l.ReserveN(time.Now(), int(part))
		if wait := turn.Delay(); wait > 0 {
			select {
			case <-time.After(wait):
			case <-t.replaced:
				return false
			case <-ctx.Done():
				turn.Cancel()
				return false
			}
		}
	}
	return true
}
