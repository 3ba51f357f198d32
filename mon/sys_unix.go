//go:build linux || darwin

package mon

import (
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
