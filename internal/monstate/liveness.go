package monstate

import (
	"cmp"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// GossipKeySize is the length of the key that encrypts gossip.
const GossipKeySize = 32

// liveness is what failure detection keeps across leaders.
type liveness struct {
	GossipKey []byte
	Votes     []vote // By OSD: the last for each.
}

// vote names the OSDs that had one boot of another marked down.
type vote struct {
	OSD       rados.OSDID
	UpFrom    rados.Epoch
	Witnesses []rados.OSDID
}

// Finding is what a Verdict says of an OSD.
type Finding uint8

// The findings.
const (
	FoundDown  Finding = 1
	FoundSlow  Finding = 2
	FoundSound Finding = 3 // No longer slow.
	StillDown  Finding = 4 // For a new reason.
)

func (f Finding) String() string {
	switch f {
	case FoundDown:
		return "down"
	case FoundSlow:
		return "slow"
	case FoundSound:
		return "no longer slow"
	case StillDown:
		return "still down"
	}
	return "in an unknown state"
}

// Verdict is the leader's judgement on one boot of an OSD.
type Verdict struct {
	OSD       rados.OSDID
	UpFrom    rados.Epoch
	Finding   Finding
	Reason    string
	Witnesses []rados.OSDID // Of FoundDown.
}

// Pass puts a verdict into the map, and moves primaries in the same epoch. One
// that is out of date or says nothing new changes nothing.
func (s *State) Pass(v Verdict) (rados.Epoch, error) {
	old := s.m.OSD(v.OSD)
	if old == nil || old.UpFrom != v.UpFrom || old.Up == (v.Finding == StillDown) {
		return s.m.Epoch, nil
	}
	osd := *old
	switch v.Finding {
	case FoundDown:
		osd.Up, osd.Slow, osd.Reason = false, false, Printable(v.Reason)
	case FoundSlow:
		osd.Slow, osd.Reason = true, Printable(v.Reason)
	case FoundSound:
		osd.Slow, osd.Reason = false, ""
	case StillDown:
		osd.Reason = Printable(v.Reason)
	default:
		return 0, rados.Errorf(rados.Unsupported, "the monitor does not know finding %d", v.Finding)
	}
	if osd == *old {
		return s.m.Epoch, nil
	}
	inc := s.increment()
	inc.OSDs = []clustermap.OSD{osd}
	if err := s.commit(inc); err != nil {
		return 0, err
	}
	if v.Finding == FoundDown {
		i, found := s.findVote(v.OSD)
		if !found {
			s.liveness.Votes = slices.Insert(s.liveness.Votes, i, vote{})
		}
		s.liveness.Votes[i] = vote{v.OSD, v.UpFrom, v.Witnesses}
	}
	return inc.Epoch, nil
}

func (s *State) findVote(id rados.OSDID) (int, bool) {
	return slices.BinarySearchFunc(s.liveness.Votes, id, func(v vote, id rados.OSDID) int { return cmp.Compare(v.OSD, id) })
}

// witnesses lists the OSDs that voted the last boot of osd down.
func (s *State) witnesses(osd *clustermap.OSD) []rados.OSDID {
	if i, found := s.findVote(osd.ID); found && s.liveness.Votes[i].UpFrom == osd.UpFrom {
		return s.liveness.Votes[i].Witnesses
	}
	return nil
}

// needs reports whether a PG of which id is a member has too few members up to
// peer or to serve.
func (s *State) needs(id rados.OSDID) bool {
	for pg := range allPGs(s.m) {
		record := s.Record(pg)
		want := s.m.Pool(pg.Pool).MinSize
		if record.Ballot == 0 {
			record = pgrecord.Record{Members: s.m.Placement(pg)}
		} else {
			want = max(want, record.PeeringQuorum())
		}
		if slices.Contains(record.Members, id) && record.Count(s.m.Up) < want {
			return true
		}
	}
	return false
}

// GossipKey is nil until one is set. It is no part of the map, which clients get.
func (s *State) GossipKey() []byte { return s.liveness.GossipKey }

// SetGossipKey keeps the first key that it is given.
func (s *State) SetGossipKey(key [GossipKeySize]byte) {
	if s.liveness.GossipKey == nil {
		s.liveness.GossipKey = key[:]
	}
}
