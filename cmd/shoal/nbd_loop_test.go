//go:build (system || soak) && linux

package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// loopOn gives a loop device on an export, and a function that takes it away.
func (l *testLab) loopOn(url string) (device string, detach func()) {
	dir := l.t.TempDir()
	file, ready := filepath.Join(dir, "fuse", "disk"), filepath.Join(dir, "pid")
	must(l.t, os.Mkdir(filepath.Dir(file), 0o700))
	fuse := l.toolCommand("nbdfuse", "--pidfile", ready, file, url)
	fuse.Stderr = os.Stderr
	l.start(fuse)
	l.t.Cleanup(func() { _ = syscall.Unmount(filepath.Dir(file), syscall.MNT_DETACH) })
	eventually(l.t, "nbdfuse", func() bool {
		_, err := os.Stat(ready)
		return err == nil || !running(fuse.Process.Pid)
	})
	device = strings.TrimSpace(l.tool("losetup", "--find", "--show", file))
	// A device that is detached while it is open goes with its last user, even if the test dies.
	holder, err := os.Open(device)
	must(l.t, err)
	l.t.Cleanup(func() { holder.Close() })
	l.tool("losetup", "--detach", device)
	return device, func() {
		must(l.t, holder.Close())
		eventually(l.t, "the loop device to go", func() bool { return syscall.Unmount(filepath.Dir(file), 0) == nil })
		must(l.t, fuse.Wait())
	}
}
