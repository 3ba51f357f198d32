package cli

import (
	"runtime"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// useHugePages asks for the next size bytes of the heap to be in huge pages, which
// many systems give only on request. They spare most page faults, and make copies
// and direct I/O cheaper. The advice stays with the addresses, so it is given for
// allocations that are then freed untouched.
func useHugePages(size int64) {
	// The runtime clears all of a piece that overlaps memory which it has used before.
	const piece = 8 << 20
	pieces := make([][]byte, size/piece)
	percent := debug.SetGCPercent(-1)
	for i := range pieces {
		pieces[i] = make([]byte, piece)
		_ = unix.Madvise(pieces[i], unix.MADV_HUGEPAGE) // It is only advice.
	}
	runtime.KeepAlive(pieces)
	debug.SetGCPercent(percent)
	debug.FreeOSMemory()
}
