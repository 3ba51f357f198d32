//go:build system && linux

package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shoal-storage/shoal/internal/fs/volume"
)

func TestSystemFSMatchesExt4(t *testing.T) {
	w := runTwins(startLab(t, "--mons", "1"), *twinSeed)
	t.Logf("successes and failures: %v", w.outcomes)
}

// The comparison is worth only as much as it notices.
func noticeDifferences(l *testLab, m, _ *mountProcess) {
	ext4 := mountExt4(l.t)
	for i, c := range []struct{ script, found string }{
		{`printf y | dd of=f bs=1 seek=4194303 conv=notrunc`, "f: data"},
		{`truncate -s +1 f`, "f: size"},
		{`chmod g+w f`, "f: mode"},
		{`chgrp 7 f`, "f: owner"},
		{`touch -m -d @1.000000001 f`, "f: mtime"},
		{`chmod u+r f`, "f: ctime"},
		{`setfattr -n user.a -v 2 f`, "f: xattrs"},
		{`mv f e`, ".: names"},
		{`ln -sfn g s`, "s: target"},
	} {
		w := newTwins(l.t, uint64(i), ext4, m.dir)
		for _, s := range []*twin{w.local, w.shoal} {
			shellIn(l.t, s.dir, `printf x | dd of=f bs=1 seek=4194304; setfattr -n user.a -v 1 f; touch -d @1 f; ln -s f s`)
		}
		w.demandSame("before "+c.script, m.dir)
		w.shoal.begin(1, false)
		shellIn(l.t, w.shoal.dir, c.script)
		if err := w.compare(m.dir); err == nil || !strings.Contains(err.Error(), c.found) {
			l.t.Errorf("after %s: got %v, want a difference in %s", c.script, err, c.found)
		}
	}
}

// TestSystemFSCalls covers what cannot be compared with ext4 step by step.
func TestSystemFSCalls(t *testing.T) {
	l := startLab(t, "--mons", "1")
	m, other := l.mount("-o", "dev"), l.mount()
	for _, c := range []struct {
		name string
		test func(l *testLab, m, other *mountProcess)
	}{
		{"differences from ext4 are noticed", noticeDifferences},
		{"seekdir", seekInListing},
		{"the cost of a long listing", countOpsOfListing},
		{"changes during a listing", changeDuringListing},
		{"special files", useSpecialFiles},
		{"removed working directory", workInRemovedDirectory},
		{"writes past the kernel's pages", writePastPages},
		{"writes drop privileges", dropPrivileges},
		{"limits", reachLimits},
		{"holes", findHoles},
		{"statfs and ACLs", describeFileSystem},
		{"waiting for locks", waitForLocks},
		{"locks end with the last close", relockAfterClose},
		{"harmless signal", signalStuckCall},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(&testLab{t, testContext(t), l.dir}, m, other) })
	}
}

func (l *testLab) openRaw(path string, flags int) int {
	l.t.Helper()
	f, err := os.OpenFile(path, flags, 0o644)
	must(l.t, err)
	l.t.Cleanup(func() { f.Close() })
	return int(f.Fd())
}

