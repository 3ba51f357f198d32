package pgrecord

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/shoal-storage/shoal/rados"
)

// Seat says which shard of its PG's objects a copy holds. It is empty in a
// replicated pool, and for a copy that has never held any.
//
// Two PGs that merge may have dealt their shards out differently. So a seat has a
// byte for each of 2^n equal parts of the PG's range: the shard's number plus one,
// or zero for none. n is as low as it can be, so equal seats are equal strings.
type Seat string

// SeatOf returns the seat that holds one shard of every object.
func SeatOf(shard int) Seat { return Seat([]byte{byte(shard + 1)}) }

// Shard returns the shard of the object at h in pg, or -1.
func (s Seat) Shard(pg rados.PGID, h rados.Hash) int {
	if s == "" {
		return -1
	}
	return int(s[uint64(h)<<pg.Bits>>(64-bits.TrailingZeros(uint(len(s))))]) - 1
}

// part returns the byte for part i of n, which is no less than len(s).
func (s Seat) part(i, n int) byte {
	if s == "" {
		return 0
	}
	return s[i/(n/len(s))]
}

// seatOfParts returns the shortest seat that has these parts.
func seatOfParts(parts []byte) Seat {
	for len(parts) > 1 {
		fewer := make([]byte, len(parts)/2)
		for i := range fewer {
			if fewer[i] = parts[2*i]; fewer[i] != parts[2*i+1] {
				return Seat(parts)
			}
		}
		parts = fewer
	}
	return Seat(strings.Trim(string(parts), "\x00"))
}

// Half returns what is left of s in the lower (0) or upper (1) half of its PG.
func (s Seat) Half(i int) Seat {
	if n := len(s) / 2; n > 0 {
		return seatOfParts([]byte(s[i*n : (i+1)*n]))
	}
	return s
}

// Merge returns the seat of the copy that a lower and an upper half make.
func (s Seat) Merge(upper Seat) Seat {
	n := max(len(s), len(upper), 1)
	parts := make([]byte, 2*n)
	for i := range n {
		parts[i], parts[n+i] = s.part(i, n), upper.part(i, n)
	}
	return seatOfParts(parts)
}

// Fits reports whether s gives every object one of so many shards.
func (s Seat) Fits(shards int) bool {
	return bits.OnesCount(uint(len(s))) == 1 && !slices.ContainsFunc([]byte(s), func(b byte) bool { return b == 0 || int(b) > shards })
}

// String lists the shards, from the start of the PG's range.
func (s Seat) String() string {
	var names []string
	for _, b := range slices.Compact([]byte(s)) {
		names = append(names, fmt.Sprint(int(b)-1))
	}
	return strings.Join(names, "/")
}

// held returns, for each of the finest parts of seats, the shards that they hold, as bits from 1.
func held(seats []Seat) []uint64 {
	n := 1
	for _, s := range seats {
		n = max(n, len(s))
	}
	sets := make([]uint64, n)
	for _, s := range seats {
		for i := range sets {
			sets[i] |= 1 << s.part(i, n) &^ 1
		}
	}
	return sets
}

// CountShards is the number of different shards that seats hold of every object.
func CountShards(seats []Seat) int {
	least := rados.MaxPoolSize
	for _, set := range held(seats) {
		least = min(least, bits.OnesCount64(set))
	}
	return least
}

// VacantSeat returns a seat with the first shard that none of taken holds, for every
// object. It is empty if they hold all the shards of some object.
func VacantSeat(shards int, taken []Seat) Seat {
	sets := held(taken)
	parts := make([]byte, len(sets))
	for i, set := range sets {
		if parts[i] = byte(bits.TrailingZeros64(^(set | 1))); int(parts[i]) > shards {
			return ""
		}
	}
	return seatOfParts(parts)
}
