package sim

import (
	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/object/memdisk"
)

// RotEntry makes the data of a PG's last entry unreadable for as long as it is
// pending, unless it is replaced.
func (o *OSD) RotEntry(index int) {
	d := o.Disk(index)
	o.c.tracef("osd.%d: entry %v rots", o.ID, d.State().Last)
	o.c.rotten[d] = d.State().Last.Seq
}

// rottingDisk is a disk as its PG sees it, with the effect of RotEntry.
type rottingDisk struct {
	*memdisk.Disk
	rotten map[*memdisk.Disk]object.Seq
}

func (d rottingDisk) PendingData(seq object.Seq) object.Data {
	if d.rotten[d.Disk] == seq {
		return rottenData{}
	}
	return d.Disk.PendingData(seq)
}

func (d rottingDisk) Rewrite(w *object.Rewrite) (object.Ticket, error) {
	t, err := d.Disk.Rewrite(w)
	if err == nil && w.Keep < d.rotten[d.Disk] {
		delete(d.rotten, d.Disk)
	}
	return t, err
}

type rottenData struct{}

func (rottenData) Release() {}

func (rottenData) Fill(dst buf.Buf, done func(error)) {
	done(&object.BadBlocks{Ranges: []object.Range{{Len: int64(len(dst.B))}}})
}
