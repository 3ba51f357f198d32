package nbd

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// hangUpProbe returns a test of whether a socket is dead in both directions,
// even if it still has requests to read. It is for one goroutine.
func hangUpProbe(socket net.Conn) func() bool {
	var raw syscall.RawConn
	if s, ok := socket.(syscall.Conn); ok {
		raw, _ = s.SyscallConn()
	}
	if raw == nil {
		return func() bool { return false }
	}
	fds := make([]unix.PollFd, 1)
	poll := func(fd uintptr) {
		fds[0] = unix.PollFd{Fd: int32(fd)}
		for {
			if _, err := unix.Poll(fds, 0); err != unix.EINTR {
				return
			}
		}
	}
	return func() bool { return raw.Control(poll) != nil || fds[0].Revents&unix.POLLHUP != 0 }
}
