// Package memdisk is the model of an OSD's store: an object.Disk in memory
// whose changes become durable only when a test says so. The simulator runs
// the PG protocol on it. It is not linked into the product.
package memdisk

import (
	"math"
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
)

// Journal orders the changes of the Disks that share one simulated OSD.
type Journal struct {
	// Room is what the disks report as free. An entry or copy with more data
	// is refused unless it may use the reserve.
	Room int64

	disks     []*Disk // Those that have had a change.
	kept      []*Disk // Those that a crash would leave.
	durable   object.Ticket
	urgent    object.Ticket
	undurable []change
}

type change struct {
	disk *Disk
	run  func(*content)
}

// NewJournal returns an empty journal with unlimited room.
func NewJournal() *Journal { return &Journal{Room: math.MaxInt64 / 2} }

// Disks lists the PGs that exist. It must not be changed.
func (j *Journal) Disks() []*Disk { return j.disks }

// Last is the latest ticket given out.
func (j *Journal) Last() object.Ticket { return j.durable + object.Ticket(len(j.undurable)) }

// Durable is the latest ticket that a crash keeps.
func (j *Journal) Durable() object.Ticket { return j.durable }

// Urgent is the latest ticket that is not lazy.
func (j *Journal) Urgent() object.Ticket { return j.urgent }

// Flush makes the changes up to through durable.
func (j *Journal) Flush(through object.Ticket) {
	for j.durable < through {
		c := j.undurable[0]
		j.kept = with(j.kept, c.disk)
		c.run(c.disk.durable)
		j.undurable = j.undurable[1:]
		j.durable++
	}
}

// Crash loses every change that is not durable, and every unfinished copy.
func (j *Journal) Crash() {
	j.undurable, j.urgent = nil, j.durable
	all := slices.Concat(j.disks, j.kept)
	j.disks = slices.Clone(j.kept)
	for _, d := range all {
		clear(d.durable.staged)
		d.live = d.durable.clone()
		clear(d.logged)
		clear(d.copied)
	}
}

// lazily runs f on d's live content now, and on its durable content at a flush.
func (j *Journal) lazily(d *Disk, f func(*content)) object.Ticket {
	f(d.live)
	j.disks = with(j.disks, d)
	j.undurable = append(j.undurable, change{d, f})
	return j.Last()
}

func (j *Journal) change(d *Disk, f func(*content)) object.Ticket {
	j.urgent = j.lazily(d, f)
	return j.urgent
}

func with(disks []*Disk, d *Disk) []*Disk {
	if slices.Contains(disks, d) {
		return disks
	}
	return append(disks, d)
}
