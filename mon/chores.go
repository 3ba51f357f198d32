package mon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/coding"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/rados"
)

const (
	choreEvery = 250 * time.Millisecond
	// slowChores is how many turns pass between the chores that go over all PGs.
	slowChores = 4

	// A batch of scrub results is closed at this many bytes, well below maxValue.
	scrubBatchBytes = 128 << 10
	scrubItemBytes  = 128 // A result or a damaged object, without its name.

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

// commitScrubs may drop results: primaries repeat them in every report.
func (d *Monitor) commitScrubs(ctx context.Context) {
	var batches []monstate.Scrubbed
	d.survey(func(s *survey) { batches = s.newScrubs() })
	for _, batch := range batches {
		if d.node.propose(ctx, monstate.Command{Scrubbed: &batch}).Err != nil {
			return
		}
		for _, p := range batch.PGs {
			if p.Result.Repaired+p.Result.Damaged > 0 {
				d.log.Warn("a scrub found bad copies", "pg", p.PG.String(), "repaired", p.Result.Repaired, "beyond_repair", p.Result.Damaged)
			}
		}
	}
}

func (s *survey) newScrubs() (batches []monstate.Scrubbed) {
	size := scrubBatchBytes
	for pg, result := range s.reports.scrubs {
		if !s.state.IsNewScrub(pg, result.Round) {
			continue
		}
		if size >= scrubBatchBytes {
			batches, size = append(batches, monstate.Scrubbed{}), 0
		}
		size += scrubItemBytes
		for _, damage := range result.Damage {
			size += scrubItemBytes + len(damage.Namespace) + len(damage.Name)
		}
		last := &batches[len(batches)-1]
		last.PGs = append(last.PGs, monstate.PGScrubbed{PG: pg, Result: *result})
	}
	clear(s.reports.scrubs)
	return batches
}

func (d *Monitor) startDueScrubs(ctx context.Context) {
	var due []monstate.DueScrub
	now := time.UnixMilli(d.clocks.now())
	d.node.read(func(s *monstate.State) { due = s.DueScrubs(now) })
	for _, req := range due {
		if r := d.node.propose(ctx, monstate.Command{DueScrub: &req}); r.Err == nil {
			d.log.Info("started a scrub", "pool", req.Pool, "round", r.Pool.Pool.ScrubRound, "by", "schedule")
		}
	}
}

// absence is one spell of an OSD that is down and in, by the leader's monotonic clock.
type absence struct {
	upFrom  rados.Epoch
	since   time.Time
	checked time.Time
	heldBy  error // Why it is still in, though its time is up.
}

// markAbsentOut takes one OSD at a time, so that each is judged by a map that
// has the moves of the one before.
func (d *Monitor) markAbsentOut(ctx context.Context) {
	for {
		var req *monstate.AutoOut
		d.survey(func(s *survey) { req = s.nextOut() })
		if req == nil {
			return
		}
		r := d.node.propose(ctx, monstate.Command{AutoOut: req})
		if r.Err != nil {
			return
		}
		d.log.Info("OSD is out", "osd", req.OSD, "epoch", r.Epoch, "by", "out_after")
	}
}

// nextOut brings the absences up to date, and returns an OSD that should go out.
func (s *survey) nextOut() *monstate.AutoOut {
	absent, after := s.reports.absent, s.m.Settings.OutAfter
	maps.DeleteFunc(absent, func(id rados.OSDID, _ *absence) bool { return s.m.OSD(id) == nil })
	for _, osd := range s.m.OSDs {
		if a := absent[osd.ID]; osd.Up || !osd.In || osd.Maintenance {
			delete(absent, osd.ID)
		} else if a == nil || a.upFrom != osd.UpFrom {
			absent[osd.ID] = &absence{upFrom: osd.UpFrom, since: s.now}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(absent)) {
		a := absent[id]
		if after == 0 || s.now.Sub(a.since) < after {
			a.heldBy = nil
			continue
		}
		if s.now.Sub(a.checked) < min(after, reportLife) { // A check places every PG anew.
			continue
		}
		if a.checked, a.heldBy = s.now, s.checkOut(id); a.heldBy == nil {
			return &monstate.AutoOut{OSD: id, UpFrom: a.upFrom}
		}
	}
	return nil
}

// checkOut returns nil if the other OSDs can take an OSD's copies, on top of
// those that they are owed already, without becoming nearly full.
func (s *survey) checkOut(id rados.OSDID) error {
	next, err := monstate.MapWithout(s.m, id)
	if err != nil {
		return err
	}
	owed, takers := map[rados.OSDID]int64{}, map[rados.OSDID]bool{}
	for _, pool := range next.Pools {
		for i := range pool.PGs() {
			pg := pool.PG(i)
			objects, bytes, _ := s.usage(pg)
			for _, to := range without(next.Placement(pg), s.state.Record(pg).Members) {
				owed[to] += coding.Share(&pool, objects, bytes) + objects*objectOverhead
				if slices.Contains(s.m.Placement(pg), to) {
					continue
				}
				if r := s.reports.pgs[pg]; s.m.Up(s.m.Primary(pg)) && !s.current(pg, &r) {
					return errors.New("the size of its PGs is not known yet")
				}
				takers[to] = true
			}
		}
	}
	for _, to := range slices.Sorted(maps.Keys(takers)) {
		switch r := s.reports.osds[to]; {
		case !s.m.Up(to): // Its own turn will come, and counts what it is owed.
		case !s.reporting[to]:
			return fmt.Errorf("osd.%d has not said how much room it has", to)
		case nearFull(r.used+owed[to], r.room-owed[to]):
			return fmt.Errorf("its copies would fill up osd.%d", to)
		}
	}
	return nil
}
