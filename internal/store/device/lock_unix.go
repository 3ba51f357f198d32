//go:build unix

package device

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

func openExclusive(path string, regular bool) (*os.File, error) {
	flags := os.O_RDWR
	if !regular {
		flags |= os.O_EXCL // Linux then refuses a device that is mounted or claimed.
	}
	f, err := os.OpenFile(path, flags, 0)
	if errors.Is(err, unix.EBUSY) {
		return nil, busy(path)
	} else if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		defer f.Close() // Nothing was written.
		if errors.Is(err, unix.EWOULDBLOCK) {
			if unix.Flock(int(f.Fd()), unix.LOCK_SH|unix.LOCK_NB) == nil && unlock(f) == nil {
				return nil, &fs.PathError{Op: "open", Path: path, Err: errProbed}
			}
			return nil, busy(path)
		}
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return f, nil
}

// unlock is explicit because a child between fork and exec shares the lock.
func unlock(f *os.File) error { return unix.Flock(int(f.Fd()), unix.LOCK_UN) }
