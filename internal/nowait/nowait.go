// Package nowait reads and writes sockets without telling Go's scheduler.
//
// An ordinary system call wakes the runtime's monitor thread, which then polls
// every 20 µs in case the call blocks. In a process that sleeps between requests
// that costs more than the call. A socket in Go's poller cannot block.
package nowait

import (
	"io"
	"net"
	"os"
	"syscall"
)

// maxCall bounds the bytes of one call, since the collector has to wait for it.
const maxCall = 1 << 20

func rawConn(sock net.Conn) syscall.RawConn {
	if conn, ok := sock.(syscall.Conn); ok && supported {
		if raw, err := conn.SyscallConn(); err == nil {
			return raw
		}
	}
	return nil
}

// reader keeps its callback and arguments, so that Read does not allocate.
type reader struct {
	sock  net.Conn
	raw   syscall.RawConn
	call  func(fd uintptr) bool
	into  []byte
	n     int
	errno syscall.Errno
}

// NewReader returns a reader, for one goroutine at a time, that acts as sock does.
func NewReader(sock net.Conn) io.Reader {
	r := &reader{sock: sock, raw: rawConn(sock)}
	if r.raw == nil {
		return sock
	}
	r.call = func(fd uintptr) bool {
		r.n, r.errno = read(fd, r.into)
		return r.errno != syscall.EAGAIN
	}
	return r
}

func (r *reader) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	r.into = p[:min(len(p), maxCall)]
	err := r.raw.Read(r.call)
	r.into = nil
	switch {
	case err != nil:
		return 0, err
	case r.errno != 0:
		local := r.sock.LocalAddr()
		return 0, &net.OpError{Op: "read", Net: local.Network(), Source: local, Addr: r.sock.RemoteAddr(), Err: os.NewSyscallError("read", r.errno)}
	case r.n == 0:
		return 0, io.EOF
	}
	return r.n, nil
}

// Writer writes what a socket takes at once. One goroutine at a time may use it.
type Writer struct {
	raw    syscall.RawConn
	call   func(fd uintptr) bool
	parts  [][]byte
	vector vector
}

// NewWriter returns a Writer for sock.
func NewWriter(sock net.Conn) *Writer {
	w := &Writer{raw: rawConn(sock)}
	w.call = func(fd uintptr) bool {
		for more := true; more && len(w.parts) > 0; {
			n, offered := w.vector.write(fd, w.parts)
			w.parts, more = consume(w.parts, n), n > 0 && n == offered
		}
		return true
	}
	return w
}

// Try writes parts as far as it can, and returns the rest, in the memory of parts.
// It tells of no error: an ordinary write of the rest will meet it again.
func (w *Writer) Try(parts [][]byte) (rest [][]byte) {
	if w.raw == nil {
		return parts
	}
	w.parts = parts
	_ = w.raw.Write(w.call)
	rest, w.parts = w.parts, nil
	return rest
}

func consume(parts [][]byte, n int) [][]byte {
	for len(parts) > 0 && n >= len(parts[0]) {
		n -= len(parts[0])
		parts = parts[1:]
	}
	if n > 0 {
		parts[0] = parts[0][n:]
	}
	return parts
}
