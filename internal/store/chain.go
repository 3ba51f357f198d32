package store

import (
	"fmt"
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/extmap"
)

// placed is a block that a version had. Others can have it only in the same place.
type placed struct {
	off int64 // Of any of its bytes.
	extmap.Block
	held [2]bool // By side: whether a version there has it.
}

// linked returns the version that l leads to in k's family, even a destroyed one.
func (p *pg) linked(k object.Key, l link) (object.Key, node) {
	k = k.At(l.snap)
	n := p.row(k)
	if n.id == 0 {
		p.damaged(fmt.Errorf("object %q shares blocks with its version %d, which is missing", k.Name, l.snap))
	}
	return k, n
}

// relink makes to the link on one side of the version that l leads to, if any.
func (p *pg) relink(k object.Key, l link, s side, to link) {
	if l.set {
		k, n := p.linked(k, l)
		n.links[s] = to
		p.putRow(k, n)
	}
}

// unlink joins the version's neighbours to each other.
func (ed *editor) unlink() {
	for s := range newer + 1 {
		ed.pg.relink(ed.key, ed.links[s], s.opposite(), ed.links[s.opposite()])
	}
}

// along opens the versions on one side, nearest first, while visit returns true.
// visit ends the editor that it is given.
func (ed *editor) along(s side, visit func(*editor) bool) {
	for l, more := ed.links[s], true; l.set && more; {
		other := ed.pg.edit(ed.pg.linked(ed.key, l))
		l = other.links[s]
		more = visit(other)
	}
}

func (ed *editor) block(off int64) *extmap.Block {
	shard, within := ed.at(off)
	return &shard.Blocks[within/blockSize]
}

// settle frees the released blocks that no other version has.
func (ed *editor) settle() {
	if ed.repairs {
		ed.mend()
	}
	for s := range newer + 1 {
		ed.along(s, func(other *editor) bool {
			defer other.abandon()
			for i := range ed.released {
				b := &ed.released[i]
				b.held[s] = b.held[s] || other.block(b.off).Addr == b.Addr
			}
			return other.patched
		})
	}
	for _, b := range ed.released {
		if !b.held[older] && !b.held[newer] {
			ed.pg.free(b.Addr)
		}
		ed.patched = ed.patched || b.held[older] && b.held[newer]
	}
	ed.released = ed.released[:0]
}

// mend gives a repair's blocks to all who share the ones that they replace. Only
// an equal checksum shows that a block is right for them: it may have taken in
// fragments that they lack.
func (ed *editor) mend() {
	var mended []placed
	ed.released = slices.DeleteFunc(ed.released, func(b placed) bool {
		now := ed.block(b.off)
		same := now.Stored() && now.Sum == b.Sum
		if same {
			mended = append(mended, b)
		}
		return same
	})
	for s := range newer + 1 {
		ed.along(s, func(other *editor) bool {
			k, patched, changed := other.key, other.patched, false
			for _, b := range mended {
				if theirs := other.block(b.off); theirs.Addr == b.Addr {
					*theirs, changed = *ed.block(b.off), true
				}
			}
			if changed {
				ed.pg.putRow(k, other.finish())
			} else {
				other.abandon()
			}
			return changed || patched
		})
	}
	for _, b := range mended {
		ed.pg.free(b.Addr)
	}
}
