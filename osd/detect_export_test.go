package osd

import (
	"testing"
	"time"

	"github.com/shoal-storage/shoal/rados"
)

// WithFaults has an OSD send its heartbeats by route, and believe stalled of its disk.
func (c Config) WithFaults(route func(to rados.OSDID, addr string) string, stalled func() time.Duration) Config {
	c.faults = faults{route, stalled}
	return c
}

func TestAPausedProcessIsNoStuckDisk(t *testing.T) {
	var w diskWatch
	for i, check := range []struct {
		stalled time.Duration
		stuck   bool
	}{
		{0, false}, {time.Minute, false}, {time.Millisecond, false}, // The write ends just after the thaw.
		{time.Second, false}, {2 * time.Second, false}, {4 * time.Second, false},
		{5 * time.Second, true}, {time.Minute, true}, {0, false},
	} {
		if got := w.stuck(check.stalled); got != check.stuck {
			t.Errorf("check %d, after %v: stuck is %v", i, check.stalled, got)
		}
	}
}
