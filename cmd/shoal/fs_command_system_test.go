//go:build linux && system

package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// privately has a command run after a script, in a mount namespace of their own.
func privately(t *testing.T, cmd *exec.Cmd, script string) *exec.Cmd {
	t.Helper()
	cmd.Args = append([]string{"unshare", "--mount", "sh", "-ec", script + `; exec "$@"`, "sh", cmd.Path}, cmd.Args[1:]...)
	var err error
	cmd.Path, err = exec.LookPath("unshare")
	must(t, err)
	return cmd
}

func TestSystemFSMountCommand(t *testing.T) {
	lab := startLab(t, "--mons", "1")
	run := func(name string, test func(*testing.T, *testLab)) {
		t.Run(name, func(t *testing.T) { test(t, &testLab{t, lab.ctx, lab.dir}) })
	}
	reader := filepath.Join(t.TempDir(), "reader.conf")
	lab.run("key", "create", "reader", "--pool", "p", "--read-only", "--out", reader)

	run("refusals", func(t *testing.T, l *testLab) {
		dir := t.TempDir()
		refuses := func(message string, args ...string) {
			t.Helper()
			l.refusesFiles(l.command(append([]string{"fs"}, args...)...), message)
		}
		refuses("shoal pool create", "mount", "absent", dir)
		refuses("mkdir -p", "mount", "p", filepath.Join(dir, "absent"))
		refuses("Give a folder", "mount", "p", reader)
		refuses("give --read-only", "mount", "p", dir, "--conf", reader)
		refuses("that is not read-only makes one", "mount", "p", dir, "--read-only")
		for _, verb := range []string{"fsck", "gc", "mounts"} {
			refuses("has no file system", verb, "p")
		}
		l.refusesFiles(privately(t, l.command("fs", "mount", "p", dir), "mount -t tmpfs none /dev"), "modprobe fuse")
		m := l.mountAt("p", dir, "--takeover=1s")
		refuses("mounted already", "mount", "p", dir)
		refuses("has no mount", "evict", "p", "abc")
		m.signal(syscall.SIGKILL)
		m.exits(-1, "")
		refuses(`Remove it with "umount `+dir, "mount", "p", dir)
	})

	run("read-only", func(t *testing.T, l *testLab) {
		writer := l.mount()
		for _, m := range []*mountProcess{l.mount("--read-only"), l.mount("--read-only", "--conf", reader)} {
			must(t, os.WriteFile(writer.path("f"), []byte(m.dir), 0o644))
			wantFile(t, m.path("f"), []byte(m.dir))
			for _, err := range []error{os.WriteFile(m.path("f"), nil, 0), os.Mkdir(m.path("d"), 0), os.Remove(m.path("f")), os.Chmod(m.path("f"), 0)} {
				wantFailure(t, "a change", err, unix.EROFS)
			}
			m.unmount()
		}
		contains(t, l.run("fs", "fsck", "p", "--conf", reader), "clean: 1 file", "1 mount")
		l.refusesFiles(l.command("fs", "fsck", "p", "--repair", "--conf", reader), "reader")
		if names, err := os.ReadDir(l.mount("--namespace", "other").dir); err != nil || len(names) > 0 {
			t.Errorf("another namespace has %v (%v)", names, err)
		}
	})

	run("options", func(t *testing.T, l *testLab) {
		const watched = unix.ST_RDONLY | unix.ST_NOEXEC | unix.ST_NOSUID | unix.ST_NODEV
		plain := l.mount()
		must(t, errors.Join(os.WriteFile(plain.path("script"), []byte("#!/bin/sh\n"), 0o755), unix.Mknod(plain.path("null"), unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3)))))
		for m, want := range map[*mountProcess]int64{
			plain:                                  unix.ST_NOSUID | unix.ST_NODEV,
			l.mount("-o", "suid,dev"):              0,
			l.mount("-o", "noexec", "--read-only"): watched,
		} {
			var st unix.Statfs_t
			must(t, unix.Statfs(m.dir, &st))
			_, device := os.ReadFile(m.path("null"))
			program := exec.Command("env", m.path("script")).Run()
			if st.Flags&watched != want || (device != nil) != (want&unix.ST_NODEV != 0) || (program != nil) != (want&unix.ST_NOEXEC != 0) {
				t.Errorf("%q: flags %#x, want %#x; a device gave %v, and a program %v", m.cmd.Args, st.Flags&watched, want, device, program)
			}
		}
	})
	run("without root", mountWithoutRoot)
	run("fstab", mountFromFstab)
}

func mountWithoutRoot(t *testing.T, l *testLab) {
	const nobody = 65534
	home := t.TempDir()
	dir, program, conf := filepath.Join(home, "mnt"), filepath.Join(home, "shoal"), filepath.Join(home, "conf")
	l.run("key", "create", "nobody", "--pool", "p", "--namespace", "nobody", "--out", conf)
	must(t, errors.Join(os.Chmod(filepath.Dir(home), 0o755), os.Mkdir(dir, 0o755), exec.Command("cp", l.command().Path, program).Run(),
		os.Chown(dir, nobody, nobody), os.Chown(conf, nobody, nobody)))
	as := func(args ...string) *exec.Cmd {
		cmd := l.command()
		cmd.Args, cmd.Dir = append([]string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}, args...), "/"
		var err error
		cmd.Path, err = exec.LookPath("setpriv")
		must(t, err)
		return cmd
	}
	mount := []string{program, "fs", "mount", "p", dir, "--conf", conf, "--namespace", "nobody"}
	l.refusesFiles(privately(t, as(mount...), "mount -t tmpfs none /dev; install -m 600 /proc/version /dev/fuse"), "may not open /dev/fuse")
	if as("test", "-w", "/dev/fuse").Run() != nil {
		t.Skip("only root may open /dev/fuse here, as where there is no udev")
	}
	l.refusesFiles(privately(t, as(mount...), `mount --bind /dev/null "$(command -v fusermount3)"`), "Install the package fuse3")
	l.refusesFiles(as(program, "fs", "mount", "p", home, "--conf", conf, "--namespace", "nobody"), "the folder must be yours")

	m := l.startMount(as(mount...), dir)
	out, err := as("sh", "-ec", `cd "$0"; echo mine >f; cat f; stat -c %u . f`, dir).Output()
	if string(out) != "mine\n65534\n65534\n" {
		t.Errorf("got %q (%v)", out, err)
	}
	if m.stop(); isMounted(t, dir) {
		t.Error("it is still mounted")
	}
	m = l.startMount(as(append(mount, "--read-only")...), dir)
	l.refusesFiles(as("touch", m.path("f")), "Read-only file system")
	must(t, as("fusermount3", "-u", dir).Run())
	m.exits(0, "")
}

func mountFromFstab(t *testing.T, l *testLab) {
	script, err := filepath.Abs("testdata/fstab.sh")
	must(t, err)
	cmd := exec.CommandContext(l.ctx, "unshare", "--mount", "--pid", "--mount-proc", "--kill-child", "bash", script, l.conf())
	cmd.Dir = t.TempDir()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, out)
	}
}
