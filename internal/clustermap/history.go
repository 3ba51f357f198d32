package clustermap

import (
	"cmp"
	"slices"
)

// SharesMonitor is false across a recovery, which replaces every monitor.
func (m *Map) SharesMonitor(other *Map) bool {
	return slices.ContainsFunc(m.Mons, func(mon Mon) bool { return other.Mon(mon.ID) != nil })
}

// Predates reports whether other knows more than m.
//
// Within one history the epochs tell. But a monitor whose store has gone back in time gives
// out epochs a second time, if only to mark OSDs down. So the ids of pools, keys and snapshots,
// which otherwise rise with the epoch, come first.
func (m *Map) Predates(other *Map) bool {
	order := 0
	if m.SharesMonitor(other) {
		order = cmp.Or(cmp.Compare(m.LastPool, other.LastPool), cmp.Compare(m.LastKey, other.LastKey))
		for i := range m.Pools {
			if theirs := other.Pool(m.Pools[i].ID); theirs != nil {
				order = cmp.Or(order, cmp.Compare(m.Pools[i].LastSnap, theirs.LastSnap))
			}
		}
	}
	return cmp.Or(order, cmp.Compare(m.Epoch, other.Epoch)) < 0
}
