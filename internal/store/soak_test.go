//go:build soak

package store

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/shoal-storage/shoal/rados"
)

func scale(_, full int) int { return full }

func TestSoakCrashesLeaveAPrefix(t *testing.T) { runSeeds(t, 100, 400) }

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// The collector lets the heap grow to twice what is live, so that may be half the budget.
func TestSoakMillionCopiesStayWithinTheBudget(t *testing.T) {
	const objects, bits, budget = 1_000_000, 6, 128 << 20
	opts := optionsIn(t.TempDir())
	opts.Memory = budget
	before, peak := liveHeap(), int64(0)
	f := formatAndOpen(t, opts, 1<<30)
	tiny, block := noise(1, 100), noise(2, blockSize)
	for i := range objects {
		c := wholeCopy(fmt.Sprint("object-", i), tiny)
		if i%10 == 0 {
			c = wholeCopy(c.Key.Name, block)
		}
		mustCopy(t, f.PG(rados.PGAt(1, bits, int(c.Key.Hash>>(64-bits)))), c)
		if must(t, f.WaitRoom(t.Context())); i%9973 == 0 {
			peak = max(peak, liveHeap()-before)
		}
	}
	if t.Logf("at most %d MiB were live", peak>>20); peak > budget/2 {
		t.Errorf("that is over half of %d MiB", budget>>20)
	}
	must(t, f.Close())
	report, err := Fsck(t.Context(), opts)
	if must(t, err); report.Objects != objects || len(report.Problems) > 0 {
		t.Fatalf("%+v", report)
	}
}
