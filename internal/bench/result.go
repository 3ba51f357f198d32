package bench

import (
	"errors"
	"time"
)

// Stop is why a measurement ended.
type Stop string

// The reasons.
const (
	StopDuration    Stop = "duration"
	StopStable      Stop = "stable"
	StopObjects     Stop = "objects" // There were no more to write or delete.
	StopErrors      Stop = "errors"
	StopInterrupted Stop = "interrupted" // By the user, or for want of progress.
)

// sum adds up some ops of one kind. Failed ones count only as errors.
type sum struct {
	Ops, Bytes, Errors int64
	Busy, Longest      time.Duration
}

func (s *sum) merge(o sum) {
	*s = sum{s.Ops + o.Ops, s.Bytes + o.Bytes, s.Errors + o.Errors, s.Busy + o.Busy, max(s.Longest, o.Longest)}
}

func (s sum) mean() float64 { return millis(s.Busy / time.Duration(max(1, s.Ops))) }

// A timeline halves its resolution whenever it would outgrow maxPoints.
const (
	tick      = 250 * time.Millisecond
	maxPoints = 256
)

// timeline holds ops by when they ended.
type timeline struct {
	Shift  uint8 // A point spans 1<<Shift ticks.
	Points []sum
}

func (t *timeline) add(ticks int64, s sum) {
	for ticks>>t.Shift >= maxPoints {
		t.coarsen(t.Shift + 1)
	}
	i := int(ticks >> t.Shift)
	for len(t.Points) <= i {
		t.Points = append(t.Points, sum{})
	}
	t.Points[i].merge(s)
}

func (t *timeline) coarsen(shift uint8) {
	if old := *t; shift > old.Shift {
		*t = timeline{Shift: shift}
		t.merge(old)
	}
}

func (t *timeline) merge(o timeline) {
	t.coarsen(o.Shift)
	for i, s := range o.Points {
		t.add(int64(i)<<o.Shift, s)
	}
}

func (t timeline) total() (all sum) {
	for _, s := range t.Points {
		all.merge(s)
	}
	return all
}

// maxMessages is how many errors of each op are kept in words.
const maxMessages = 5

type opResult struct {
	Timeline   timeline
	Buckets    buckets
	Mismatches int64 // Of the errors.
	Messages   []string
}

// Result is what one generator measured, or several together.
type Result struct {
	Elapsed    time.Duration // From the start to the last op's end.
	Stop       Stop
	Ops        [numOps]opResult
	Generators []Generator // Empty unless there were several.
}

func (r *Result) merge(o *Result) {
	r.Elapsed = max(r.Elapsed, o.Elapsed)
	if r.Stop == "" || r.Stop == StopObjects || o.Stop == StopErrors {
		r.Stop = o.Stop
	}
	for op := range r.Ops {
		to, from := &r.Ops[op], &o.Ops[op]
		if to.Buckets == nil {
			to.Buckets = buckets{}
		}
		to.Timeline.merge(from.Timeline)
		to.Buckets.merge(from.Buckets)
		to.Mismatches += from.Mismatches
		to.Messages = append(to.Messages, from.Messages[:min(len(from.Messages), maxMessages-len(to.Messages))]...)
	}
}

// check is for a result that came from another process.
func (r *Result) check() error {
	const maxShift = 32
	sound := r.Elapsed >= 0
	for _, o := range r.Ops {
		sound = sound && o.Timeline.Shift <= maxShift && len(o.Timeline.Points) <= maxPoints
		for i := range o.Buckets {
			sound = sound && i >= 0 && i < numBuckets
		}
	}
	if !sound {
		return errors.New("its figures are out of range")
	}
	return nil
}

func (r *Result) figures() Figures {
	var (
		all        sum
		mismatches int64
		counts     = buckets{}
	)
	for _, o := range r.Ops {
		all.merge(o.Timeline.total())
		counts.merge(o.Buckets)
		mismatches += o.Mismatches
	}
	return newFigures(all, counts, mismatches, r.Elapsed)
}
