package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/fs/mount"
	"github.com/shoal-storage/shoal/internal/fs/volume"
)

const (
	// mountMemory is above what a mount's buffers and requests may hold, so only garbage yields to it.
	mountMemory = 800 << 20
	// unmountGrace is how long programs have to finish with a mount that was told to stop.
	unmountGrace = 500 * time.Millisecond
)

func (a *app) mountFiles(cmd *cobra.Command, args []string, f *mountFlags) error {
	point, err := mount.NewPoint(args[1])
	if err != nil {
		return advisePoint(fmt.Errorf("cannot mount on %s: %w", display(args[1]), err), shellWord(args[1]))
	}
	return a.connected(func(c call) error { return a.serveFiles(c, point, f) })(cmd, args)
}

func advisePoint(err error, dir string) error {
	unmount, lazily := "umount ", "-l"
	if os.Geteuid() != 0 {
		unmount, lazily = "fusermount3 -u ", "-z"
	}
	switch {
	case errors.Is(err, mount.ErrDeadMount), errors.Is(err, syscall.ENOTCONN):
		return withStep(err, `Remove it with "%s", adding %s if programs still use it.`, unmount+dir, lazily)
	case errors.Is(err, mount.ErrMounted):
		return withStep(err, `Choose another folder, or free this one with "%s".`, unmount+dir)
	case errors.Is(err, mount.ErrNoFUSE):
		return withStep(err, `Load it with "modprobe fuse". A container needs the device passed in, and the right to mount.`)
	case errors.Is(err, mount.ErrFUSEDenied):
		return withStep(err, "Root can give it the usual mode of 0666, or mount with --allow-other.")
	case errors.Is(err, mount.ErrNoFusermount):
		return withStep(err, "Install the package fuse3.")
	case errors.Is(err, fs.ErrNotExist):
		return withStep(err, `Make it with "mkdir -p %s".`, dir)
	case errors.Is(err, syscall.ENOTDIR):
		return withStep(err, "Give a folder.")
	}
	return err
}

// adviseRefusal is for a mount that the kernel or fusermount would not make.
func adviseRefusal(err error, f *mountFlags) error {
	switch byHelper := strings.Contains(err.Error(), "fusermount exited"); {
	case errors.Is(err, syscall.EPERM):
		return withStep(err, "Root needs CAP_SYS_ADMIN for that, which a container lacks by default.")
	case byHelper && f.allowOther:
		return withStep(trimmedError{err}, "Without root, the folder must be yours, and --allow-other needs user_allow_other in /etc/fuse.conf.")
	case byHelper:
		return withStep(trimmedError{err}, "Without root, the folder must be yours.")
	}
	return err
}

// trimmedError drops the newline that ends go-fuse's errors.
type trimmedError struct{ error }

func (e trimmedError) Error() string { return strings.TrimSpace(e.error.Error()) }

func (a *app) serveFiles(c call, point *mount.Point, f *mountFlags) error {
	pool, err := a.filesPool(c)
	if err != nil {
		return err
	}
	if err := pool.CheckWrite(); err != nil && !f.readOnly {
		return withStep(err, `With a key that may only read, give --read-only, or "ro" in fstab.`)
	}
	stopProfiles, err := serveProfiles("")
	if err != nil {
		return err
	}
	defer stopProfiles()
	fitClient()
	limitHeap(mountMemory)
	signal.Ignore(syscall.SIGPIPE) // Whoever started the mount may read the first line and go.
	log := newLogger(slog.LevelInfo)
	m, err := mount.Start(c.ctx, pool, mount.Options{
		Options: volume.Options{
			ReadOnly: f.readOnly, UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()),
			Where: point.Path, TTL: time.Duration(f.takeover), Logger: log,
		},
		AllowOther: f.allowOther, Flags: f.options,
	})
	if err != nil {
		return adviseFiles(adviseRefusal(fmt.Errorf("cannot mount on %s: %w", display(point.Path), err), f), pool)
	}
	c.dog.pause() // --timeout is for starting and stopping. In between, an outage is waited out.
	if err := point.Claim(); err != nil {
		log.Warn("cannot read the table of mounts, so stopping will not unmount", "err", err)
	}
	_ = os.Chdir("/") // So as to keep no file system from being unmounted.
	if f.newSession {
		_, _ = syscall.Setsid() // It fails only for a process that leads its group already.
	}
	fmt.Println(display(point.Path))
	select {
	case <-m.Done():
	case <-c.ctx.Done():
	}
	return a.unmountFiles(m, point, log)
}

// unmountFiles saves every write that a program has been told was accepted.
func (a *app) unmountFiles(m *mount.Mount, point *mount.Point, log *slog.Logger) error {
	stuck := point.Detach(context.Background())
	if stuck != nil {
		stuck = fmt.Errorf("unmount %s: %w", display(point.Path), stuck)
	}
	inUse := false
	select {
	case <-m.Done():
	case <-time.After(unmountGrace):
		inUse = true
		log.Warn("the file system is still in use; saving what was written, after which calls on it fail", "dir", point.Path)
	}
	ctx, cancel := context.WithTimeout(context.Background(), a.timeout)
	defer cancel()
	var lost error
	if inUse {
		lost = m.SaveOpenFiles(ctx)
	}
	if lost = errors.Join(lost, m.Close(ctx)); lost == nil {
		return stuck
	}
	if errors.Is(lost, context.DeadlineExceeded) {
		lost = fmt.Errorf("the cluster did not take them within %v", a.timeout)
	}
	return errors.Join(stuck, withStep(fmt.Errorf("writes to %s may be lost: %w", display(point.Path), lost),
		"All that was closed or synced is safe. Check the files that were open for writing."))
}
