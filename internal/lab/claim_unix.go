//go:build unix

package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A daemon's process holds record locks on single bytes of claimFile in its
// folder. The kernel names their holder and drops them when it dies, so unlike
// a pid file they cannot be stale or point at a stranger.
const (
	aliveByte   = 0
	servingByte = 1
)

// Claim marks a daemon's folder as belonging to this process.
type Claim struct{ fd int }

// ClaimDir claims a daemon's folder for the rest of this process's life, so that
// whoever sees the claim gone also finds the daemon's last words in its log.
func ClaimDir(dir string) (*Claim, error) {
	path := filepath.Join(dir, claimFile)
	// Not an os.File, which the collector would close.
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	c := &Claim{fd}
	if err := c.set(aliveByte, unix.F_WRLCK); err != nil {
		_ = unix.Close(fd)
		if pid, _, _ := claimant(dir); pid != 0 {
			return nil, fmt.Errorf("%s is in use by process %d; stop that first", dir, pid)
		}
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return c, nil
}

// Serving tells a lab that the daemon has started, and where it listens. An OSD
// that waits to be rebuilt gives no address.
func (c *Claim) Serving(addr string) error {
	// Written in place and padded: closing another handle on the file would drop the locks.
	if _, err := unix.Pwrite(c.fd, fmt.Appendf(nil, "%-63s\n", addr), 0); err != nil {
		return err
	}
	return c.set(servingByte, unix.F_WRLCK)
}

// Closing tells a lab that the daemon is about to exit.
func (c *Claim) Closing() error { return c.set(servingByte, unix.F_UNLCK) }

func (c *Claim) set(offset int64, kind int16) error {
	return unix.FcntlFlock(uintptr(c.fd), unix.F_SETLK, &unix.Flock_t{Type: kind, Start: offset, Len: 1})
}

func holder(f *os.File, offset int64) (pid int, err error) {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1}
	if err := unix.FcntlFlock(f.Fd(), unix.F_GETLK, &lock); err != nil {
		return 0, fmt.Errorf("examine %s: %w", f.Name(), err)
	}
	switch {
	case lock.Type == unix.F_UNLCK:
		return 0, nil
	case lock.Pid <= 0: // Signalling such a number would hit a whole group.
		return 0, fmt.Errorf("%s is held by a process in another container or on another machine; run the command there", f.Name())
	}
	return int(lock.Pid), nil
}

// claimant returns the process that has claimed dir, or 0.
func claimant(dir string) (pid int, serving bool, err error) {
	f, err := os.Open(filepath.Join(dir, claimFile))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, false, nil
	} else if err != nil {
		return 0, false, err
	}
	defer f.Close()
	if pid, err = holder(f, servingByte); pid != 0 || err != nil {
		return pid, pid != 0, err
	}
	pid, err = holder(f, aliveByte)
	return pid, false, err
}
