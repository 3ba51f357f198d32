package osd

import (
	"context"
	"errors"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/heartbeat"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// vet lets a peer in only while its key is good. It goes by the newest map
// heard of, which PGs may not act on yet.
func (o *daemon) vet(c *wire.Conn) error {
	who := c.Peer()
	if lane := c.Lane(); who.Role != auth.OSD && (lane == dataLane || lane == heartbeat.Lane) {
		return rados.Errorf(rados.Permission, "only OSDs may replicate or send heartbeats, and this is the key of %v", who)
	}
	timeout := time.NewTimer(mapWait)
	defer timeout.Stop()
	for {
		changed := o.mon.Changed()
		err := auth.Vet(o.mon.Map(), who, c.PeerKey())
		if !errors.Is(err, rados.Again) {
			return err
		}
		select {
		case <-changed:
		case <-timeout.C:
			return err
		case <-o.ctx.Done():
			return err
		}
	}
}

// dropBanned closes the connections of keys that were revoked and of OSDs that
// were removed. If the monitors say that this OSD is among those, it stops.
func (o *daemon) dropBanned() {
	var seen *clustermap.Map
	for {
		changed := o.mon.Changed()
		if m := o.mon.Map(); m != nil {
			if auth.MayBan(seen, m) {
				o.server.DropBanned(m)
			}
			seen = m
		}
		select {
		case <-changed:
		case <-o.ctx.Done():
			return
		case <-o.mon.Welcome().Done():
			o.upFrom.Store(0)                             // There is nobody to mark down.
			go o.shutDown(context.Cause(o.mon.Welcome())) // It waits for this task.
			return
		}
	}
}

// permit looks at m for a revocation too, so that whoever has seen this OSD answer
// with some map knows that the keys revoked in it run nothing more here.
func (c *client) permit(m *clustermap.Map, op *osdproto.Op) error {
	if who := c.conn.Peer(); m.KeyRevoked(who.Serial()) {
		return auth.ErrRevoked(who)
	}
	return op.Permit(m, &c.rights)
}
