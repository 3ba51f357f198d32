package store

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// sweepRows is how many undo rows one sweep record covers, which bounds how long
// it holds its PG.
const sweepRows = 1024

// sweep is how far a pass over a table's undo rows has come.
type sweep struct {
	again bool // A version has left since it began.
	// The last row that it has seen. The generation is zero before the first.
	name       string
	generation generation
}

func (s sweep) append(b []byte) []byte {
	return codec.Uint(codec.Bytes(codec.Bool(b, s.again), s.name), s.generation)
}

func decodeSweep(b []byte) (sweep, error) {
	r := codec.NewReader(b)
	s := sweep{again: r.Bool(), name: r.String(object.MaxBound), generation: generation(r.Uint())}
	return s, r.End()
}

// queueSweep follows a version's leaving t, which belongs to an object with hash h.
func (p *pg) queueSweep(h rados.Hash, t *table) {
	if t.undone == 0 {
		return
	}
	key, s := t.sweepKey(p.id.Pool, h), sweep{}
	if row := p.rows.Get(key); row != nil {
		var err error
		s, err = decodeSweep(row)
		s.again = p.parsed(key, err) && s.generation != 0
	}
	p.rows.Put(key, s.append(nil))
	p.sweeping = true
	signal(p.store.purges)
}

// sweepSome returns zero if there is nothing to sweep.
func (p *pg) sweepSome() object.Ticket {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.sweeping {
		return 0
	}
	return p.note(&record{kind: kindSweep})
}

// sweep takes the PG's first sweep one page further.
func (p *pg) sweep() {
	var key []byte
	var s sweep
	end := append(appendHashKey(nil, rowSweep, p.id.Pool, p.id.End()), 0xff) // No id is that high.
	p.rows.Scan(appendHashKey(nil, rowSweep, p.id.Pool, p.id.Start), end, func(k, value []byte) bool {
		var err error
		if s, err = decodeSweep(value); len(k) != sweepKeyLen {
			err = codec.ErrMalformed
		}
		if p.parsed(k, err) {
			key = slices.Clone(k)
		}
		return false
	})
	if p.sweeping = key != nil; key == nil {
		return
	}
	switch more := p.sweepPage(p.loadTable(parseTableID(key[poolKeyLen+8:])), &s); {
	case more:
		p.rows.Put(key, s.append(nil))
	case s.again:
		p.rows.Put(key, sweep{}.append(nil))
	default:
		p.rows.Put(key, nil)
	}
}

// sweepPage removes the undo rows that no clone reads, and if t has no head, the
// attr rows that they hide from every clone.
func (p *pg) sweepPage(t *table, s *sweep) (more bool) {
	var dead [][]byte
	rows := 0
	_, end := t.undoRange("", "")
	p.rows.Scan(t.undoKey(s.name, s.generation+1), end, func(key, _ []byte) bool {
		name, g, err := parseUndoKey(key)
		if more = rows == sweepRows; more || !p.parsed(key, err) {
			return false
		}
		if name != s.name {
			s.generation = 0
		}
		if !t.hasClone(s.generation, g) {
			dead = append(dead, slices.Clone(key))
		} else if t.headless && !t.hasClone(g, t.last) {
			dead = append(dead, appendAttrKey(nil, t.id, t.space, name))
		}
		rows, s.name, s.generation = rows+1, name, g
		return true
	})
	for _, key := range dead {
		p.rows.Put(key, nil)
	}
	return more
}
