package bench

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

var (
	errCalledOff = errors.New("the coordinator has called the run off")
	errDropped   = errors.New("the coordinator has gone on without this generator")
)

// Helper is a generator that follows a coordinator. Cleanup must be called, whatever else fails.
type Helper struct {
	target    Target
	lostAfter time.Duration
	stops     []func()
	bench     atomic.Pointer[Bench]
	steps     atomic.Int64 // Besides the bench's.
	parts     int          // Whose upload was started.
	// over ends, with the reason, when the coordinator is gone or has no more use for this helper.
	over context.Context
	end  context.CancelCauseFunc

	mu      sync.Mutex
	status  status
	order   order // The latest of the run that it has joined.
	number  int
	start   time.Time // Of the measurement.
	idle    bool
	silence *time.Timer
	heard   chan struct{} // Closed and replaced with each order.
}

// NewHelper offers this process to coordinators. It gives a coordinator up after
// lostAfter of silence.
func NewHelper(ctx context.Context, target Target, lostAfter time.Duration) (*Helper, error) {
	h := &Helper{target: target, lostAfter: lostAfter, status: status{ID: rand.Text(), Name: processName()}, heard: make(chan struct{})}
	h.over, h.end = context.WithCancelCause(context.Background())
	stop, err := target.listen(ctx, h.hear)
	if err != nil {
		return nil, err
	}
	h.stops = append(h.stops, stop)
	return h, nil
}

func (h *Helper) hear(payload []byte) []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	var o order
	err := json.Unmarshal(payload, &o)
	number := 1 + slices.Index(o.Helpers, h.status.ID)
	switch free := h.status.Run == ""; {
	case free && o.Protocol != 0 && o.Protocol != teamProtocol:
		h.end(errors.New("the coordinator runs another version of shoal; use the same on every host"))
		return nil
	case err != nil:
	case free && number > 0 && runName.MatchString(string(o.Run)):
		h.status.Run = o.Run
		h.silence = time.AfterFunc(h.lostAfter, func() { h.end(fmt.Errorf("the coordinator has been silent for %v", h.lostAfter)) })
		h.follow(o, number)
	case !free && o.Run == h.status.Run && o.Sequence > h.order.Sequence:
		h.follow(o, number)
	}
	if h.status.Progress = h.work(); !h.start.IsZero() {
		h.status.Elapsed = time.Since(h.start)
	}
	return encode(h.status)
}

func (h *Helper) follow(o order, number int) {
	h.silence.Reset(h.lostAfter)
	switch {
	case number == 0:
		h.end(errDropped)
	case o.Phase == ending && h.status.Finished < reporting:
		h.end(errCalledOff)
	case o.Phase == measuring && h.start.IsZero():
		h.start = time.Now().Add(-o.Elapsed)
	}
	if b := h.bench.Load(); b != nil && o.Stable {
		b.finish(StopStable)
	}
	h.order, h.number = o, number
	close(h.heard)
	h.heard = make(chan struct{})
}

