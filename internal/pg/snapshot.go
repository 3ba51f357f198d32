package pg

import (
	"cmp"
	"sort"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// The map alone says which snapshots exist. A new primary serves only with a map
// at least as new as any that a copy has acted on, so no primary preserves less
// than the one before it, or looks for a clone that a copy has dropped.

// between returns the snapshots of one set whose ids lie in (after, through].
func (p *PG) between(set clustermap.SnapSet, after, through rados.SnapID) []clustermap.Snapshot {
	list := p.m.SnapshotsOf(p.id.Pool, set)
	list = list[sort.Search(len(list), func(i int) bool { return list[i].ID > after }):]
	return list[:sort.Search(len(list), func(i int) bool { return list[i].ID > through })]
}

// pin returns one of the snapshots in (after, through] that cover an object of
// set, or zero. With the middle one, a clone is pinned anew only a few times in
// whatever order they go.
func (p *PG) pin(set clustermap.SnapSet, after, through rados.SnapID) rados.SnapID {
	if after >= through {
		return 0
	}
	list := p.between(set, after, through)
	if len(list) == 0 && set != 0 {
		list = p.between(0, after, through)
	}
	if len(list) == 0 {
		return 0
	}
	return list[len(list)/2].ID
}

func (p *PG) hasSnapshot(set clustermap.SnapSet, id rados.SnapID) bool {
	return id != 0 && p.pin(set, id-1, id) != 0
}

// heardOf reports whether the map is new enough to speak of a snapshot.
func (p *PG) heardOf(id rados.SnapID) bool { return p.pool != nil && id <= p.pool.LastSnap }

// dead reports whether k is a clone that no snapshot will show again.
func (p *PG) dead(k object.Key, info object.Info) bool {
	return k.Snap != 0 && p.heardOf(k.Snap) && p.pin(info.Set, info.Born, k.Snap) == 0
}

// snapEpoch is equal on copies that take the same clones for dead.
func (p *PG) snapEpoch() rados.Epoch {
	if p.pool == nil {
		return 0
	}
	return p.pool.SnapEpoch
}

// newestClone drops dead clones from a family's end, and returns the one that is
// left there, or the zero Clone.
func (p *PG) newestClone(head object.Key) object.Clone {
	for {
		c, ok := p.disk.LastClone(head)
		if !ok || !p.dead(c.Key, c.Info) {
			return c
		}
		p.disk.Repin(c.Key, 0)
	}
}

// shown returns the version of an object that a snapshot shows, or with zero the head.
func (p *PG) shown(head object.Key, snap rados.SnapID) (object.Key, object.Info) {
	if snap == 0 {
		return head, p.disk.Stat(head)
	}
	c, ok := p.disk.NextClone(head.At(snap - 1))
	for ok && p.dead(c.Key, c.Info) {
		c, ok = p.disk.NextClone(c.Key)
	}
	if !ok {
		c = object.Clone{Key: head, Info: p.disk.Stat(head)}
	}
	if c.Info.Born >= snap {
		return head, object.Info{}
	}
	return c.Key, c.Info
}

// lineage decides what a write does about snapshots.
func (p *PG) lineage(sl *slot, before object.Info) object.Lineage {
	l := object.Lineage{Born: p.pool.LastSnap, Set: cmp.Or(before.Set, sl.op.Set)}
	if before.Exists() || l.Born == 0 {
		l.Pin = p.pin(l.Set, before.Born, l.Born)
		return l
	}
	var newest rados.SnapID
	for e := sl.earlier; e != nil && e.entry.Seq > p.applied && newest == 0; e = e.earlier {
		if e.entry.Pin != 0 {
			newest, l.Follows = e.entry.Born, e.entry.Seq
		}
	}
	if newest == 0 {
		c := p.newestClone(sl.op.Key)
		newest, l.Follows = c.Key.Snap, c.Info.Made
	}
	if sl.op.Backdate {
		l.Born = newest
	}
	return l
}

// deletesTooManyShared reports whether e deletes more keys by range than a store can
// save for a clone in one step. Clearing a whole space saves none of them one by one.
func (p *PG) deletesTooManyShared(e *object.Entry) bool {
	n := 0
	for i := range e.Effects {
		f := &e.Effects[i]
		if f.Kind != object.DeleteAttrs || f.Key == "" && f.Value == "" {
			continue
		}
		if e.Pin == 0 && p.newestClone(e.Key).Key.Snap == 0 {
			return false
		}
		p.disk.Attrs(e.Key, f.Space, f.Key, f.Value, func(a object.Attr) bool {
			n += 1 + len(a.Value)/osdproto.SharedKeyBytes
			return n <= osdproto.MaxSharedKeys
		})
		if n > osdproto.MaxSharedKeys {
			return true
		}
	}
	return false
}
