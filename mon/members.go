package mon

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

func (d *Monitor) memberRoutes() {
	route(d, monproto.AddMonCall, admins, d.addMon)
	route(d, monproto.RemoveMonCall, admins, d.removeMon)
	route(d, monproto.RemoveHostCall, admins, d.removeHost)
}

func (d *Monitor) addMon(ctx context.Context, c *wire.Conn, req monproto.AddMon) (rep monproto.AddMonReply, err error) {
	if err := conf.CheckAddress(req.Addr); err != nil {
		return rep, rados.Errorf(rados.Invalid, "%v", err)
	}
	r := d.enrol(ctx, monstate.Command{AddMon: &req})
	if r.Err != nil {
		return rep, r.Err
	}
	snap, err := d.node.snapshot(ctx)
	if err != nil {
		return rep, err
	}
	rep = monproto.AddMonReply{ID: r.Mon, CA: d.conf.CA.Credentials(), Monitors: d.node.view.Load().m.Mons}
	if rep.Seed, err = proto.Marshal(snap); err == nil {
		rep.Chain, err = d.conf.CA.Sign(auth.MonIdentity(r.Mon), req.Public)
	}
	d.log.Info("added a monitor", "new", r.Mon, "host", req.Host, "addr", req.Addr, "by", c.Peer().String())
	return rep, err
}

func (d *Monitor) removeMon(ctx context.Context, c *wire.Conn, req monproto.RemoveMon) (monproto.EpochReply, error) {
	if req.DryRun {
		return inspect(ctx, d, func(s *survey) (monproto.EpochReply, error) {
			return monproto.EpochReply{Epoch: s.m.Epoch}, s.state.CheckRemoveMon(req.ID)
		})
	}
	return d.decree(ctx, c, monstate.Command{RemoveMon: &req}, "removed a monitor", "removed", req.ID)
}

func (d *Monitor) removeHost(ctx context.Context, c *wire.Conn, req monproto.RemoveHost) (monproto.HostRemoval, error) {
	plan, err := inspect(ctx, d, func(s *survey) (monproto.HostRemoval, error) { return s.state.PlanRemoveHost(req.Host) })
	if err != nil || req.DryRun {
		return plan, err
	}
	r := d.node.propose(ctx, monstate.Command{RemoveHost: &req})
	if r.Err == nil {
		d.reports.forgetOSDs(r.Host.OSDs)
		d.log.Info("removed a host", "host", req.Host, "osds", fmt.Sprint(r.Host.OSDs), "by", c.Peer().String())
	}
	return r.Host, r.Err
}

// tendMonitors gives votes to learners that have caught up, and has the map
// follow monitors that have moved.
func (d *Monitor) tendMonitors(ctx context.Context) {
	for _, mon := range d.node.view.Load().m.Mons {
		if addr := d.advertised(mon.ID); addr != "" && addr != mon.Addr {
			if d.node.propose(ctx, monstate.Command{MoveMon: &monstate.MoveMon{ID: mon.ID, Addr: addr}}).Err == nil {
				d.log.Info("a monitor has moved", "moved", mon.ID, "from", mon.Addr, "to", addr)
			}
		}
		if mon.Learner && d.node.propose(ctx, monstate.Command{PromoteMon: &monstate.PromoteMon{ID: mon.ID}}).Err == nil {
			d.log.Info("a monitor has caught up, and votes", "new", mon.ID)
		}
	}
}
