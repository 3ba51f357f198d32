package mon

import (
	"context"
	"crypto/rand"
	"net/netip"

	"github.com/shoal-storage/shoal/internal/gossip"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// introduce gives an OSD the gossip key, and this monitor's node to join.
func (d *Monitor) introduce(ctx context.Context, _ *wire.Conn, _ monproto.None) (reply monproto.GossipReply, err error) {
	if reply.Key, err = d.gossipKey(ctx); err != nil {
		return reply, err
	}
	t := d.detector
	t.gossipOnce.Do(func() {
		var err error
		t.gossip, err = gossip.Start(gossip.Options{
			Self: d.keys.Identity(), Cluster: d.keys.Cluster(), Key: reply.Key, Listen: d.ownAddr(), Advertise: d.conf.Advertise,
			Epoch:  func() rados.Epoch { return d.node.view.Load().m.Epoch },
			Silent: d.suspect,
		})
		if err != nil {
			d.log.Warn("going on without gossip", "cause", err)
		}
	})
	if t.gossip != nil {
		reply.Name, reply.Addr = t.gossip.Name(), t.gossip.Addr()
	}
	return reply, nil
}

// gossipKey has the leader make the key when it is first asked for.
func (d *Monitor) gossipKey(ctx context.Context) (key []byte, err error) {
	read := func(s *monstate.State) { key = s.GossipKey() }
	if d.node.read(read); key == nil {
		var fresh [monstate.GossipKeySize]byte
		rand.Read(fresh[:])
		err = d.node.propose(ctx, monstate.Command{GossipKey: &fresh}).Err
		d.node.read(read)
	}
	return key, err
}

// ownAddr is where the monitor listens or, if that is every address of its
// host and it advertises none, the one that the map gives.
func (d *Monitor) ownAddr() string {
	if a, err := netip.ParseAddrPort(d.Addr()); err == nil && a.Addr().IsUnspecified() && d.conf.Advertise == "" {
		for _, mon := range d.node.view.Load().m.Mons {
			if mon.ID == d.node.id {
				return mon.Addr
			}
		}
	}
	return d.Addr()
}

// close comes after the last call has been served.
func (t *detector) close() {
	if t.gossip != nil {
		t.gossip.Close()
	}
}
