package store

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// damages are the ways in which blocks of the first shard of "a" go bad.
var damages = map[string]func(r *rig, block int){
	"rot": func(r *rig, block int) { r.dev.Rot(r.blockOffset("a", block) + 9) },
	"EIO": func(r *rig, block int) { r.dev.Spoil(r.blockOffset("a", block)) },
	"lost": func(r *rig, block int) {
		r.delta("a", nil, object.Effect{Kind: object.Lost, Off: int64(block)*blockSize + 5, Len: 1})
	},
}

func eachDamage(t *testing.T, test func(t *testing.T, r *rig, spoil func(blocks ...int))) {
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 8<<20)
			test(t, r, func(blocks ...int) {
				settle(t, r.Store)
				for _, block := range blocks {
					damage(r, block)
				}
			})
			must(t, r.Check())
		})
	}
}

func (r *rig) blockOffset(name string, block int) int64 {
	return int64(r.firstShard(name).Blocks[block].Addr) * blockSize
}

// delta runs effects on an object and keeps its Info, as a repair does.
func (r *rig) delta(name string, data []byte, effects ...object.Effect) {
	d := r.PG(wholePool)
	mustCopy(r, d, &object.Copy{Key: key(name), Mode: object.CopyDelta, Effects: effects, Data: buf.Buf{B: data}, Info: d.Stat(key(name))})
	settle(r, r.Store)
}

func span(from, to int64) object.Range { return object.Range{Off: from, Len: to - from} }

// expectBad holds data to want outside the bad ranges, and to zeros within them.
func expectBad(t *testing.T, data object.Data, want []byte, bad ...object.Range) {
	t.Helper()
	got, err := fill(data, int64(len(want)))
	var ranges []object.Range
	if found, ok := errors.AsType[*object.BadBlocks](err); ok && errors.Is(err, rados.Corrupt) {
		ranges = found.Ranges
	} else {
		must(t, err)
	}
	want = bytes.Clone(want)
	for _, r := range bad {
		clear(want[r.Off:r.End()])
	}
	if !slices.Equal(ranges, bad) || !bytes.Equal(got, want) {
		t.Fatalf("bad ranges %v, want %v; the other bytes are right: %t", ranges, bad, bytes.Equal(got, want))
	}
}

func TestReadReportsEveryBadBlock(t *testing.T) {
	eachDamage(t, func(t *testing.T, r *rig, spoil func(...int)) {
		const size = 40*blockSize + 2000
		want := noise(1, size)
		put(t, r.Store, "a", want)
		spoil(1, 2, 30, 40)
		read := func(from, to int64, bad ...object.Range) {
			t.Helper()
			// The second read would find a block that was cached unchecked.
			for range 2 {
				expectBad(t, r.PG(wholePool).Read(key("a"), span(from, to)), want[from:to], bad...)
			}
		}
		for range 2 {
			read(0, size, span(blockSize, 3*blockSize), span(30*blockSize, 31*blockSize), span(40*blockSize, size))
			read(100, 2*blockSize+1, span(blockSize-100, 2*blockSize-99))
			read(3*blockSize-1, 5*blockSize, span(0, 1))
			read(3*blockSize, 30*blockSize)
			r.crash()
		}
	})
}

func TestPendingDataReportsBadBlocks(t *testing.T) {
	r := newRig(t, 8<<20)
	d, data := r.PG(wholePool), noise(1, 3*blockSize)
	mustAppend(t, d, nextEntry(d, "a", data, writeAt(blockSize-100, data)))
	settle(t, r.Store)
	r.dev.Spoil(int64(r.pg(wholePool).pending[0].extents[0].Start+1) * blockSize)
	// The replay meets the block too, and must not take its group for torn.
	r.crash()
	expectBad(t, r.PG(wholePool).PendingData(1), data, span(100+blockSize, 100+2*blockSize))
}

func TestRereadGoesPastTheCache(t *testing.T) {
	r := newRig(t, 8<<20)
	d, want, first, second := r.PG(wholePool), noise(1, 2*blockSize), span(0, blockSize), span(blockSize, 2*blockSize)
	put(t, r.Store, "a", want)
	expectBad(t, d.Read(key("a"), first), want[:blockSize])
	expectBad(t, d.Reread(key("a"), second), want[blockSize:])
	damages["rot"](r, 0)
	damages["rot"](r, 1)
	expectBad(t, d.Read(key("a"), first), want[:blockSize])
	expectBad(t, d.Reread(key("a"), first), want[:blockSize], first)
	expectBad(t, d.Read(key("a"), second), want[blockSize:], first)
}

