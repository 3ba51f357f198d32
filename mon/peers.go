package mon

import (
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// Each monitor dials every other on raftLane, and sends on that connection. All
// that comes back is vitals, in answer to its own.
const (
	raftLane    = 1
	raftFrame   = wire.FirstType // Its data is one Raft message.
	vitalsFrame = raftFrame + 1

	maxPeerQueue = 16 << 20 // Past it messages are dropped, and Raft sends them again.
)

// sendRaft reports whether m was queued.
func (d *Monitor) sendRaft(m *pb.Message) bool {
	p := d.roster.get(monID(m.GetTo()))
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

// acceptPeer takes a removed monitor too, so that it can be told. The node ignores it.
func (d *Monitor) acceptPeer(c *wire.Conn) (wire.Handler, error) {
	who := c.Peer()
	if who.Role != auth.Mon || rados.MonID(who.ID) == d.node.id {
		return nil, rados.Errorf(rados.Permission, "only the other monitors may speak Raft, and this is the key of %v", who)
	}
	if p := d.roster.get(rados.MonID(who.ID)); p != nil {
		nudge(p.back)
	}
	return raftReceiver{d: d, answers: true}, nil
}

// raftReceiver hands a peer's messages to the node.
type raftReceiver struct {
	d       *Monitor
	answers bool
	met     func() // If set, it is called on vitals.
}

func (raftReceiver) Admit(_ *wire.Conn, typ uint8, _ int) error {
	if typ != raftFrame && typ != vitalsFrame {
		return fmt.Errorf("%w: type %d where a Raft message belongs", wire.ErrBadFrame, typ)
	}
	return nil
}

func (r raftReceiver) Frame(c *wire.Conn, f wire.Frame) error {
	if f.Type == vitalsFrame {
		defer f.Data.Release()
		var v vitals
		if err := codec.Unmarshal(f.Data.B, &v); err != nil {
			return fmt.Errorf("%w: %w", wire.ErrBadFrame, err)
		}
		r.d.takeVitals(rados.MonID(c.Peer().ID), &v)
		if r.answers {
			r.d.sendVitals(c)
		}
		if r.met != nil {
			r.met()
		}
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
		pb.MsgVote, pb.MsgVoteResp, pb.MsgPreVote, pb.MsgPreVoteResp, pb.MsgTimeoutNow:
		return true
	}
	return false
}
