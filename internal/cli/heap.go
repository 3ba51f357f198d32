package cli

import (
	"os"
	"runtime/debug"
)

// fitCollector lets garbage use what the caches leave of an OSD's budget, and
// no more. $GOGC and $GOMEMLIMIT override it.
func fitCollector(budget int64) {
	const (
		// The program's code is resident too, but the runtime does not count it.
		code = 32 << 20
		// A limit under the live heap would have the collector run all the time.
		floor = 96 << 20
		// A small heap is collected seldom, and a large one when it nears the limit.
		percent = 400
	)
	limit := max(floor, budget-budget/16-code)
	// The runtime does not count what a huge page has beyond the part that it asked for.
	useHugePages(min(limit*3/4, 1<<30))
	limitHeap(limit)
	setGCPercent(percent)
}

// fitClient prepares the heap of a command that moves data for long.
func fitClient() {
	useHugePages(256 << 20)
	setGCPercent(400) // The heap is small, and each collection empties the buffer pools.
}

func limitHeap(bytes int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(bytes)
	}
}

func setGCPercent(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}
