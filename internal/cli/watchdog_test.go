package cli

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestWatchdogEndsOnlyAfterSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 30 * time.Second
		ctx, dog, stop := watch(t.Context(), limit)
		defer stop()
		var ops atomic.Int64
		go dog.follow(ctx, ops.Load)
		for range 3 {
			time.Sleep(limit - time.Second)
			dog.progress()
			time.Sleep(limit - time.Second)
			ops.Add(1)
		}

		pr, pw := io.Pipe()
		time.AfterFunc(10*limit, func() { pw.Close() })
		if _, err := io.ReadAll(&watchedReader{r: pr, dog: dog}); err != nil || ctx.Err() != nil {
			t.Fatalf("gave up on slow work or slow input: %v, %v", err, ctx.Err())
		}

		silence := time.Now()
		<-ctx.Done()
		if waited := time.Since(silence); waited != limit || !errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
			t.Errorf("gave up after %v with %v", waited, context.Cause(ctx))
		}
		time.Sleep(time.Second) // For follow to see that.
	})
}

func TestAnEndOfInputJustBeforeASignalIsNotBelieved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(5*time.Millisecond, func() { cancel(interruptError{}) })
		if _, err := io.ReadAll(pipeReader{ctx, strings.NewReader("half")}); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}
