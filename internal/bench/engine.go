package bench

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/librados"
)

// Driver is a load on a pool, a bucket or a disk, from one generator or several.
type Driver interface {
	// Prepare writes what the load needs to find.
	Prepare(ctx context.Context) error
	// Measure runs the load, and gives each op to log unless that is nil. Failed
	// ops are part of the result. An error may come with what was measured until then.
	Measure(ctx context.Context, log *OpLog) (*Result, error)
	// Progress is safe to call at any time.
	Progress() Progress
}

// Activity is what a generator is doing.
type Activity string

// The activities, in their order.
const (
	Waiting   Activity = ""
	Preparing Activity = "preparing"
	Measuring Activity = "measuring"
	Cleaning  Activity = "cleaning up"
)

// Progress is a glance at a run.
type Progress struct {
	Steps    int64 // Changes whenever anything succeeds.
	Activity Activity
	// These count within the activity. Total is zero if it is not known.
	Done, Total, Bytes, Errors int64
}

// stage is an activity under way.
type stage struct {
	activity            Activity
	before, total       int64
	done, bytes, errors atomic.Int64
}

// engine runs the stages of a generator, one at a time.
type engine struct {
	stage atomic.Pointer[stage]
	stop  atomic.Pointer[Stop] // Set to end the measurement once the ops in flight have.
	other atomic.Int64         // Steps that are not ops of a stage.
}

// Progress is safe to call at any time.
func (e *engine) Progress() Progress {
	s := e.stage.Load()
	if s == nil {
		return Progress{Steps: e.other.Load()}
	}
	done := s.done.Load()
	return Progress{s.before + done + e.other.Load(), s.activity, done, s.total, s.bytes.Load(), s.errors.Load()}
}

func (e *engine) begin(activity Activity, total int64) *stage {
	s := &stage{activity: activity, before: e.Progress().Steps - e.other.Load(), total: total}
	e.stage.Store(s)
	return s
}

func (e *engine) advance() { e.other.Add(1) }

// finish ends the measurement. The first reason stands.
func (e *engine) finish(why Stop) { e.stop.CompareAndSwap(nil, &why) }

// each calls do for the numbers below n, unmeasured, until one fails.
func (e *engine) each(ctx context.Context, activity Activity, n int64, workers int, do func(context.Context, int64) error) error {
	s := e.begin(activity, n)
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range workers {
		group.Go(func() error {
			for i := next.Add(1) - 1; i < n; i = next.Add(1) - 1 {
				if err := do(ctx, i); err != nil {
					return err
				}
				s.done.Add(1)
			}
			return nil
		})
	}
	return group.Wait()
}

// outcome is what became of one op.
type outcome struct {
	op     Op
	target int64 // An object's number or a disk's offset; noTarget for a listing.
	bytes  int
	err    error
}

const noTarget = -1

// step does one op for the goroutine that owns it, or fails with errFinished.
type step func(context.Context) outcome

var errFinished = errors.New("nothing left to do")

// maxErrors ends a run in which calls fail at once, over and over.
const maxErrors = 1000

// measurement is one timed run of a load.
type measurement struct {
	load    Load
	newStep func() step
	// start is when the run began, if that was before this generator heard of it.
	start   time.Time
	log     *OpLog
	prefix  string                       // Of targets in the log.
	observe func(outcome, time.Duration) // Optional; sees the ops that succeed.

	*engine
	live       *stage
	histograms [numOps]histogram
	mu         sync.Mutex
	result     Result
	cause      error // What an op said when the context ended: it names what was awaited.
}

func (e *engine) measure(ctx context.Context, m *measurement) (*Result, error) {
	steps := make([]step, m.load.Concurrency)
	for i := range steps {
		steps[i] = m.newStep()
	}
	m.engine, m.live = e, e.begin(Measuring, 0)
	if m.start.IsZero() {
		m.start = time.Now()
	}
	var workers, watcher sync.WaitGroup
	over := make(chan struct{})
	watcher.Go(func() { m.watch(ctx, over) })
	for i, do := range steps {
		workers.Go(func() { m.work(ctx, i, do) })
	}
	workers.Wait()
	r := &m.result
	r.Elapsed = time.Since(m.start)
	close(over)
	watcher.Wait()

	for op := range r.Ops {
		r.Ops[op].Buckets = m.histograms[op].counts()
	}
	e.finish(StopObjects)
	r.Stop = *e.stop.Swap(nil)
	if ctx.Err() != nil {
		r.Stop = StopInterrupted
		if m.cause != nil {
			return r, m.cause
		}
	}
	return r, context.Cause(ctx)
}

