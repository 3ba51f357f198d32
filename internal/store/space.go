package store

import "github.com/shoal-storage/shoal/internal/store/alloc"

// claim says how far into the reserve a change may reach.
type claim uint8

const (
	claimRoom    claim = iota // Not at all.
	claimReserve              // All but the last part.
	claimAll                  // The change stores nothing new, and may be what frees space.
)

func reserveBlocks(size int64) int64 { return min(size/16, 1<<30) / blockSize }

// EmptyRoom is the Room of a new store of some size, if its index has room too.
func EmptyRoom(size int64) int64 {
	sb := superblock{Label: Label{Size: size}, ringBlocks: ringBlocksFor(size)}
	return max(0, size/blockSize-int64(sb.area().Start)-reserveBlocks(size)) * blockSize
}

// keep is the number of blocks that c must leave free.
func (s *Store) keep(c claim) int64 {
	reserve := reserveBlocks(s.sb.Size)
	return [...]int64{claimRoom: reserve, claimReserve: reserve / 3, claimAll: 0}[c]
}

// roomFor is how many bytes c may take: the worse of the device and the index's file system.
func (s *Store) roomFor(c claim) int64 {
	return max(0, min((s.free.Available()-s.keep(c))*blockSize, s.room.left(c)))
}

// Room is how many more bytes the store takes without using its reserve.
func (s *Store) Room() int64 { return s.roomFor(claimRoom) }

// Space returns the bytes that can hold data, and how many of them are taken.
// While the index's file system is full, all but the reserve counts as taken.
func (s *Store) Space() (size, used int64) {
	size, used = int64(s.sb.area().Len)*blockSize, s.free.Used()*blockSize
	if s.room.left(claimRoom) <= 0 {
		used = max(used, size-s.keep(claimRoom)*blockSize)
	}
	return size, used
}

// allocate appends n blocks to list. Blocks that wait only for a mark count as
// free, so an overwrite or a removal makes room at once.
func (s *Store) allocate(list []alloc.Extent, n int64, c claim) ([]alloc.Extent, bool) {
	if n == 0 {
		return list, true
	}
	list, ok := s.free.Allocate(list, n, s.keep(c))
	if ok || s.free.Available()-n < s.keep(c) {
		return list, ok
	}
	s.free.Reclaim(uint64(s.barrier()))
	return s.free.Allocate(list, n, s.keep(c))
}
