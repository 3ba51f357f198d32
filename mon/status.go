package mon

import (
	"cmp"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/poolprop"
	"github.com/shoal-storage/shoal/rados"
)

// survey answers questions from the agreed state and the OSDs' reports, both of
// which its maker has locked.
type survey struct {
	state     *monstate.State
	m         *clustermap.Map
	reports   *reports
	now       time.Time
	since     time.Time // Reports up to here are too old.
	reporting map[rados.OSDID]bool

	status   rados.Status
	troubled map[rados.PGState]*trouble
	cramped  trouble                         // A learner has no room.
	unplaced trouble                         // Degraded, with nowhere to make more copies.
	stranded trouble                         // Whole, thanks to copies on OSDs that placement does not want.
	inactive []inactive                      // Erasure-coded, and only short of their min size. These are not in troubled.
	damaged  map[rados.PoolID][]rados.Damage // The first few.
}

// trouble is some PGs with one problem.
type trouble struct {
	pgs  []rados.PGID
	osds map[rados.OSDID]bool // Those that they wait for.
}

func (t *trouble) add(pg rados.PGID, osds []rados.OSDID) {
	if t.pgs = append(t.pgs, pg); t.osds == nil {
		t.osds = map[rados.OSDID]bool{}
	}
	for _, id := range osds {
		t.osds[id] = true
	}
}

func newSurvey(state *monstate.State, rs *reports, now time.Time) *survey {
	s := &survey{
		state: state, m: state.Map(), reports: rs, now: now, since: now.Add(-reportLife),
		reporting: map[rados.OSDID]bool{}, troubled: map[rados.PGState]*trouble{}, damaged: map[rados.PoolID][]rados.Damage{},
	}
	for i := range s.m.OSDs {
		osd := &s.m.OSDs[i]
		s.reporting[osd.ID] = rs.osds[osd.ID].live(osd, s.since)
	}
	return s
}

func (s *survey) trouble(state rados.PGState) *trouble {
	s.troubled[state] = cmp.Or(s.troubled[state], new(trouble))
	return s.troubled[state]
}

func (s *survey) summarize(leader rados.MonID, quorum map[rados.MonID]bool) rados.Status {
	s.status = rados.Status{Cluster: s.m.Cluster, Epoch: s.m.Epoch, PGs: map[rados.PGState]int{}, Recovery: s.recovery()}
	for _, mon := range s.m.Mons {
		free, known := s.reports.free[mon.ID]
		if !known {
			free = -1
		}
		s.status.Monitors = append(s.status.Monitors,
			rados.MonStatus{ID: mon.ID, Addr: mon.Addr, Host: mon.Host, Learner: mon.Learner, Leader: mon.ID == leader, InQuorum: quorum[mon.ID], Free: free})
	}
	for i := range s.m.OSDs {
		s.addOSD(&s.m.OSDs[i])
	}
	for i := range s.m.Pools {
		s.addPool(&s.m.Pools[i])
	}
	s.judge()
	return s.status
}

func (s *survey) addOSD(osd *clustermap.OSD) {
	r := s.reports.osds[osd.ID]
	s.status.OSDs = append(s.status.OSDs, rados.OSDStatus{
		ID: osd.ID, Addr: osd.Addr, Up: osd.Up, In: osd.In, Slow: osd.Slow, Reporting: s.reporting[osd.ID], Reason: s.reason(osd.ID),
		Size: r.size, Used: r.used, Room: r.room, Repaired: r.repaired, Recovered: r.recovered, Lost: osd.Reason == monproto.LostReason,
		Maintenance: osd.Maintenance,
	})
}

func (s *survey) addPool(pool *clustermap.Pool) {
	ps := rados.PoolStatus{
		ID: pool.ID, Name: pool.Name, Size: pool.Size, MinSize: pool.MinSize, Ack: pool.Ack, Rule: pool.Rule, PGs: pool.PGs(),
		TargetPGs: pool.TargetPGs(), Autoscale: pool.Autoscale, MaxBytes: pool.MaxBytes, MaxObjects: pool.MaxObjects, EC: poolprop.Code(pool),
	}
	for i := range pool.PGs() {
		pg := pool.PG(i)
		r := s.reports.pgs[pg]
		ps.Objects += r.Objects
		ps.Bytes += r.Bytes
		if s.state.LastScrub(pg).Result.Round < pool.ScrubRound {
			ps.Scrubbing++
		}
		if damage, count := s.damage(pg, &r); count > 0 {
			named := append(s.damaged[pool.ID], damage...)
			ps.Damaged, s.damaged[pool.ID] = ps.Damaged+count, named[:min(len(named), maxNamedDamage)]
		}
		if s.addPG(pool, pg, &r) == rados.PGClean {
			ps.Clean++
		}
	}
	s.status.Pools = append(s.status.Pools, ps)
}

