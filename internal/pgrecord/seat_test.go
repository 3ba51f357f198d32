package pgrecord

import (
	"math/rand/v2"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/rados"
)

func TestSeatsKeepEveryObjectsShardThroughMergesAndSplits(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		pool := clustermap.Pool{ID: 1, PGBits: uint8(r.IntN(5))}
		var shards []int
		var seats []Seat
		for range pool.PGs() {
			shard := r.IntN(1 + r.IntN(3))
			shards, seats = append(shards, shard), append(seats, SeatOf(shard))
		}
		for len(seats) > 1 {
			for i := range len(seats) / 2 {
				lower, upper := seats[2*i], seats[2*i+1]
				if seats[i] = lower.Merge(upper); seats[i].Half(0) != lower || seats[i].Half(1) != upper || lower == upper && len(lower) == 1 && seats[i] != lower {
					t.Fatalf("%q and %q make %q", lower, upper, seats[i])
				}
			}
			seats = seats[:len(seats)/2]
		}
		for range 20 {
			h := rados.Hash(r.Uint64())
			if got, want := seats[0].Shard(rados.PGID{Pool: 1}, h), shards[pool.PGOf(h).Index()]; got != want || !seats[0].Fits(3) {
				t.Fatalf("%q gives hash %x shard %d, want %d", seats[0], h, got, want)
			}
		}
	}
}

func TestShardsAreCountedWhereThereAreFewest(t *testing.T) {
	a, b, c := SeatOf(0).Merge(SeatOf(1)), SeatOf(1).Merge(SeatOf(2)), SeatOf(2)
	if got := [...]int{CountShards(nil), CountShards([]Seat{a, a}), CountShards([]Seat{a, b}), CountShards([]Seat{a, b, c})}; got != [...]int{0, 1, 2, 2} {
		t.Errorf("counted %v", got)
	}
	vacant := VacantSeat(3, []Seat{a, b})
	if vacant != SeatOf(2).Merge(SeatOf(0)) || VacantSeat(3, []Seat{a, b, vacant}) != "" {
		t.Errorf("the vacant seat is %v", vacant)
	}
	if half := SeatOf(1).Merge(""); half.Fits(3) || half.Half(1) != "" || SeatOf(3).Fits(3) || Seat("").Fits(3) {
		t.Error("a seat without a shard for every object fits")
	}
}
