package buf

import (
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSumsAreThoseOfTheBytesHoweverMuchIsSealed(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	r := rand.New(random)
	place := func(n int) int { return min(n, r.IntN(n/Align+2)*Align+r.IntN(2)*r.IntN(Align)) }
	for range 2000 { // Most buffers come from the pool, with the sums of their last use.
		b := Get(1 + r.IntN(5*Align))
		_, _ = random.Read(b.B)
		for range r.IntN(3) {
			to := place(len(b.B))
			if part := b.Slice(r.IntN(2)*place(to), to); r.IntN(2) == 0 {
				part.Seal()
			} else {
				part.SealWith(Buf{B: part.B}.AppendSums(nil))
			}
		}
		to := place(len(b.B))
		part, want := b.Slice(place(to), to), []uint32{7}
		for block := range slices.Chunk(part.B, Align) {
			want = append(want, crc32.Checksum(block, crc32.MakeTable(crc32.Castagnoli)))
		}
		if got := part.AppendSums([]uint32{7}); !slices.Equal(got, want) {
			t.Fatalf("%d of %d bytes have the sums %x, want %x", len(part.B), len(b.B), got, want)
		}
		b.Release()
	}
}

// Memory that goes bad after the seal must fail the next check, not get new sums.
func TestSealedSumsAreKept(t *testing.T) {
	b := Copy(make([]byte, 2*Align))
	want := b.AppendSums(nil)
	b.Seal()
	b.B[Align] = 1
	if got := b.Slice(Align, 2*Align).AppendSums(nil); got[0] != want[1] {
		t.Errorf("the sum went from %x to %x", want[1], got[0])
	}
}
