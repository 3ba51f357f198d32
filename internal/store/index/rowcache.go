package index

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"sync"
)

// rowCache keeps rows, and the absence of rows, in front of Pebble.
//
// Rows are appended to chunks of bytes and found through a map without
// pointers, so the collector has nothing to walk. Each part of the cache has a
// young and an old half: when the young one fills it becomes the old one, and a
// row that is found there is copied back.
type rowCache struct {
	seed  maphash.Seed
	parts [16]cachePart
}

type cachePart struct {
	mu         sync.Mutex
	limit      int
	young, old cacheHalf
}

type cacheHalf struct {
	places map[uint64]uint32 // By hash: chunk number, and offset in it.
	chunks [][]byte          // What was appended never changes, so values can be lent out.
}

const (
	chunkBits    = 15
	maxCachedRow = 8 << 10
	placeCost    = 24 // About the bytes of one entry in places.

	// A row is stored as two 16-bit lengths, its key and its value. These value
	// lengths stand for a row that does not exist, and for one too large to keep,
	// which must still hide its older self.
	absentRow  = 0xffff
	unknownRow = 0xfffe
)

func newRowCache(size int64) *rowCache {
	c := &rowCache{seed: maphash.MakeSeed()}
	for i := range c.parts {
		c.parts[i].limit = int(min(size/int64(2*len(c.parts)), 1<<30))
	}
	return c
}

func (c *rowCache) lock(key []byte) (*cachePart, uint64) {
	hash := maphash.Bytes(c.seed, key)
	p := &c.parts[hash%uint64(len(c.parts))]
	p.mu.Lock()
	return p, hash
}

func (c *rowCache) get(key []byte) (value []byte, ok bool) {
	p, hash := c.lock(key)
	defer p.mu.Unlock()
	// Another key with this hash in the young half may have displaced a newer
	// value than the old half has, so the search ends there.
	if place, there := p.young.places[hash]; there {
		return p.young.read(place, key)
	}
	if place, there := p.old.places[hash]; there {
		if value, ok = p.old.read(place, key); ok {
			p.add(hash, key, value)
		}
	}
	return value, ok
}

func (c *rowCache) put(key, value []byte) {
	p, hash := c.lock(key)
	defer p.mu.Unlock()
	p.add(hash, key, value)
}

func (h *cacheHalf) read(place uint32, key []byte) (value []byte, ok bool) {
	b := h.chunks[place>>chunkBits][place&(1<<chunkBits-1):]
	keyLen, n := int(binary.LittleEndian.Uint16(b)), int(binary.LittleEndian.Uint16(b[2:]))
	switch {
	case n == unknownRow || !bytes.Equal(b[4:4+keyLen], key):
		return nil, false
	case n == absentRow:
		return nil, true
	}
	return b[4+keyLen:][:n:n], true
}

func (p *cachePart) add(hash uint64, key, value []byte) {
	n := len(value)
	if len(key)+n > maxCachedRow {
		key, value, n = nil, nil, unknownRow
	} else if value == nil {
		n = absentRow
	}
	h := &p.young
	if len(h.chunks) == 0 || len(h.chunks[len(h.chunks)-1])+4+len(key)+len(value) > 1<<chunkBits {
		if h.places == nil || len(h.chunks)<<chunkBits+len(h.places)*placeCost >= p.limit {
			places := p.old.places
			if clear(places); places == nil {
				places = map[uint64]uint32{}
			}
			p.old, p.young = p.young, cacheHalf{places: places}
		}
		h.chunks = append(h.chunks, make([]byte, 0, 1<<chunkBits))
	}
	last := len(h.chunks) - 1
	b := h.chunks[last]
	h.places[hash] = uint32(last<<chunkBits | len(b))
	b = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(b, uint16(len(key))), uint16(n))
	h.chunks[last] = append(append(b, key...), value...)
}
