package sim

import (
	"bytes"
	"flag"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shoal-storage/shoal/internal/pg"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seedCount = flag.Uint64("seeds", 0, "how many seeds to run")
	trace     = flag.Bool("trace", false, "print every event; use with -seeds 1")
)

func TestMain(m *testing.M) {
	// A run keeps so little that the default would collect all the time.
	debug.SetGCPercent(1000)
	m.Run()
}

func TestRandom(t *testing.T) { runSeeds(t, seeds(150), "TestRandom", Random, resized) }

func TestRandomCoded(t *testing.T) {
	runSeeds(t, seeds(75), "TestRandomCoded", RandomCoded, torn, pg.Reseated)
}

func TestHeavyRandom(t *testing.T) {
	if testing.Short() {
		t.Skip("more seeds of other tests")
	}
	runSeeds(t, 600, "TestRandom", Random, resized)
	runSeeds(t, 300, "TestRandomCoded", RandomCoded, torn, pg.Reseated)
}

func seeds(n uint64) uint64 {
	if testing.Short() {
		return 40
	}
	return n
}

// runSeeds also checks that the seeds reach the protocol's rare paths.
func runSeeds(t *testing.T, n uint64, replay string, run func(uint64, io.Writer) (Stats, error), paths ...pg.EventKind) {
	if *seedCount != 0 {
		n = *seedCount
	}
	var w io.Writer
	if *trace {
		w = os.Stdout
	}
	var (
		next, failures atomic.Uint64 // A long run goes on past its first few.
		mu             sync.Mutex
		total          = Stats{Events: map[pg.EventKind]int{}}
		ran            int
		wg             sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			for i := next.Add(1) - 1; i < n && failures.Load() <= n/10_000; i = next.Add(1) - 1 {
				seed := *firstSeed + i
				stats, err := run(seed, w)
				if err != nil {
					failures.Add(1)
					t.Errorf("%v\nreplay: go test ./internal/sim -run '^%s$' -seed %d -seeds 1 -trace", err, replay, seed)
				}
				mu.Lock()
				ran++
				total.Ops, total.Faults = total.Ops+stats.Ops, total.Faults+stats.Faults
				for kind, count := range stats.Events {
					total.Events[kind] += count
				}
				mu.Unlock()
			}
		})
	}
	wg.Wait()
	t.Logf("%d seeds: %d ops, %d faults, %v", ran, total.Ops, total.Faults, total.Events)
	for _, kind := range append(paths, pg.Active, pg.LeftOut, pg.Copying, pg.Learning, pg.Backfilling, pg.CaughtUp, pg.Deleted, pg.Scrubbed, pg.Repaired, pg.Trimmed,
		split, merged, moved, replaced, destroyed, recovered) {
		if n >= 40 && total.Events[kind] == 0 && !t.Failed() {
			t.Errorf("no seed reached %q", kind)
		}
	}
}

func TestSeedReplaysExactly(t *testing.T) {
	for seed := range uint64(10) {
		run := [...]func(uint64, io.Writer) (Stats, error){Random, RandomCoded}[seed%2]
		var first, second bytes.Buffer
		for _, w := range []io.Writer{&first, &second} {
			if _, err := run(seed, w); err != nil {
				t.Fatal(err)
			}
		}
		if first.Len() == 0 || !bytes.Equal(first.Bytes(), second.Bytes()) {
			t.Errorf("seed %d gave two traces, of %d and %d bytes", seed, first.Len(), second.Len())
		}
	}
}
