package osdclient

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

const (
	dialTimeout = 10 * time.Second
	maxScratch  = 1 << 20 // An encoding buffer that has grown past this is let go.
)

// link is one connection to an OSD, from its dial on. It speaks to the machine
// only while Client.links holds it.
type link struct {
	client *Client
	osd    rados.OSDID
	hangUp context.CancelFunc
	conn   *wire.Conn // Set before the machine hears of it.
	// flushDue is set while some caller has promised to flush.
	flushDue atomic.Bool
}

func (c *Client) dial(osd rados.OSDID) *link {
	m := c.machine.Map()
	ctx, hangUp := context.WithCancel(c.life)
	l := &link{client: c, osd: osd, hangUp: hangUp}
	c.workers.Go(func() {
		defer hangUp()
		err := l.run(ctx, m)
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

// run connects, and returns why the connection has failed or ended.
func (l *link) run(ctx context.Context, m *rados.Map) error {
	c := l.client
	dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
	conn, err := wire.Dial(dialCtx, m.OSD(l.osd).Addr, wire.DialOptions{
		Keys: c.keys, Want: auth.OSDIdentity(l.osd), AllowCRC: m.Wire == rados.WireCRC,
	}, l)
	cancel()
	if err != nil {
		return err
	}
	defer conn.Close()
	lane := c.lane(l.osd)
	defer lane.conn.CompareAndSwap(conn, nil)
	l.step(func(now time.Duration) {
		l.conn = conn
		lane.conn.Store(conn)
		lane.failure.Store(nil)
		c.machine.Connected(l.osd, now)
	})
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-conn.Context().Done():
		return fmt.Errorf("the connection has ended: %w", conn.Err())
	}
}

func (l *link) step(input func(now time.Duration)) {
	l.client.step(func(now time.Duration) {
		if l.client.links[l.osd] == l {
			input(now)
		}
	})
}

// send queues op. It encodes into scratch, which it returns for the next call.
func (l *link) send(op *osdproto.Op, scratch []byte) []byte {
	scratch = op.Append(scratch[:0])
	l.conn.Send(wire.Frame{Type: osdproto.OpFrame, Head: scratch, Data: op.Data})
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
