package mon

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/coding"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/poolprop"
	"github.com/shoal-storage/shoal/rados"
)

// maxListedDamage bounds the damaged objects in one reply, whose names may be long.
const maxListedDamage = 256

func (s *survey) pool(id rados.PoolID) (*clustermap.Pool, error) {
	if pool := s.m.Pool(id); pool != nil {
		return pool, nil
	}
	return nil, rados.Errorf(rados.NoPool, "the pool no longer exists")
}

// listed copies a list, and gives JSON a list rather than null for an empty one.
func listed[T any](items []T) []T { return append([]T{}, items...) }

func (s *survey) listPGs(req monproto.ListPGs) (list monproto.PGList, err error) {
	pool, err := s.pool(req.Pool)
	if err != nil {
		return list, err
	}
	damage := 0
	for i := req.From; i < pool.PGs() && len(list.PGs) < min(req.Count, monproto.MaxBatch) && damage < maxListedDamage; i++ {
		pg := s.describe(pool, pool.PG(i))
		list.PGs, damage = append(list.PGs, pg), damage+len(pg.Damage)
	}
	return list, nil
}

func (s *survey) describe(pool *clustermap.Pool, pg rados.PGID) rados.PGStatus {
	r, record := s.reports.pgs[pg], s.state.Record(pg)
	state, waitsFor := s.classify(pool, pg, &r)
	if !s.current(pg, &r) {
		r.Phase, r.Learners, r.NoRoom, r.Left, r.Scrubbing = "", nil, nil, 0, false
	}
	damage, _ := s.damage(pg, &r)
	st := rados.PGStatus{
		ID: pg.String(), Pool: pool.Name, State: state, Phase: s.phase(pool, pg, state, &r),
		OSDs: listed(record.Members), Placement: listed(s.m.Placement(pg)), Primary: s.m.Primary(pg),
		Learners: listed(r.Learners), WaitingFor: listed(waitsFor), NoRoom: listed(r.NoRoom),
		Ballot: record.Ballot, WriteQuorum: record.W, LogTail: r.LogTail, LogApplied: r.Applied, LogLast: r.Last,
		Objects: r.Objects, Bytes: r.Bytes, ObjectsLeft: r.Left, Scrubbing: r.Scrubbing, Damage: listed(damage), EC: poolprop.Code(pool),
	}
	if record.Ballot != 0 {
		st.PeeringQuorum = record.PeeringQuorum()
	}
	for _, seat := range record.Seats {
		st.Shards = append(st.Shards, seat.String())
	}
	if last := s.state.LastScrub(pg); last.Result.Round > 0 {
		st.LastScrub = &rados.PGScrub{
			Round: last.Result.Round, Finished: time.UnixMilli(last.At),
			Objects: last.Result.Objects, Bytes: last.Result.Bytes, Repaired: last.Result.Repaired, Damaged: last.Result.Damaged,
		}
	}
	return st
}

// phase says in words what keeps a PG from being clean.
func (s *survey) phase(pool *clustermap.Pool, pg rados.PGID, state rados.PGState, r *pgReport) string {
	record, placed := s.state.Record(pg), s.m.Placement(pg)
	switch state {
	case rados.PGDown:
		switch up, need := record.Count(s.m.Up), record.PeeringQuorum(); {
		case record.Ballot != 0 && up < need && pool.Coded():
			return fmt.Sprintf("%d of its %d shards are up, and it takes %d to read anything", up, pool.Size, need)
		case record.Ballot != 0 && up < need:
			return fmt.Sprintf("%d of its %d members are up, and it takes %d to be sure of every write", up, len(record.Members), need)
		case len(r.NoRoom) > 0:
			return fmt.Sprintf("it needs %d complete %s, the pool's min size, and there is no room on %s", pool.MinSize, coding.Pieces(pool), monstate.NameOSDs(r.NoRoom))
		case s.belowMinSize(pool, pg):
			return fmt.Sprintf("%d of its %d shards are up, which hold all its data, but it serves only with %d, the pool's min size", up, pool.Size, pool.MinSize)
		}
		return fmt.Sprintf("it needs %d OSDs that are up, the pool's min size", pool.MinSize)
	case rados.PGUnknown:
		return "its primary does not report"
	case rados.PGPeering:
		return cmp.Or(r.Phase, "its primary has yet to take up a change")
	case rados.PGDegraded:
		if len(placed) < pool.Size {
			return fmt.Sprintf("the OSDs that are in have places for %d of its %d %s", len(placed), pool.Size, coding.Pieces(pool))
		}
		return "some of its OSDs are down"
	case rados.PGRecovering:
		switch {
		case len(r.NoRoom) > 0:
			return "no room on " + monstate.NameOSDs(r.NoRoom)
		case len(r.Learners) > 0:
			return "copying to " + monstate.NameOSDs(r.Learners)
		case len(without(placed, record.Members)) > 0:
			return "waiting for its turn to copy"
		case pool.Coded() && record.Copies() < pool.Size:
			return "two members hold the same shard, and one is to take another"
		}
		return "letting go of a copy that has moved"
	default:
		return ""
	}
}

