package buf

import "syscall"

// discard gives the memory of b back at once. The collector may be long in coming.
func discard(b []byte) {
	page := syscall.Getpagesize()
	b = b[-int(address(b))&(page-1):]
	_ = syscall.Madvise(b[:len(b)&^(page-1)], syscall.MADV_DONTNEED) // If this fails, the collector will do.
}
