package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/sleep"
)

// TeamConfig describes a run of several generators, of which the coordinator is the first.
type TeamConfig struct {
	Run        RunID
	Load       Load // Of each generator.
	Generators int
	Keep, Log  bool
	LostAfter  time.Duration // The silence after which the run goes on without a helper.
	Note       func(format string, args ...any)
}

// helper is what the coordinator knows of another generator.
type helper struct {
	status
	silent time.Duration // Since its last answer. Time in which nobody could be asked is left out.
	lost   string        // Why the run goes on without it.
}

func (h *helper) active() bool { return h.lost == "" && h.Finished < ending }

// Team coordinates a run. Cleanup must be called, whatever else fails.
type Team struct {
	config  TeamConfig
	target  Target
	caller  caller
	own     *Bench
	sweeper Sweeper
	fetched atomic.Int64
	quit    func()

	mu       sync.Mutex
	phase    phase
	helpers  []*helper
	sequence int64
	start    time.Time // Of the measurement.
	rates    stability
	stable   bool
	hurry    func()        // Ends the round under way, so that a new phase is sent at once.
	polled   chan struct{} // Closed and replaced after each round.
	pollErr  error
}

// NewTeam starts calling for helpers.
func NewTeam(target Target, config TeamConfig) *Team {
	t := &Team{config: config, target: target, caller: target.call(config.Run), rates: stability{tolerance: config.Load.Tolerance}, hurry: func() {}, polled: make(chan struct{})}
	t.config.Load.Tolerance = 0 // Only the rate of all together counts.
	t.own = New(target, config.Run, t.config.Load)
	ctx, cancel := context.WithCancel(context.Background())
	var polling sync.WaitGroup
	polling.Go(func() {
		for ctx.Err() == nil {
			t.round(ctx)
		}
	})
	t.quit = func() { cancel(); polling.Wait() }
	return t
}

const (
	pollPause = 100 * time.Millisecond
	pollWait  = 2 * time.Second // For answers.
)

// round sends the order once, and takes in the answers.
func (t *Team) round(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	began := time.Now()
	t.mu.Lock()
	t.hurry = cancel
	sent := t.order()
	t.mu.Unlock()
	answers, pause, err := t.caller.send(ctx, sent)
	if ctx.Err() != nil {
		return
	}
	t.mu.Lock()
	if t.pollErr = err; err == nil {
		// The cap is for a coordinator that was itself held up.
		t.hear(answers, min(time.Since(began), pollWait)+pause)
	}
	close(t.polled)
	t.polled = make(chan struct{})
	t.mu.Unlock()
	sleep.Whole(ctx, pause)
}

func (t *Team) order() order {
	t.sequence++
	o := order{
		Protocol: teamProtocol, Run: t.config.Run, Sequence: t.sequence, Phase: t.phase,
		Load: t.config.Load, Keep: t.config.Keep, Log: t.config.Log, Stable: t.stable, Helpers: make([]string, len(t.helpers)),
	}
	for i, h := range t.helpers {
		if h.active() {
			o.Helpers[i] = h.ID
		}
	}
	if t.phase == measuring {
		o.Elapsed = time.Since(t.start)
	}
	return o
}

func (t *Team) hear(answers [][]byte, passed time.Duration) {
	for _, h := range t.helpers {
		h.silent += passed
	}
	for _, answer := range answers {
		var s status
		if json.Unmarshal(answer, &s) != nil || s.ID == "" {
			continue
		}
		if i := slices.IndexFunc(t.helpers, func(h *helper) bool { return h.ID == s.ID }); i >= 0 {
			if h := t.helpers[i]; h.active() {
				h.status, h.silent = s, 0
			}
		} else if t.phase == gathering && s.Run == "" && s.Failure == "" && len(t.helpers) < t.config.Generators-1 {
			t.helpers = append(t.helpers, &helper{status: s})
			t.config.Note("generator %s has joined", s.Name)
		}
	}
	for _, h := range t.helpers {
		switch {
		case !h.active():
			continue
		case h.Failure != "":
			h.lost = h.Failure
		case h.Run != "" && h.Run != t.config.Run:
			h.lost = "it has joined another run"
		case h.silent > t.config.LostAfter:
			h.lost = fmt.Sprintf("it has not answered for %v", t.config.LostAfter)
		default:
			continue
		}
		t.config.Note("generator %s is lost: %s", h.Name, h.lost)
	}
	if t.phase == gathering { // Another can still take its place.
		t.helpers = slices.DeleteFunc(t.helpers, func(h *helper) bool { return !h.active() })
	}
	if t.phase == measuring && !t.stable && t.rates.add(time.Since(t.start), t.doneByNow()) {
		t.stable = true
		t.own.finish(StopStable)
	}
}

// doneByNow carries each helper's count of ops forward at its mean rate, since
// answers of uneven age would make a steady rate look unsteady.
func (t *Team) doneByNow() int64 {
	done, now := t.progress().Done, time.Since(t.start)
	for _, h := range t.helpers {
		if h.active() && h.Finished < measuring && h.Progress.Activity == Measuring && h.Elapsed > 0 {
			done += int64(float64(h.Progress.Done) * float64(now-h.Elapsed) / float64(h.Elapsed))
		}
	}
	return done
}