// await calls done, under the lock, after each order until it holds.
func (h *Helper) await(ctx context.Context, done func() bool) error {
	for {
		h.mu.Lock()
		ok, heard := done(), h.heard
		h.idle = !ok
		h.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-heard:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// advance tells the coordinator that a phase is done, and waits for the next.
func (h *Helper) advance(ctx context.Context, finished phase) (o order, number int, start time.Time, err error) {
	err = h.await(ctx, func() bool {
		h.status.Finished, h.status.Parts = finished, h.parts
		o, number, start = h.order, h.number, h.start
		return o.Phase > finished && h.over.Err() == nil
	})
	return o, number, start, err
}

// within also ends ctx when the run is over.
func (h *Helper) within(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(h.over, func() { cancel(context.Cause(h.over)) })
	return ctx, func() { stop(); cancel(nil) }
}

// Join waits until a coordinator has all the generators that it wants, this one among them.
func (h *Helper) Join(ctx context.Context) (run RunID, load Load, keep bool, err error) {
	ctx, stop := h.within(ctx)
	defer stop()
	o, number, _, err := h.advance(ctx, gathering)
	if err != nil {
		return "", Load{}, false, err
	}
	_, hasParts := h.target.(*Bucket)
	if err := o.Load.Check(); err != nil || o.Load.Objects == 0 || o.Load.Kind.InParts() && !hasParts {
		return "", Load{}, false, errors.Join(errors.New("the coordinator's load cannot be run"), err)
	}
	h.bench.Store(newBench(h.target, o.Run.prefix(number), o.Load))
	return o.Run, o.Load, o.Keep, nil
}

// Work does this generator's part, and returns once the coordinator has its result.
func (h *Helper) Work(ctx context.Context, run RunID) (result *Result, err error) {
	ctx, stop := h.within(ctx)
	defer stop()
	defer func() {
		if cause := context.Cause(h.over); err != nil && cause != nil {
			err = cause // Which op that cut short is of no interest.
		}
	}()
	leave, err := h.target.Announce(ctx, run)
	if err != nil {
		return nil, err
	}
	h.stops = append(h.stops, leave)
	b := h.bench.Load()
	if err := b.Prepare(ctx); err != nil {
		return nil, err
	}
	o, number, start, err := h.advance(ctx, preparing)
	if err != nil {
		return nil, err
	}
	m := b.measurement(nil)
	m.start = start
	logged := io.NewSectionReader(nil, 0, 0)
	if o.Log {
		file, err := spool()
		if err != nil {
			return nil, err
		}
		defer file.Close()
		m.log, logged = newOpLog(file, number), io.NewSectionReader(file, 0, 1<<62)
	}
	result, err = b.measure(ctx, m)
	if o.Log {
		err = errors.Join(err, m.log.Close())
	}
	if err == nil {
		_, _, _, err = h.advance(ctx, measuring)
	}
	if err == nil {
		err = h.upload(ctx, encode(result), logged)
	}
	if err == nil {
		_, _, _, err = h.advance(ctx, reporting)
	}
	return result, err
}

func (h *Helper) upload(ctx context.Context, part []byte, log io.Reader) (err error) {
	for len(part) > 0 {
		h.parts++
		if err := h.target.put(ctx, partName(h.bench.Load().objects.prefix, h.parts-1), part); err != nil {
			return err
		}
		h.steps.Add(1)
		if part, err = io.ReadAll(io.LimitReader(log, partSize)); err != nil {
			return err
		}
	}
	return nil
}

// Cleanup removes this generator's objects, unless they are to be kept, and takes
// its leave. failure is what Join or Work returned, and is passed to the coordinator.
func (h *Helper) Cleanup(ctx context.Context, failure error) (err error) {
	h.mu.Lock()
	keep, joined := h.order.Keep, h.status.Run != ""
	if h.idle = false; failure != nil && !errors.Is(failure, errCalledOff) {
		h.status.Failure = fmt.Sprintf("%.*s", maxFailure, failure.Error())
	}
	h.mu.Unlock()
	if b := h.bench.Load(); b != nil {
		if !keep {
			err = b.Cleanup(ctx)
		}
		for i := 0; i < h.parts && err == nil; i++ {
			err = h.target.discard(ctx, partName(b.objects.prefix, i))
			h.steps.Add(1)
		}
	}
	if cause := context.Cause(h.over); joined && (cause == nil || cause == errCalledOff) {
		brief, cancel := context.WithTimeout(ctx, answerTime)
		// A coordinator that misses this last word takes the helper for lost, and checks for objects itself.
		_ = h.await(brief, func() bool {
			if err != nil {
				h.status.Failure = fmt.Sprintf("%.*s", maxFailure, err.Error())
			} else if h.status.Failure == "" {
				h.status.Finished = ending
			}
			return h.number == 0
		})
		cancel()
	}
	for _, stop := range h.stops {
		stop()
	}
	return err
}

// Progress is safe to call at any time. While the helper waits for others, each
// order counts as a step: the coordinator bounds that wait.
func (h *Helper) Progress() Progress {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.work()
	if h.idle {
		p.Steps += h.order.Sequence
	}
	return p
}

func (h *Helper) work() (p Progress) {
	if b := h.bench.Load(); b != nil {
		p = b.Progress()
	}
	p.Steps += h.steps.Load()
	return p
}
