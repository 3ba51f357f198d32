//go:build system && linux

package main

import (
	"bytes"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// A file's only handle, if it can only write, does not use the kernel's pages. These tests
// cover what the kernel then leaves to the mount.

func (l *testLab) writeRaw(fd int, text string, off int64) {
	l.t.Helper()
	_, err := unix.Pwrite(fd, []byte(text), off)
	must(l.t, err)
}

func (l *testLab) wantContents(path, want string) {
	l.t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		l.t.Errorf("%s has %q (%v), want %q", path, got, err, want)
	}
}

func writePastPages(l *testLab, m, other *mountProcess) {
	path := m.path("followed")
	w := l.openRaw(path, unix.O_WRONLY|unix.O_CREAT)
	l.writeRaw(w, "one", 0)
	l.wantContents(path, "one")
	l.writeRaw(w, "One two", 0)
	l.wantContents(path, "One two")

	mapped, err := unix.Mmap(l.openRaw(path, unix.O_RDWR), 0, 7, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	must(l.t, err)
	mapped[1] = 'N'
	if l.writeRaw(w, "T", 4); string(mapped) != "ONe Two" {
		l.t.Errorf("the map has %q, want both changes", mapped)
	}
	must(l.t, unix.Munmap(mapped))
	must(l.t, unix.Fsync(w))
	l.wantContents(other.path("followed"), "ONe Two")

	l.writeRaw(l.openRaw(m.path("synced"), unix.O_WRONLY|unix.O_CREAT|unix.O_DSYNC), "at once", 0)
	l.wantContents(other.path("synced"), "at once")
}

func dropPrivileges(l *testLab, m, _ *mountProcess) {
	path := m.path("privileged")
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o777)
	must(l.t, err)
	defer f.Close()
	wantMode := func(want uint32) {
		l.t.Helper()
		var st unix.Stat_t
		if err := unix.Stat(path, &st); err != nil || st.Mode&0o7777 != want {
			l.t.Errorf("the mode is %o (%v), want %o", st.Mode&0o7777, err, want)
		}
	}
	must(l.t, unix.Chmod(path, 0o6777))
	capability := append([]byte{1, 0, 0, 2, 1}, bytes.Repeat([]byte{0}, 15)...) // Revision 2, with CAP_CHOWN.
	must(l.t, unix.Setxattr(path, "security.capability", capability, 0))
	l.writeRaw(int(f.Fd()), "by root", 0)
	_, err = unix.Getxattr(path, "security.capability", nil)
	l.wantErrno("capabilities after a write", err, unix.ENODATA)
	wantMode(0o6777)

	echo := exec.CommandContext(l.ctx, "sh", "-c", "echo by nobody")
	echo.Stdout, echo.Dir, echo.SysProcAttr = f, "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	must(l.t, echo.Run())
	wantMode(0o777)
}
