package osd

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// An OSD dials each peer twice, so that control messages never queue behind data.
const (
	controlLane = 0
	dataLane    = 1
)

const (
	dialTimeout = 5 * time.Second
	redialAfter = 100 * time.Millisecond
	// maxBacklog bounds the frames that wait for a dial.
	maxBacklog = 4096
	// maxQueued bounds the bytes queued for a peer. Messages past either bound
	// are dropped, and the PGs send them again.
	maxQueued = 2 * wire.MaxData
)

type peers struct {
	mu    sync.RWMutex
	links map[rados.OSDID]*[2]link
}

// link is one lane to one peer. It connects when there is something to send.
type link struct {
	o       *daemon
	id      rados.OSDID
	lane    uint8
	conn    atomic.Pointer[wire.Conn]
	inbound atomic.Pointer[wire.Conn] // The latest that the peer dialled on this lane.

	mu       sync.Mutex
	hangUp   context.CancelFunc // Set while dialling or connected.
	upFrom   rados.Epoch        // Of the run of the peer that was dialled.
	failedAt time.Time
	backlog  []wire.Frame
	queued   int
}

func (p *peers) link(o *daemon, id rados.OSDID, lane uint8) *link {
	p.mu.RLock()
	links := p.links[id]
	p.mu.RUnlock()
	if links != nil {
		return &links[lane]
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.links[id] == nil {
		if p.links == nil {
			p.links = map[rados.OSDID]*[2]link{}
		}
		p.links[id] = &[2]link{{o: o, id: id, lane: controlLane}, {o: o, id: id, lane: dataLane}}
	}
	return &p.links[id][lane]
}

// prune hangs up on the runs of peers that are over.
func (p *peers) prune(m *clustermap.Map) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	for id, links := range p.links {
		for i := range links {
			l := &links[i]
			l.mu.Lock()
			if l.hangUp != nil && (!m.Up(id) || m.OSD(id).UpFrom != l.upFrom) {
				l.hangUp()
			}
			l.mu.Unlock()
		}
	}
}

// offer queues f on c, and returns c if it did.
func offer(c *wire.Conn, f wire.Frame) *wire.Conn {
	if c == nil || c.Queued() > maxQueued {
		return nil
	}
	c.Send(f)
	return c
}

// send queues f, and returns the connection that needs a flush, if any.
func (l *link) send(f wire.Frame) *wire.Conn {
	if c := l.conn.Load(); c != nil {
		return offer(c, f)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.conn.Load(); c != nil {
		return offer(c, f)
	}
	l.dial()
	// A peer that has just booted can be answered before the map with its address comes.
	if c := l.inbound.Load(); c != nil && l.lane == controlLane {
		return offer(c, f)
	}
	if l.hangUp != nil && len(l.backlog) < maxBacklog && l.queued < maxQueued {
		l.backlog = append(l.backlog, wire.Frame{Type: f.Type, Head: slices.Clone(f.Head), Data: f.Data.Retain()})
		l.queued += len(f.Head) + len(f.Data.B)
	}
	return nil
}

// dial starts to connect, unless that is under way or has just failed. l.mu is held.
func (l *link) dial() {
	m := l.o.view.Load().m
	if l.hangUp != nil || m == nil || !m.Up(l.id) {
		return
	}
	peer := *m.OSD(l.id)
	if peer.UpFrom == l.upFrom && time.Since(l.failedAt) < redialAfter {
		return
	}
	ctx, cancel := context.WithCancel(l.o.ctx)
	if !l.o.tasks.start(func() { l.run(ctx, peer) }) {
		cancel()
		return
	}
	l.hangUp, l.upFrom = cancel, peer.UpFrom
}

// run is the life of one connection.
func (l *link) run(ctx context.Context, peer clustermap.OSD) {
	o := l.o
	dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
	options := wire.DialOptions{Keys: o.conf.Keys, Want: auth.OSDIdentity(l.id), AllowCRC: o.allowCRC(), Lane: l.lane}
	c, err := wire.Dial(dialCtx, peer.Addr, options, &peerConn{worker: worker{o: o}, link: l, dialled: true})
	cancel()
	began := time.Now()
	if err == nil {
		l.mu.Lock()
		l.empty(c)
		l.conn.Store(c)
		l.mu.Unlock()
		c.Flush()
		select {
		case <-c.Context().Done():
		case <-ctx.Done():
		}
		l.conn.Store(nil)
		c.Close()
		<-c.Done()
	}

	l.mu.Lock()
	l.hangUp()
	l.hangUp, l.failedAt = nil, began
	if err == nil {
		l.dial() // At once, which tells a dead peer from a broken connection.
	}
	if l.hangUp == nil {
		l.empty(nil)
	}
	l.mu.Unlock()

	if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, auth.ErrWrongPeer) {
		ctx, cancel := context.WithTimeout(o.ctx, redialAfter*5)
		defer cancel()
		// Only a hint, and repeated with the next refusal.
		_ = o.mon.Unreachable(ctx, monproto.Unreachable{OSD: l.id, UpFrom: peer.UpFrom})
	}
}

// empty moves the backlog to c, or drops it. l.mu is held.
func (l *link) empty(c *wire.Conn) {
	for _, f := range l.backlog {
		offer(c, f)
		f.Data.Release()
	}
	l.backlog, l.queued = nil, 0
}

// drain waits until the control messages that are queued are in their sockets.
func (p *peers) drain(ctx context.Context) {
	var conns []*wire.Conn
	p.mu.RLock()
	for _, links := range p.links {
		conns = append(conns, links[controlLane].conn.Load(), links[controlLane].inbound.Load())
	}
	p.mu.RUnlock()
	for _, c := range conns {
		if c != nil {
			_ = c.WaitQueued(ctx, 0) // A peer that misses them waits out the lease.
		}
	}
}
