//go:build unix

package nbd

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func isRefused(err error) bool { return errors.Is(err, unix.ECONNREFUSED) }

func isReset(err error) bool { return errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPIPE) }

// keepPrivate leaves no moment in which others could connect: on Linux the file
// takes the socket's mode. Other systems refuse, and rely on the chmod after bind.
func keepPrivate(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) { _ = unix.Fchmod(int(fd), 0o600) })
}

// lockFolder gives up after a second, since anyone may lock a shared folder.
func lockFolder(ctx context.Context, path string) (unlock func()) {
	dir, err := os.Open(path)
	if err != nil {
		return func() {}
	}
	for range 100 {
		if unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB) != unix.EWOULDBLOCK || ctx.Err() != nil {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return func() { _ = dir.Close() }
}
