package store

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
)

// owner is an object that may have rows besides its own.
type owner struct {
	id    objectID
	flags nodeFlags
}

// owners checks that the rows which hang off the ids from from on have exactly
// one object each. It takes as many ids as fit its window, and says where to go on.
func (a *audit) owners(from objectID) (next objectID, more bool) {
	owners, last := a.lowestOwners(from)
	for i := 1; i < len(owners); i++ {
		if owners[i].id == owners[i-1].id {
			a.add(nil, fmt.Errorf("object id %d is used twice", owners[i].id))
		}
	}
	more = last < math.MaxUint64
	for _, kind := range []byte{rowShard, rowAttr} {
		lo, hi := []byte{kind}, []byte{kind + 1}
		if from > 0 {
			lo = appendIDKey(nil, kind, from)
		}
		if more {
			hi = appendIDKey(nil, kind, last+1)
		}
		a.each(lo, hi, func(key, _ []byte) error {
			if len(key) <= idKeyLen {
				return errOrphan
			}
			needs := spread
			if kind == rowAttr {
				needs = hasAttrs(object.Space(key[idKeyLen]))
			}
			id := objectID(binary.BigEndian.Uint64(key[1:]))
			i, found := slices.BinarySearchFunc(owners, id, func(o owner, id objectID) int { return cmp.Compare(o.id, id) })
			if !found || owners[i].flags&needs == 0 {
				return errOrphan
			}
			return nil
		})
	}
	return last + 1, more
}

// lowestOwners returns, in order, all owners with ids from from through last.
func (a *audit) lowestOwners(from objectID) (owners []owner, last objectID) {
	last = math.MaxUint64
	sort := func() { slices.SortFunc(owners, func(x, y owner) int { return cmp.Compare(x.id, y.id) }) }
	note := func(n node) {
		if n.flags == 0 || n.id < from || n.id > last {
			return
		}
		if owners = append(owners, owner{n.id, n.flags}); len(owners) >= 2*a.window {
			sort()
			last = owners[a.window-1].id
			owners = owners[:a.window+1] // One more shows if the last id is used twice.
			if owners[a.window].id != last {
				owners = owners[:a.window]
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
