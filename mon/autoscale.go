package mon

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// mergeAfter is how long one leader must have wanted a merge without a break. A
	// pool that is new, or was emptied to be filled again, keeps its PGs meanwhile.
	mergeAfter = 6 * time.Hour
	// mergeNotice is how long before that the cluster stops counting as settled.
	mergeNotice = 10 * time.Second
)

// scaler is the autoscaler's memory, which lasts for a term.
type scaler struct {
	epoch   rados.Epoch // Of reach.
	reach   monstate.Reach
	surplus map[rados.PoolID]time.Time // Since when a pool has had too many PGs.
}

// scalings returns the autoscaler's opinions, and when the oldest count behind them came.
func (s *survey) scalings() (_ []monstate.Scaling, oldest time.Time) {
	oldest = s.now
	if !slices.ContainsFunc(s.m.Pools, func(p clustermap.Pool) bool { return p.Autoscale }) {
		return nil, oldest
	}
	sc := &s.reports.scaler
	if sc.epoch != s.m.Epoch {
		sc.epoch, sc.reach = s.m.Epoch, monstate.ReachOf(s.m)
	}
	uses := map[rados.PoolID]monstate.Use{}
	for _, pool := range s.m.Pools {
		var at time.Time
		if uses[pool.ID], at = s.use(&pool); at.Before(oldest) {
			oldest = at
		}
	}
	return s.state.Scalings(sc.reach, uses, func(id rados.OSDID) int64 { return s.reports.osds[id].size }), oldest
}

// dueScalings returns the changes that the autoscaler makes by then. It makes none
// while an OSD of the pool is nearly full: a copy that moves is held twice for a while.
func (s *survey) dueScalings(scalings []monstate.Scaling, then time.Time) (due []monstate.Autoscale) {
	tight := func(id rados.OSDID) bool { r := s.reports.osds[id]; return r.size > 0 && nearFull(r.used, r.room) }
	for _, sc := range scalings {
		since, waiting := s.reports.scaler.surplus[sc.Pool]
		if (sc.To > sc.From || sc.To < sc.From && waiting && then.Sub(since) >= mergeAfter) && !slices.ContainsFunc(sc.OSDs, tight) {
			due = append(due, sc.Autoscale)
		}
	}
	return due
}

// nextScaling times the pools that have too many PGs, and returns a change to make now.
func (s *survey) nextScaling() *monstate.Autoscale {
	scalings, _ := s.scalings()
	surplus := map[rados.PoolID]time.Time{}
	for id, since := range s.reports.scaler.surplus {
		// A restarting OSD leaves a pool uncounted for a moment, which says nothing of its size.
		if p := s.m.Pool(id); p != nil && p.Autoscale && p.PendingBits == 0 {
			surplus[id] = since
		}
	}
	for _, sc := range scalings {
		if _, waiting := surplus[sc.Pool]; sc.To >= sc.From {
			delete(surplus, sc.Pool)
		} else if !waiting {
			surplus[sc.Pool] = s.now
		}
	}
	s.reports.scaler.surplus = surplus
	if due := s.dueScalings(scalings, s.now); due != nil {
		return &due[0]
	}
	return nil
}

// autoscale changes one pool at a time, so that each is judged with the PGs of the one before.
func (d *Monitor) autoscale(ctx context.Context) {
	var req *monstate.Autoscale
	d.survey(func(s *survey) { req = s.nextScaling() })
	if req == nil {
		return
	}
	if r := d.node.propose(ctx, monstate.Command{Autoscale: req}); r.Err == nil {
		d.log.Info("changed a pool", "pool", req.Pool, "pgs", req.To, "was", req.From, "epoch", r.Epoch, "by", "autoscaler")
	}
}

// pendingPools describes what the leader is about to do to pools, and fills in Status.CountAge.
func (s *survey) pendingPools() (pending []string) {
	scalings, oldest := s.scalings()
	if slices.ContainsFunc(scalings, func(sc monstate.Scaling) bool { return sc.Ripe }) {
		s.status.CountAge = s.now.Sub(oldest)
	}
	for _, req := range s.dueScalings(scalings, s.now.Add(mergeNotice)) {
		pending = append(pending, fmt.Sprintf("pool %q is about to go from %d to %d PGs", s.m.Pool(req.Pool).Name, req.From, req.To))
	}
	for _, req := range s.state.DueMinSizes() {
		pool := s.m.Pool(req.Pool)
		pending = append(pending, fmt.Sprintf("the min size of pool %q is about to become %d", pool.Name, pool.NextMinSize))
	}
	for _, req := range s.newCounts() {
		pending = append(pending, fmt.Sprintf("pool %q has just crossed a quota", s.m.Pool(req.Pool).Name))
	}
	return pending
}
