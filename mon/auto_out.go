package mon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/coding"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/rados"
)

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
