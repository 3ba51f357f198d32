package index

import (
	"errors"
	"hash/maphash"
	"math/bits"
	"sync"
	"sync/atomic"
)

// filter is a Bloom filter that keeps all the bits of a key in one word, so a
// test costs one cache miss.
type filter struct {
	seed  maphash.Seed
	words []atomic.Uint64
}

// keysPerWord is a filter's capacity. There, about 1% of absent keys pass.
const keysPerWord = 5

func (f *filter) place(key []byte) (word *atomic.Uint64, mask uint64) {
	h := maphash.Bytes(f.seed, key)
	i, _ := bits.Mul64(h, uint64(len(f.words)))
	return &f.words[i], 1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63) | 1<<(h>>18&63) | 1<<(h>>24&63)
}

func (f *filter) add(key []byte) (changed bool) {
	word, mask := f.place(key)
	return word.Or(mask)&mask != mask
}

// presence knows most of the keys of one kind that Pebble does not have. Making
// an object starts by looking for it, and asking each of Pebble's levels would
// be the largest cost of a small write.
//
// Deleted keys stay in a filter, so one that has filled up is built afresh in
// the background. With too many keys for its memory there is none.
type presence struct {
	kind  byte
	words int
	ready atomic.Pointer[filter]

	// mu is held from noting a batch's keys until Pebble shows them, so that a
	// new filter gets every key either from its scan or from note.
	mu       sync.Mutex
	building *filter
	added    int // Since the last build began.

	builds   sync.WaitGroup
	stopping atomic.Bool
}

func (p *presence) rulesOut(key []byte) bool {
	f := p.ready.Load()
	if f == nil || key[0] != p.kind {
		return false
	}
	word, mask := f.place(key)
	return word.Load()&mask != mask
}

// note needs mu.
func (p *presence) note(key []byte) {
	if key[0] != p.kind {
		return
	}
	if f := p.ready.Load(); f == nil || f.add(key) {
		p.added++
	}
	if p.building != nil {
		p.building.add(key)
	}
}

var errGiveUp = errors.New("the filter is not to be finished")

// rebuild needs mu.
func (p *presence) rebuild(d *DB) {
	if p.words == 0 || p.building != nil {
		return
	}
	f := &filter{seed: maphash.MakeSeed(), words: make([]atomic.Uint64, p.words)}
	p.building, p.added = f, 0
	p.builds.Go(func() {
		room := 2 * keysPerWord * p.words
		err := d.Read(func(rows Rows) error {
			return Each(rows, p.kind, func(key, _ []byte) error {
				if room--; room < 0 || p.stopping.Load() {
					return errGiveUp
				}
				f.add(key)
				return nil
			})
		})
		if err != nil {
			f = nil
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.ready.Store(f)
		p.building = nil
	})
}

// around runs commit, which notes its keys and shows them in Pebble.
func (p *presence) around(d *DB, commit func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.added > keysPerWord*p.words {
		p.rebuild(d)
	}
	return commit()
}
