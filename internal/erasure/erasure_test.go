package erasure

import (
	"bytes"
	"encoding/hex"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// run is the model: what effects do to a plain object's bytes.
func run(content []byte, effects []object.Effect, data []byte) []byte {
	resize := func(n int64) { content = append(content, make([]byte, max(0, n-int64(len(content))))...)[:n] }
	for _, e := range effects {
		size := int64(len(content))
		switch e.Kind {
		case object.Write:
			if e.Len > 0 {
				resize(max(size, e.Off+e.Len))
				data = data[copy(content[e.Off:], data[:e.Len]):]
			}
		case object.Zero:
			clear(content[min(e.Off, size):min(e.Off+e.Len, size)])
		case object.Truncate, object.Remove:
			resize(e.Off)
		}
	}
	return content
}

// stored is an object's shards.
type stored struct {
	*Code
	info   object.Info
	shards [][]byte
}

func newStored(data, parity int, unit int64) *stored {
	return &stored{Code: For(rados.Erasure{Data: data, Parity: parity, Unit: unit}), shards: make([][]byte, data+parity)}
}

func (s *stored) fill(bands []Band, gone Set) (whole bool) {
	whole = true
	for i := range bands {
		b := &bands[i]
		b.Cells = make([]Cell, s.Shards())
		for shard, rows := range s.shards {
			if !(gone | b.Blank).Has(shard) {
				b.Cells[shard].Data = make([]byte, b.Len)
				copy(b.Cells[shard].Data, rows[min(b.Off, int64(len(rows))):])
			}
		}
		whole = s.Restore(b) && whole
	}
	return whole
}

func (s *stored) write(effects []object.Effect, data []byte, gone Set) (*Plan, []Share) {
	plan := s.Plan(effects, s.info)
	old := slices.Clone(plan.Needs)
	s.fill(old, gone)
	shares := plan.Encode(data, old)
	for shard, share := range shares {
		s.shards[shard] = run(s.shards[shard], share.Effects, share.Data.B)
	}
	s.info = s.info.After(effects, s.info.Version+1, 0)
	return plan, shares
}

func (s *stored) read(r object.Range, gone Set) (data []byte, bad []object.Range) {
	bands, data := s.Bands(r, s.info.Size), bytes.Repeat([]byte{'?'}, int(r.Len))
	s.fill(bands, gone)
	for i := range bands {
		bad = append(bad, s.Join(data, r.Off, &bands[i])...)
	}
	return data, object.Merge(bad, r.Len)
}

func (s *stored) sums() (sums []Summed) {
	for shard, rows := range s.shards {
		sums = append(sums, Summed{shard, Sum(rows)})
	}
	return sums
}

func someShards(r *rand.Rand, of, n int) (set Set) {
	for _, shard := range r.Perm(of)[:n] {
		set |= Only(shard)
	}
	return set
}

func randomEffects(r *rand.Rand, reach int64) (effects []object.Effect, data []byte) {
	for range 1 + r.IntN(2)*r.IntN(6) {
		e := object.Effect{Kind: object.Write, Off: r.Int64N(reach), Len: r.Int64N(1 + r.Int64N(reach))}
		switch r.IntN(12) {
		case 0:
			e = object.Effect{Kind: object.Remove}
		case 1, 2:
			e.Kind, e.Len = object.Truncate, 0
		case 3, 4, 5:
			e.Kind = object.Zero
		default:
			for range e.Len {
				data = append(data, byte(1+r.IntN(255)))
			}
		}
		effects = append(effects, e)
	}
	return effects, data
}

func TestShardsFollowThePlainObject(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		s := newStored(2+r.IntN(6), 1+r.IntN(3), []int64{1, 3, 8, 64}[r.IntN(4)])
		var want []byte
		for range 40 {
			effects, data := randomEffects(r, 4*s.Unit*int64(s.Data))
			before, was := s.info, slices.Clone(s.shards)
			for shard := range was {
				was[shard] = slices.Clone(was[shard])
			}
			_, shares := s.write(effects, data, someShards(r, s.Shards(), r.IntN(s.Parity+1)))
			want = run(want, effects, data)
			for shard, share := range shares {
				if got := before.After(share.Effects, s.info.Version, 0); got != s.info {
					t.Fatalf("seed %d: after %v shard %d is %+v, want %+v", seed, effects, shard, got, s.info)
				}
				if rest := s.shards[shard][s.Rows(s.info.Size, shard):]; bytes.Count(rest, []byte{0}) != len(rest) {
					t.Fatalf("seed %d: after %v shard %d has bytes past its rows", seed, effects, shard)
				}
				// Any other shard's entry, and the new rows that it names, give the same.
				head, tail, touched := Touched(shares[r.IntN(len(shares))].Effects)
				again := run(was[shard], head, nil)
				for _, rows := range touched {
					again = run(again, []object.Effect{{Kind: object.Write, Off: rows.Off, Len: rows.Len}}, s.shards[shard][rows.Off:])
				}
				if again = run(again, tail, nil); !bytes.Equal(again, s.shards[shard]) {
					t.Fatalf("seed %d: %v changes shard %d outside %v", seed, effects, shard, touched)
				}
			}
			off := r.Int64N(s.info.Size + 1)
			part := object.Range{Off: off, Len: r.Int64N(s.info.Size - off + 1)}
			for _, span := range []object.Range{{Len: s.info.Size}, part} {
				gone := someShards(r, s.Shards(), r.IntN(s.Parity+1))
				if got, bad := s.read(span, gone); bad != nil || !bytes.Equal(got, want[span.Off:span.End()]) {
					t.Fatalf("seed %d: after %v, %v without %b reads %x (bad: %v), want %x", seed, effects, span, gone, got, bad, want[span.Off:span.End()])
				}
			}
			if !s.Agree(s.sums()) {
				t.Fatalf("seed %d: after %v the parity is wrong", seed, effects)
			}
		}
	}
}

