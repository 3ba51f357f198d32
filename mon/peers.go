package mon

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// Each monitor dials every other on raftLane, and only sends on that connection.
const (
	raftLane  = 1
	raftFrame = wire.FirstType // Its data is one Raft message.
	freeFrame = raftFrame + 1  // Its data is the bytes free on the sender's file system, as a big-endian int64.

	maxPeerQueue = 16 << 20 // Past it messages are dropped, and Raft sends them again.

	minRedial = 10 * time.Millisecond
	maxRedial = time.Second
)

// peer is the way to another monitor.
type peer struct {
	rados.Mon
	conn atomic.Pointer[wire.Conn]
	back chan struct{} // It has dialled in, so it is worth dialling at once.
}

// sendRaft reports whether m was queued.
func (d *Monitor) sendRaft(m *pb.Message) bool {
	p := d.peers[monID(m.GetTo())]
	if p == nil {
		return false
	}
	conn := p.conn.Load()
	if conn == nil || conn.Err() != nil || conn.Queued() > maxPeerQueue {
		return false
	}
	data, err := proto.Marshal(m)
	if err != nil {
		panic(fmt.Sprintf("mon: Raft made a message that cannot be encoded: %v", err))
	}
	conn.Send(wire.Frame{Type: raftFrame, Data: buf.Buf{B: data}})
	conn.Flush()
	return true
}

func (d *Monitor) sendFree(bytes int64) {
	for _, p := range d.peers {
		if conn := p.conn.Load(); conn != nil && conn.Err() == nil && conn.Queued() <= maxPeerQueue {
			conn.Send(wire.Frame{Type: freeFrame, Data: buf.Buf{B: binary.BigEndian.AppendUint64(nil, uint64(bytes))}})
			conn.Flush()
		}
	}
}

// keepPeer holds a connection to p until ctx ends.
func (d *Monitor) keepPeer(ctx context.Context, p *peer) {
	options := wire.DialOptions{Keys: d.keys, Want: auth.MonIdentity(p.ID), Lane: raftLane}
	failing := false
	for delay := minRedial; ; delay = min(2*delay, maxRedial) {
		conn, err := wire.Dial(ctx, p.Addr, options, raftReceiver{d})
		switch {
		case err == nil:
			p.conn.Store(conn)
			stop := context.AfterFunc(ctx, conn.Close)
			<-conn.Done()
			stop()
			failing, delay = false, minRedial
		case !failing && ctx.Err() == nil:
			failing = true
			d.log.Info("cannot reach a monitor", "peer", p.ID, "err", err)
			d.node.peerGone(ctx, p.ID)
		}
		select {
		case <-ctx.Done():
			return
		case <-p.back:
		case <-time.After(delay):
		}
	}
}

func (d *Monitor) acceptPeer(c *wire.Conn) (wire.Handler, error) {
	who := c.Peer()
	p := d.peers[rados.MonID(who.ID)]
	if who.Role != auth.Mon || p == nil {
		return nil, rados.Errorf(rados.Permission, "only the other monitors may speak Raft, and this is the key of %v", who)
	}
	select {
	case p.back <- struct{}{}:
	default:
	}
	return raftReceiver{d}, nil
}

// raftReceiver hands a peer's messages to the node.
type raftReceiver struct{ d *Monitor }

func (raftReceiver) Admit(_ *wire.Conn, typ uint8, _ int) error {
	if typ != raftFrame && typ != freeFrame {
		return fmt.Errorf("%w: type %d where a Raft message belongs", wire.ErrBadFrame, typ)
	}
	return nil
}

func (r raftReceiver) Frame(c *wire.Conn, f wire.Frame) error {
	if f.Type == freeFrame {
		defer f.Data.Release()
		if len(f.Data.B) != 8 {
			return fmt.Errorf("%w: %d bytes where a number belongs", wire.ErrBadFrame, len(f.Data.B))
		}
		r.d.reports.setFree(rados.MonID(c.Peer().ID), int64(binary.BigEndian.Uint64(f.Data.B)))
		return nil
	}
	m := new(pb.Message)
	err := proto.Unmarshal(f.Data.B, m)
	f.Data.Release()
	if err != nil {
		return fmt.Errorf("%w: %w", wire.ErrBadFrame, err)
	}
	if m.GetFrom() != raftID(rados.MonID(c.Peer().ID)) || m.GetTo() != raftID(r.d.node.id) || !betweenMonitors(m.GetType()) {
		return fmt.Errorf("%w: %v from Raft node %d to %d", wire.ErrBadFrame, m.GetType(), m.GetFrom(), m.GetTo())
	}
	return r.d.node.step(c.Context(), m)
}

func (raftReceiver) Idle(*wire.Conn)          {}
func (raftReceiver) Closed(*wire.Conn, error) {}

// betweenMonitors leaves out forwarded proposals and reads, which no monitor
// sends, and the messages that Raft means for itself.
func betweenMonitors(t pb.MessageType) bool {
	switch t {
	case pb.MsgApp, pb.MsgAppResp, pb.MsgSnap, pb.MsgHeartbeat, pb.MsgHeartbeatResp,
		pb.MsgVote, pb.MsgVoteResp, pb.MsgPreVote, pb.MsgPreVoteResp:
		return true
	}
	return false
}
