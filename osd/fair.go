package osd

import (
	"math/bits"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/meter"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// Ops are not queued inside an OSD: each waits for whatever else is in flight, at
// the disk and at the other copies. So time is shared by bounding what is in flight.
// Each op of a client with a shallow queue claims a little time, during which other
// clients may be only a few times as deep. A client that is alone meets no bound, and
// one that seldom sends claims little.
const (
	// depthClasses are the depths that claim time: up to 1, 2, 4 and so on.
	depthClasses = 7
	// minWindow is how deep others may be for each op of a claimant's depth.
	minWindow = 4
	// depthMemory is how long, at least, a client counts as deep after it was.
	depthMemory = 500 * time.Millisecond

	// An op claims claimRatio times the latency of the one before, since its client
	// spends the time in between at other OSDs. Claims add up to maxClaim.
	claimRatio = 8
	minClaim   = 5 * time.Millisecond
	maxClaim   = 100 * time.Millisecond
	// tellEvery is how often a lasting claim is passed on to the other copies, which
	// are busy with the deep client's ops too.
	tellEvery = 20 * time.Millisecond

	// Ops that fill a window for turnPatience, and weightPatience for each unit of
	// their weight, are taken to be stuck. For stuckMemory they do not count, so that
	// one PG cannot hold up the client's ops for the others.
	turnPatience   = 100 * time.Millisecond
	weightPatience = 4 * time.Millisecond
	stuckMemory    = time.Second
)

// weightOf is what an op adds to its client's depth.
func weightOf(bytes int64) int64 { return 1 + bytes/meter.OpBytes }

// claims has the latest claim of each class.
type claims [depthClasses]struct {
	until atomic.Int64
	owner atomic.Uint64
}

func (cs *claims) add(class int, owner uint64, until pg.Time) {
	if c := &cs[class]; int64(until) > c.until.Load()+int64(time.Millisecond) {
		c.owner.Store(owner)
		c.until.Store(int64(until))
	}
}

// window returns how deep a client may be and until when, or zero if there is no bound.
func (cs *claims) window(client uint64, now pg.Time) (depth int64, until pg.Time) {
	for class := range cs {
		if until := pg.Time(cs[class].until.Load()); until > now && cs[class].owner.Load() != client {
			return int64(minWindow) << class, until
		}
	}
	return 0, 0
}

// receive takes a claim that another OSD has passed on.
func (cs *claims) receive(head []byte) error {
	r := codec.NewReader(head)
	class, owner, left := int(r.UpTo(depthClasses-1)), r.Uint(), time.Duration(r.UpTo(uint64(maxClaim)))
	err := r.End()
	if err == nil {
		cs.add(class, owner, now()+left)
	}
	return err
}

// share is a client's part in this. Only its reader uses what is not atomic.
type share struct {
	instance uint64
	inFlight atomic.Int64 // The weight of its unanswered ops.
	latency  atomic.Int64 // Of the latest that was answered.
	blocked  atomic.Bool
	eased    chan struct{}

	run     int64    // Ops since the socket was last empty. Reads from the cache are never in flight.
	peaks   [2]int64 // Of its depth, in this period and the one before.
	period  pg.Time  // When this one ends.
	claimed pg.Time
	toldAt  pg.Time
	stuck   int64
	stuckAt pg.Time
}

func (s *share) leave(weight int64) {
	if s.inFlight.Add(-weight); s.blocked.Load() {
		signal(s.eased)
	}
}

// depth notes another op, and returns the greatest recent depth.
func (s *share) depth(weight int64, now pg.Time) int64 {
	if now >= s.period {
		s.peaks, s.period = [2]int64{0, s.peaks[0]}, now+depthMemory
	}
	s.run++
	s.peaks[0] = max(s.peaks[0], s.inFlight.Add(weight), s.run)
	return max(s.peaks[0], s.peaks[1])
}

// claim counts an op in, before its PG can answer it.
func (c *client) claim(r *request, id rados.PGID) {
	s, now := &c.share, c.step.Now
	class := bits.Len64(uint64(s.depth(r.weight, now) - 1))
	// The ops of a client at its cap come singly, however many it has.
	if class >= depthClasses || now < c.cappedAt+depthMemory {
		return
	}
	s.claimed = min(max(s.claimed, now)+max(minClaim, claimRatio*time.Duration(s.latency.Load())), now+maxClaim)
	c.o.claims.add(class, s.instance, s.claimed)
	if s.claimed < now+tellEvery || now < s.toldAt+tellEvery {
		return
	}
	s.toldAt = now
	c.head = codec.Uint(codec.Uint(codec.Uint(c.head[:0], class), s.instance), s.claimed-now)
	for _, osd := range c.o.view.Load().m.Placement(id) {
		if osd == c.o.conf.ID || osd == rados.NoOSD {
			continue
		}
		if conn := c.o.peers.link(c.o, osd, controlLane).send(wire.Frame{Type: claimFrame, Head: c.head}); conn != nil {
			c.touch(conn)
		}
	}
}

// awaitTurn holds the next op back while the client is deeper than others' claims allow.
func (c *client) awaitTurn() error {
	s := &c.share
	if s.inFlight.Load() < minWindow && s.run < minWindow {
		return nil
	}
	window, _ := c.o.claims.window(s.instance, c.step.Now)
	switch {
	case window == 0 || osdproto.PeekKind(c.next).Talks():
		return nil
	case s.inFlight.Load() >= window:
		return c.awaitWindow()
	case s.run%window == 0:
		c.flush()
		runtime.Gosched()
	}
	return nil
}

func (c *client) awaitWindow() error {
	s, began := &c.share, now()
	if began > s.stuckAt+stuckMemory {
		s.stuck = 0
	}
	giveUp := began + min(turnPatience+weightPatience*time.Duration(s.inFlight.Load()), stuckMemory)
	s.blocked.Store(true)
	defer s.blocked.Store(false)
	for t := began; ; t = now() {
		inFlight := s.inFlight.Load()
		s.stuck = min(s.stuck, inFlight)
		window, until := c.o.claims.window(s.instance, t)
		if window == 0 || inFlight-s.stuck < window {
			return nil
		}
		if t >= giveUp {
			s.stuck, s.stuckAt = inFlight, t
			return nil
		}
		if c.arrived == 0 {
			c.arrived = began
		}
		c.flush()
		c.timer.Reset(min(until, giveUp) - t)
		select {
		case <-s.eased:
		case <-c.timer.C:
		case <-c.conn.Context().Done():
			return c.conn.Err()
		}
		c.timer.Stop()
	}
}
