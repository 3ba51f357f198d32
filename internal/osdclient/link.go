package osdclient

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

const (
	dialTimeout = 10 * time.Second
	maxScratch  = 1 << 20 // An encoding buffer that has grown past this is let go.
)

// link is the connections to an OSD, from their dial on. It speaks to the machine
// only while Client.links holds it.
type link struct {
	client *Client
	osd    rados.OSDID
	hangUp context.CancelFunc
	// These are set before the machine hears of the link.
	conn     *socket
	sides    map[rados.PoolID]*socket // For capped pools.
	outgrown bool
}

type socket struct {
	*wire.Conn
	// flushDue is set while some caller has promised to flush.
	flushDue atomic.Bool
}

func (c *Client) dial(osd rados.OSDID) *link {
	m, apart := c.machine.Map(), c.poolsApart()
	ctx, hangUp := context.WithCancel(c.life)
	l := &link{client: c, osd: osd, hangUp: hangUp}
	c.workers.Go(func() {
		defer hangUp()
		err := l.run(ctx, m, apart)
		if refusal := wire.Ban(err); refusal != nil {
			c.End(refusal)
		}
		l.step(func(now time.Duration) {
			c.logger.Debug("no connection to an OSD", "osd", osd, "error", err)
			c.lane(osd).failure.Store(&err)
			delete(c.links, osd)
			c.machine.Broken(osd, now)
		})
	})
	return l
}

// run connects, and returns why a connection has failed or ended.
func (l *link) run(ctx context.Context, m *clustermap.Map, apart []rados.PoolID) error {
	c := l.client
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	lanes := []*lane{c.lane(l.osd)}
	for _, pool := range apart {
		lanes = append(lanes, lanes[0].side(pool))
	}
	var sockets []*socket
	for _, lane := range lanes {
		conn, err := l.connect(ctx, m)
		if err != nil {
			return err
		}
		defer conn.Close()
		defer lane.conn.CompareAndSwap(conn, nil)
		context.AfterFunc(conn.Context(), func() { end(fmt.Errorf("the connection has ended: %w", conn.Err())) })
		sockets = append(sockets, &socket{Conn: conn})
	}
	l.step(func(now time.Duration) {
		l.conn, l.sides = sockets[0], map[rados.PoolID]*socket{}
		for i, pool := range apart {
			l.sides[pool] = sockets[i+1]
		}
		for i, lane := range lanes {
			lane.conn.Store(sockets[i].Conn)
		}
		lanes[0].failure.Store(nil)
		c.machine.Connected(l.osd, now)
	})
	<-ctx.Done()
	return context.Cause(ctx)
}

func (l *link) connect(ctx context.Context, m *clustermap.Map) (*wire.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := wire.Dial(ctx, m.OSD(l.osd).Addr, wire.DialOptions{
		Keys: l.client.keys, Want: auth.OSDIdentity(l.osd), AllowCRC: m.Wire == rados.WireCRC,
	}, l)
	if err == nil {
		conn.Send(wire.Frame{Type: osdproto.HelloFrame, Head: l.client.hello}) // It goes out with the first op.
	}
	return conn, err
}

// socketFor returns nil if the link lacks the connection that op needs. It then ends,
// and the next one sends all that is unanswered again, in order.
func (l *link) socketFor(op *osdproto.Op) *socket {
	side := l.sides[op.Pool]
	switch {
	case l.outgrown:
		return nil
	case side != nil && bulk(op):
		return side
	case l.client.setApart(op):
		l.outgrown = true
		l.hangUp()
		return nil
	}
	return l.conn
}

func (l *link) step(input func(now time.Duration)) {
	l.client.step(func(now time.Duration) {
		if l.client.links[l.osd] == l {
			input(now)
		}
	})
}

// send queues op. It encodes into scratch, which it returns for the next call.
func (s *socket) send(op *osdproto.Op, scratch []byte) []byte {
	scratch = op.Append(scratch[:0])
	s.Send(wire.Frame{Type: osdproto.OpFrame, Head: scratch, Data: op.Data})
	if cap(scratch) > maxScratch {
		return nil
	}
	return scratch
}

// Admit lets in nothing but replies.
func (l *link) Admit(_ *wire.Conn, typ uint8, _ int) error {
	if typ != osdproto.ReplyFrame {
		return fmt.Errorf("osd.%d sent a frame of type %d to a client", l.osd, typ)
	}
	return nil
}

// Frame hands a reply to the machine.
func (l *link) Frame(_ *wire.Conn, f wire.Frame) error {
	reply, err := osdproto.DecodeReply(f.Head, f.Data)
	taken := false
	if err == nil {
		l.step(func(now time.Duration) { taken = l.client.machine.Reply(l.osd, reply, now) })
	}
	if !taken {
		f.Data.Release()
	}
	return err
}

// Idle has nothing to do: callers flush what they send.
func (l *link) Idle(*wire.Conn) {}

// Closed has nothing to do: run watches the connection.
func (l *link) Closed(*wire.Conn, error) {}
