package cli

import (
	"debug/elf"
	"os"
	"runtime/debug"
)

// fitCollector lets garbage use what the caches leave of an OSD's budget, and
// no more. $GOGC and $GOMEMLIMIT override it.
func fitCollector(budget int64) {
	// A small heap is collected seldom, and a large one when it nears the limit.
	const percent = 400
	limit := heapLimit(budget, programSize())
	// The runtime does not count what a huge page has beyond the part that it asked for.
	useHugePages(min(limit*3/4, 1<<30))
	limitHeap(limit)
	setGCPercent(percent)
}

// heapLimit leaves room for the program, which is resident too but which the runtime does not count.
func heapLimit(budget, program int64) int64 {
	// A limit under the live heap would have the collector run all the time.
	const floor = 80 << 20
	return max(floor, budget-budget/16-program)
}

// programSize gives the bytes that are mapped from the running executable. Linux
// maps the neighbours of each page that is touched, so nearly all become resident.
func programSize() int64 {
	const guess = 48 << 20
	// This name still leads to the running file after an upgrade has replaced it.
	file, err := elf.Open("/proc/self/exe")
	if err != nil {
		return guess
	}
	defer file.Close()
	var size int64
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_LOAD {
			size += int64(segment.Filesz)
		}
	}
	return size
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
