// Package sleep waits for a time, or until a context ends.
package sleep

import (
	"context"
	"time"
)

// Whole waits for d, and reports false if ctx has ended.
func Whole(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// For waits for d, or gives ctx's error.
func For(ctx context.Context, d time.Duration) error {
	Whole(ctx, d)
	return ctx.Err()
}

// ForCause waits for d, or gives the cause of ctx's end.
func ForCause(ctx context.Context, d time.Duration) error {
	Whole(ctx, d)
	return context.Cause(ctx)
}
