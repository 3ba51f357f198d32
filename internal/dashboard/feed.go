package dashboard

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/sleep"
)

// A feed keeps the latest answer to one question. Each has a goroutine of its
// own, so that a question that hangs, such as a listing of a pool that is down,
// holds up no other.
type feed[T any] struct {
	ask   func(context.Context) (*T, error)
	pause func(last *T) time.Duration // From the start of one question to that of the next. last may be nil.
	limit time.Duration               // For one answer.

	mu     sync.Mutex
	serial uint64 // Counts the answers, but not one that is the very same pointer again.
	data   *T     // Never changed once it is here.
	at     time.Time
	err    error // Of the latest question.
}

// reading is a feed as the page gets it. Times are spans, since the browser's clock may be off.
type reading[T any] struct {
	Serial uint64  `json:"serial"`         // Zero while there is no answer.
	Data   *T      `json:"data,omitempty"` // Left out if the page has this serial.
	Age    float64 `json:"age"`            // In seconds.
	MaxAge float64 `json:"max_age"`        // Beyond this, the next answer is overdue.
	Error  string  `json:"error,omitempty"`
}

func every[T any](d time.Duration) func(*T) time.Duration {
	return func(*T) time.Duration { return d }
}

// run asks until ctx ends. Then it forgets the answer, which would be old by the time that a page is opened.
func (f *feed[T]) run(ctx context.Context) {
	for ctx.Err() == nil {
		start := time.Now()
		brief, cancel := context.WithTimeoutCause(ctx, f.limit, fmt.Errorf("no answer for %v", f.limit))
		data, err := f.ask(brief)
		cancel()
		if ctx.Err() != nil {
			break
		}
		f.mu.Lock()
		if f.err = err; err == nil {
			if data != f.data {
				f.serial++
			}
			f.data, f.at = data, time.Now()
		}
		f.mu.Unlock()
		sleep.Whole(ctx, f.pause(data)-time.Since(start))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.data, f.err = nil, nil
}

func (f *feed[T]) read(have uint64) (r reading[T]) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err != nil {
		r.Error = f.err.Error()
	}
	if f.data == nil {
		return r
	}
	// The monotonic clock stands still while a laptop sleeps, and the other may be set back.
	age := max(time.Since(f.at), time.Since(f.at.Round(0)))
	r.Serial, r.Age, r.MaxAge = f.serial, age.Seconds(), (f.pause(f.data) + f.limit).Seconds()
	if have != f.serial {
		r.Data = f.data
	}
	return r
}
