package mon

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// maxSkew is far above the delay of a report, and below what confuses a reader of logs.
	maxSkew = time.Minute
	// clockLife is how long a daemon's reading counts.
	clockLife = 10 * time.Second
)

// clocks holds the daemons' wall clocks. Safety depends on none of them, but
// tokens expire and scrubs fall due by the time that most of them agree on.
type clocks struct {
	self auth.Identity
	own  func() time.Time
	// pair is set while the cluster has just two monitors.
	pair atomic.Bool

	mu         sync.Mutex
	mons, osds map[auth.Identity]reading
}

type reading struct {
	clock int64     // In Unix milliseconds.
	at    time.Time // Only its monotonic part is used.
}

func newClocks(self auth.Identity, own func() time.Time) *clocks {
	return &clocks{self: self, own: own, mons: map[auth.Identity]reading{}, osds: map[auth.Identity]reading{}}
}

func (c *clocks) note(who auth.Identity, clock int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if who.Role == auth.Mon {
		c.mons[who] = reading{clock, time.Now()}
	} else if clock != 0 {
		c.osds[who] = reading{clock, time.Now()}
	}
}

// show adds to shown what some clocks show now. It runs under the lock.
func show(shown map[auth.Identity]int64, readings map[auth.Identity]reading) map[auth.Identity]int64 {
	for who, r := range readings {
		if age := time.Since(r.at); age < clockLife {
			shown[who] = r.clock + age.Milliseconds()
		} else {
			delete(readings, who)
		}
	}
	return shown
}

// all returns what each daemon's clock shows now.
func (c *clocks) all() map[auth.Identity]int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return show(show(map[auth.Identity]int64{c.self: c.own().UnixMilli()}, c.mons), c.osds)
}

// median takes the later of two, since a clock that has failed is usually behind.
func median(times []int64) int64 {
	slices.Sort(times)
	return times[len(times)/2]
}

// now is the monitors' median time in Unix milliseconds, by this one's clock if that is near it.
func (c *clocks) now() int64 {
	own := c.own().UnixMilli()
	// Neither of two outvotes the other. If the second host's clock could, it
	// would expire the token that was made for the third.
	if c.pair.Load() {
		return own
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	times := slices.Collect(maps.Values(show(map[auth.Identity]int64{c.self: own}, c.mons)))
	if agreed := median(times); skew(own, agreed).Abs() > maxSkew {
		return agreed
	}
	return own
}

func skew(clock, agreed int64) time.Duration {
	return time.UnixMilli(clock).Sub(time.UnixMilli(agreed))
}

// checkClocks names the hosts whose clocks differ from most.
func (s *survey) checkClocks() {
	if s.reports.clocks == nil {
		return
	}
	shown := s.reports.clocks.all()
	times := slices.Collect(maps.Values(shown))
	if skew(slices.Max(times), slices.Min(times)) <= maxSkew {
		return
	}
	tree, hosts := hierarchy.Of(s.m.Topology), map[string]int64{}
	for who, clock := range shown {
		name := who.String()
		if mon := s.m.Mon(rados.MonID(who.ID)); who.Role == auth.Mon && mon != nil && mon.Host != "" {
			name = mon.Host
		} else if host := tree.Host(rados.OSDID(who.ID)); who.Role == auth.OSD && host != "" {
			name = host
		}
		hosts[name] = clock
	}
	agreed := median(slices.Collect(maps.Values(hosts)))
	var off []string
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		if by := skew(hosts[name], agreed); by.Abs() > maxSkew {
			off = append(off, name+" "+describeSkew(by, hosts[name]))
		}
	}
	if off != nil {
		s.add("clock_skew", rados.HealthWarn, "the clock of "+monstate.NameSome(off),
			"no data is at risk, but its logs mislead; set its clock, as with `timedatectl set-ntp true`")
	}
}

func describeSkew(by time.Duration, clock int64) string {
	switch {
	case by.Abs() > 48*time.Hour:
		return "shows " + time.UnixMilli(clock).UTC().Format(time.DateOnly)
	case by < 0:
		return fmt.Sprintf("is %v behind", -by.Round(time.Minute))
	}
	return fmt.Sprintf("is %v ahead", by.Round(time.Minute))
}
