// Package blockcache keeps verified data blocks in memory, by device address.
//
// It is set-associative: a block can only live in one small set, which has its
// own lock and order of use. So there is no map for the collector to walk and
// no lock that all readers share.
package blockcache

import (
	"math/bits"
	"sync"

	"github.com/shoal-storage/shoal/internal/store/device"
)

const ways = 8

// Cache is safe for concurrent use. Address zero is never cached.
type Cache struct{ sets []set }

type set struct {
	mu     sync.Mutex
	clock  uint64
	addr   [ways]uint64
	usedAt [ways]uint64
	data   [ways]*[device.BlockSize]byte // Allocated on first use.
}

// New returns a cache that grows to about size bytes.
func New(size int64) *Cache {
	return &Cache{sets: make([]set, max(1, size/(ways*device.BlockSize)))}
}

func (c *Cache) lock(addr uint64) *set {
	// Multiplying by 2^64/phi spreads runs and strides of addresses evenly.
	i, _ := bits.Mul64(addr*0x9e3779b97f4a7c15, uint64(len(c.sets)))
	s := &c.sets[i]
	s.mu.Lock()
	return s
}

func (s *set) touch(way int) {
	s.clock++
	s.usedAt[way] = s.clock
}

// Get copies a block, from byte skip on, into dst, if the cache has it.
func (c *Cache) Get(addr uint64, skip int, dst []byte) bool {
	s := c.lock(addr)
	defer s.mu.Unlock()
	for way := range ways {
		if s.addr[way] == addr {
			s.touch(way)
			copy(dst, s.data[way][skip:])
			return true
		}
	}
	return false
}

// Put copies a block into the cache.
func (c *Cache) Put(addr uint64, block []byte) {
	s := c.lock(addr)
	defer s.mu.Unlock()
	oldest := 0
	for way := range ways {
		if s.addr[way] == addr {
			return
		}
		if s.usedAt[way] < s.usedAt[oldest] {
			oldest = way
		}
	}
	if s.data[oldest] == nil {
		s.data[oldest] = new([device.BlockSize]byte)
	}
	s.addr[oldest] = addr
	s.touch(oldest)
	copy(s.data[oldest][:], block)
}

// Drop forgets n blocks from addr on. It must precede their reuse.
func (c *Cache) Drop(addr, n uint64) {
	for end := addr + n; addr < end; addr++ {
		s := c.lock(addr)
		for way := range ways {
			if s.addr[way] == addr {
				s.addr[way], s.usedAt[way] = 0, 0
			}
		}
		s.mu.Unlock()
	}
}
