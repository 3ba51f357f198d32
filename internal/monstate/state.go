// Package monstate is the state that the monitors agree on: the cluster map and
// one record per PG.
//
// It does no I/O and reads no clock, so the same commands give the same state
// on every monitor and in a simulator. A command that fails changes nothing
// but the logs.
package monstate

import (
	"fmt"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// The increments kept for subscribers are bounded in number and in total size.
const (
	keptIncrements = 256
	keptItems      = 1 << 18
)

// State is not safe for concurrent changes. The maps and increments that it
// hands out never change.
type State struct {
	m           *clustermap.Map
	increments  []*clustermap.Increment // Consecutive, and the last one made m.
	ballot      rados.Ballot            // The highest given out.
	pgs         map[rados.PoolID][]pgState
	boots       map[rados.OSDID][]boot
	answers     []answer
	snapAnswers []snapAnswer
	liveness    liveness
	balance     balancing
	enrolment   enrolment
	access      accessKeys
	audit       []monproto.AuditEntry
	log         eventLog
	barred      rados.Ballot           // Ballots up to here may no longer Activate.
	autoOut     []rados.OSDID          // Those that come back in when they boot.
	roundAt     map[rados.PoolID]int64 // When its latest round of scrub began, or it was created.
	now         int64                  // The Now of the command that is being applied.
}

// New returns the state of a new cluster, at epoch 1. mons is sorted by id.
func New(cluster rados.UUID, wire rados.WireMode, mons []clustermap.Mon) *State {
	var last rados.MonID
	for _, mon := range mons {
		last = max(last, mon.ID)
	}
	return newState(&clustermap.Map{
		LastMon: last, Cluster: cluster, Epoch: 1, Wire: wire, Settings: rados.DefaultSettings(),
		Mons: slices.Clone(mons), Topology: placement.Default(),
	})
}

func newState(m *clustermap.Map) *State {
	return &State{m: m, pgs: map[rados.PoolID][]pgState{}, roundAt: map[rados.PoolID]int64{}, boots: map[rados.OSDID][]boot{}}
}

// Map returns the current map.
func (s *State) Map() *clustermap.Map { return s.m }

// Since returns what takes a holder of epoch have to the current map: nothing,
// or increments, or the whole map if some of those are no longer kept.
func (s *State) Since(have rados.Epoch) (*clustermap.Map, []*clustermap.Increment) {
	if have >= s.m.Epoch {
		return nil, nil
	}
	if behind := s.m.Epoch - have; have > 0 && behind <= rados.Epoch(len(s.increments)) {
		return nil, slices.Clone(s.increments[len(s.increments)-int(behind):])
	}
	return s.m, nil
}

// increment starts the next epoch.
func (s *State) increment() *clustermap.Increment { return &clustermap.Increment{Epoch: s.m.Epoch + 1} }

// install makes next, which inc gave, the current map.
func (s *State) install(inc *clustermap.Increment, next *clustermap.Map) {
	s.m = next
	s.increments = append(s.increments, inc)
	first, total := len(s.increments), 0
	for first > 0 && len(s.increments)-first < keptIncrements {
		if total += items(s.increments[first-1]); total > keptItems {
			break
		}
		first--
	}
	s.increments = slices.Delete(s.increments, 0, first)
}

// items measures an increment. A topology counts as a large share of the bound.
func items(inc *clustermap.Increment) int {
	n := len(inc.OSDs) + len(inc.StandIns) + len(inc.RemovedStandIns) + len(inc.Replacements) + len(inc.RemovedReplacements)
	n += len(inc.Leads) + len(inc.RemovedLeads) + len(inc.Snapshots) + len(inc.RemovedSnapshots)
	if inc.Topology != nil {
		n += keptItems / 16
	}
	return n
}

// mustApply applies an increment that was built from m and checked.
func mustApply(m *clustermap.Map, inc *clustermap.Increment) *clustermap.Map {
	return mustReapply(m, inc, m)
}

func mustReapply(m *clustermap.Map, inc *clustermap.Increment, draft *clustermap.Map) *clustermap.Map {
	next, err := m.Reapply(inc, draft)
	if err != nil {
		panic(fmt.Sprintf("monstate: epoch %d does not follow from its own map: %v", inc.Epoch, err))
	}
	return next
}
