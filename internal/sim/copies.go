package sim

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/object/memdisk"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

// held is a PG in a running OSD.
type held struct {
	*pg.PG
	disk    *memdisk.Disk
	checked object.Seq // Applied entries that were compared with the other copies'.
}

// Disk is the OSD's copy of a PG of the newest map. It is empty if the OSD has none of that shape.
func (o *OSD) Disk(index int) *memdisk.Disk {
	id := o.c.Pool.PG(index)
	if g := o.find(id); g != nil {
		return g.disk
	}
	for _, d := range o.Journal.Disks() {
		if d.ID() == id {
			return d
		}
	}
	return memdisk.New(id, o.Journal)
}

func (o *OSD) find(id rados.PGID) *held {
	for _, g := range o.pgs {
		if g.ID() == id {
			return g
		}
	}
	return nil
}

func (o *OSD) hold(p *pg.PG) *held {
	g := &held{PG: p, disk: as[interface{ Model() *memdisk.Disk }](p.Disk()).Model()}
	o.pgs = append(o.pgs, g)
	return g
}

func (o *OSD) open(d *memdisk.Disk) *held {
	return o.hold(pg.New(d.ID(), rottingDisk{d, o.c.rotten}, o.config))
}

// reshape gives the OSD a copy of each PG of its map, and no other.
func (o *OSD) reshape() {
	pool, finest := o.cmap.Pool(o.c.Pool.ID), uint8(0)
	for _, g := range o.pgs {
		finest = max(finest, g.ID().Bits)
	}
	has := func(id rados.PGID) bool { return o.find(id) != nil }
	retire := func(id rados.PGID) *pg.PG {
		g := o.find(id)
		if g == nil {
			return pg.New(id, memdisk.New(id, o.Journal), o.config)
		}
		o.pgs = slices.DeleteFunc(o.pgs, func(other *held) bool { return other == g })
		return g.PG
	}
	for i := range pool.PGs() {
		id := pool.PG(i)
		if has(id) {
			continue
		}
		for _, move := range pg.Moves(id, finest, has) {
			o.c.tracef("osd.%d: %+v", o.ID, move)
			if halves := move.Whole.Halves(); !move.Split {
				o.hold(pg.Merge(retire(halves[0]), retire(halves[1])))
				continue
			}
			for _, half := range retire(move.Whole).Split() {
				o.hold(half)
			}
		}
		if !has(id) {
			o.open(memdisk.New(id, o.Journal))
		}
	}
}
