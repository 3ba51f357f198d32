package clustermap

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"sort"

	"github.com/shoal-storage/shoal/rados"
)

// SnapSet stands for some objects of a pool that have snapshots of their own,
// such as those of one image. Zero stands for the whole pool.
type SnapSet uint64

// SetOf returns the set of some name in a namespace. The hash is a cryptographic
// one, so that nobody finds a name that leads to a set of another namespace.
func SetOf(namespace, name string) SnapSet {
	if name == "" {
		return 0
	}
	sum := sha256.Sum256(append(binary.AppendUvarint(nil, uint64(len(namespace))), namespace+name...))
	return max(1, SnapSet(binary.LittleEndian.Uint64(sum[:])))
}

// Snapshot is the state of a set of objects as of the epoch that added it.
type Snapshot struct {
	Pool    rados.PoolID
	Set     SnapSet `msgpack:",omitempty"`
	ID      rados.SnapID
	Name    string `msgpack:",omitempty"` // Only a snapshot of the whole pool has one.
	Owner   string `msgpack:",omitempty"` // The namespace of Set.
	Created int64  `msgpack:",omitempty"` // Unix milliseconds, by a monitor's clock.
}

func compareSnapshots(a, b Snapshot) int {
	return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Set, b.Set), cmp.Compare(a.ID, b.ID))
}

// SnapshotsOf returns the snapshots of one set, oldest first.
func (m *Map) SnapshotsOf(pool rados.PoolID, set SnapSet) []Snapshot {
	all := m.Snapshots
	all = all[sort.Search(len(all), func(i int) bool { return all[i].Pool > pool || all[i].Pool == pool && all[i].Set >= set }):]
	n := sort.Search(len(all), func(i int) bool { return all[i].Pool != pool || all[i].Set != set })
	return all[:n:n]
}

func (m *Map) checkSnapshots() error {
	for i := range m.Snapshots {
		s := &m.Snapshots[i]
		if p := m.Pool(s.Pool); p == nil || s.ID == 0 || s.ID > p.LastSnap {
			return fmt.Errorf("snapshot %d of pool %d was never made", s.ID, s.Pool)
		}
	}
	return nil
}

// checkSnapshotHistory holds an increment to what OSDs rely on: a snapshot that
// is gone stays gone, and a pool shows each change to its snapshots.
func (m *Map) checkSnapshotHistory(next *Map, inc *Increment) error {
	for _, p := range inc.Pools {
		if old := m.Pool(p.ID); old != nil && (p.LastSnap < old.LastSnap || p.SnapEpoch < old.SnapEpoch) {
			return fmt.Errorf("takes the snapshots of pool %d back", p.ID)
		}
	}
	for _, s := range inc.Snapshots {
		if old := m.Pool(s.Pool); old != nil && s.ID <= old.LastSnap {
			return fmt.Errorf("uses snapshot id %d of pool %d again", s.ID, s.Pool)
		}
	}
	for _, list := range [][]Snapshot{inc.Snapshots, inc.RemovedSnapshots} {
		for _, s := range list {
			if p := next.Pool(s.Pool); p != nil && p.SnapEpoch != inc.Epoch {
				return fmt.Errorf("changes the snapshots of pool %d without saying so in the pool", s.Pool)
			}
		}
	}
	return nil
}
