package resend

import (
	"maps"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/rados"
)

type peerState uint8

const (
	apart peerState = iota
	dialing
	connected
)

// peer is the connection to one run of an OSD. It is made when an op needs it.
type peer struct {
	state     peerState
	failures  int // Since the last reply.
	notBefore time.Duration
}

// Connected reports that a Dial has succeeded.
func (m *Machine[T]) Connected(osd rados.OSDID, now time.Duration) {
	m.now = now
	m.peers[osd].state = connected
	m.pumpAll()
}

// Broken reports that a Dial has failed, or that its connection has ended.
func (m *Machine[T]) Broken(osd rados.OSDID, now time.Duration) {
	m.now = now
	p := m.peers[osd]
	p.state, p.notBefore = apart, now+pause(p.failures)
	p.failures++
	for o := m.ops.first; o != nil; o = o.all.next {
		if o.inFlight && o.target == osd {
			m.recall(o, true)
		}
	}
	m.pumpAll()
}

// reach reports whether there is a connection to osd, and else works towards one.
func (m *Machine[T]) reach(osd rados.OSDID) bool {
	p := m.peers[osd]
	if p == nil {
		p = &peer{}
		m.peers[osd] = p
	}
	switch {
	case p.state != apart:
	case p.notBefore > m.now:
		m.wakeAt(p.notBefore)
	default:
		p.state = dialing
		m.fx.Dial = append(m.fx.Dial, osd)
	}
	return p.state == connected
}

// dropStalePeers forgets the OSDs that have gone down or booted since old. The
// connection to a dead host can look healthy for minutes.
func (m *Machine[T]) dropStalePeers(old *clustermap.Map) {
	for _, id := range slices.Sorted(maps.Keys(m.peers)) {
		was, is := old.OSD(id), m.cmap.OSD(id)
		if was != nil && is != nil && is.Up && is.UpFrom == was.UpFrom && is.Addr == was.Addr {
			continue
		}
		if m.peers[id].state != apart {
			m.fx.Hangup = append(m.fx.Hangup, id)
		}
		delete(m.peers, id)
	}
}
