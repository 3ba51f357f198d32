package control

import (
	"sync"
	"time"

	"github.com/shoal-storage/shoal/rados"
)

// pledgeLife is ample for a recovery to start its monitor. From then on the OSD
// refuses others because it is led.
const pledgeLife = 2 * time.Minute

// Pledges keeps an OSD to one recovery at a time. Two would each start a monitor
// with the same epochs and ballots, and the OSDs would split between them.
type Pledges struct {
	mu    sync.Mutex
	last  Pledge
	given time.Time
}

// Last returns the latest pledge, live or not. It is zero if there was none.
func (p *Pledges) Last() Pledge {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last
}

// Give refuses a monitor whose id is not above the last one's, since that may yet
// start, and one on another host while the last pledge lives.
func (p *Pledges) Give(to Pledge, now time.Time) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if to.Mon <= p.last.Mon || to.Addr != p.last.Addr && now.Before(p.given.Add(pledgeLife)) {
		return rados.Errorf(rados.Guard, "another recovery is starting mon.%d at %s; if that has failed, repeat it there, or here in %v",
			p.last.Mon, p.last.Addr, max(0, p.given.Add(pledgeLife).Sub(now)).Round(time.Second))
	}
	p.last, p.given = to, now
	return nil
}
