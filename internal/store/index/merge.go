package index

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"
)

// source is a cursor in a layer's changes or in Pebble.
type source struct {
	changes *changes
	it      *pebble.Iterator
	at      row
	key     []byte // Nil at the end.
}

// seek moves to the first row from key on, or with after set, past it.
func (s *source) seek(key, hi []byte, after bool) {
	s.key = nil
	if s.it != nil {
		// Pebble's cursor is only ever asked to step past the row that it is on.
		if after && s.it.Next() || !after && s.it.SeekGE(key) {
			s.key = s.it.Key()
		}
		return
	}
	s.changes.rows.AscendRange(probe(key), probe(hi), func(r row) bool {
		if after && bytes.Equal(r.key(), key) {
			return true
		}
		s.at, s.key = r, r.key()
		return false
	})
}

func (s *source) value() []byte {
	if s.it == nil {
		return s.at.value()
	}
	if value := s.it.Value(); value != nil {
		return value
	}
	return []byte{}
}

// merge reads its sources as one, in which earlier ones hide later ones.
type merge struct {
	sources []source // Pebble is last.
	it      *pebble.Iterator
	rounds  int64
}

// steps is the work so far. Pebble passes over its deleted rows by itself.
func (m *merge) steps() int64 { return m.rounds + int64(m.it.Stats().InternalStats.PointCount) }

// run reports whether it reached hi, which must also be the bound of Pebble's cursor.
func (m *merge) run(lo, hi []byte, yield func(key, value []byte) bool) bool {
	for i := range m.sources {
		m.sources[i].seek(lo, hi, false)
	}
	for {
		m.rounds++
		first := m.first()
		// Without Pebble's rows, the others would pass for all there are.
		if first < 0 || m.it.Error() != nil {
			return true
		}
		s := &m.sources[first]
		if end := m.clearedAbove(first); end != nil {
			s.seek(end, hi, false)
			continue
		}
		key := s.key
		if value := s.value(); value != nil && !yield(key, value) {
			return false
		}
		// In this order, a key that lies in Pebble's buffer outlasts its uses.
		for i := first; i < len(m.sources); i++ {
			if s := &m.sources[i]; s.key != nil && bytes.Equal(s.key, key) {
				s.seek(key, hi, true)
			}
		}
	}
}

// first returns the newest source that is on the lowest key, or -1.
func (m *merge) first() int {
	first := -1
	for i := range m.sources {
		if key := m.sources[i].key; key != nil && (first < 0 || bytes.Compare(key, m.sources[first].key) < 0) {
			first = i
		}
	}
	return first
}

func (m *merge) clearedAbove(i int) []byte {
	for _, newer := range m.sources[:i] {
		if end := newer.changes.clearedTo(m.sources[i].key); end != nil {
			return end
		}
	}
	return nil
}