// enter moves on to a phase, and returns when that began.
func (t *Team) enter(p phase) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.phase, t.start = p, time.Now()
	t.hurry()
	return t.start
}

// await calls done, under the lock, after each round until it holds.
func (t *Team) await(ctx context.Context, done func() bool) error {
	for {
		t.mu.Lock()
		ok, polled, pollErr := done(), t.polled, t.pollErr
		t.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-polled:
		case <-ctx.Done():
			return errors.Join(fmt.Errorf("%w while waiting for the other generators", context.Cause(ctx)), pollErr)
		}
	}
}

func (t *Team) awaitFinished(ctx context.Context, p phase) error {
	return t.await(ctx, func() bool {
		return !slices.ContainsFunc(t.helpers, func(h *helper) bool { return h.active() && h.Finished < p })
	})
}

// Gather waits until enough helpers have joined, and says how many generators there are.
func (t *Team) Gather(ctx context.Context) (generators int, err error) {
	err = t.await(ctx, func() bool {
		generators = 1
		for _, h := range t.helpers {
			if h.Run == t.config.Run {
				generators++
			}
		}
		if generators == t.config.Generators {
			t.phase = preparing // Under the same lock, so that the helpers' numbers are final.
		}
		return t.phase == preparing
	})
	return generators, err
}

// Prepare has every generator write its objects. Gather must have succeeded.
func (t *Team) Prepare(ctx context.Context) error {
	if err := t.own.Prepare(ctx); err != nil {
		return err
	}
	return t.awaitFinished(ctx, preparing)
}

// Measure starts all generators, and merges their results and their logs.
func (t *Team) Measure(ctx context.Context, log *OpLog) (*Result, error) {
	m := t.own.measurement(log)
	m.start = t.enter(measuring)
	own, err := t.own.measure(ctx, m)
	if err == nil {
		err = t.awaitFinished(ctx, measuring)
	}
	if err == nil {
		t.enter(reporting)
		err = t.awaitFinished(ctx, reporting)
	}
	if err != nil {
		return nil, err
	}
	all := &Result{Generators: []Generator{{Name: processName(), Figures: own.figures()}}}
	all.merge(own)
	for i, h := range t.snapshot() {
		g := Generator{Name: h.Name, Lost: h.lost}
		if h.Finished >= reporting { // Its result is in the cluster, even if it has died since.
			result, err := t.fetch(ctx, i+1, h.Parts, log)
			if err != nil {
				return nil, fmt.Errorf("cannot take in the result of generator %s: %w", h.Name, err)
			}
			g.Lost, g.Figures = "", result.figures()
			all.merge(result)
		}
		all.Generators = append(all.Generators, g)
	}
	return all, nil
}

func (t *Team) snapshot() (helpers []helper) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, h := range t.helpers {
		helpers = append(helpers, *h)
	}
	return helpers
}

func (t *Team) fetch(ctx context.Context, generator, parts int, log *OpLog) (*Result, error) {
	w := io.Discard
	if log != nil {
		// Frames of zstd in a row are one stream.
		if err := log.Close(); err != nil {
			return nil, err
		}
		w = log.out
	}
	return download(ctx, t.target, t.config.Run.prefix(generator), parts, w, func() { t.fetched.Add(1) })
}

// Cleanup ends the run on every generator. Each removes its own objects, unless
// they are to be kept, and the coordinator those of helpers that were lost.
func (t *Team) Cleanup(ctx context.Context) (err error) {
	t.enter(ending)
	if !t.config.Keep {
		err = t.own.Cleanup(ctx)
	}
	err = errors.Join(err, t.awaitFinished(ctx, ending))
	t.quit()
	if len(t.helpers) > 0 {
		_, _, _ = t.caller.send(ctx, t.order()) // It lets the last helpers go, which they soon do without it.
	}
	err = errors.Join(err, t.caller.hangUp(ctx))
	for i, h := range t.helpers {
		if prefix := t.config.Run.prefix(i + 1); h.Finished < ending && err == nil {
			if t.config.Keep {
				prefix += partMark
			}
			err = t.sweeper.sweep(ctx, t.target, prefix, nil)
		}
	}
	return err
}

// Progress adds up the generators that do what the coordinator does.
func (t *Team) Progress() Progress {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.progress()
}

func (t *Team) progress() Progress {
	all := t.own.Progress()
	all.Steps += t.fetched.Load() + t.sweeper.Progress().Steps
	for _, h := range t.helpers {
		p := h.Progress
		all.Steps += p.Steps + int64(h.Finished)
		if h.active() && h.silent > 0 {
			all.Steps += int64(h.silent) // That wait has its own limit.
		}
		if p.Activity == all.Activity {
			all.Done, all.Total, all.Bytes, all.Errors = all.Done+p.Done, all.Total+p.Total, all.Bytes+p.Bytes, all.Errors+p.Errors
		}
	}
	return all
}
