package monstate

import (
	"errors"
	"fmt"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/rados"
)

const snapshotVersion = 1

// snapshot is a State as it is stored. It has no Go maps, so equal states give
// equal bytes. Increments are left out: whoever needs them gets the whole map.
type snapshot struct {
	Version int
	Map     *rados.Map
	Ballot  rados.Ballot
	PGs     [][]pgState // In the order of Map.Pools.
	Boots   [][]boot    // In the order of Map.OSDs.
	Answers []answer
}

// Snapshot encodes the state.
func (s *State) Snapshot() ([]byte, error) {
	snap := snapshot{Version: snapshotVersion, Map: s.m, Ballot: s.ballot, Answers: s.answers}
	for _, pool := range s.m.Pools {
		snap.PGs = append(snap.PGs, s.pgs[pool.ID])
	}
	for _, osd := range s.m.OSDs {
		snap.Boots = append(snap.Boots, s.boots[osd.ID])
	}
	return codec.Marshal(&snap)
}

// Restore reverses Snapshot.
func Restore(data []byte) (*State, error) {
	var snap snapshot
	err := codec.Unmarshal(data, &snap)
	switch {
	case snap.Version > snapshotVersion:
		return nil, fmt.Errorf("it has format %d and this program reads %d; run a newer shoal", snap.Version, snapshotVersion)
	case err != nil:
		return nil, err
	case snap.Map == nil || len(snap.PGs) != len(snap.Map.Pools) || len(snap.Boots) != len(snap.Map.OSDs):
		return nil, errors.New("its records do not match its map")
	}
	if err := snap.Map.Validate(); err != nil {
		return nil, err
	}
	s := newState(snap.Map)
	s.ballot, s.answers = snap.Ballot, snap.Answers
	for i, pool := range s.m.Pools {
		if len(snap.PGs[i]) != pool.PGs() {
			return nil, fmt.Errorf("it has %d records for the %d PGs of pool %d", len(snap.PGs[i]), pool.PGs(), pool.ID)
		}
		s.pgs[pool.ID] = snap.PGs[i]
	}
	for i, osd := range s.m.OSDs {
		s.boots[osd.ID] = snap.Boots[i]
	}
	return s, nil
}
