package store

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
)

// owner is an id under which an object may have rows besides its own.
type owner struct {
	id     objectID
	flags  nodeFlags // Which kinds of rows.
	shared bool      // Those are a table with clones.
}

// owners checks that the rows which hang off the ids from from on have exactly
// one object each. It takes as many ids as fit its window, and says where to go on.
func (a *audit) owners(from objectID) (next objectID, more bool) {
	owners, last := a.lowestOwners(from)
	var taken nodeFlags
	for i, o := range owners {
		if i > 0 && o.id != owners[i-1].id {
			taken = 0
		}
		if taken&o.flags != 0 {
			a.add(nil, fmt.Errorf("object id %d is used twice", o.id))
		}
		taken |= o.flags
	}
	more = last < math.MaxUint64
	for _, kind := range []byte{rowShard, rowAttr, rowTable, rowUndo} {
		lo, hi := []byte{kind}, []byte{kind + 1}
		if from > 0 {
			lo = appendIDKey(nil, kind, from)
		}
		if more {
			hi = appendIDKey(nil, kind, last+1)
		}
		a.each(lo, hi, func(key, value []byte) error {
			if len(key) <= idKeyLen {
				return errOrphan
			}
			needs := spread
			if kind != rowShard {
				needs = hasAttrs(object.Space(key[idKeyLen]))
			}
			id := objectID(binary.BigEndian.Uint64(key[1:]))
			i, _ := slices.BinarySearchFunc(owners, id, func(o owner, id objectID) int { return cmp.Compare(o.id, id) })
			for ; i < len(owners) && owners[i].id == id; i++ {
				if o := owners[i]; o.flags&needs != 0 && (o.shared || kind == rowShard || kind == rowAttr) {
					return checkOwnedRow(key, value)
				}
			}
			return errOrphan
		})
	}
	return last + 1, more
}

// lowestOwners returns, in order, all owners with ids from from through last.
func (a *audit) lowestOwners(from objectID) (owners []owner, last objectID) {
	last = math.MaxUint64
	sort := func() { slices.SortFunc(owners, func(x, y owner) int { return cmp.Compare(x.id, y.id) }) }
	add := func(o owner) {
		if o.id < from || o.id > last {
			return
		}
		if owners = append(owners, o); len(owners) >= 2*a.window {
			sort()
			last = owners[a.window-1].id
			owners = slices.DeleteFunc(owners, func(o owner) bool { return o.id > last })
		}
	}
	note := func(n node) {
		if n.flags&spread != 0 {
			add(owner{id: n.id, flags: spread})
		}
		for space := range n.spaces {
			// A table's oldest clone stands for all who share it.
			if t := a.table(&n, space); !t.shared() || t.clones[0] == n.views[space].generation {
				add(owner{t.id, hasAttrs(space), t.shared()})
			}
		}
	}
	a.each([]byte{rowObject}, []byte{rowObject + 1}, func(_, value []byte) error {
		if n, err := decodeNode(value); err == nil { // The first pass has reported the others.
			note(n)
		}
		return nil
	})
	for _, c := range a.pgs {
		for _, n := range c.staged {
			note(n)
		}
	}
	sort()
	return owners, last
}
