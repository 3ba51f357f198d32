package store

import (
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/extmap"
)

// purgeWork is about how many rows and shards one purge record covers, which
// bounds how long it holds its PG.
const purgeWork = 256

// purgeLoop returns the space of destroyed PGs and of attrs that no version has, a page at a time.
func (s *Store) purgeLoop() {
	for {
		var last object.Ticket
		for _, p := range s.allPGs() {
			last = max(last, p.purgeSome(), p.sweepSome())
		}
		if last == 0 {
			select {
			case <-s.purges:
				continue
			case <-s.choresCtx.Done():
				return
			}
		}
		if s.choresCtx.Err() != nil || s.awaitDurable(s.choresCtx, last) != nil || s.WaitRoom(s.choresCtx) != nil {
			return
		}
	}
}

// purgeSome returns zero if there is nothing to purge.
func (p *pg) purgeSome() object.Ticket {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.purging {
		return 0
	}
	count, work := 0, int64(0)
	p.scanRows(p.purgeFrom, func(_ object.Key, n node) bool {
		count, work = count+1, work+1+n.info.Size/extmap.Size
		return work < purgeWork
	})
	return p.note(&record{kind: kindPurge, key: p.purgeFrom, count: count})
}

// purge drops the destroyed objects among count rows from a key on. There are
// none before that key, so reaching the PG's end finishes the job.
func (p *pg) purge(from object.Key, count int) {
	var dead []object.Key
	more := false
	p.scanRows(from, func(k object.Key, n node) bool {
		if more = count == 0; more {
			p.purgeFrom = k
		} else if count--; n.id <= p.floor {
			dead = append(dead, k)
		}
		return !more
	})
	for _, k := range dead {
		p.claimKey(k)
	}
	p.purging = more
}
