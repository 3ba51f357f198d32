package nowait

import (
	"syscall"
	"unsafe"
)

const (
	supported = true
	// maxParts is the kernel's limit for one writev.
	maxParts = 1024
)

func read(fd uintptr, p []byte) (int, syscall.Errno) {
	for {
		n, _, errno := syscall.RawSyscall(syscall.SYS_READ, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)))
		if errno != syscall.EINTR {
			return int(n), errno
		}
	}
}

type vector []syscall.Iovec

// write offers the first of parts to the socket.
func (v *vector) write(fd uintptr, parts [][]byte) (taken, offered int) {
	list := (*v)[:0]
	for _, p := range parts[:min(len(parts), maxParts)] {
		if n := min(len(p), maxCall-offered); n > 0 {
			list = append(list, syscall.Iovec{Base: &p[0]})
			list[len(list)-1].SetLen(n)
			offered += n
		}
	}
	n, _, errno := syscall.RawSyscall(syscall.SYS_WRITEV, fd, uintptr(unsafe.Pointer(unsafe.SliceData(list))), uintptr(len(list)))
	clear(list)
	if *v = list; errno != 0 {
		return 0, offered
	}
	return int(n), offered
}
