package osd

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shoal-storage/shoal/internal/pg"
)

// now counts suspend, which Go's monotonic clock does not. A primary that slept
// must find its lease gone.
func now() pg.Time {
	var t unix.Timespec
	// The call cannot block, so the scheduler need not hear of it.
	if _, _, errno := unix.RawSyscall(unix.SYS_CLOCK_GETTIME, unix.CLOCK_BOOTTIME, uintptr(unsafe.Pointer(&t)), 0); errno != 0 {
		panic("osd: no boot time clock: " + errno.Error())
	}
	return pg.Time(t.Nano())
}