// watch ends the measurement when ctx does, or when its rate is stable.
func (m *measurement) watch(ctx context.Context, over <-chan struct{}) {
	rates := stability{tolerance: m.load.Tolerance}
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-over:
			return
		case <-ctx.Done():
			m.finish(StopInterrupted)
			return
		case <-ticker.C:
			if rates.add(time.Since(m.start), m.live.done.Load()) {
				m.finish(StopStable)
			}
		}
	}
}

// work repeats a step. The generator may share its cores with the cluster, so an
// op costs one reading of the clock and three atomic adds; the rest is added up
// here, and handed over once a tick.
func (m *measurement) work(ctx context.Context, worker int, do step) {
	var (
		sums  [numOps]sum
		ticks int64
		line  []byte
	)
	defer func() { m.flush(ticks, &sums) }()
	for began := time.Since(m.start); m.stop.Load() == nil; {
		o := do(ctx)
		ended := time.Since(m.start)
		if now := int64(ended / tick); now != ticks {
			m.flush(ticks, &sums)
			ticks = now
		}
		took, s := ended-began, &sums[o.op]
		switch {
		case o.err == nil:
			s.merge(sum{Ops: 1, Bytes: int64(o.bytes), Busy: took, Longest: took})
			m.histograms[o.op].add(took)
			m.live.done.Add(1)
			m.live.bytes.Add(int64(o.bytes))
			if m.observe != nil {
				m.observe(o, took)
			}
		case o.err == errFinished:
			return
		case ctx.Err() != nil && !errors.Is(o.err, ErrMismatch):
			m.mu.Lock()
			m.cause = o.err
			m.mu.Unlock()
			return
		default:
			s.Errors++
			m.failed(o)
		}
		if m.log != nil {
			line = m.log.appendOp(line[:0], worker, m.prefix, o, began, took)
			if !m.log.write(line) {
				m.finish(StopInterrupted) // Closing the log gives the error.
			}
			ended = time.Since(m.start) // A slow disk under the log is not the cluster's latency.
		}
		if began = ended; began >= m.load.Duration {
			m.finish(StopDuration)
		}
	}
}

func (m *measurement) flush(ticks int64, sums *[numOps]sum) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for op, s := range sums {
		if s != (sum{}) {
			m.result.Ops[op].Timeline.add(ticks, s)
		}
	}
	clear(sums[:])
}

func endsRun(err error) bool {
	return errors.Is(err, librados.ErrNoSpace) || errors.Is(err, librados.ErrNoPool) || errors.Is(err, errFull) || errors.Is(err, ErrNoBucket)
}

func (m *measurement) failed(o outcome) {
	// Going on would keep a full cluster full, at its other users' cost.
	if m.live.errors.Add(1) >= maxErrors || endsRun(o.err) {
		m.finish(StopErrors)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	r := &m.result.Ops[o.op]
	if errors.Is(o.err, ErrMismatch) {
		r.Mismatches++
	}
	if len(r.Messages) < maxMessages {
		r.Messages = append(r.Messages, o.err.Error())
	}
}

// A rate is stable once each of the last few windows is near their mean.
const (
	stableWindow  = time.Second
	stableWindows = 5
)

type stability struct {
	tolerance float64 // Zero is never met.
	at        time.Duration
	done      int64
	rates     []float64
}

// add takes the number of ops done by some time, and reports whether the rate is stable.
func (s *stability) add(at time.Duration, done int64) bool {
	if s.tolerance == 0 || at-s.at < stableWindow-tick/2 {
		return false
	}
	s.rates = append(s.rates, float64(done-s.done)/(at-s.at).Seconds())
	s.at, s.done = at, done
	if len(s.rates) < stableWindows {
		return false
	}
	s.rates = s.rates[len(s.rates)-stableWindows:]
	var mean float64
	for _, rate := range s.rates {
		mean += rate / stableWindows
	}
	for _, rate := range s.rates {
		if rate < mean*(1-s.tolerance) || rate > mean*(1+s.tolerance) {
			return false
		}
	}
	return mean > 0
}
