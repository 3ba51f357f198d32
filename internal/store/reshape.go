package store

import "github.com/shoal-storage/shoal/internal/object"

func (p *pg) Split([2]object.Standing) ([2]object.Disk, object.Ticket) { panic("store: cannot split") }

func (p *pg) Merge(object.Disk, object.Pos, object.Standing) (object.Disk, object.Ticket) {
	panic("store: cannot merge")
}
