//go:build linux || darwin

package mon

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const errRefused = unix.ECONNREFUSED

func freeBytes(dir string) (uint64, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return 0, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	return fs.Bavail * uint64(fs.Bsize), nil
}

// lockStore takes the lock that Badger takes, or gives errInUse.
func lockStore(dir string) (unlock func(), err error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	unlock = func() {
		_ = unix.Flock(int(f.Fd()), unix.LOCK_UN) // A child that is being started shares the descriptor.
		_ = f.Close()
	}
	if err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
		return unlock, nil
	}
	unlock()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, errInUse
	}
	return nil, &os.PathError{Op: "flock", Path: dir, Err: err}
}
