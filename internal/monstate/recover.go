package monstate

import (
	"fmt"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// The lost monitors may have given out numbers that nobody left has heard of.
// A recovery goes on from so far above that none is used twice.
const (
	epochMargin  = 1 << 20
	ballotMargin = 1 << 24
	snapMargin   = 1 << 16
	poolMargin   = 1 << 7
	keyMargin    = 1 << 10
	monMargin    = 100 // The new monitor's id is the next multiple.
)

// RecoveredReason is why every OSD is down in the first map of a recovery.
const RecoveredReason = "it has not yet met the recovered monitors"

// Recovery is what the OSDs know of a cluster that has lost its quorum.
type Recovery struct {
	Newest *clustermap.Map                 // Of all OSDs. It may be nil, or older than the state's.
	Copies map[rados.OSDID][]monproto.Copy // Of each OSD that answered.
	Lost   []rados.OSDID                   // Those that the admin gives up.

	Host, Addr string               // Of the new monitor.
	HostSerial clustermap.KeySerial // Of the key that the host has, if any.
	HostKey    clustermap.PublicKey // It is listed in place of that, unless that is an admin's.
}

// Recovered is the outcome of a Recovery.
type Recovered struct {
	Mon     rados.MonID
	Removed []clustermap.Mon
	From    rados.Epoch     // The newest that anybody knew.
	Absent  []rados.OSDID   // They did not answer, and are not needed.
	HostKey *clustermap.Key // If a new one was listed.

	// With lost OSDs, the PGs that may lack writes, and those among them with no complete copy left.
	Unsure, Empty []rados.PGID
}

// Recover makes s the state of one new monitor. It trusts none of the records,
// which may be old, and makes them again from the OSDs' copies. After an error
// s is of no use.
func (s *State) Recover(req Recovery) (out Recovered, err error) {
	base, m := s.m, new(clustermap.Map)
	newest := base
	if req.Newest != nil && base.Predates(req.Newest) {
		newest = req.Newest
	}
	data, err := codec.Marshal(newest)
	if err == nil {
		err = codec.Unmarshal(data, m)
	}
	if err != nil {
		return out, err
	}
	if out.Absent, err = absentOSDs(m, req); err != nil {
		return out, err
	}
	for id, copies := range req.Copies {
		for _, c := range copies {
			if s.ballot = max(s.ballot, c.Promised, c.Joined); c.PG.Pool > m.LastPool && c.Complete {
				return out, rados.Errorf(rados.Guard, "osd.%d holds pool %d, which no map that is left describes; recover from a newer backup, or start more OSDs", id, c.PG.Pool)
			}
		}
	}
	var void rados.Ballot // Writes may have been given up since the state was current.
	for _, osd := range m.OSDs {
		if old := base.OSD(osd.ID); old == nil || old.Floor != osd.Floor {
			void = max(void, osd.Floor)
		}
	}
	s.ballot = max(s.ballot, void) + ballotMargin
	s.barred = s.ballot

	holdings, pgs := indexCopies(m, req.Copies), map[rados.PoolID][]pgState{}
	for _, pool := range m.Pools {
		for i := range pool.PGs() {
			id := pool.PG(i)
			pg := s.carriedOver(id)
			r := holdings.record(id)
			r.Void, r.Holed = max(void, pg.Record.Void), max(r.Holed, pg.Record.Holed)
			unsure := !holdings.sure(&pool, id, r, len(out.Absent))
			if pool.Coded() {
				var widened bool
				r, widened = holdings.seated(id, r, pool.Erasure.Data)
				unsure = unsure || len(out.Absent) > 0 && (widened || r.Ballot == 0)
			}
			if unnamed := dropOSDs(out.Absent, req.Lost); unsure && unnamed != nil {
				return out, rados.Errorf(rados.Guard, "there is no answer from %s, and writes to pool %q may be only there; start each, "+
					"give a new address with --osd HOST:PORT, or give up those that are gone for good with --lost %d", NameOSDs(unnamed), pool.Name, unnamed[0])
			}
			if unsure {
				r.Void, out.Unsure = s.ballot, append(out.Unsure, id)
			}
			if !pool.Coded() {
				r = holdings.widen(id, r, leastQuorum(&pool, r.Ballot)-len(out.Absent))
			}
			if r.Ballot == 0 && !unsure && (pg.Record.Ballot > r.Void || holdings.begunFilling(id)) {
				return out, rados.Errorf(rados.Guard, "no OSD that answers has a complete copy of PG %v of pool %q; start those that are stopped", id, pool.Name)
			}
			if r.Ballot == 0 && unsure {
				out.Empty = append(out.Empty, id)
			}
			pgs[pool.ID] = append(pgs[pool.ID], pgState{Record: r, Begun: r.Ballot, Owner: rados.NoOSD, Scrub: pg.Scrub})
		}
	}

	out.From, out.Removed, out.Mon = m.Epoch, m.Mons, (m.LastMon/monMargin+1)*monMargin
	leap(m, clustermap.Mon{ID: out.Mon, Addr: req.Addr, Host: req.Host})
	if err := m.Validate(); err != nil {
		return out, fmt.Errorf("the recovered map is not valid: %w", err)
	}
	s.m, s.pgs, s.boots, s.answers, s.snapAnswers = m, pgs, map[rados.OSDID][]boot{}, nil, nil
	s.liveness.Votes, s.enrolment = nil, enrolment{NextOSD: s.enrolment.NextOSD} // Which tokens were used is not known.
	s.access.leap(m.Epoch)
	s.autoOut = keep(s.autoOut, func(id rados.OSDID) bool { return m.OSD(id) != nil && !m.OSD(id).In })
	for id := range req.Copies {
		s.enrolment.NextOSD = max(s.enrolment.NextOSD, id+1)
	}
	inc := s.increment()
	inc.Pools = m.Pools // So that every PG's primary is chosen again.
	if err := s.commitAsIs(inc); err != nil {
		return out, err
	}
	for _, id := range req.Lost {
		if _, err := s.Lost(id); err != nil {
			return out, err
		}
	}
	out.Absent = dropOSDs(out.Absent, req.Lost)
	out.HostKey, err = s.admitRescuer(req)
	s.increments = nil
	s.recordRecovery(out.Mon)
	return out, err
}

// absentOSDs lists the OSDs that may hold copies and did not answer.
func absentOSDs(m *clustermap.Map, req Recovery) (absent []rados.OSDID, _ error) {
	for _, id := range req.Lost {
		if _, answered := req.Copies[id]; answered || m.OSD(id) == nil {
			return nil, rados.Errorf(rados.Invalid, "osd.%d is running, or is not in the map, so it is not lost", id)
		}
	}
	for _, osd := range m.OSDs {
		if _, answered := req.Copies[osd.ID]; !answered && (osd.In || osd.Reason != monproto.LostReason) {
			absent = append(absent, osd.ID)
		}
	}
	return absent, nil
}

// carriedOver returns what still holds of the states that overlap a PG.
func (s *State) carriedOver(id rados.PGID) (pg pgState) {
	old := s.m.Pool(id.Pool)
	if old == nil {
		return pg
	}
	for i := old.PGOf(id.Start).Index(); i <= old.PGOf(id.End()).Index(); i++ {
		r := s.Record(old.PG(i))
		pg.Record = pgrecord.Record{Ballot: max(pg.Record.Ballot, r.Ballot), Void: max(pg.Record.Void, r.Void), Holed: max(pg.Record.Holed, r.Holed)}
	}
	if old.PGBits == id.Bits {
		pg.Scrub = s.pgs[id.Pool][id.Index()].Scrub
	}
	return pg
}

// leap takes a map that is not in use yet past all that may have been lost.
func leap(m *clustermap.Map, mon clustermap.Mon) {
	m.GapFrom, m.GapTo, m.Epoch = m.Epoch, m.Epoch+epochMargin, m.Epoch+epochMargin
	m.Mons, m.LastMon, m.StandIns = []clustermap.Mon{mon}, mon.ID, nil
	m.LastPool += poolMargin
	m.LastKey += keyMargin
	for i := range m.Pools {
		p := &m.Pools[i]
		p.LastSnap, p.SnapEpoch, p.MergeEpoch = p.LastSnap+snapMargin, m.Epoch, 0
	}
	for i := range m.OSDs {
		if osd := &m.OSDs[i]; osd.Up {
			osd.Up, osd.Slow, osd.Reason = false, false, RecoveredReason
		}
	}
}

// admitRescuer sees to it that the new monitor's host has an admin's key.
func (s *State) admitRescuer(req Recovery) (*clustermap.Key, error) {
	if own := s.m.Key(req.HostSerial); own != nil && own.Role == rados.KeyAdmin {
		return nil, nil //nolint:nilnil // The key that it has will do.
	}
	if old := s.m.KeyNamed(req.Host); old != nil {
		inc := s.increment()
		inc.RevokedKeys = []clustermap.KeySerial{old.Serial}
		s.advance(inc)
	}
	k, err := s.listKey(clustermap.Key{Name: req.Host, Host: req.Host, Role: rados.KeyAdmin, Public: req.HostKey})
	return &k, err
}
