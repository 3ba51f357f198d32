//go:build linux || darwin || freebsd

package rbd

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// seekData returns where a file's next data starts, from off on, or end if there is none.
func seekData(f io.Seeker, off, end int64) int64 {
	next, err := f.Seek(off, unix.SEEK_DATA)
	switch {
	case errors.Is(err, unix.ENXIO):
		return end
	case err != nil: // This file system does not tell, so the zeros are read.
		return off
	}
	return max(off, next)
}
