package mon

import (
	"context"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/coding"
	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// maxEdit leaves room in a log entry for what goes with the request.
const maxEdit = maxValue - 64<<10

func (d *Monitor) edit(ctx context.Context, c *wire.Conn, req monproto.Edit) (rados.Change, error) {
	data, err := codec.Marshal(&req)
	if err == nil && len(data) > maxEdit {
		err = rados.Errorf(rados.TooLarge, "the changes take %s, and the limit is %s at a time; apply them in several steps",
			units.Format(int64(len(data))), units.Format(maxEdit))
	}
	if m := req.Maintenance; err == nil && m != nil && m.On {
		_, err = inspect(ctx, d, func(s *survey) (monproto.None, error) { return monproto.None{}, s.checkMaintenance(m.Host) })
	}
	if err != nil {
		return rados.Change{}, err
	}
	change, err := d.change(ctx, c, monstate.Command{Edit: &req}, req.DryRun)
	if err != nil || req.DryRun {
		return change, err
	}
	if req.RemoveOSDs != nil {
		d.reports.forgetOSDs(req.RemoveOSDs.IDs)
	}
	d.log.Info("edited the topology or its OSDs", "edit", req.String(), "epoch", change.Epoch, "by", c.Peer().String())
	return change, nil
}

// maxPreviewedPlans bounds the work of a preview, where the balancer needs several epochs.
const maxPreviewedPlans = 16

// previewSetting also runs the balancer on the copy, as the leader's next chores would.
func (d *Monitor) previewSetting(ctx context.Context, _ *wire.Conn, req monproto.SetSetting) (rados.Change, error) {
	if err := d.node.barrier(ctx); err != nil {
		return rados.Change{}, err
	}
	d.awaitReports(ctx, (*survey).allCounted)
	var (
		scratch *monstate.State
		due     *monstate.Balance
		now     *census
		err     error
	)
	d.survey(func(s *survey) {
		now = s.census()
		if scratch, err = s.state.Clone(); err != nil {
			return
		}
		if _, err = scratch.SetSetting(req); err == nil && !s.m.Settings.Balancer {
			due = scratch.BalanceDue(s.poolWeight, s.tooFull)
		}
	})
	if err != nil {
		return rados.Change{}, err
	}
	before := scratch.Map()
	for plans := 0; due != nil && plans < maxPreviewedPlans; plans++ {
		scratch.Balance(*due)
		due = scratch.BalanceDue(func(*clustermap.Pool) (int64, bool) { return 0, false }, func(_ rados.OSDID, was bool) bool { return was })
	}
	change, err := now.compare(before, scratch.Map())
	if due != nil {
		change.Notes = append(change.Notes, "warning: the balancer would go on after these moves")
	}
	change.Notes = listed(change.Notes)
	return change, err
}

func (s *survey) alive(id rados.OSDID) bool { return s.reporting[id] }

// checkMaintenance is stricter than the state, which cannot tell that an OSD has gone silent.
func (s *survey) checkMaintenance(host string) error {
	ids, err := hierarchy.Of(s.m.Topology).HostOSDs(host)
	if err != nil {
		return err
	}
	return s.state.CheckMaintenance(ids, s.alive)
}

func (d *Monitor) okToStop(ctx context.Context, _ *wire.Conn, req monproto.OSDs) (rados.Safety, error) {
	return inspect(ctx, d, func(s *survey) (rados.Safety, error) { return s.weigh(s.state.OKToStop(req.IDs, s.alive)) })
}

func (d *Monitor) safeToDestroy(ctx context.Context, _ *wire.Conn, req monproto.OSDs) (rados.Safety, error) {
	return inspect(ctx, d, func(s *survey) (rados.Safety, error) { return s.weigh(s.state.SafeToDestroy(req.IDs)) })
}

// weigh fills in the bytes, which come from reports and have no part in the verdict.
func (s *survey) weigh(safety rados.Safety, err error) (rados.Safety, error) {
	for _, pool := range s.m.Pools {
		for i := range pool.PGs() {
			for _, id := range s.state.Record(pool.PG(i)).Members {
				if _, ok := slices.BinarySearch(safety.OSDs, id); ok {
					objects, bytes, _ := s.usage(pool.PG(i))
					safety.Bytes += coding.Share(&pool, objects, bytes)
				}
			}
		}
	}
	return safety, err
}

func (rs *reports) forgetOSDs(ids []rados.OSDID) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, id := range ids {
		delete(rs.osds, id)
		delete(rs.damaged, id)
		delete(rs.absent, id)
	}
}

// checkMaintained keeps a host from being forgotten in maintenance.
func (s *survey) checkMaintained() {
	ids, cause := s.osdsThat("in maintenance", func(o rados.OSDStatus) bool { return o.Maintenance })
	if ids == nil {
		return
	}
	tree := hierarchy.Of(s.m.Topology)
	var hosts []string
	for _, id := range ids {
		if host := tree.Host(id); host != "" && !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	host := "HOST"
	if len(hosts) > 0 {
		host, cause = hosts[0], cause+" ("+monstate.NameSome(hosts)+")"
	}
	s.add("host_maintenance", rados.HealthWarn, cause,
		"no copies are made for them while they are away; when the work is done, run `shoal host maintenance exit "+host+"`")
}
