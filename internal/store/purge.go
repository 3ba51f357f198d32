package store

import (
	"math"
	"sort"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/extmap"
	"github.com/shoal-storage/shoal/rados"
)

// purgeWork is about how many rows and shards one purge record covers, which
// bounds how long it holds its PG.
const purgeWork = 256

// deadRange says that objects with hashes from first through last, and ids up to
// floor, were destroyed. Their rows count as absent, and there may still be some.
type deadRange struct {
	first, last rados.Hash
	floor       objectID
}

// deadRanges are in order. There are several only if PGs merged before they were purged.
type deadRanges []deadRange

// floor is the highest dead id at a hash, or zero.
func (d deadRanges) floor(h rados.Hash) objectID {
	if i := sort.Search(len(d), func(i int) bool { return d[i].last >= h }); i < len(d) && d[i].first <= h {
		return d[i].floor
	}
	return 0
}

// spares reports whether the row at k, which has the given id, is a live object's.
func (d deadRanges) spares(k object.Key, id objectID) bool { return id > d.floor(k.Hash) }

func (d deadRanges) within(id rados.PGID) (kept deadRanges) {
	for _, r := range d {
		if r.first, r.last = max(r.first, id.Start), min(r.last, id.End()); r.first <= r.last {
			kept = append(kept, r)
		}
	}
	return kept
}

func (d deadRanges) append(b []byte) []byte {
	b = codec.Uint(b, len(d))
	for _, r := range d {
		b = codec.Uint(codec.Fixed(codec.Fixed(b, r.first), r.last), r.floor)
	}
	return b
}

func readDeadRanges(r *codec.Reader) deadRanges {
	return codec.ReadList(r, math.MaxInt32, 17, func(r *codec.Reader) deadRange {
		return deadRange{rados.Hash(r.Fixed()), rados.Hash(r.Fixed()), objectID(r.Uint())}
	})
}

// purgeLoop returns the space of destroyed PGs and of attrs that no version has,
// and counts the objects of PGs that were split, a page at a time.
func (s *Store) purgeLoop() {
	for {
		var last object.Ticket
		for _, p := range s.allPGs() {
			last = max(last, p.purgeSome(), p.sweepSome(), p.countSome())
			if s.choresCtx.Err() != nil || last != 0 && s.WaitRoom(s.choresCtx) != nil {
				return
			}
		}
		if last == 0 {
			select {
			case <-s.purges:
				continue
			case <-s.choresCtx.Done():
				return
			}
		}
		if s.awaitDurable(s.choresCtx, last) != nil {
			return
		}
	}
}

// purgeSome returns zero if there is nothing to purge.
func (p *pg) purgeSome() object.Ticket {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.dead) == 0 {
		return 0
	}
	count, work := 0, int64(0)
	p.scanDead(p.purgeFrom, func(_ object.Key, n node) bool {
		count, work = count+1, work+1+n.info.Size/extmap.Size
		return work < purgeWork
	})
	return p.note(&record{kind: kindPurge, key: p.purgeFrom, count: count})
}

// purge drops the destroyed objects among count rows from a key on. There are
// none before that key, so reaching the end of the first dead range finishes it.
func (p *pg) purge(from object.Key, count int) {
	var dead []object.Key
	more := false
	p.scanDead(from, func(k object.Key, n node) bool {
		if more = count == 0; more {
			p.purgeFrom = k
		} else if count--; !p.dead.spares(k, n.id) {
			dead = append(dead, k)
		}
		return !more
	})
	for _, k := range dead {
		p.claimKey(k)
	}
	if !more {
		p.dead, p.purgeFrom = p.dead[1:], object.Key{}
	}
}

// scanDead is scanRows within the first dead range.
func (p *pg) scanDead(from object.Key, yield func(object.Key, node) bool) {
	r := p.dead[0]
	p.scanRange(appendObjectKey(nil, p.id.Pool, notBefore(from, r.first)), objectsEnd(p.id.Pool, r.last), yield)
}
