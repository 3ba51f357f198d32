package mon

import (
	"context"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/wire"
)

func (d *Monitor) createSnapshot(ctx context.Context, c *wire.Conn, req monproto.CreateSnapshot) (monproto.SnapshotReply, error) {
	if err := d.maySnapshot(c, req.Pool, req.Set, req.Of); err != nil {
		return monproto.SnapshotReply{}, err
	}
	r := d.node.propose(ctx, monstate.Command{CreateSnapshot: &req})
	if r.Err == nil && req.Set == 0 {
		d.log.Info("created a pool snapshot", "pool", req.Pool, "id", r.Snapshot.Snapshot.ID, "name", req.Name, "by", c.Peer().String())
	}
	return r.Snapshot, r.Err
}

func (d *Monitor) removeSnapshots(ctx context.Context, c *wire.Conn, req monproto.RemoveSnapshots) (monproto.EpochReply, error) {
	if err := d.maySnapshot(c, req.Pool, req.Set, req.Of); err != nil {
		return monproto.EpochReply{}, err
	}
	r := d.node.propose(ctx, monstate.Command{RemoveSnapshots: &req})
	if r.Err == nil && req.Set == 0 {
		d.log.Info("removed a pool snapshot", "pool", req.Pool, "id", req.ID, "by", c.Peer().String())
	}
	return monproto.EpochReply{Epoch: r.Epoch}, r.Err
}