func put(s *stored, data []byte) []Share {
	_, shares := s.write([]object.Effect{{Kind: object.Truncate}, {Kind: object.Write, Len: int64(len(data))}}, data, 0)
	return shares
}

func TestTooFewShardsGiveDamageAndNeverWrongBytes(t *testing.T) {
	s, want := newStored(4, 2, 2), []byte("aabbccddeeffgghh")
	put(s, want)
	got, bad := s.read(object.Range{Len: 16}, Only(1)|Only(2)|Only(5))
	if !slices.Equal(bad, []object.Range{{Off: 2, Len: 4}, {Off: 10, Len: 4}}) || string(got) != "aa\x00\x00\x00\x00ddee\x00\x00\x00\x00hh" {
		t.Errorf("read %q, with %v bad", got, bad)
	}
}

func TestSmallWritesStoreAndAskLittle(t *testing.T) {
	s := newStored(4, 2, 4096)
	sizes := func(shares []Share) (n []int) {
		for _, share := range shares {
			n = append(n, len(share.Data.B))
		}
		return n
	}
	if got := sizes(put(s, make([]byte, 100))); !slices.Equal(got, []int{100, 0, 0, 0, 100, 100}) {
		t.Errorf("an object of 100 bytes stores %v", got)
	}
	if got := sizes(put(s, make([]byte, 1<<20))); slices.Max(got) != 1<<18 || slices.Min(got) != 1<<18 {
		t.Errorf("an object of 1 MiB stores %v", got)
	}
	plan, shares := s.write([]object.Effect{{Kind: object.Write, Off: 6 * 4096, Len: 4096}}, make([]byte, 4096), 0)
	if got := sizes(shares); !slices.Equal(got, []int{0, 0, 4096, 0, 4096, 4096}) || len(plan.Needs) != 1 || plan.Needs[0].Want != Only(2)|Only(4)|Only(5) {
		t.Errorf("an overwrite of one block stores %v and needs %+v", got, plan.Needs)
	}
	if bands := s.Bands(object.Range{Off: 7 * 4096, Len: 4096}, 1<<20); len(bands) != 1 || bands[0].Want != Only(3) || bands[0].Len != 4096 {
		t.Errorf("a read of one block needs %+v", bands)
	}
}

func TestDiscardingEveryBlockLeavesNoParity(t *testing.T) {
	s := newStored(3, 2, 4)
	put(s, []byte("abcdefghijkl"))
	var shares []Share
	for off := int64(0); off < 12; off += 4 {
		_, shares = s.write([]object.Effect{{Kind: object.Zero, Off: off, Len: 4}}, nil, 0)
	}
	if p := shares[4]; len(p.Data.B) > 0 || p.Effects[len(p.Effects)-1].Kind != object.Zero {
		t.Errorf("the last discard does %v to the parity", p.Effects)
	}
}

