package memdisk

import (
	"maps"
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

func (d *Disk) clone(k object.Key) (object.Clone, bool) {
	if k.Snap == 0 {
		return object.Clone{}, false
	}
	b := d.live.objects[k]
	return object.Clone{Key: k, Info: b.info, Pin: b.pin}, true
}

func (d *Disk) LastClone(k object.Key) (object.Clone, bool) { return d.clone(d.live.lastClone(k)) }

func (d *Disk) NextClone(k object.Key) (object.Clone, bool) {
	next := k.Head()
	for other := range d.live.objects {
		if other.Snap > k.Snap && (next.Snap == 0 || other.Snap < next.Snap) && other.Head() == k.Head() {
			next = other
		}
	}
	return d.clone(next)
}

// Changes compares by the byte, which is the finest answer allowed. Damage is
// never shared, since nothing tells what it hides.
func (d *Disk) Changes(a, b object.Key, r object.Range) []object.Range {
	x, y := d.live.objects[a], d.live.objects[b]
	require(a.Head() == b.Head() && x.info.Exists() && y.info.Exists(), "changes need two versions of one name")
	differ := make([]byte, max(len(x.data), len(y.data)))
	copy(differ, x.data)
	for i, c := range y.data {
		differ[i] ^= c
	}
	for _, bad := range [][]byte{x.bad, y.bad} {
		for i, c := range bad {
			differ[i] |= c
		}
	}
	return runs(differ, r)
}

func (d *Disk) Pinned(from rados.SnapID, limit int) (clones []object.Clone) {
	for _, k := range slices.SortedFunc(maps.Keys(d.live.objects), object.Key.Compare) {
		c, ok := d.clone(k)
		switch {
		case !ok || c.Pin < from:
		case len(clones) == 0 || c.Pin < clones[0].Pin:
			clones = append(clones[:0], c)
		case c.Pin == clones[0].Pin:
			clones = append(clones, c)
		}
	}
	return clones[:min(len(clones), limit)]
}

func (d *Disk) Repin(k object.Key, pin rados.SnapID) {
	d.journal.lazily(d, func(c *content) { c.repin(k, pin) })
}
