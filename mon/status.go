package mon

import (
	"cmp"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/rados"
)

// survey works out a Status from the agreed state and the OSDs' reports.
type survey struct {
	state     *monstate.State
	m         *rados.Map
	reports   *reports
	since     time.Time // Reports up to here are too old.
	reporting map[rados.OSDID]bool
	status    rados.Status
	troubled  map[rados.PGState]*trouble
}

// trouble is what the PGs in one state have in common.
type trouble struct {
	first rados.PGID
	osds  map[rados.OSDID]bool // Those that they wait for.
}

func summarize(state *monstate.State, rs *reports, leader rados.MonID, quorum map[rados.MonID]bool, now time.Time) rados.Status {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	m := state.Map()
	s := &survey{
		state: state, m: m, reports: rs, since: now.Add(-reportLife),
		reporting: map[rados.OSDID]bool{}, troubled: map[rados.PGState]*trouble{},
		status: rados.Status{Cluster: m.Cluster, Epoch: m.Epoch, PGs: map[rados.PGState]int{}},
	}
	for _, mon := range m.Mons {
		s.status.Monitors = append(s.status.Monitors,
			rados.MonStatus{ID: mon.ID, Addr: mon.Addr, Leader: mon.ID == leader, InQuorum: quorum[mon.ID]})
	}
	for i := range m.OSDs {
		s.addOSD(&m.OSDs[i])
	}
	for i := range m.Pools {
		s.addPool(&m.Pools[i])
	}
	s.judge()
	return s.status
}

func (s *survey) addOSD(osd *rados.OSD) {
	r := s.reports.osds[osd.ID]
	s.reporting[osd.ID] = r.live(osd, s.since)
	s.status.OSDs = append(s.status.OSDs, rados.OSDStatus{
		ID: osd.ID, Addr: osd.Addr, Up: osd.Up, In: osd.In, Reporting: s.reporting[osd.ID],
		Size: r.size, Used: r.used, Reason: osd.Reason,
	})
}

func (s *survey) addPool(pool *rados.Pool) {
	ps := rados.PoolStatus{
		ID: pool.ID, Name: pool.Name, Size: pool.Size, MinSize: pool.MinSize, Ack: pool.Ack, Rule: pool.Rule, PGs: pool.PGs(),
	}
	for i := range pool.PGs() {
		pg := pool.PG(i)
		r := s.reports.pgs[pg]
		ps.Objects += r.Objects
		ps.Bytes += r.Bytes
		state, waitsFor := s.classify(pool, pg, &r)
		s.status.PGs[state]++
		if state == rados.PGClean {
			ps.Clean++
			continue
		}
		t := cmp.Or(s.troubled[state], &trouble{first: pg, osds: map[rados.OSDID]bool{}})
		s.troubled[state] = t
		for _, id := range waitsFor {
			t.osds[id] = true
		}
	}
	s.status.Pools = append(s.status.Pools, ps)
}

// classify gives the state of a PG, and the OSDs that keep it from a better one.
func (s *survey) classify(pool *rados.Pool, pg rados.PGID, r *pgReport) (rados.PGState, []rados.OSDID) {
	record, placed, primary := s.state.Record(pg), s.m.Placement(pg), s.m.Primary(pg)
	known := slices.Concat(record.Members, without(placed, record.Members))
	down := slices.DeleteFunc(slices.Clone(known), s.m.Up)
	membersUp := len(without(record.Members, down))
	if !s.m.Up(primary) || len(known)-len(down) < pool.MinSize ||
		record.Ballot != 0 && membersUp <= len(record.Members)-record.W {
		return rados.PGDown, down
	}
	if !s.reporting[primary] {
		return rados.PGUnknown, []rados.OSDID{primary}
	}
	if r.from != primary || r.upFrom != s.m.OSD(primary).UpFrom || !r.at.After(s.since) {
		return rados.PGPeering, nil // It is alive, and has yet to take the PG on.
	}
	// A member that has booted since the report ends that configuration.
	rebooted := func(id rados.OSDID) bool { return s.m.OSD(id).UpFrom > r.epoch }
	switch {
	case !r.Active || r.Ballot != record.Ballot || record.Ballot == 0 || record.Primary != primary:
		return rados.PGPeering, r.WaitingFor
	case membersUp < record.W || slices.ContainsFunc(record.Members, rebooted):
		return rados.PGPeering, down
	case len(down) == 0 && len(known) == pool.Size && len(placed) == pool.Size && len(record.Members) == pool.Size:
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
