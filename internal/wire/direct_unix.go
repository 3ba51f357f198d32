//go:build linux || darwin

package wire

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// directWriter writes to a socket without waiting for it.
type directWriter struct {
	raw   syscall.RawConn
	call  func(fd uintptr) bool // Made once, with its arguments below, so that write does not allocate.
	parts [][]byte
	n     int
}

// write returns how many bytes the socket took. An error counts as none: the
// write that waits will meet it again.
func (d *directWriter) write(sock net.Conn, parts [][]byte) int {
	if d.raw == nil {
		conn, ok := sock.(syscall.Conn)
		if !ok {
			return 0
		}
		raw, err := conn.SyscallConn()
		if err != nil {
			return 0
		}
		d.raw, d.call = raw, d.writev
	}
	d.parts, d.n = parts, 0
	_ = d.raw.Write(d.call)
	return d.n
}

func (d *directWriter) writev(fd uintptr) bool {
	if n, err := unix.Writev(int(fd), d.parts); err == nil {
		d.n = n
	}
	return true
}
