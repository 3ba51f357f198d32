package heartbeat

import (
	"maps"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// Rounds of pings come at random intervals, so that they cannot fall into
	// step with a peer that stalls periodically.
	minRound = 150 * time.Millisecond
	maxRound = 250 * time.Millisecond

	silentAfter  = 1500 * time.Millisecond
	unheardAfter = silentAfter / 2
	// A first answer may take longer: an OSD that has just booted shakes hands
	// with everyone at once, while all its PGs peer.
	firstAnswer = 3 * silentAfter

	// A round trip is slow if it takes the observer's floor, and slowFactor times
	// what is usual for the other peers. A peer becomes slow when half of its last
	// window round trips are, and stays so until at most an eighth are.
	slowFactor = 8
	window     = 16
)

// observer judges peers by their answers. Time is an input.
type observer struct {
	// awake is a clock that stands still while this process does: after a pause,
	// the answers may be lying unread in its own sockets.
	awake time.Duration
	last  time.Time
	floor time.Duration // The map's SlowPing.
	peers map[rados.OSDID]*history
}

// history is what has been seen of one boot of a peer.
type history struct {
	upFrom  rados.Epoch
	heard   time.Duration // By the observer's clock.
	refused bool
	slow    bool
	trips   []time.Duration // The last window of them.
}

func (o *observer) add(id rados.OSDID, upFrom rados.Epoch) *history {
	if o.peers == nil {
		o.peers = map[rados.OSDID]*history{}
	}
	o.peers[id] = &history{upFrom: upFrom, heard: o.awake}
	return o.peers[id]
}

// advance is called once a round.
func (o *observer) advance(now time.Time) {
	if !o.last.IsZero() {
		o.awake += min(now.Sub(o.last), maxRound)
	}
	o.last = now
}

func (o *observer) answered(h *history, trip time.Duration) {
	h.heard, h.refused = o.awake, false
	if len(h.trips) == window {
		h.trips = slices.Delete(h.trips, 0, 1)
	}
	h.trips = append(h.trips, trip)
}

func (o *observer) findings() monproto.Witness {
	w := monproto.Witness{Watched: len(o.peers)}
	for _, id := range slices.Sorted(maps.Keys(o.peers)) {
		h := o.peers[id]
		quiet := o.awake - h.heard
		if h.refused || quiet >= unheardAfter {
			w.Unheard++
		}
		s := monproto.Suspect{OSD: id, UpFrom: h.upFrom}
		switch h.slow = o.isSlow(h); {
		case h.refused:
			s.Symptom = monproto.Refusing
		case quiet >= firstAnswer, quiet >= silentAfter && len(h.trips) > 0:
			s.Symptom = monproto.Silent
		case h.slow:
			s.Symptom = monproto.Slow
		default:
			continue
		}
		w.Suspects = append(w.Suspects, s)
	}
	return w
}

// isSlow needs another peer to compare with: alone, a slow peer looks just like
// a slow observer.
func (o *observer) isSlow(h *history) bool {
	need := window / 2
	if h.slow {
		need = window/8 + 1
	}
	if o.floor == 0 || h.tripsOver(o.floor) < need {
		return false
	}
	var usual []time.Duration
	for _, other := range o.peers {
		if other != h && len(other.trips) >= window/4 {
			usual = append(usual, median(other.trips))
		}
	}
	return len(usual) > 0 && h.tripsOver(max(o.floor, slowFactor*median(usual))) >= need
}

func (h *history) tripsOver(limit time.Duration) (n int) {
	for _, trip := range h.trips {
		if trip >= limit {
			n++
		}
	}
	return n
}

func median(d []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(d))[(len(d)-1)/2]
}
