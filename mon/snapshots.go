package mon

import (
	"context"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// maySnapshot keeps the snapshots of a whole pool, which hold on to everybody's data, to admins.
func maySnapshot(c *wire.Conn, set rados.SnapSet) error {
	if set == 0 && c.Peer().Role != auth.Admin {
		return rados.Errorf(rados.Permission, "snapshots of a whole pool need %s, and this is the key of %v", admins.name, c.Peer())
	}
	return nil
}

func (d *Monitor) createSnapshot(ctx context.Context, c *wire.Conn, req monproto.CreateSnapshot) (monproto.SnapshotReply, error) {
	if err := maySnapshot(c, req.Set); err != nil {
		return monproto.SnapshotReply{}, err
	}
	r := d.node.propose(ctx, monstate.Command{CreateSnapshot: &req})
	if r.Err == nil && req.Set == 0 {
		d.log.Info("created a pool snapshot", "pool", req.Pool, "id", r.Snapshot.Snapshot.ID, "name", req.Name, "by", c.Peer().String())
	}
	return r.Snapshot, r.Err
}

func (d *Monitor) removeSnapshots(ctx context.Context, c *wire.Conn, req monproto.RemoveSnapshots) (monproto.EpochReply, error) {
	if err := maySnapshot(c, req.Set); err != nil {
		return monproto.EpochReply{}, err
	}
	r := d.node.propose(ctx, monstate.Command{RemoveSnapshots: &req})
	if r.Err == nil && req.Set == 0 {
		d.log.Info("removed a pool snapshot", "pool", req.Pool, "id", req.ID, "by", c.Peer().String())
	}
	return monproto.EpochReply{Epoch: r.Epoch}, r.Err
}
