package mon

import (
	"context"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/coding"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/rados"
)

// fullSlack is the part of its data that a nearly full OSD must lose before the
// balancer may fill it again.
const fullSlack = 32

// balance tells the balancer when pools have grown or shrunk, or OSDs have become
// able to take copies. Changes of the map need no chore: they balance themselves.
func (d *Monitor) balance(ctx context.Context) {
	var req *monstate.Balance
	var before rados.Epoch
	d.survey(func(s *survey) { req, before = s.balanceDue(), s.m.Epoch })
	if req == nil {
		return
	}
	if r := d.node.propose(ctx, monstate.Command{Balance: req}); r.Err == nil && r.Epoch > before {
		d.log.Info("the balancer has run", "epoch", r.Epoch)
	}
}

func (s *survey) balanceDue() *monstate.Balance { return s.state.BalanceDue(s.poolWeight, s.tooFull) }

// pendingBalance says whether the balancer is about to run, and raises
// Status.CountAge where writes that are not counted yet could make it.
func (s *survey) pendingBalance() []string {
	in := 0
	for _, osd := range s.m.OSDs {
		if osd.In {
			in++
		}
	}
	for _, pool := range s.m.Pools {
		if !s.m.Settings.Balancer || pool.Size >= in { // Every OSD has every PG.
			continue
		}
		for i := range pool.PGs() {
			if r := s.reports.pgs[pool.PG(i)]; s.current(pool.PG(i), &r) {
				s.status.CountAge = max(s.status.CountAge, s.now.Sub(r.at))
			}
		}
	}
	if s.balanceDue() == nil {
		return nil
	}
	return []string{"the balancer is about to run"}
}

// poolWeight is about what one copy or shard of a pool takes, if each of its PGs is counted.
func (s *survey) poolWeight(pool *clustermap.Pool) (weight int64, known bool) {
	for i := range pool.PGs() {
		r := s.reports.pgs[pool.PG(i)]
		if !r.Active || !s.current(pool.PG(i), &r) {
			return 0, false
		}
		weight += coding.Share(pool, r.Objects, r.Bytes) + r.Objects*objectOverhead
	}
	return weight, true
}

func (s *survey) tooFull(id rados.OSDID, was bool) bool {
	if !s.reporting[id] {
		return was
	}
	r := s.reports.osds[id]
	if was {
		return nearFull(r.used+r.used/fullSlack, r.room-r.used/fullSlack)
	}
	return nearFull(r.used, r.room)
}
