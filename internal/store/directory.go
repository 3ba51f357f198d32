package store

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// directory has the PGs in memory. Their ranges are disjoint, and a range passes
// to another PG only by a logged split or merge. That goes for vacant PGs too:
// they may own rows that wait for a purge, or deletions that wait for a checkpoint.
type directory struct {
	opening sync.Mutex // Held while vacant PGs make way.
	pgMu    sync.Mutex
	pgs     []*pg // By pool and start.
}

// PGs lists, in order, the PGs of which the store holds anything.
func (s *Store) PGs() (ids []rados.PGID) {
	for _, p := range s.allPGs() {
		if !p.vacant() {
			ids = append(ids, p.id)
		}
	}
	slices.SortFunc(ids, rados.PGID.Compare)
	return ids
}

// PG returns a PG's disk, which is empty if the store holds nothing of it. No
// other PG that PGs lists may overlap it. The disks of empty ones that do are
// consumed, as by a split or a merge.
func (s *Store) PG(id rados.PGID) object.Disk { return s.pg(id) }

func (s *Store) pg(id rados.PGID) *pg {
	if p := s.admit(id); p.id == id {
		return p
	}
	s.opening.Lock()
	defer s.opening.Unlock()
	return s.makeWay(id)
}

func (s *Store) makeWay(id rados.PGID) *pg {
	for {
		p := s.admit(id)
		if p.id == id {
			return p
		}
		require(p.vacant(), fmt.Sprintf("pg %s of %d bits overlaps pg %s of %d, which is not empty", id, id.Bits, p.id, p.id.Bits))
		if p.id.Bits < id.Bits {
			p.Split([2]object.Standing{})
			continue
		}
		lower, upper := s.makeWay(id.Halves()[0]), s.makeWay(id.Halves()[1])
		require(lower.vacant() && upper.vacant(), fmt.Sprintf("pg %s of %d bits has a half that is not empty", id, id.Bits))
		lower.Merge(upper, object.Pos{}, object.Standing{})
	}
}

func (p *pg) vacant() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state == object.State{} && p.usage == object.Usage{} && len(p.results) == 0
}

// search returns the index of the first PG that does not end before a hash. It needs pgMu.
func (d *directory) search(pool rados.PoolID, h rados.Hash) int {
	i, _ := slices.BinarySearchFunc(d.pgs, h, func(p *pg, h rados.Hash) int {
		return cmp.Or(cmp.Compare(p.id.Pool, pool), cmp.Compare(p.id.End(), h))
	})
	return i
}

// admit returns the first PG that overlaps id. If there is none, it adds an empty one.
func (s *Store) admit(id rados.PGID) *pg {
	s.pgMu.Lock()
	defer s.pgMu.Unlock()
	i := s.search(id.Pool, id.Start)
	if i == len(s.pgs) || s.pgs[i].id.Pool != id.Pool || s.pgs[i].id.Start > id.End() {
		s.pgs = slices.Insert(s.pgs, i, newPG(s, id))
	}
	return s.pgs[i]
}

// restore is pg for one that the index or the journal names.
func (s *Store) restore(id rados.PGID) (*pg, error) {
	p := s.admit(id)
	if p.id != id {
		return p, fmt.Errorf("pg %s of %d bits overlaps pg %s of %d", id, id.Bits, p.id, p.id.Bits)
	}
	return p, nil
}

// succeed puts new PGs in the place of consumed ones, whose locks are held. From
// then on the chores may use the new ones.
func (s *Store) succeed(old, made []*pg) {
	for _, p := range made {
		p.markChanged()
	}
	s.pgMu.Lock()
	defer s.pgMu.Unlock()
	i := s.search(old[0].id.Pool, old[0].id.Start)
	s.pgs = slices.Replace(s.pgs, i, i+len(old), made...)
	signal(s.purges)
}

// lockHolder locks and returns the PG that now has a hash, which some PG has had.
func (s *Store) lockHolder(pool rados.PoolID, h rados.Hash) *pg {
	for {
		s.pgMu.Lock()
		p := s.pgs[s.search(pool, h)]
		s.pgMu.Unlock()
		if p.mu.Lock(); !p.consumed {
			return p
		}
		p.mu.Unlock()
	}
}

func (s *Store) allPGs() []*pg {
	s.pgMu.Lock()
	defer s.pgMu.Unlock()
	return slices.Clone(s.pgs)
}
