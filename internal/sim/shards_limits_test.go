package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

func TestRebuildReadsEachPendingEntryOnce(t *testing.T) {
	s := newCodedStage(t, 4, 2, 0, 2)
	const writes, rows = 100, 16
	listen[*pg.Ack](s.stage, false, nil)
	var last string
	for i := range writes {
		last = strings.Repeat(fmt.Sprintf("%04d", i), rows)
		s.client.start(named("x", WriteAt(0, last)))
	}
	s.until("all have the entries", func() bool {
		return !slices.ContainsFunc(s.shard, func(o *OSD) bool {
			return o.Disk(0).State().Last.Seq < writes || o.Journal.Durable() < o.Journal.Last()
		})
	})
	s.kill(s.shard[0])
	s.kill(s.shard[1])
	s.Net.Filter = nil
	s.out(s.shard[0], s.shard[1])
	s.until("the PG is clean", s.Clean)
	// A load has the rows that each entry leaves, and the entries' own.
	if got := string(s.peek("x", Get()).Data.B); got != last || s.largestLoad != 2*writes*rows {
		t.Errorf("it reads %q, and an OSD has loaded %d bytes at once", got, s.largestLoad)
	}
}

// named is for an op outside the history.
func named(name string, op osdproto.Op) osdproto.Op {
	op.Key = object.NewKey("", name)
	return op
}

// A member that cannot store an entry blocks all behind it, so parity must not use the reserve up.
func TestDiscardOnAFullDiskIsRefusedIfItsParityMayFillTheReserve(t *testing.T) {
	e := rados.Erasure{Data: 2, Parity: 1, Unit: 2}
	s := &codedStage{stage: stageOf(t, Options{OSDs: 3, Pool: monproto.CreatePool{Erasure: e, PGs: 1}, Tune: func(c *pg.Config) { c.PageBytes = 64 * 8 }})}
	s.peek("x", Put(strings.Repeat(stripes, 10)))
	for _, o := range s.OSDs {
		o.Journal.Room = 0
	}
	s.Run(2 * time.Second)
	discard := func(want rados.Code, n int64, offs ...int64) {
		t.Helper()
		op := Write("")
		for _, off := range offs {
			op.Effects = append(op.Effects, object.Effect{Kind: object.Zero, Off: off, Len: n})
		}
		if got := s.await(s.client.start(named("x", op))).Reply.Code; got != want {
			t.Errorf("discarding %d bytes at %v gave %v, want %v", n, offs, got, want)
		}
	}
	discard(rados.OK, 2, 0)
	discard(rados.NoSpace, 2, 4, 8, 12, 16, 20)
	s.Mon.Snapshot(0)
	s.Run(time.Second)
	discard(rados.OK, 4, 40)
	discard(rados.NoSpace, 2, 44) // The clone keeps the old parity.
	discard(rados.OK, 8, 48, 60, 72)
}

func TestOpMayHaveAsManyKeysAsInAnyPool(t *testing.T) {
	s := newCodedStage(t, 2, 1, 0, 0)
	effects := slices.Repeat([]object.Effect{{Kind: object.SetAttr, Space: object.Omap, Key: "k"}}, rados.MaxSteps)
	s.peek("x", Write("", effects...))
}

func TestSparseReadIsJudgedByWhatItReturns(t *testing.T) {
	s := newCodedStage(t, 2, 1, 0, 0)
	s.peek("x", Write("ab", object.Effect{Kind: object.Write, Len: 2}, object.Effect{Kind: object.Truncate, Off: 64 << 10}))
	q := osdproto.Query{Kind: osdproto.GetSparse, Range: object.Range{Len: 64 << 10}}
	const n = 8*rados.MaxObject/(64<<10) + 1
	if got := s.peek("x", osdproto.Op{Kind: osdproto.Read, Queries: slices.Repeat([]osdproto.Query{q}, n)}).Data.B; string(got) != strings.Repeat("ab", n) {
		t.Errorf("it gave %d bytes", len(got))
	}
}

// The random runs read only whole objects, and their ops have few effects.
func TestRangesAfterOpsOfManyEffects(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			s := newCodedStage(t, 4, 2, 4, 2)
			var want []byte
			var calls []*Call
			write := func() {
				op := Write("", object.Effect{Kind: object.Create})
				for range 1 + r.IntN(60) {
					off, n := r.IntN(600), 1+r.IntN(12)
					e := object.Effect{Kind: pick(r, object.Write, object.Write, object.Zero), Off: int64(off), Len: int64(n)}
					switch {
					case r.IntN(100) == 0:
						e = object.Effect{Kind: object.Truncate, Off: e.Off}
						want = append(want, make([]byte, off)...)[:off]
					case e.Kind == object.Zero:
						clear(want[min(off, len(want)):min(off+n, len(want))])
					default:
						data := slices.Repeat([]byte{byte('a' + r.IntN(26))}, n)
						want, op.Data.B = append(want, make([]byte, max(0, off+n-len(want)))...), append(op.Data.B, data...)
						copy(want[off:], data)
					}
					op.Effects = append(op.Effects, e)
				}
				calls = append(calls, s.client.start(named("x", op)))
			}
			check := func() {
				t.Helper()
				span := object.Range{Off: r.Int64N(300), Len: r.Int64N(400)}
				reply := s.peek("x", osdproto.Op{Kind: osdproto.Read, Queries: []osdproto.Query{{Kind: osdproto.GetData, Range: span}, {Kind: osdproto.GetSparse, Range: span}}})
				span = span.Within(object.Range{Len: int64(len(want))})
				plain, rest, sparse := reply.Data.B[:span.Len], reply.Data.B[span.Len:], make([]byte, span.Len)
				for _, x := range reply.Answers[1].Extents {
					rest = rest[copy(sparse[x.Off-span.Off:], rest[:x.Len]):]
				}
				if right := want[min(span.Off, int64(len(want))):][:span.Len]; !slices.Equal(plain, right) || !slices.Equal(sparse, right) {
					t.Fatalf("%v reads %q, and sparsely %q; want %q", span, plain, sparse, right)
				}
			}
			for _, shard := range r.Perm(6)[:2] {
				write()
				check()
				s.Mon.Snapshot(0)
				write()
				write()
				s.Run(time.Duration(r.IntN(12)) * ms)
				s.kill(s.shard[shard])
				check()
				write()
				check()
			}
			for _, o := range s.shard {
				if !o.Running() {
					s.Mon.Lose(o.ID)
					s.out(o)
				}
			}
			write()
			s.until("the PG is clean", s.Clean)
			check()
			for _, call := range calls {
				if call.Reply.Code != rados.OK {
					t.Errorf("a write gave %v", call.Reply.Code)
				}
			}
		})
	}
}
