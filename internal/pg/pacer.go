package pg

import (
	"slices"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/rados"
)

const (
	// A turn moves at most what the limit allows in pageTime, which keeps the
	// load even. Time that went unused counts for at most burstTime.
	pageTime  = 50 * time.Millisecond
	burstTime = 100 * time.Millisecond
	minPage   = 16 << 10
	// askTime is longer than a tick, within which a PG that was refused asks again.
	askTime = 150 * time.Millisecond
)

// Pacer shares background work among the PGs of one OSD: a few turns at a time,
// under a limit in bytes per second, the most urgent first. PGs ask; it calls nobody.
type Pacer struct {
	mu     sync.Mutex
	slots  int
	turns  []turn
	nextAt Time
	moved  int64

	waitingRank int // The lowest that was refused lately.
	waitingAt   Time
}

type turn struct {
	pg      rados.PGID
	ends    Time // In case its PG never comes back.
	charged time.Duration
}

// NewPacer returns a pacer that allows so many turns at once.
func NewPacer(slots int) *Pacer { return &Pacer{slots: slots} }

// Moved is the sum of what all turns have moved.
func (p *Pacer) Moved() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.moved
}

func timeFor(bytes, limit int64) time.Duration {
	if limit == 0 {
		return 0
	}
	return time.Duration(float64(bytes) / float64(limit) * float64(time.Second))
}

// take asks for a turn, and returns the bytes that it should move.
func (p *Pacer) take(now Time, id rados.PGID, rank int, limit int64, cfg *Config) (page int64, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.turns = slices.DeleteFunc(p.turns, func(t turn) bool { return t.pg == id || now >= t.ends })
	// A debt from under a far lower limit must not outlast that limit.
	p.nextAt = min(max(p.nextAt, now-burstTime), now+timeFor(rados.MaxObject, limit))
	outranked := now < p.waitingAt+askTime && p.waitingRank < rank
	if outranked || len(p.turns) >= p.slots || now < p.nextAt {
		if !outranked {
			p.waitingRank, p.waitingAt = rank, now
		}
		return 0, false
	}
	if page = cfg.PageBytes; limit != 0 {
		page = min(page, max(minPage, limit/int64(time.Second/pageTime)))
	}
	t := turn{id, now + cfg.Repeat, timeFor(page, limit)}
	p.turns, p.nextAt = append(p.turns, t), p.nextAt+t.charged
	return page, true
}

// spend ends a turn, and charges what it really moved.
func (p *Pacer) spend(id rados.PGID, bytes, limit int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.turns, func(t turn) bool { return t.pg == id }); i >= 0 {
		p.nextAt -= p.turns[i].charged
		p.turns = slices.Delete(p.turns, i, i+1)
	}
	p.nextAt, p.moved = p.nextAt+timeFor(bytes, limit), p.moved+bytes
}