// A store frees only whole blocks, but for the one at an object's end, which is not where a shard's rows end.
func TestDiscardingTheEndClearsWholeUnits(t *testing.T) {
	for size := int64(5); size <= 30; size++ {
		for _, discard := range []object.Effect{{Kind: object.Zero, Len: size}, {Kind: object.Zero, Len: 99}, {Kind: object.Truncate, Off: 4}} {
			s := newStored(3, 2, 4)
			put(s, bytes.Repeat([]byte{1}, int(size)))
			_, shares := s.write([]object.Effect{discard}, nil, 0)
			for shard, share := range shares {
				if slices.ContainsFunc(share.Effects, func(e object.Effect) bool { return e.Kind == object.Zero && (e.Off+e.Len)%4 != 0 }) {
					t.Fatalf("%v on %d bytes does %v to shard %d", discard, size, share.Effects, shard)
				}
			}
		}
	}
}

func TestAnOpOfManyOverlappingEffects(t *testing.T) {
	s, r := newStored(4, 2, 16), rand.New(rand.NewPCG(1, 1))
	var effects []object.Effect
	var data []byte
	for i := range int64(rados.MaxSteps / 2) {
		effects = append(effects, object.Effect{Kind: object.Zero, Off: r.Int64N(1 << 16), Len: 64}, object.Effect{Kind: object.Write, Off: 2 * i, Len: 1})
		data = append(data, byte(i|1))
	}
	s.write(effects, data, 0)
	if got, _ := s.read(object.Range{Len: s.info.Size}, Only(0)|Only(3)); !bytes.Equal(got, run(nil, effects, data)) {
		t.Error("the object differs from a plain one")
	}
}

// Stored shards depend on the layout and on the library's matrix.
func TestTheCodeIsPinned(t *testing.T) {
	s := newStored(4, 2, 2)
	put(s, []byte("Shoal keeps it"))
	var got []string
	for shard, rows := range s.shards {
		got = append(got, hex.EncodeToString(rows[:s.Rows(14, shard)]))
	}
	if want := []string{"53686570", "6f617320", "6c206974", "6b65", "5714bf38", "f1a8b6b0"}; !slices.Equal(got, want) {
		t.Errorf("the shards are %q, want %q", got, want)
	}
}

func TestSumsFindTheWrongShard(t *testing.T) {
	data := make([]byte, 1<<16)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for _, parity := range []int{1, 2} {
		for shard := range 4 + parity {
			s := newStored(4, parity, 4096)
			put(s, data)
			for i := range 8192 { // Damage that repeats would escape a plain XOR.
				s.shards[shard][i] ^= 0x55
			}
			want := shard
			if parity == 1 {
				want = -1
			}
			if sums := s.sums(); s.Agree(sums) || s.Culprit(sums) != want {
				t.Errorf("4+%d with shard %d wrong: agree %v, culprit %d", parity, shard, s.Agree(sums), s.Culprit(sums))
			}
		}
	}
}

func TestPaintingAgainChangesNothing(t *testing.T) {
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 2))
		rows, want := object.Range{Off: r.Int64N(20), Len: 1 + r.Int64N(20)}, bytes.Repeat([]byte{7}, 80)
		cell := Cell{Data: slices.Clone(want[:rows.Len])}
		effects, data := randomEffects(r, 40)
		want = append(run(want, effects, data), make([]byte, 40)...)[rows.Off:rows.End()]
		for range 2 {
			if cell.Paint(rows, effects, data, nil); !bytes.Equal(cell.Data, want) || cell.Bad != nil {
				t.Fatalf("seed %d: %v leaves %+v in %v, want %v", seed, effects, cell, rows, want)
			}
		}
	}
	cell := Cell{Data: make([]byte, 8), Bad: []object.Range{{Off: 10, Len: 4}}}
	cell.Paint(object.Range{Off: 10, Len: 8}, []object.Effect{{Kind: object.Write, Off: 12, Len: 5}}, []byte("abcde"), []object.Range{{Off: 4, Len: 1}})
	if want := []object.Range{{Off: 10, Len: 2}, {Off: 16, Len: 1}}; !slices.Equal(cell.Bad, want) {
		t.Errorf("bad rows are %v, want %v", cell.Bad, want)
	}
}
