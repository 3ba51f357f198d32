package osd

import (
	"fmt"
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// The frames between OSDs.
const (
	messageFrame = osdproto.FirstPeerFrame     // The head is a PG's message.
	longFrame    = osdproto.FirstPeerFrame + 1 // The data is one that has no data of its own.
	claimFrame   = osdproto.FirstPeerFrame + 2 // See claims.
	drawFrame    = osdproto.FirstPeerFrame + 3 // See bank.
	drawnFrame   = osdproto.FirstPeerFrame + 4
)

const longMessage = 1 << 20

// peerConn reads one connection to or from another OSD.
type peerConn struct {
	worker
	link     *link
	dialled  bool
	admitted int64 // Taken from the budget for the frame being read.
}

func (o *daemon) acceptPeer(c *wire.Conn, id rados.OSDID) (wire.Handler, error) {
	if c.Lane() > dataLane || id == o.conf.ID {
		return nil, rados.Errorf(rados.Invalid, "osd.%d takes no connection from osd.%d on lane %d", o.conf.ID, id, c.Lane())
	}
	// A peer may see the map with this OSD's boot first. Its PGs cannot answer without one.
	if v := o.view.Load(); v.m == nil {
		select {
		case <-v.next:
		case <-time.After(mapWait):
		case <-o.ctx.Done():
		}
	}
	l := o.peers.link(o, id, c.Lane())
	l.inbound.Store(c)
	if c.Lane() == dataLane {
		c.DropIfStalled(o.entries.exhausted)
	}
	return &peerConn{worker: worker{o: o, back: c, backTo: id}, link: l}, nil
}

// Admit holds back only entries and copies. Acks and control messages are what
// frees memory, so they never wait.
func (p *peerConn) Admit(c *wire.Conn, typ uint8, size int) error {
	if typ < messageFrame || typ > drawnFrame {
		return fmt.Errorf("%w: type %d from an OSD", wire.ErrBadFrame, typ)
	}
	if p.dialled || p.link.lane != dataLane {
		return nil
	}
	if size > maxScratch {
		p.flush()
		// The store counts an entry only once it has all of it.
		if err := p.o.entries.take(c.Context(), int64(size)); err != nil {
			return err
		}
		p.admitted = int64(size)
	}
	return p.o.store.WaitRoom(c.Context())
}

func (p *peerConn) Frame(c *wire.Conn, f wire.Frame) error {
	defer p.giveBack()
	defer f.Data.Release()
	head, data := f.Head, f.Data
	switch f.Type {
	case longFrame:
		head, data = f.Data.B, buf.Buf{}
	case claimFrame:
		return badFrame(p.o.claims.receive(head))
	case drawFrame:
		return badFrame(p.onDraw(c, head))
	case drawnFrame:
		return badFrame(p.o.bank.onDrawn(head))
	}
	id, m, err := pg.Decode(head, data)
	if err != nil {
		return badFrame(err)
	}
	if g := p.o.group(id); g != nil && p.enter(g) {
		g.pg.Receive(&p.step, p.link.id, m)
		p.leave(g)
	} else if prepare, ok := m.(*pg.Prepare); ok {
		p.keepEarly(earlyPrepare{id, p.link.id, prepare, time.Now()})
	}
	return nil
}

func badFrame(err error) error {
	if err != nil {
		return fmt.Errorf("%w: %w", wire.ErrBadFrame, err)
	}
	return nil
}

func (p *peerConn) giveBack() {
	p.o.entries.give(p.admitted)
	p.admitted = 0
}

func (p *peerConn) Idle(*wire.Conn) { p.flush() }

func (p *peerConn) Closed(c *wire.Conn, err error) {
	p.flush()
	p.giveBack()
	p.o.logClosed(c, err)
	p.link.inbound.CompareAndSwap(c, nil)
}

// sendToPeer queues a message that is encoded in w.head.
func (w *worker) sendToPeer(s *pg.Send) {
	o := w.o
	f := wire.Frame{Type: messageFrame, Head: w.head, Data: s.Data}
	if len(f.Head) > longMessage && len(f.Data.B) == 0 {
		f = wire.Frame{Type: longFrame, Data: buf.Copy(w.head)}
		defer f.Data.Release()
	}
	var c *wire.Conn
	_, isAck := s.Msg.(*pg.Ack)
	_, isRows := s.Msg.(*pg.Fetched)
	switch {
	case pg.Bulky(s.Msg):
		c = o.peers.link(o, s.To, dataLane).send(f)
	case w.back != nil && w.backTo == s.To:
		c = offer(w.back, f)
	case isAck, isRows:
		// Nothing else flows this way on the connection that brought the entries,
		// and TCP's own acknowledgements ride along.
		c = offer(o.peers.link(o, s.To, dataLane).inbound.Load(), f)
	}
	if c == nil && !pg.Bulky(s.Msg) {
		c = o.peers.link(o, s.To, controlLane).send(f)
	}
	if c != nil {
		w.touch(c)
	}
}
