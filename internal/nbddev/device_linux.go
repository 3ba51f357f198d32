package nbddev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shoal-storage/shoal/internal/sleep"
)

// RunDir holds a lock for each device's server, and the logs of those in the background.
const RunDir = "/run/shoal"

const pollInterval = 20 * time.Millisecond

// Device is an attached device. The kernel keeps its label.
type Device struct {
	Index int
	Label string
}

// ParseIndex reads "/dev/nbd3" or "nbd3".
func ParseIndex(path string) (index int, ok bool) {
	digits, ok := strings.CutPrefix(strings.TrimPrefix(path, "/dev/"), "nbd")
	n, err := strconv.ParseUint(digits, 10, 20)
	return int(n), ok && err == nil
}

func (d Device) name() string { return "nbd" + strconv.Itoa(d.Index) }

// Path is the device's node.
func (d Device) Path() string { return "/dev/" + d.name() }

// LogPath is where a server in the background leaves its messages.
func (d Device) LogPath() string { return filepath.Join(RunDir, d.name()+".log") }

func (d Device) lockPath() string { return filepath.Join(RunDir, d.name()+".lock") }

func (d Device) readLabel() (string, error) {
	label, err := os.ReadFile(filepath.Join("/sys/block", d.name(), "backend"))
	return strings.TrimSuffix(string(label), "\n"), err
}

// List gives the attached devices that have a label, other programs' too.
func List() ([]Device, error) {
	entries, err := os.ReadDir("/sys/block")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var devices []Device
	for _, entry := range entries {
		if index, ok := ParseIndex(entry.Name()); ok {
			if label, err := (Device{Index: index}).readLabel(); err == nil {
				devices = append(devices, Device{index, label})
			}
		}
	}
	slices.SortFunc(devices, func(a, b Device) int { return cmp.Compare(a.Index, b.Index) })
	return devices, err
}

// claim makes this process the device's server for the rest of its life. With a
// POSIX lock, the kernel can tell others who that is.
func (d Device) claim(ctx context.Context) error {
	if err := os.MkdirAll(RunDir, 0o755); err != nil {
		return err
	}
	// Whoever can read the file can lock it, and so pass for the server.
	fd, err := unix.Open(d.lockPath(), unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return &fs.PathError{Op: "open", Path: d.lockPath(), Err: err}
	}
	for unix.FcntlFlock(uintptr(fd), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}) != nil {
		if err := sleep.ForCause(ctx, pollInterval); err != nil {
			return errors.Join(fmt.Errorf("%s has another server: %w", d.Path(), err), unix.Close(fd))
		}
	}
	return nil
}

// Server returns the process that serves the device, or 0. It needs root, and
// the server itself must not call it, since closing the file would drop its lock.
func (d Device) Server() (pid int, err error) {
	f, err := os.Open(d.lockPath())
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer f.Close()
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	if err := unix.FcntlFlock(f.Fd(), unix.F_GETLK, &lock); err != nil || lock.Type == unix.F_UNLCK {
		return 0, err
	}
	if lock.Pid <= 0 {
		return 0, fmt.Errorf("the server of %s is in another PID namespace; run the command there", d.Path())
	}
	return int(lock.Pid), nil
}

// StopServer asks the device's server, if it has one, to stop, and waits until it has.
func (d Device) StopServer(ctx context.Context) error {
	pid, err := d.Server()
	if pid == 0 {
		return err
	}
	_ = unix.Kill(pid, unix.SIGTERM) // It may have just ended.
	return d.awaitExit(ctx, pid)
}

func (d Device) awaitExit(ctx context.Context, pid int) error {
	for {
		if now, err := d.Server(); now != pid {
			return err
		}
		if err := sleep.ForCause(ctx, pollInterval); err != nil {
			return fmt.Errorf("process %d, which serves %s, has not stopped: %w", pid, d.Path(), err)
		}
	}
}

// ErrUnsafe means that detaching a device now could lose writes.
var ErrUnsafe = errors.New("it was not unmapped")

// Detach writes out the kernel's cache of a device that nothing uses, detaches
// it, and waits for its server to end.
func (d Device) Detach(ctx context.Context) error {
	pid, err := d.Server()
	if err != nil {
		return err
	} else if pid == 0 {
		return fmt.Errorf("%s has no server to take what is still to be written, so %w", d.Path(), ErrUnsafe)
	}
	flushed := make(chan error, 1)
	go func() { flushed <- d.flushUnused(ctx) }()
	select {
	case err = <-flushed:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		return fmt.Errorf("%s: %w, so %w", d.Path(), err, ErrUnsafe)
	}
	if err := d.disconnect(); err != nil {
		return err
	}
	return d.awaitExit(ctx, pid)
}

// ForceDetach fails the device's waiting and future I/O. The server goes first,
// or it might connect the device again.
func (d Device) ForceDetach(ctx context.Context) error {
	brief, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	if d.StopServer(brief) != nil {
		if pid, _ := d.Server(); pid != 0 {
			_ = unix.Kill(pid, unix.SIGKILL) // It may have just ended.
			if err := d.awaitExit(ctx, pid); err != nil {
				return err
			}
		}
	}
	return d.disconnect()
}

func (d Device) flushUnused(ctx context.Context) error {
	// udev opens a device for a moment after each change.
	brief, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for pid := d.opener(); pid != 0; pid = d.opener() {
		if sleep.ForCause(brief, 5*pollInterval) != nil {
			return fmt.Errorf("process %d has it open", pid)
		}
	}
	f, err := os.OpenFile(d.Path(), os.O_RDONLY|unix.O_EXCL, 0)
	if errors.Is(err, unix.EBUSY) {
		return errors.New("it is mounted, or part of another device")
	} else if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// opener finds a process that has the device, or a partition of it, open.
func (d Device) opener() (pid int) {
	fds, _ := filepath.Glob("/proc/[0-9]*/fd/*") // The pattern is sound.
	for _, fd := range fds {
		if target, _ := os.Readlink(fd); target == d.Path() || strings.HasPrefix(target, d.Path()+"p") {
			pid, _ = strconv.Atoi(strings.Split(fd, "/")[2])
			break
		}
	}
	return pid
}
