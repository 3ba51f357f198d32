package cli

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

// stalledError is the cause of a context that a watchdog ended.
type stalledError struct{ after time.Duration }

func (e stalledError) Error() string { return fmt.Sprintf("no progress for %v", e.after) }
func (e stalledError) Unwrap() error { return context.DeadlineExceeded }

// watchdog ends a context when the cluster has made no progress for too long.
// Time spent on the command's own input or output does not count: a producer
// that pauses, or a pager left open, is no reason to give up.
type watchdog struct {
	start time.Time
	last  atomic.Int64 // When progress was last made, since start.
	local atomic.Int32 // Local reads and writes under way.
}

func watch(parent context.Context, limit time.Duration) (context.Context, *watchdog, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	w := &watchdog{start: time.Now()}
	go func() {
		for left := limit; left > 0; left = limit - w.idle() {
			select {
			case <-ctx.Done():
				return
			case <-time.After(left):
			}
		}
		cancel(stalledError{limit})
	}()
	return ctx, w, func() { cancel(nil) }
}

func (w *watchdog) idle() time.Duration {
	if w.local.Load() > 0 {
		return 0
	}
	return time.Since(w.start) - time.Duration(w.last.Load())
}

// progress starts the limit afresh.
func (w *watchdog) progress() { w.last.Store(int64(time.Since(w.start))) }

// follow counts each change of a counter as progress, until ctx ends. It suits
// work that is too quick to report op by op.
func (w *watchdog) follow(ctx context.Context, counter func() int64) {
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	for last := counter(); ctx.Err() == nil; <-tick.C {
		if now := counter(); now != last {
			last = now
			w.progress()
		}
	}
}

// pause stops the clock until resume.
func (w *watchdog) pause() { w.local.Add(1) }

func (w *watchdog) resume() {
	w.progress()
	w.local.Add(-1)
}

// watchedReader is a command's input.
type watchedReader struct {
	r     io.Reader
	dog   *watchdog
	bytes atomic.Int64
}

func (r *watchedReader) Read(p []byte) (int, error) {
	r.dog.pause()
	defer r.dog.resume()
	n, err := r.r.Read(p)
	r.bytes.Add(int64(n))
	return n, err
}

// watchedWriter is a command's output.
type watchedWriter struct {
	w     io.Writer
	dog   *watchdog
	bytes atomic.Int64
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	w.dog.pause()
	defer w.dog.resume()
	n, err := w.w.Write(p)
	w.bytes.Add(int64(n))
	return n, err
}