// damage lists what a PG's last scrub and later reads have found beyond repair.
// The count includes the objects that are not named.
func (s *survey) damage(pg rados.PGID, r *pgReport) (list []rados.Damage, count int64) {
	last := s.state.LastScrub(pg).Result
	list, count = appendDamage(nil, pg, last.Damage), last.Damaged
	for _, d := range appendDamage(nil, pg, r.Damage) {
		if !slices.ContainsFunc(list, func(o rados.Damage) bool {
			return o.Name == d.Name && o.Namespace == d.Namespace && o.InSnapshot == d.InSnapshot
		}) {
			list, count = append(list, d), count+1
		}
	}
	return list, count
}

func appendDamage(list []rados.Damage, pg rados.PGID, found []monproto.Damage) []rados.Damage {
	for _, d := range found[:min(len(found), maxListedDamage-len(list))] {
		list = append(list, rados.Damage{PG: pg.String(), Namespace: d.Namespace, Name: d.Name, Offset: d.Off, Length: d.Len, InSnapshot: d.Clone})
	}
	return list
}

func (s *survey) scrubReport(req monproto.ScrubProgress) (rados.ScrubReport, error) {
	pool, err := s.pool(req.Pool)
	if err != nil {
		return rados.ScrubReport{}, err
	}
	report := rados.ScrubReport{Pool: pool.Name, Round: req.Round, EC: poolprop.Code(pool), PGs: pool.PGs(), Damage: []rados.Damage{}}
	for i := range pool.PGs() {
		pg := pool.PG(i)
		if last := s.state.LastScrub(pg).Result; last.Round >= req.Round {
			report.Done++
			report.Objects, report.Bytes = report.Objects+last.Objects, report.Bytes+last.Bytes
			report.Repaired, report.Damaged = report.Repaired+last.Repaired, report.Damaged+last.Damaged
			report.Damage = appendDamage(report.Damage, pg, last.Damage)
			continue
		}
		r := s.reports.pgs[pg]
		if state, waitsFor := s.classify(pool, pg, &r); state == rados.PGDown || state == rados.PGUnknown || state == rados.PGPeering {
			s.trouble(state).add(pg, waitsFor)
			report.Blocked++
		}
	}
	if left := report.PGs - report.Done; left > 0 {
		pending := []string{fmt.Sprintf("%d of %d PGs have yet to finish", left, report.PGs)}
		for _, c := range pgChecks {
			if t := s.troubled[c.state]; t != nil {
				pending = append(pending, s.cause(t, c.what))
			}
		}
		report.Pending = strings.Join(pending, "; ")
	}
	return report, nil
}

func (s *survey) loss(id rados.OSDID) (rados.Loss, error) {
	if err := s.state.CheckLost(id); err != nil {
		return rados.Loss{}, err
	}
	lists := [...][]rados.LossPG{monstate.NoHarm: {}, monstate.NeedsOthers: {}, monstate.LosesWrites: {}, monstate.LosesObjects: {}}
	for pg, record := range s.state.RecordsOf(id) {
		l := rados.LossPG{ID: pg.String(), Pool: s.m.Pool(pg.Pool).Name, Others: listed(without(record.Members, []rados.OSDID{id}))}
		l.Objects, l.Bytes, l.Counted = s.usage(pg)
		if pool := s.m.Pool(pg.Pool); pool.Coded() {
			l.EC, l.ShardsLeft = poolprop.Code(pool), record.Count(func(o rados.OSDID) bool { return o != id && !s.isDamaged(o) })
		}
		harm, away := s.harm(record, id)
		l.Awaited, l.Stale = listed(away), listed(without(s.m.Placement(pg), record.Members))
		lists[harm] = append(lists[harm], l)
	}
	return rados.Loss{
		OSD: id, UpFrom: s.m.OSD(id).UpFrom, Unsure: lists[monstate.NeedsOthers],
		Safe: lists[monstate.NoHarm], Writes: lists[monstate.LosesWrites], Objects: lists[monstate.LosesObjects],
	}, nil
}

// usage is the best count of a PG's contents that this monitor has.
func (s *survey) usage(pg rados.PGID) (objects, bytes int64, known bool) {
	if r, ok := s.reports.pgs[pg]; ok {
		return r.Objects, r.Bytes, true
	}
	last := s.state.LastScrub(pg).Result
	return last.Objects, last.Bytes, last.Round > 0
}
