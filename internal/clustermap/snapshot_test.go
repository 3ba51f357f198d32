package clustermap_test

import (
	"errors"
	"io/fs"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/rados"
)

// snapped returns a pool as the next epoch has it, if its snapshots change there.
func snapped(m *clustermap.Map, id rados.PoolID, last rados.SnapID) []clustermap.Pool {
	p := *m.Pool(id)
	p.LastSnap, p.SnapEpoch = last, m.Epoch+1
	return []clustermap.Pool{p}
}

func snapshotMap(t *testing.T) *clustermap.Map {
	m := newMap(t, 3)
	m = apply(t, m, clustermap.Increment{Pools: snapped(m, 2, 1), Snapshots: []clustermap.Snapshot{{Pool: 2, Set: 7, ID: 1}}})
	return apply(t, m, clustermap.Increment{Pools: snapped(m, 1, 4), Snapshots: []clustermap.Snapshot{
		{Pool: 1, Set: 7, ID: 4}, {Pool: 1, ID: 2, Name: "all"}, {Pool: 1, Set: 9, ID: 3}, {Pool: 1, Set: 7, ID: 1},
	}})
}

func wantSnapshots(t *testing.T, m *clustermap.Map, pool rados.PoolID, set clustermap.SnapSet, want ...rados.SnapID) {
	t.Helper()
	var got []rados.SnapID
	for _, s := range m.SnapshotsOf(pool, set) {
		got = append(got, s.ID)
	}
	if !slices.Equal(got, want) {
		t.Errorf("set %d of pool %d has snapshots %v, want %v", set, pool, got, want)
	}
}

func TestSnapshotsComeAndGo(t *testing.T) {
	m := sent(t, snapshotMap(t))
	next := apply(t, m, clustermap.Increment{Pools: snapped(m, 1, 4), RemovedSnapshots: []clustermap.Snapshot{{Pool: 1, Set: 7, ID: 1}, {Pool: 1, ID: 2}}})
	wantSnapshots(t, m, 1, 0, 2)
	wantSnapshots(t, m, 1, 7, 1, 4)
	wantSnapshots(t, m, 1, 8)
	wantSnapshots(t, m, 3, 7)
	wantSnapshots(t, next, 1, 0)
	wantSnapshots(t, next, 1, 7, 4)
	wantSnapshots(t, next, 1, 9, 3)
	next = apply(t, next, clustermap.Increment{RemovedPools: []rados.PoolID{1}})
	wantSnapshots(t, next, 1, 7)
	wantSnapshots(t, next, 2, 7, 1)
}

func TestSnapshotsKeepComputedPlacements(t *testing.T) {
	m := snapshotMap(t)
	pg := m.Pool(1).PG(3)
	before := m.Placement(pg)
	next := apply(t, m, clustermap.Increment{Pools: snapped(m, 1, 5), Snapshots: []clustermap.Snapshot{{Pool: 1, Set: 7, ID: 5}}})
	if &next.Placement(pg)[0] != &before[0] {
		t.Error("a snapshot had the placement computed again")
	}
}

func TestBadChangesOfSnapshots(t *testing.T) {
	m := snapshotMap(t)
	for text, inc := range map[string]clustermap.Increment{
		"back":              {Pools: snapped(m, 1, 3)},
		"id 3 of pool 1":    {Pools: snapped(m, 1, 5), Snapshots: []clustermap.Snapshot{{Pool: 1, Set: 8, ID: 3}}},
		"never made":        {Pools: snapped(m, 1, 5), Snapshots: []clustermap.Snapshot{{Pool: 1, Set: 8, ID: 6}}},
		"1 of pool 3":       {Snapshots: []clustermap.Snapshot{{Pool: 3, ID: 1}}},
		"without saying so": {RemovedSnapshots: []clustermap.Snapshot{{Pool: 1, ID: 2}}},
	} {
		inc.Epoch = m.Epoch + 1
		_, err := m.Apply(&inc)
		wantInvalid(t, err, text)
	}
	wantInvalid(t, clustermap.CheckSnapshotName("a@b"), `snapshot name "a@b"`)
	if errors.Is(rados.NoSnapshot, fs.ErrNotExist) {
		t.Error("a lost snapshot passes for an absent object")
	}
}
