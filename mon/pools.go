package mon

import (
	"context"
	"fmt"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/quota"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// nearQuotaPercent is the use of a quota from which health warns.
const nearQuotaPercent = 90

func (d *Monitor) setPool(ctx context.Context, c *wire.Conn, req monproto.SetPool) (rados.Change, error) {
	if _, err := d.leading(); err != nil {
		return rados.Change{}, err
	}
	cmd := monstate.SetPool{SetPool: req}
	if req.MaxBytes != nil && *req.MaxBytes > 0 || req.MaxObjects != nil && *req.MaxObjects > 0 {
		cmd.Use = d.countAnew(ctx, req.Pool)
	}
	change, err := d.change(ctx, c, monstate.Command{SetPool: &cmd}, req.DryRun)
	if p := d.node.view.Load().m.Pool(req.Pool); err == nil && !req.DryRun && p != nil {
		d.log.Info("changed a pool", "pool", p.ID, "name", p.Name, "size", p.Size, "min_size", p.MinSize, "ack", p.Ack, "rule", p.Rule,
			"pgs", p.TargetPGs(), "autoscale", p.Autoscale, "max_bytes", p.MaxBytes, "max_objects", p.MaxObjects,
			"epoch", change.Epoch, "by", c.Peer().String())
	}
	return change, err
}

// countAnew waits for a count that has what was written and removed before the call.
func (d *Monitor) countAnew(ctx context.Context, id rados.PoolID) (use monstate.Use) {
	asked := time.Now()
	d.awaitReports(ctx, func(s *survey) bool {
		pool := s.m.Pool(id)
		if pool == nil {
			return true
		}
		var oldest time.Time
		use, oldest = s.use(pool)
		return use.Complete && oldest.After(asked)
	})
	return use
}

// use counts a pool, and says when the oldest of the reports came. A PG that has
// no primary counts as it last did, if nobody has served it since.
func (s *survey) use(pool *clustermap.Pool) (use monstate.Use, oldest time.Time) {
	use.Complete, oldest = true, s.now
	for i := range pool.PGs() {
		pg := pool.PG(i)
		r, ballot := s.reports.pgs[pg], s.state.Record(pg).Ballot
		if ballot == 0 {
			continue
		}
		fresh := s.current(pg, &r) && r.Active
		use.Complete = use.Complete && fresh
		if fresh || s.current(pg, &r) || !s.m.Up(s.m.Primary(pg)) && r.Ballot == ballot {
			use.Bytes, use.Objects = use.Bytes+r.Bytes, use.Objects+r.Objects
		}
		if fresh && r.at.Before(oldest) {
			oldest = r.at
		}
	}
	return use, oldest
}

// tendPools sets and clears the flags of quotas, and raises the min sizes that are due.
func (d *Monitor) tendPools(ctx context.Context) {
	var (
		counts []monstate.Counted
		raises []monstate.RaiseMinSize
	)
	d.survey(func(s *survey) { counts, raises = s.newCounts(), s.state.DueMinSizes() })
	for _, req := range counts {
		if r := d.node.propose(ctx, monstate.Command{Counted: &req}); r.Err == nil {
			d.log.Info("a pool has crossed a quota", "pool", req.Pool, "bytes", req.Use.Bytes, "max_bytes", req.MaxBytes,
				"objects", req.Use.Objects, "max_objects", req.MaxObjects, "epoch", r.Epoch)
		}
	}
	for _, req := range raises {
		if r := d.node.propose(ctx, monstate.Command{RaiseMinSize: &req}); r.Err == nil {
			d.log.Info("a pool's min size has followed its size", "pool", req.Pool, "epoch", r.Epoch)
		}
	}
}

func (s *survey) newCounts() (counts []monstate.Counted) {
	for _, pool := range s.m.Pools {
		if pool.MaxBytes == 0 && pool.MaxObjects == 0 {
			continue
		}
		if use, _ := s.use(&pool); use.Changes(pool) {
			counts = append(counts, monstate.Counted{Pool: pool.ID, MaxBytes: pool.MaxBytes, MaxObjects: pool.MaxObjects, Use: use})
		}
	}
	return counts
}

func (s *survey) checkQuotas() {
	near := func(use, quota int64) bool { return quota > 0 && float64(use) >= float64(quota)*nearQuotaPercent/100 }
	for _, ps := range s.status.Pools {
		switch pool := s.m.Pool(ps.ID); {
		case pool.BytesFull || pool.ObjectsFull:
			s.add("pool_full", rados.HealthWarn, quota.Cause(pool), quota.Next(pool))
		case near(ps.Bytes, pool.MaxBytes):
			s.add("pool_nearfull", rados.HealthWarn, fmt.Sprintf("pool %q holds %s of its quota of %s", pool.Name,
				units.Format(ps.Bytes), units.Format(pool.MaxBytes)), quota.Raise(pool.Name, true, false))
		case near(ps.Objects, pool.MaxObjects):
			s.add("pool_nearfull", rados.HealthWarn, fmt.Sprintf("pool %q holds %d of its quota of %d objects", pool.Name,
				ps.Objects, pool.MaxObjects), quota.Raise(pool.Name, false, true))
		}
	}
}
