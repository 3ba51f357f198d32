// Package heartbeat has an OSD ping some of its peers, and finds those that
// refuse, are silent or are slow. Pings also spread the cluster map.
package heartbeat

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// One ping in padEvery is padded, and so is a connection's first: else a
	// path that drops large packets would look sound after each dial.
	padEvery = 8
	// giveUp ends a dial or a connection without an answer. Once a partition
	// heals, a new one works sooner than TCP's back-off would let the old one.
	giveUp = 2 * silentAfter
	// visit is how long Watch adds a peer for.
	visit = 2 * giveUp
)

// Maps is where an OSD keeps its newest map.
type Maps interface {
	Map() *clustermap.Map // Nil before the first.
	Offer(*clustermap.Map) error
}

// Options say who pings.
type Options struct {
	Keys *auth.Keys // An OSD's.
	Maps Maps
	// Route, if set, gives the address to dial in place of a peer's own.
	Route func(to rados.OSDID, addr string) string
}

// Service is one OSD's heartbeats. It is safe for concurrent use.
type Service struct {
	Options
	changed chan struct{}

	mu       sync.Mutex
	observer observer
	links    map[rados.OSDID]*link
	visits   map[rados.OSDID]time.Time // When each ends.
	found    monproto.Witness
}

// link is the pinging of one boot of a peer. Service.mu guards its fields.
type link struct {
	history *history
	stop    context.CancelFunc
	conn    *wire.Conn
	pings   int       // Sent on conn.
	sent    time.Time // Of the one ping that is unanswered, so that one pause is one slow trip.
}

// New returns a Service that answers pings. It sends none until Run.
func New(o Options) *Service {
	return &Service{Options: o, changed: make(chan struct{}, 1), links: map[rados.OSDID]*link{}, visits: map[rados.OSDID]time.Time{}}
}

// Findings is what this OSD now holds against its peers.
func (s *Service) Findings() monproto.Witness {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.found
}

// Changed delivers a value when Findings has news for the monitors.
func (s *Service) Changed() <-chan struct{} { return s.changed }

// Watch pings an OSD for some seconds, whether it is a peer or not. That is long
// enough to find it silent, or to agree on the map.
func (s *Service) Watch(id rados.OSDID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.visits) < monproto.MaxWatched-maxPeers {
		s.visits[id] = time.Now().Add(visit)
	}
}

// Run pings, whenever the map shows this OSD as up, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	self := rados.OSDID(s.Keys.Identity().ID)
	var m *clustermap.Map
	var peers []rados.OSDID
	for sleep.Whole(ctx, minRound+rand.N(maxRound-minRound)) {
		if next := s.Maps.Map(); next != m {
			m, peers = next, choosePeers(next, self)
		}
		if m == nil {
			continue
		}
		now := time.Now()
		s.mu.Lock()
		s.observer.floor = m.Settings.SlowPing
		s.observer.advance(now)
		maps.DeleteFunc(s.visits, func(id rados.OSDID, until time.Time) bool { return id == self || !m.Up(id) || now.After(until) })
		var want []rados.OSDID
		if m.Up(self) {
			want = slices.AppendSeq(slices.Clone(peers), maps.Keys(s.visits))
		}
		s.relink(ctx, &wg, m, want)
		s.review()
		for _, l := range s.links {
			s.ping(l)
		}
		s.mu.Unlock()
	}
}

// relink makes the links those of want. s.mu is held.
func (s *Service) relink(ctx context.Context, wg *sync.WaitGroup, m *clustermap.Map, want []rados.OSDID) {
	for id, l := range s.links {
		if !slices.Contains(want, id) || m.OSD(id).UpFrom != l.history.upFrom {
			l.stop()
			delete(s.links, id)
			delete(s.observer.peers, id)
		}
	}
	for _, id := range want {
		if s.links[id] == nil {
			peer := *m.OSD(id)
			life, stop := context.WithCancel(ctx)
			l := &link{history: s.observer.add(id, peer.UpFrom), stop: stop}
			s.links[id] = l
			wg.Go(func() { s.keep(life, l, peer) })
		}
	}
}

// review renews the findings. s.mu is held.
func (s *Service) review() {
	old := s.found
	s.found = s.observer.findings()
	if !slices.Equal(old.Suspects, s.found.Suspects) || len(old.Suspects) > 0 && old.Unheard != s.found.Unheard {
		select {
		case s.changed <- struct{}{}:
		default:
		}
	}
}

// ping never waits for the network. s.mu is held.
func (s *Service) ping(l *link) {
	switch {
	case l.conn == nil:
	case l.sent.IsZero():
		var data buf.Buf
		if l.pings%padEvery == 0 {
			data.B = padding
		}
		l.pings, l.sent = l.pings+1, time.Now()
		s.send(l.conn, pingFrame, data)
	case time.Since(l.sent) > giveUp:
		l.conn.Close()
	}
}

// keep holds a connection to peer until ctx ends.
func (s *Service) keep(ctx context.Context, l *link, peer clustermap.OSD) {
	answer := func(typ uint8) {
		now := time.Now()
		s.mu.Lock()
		defer s.mu.Unlock()
		if typ == pongFrame && !l.sent.IsZero() {
			s.observer.answered(l.history, now.Sub(l.sent))
			l.sent = time.Time{}
		}
	}
	// After a connection of some age the next dial comes at once, and tells a
	// dead peer from a broken connection.
	for began := (time.Time{}); sleep.Whole(ctx, minRound-time.Since(began)); {
		began = time.Now()
		dialing, cancel := context.WithTimeout(ctx, giveUp)
		c, err := s.dial(dialing, peer.ID, peer.Addr, answer)
		cancel()
		s.mu.Lock()
		l.conn, l.pings, l.sent = c, 0, time.Time{}
		l.history.refused = errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, auth.ErrWrongPeer)
		s.ping(l)
		s.review()
		s.mu.Unlock()
		if err == nil {
			stop := context.AfterFunc(ctx, c.Close)
			<-c.Done()
			stop()
		}
	}
}
