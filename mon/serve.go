package mon

import (
	"context"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/control"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/poolprop"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// audience is who may make a call.
type audience struct {
	name  string
	roles []auth.Role
}

var (
	anyone        = audience{"any key", []auth.Role{auth.Mon, auth.OSD, auth.Admin, auth.Client, auth.Node}}
	osds          = audience{"an OSD's key", []auth.Role{auth.OSD}}
	osdsAndAdmins = audience{"an OSD's or an admin's key", []auth.Role{auth.OSD, auth.Admin}}
	clients       = audience{"a client's or an admin's key", []auth.Role{auth.Client, auth.Admin}}
	admins        = audience{"an admin's key", []auth.Role{auth.Admin}}
)

func (d *Monitor) routes() {
	route(d, monproto.SubscribeCall, anyone, d.subscribe)
	route(d, monproto.LatestCall, anyone, d.latest)
	route(d, monproto.StatusCall, anyone, d.status)
	route(d, monproto.UsageCall, anyone, d.usage)
	route(d, monproto.ListPGsCall, anyone, d.listPGs)
	route(d, monproto.DiscoveryCall, anyone, d.discovery)
	route(d, monproto.BootCall, osds, d.boot)
	route(d, monproto.DownCall, osdsAndAdmins, d.down)
	route(d, monproto.UnreachableCall, osds, d.unreachable)
	route(d, monproto.BeginCall, osds, d.begin)
	route(d, monproto.ActivateCall, osds, d.activate)
	route(d, monproto.SealCall, osds, d.seal)
	route(d, monproto.ReportCall, osds, d.report)
	route(d, monproto.RecordsCall, osds, d.records)
	route(d, monproto.RebuildCall, osds, d.rebuild)
	route(d, monproto.FenceCall, clients, d.fence)
	route(d, monproto.CreateSnapshotCall, clients, d.createSnapshot)
	route(d, monproto.RemoveSnapshotsCall, clients, d.removeSnapshots)
	route(d, monproto.CreatePoolCall, admins, d.createPool)
	route(d, monproto.RemovePoolCall, admins, d.removePool)
	route(d, monproto.EditCall, admins, d.edit)
	route(d, monproto.SetPoolCall, admins, d.setPool)
	route(d, monproto.SetSettingCall, admins, d.setSetting)
	route(d, monproto.PreviewSettingCall, admins, d.previewSetting)
	route(d, monproto.StartScrubCall, admins, d.startScrub)
	route(d, monproto.ScrubProgressCall, admins, d.scrubProgress)
	route(d, monproto.PreviewLostCall, admins, d.previewLost)
	route(d, monproto.OKToStopCall, admins, d.okToStop)
	route(d, monproto.SafeToDestroyCall, admins, d.safeToDestroy)
	route(d, monproto.MarkLostCall, admins, d.markLost)
	route(d, monproto.AuditCall, admins, d.audit)
	route(d, monproto.EventsCall, admins, d.events)
}

func route[Req, Rep any](d *Monitor, m wire.Method[Req, Rep], a audience, serve func(context.Context, *wire.Conn, Req) (Rep, error)) {
	m.Handle(&d.mux, func(ctx context.Context, c *wire.Conn, req Req) (rep Rep, err error) {
		if !slices.Contains(a.roles, c.Peer().Role) {
			return rep, rados.Errorf(rados.Permission, "%s needs %s, and this is the key of %v", string(m), a.name, c.Peer())
		}
		// The connection is closed soon after, but calls may be under way.
		if err := auth.Vet(d.node.view.Load().m, c.Peer(), c.PeerKey()); err != nil {
			return rep, err
		}
		return serve(withAuthor(ctx, c.Peer()), c, req)
	})
}

func (d *Monitor) accept(c *wire.Conn) (wire.Handler, error) {
	if c.Lane() == control.Lane {
		return d.control.Accept(c)
	}
	if c.Lane() == raftLane {
		return d.acceptPeer(c)
	}
	if c.Peer().Role == auth.Guest {
		return d.acceptGuest(c)
	}
	if err := d.vet(c); err != nil {
		return nil, err
	}
	if c.Peer().Role == auth.OSD {
		context.AfterFunc(c.Context(), func() { d.suspect(caller(c)) })
	}
	return d.mux.Accept(c)
}

func caller(c *wire.Conn) rados.OSDID { return rados.OSDID(c.Peer().ID) }

func (d *Monitor) subscribe(ctx context.Context, _ *wire.Conn, req monproto.Subscribe) (monproto.Update, error) {
	ctx, cancel := context.WithTimeout(ctx, monproto.Hold)
	defer cancel()
	for {
		v := d.node.view.Load()
		if v.m.Epoch > req.Have || v.standing != req.Seen || ctx.Err() != nil {
			return d.update(req.Have), nil
		}
		select {
		case <-v.changed:
		case <-ctx.Done():
		}
	}
}

// update reads the standing first, so a leader's claim never comes with an older map.
func (d *Monitor) update(have rados.Epoch) monproto.Update {
	u := monproto.Update{Standing: d.node.view.Load().standing}
	d.node.read(func(s *monstate.State) { u.Map, u.Increments = s.Since(have) })
	return u
}

func (d *Monitor) latest(ctx context.Context, _ *wire.Conn, req monproto.Latest) (monproto.Update, error) {
	if err := d.node.barrier(ctx); err != nil {
		return monproto.Update{}, err
	}
	return d.update(req.Have), nil
}

func (d *Monitor) status(ctx context.Context, c *wire.Conn, _ monproto.None) (status rados.Status, err error) {
	if err := d.node.barrier(ctx); err != nil {
		return status, err
	}
	quorum, err := d.node.quorum(ctx)
	if err == nil {
		d.survey(func(s *survey) { status = s.summarize(d.node.id, quorum) })
		d.onlooker(c).censorStatus(&status)
	}
	return status, err
}

func (d *Monitor) boot(ctx context.Context, c *wire.Conn, req monproto.Boot) (monproto.EpochReply, error) {
	r := d.node.propose(ctx, monstate.Command{From: caller(c), Boot: &req})
	if r.Err == nil {
		d.log.Info("OSD is up", "osd", caller(c), "addr", req.Addr, "epoch", r.Epoch)
	}
	return monproto.EpochReply{Epoch: r.Epoch}, r.Err
}

func (d *Monitor) down(ctx context.Context, c *wire.Conn, req monproto.Down) (monproto.EpochReply, error) {
	if c.Peer().Role == auth.OSD && caller(c) != req.OSD {
		return monproto.EpochReply{}, rados.Errorf(rados.Permission, "%v may mark only itself down, not osd.%d", c.Peer(), req.OSD)
	}
	epoch, err := d.markDown(ctx, req)
	return monproto.EpochReply{Epoch: epoch}, err
}

func (d *Monitor) markDown(ctx context.Context, req monproto.Down) (rados.Epoch, error) {
	r := d.node.propose(ctx, monstate.Command{Down: &req})
	if r.Err == nil {
		d.log.Info("OSD is down", "osd", req.OSD, "up_from", req.UpFrom, "reason", req.Reason, "epoch", r.Epoch)
	}
	return r.Epoch, r.Err
}

// leading returns the map of a monitor that takes itself for the leader, which
// is enough for hints.
func (d *Monitor) leading() (*clustermap.Map, error) {
	v := d.node.view.Load()
	if !v.standing.Leading {
		return nil, notLeading(v.standing)
	}
	return v.m, nil
}

func (d *Monitor) unreachable(_ context.Context, _ *wire.Conn, req monproto.Unreachable) (monproto.None, error) {
	m, err := d.leading()
	if err == nil && m.Up(req.OSD) && m.OSD(req.OSD).UpFrom == req.UpFrom {
		d.suspect(req.OSD)
	}
	return monproto.None{}, err
}

func checkBatch(pgs int) error {
	if pgs > monproto.MaxBatch {
		return rados.Errorf(rados.TooLarge, "the request names %d PGs, and the limit is %d", pgs, monproto.MaxBatch)
	}
	return nil
}

func (d *Monitor) begin(ctx context.Context, c *wire.Conn, req monproto.Begin) (monproto.BeginReply, error) {
	if err := checkBatch(len(req.PGs)); err != nil {
		return monproto.BeginReply{}, err
	}
	r := d.node.propose(ctx, monstate.Command{From: caller(c), Begin: &req})
	return r.Begin, r.Err
}

func (d *Monitor) activate(ctx context.Context, c *wire.Conn, req monproto.Activate) (monproto.ActivateReply, error) {
	if err := checkBatch(len(req.PGs)); err != nil {
		return monproto.ActivateReply{}, err
	}
	r := d.node.propose(ctx, monstate.Command{From: caller(c), Activate: &req})
	return r.Activate, r.Err
}

func (d *Monitor) report(_ context.Context, c *wire.Conn, req monproto.Report) (monproto.None, error) {
	m, err := d.leading()
	if err == nil {
		err = checkBatch(len(req.PGs))
	}
	if err == nil {
		d.reports.add(m, caller(c), &req, time.Now(), c.Context().Done())
		d.clocks.note(c.Peer(), req.Clock)
	}
	return monproto.None{}, err
}

func (d *Monitor) fence(ctx context.Context, c *wire.Conn, req monproto.Fence) (monproto.EpochReply, error) {
	if err := d.scopeFence(c, &req); err != nil {
		return monproto.EpochReply{}, err
	}
	r := d.node.propose(ctx, monstate.Command{Fence: &req})
	return monproto.EpochReply{Epoch: r.Epoch}, r.Err
}

func (d *Monitor) createPool(ctx context.Context, c *wire.Conn, req monproto.CreatePool) (monproto.PoolReply, error) {
	r := d.node.propose(ctx, monstate.Command{CreatePool: &req})
	if p := r.Pool.Pool; r.Err == nil {
		d.log.Info("created a pool", "pool", p.ID, "name", p.Name, "size", p.Size, "ec", poolprop.Code(&p), "pgs", p.PGs(), "by", c.Peer().String())
	}
	return r.Pool, r.Err
}

func (d *Monitor) removePool(ctx context.Context, c *wire.Conn, req monproto.RemovePool) (monproto.EpochReply, error) {
	r := d.node.propose(ctx, monstate.Command{RemovePool: &req})
	if r.Err == nil {
		d.log.Info("removed a pool", "pool", req.Pool, "by", c.Peer().String())
		d.reports.prune(d.node.view.Load().m)
	}
	return monproto.EpochReply{Epoch: r.Epoch}, r.Err
}
