//go:build unix

package store

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"syscall"
	"testing"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

const benchBits = 5

// reportCPU reports the process's CPU time from now on, background work included.
func reportCPU(b *testing.B) (stop func()) {
	var before, after syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &before))
	b.ReportAllocs()
	b.ResetTimer()
	return func() {
		b.StopTimer()
		must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
		b.ReportMetric(float64(after.Utime.Nano()-before.Utime.Nano())/1e3/float64(b.N), "user-µs/op")
		b.ReportMetric(float64(after.Stime.Nano()-before.Stime.Nano())/1e3/float64(b.N), "sys-µs/op")
	}
}

func benchPG(k object.Key) rados.PGID { return rados.PGAt(1, benchBits, int(k.Hash>>(64-benchBits))) }

// writeRounds does what a primary does, depth writes at a time: stat, append,
// commit, apply and trim. The writes of one round are to different objects.
func writeRounds(b *testing.B, s *Store, n, depth int, data buf.Buf, target func(i int) (name string, off int64)) {
	round := make([]object.Disk, 0, depth)
	for i := 0; i < n; round = round[:0] {
		for ; len(round) < depth && i < n; i++ {
			name, off := target(i)
			k := key(name)
			d := s.PG(benchPG(k))
			_, err := d.Append(&object.Entry{
				Pos: object.Pos{Ballot: 1, Seq: d.State().Last.Seq + 1}, Key: k, Prev: d.Stat(k).Version,
				Request: object.Request{Client: 1, ID: uint64(i + 1), Lowest: uint64(i + 1 - len(round))},
				Effects: []object.Effect{writeAt(off, data.B)}, Data: data,
			}, false)
			if err != nil {
				b.Fatal(err)
			}
			round = append(round, d)
		}
		if err := s.awaitDurable(b.Context(), s.flushSoon()); err != nil {
			b.Fatal(err)
		}
		for _, d := range round {
			if state := d.State(); state.Applied != state.Last {
				if d.Apply(state.Last.Seq); state.Last.Seq-state.Tail.Seq > 1100 {
					d.Trim(state.Last.Seq - 1000)
				}
			}
		}
	}
	must(b, s.checkpointNow())
}

func numbered(i int) (string, int64) { return fmt.Sprint("benchmark_object_", i), 0 }

func BenchmarkCreate4K(b *testing.B) {
	for _, depth := range []int{1, 32} {
		b.Run(fmt.Sprint("depth=", depth), func(b *testing.B) {
			s := newFileStore(b, max(1<<30, 2*int64(b.N)*blockSize)).Store
			defer reportCPU(b)()
			writeRounds(b, s, b.N, depth, buf.Copy(noise(1, blockSize)), numbered)
		})
	}
}

func BenchmarkOverwrite4K(b *testing.B) {
	const objects, size = 64, 4 << 20
	s := newFileStore(b, 1<<30).Store
	writeRounds(b, s, objects, 4, buf.Copy(noise(1, size)), numbered)
	defer reportCPU(b)()
	writeRounds(b, s, b.N, 32, buf.Copy(noise(2, blockSize)), func(i int) (string, int64) {
		name, _ := numbered(i % objects)
		return name, rand.Int64N(size/blockSize) * blockSize
	})
}

func BenchmarkRead4K(b *testing.B) {
	const objects, depth = 12_000, 32
	for name, memory := range map[string]int64{"cached": 0, "uncached": 32 << 20} {
		b.Run(name, func(b *testing.B) {
			f := newFileStore(b, 256<<20)
			f.opts.Memory = memory
			f.reopen()
			writeRounds(b, f.Store, objects, 256, buf.Copy(noise(1, blockSize)), numbered)
			keys := make([]object.Key, objects)
			for i := range keys {
				name, _ := numbered(i)
				keys[i] = key(name)
			}
			var reads sync.WaitGroup
			done := func(err error) {
				if reads.Done(); err != nil {
					b.Error(err)
				}
			}
			dst := buf.Get(depth * blockSize)
			defer reportCPU(b)()
			for i := range b.N {
				k, slot := keys[rand.IntN(objects)], i%depth
				d := f.PG(benchPG(k))
				reads.Add(1)
				d.Read(k, object.Range{Len: d.Stat(k).Size}).Fill(dst.Slice(slot*blockSize, (slot+1)*blockSize), done)
				if slot == depth-1 || i == b.N-1 {
					reads.Wait()
				}
			}
		})
	}
}
