package osd

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shoal-storage/shoal/internal/pg"
)

var clock = newBootClock(func() (mono, wall time.Duration) {
	t := time.Now()
	return t.Sub(started), time.Duration(t.UnixNano())
}, func() time.Duration {
	var t unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &t); err != nil {
		panic("osd: no boot time clock: " + err.Error())
	}
	return time.Duration(t.Nano())
})

var started = time.Now()

// now counts suspend, which Go's monotonic clock does not. A primary that slept
// must find its lease gone.
func now() pg.Time { return clock.now() }

// clockSlack is how far a bootClock may lag. A lease's margin is far larger.
const clockSlack = time.Millisecond

// bootClock tells the boot time without a system call for each reading. That
// time leaves the monotonic clock only in a suspend, which shows as a leap of
// the wall clock. So it is asked only after such a leap.
type bootClock struct {
	quick func() (mono, wall time.Duration)
	boot  func() time.Duration
	leads atomic.Pointer[leads]
	mu    sync.Mutex // Held while leads is renewed.
}

// leads are how far the other clocks are ahead of the monotonic one.
type leads struct{ wall, boot time.Duration }

func newBootClock(quick func() (mono, wall time.Duration), boot func() time.Duration) *bootClock {
	c := &bootClock{quick: quick, boot: boot}
	c.renew()
	return c
}

func (c *bootClock) now() time.Duration {
	l := c.leads.Load()
	if mono, wall := c.quick(); (wall - mono - l.wall).Abs() < clockSlack {
		return mono + l.boot
	}
	return c.renew()
}

func (c *bootClock) renew() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		before, wallBefore := c.quick()
		boot := c.boot()
		mono, wall := c.quick()
		// Readings with a pause or a leap between them do not belong together.
		if mono-before > clockSlack || (wall-wallBefore).Abs() > clockSlack {
			continue
		}
		l := &leads{wall: wall - mono, boot: boot - mono}
		if old := c.leads.Load(); old != nil {
			l.boot = max(l.boot, old.boot) // The time never goes back.
		}
		c.leads.Store(l)
		return mono + l.boot
	}
}