func (l *testLab) wantErrno(what string, err error, want unix.Errno) {
	l.t.Helper()
	if !errors.Is(err, want) {
		l.t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

// crowdedDir has enough names for several pages.
func crowdedDir(l *testLab, dir string) (fd int, names []string) {
	must(l.t, os.Mkdir(dir, 0o755))
	fd = l.openRaw(dir, unix.O_DIRECTORY)
	for i := range 400 {
		names = append(names, fmt.Sprintf("%03d%s", i, strings.Repeat("x", i%50)))
		must(l.t, unix.Mknodat(fd, names[i], unix.S_IFREG|0o644, 0))
	}
	return fd, names
}

func seekInListing(l *testLab, m, _ *mountProcess) {
	fd, names := crowdedDir(l, m.path("seek"))
	all, err := restOfDirents(fd, 1000)
	if err != nil || len(all) != len(names)+2 {
		l.t.Fatalf("listed %d names of %d: %v", len(all), len(names)+2, err)
	}
	// An offset also holds in another opening, while the directory is unchanged.
	for _, fd := range []int{fd, l.openRaw(m.path("seek"), unix.O_DIRECTORY)} {
		for _, i := range []int{200, 0, 401, 1, 129, 128, 2, 400, 130} {
			_, err := unix.Seek(fd, all[i].next, io.SeekStart)
			must(l.t, err)
			if rest, err := restOfDirents(fd, 4096); err != nil || !slices.Equal(rest, all[i+1:]) {
				l.t.Errorf("after entry %d came %d entries, want the last %d: %v", i, len(rest), len(all)-i-1, err)
			}
		}
	}
}

func countOpsOfListing(l *testLab, m, other *mountProcess) {
	_, names := crowdedDir(l, m.path("long"))
	targets := l.targets(l.discovery()[0])
	ops := func() int { return int(l.scrape(targets).sum("shoal_osd_ops_total")) }
	eventually(l.t, "a listing that does not outlast its attributes", func() bool {
		before, start := ops(), time.Now()
		lines := strings.Count(shellIn(l.t, other.dir, "ls -ln long"), "\n-rw-r--r--")
		if time.Since(start) > volume.CacheTime*9/10 {
			return false
		}
		if n := ops() - before; lines != len(names) || n < 2 || n > len(names)/8 {
			l.t.Errorf("%d ops listed %d of %d files", n, lines, len(names))
		}
		return true
	})
}

func changeDuringListing(l *testLab, m, other *mountProcess) {
	fd, names := crowdedDir(l, m.path("change"))
	seen, stays := map[string]int{}, func(i int) bool { return i%3 == 0 }
	for round := 0; ; round++ {
		some, err := someDirents(fd, 600)
		if must(l.t, err); len(some) == 0 {
			break
		}
		for _, e := range some {
			seen[e.name]++
		}
		// Names come and go, behind the reader and ahead of it, on both mounts.
		by := []*mountProcess{m, other}[round%2]
		if i := round * 97 % len(names); !stays(i) && round < len(names) {
			must(l.t, os.Rename(by.path("change", names[i]), by.path("change", fmt.Sprintf("%03d-%d", round*31%400, round))))
		}
	}
	for i, name := range names {
		if seen[name] > 1 || stays(i) && seen[name] != 1 {
			l.t.Errorf("%s was listed %d times", name, seen[name])
		}
	}
	must(l.t, os.RemoveAll(m.path("change"))) // It removes as it lists.
}

func useSpecialFiles(l *testLab, m, other *mountProcess) {
	got := shellIn(l.t, m.dir, `mkfifo fifo; echo piped >fifo & cat fifo; wait
		exec 3<>fifo; rm fifo; chmod 600 /dev/fd/3; stat -Lc '%a %h' /dev/fd/3; echo nameless >&3; head -n1 <&3
		mknod zero c 1 5; head -c3 zero | od -An -tx1`)
	if want := "piped\n600 0\nnameless\n 00 00 00\n"; got != want {
		l.t.Errorf("got %q, want %q", got, want)
	}
	_, err := os.Open(other.path("zero"))
	l.wantErrno("a device, on a mount without -o dev", err, unix.EACCES)

	socket := fmt.Sprintf("/proc/self/fd/%d/socket", l.openRaw(m.dir, unix.O_DIRECTORY)) // The full path may be too long.
	listener, err := net.Listen("unix", socket)
	must(l.t, err)
	defer listener.Close()
	conn, err := net.Dial("unix", socket)
	must(l.t, err)
	must(l.t, conn.Close())
}

func workInRemovedDirectory(l *testLab, m, _ *mountProcess) {
	got := shellIn(l.t, m.dir, `mkdir -p cwd/sub; cd cwd/sub; rmdir ../sub; ls -A; stat -c %h .; ls -a ..; touch f 2>&1 || true`)
	if want := "0\n.\n..\ntouch: cannot touch 'f': No such file or directory\n"; got != want {
		l.t.Errorf("got %q, want %q", got, want)
	}
}

func reachLimits(l *testLab, m, other *mountProcess) {
	const largest = 1 << 50
	fd := l.openRaw(m.path("limits"), os.O_CREATE|os.O_RDWR)
	_, err := unix.Pwrite(fd, []byte("z"), largest-1)
	must(l.t, err)
	_, err = unix.Pwrite(fd, []byte("z"), largest)
	l.wantErrno("a write past the largest size", err, unix.EFBIG)
	l.wantErrno("a truncation past it", unix.Ftruncate(fd, largest+1), unix.EFBIG)
	l.wantErrno("collapsing a range", unix.Fallocate(fd, unix.FALLOC_FL_COLLAPSE_RANGE, 0, 4096), unix.EOPNOTSUPP)
	l.wantErrno("a whiteout", unix.Renameat2(0, m.path("limits"), 0, m.path("white"), unix.RENAME_WHITEOUT), unix.EINVAL)
	times := []unix.Timespec{{Sec: math.MinInt64 + 1, Nsec: 1}, {Sec: math.MaxInt64 - 1, Nsec: 999_999_999}}
	must(l.t, unix.UtimesNano(m.path("limits"), times))

	fd = l.openRaw(other.path("limits"), os.O_RDONLY)
	var st unix.Stat_t
	must(l.t, unix.Fstat(fd, &st))
	end := make([]byte, 3)
	n, err := unix.Pread(fd, end, largest-2)
	if err != nil || string(end[:n]) != "\x00z" || st.Size != largest || st.Atim != times[0] || st.Mtim != times[1] {
		l.t.Errorf("the other mount reads %q, %v, and has %+v", end, err, st)
	}
}

func findHoles(l *testLab, m, other *mountProcess) {
	const object = 4 << 20 // The first always counts as data.
	shellIn(l.t, m.dir, `for at in 1 1000; do echo x | dd of=holes bs=4M seek=$at; done; truncate -s 1T holes`)
	f, err := os.Open(other.path("holes"))
	must(l.t, err)
	defer f.Close()
	got, err := dataRanges(f, 1<<40)
	if want := []byteRange{{0, 2 * object}, {1000 * object, 1001 * object}}; err != nil || !slices.Equal(got, want) {
		l.t.Errorf("data is at %v (%v), want %v", got, err, want)
	}
}

func describeFileSystem(l *testLab, m, _ *mountProcess) {
	var st unix.Statfs_t
	eventually(l.t, "statfs to show free space", func() bool {
		must(l.t, unix.Statfs(m.dir, &st))
		return st.Bavail > 0
	})
	const flags = unix.ST_NOATIME | unix.ST_NOSUID | unix.ST_NODEV | unix.ST_NOEXEC | unix.ST_RDONLY
	if size := int64(st.Blocks) * st.Frsize; size < 64<<20 || size > 256<<20 || st.Bavail > st.Bfree || st.Bfree > st.Blocks ||
		st.Ffree == 0 || st.Ffree > st.Files || st.Namelen != 255 || st.Flags&flags != unix.ST_NOATIME|unix.ST_NOSUID {
		l.t.Errorf("statfs gives %+v for three copies on OSDs of 256 MiB", st)
	}
	got := shellIn(l.t, m.dir, `mkdir acl; for d in "" -d; do setfacl $d -m u:1001:rwx acl 2>&1 || true; done; getfacl -cs acl`)
	if want := strings.Repeat("setfacl: acl: Operation not supported\n", 2); got != want {
		l.t.Errorf("got %q, want %q", got, want)
	}
}

func fcntlLocker(command int) func(fd int) error {
	return func(fd int) error { return unix.FcntlFlock(uintptr(fd), command, &unix.Flock_t{Type: unix.F_WRLCK}) }
}

func flocker(flags int) func(fd int) error {
	return func(fd int) error { return unix.Flock(fd, unix.LOCK_EX|flags) }
}

func waitForLocks(l *testLab, m, other *mountProcess) {
	for name, c := range map[string]struct {
		try, wait func(fd int) error
		rival     *mountProcess
	}{
		"flock":       {flocker(unix.LOCK_NB), flocker(0), m},
		"flock-other": {flocker(unix.LOCK_NB), flocker(0), other},
		"ofd":         {fcntlLocker(unix.F_OFD_SETLK), fcntlLocker(unix.F_OFD_SETLKW), m},
		"ofd-other":   {fcntlLocker(unix.F_OFD_SETLK), fcntlLocker(unix.F_OFD_SETLKW), other},
		"posix-other": {fcntlLocker(unix.F_SETLK), fcntlLocker(unix.F_SETLKW), other},
	} {
		holder, err := os.Create(m.path(name))
		must(l.t, err)
		defer holder.Close()
		must(l.t, c.try(int(holder.Fd())))
		fd := l.openRaw(c.rival.path(name), os.O_RDWR)
		l.wantErrno(name, c.try(fd), unix.EAGAIN)
		read := make(chan string, 1)
		go func() {
			err := c.wait(fd)
			for err == unix.EINTR { // The Go runtime sends signals.
				err = c.wait(fd)
			}
			b := make([]byte, 20)
			n, readErr := unix.Pread(fd, b, 0)
			read <- fmt.Sprint(string(b[:max(n, 0)]), errors.Join(err, readErr))
		}()
		time.Sleep(50 * time.Millisecond) // A lock that does not wait has time to show it.
		_, err = holder.WriteString("guarded")
		must(l.t, errors.Join(err, holder.Close()))
		if got := <-read; got != "guarded<nil>" {
			l.t.Errorf("%s: the next holder read %q", name, got)
		}
	}
}

// The kernel tells a mount of the last close only after close has returned.
func relockAfterClose(l *testLab, m, _ *mountProcess) {
	for name, try := range map[string]func(int) error{"relock-flock": flocker(unix.LOCK_NB), "relock-ofd": fcntlLocker(unix.F_OFD_SETLK)} {
		var fds []int
		for range 100 {
			fd, err := unix.Open(m.path(name), unix.O_CREAT|unix.O_RDWR|unix.O_CLOEXEC, 0o644)
			must(l.t, err)
			fds = append(fds, fd)
		}
		for i, fd := range fds {
			if err := errors.Join(try(fd), unix.Close(fd)); err != nil {
				l.t.Errorf("%s, turn %d: %v", name, i, err)
			}
		}
	}
}

func signalStuckCall(l *testLab, m, _ *mountProcess) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread, made := unix.Gettid(), make(chan error, 1)
	l.signal(unix.SIGSTOP, osds...)
	pids := []int{l.pid(osds[0]), l.pid(osds[1]), l.pid(osds[2])}
	go func() {
		var err error
		for range 15 { // For longer than a mount puts off any interrupt.
			time.Sleep(100 * time.Millisecond)
			err = errors.Join(err, unix.Tgkill(os.Getpid(), thread, unix.SIGWINCH))
		}
		for _, pid := range pids {
			err = errors.Join(err, unix.Kill(pid, unix.SIGCONT))
		}
		made <- err
	}()
	must(l.t, errors.Join(unix.Mkdir(m.path("patient"), 0o755), <-made))
}
