//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// unmountLimit is how long a daemon gets to write what it holds, and to exit.
const unmountLimit = 30 * time.Second

// daemon gives the command that serves a mount at dir, in the foreground.
type daemon func(dir string) []string

func (l *lab) mountDaemon(dir string) []string {
	return append([]string{l.shoal}, l.arguments("fs", "mount", pool, dir)...)
}

func (c *ceph) mountDaemon(dir string) []string {
	return append(append([]string{"env"}, c.environment()...), "ceph-fuse", "-f", "--debug-client=0/0", dir)
}

// isolated runs an S3 client where it finds no proxy, and no keys or settings of the user's.
func (g *gateway) isolated(args ...string) []string {
	return append([]string{"env", "-i", "PATH=" + os.Getenv("PATH"), "HOME=" + g.folder(), "LC_ALL=C", "AWS_EC2_METADATA_DISABLED=true"}, args...)
}

func (g *gateway) s3fsDaemon() (daemon, error) {
	passwords := filepath.Join(g.folder(), "s3fs-key")
	return func(dir string) []string {
		return g.isolated("s3fs", bucket, dir, "-f", "-o", "url="+g.url, "-o", "use_path_request_style",
			"-o", "endpoint="+region, "-o", "sigv4", "-o", "passwd_file="+passwords, "-o", "tmpdir="+g.folder())
	}, os.WriteFile(passwords, []byte(g.keyID+":"+g.secret+"\n"), 0o600)
}

// withMount gives use a new mount, and leaves neither it nor its daemon behind.
//
// A process that waits for a FUSE daemon may outlast SIGKILL, but not the daemon's death.
// So the daemon is killed when ctx ends, and some time after the limit of use's work.
func (b *bench) withMount(ctx context.Context, serve daemon, limit time.Duration, use func(dir string) error) (err error) {
	dir, err := os.MkdirTemp(b.dir, "mount.")
	if err != nil {
		return err
	}
	life, kill := context.WithTimeout(ctx, limit+2*unmountLimit)
	defer kill()
	args := serve(dir)
	cmd := command(life, args[0], args[1:]...)
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr = &log, &log
	if err := cmd.Start(); err != nil {
		return errors.Join(err, os.Remove(dir))
	}
	var exit error
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		exit = cmd.Wait()
	}()
	defer func() {
		if detach(dir) != nil {
			kill()
		}
		defer time.AfterFunc(unmountLimit, kill).Stop()
		<-exited
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		} else if err = errors.Join(err, exit); err != nil {
			err = fmt.Errorf("%w\nThe log of %v ends:\n%s", err, cmd, tail(log.String()))
		}
		// A daemon that was still starting may have mounted since.
		err = errors.Join(err, detach(dir), os.Remove(dir))
	}()
	err = await(life, "a mount", 10*time.Millisecond, func() (bool, error) {
		select {
		case <-exited:
			return false, errors.New("the mount's daemon has exited")
		default:
			return isMounted(dir), nil
		}
	})
	if err != nil {
		kill()
		return err
	}
	return use(dir)
}

func isMounted(dir string) bool {
	var inner, outer unix.Stat_t
	return unix.Stat(dir, &inner) == nil && unix.Stat(filepath.Dir(dir), &outer) == nil && inner.Dev != outer.Dev
}

// detach unmounts dir, even if it is busy or its daemon is dead. It may be no mount at all.
func detach(dir string) error {
	if err := unix.Unmount(dir, unix.MNT_DETACH); err != nil && !errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("unmounting %s: %w", dir, err)
	}
	return nil
}
