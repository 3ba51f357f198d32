package monstate

import (
	"errors"
	"fmt"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

const snapshotVersion = formats.MonState

// snapshot is a State as it is stored. It has no Go maps, so equal states give
// equal bytes. Increments are left out: whoever needs them gets the whole map.
type snapshot struct {
	Version  int
	Map      *clustermap.Map
	Ballot   rados.Ballot
	PGs      [][]pgState // In the order of Map.Pools.
	Boots    [][]boot    // In the order of Map.OSDs.
	Answers  []answer
	Liveness liveness
	Barred   rados.Ballot
	AutoOut  []rados.OSDID
	RoundAt  []int64 // In the order of Map.Pools.

	SnapAnswers []snapAnswer
	Balance     balancing
	Enrolment   enrolment
	Audit       []monproto.AuditEntry
	Log         eventLog
	Access      accessKeys
}

// Snapshot encodes the state.
func (s *State) Snapshot() ([]byte, error) {
	snap := snapshot{Version: snapshotVersion, Map: s.m, Ballot: s.ballot, Answers: s.answers, Barred: s.barred, AutoOut: s.autoOut}
	snap.Liveness, snap.SnapAnswers, snap.Balance = s.liveness, s.snapAnswers, s.balance
	snap.Enrolment, snap.Audit, snap.Log, snap.Access = s.enrolment, s.audit, s.log, s.access
	for _, pool := range s.m.Pools {
		snap.PGs, snap.RoundAt = append(snap.PGs, s.pgs[pool.ID]), append(snap.RoundAt, s.roundAt[pool.ID])
	}
	for _, osd := range s.m.OSDs {
		snap.Boots = append(snap.Boots, s.boots[osd.ID])
	}
	return codec.Marshal(&snap)
}

// Restore reverses Snapshot.
func Restore(data []byte) (*State, error) {
	// The version is read alone, since a later one's other fields may not fit these.
	var stamp struct{ Version int }
	if codec.Unmarshal(data, &stamp) == nil && stamp.Version > snapshotVersion {
		return nil, fmt.Errorf("it has format %d and this program reads %d; run a newer shoal", stamp.Version, snapshotVersion)
	}
	var snap snapshot
	switch err := codec.Unmarshal(data, &snap); {
	case err != nil:
		return nil, err
	case snap.Version < 1:
		return nil, errors.New("it names no format")
	case snap.Map == nil || len(snap.PGs) != len(snap.Map.Pools) || len(snap.Boots) != len(snap.Map.OSDs):
		return nil, errors.New("its records do not match its map")
	}
	if len(snap.RoundAt) != len(snap.PGs) {
		return nil, errors.New("its scrubs do not match its map")
	}
	if err := snap.Map.Validate(); err != nil {
		return nil, err
	}
	s := newState(snap.Map)
	s.balance, s.enrolment, s.audit, s.log = snap.Balance, snap.Enrolment, snap.Audit, snap.Log
	s.access = snap.Access
	s.ballot, s.answers, s.liveness = snap.Ballot, snap.Answers, snap.Liveness
	s.barred, s.autoOut, s.snapAnswers = snap.Barred, snap.AutoOut, snap.SnapAnswers
	for i, pool := range s.m.Pools {
		if len(snap.PGs[i]) != pool.PGs() {
			return nil, fmt.Errorf("it has %d records for the %d PGs of pool %d", len(snap.PGs[i]), pool.PGs(), pool.ID)
		}
		s.pgs[pool.ID], s.roundAt[pool.ID] = snap.PGs[i], snap.RoundAt[i]
	}
	for i, osd := range s.m.OSDs {
		s.boots[osd.ID] = snap.Boots[i]
	}
	return s, nil
}
