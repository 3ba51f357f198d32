package osd

import (
	"runtime/debug"

	"github.com/shoal-storage/shoal/internal/conf"
)

// memoryToDivide gives the amount of which the OSD's caches and queues take their parts.
func memoryToDivide(c *conf.OSD) int64 {
	return underHeapLimit(c.Memory, debug.SetMemoryLimit(-1)) // A negative limit only reads it.
}

// underHeapLimit lowers a budget whose parts would fill the heap. With all of the
// heap live, the collector runs without pause and the process outgrows its limit.
func underHeapLimit(budget, limit int64) int64 {
	// Under load about two thirds of the budget are live. The rest of the
	// daemon, and its garbage, need this much beside them.
	const spare = 24 << 20
	if limit-spare >= budget {
		return budget
	}
	return min(budget, max(conf.MinMemory, (limit-spare)/2*3))
}
