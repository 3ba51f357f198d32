//go:build !linux

package osd

import (
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/pg"
)

var clock = struct {
	sync.Mutex
	read time.Time
	now  pg.Time
}{read: time.Now(), now: time.Second}

// now advances by whichever of the monotonic and the wall clock has gone
// further, since only the wall clock is sure to count suspend.
func now() pg.Time {
	clock.Lock()
	defer clock.Unlock()
	t := time.Now()
	step := t.Sub(clock.read)
	if wall := t.Round(0).Sub(clock.read.Round(0)); wall > step+time.Millisecond {
		step = wall
	}
	clock.read, clock.now = t, clock.now+step
	return clock.now
}
