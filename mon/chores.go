package mon

import (
	"context"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/sleep"
)

const (
	choreEvery = 250 * time.Millisecond
	// slowChores is how many turns pass between the chores that go over all PGs.
	slowChores = 4

	// objectOverhead is a generous guess of what an object takes beyond its bytes.
	objectOverhead = 512
)

// doChores has the leader do what depends on time.
func (d *Monitor) doChores(ctx context.Context) {
	var term uint64
	var placed *clustermap.Map
	var health lookout
	shapes := reshaper{}
	for turn := 0; sleep.Whole(ctx, choreEvery); turn++ {
		standing := d.node.view.Load().standing
		if !standing.Leading {
			if m := d.node.view.Load().m; m != placed {
				placeAll(ctx, m)
				placed = m
			}
			continue
		}
		if standing.Term != term {
			term = standing.Term
			d.reports.newTerm()
		}
		d.tendMonitors(ctx)
		d.commitScrubs(ctx)
		d.tendPools(ctx)
		d.reshapePools(ctx, shapes)
		if turn%slowChores == 0 {
			d.startDueScrubs(ctx)
			d.markAbsentOut(ctx)
			d.autoscale(ctx)
			d.balance(ctx)
			d.survey(func(s *survey) { s.recovery() })
			d.logHealth(ctx, &health)
		}
	}
}

// placeAll fills a map's caches, as the leader's surveys do. After a restart that
// takes seconds in a large cluster, which the next failure would spend in the Raft loop.
func placeAll(ctx context.Context, m *clustermap.Map) {
	for _, pool := range m.Pools {
		for i := 0; i < pool.PGs() && ctx.Err() == nil; i++ {
			m.Placement(pool.PG(i))
		}
	}
}
