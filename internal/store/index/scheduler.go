package index

import (
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// scheduler lets no compaction start before Pebble is open. An Open that fails does
// not wait for one, which then panics on a goroutine of its own.
type scheduler struct {
	pebble.CompactionScheduler
	open atomic.Bool
}

func newScheduler() *scheduler {
	// The default scheduler's timer outlives a failed Open, and then panics. It only
	// follows changes in the number of compactions allowed, which here is always one.
	return &scheduler{CompactionScheduler: pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest()}
}

func (s *scheduler) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	if !s.open.Load() {
		return false, nil
	}
	return s.CompactionScheduler.TrySchedule()
}

// start takes a turn and ends it, which passes it to a compaction that was refused.
func (s *scheduler) start() {
	s.open.Store(true)
	if granted, turn := s.TrySchedule(); granted {
		turn.Done()
	}
}