func TestRepairReplacesBadBlocks(t *testing.T) {
	eachDamage(t, func(t *testing.T, r *rig, spoil func(...int)) {
		for _, tail := range []int64{100, 3000} {
			size := 3*blockSize + tail
			want := noise(1, 4*blockSize)
			put(t, r.Store, "a", want)
			change(t, r.Store, "a", want[blockSize+7:][:20], writeAt(blockSize+7, make([]byte, 20)), object.Effect{Kind: object.Truncate, Off: size})
			spoil(1, 3)
			want = want[:size]
			r.delta("a", slices.Concat(want[blockSize:2*blockSize], want[3*blockSize:]),
				writeAt(blockSize, want[:blockSize]), writeAt(3*blockSize, want[:tail]))
			r.crash()
			expect(t, r.Store, "a", want)
			// Growth would bring back a bad block that had only been covered.
			change(t, r.Store, "a", nil, object.Effect{Kind: object.Truncate, Off: 5 * blockSize})
			expect(t, r.Store, "a", slices.Concat(want, make([]byte, 5*blockSize-size)))
		}
	})
}

func TestLostBytesAreNotAHole(t *testing.T) {
	r := newRig(t, 8<<20)
	d, c := r.PG(wholePool), wholeCopy("a", []byte("tiny"))
	c.Effects = append(c.Effects, object.Effect{Kind: object.Lost, Len: 4})
	mustCopy(t, d, c)
	settle(t, r.Store)
	expectBad(t, d.Read(key("a"), span(0, 4)), make([]byte, 4), span(0, 4))
	if got := d.Extents(key("a"), span(0, 4)); !slices.Equal(got, []object.Range{span(0, 4)}) || usedBytes(r.Store) != 0 {
		t.Fatalf("extents %v in %d bytes", got, usedBytes(r.Store))
	}
	change(t, r.Store, "a", []byte("ne"), writeAt(0, []byte("ne")))
	expectBad(t, d.Read(key("a"), span(0, 2)), []byte("ne"))
	expectBad(t, d.Read(key("a"), span(0, 4)), make([]byte, 4), span(0, 4))
	change(t, r.Store, "a", nil, object.Effect{Kind: object.Zero, Off: 2, Len: 2})
	expect(t, r.Store, "a", []byte("ne\x00\x00"))
	must(t, r.Check())
}

func TestMergeGoesRoundABadBlock(t *testing.T) {
	eachDamage(t, func(t *testing.T, r *rig, spoil func(...int)) {
		r.stopChores()
		r.chores.Wait()
		want := noise(1, 3*blockSize)
		put(t, r.Store, "a", want)
		spoil(1)
		copy(want[blockSize-2000:], noise(2, 4000))
		change(t, r.Store, "a", noise(2, 4000), writeAt(blockSize-2000, noise(2, 4000)))
		r.choresCtx = t.Context()
		for rounds := 0; r.merges.backlog() > 0; rounds++ {
			if must(t, r.merge(r.merges.take())); rounds > 2 {
				t.Fatal("the shard is merged again and again")
			}
		}
		if left := r.firstShard("a").Fragments; len(left) != 1 || left[0].Off != blockSize || r.merges.bytes.Load() != 0 {
			t.Fatalf("%d fragments are left, and %d bytes hold writers back", len(left), r.merges.bytes.Load())
		}
		r.crash()
		expectBad(t, r.PG(wholePool).Read(key("a"), span(0, 3*blockSize)), want, span(blockSize, 2*blockSize))
	})
}

func TestStalledFollowsAStuckFlush(t *testing.T) {
	r := newRig(t, 8<<20)
	r.PG(wholePool)
	entered, verdict := r.stallFlushes()
	r.inOneGroup(entered, verdict, func() {
		first := r.Stalled()
		eventually(t, "the stall grows", func() bool { return r.Stalled() > first+time.Millisecond })
		r.dev.SetHook(nil)
	})
	eventually(t, "the stall ends", func() bool { return r.Stalled() == 0 })
}
