package store

import (
	"errors"
	"fmt"
	"slices"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/extmap"
	"github.com/shoal-storage/shoal/rados"
)

// family is what the versions of the name at hand have shown so far.
type family struct {
	name objectName // Of its head.
	// readers has the generations that each shared table is read at, and zero for a head.
	readers map[tableID][]generation
}

// version returns the row at k. It is zero if there is none that can be decoded.
func (a *audit) version(pool rados.PoolID, k object.Key) node {
	n, err := decodeNode(a.rows.Get(appendObjectKey(nil, pool, k)))
	if err != nil {
		return node{}
	}
	return n
}

// table returns the table that n has in a space. One that cannot be decoded has no clones.
func (a *audit) table(n *node, space object.Space) *table {
	if n.views[space].table == 0 {
		return &table{tableID: n.tableID(space)}
	}
	return a.tableAt(n.tableID(space))
}

func (a *audit) tableAt(id tableID) *table {
	t, err := decodeTable(a.rows.Get(id.key(rowTable)))
	if err != nil {
		t = &table{}
	}
	t.tableID = id
	return t
}

// precedes reports whether the version x of a family is older than y.
func precedes(x, y rados.SnapID) bool { return x != 0 && (y == 0 || x < y) }

// kin checks what n says of other rows.
func (a *audit) kin(name objectName, n *node, floor objectID) {
	pool, k := name.pg.Pool, name.key
	if head := (objectName{pg: name.pg, key: k.Head()}); head != a.family.name {
		a.endFamily()
		a.family.name = head
	}
	for s, l := range n.links {
		if !l.set {
			continue
		}
		other := a.version(pool, k.At(l.snap))
		if other.links[side(s).opposite()] != linkTo(k) || precedes(l.snap, k.Snap) != (side(s) == older) ||
			l.snap == k.Snap || (other.id > floor) != (n.id > floor) {
			a.add(name, fmt.Errorf("its link to version %d is broken", l.snap))
		}
	}
	if (k.Snap == 0) != (n.pin == 0) {
		a.add(name, fmt.Errorf("it cannot have pin %d", n.pin))
	} else if k.Snap != 0 && (a.rows.Get(cloneKey(pool, k)) == nil || a.rows.Get(pinKey(pool, n.pin, k)) == nil) {
		a.add(name, errors.New("a list of clones lacks it"))
	}
	for space := range n.spaces {
		t, g := a.table(n, space), n.views[space].generation
		if t.id > a.lastID {
			a.add(name, fmt.Errorf("the id %d of its attrs will be used twice", t.id))
		}
		if t.shared() || g != 0 {
			if a.family.readers == nil {
				a.family.readers = map[tableID][]generation{}
			}
			a.family.readers[t.tableID] = append(a.family.readers[t.tableID], g)
		}
	}
}

// endFamily checks that each table lists just the versions that read it.
func (a *audit) endFamily() {
	for id, readers := range a.family.readers {
		t := a.tableAt(id)
		listed := t.clones
		if !t.headless {
			listed = slices.Insert(listed, 0, 0)
		}
		if !slices.Equal(readers, listed) {
			a.add(a.family.name, fmt.Errorf("its versions do not match those that its attr table %d lists", id.id))
		}
	}
	a.family = family{}
}

// inherited reports which blocks of a.shard, which is one of n's, an older version has too.
func (a *audit) inherited(name objectName, n *node, number int) (has [extmap.Blocks]bool) {
	for k, l := name.key, n.links[older]; l.set && precedes(l.snap, k.Snap); {
		k = k.At(l.snap)
		other := a.version(name.pg.Pool, k)
		var row []byte
		if other.flags&spread != 0 {
			row = a.rows.Get(appendShardKey(nil, other.id, number))
		} else if number == 0 {
			row = other.inline
		}
		if a.other.Decode(row) == nil { // Or else it is reported as that version's.
			for i, b := range a.shard.Blocks {
				has[i] = has[i] || b.Stored() && b == a.other.Blocks[i]
			}
		}
		if l = other.links[older]; !other.patched {
			break
		}
	}
	return has
}

func (a *audit) cloneRow(key, value []byte) error {
	pool, k, err := parseCloneKey(key)
	if err != nil {
		return err
	}
	return checkListing(value, k, a.version(pool, k))
}

func (a *audit) pinRow(key, value []byte) error {
	pool, pin, k, err := parsePinKey(key)
	if err != nil {
		return err
	}
	n := a.version(pool, k)
	if n.pin != pin {
		return errOrphan
	}
	return checkListing(value, k, n)
}

func checkListing(row []byte, k object.Key, n node) error {
	id, err := decodeListing(row)
	if err == nil && (k.Snap == 0 || n.id == 0 || n.id != id) {
		return errOrphan
	}
	return err
}

func (a *audit) sweepRow(key, value []byte) error {
	if len(key) != sweepKeyLen {
		return errOrphan
	}
	at, _, err := parsePGKey(key[:pgKeyLen]) // It starts like a PG's, with a pool and a hash.
	if _, c := a.pgOf(at.Pool, at.Start); err != nil || c == nil || !c.sweeping || !a.tableAt(parseTableID(key[poolKeyLen+8:])).shared() {
		return errOrphan
	}
	_, err = decodeSweep(value)
	return err
}

// checkOwnedRow checks the form of a row that has its owner.
func checkOwnedRow(key, value []byte) (err error) {
	if key[0] == rowUndo {
		if _, _, err = parseUndoKey(key); err == nil {
			_, err = decodeUndo(value)
		}
	}
	return err
}
