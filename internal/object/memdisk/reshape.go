package memdisk

import (
	"maps"
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

func (d *Disk) Split(standings [2]object.Standing) ([2]object.Disk, object.Ticket) {
	ids := d.id.Halves()
	halves := []*Disk{New(ids[0], d.journal), New(ids[1], d.journal)}
	t := d.journal.replace([]*Disk{d}, halves, func(side func(*Disk) *content) {
		for i, half := range halves {
			*side(half) = *side(d).within(half.id)
			side(half).state.Standing = standings[i]
		}
	})
	for _, half := range halves {
		half.logged = maps.Clone(d.logged)
	}
	return [2]object.Disk{halves[0], halves[1]}, t
}

func (c *content) within(id rados.PGID) *content {
	half := c.clone()
	for i, change := range half.history {
		half.history[i] = change.Within(id)
	}
	for i, e := range half.pending {
		half.pending[i] = e.Within(id)
	}
	maps.DeleteFunc(half.objects, func(k object.Key, _ body) bool { return !id.Contains(k.Hash) })
	clear(half.staged)
	return half
}

func (d *Disk) Merge(upper object.Disk, at object.Pos, s object.Standing) (object.Disk, object.Ticket) {
	whole := New(d.id.Whole(), d.journal)
	other, ok := upper.(interface{ Model() *Disk })
	require(ok && whole.id.Halves() == [2]rados.PGID{d.id, other.Model().id}, "only the halves of one PG can merge")
	halves := []*Disk{d, other.Model()}
	return whole, d.journal.replace(halves, []*Disk{whole}, func(side func(*Disk) *content) {
		c := side(whole)
		c.state = object.State{Standing: s, Tail: at, Applied: at, Last: at}
		c.results = object.United(side(halves[0]).results, side(halves[1]).results, at.Seq)
		for _, half := range halves {
			maps.Copy(c.objects, side(half).objects)
		}
	})
}

// Model returns d, also from within a disk that embeds it.
func (d *Disk) Model() *Disk { return d }

// ID names the PG.
func (d *Disk) ID() rados.PGID { return d.id }

// replace is a change that puts new disks in the place of old ones. fill runs on
// their live contents now, and on their durable ones at a flush.
func (j *Journal) replace(old, made []*Disk, fill func(side func(*Disk) *content)) object.Ticket {
	swap := func(disks []*Disk) []*Disk {
		return append(slices.DeleteFunc(disks, func(d *Disk) bool { return slices.Contains(old, d) }), made...)
	}
	fill(func(d *Disk) *content { return d.live })
	j.disks = swap(j.disks)
	j.undurable = append(j.undurable, change{old[0], func(*content) {
		fill(func(d *Disk) *content { return d.durable })
		j.kept = swap(j.kept)
	}})
	j.urgent = j.Last()
	return j.urgent
}