func (s *survey) addPG(pool *clustermap.Pool, pg rados.PGID, r *pgReport) rados.PGState {
	state, waitsFor := s.classify(pool, pg, r)
	s.status.PGs[state]++
	if len(r.NoRoom) > 0 && s.current(pg, r) {
		s.cramped.add(pg, r.NoRoom)
	}
	switch {
	case state == rados.PGClean:
		if extra := without(s.state.Record(pg).Members, s.m.Placement(pg)); extra != nil {
			s.stranded.add(pg, extra)
		}
	case state == rados.PGDegraded && len(waitsFor) == 0:
		s.unplaced.add(pg, nil)
	case (state == rados.PGDown || state == rados.PGPeering) && s.belowMinSize(pool, pg):
		s.addInactive(pool, state, pg, waitsFor)
	default:
		s.trouble(state).add(pg, waitsFor)
	}
	return state
}

// current reports whether r is a fresh report from the present boot of pg's primary.
func (s *survey) current(pg rados.PGID, r *pgReport) bool {
	primary := s.m.Primary(pg)
	return s.reporting[primary] && r.from == primary && r.upFrom == s.m.OSD(primary).UpFrom && r.at.After(s.since)
}

func (s *survey) countUp(ids []rados.OSDID) (n int) {
	for _, id := range ids {
		if s.m.Up(id) {
			n++
		}
	}
	return n
}

// classify gives the state of a PG, and the OSDs that keep it from a better one.
func (s *survey) classify(pool *clustermap.Pool, pg rados.PGID, r *pgReport) (rados.PGState, []rados.OSDID) {
	record, placed, primary := s.state.Record(pg), s.m.Placement(pg), s.m.Primary(pg)
	known := slices.Concat(record.Members, without(placed, record.Members))
	down := slices.DeleteFunc(slices.Clone(known), s.m.Up)
	membersUp, copiesUp := s.countUp(record.Members), record.Count(s.m.Up) // They differ while two hold the same shard.
	possible := copiesUp + s.countUp(known[len(record.Members):])
	if !s.m.Up(primary) || possible < pool.MinSize || record.Ballot != 0 && copiesUp < record.PeeringQuorum() {
		return rados.PGDown, down
	}
	if !s.reporting[primary] {
		return rados.PGUnknown, []rados.OSDID{primary}
	}
	if !s.current(pg, r) {
		return rados.PGPeering, nil // It is alive, and has yet to take the PG on.
	}
	// A member that has booted since the report ends that configuration.
	rebooted := func(id rados.OSDID) bool { return s.m.OSD(id).UpFrom > r.epoch }
	switch {
	case !r.Active && copiesUp < pool.MinSize && possible-len(r.NoRoom) < pool.MinSize:
		return rados.PGDown, down // The copy that it needs has no room.
	case !r.Active || r.Ballot != record.Ballot || record.Ballot == 0 || record.Primary != primary:
		return rados.PGPeering, r.WaitingFor
	case membersUp < record.W || record.W != pool.WriteQuorum(len(record.Members)) || slices.ContainsFunc(record.Members, rebooted):
		return rados.PGPeering, down
	case len(down) == 0 && len(known) == len(record.Members) && record.Copies() >= pool.Size && (len(known) == pool.Size || len(placed) < pool.Size):
		// Where placement is short, the copies that it does not want have nowhere to go.
		return rados.PGClean, nil
	}
	if filling := without(without(placed, record.Members), down); len(filling) > 0 || len(down) == 0 && len(placed) == pool.Size {
		return rados.PGRecovering, filling
	}
	return rados.PGDegraded, down
}

// without returns the ids that are not in drop.
func without(ids, drop []rados.OSDID) (kept []rados.OSDID) {
	for _, id := range ids {
		if !slices.Contains(drop, id) {
			kept = append(kept, id)
		}
	}
	return kept
}
