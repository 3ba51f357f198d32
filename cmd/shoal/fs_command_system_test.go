//go:build linux && system

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// through has a command run by another, which takes it as its last arguments.
func through(t *testing.T, cmd *exec.Cmd, outer ...string) *exec.Cmd {
	t.Helper()
	cmd.Args = slices.Concat(outer, []string{cmd.Path}, cmd.Args[1:])
	var err error
	cmd.Path, err = exec.LookPath(outer[0])
	must(t, err)
	return cmd
}

// privately has a command run after a script, in a mount namespace of their own.
func privately(t *testing.T, cmd *exec.Cmd, script string) *exec.Cmd {
	t.Helper()
	return through(t, cmd, "unshare", "--mount", "sh", "-ec", script+`; exec "$@"`, "sh")
}

// withUsersFUSE makes a mount namespace whose /dev/fuse has the mode that udev gives it,
// which a machine without udev lacks. It returns the flag by which nsenter gets there.
func withUsersFUSE(t *testing.T) string {
	holder := privately(t, exec.CommandContext(t.Context(), "sleep", "600"),
		`mount -t tmpfs none "$SCRATCH"; mknod -m 666 "$SCRATCH/fuse" c 10 229; mount --bind "$SCRATCH/fuse" /dev/fuse; echo`)
	holder.Env, holder.Stderr = append(os.Environ(), "SCRATCH="+t.TempDir()), os.Stderr
	ready, err := holder.StdoutPipe()
	must(t, err)
	must(t, holder.Start())
	t.Cleanup(func() { _ = holder.Wait() })
	_, err = ready.Read(make([]byte, 1))
	must(t, err)
	return fmt.Sprintf("--mount=/proc/%d/ns/mnt", holder.Process.Pid)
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
	asNobody := func(args ...string) *exec.Cmd {
		cmd := l.command()
		cmd.Args, cmd.Dir = append([]string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}, args...), "/"
		var err error
		cmd.Path, err = exec.LookPath("setpriv")
		must(t, err)
		return cmd
	}
	namespace := withUsersFUSE(t)
	as := func(args ...string) *exec.Cmd { return through(t, asNobody(args...), "nsenter", namespace) }
	mount := []string{program, "fs", "mount", "p", dir, "--conf", conf, "--namespace", "nobody"}
	l.refusesFiles(privately(t, asNobody(mount...), "mount -t tmpfs none /dev; install -m 600 /proc/version /dev/fuse"), "may not open /dev/fuse")
	noHelper := privately(t, asNobody(mount...), `mount --bind /dev/null "$(command -v fusermount3)"`)
	l.refusesFiles(through(t, noHelper, "nsenter", namespace), "Install the package fuse3")
	l.refusesFiles(as(program, "fs", "mount", "p", home, "--conf", conf, "--namespace", "nobody"), "the folder must be yours")

	m := l.startMount(as(mount...), dir)
	out, err := as("sh", "-ec", `cd "$0"; echo mine >f; cat f; stat -c %u . f`, dir).Output()
	if string(out) != "mine\n65534\n65534\n" {
		t.Errorf("got %q (%v)", out, err)
	}
	if m.stop(); as("grep", "-qF", dir, "/proc/self/mounts").Run() == nil {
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
