//go:build (system || soak) && linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shoal-storage/shoal/internal/fs/volume"
)

var twinSeed = flag.Uint64("fs-seed", rand.Uint64(), "run of random file operations to replay")

// twins are a directory on ext4 and one on a mount, to which the same things are done.
// They must not run beside other tests: a fork would hold their files, and so their locks.
type twins struct {
	t            *testing.T
	rand         *rand.Rand
	local, shoal *twin
	history      []string
	outcomes     map[string][2]int // By kind of step: successes and failures.
}

// twin is one of the directories, with what is open in it.
type twin struct {
	dir   string
	top   int
	slots [12]twinSlot
	steps []twinMoment
}

type twinSlot struct {
	fd     int // Or -1.
	mapped []byte
	offset int64 // Of the mapping.
}

// twinMoment is later than all times that earlier steps set, and no later than this step's.
type twinMoment struct {
	step int
	at   time.Time
}

// mountExt4 makes the reference, so that it does not depend on what holds the test's files.
func mountExt4(t *testing.T) string {
	scratch := t.TempDir()
	image, dir := filepath.Join(scratch, "image"), filepath.Join(scratch, "ext4")
	must(t, os.Mkdir(dir, 0o755))
	for _, args := range [][]string{
		{"mkfs.ext4", "-q", "-b", "4096", "-I", "256", "-m", "0", "-O", "ea_inode,^has_journal", image, "2G"},
		{"mount", "-o", "loop,noatime,nodev,nosuid", image, dir},
	} {
		if out, err := exec.CommandContext(t.Context(), args[0], args[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%q: %v: %s", args, err, out)
		}
	}
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

func newTwins(t *testing.T, seed uint64, local, shoal string) *twins {
	w := &twins{t: t, rand: rand.New(rand.NewPCG(seed, 0)), local: new(twin), shoal: new(twin), outcomes: map[string][2]int{}}
	w.local.begin(0, true)
	w.shoal.begin(0, false)
	for s, parent := range map[*twin]string{w.local: local, w.shoal: shoal} {
		dir := filepath.Join(parent, fmt.Sprint(seed))
		must(t, os.Mkdir(dir, 0o777))
		must(t, os.Chmod(dir, 0o777))
		shared := filepath.Join(dir, "a") // Steps alone seldom make a directory that passes its group on.
		must(t, errors.Join(os.Mkdir(shared, 0o777), os.Chown(shared, 0, 2000), unix.Chmod(shared, 0o2777)))
		s.enter(t, dir)
		t.Cleanup(func() { s.leave(t) })
	}
	return w
}

func (s *twin) enter(t *testing.T, dir string) {
	top, err := unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	must(t, err)
	s.dir, s.top = dir, top
	for i := range s.slots {
		s.slots[i].fd = -1
	}
}

func (s *twin) leave(t *testing.T) {
	for i := range s.slots {
		if err := s.slots[i].close(); err != nil && !t.Failed() {
			t.Error(err)
		}
	}
	if s.top >= 0 {
		must(t, unix.Close(s.top))
		s.top = -1
	}
}

func (s *twinSlot) unmap() (err error) {
	if s.mapped != nil {
		err, s.mapped = unix.Munmap(s.mapped), nil
	}
	return err
}

func (s *twinSlot) close() error {
	err := s.unmap()
	if s.fd >= 0 && err == nil {
		err, s.fd = unix.Close(s.fd), -1
	}
	return err
}

// begin notes the start of a step. ext4 goes by a clock that ticks, so for that it waits.
func (s *twin) begin(step int, coarse bool) {
	at := time.Now().Round(0)
	for since := at; coarse; time.Sleep(500 * time.Microsecond) {
		var now unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // Linux has that clock.
		if at = time.Unix(now.Unix()); at.After(since) {
			break
		}
	}
	s.steps = append(s.steps, twinMoment{step, at})
}

type twinUser struct{ uid, gid, group uint32 }

var twinUsers = []twinUser{{}, {}, {}, {}, {}, {1001, 1001, 2000}, {1002, 1002, 1002}}

// as runs work with a user's rights. The raw calls change only this thread.
func (u twinUser) as(work func()) {
	if u.uid == 0 {
		work()
		return
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	const keep = ^uintptr(0)
	check := func(_, _ uintptr, errno unix.Errno) {
		if errno != 0 {
			panic(errno)
		}
	}
	check(unix.RawSyscall(unix.SYS_SETGROUPS, 1, uintptr(unsafe.Pointer(&u.group)), 0))
	check(unix.RawSyscall(unix.SYS_SETRESGID, keep, uintptr(u.gid), keep))
	check(unix.RawSyscall(unix.SYS_SETRESUID, keep, uintptr(u.uid), keep))
	defer func() {
		check(unix.RawSyscall(unix.SYS_SETRESUID, keep, 0, keep))
		check(unix.RawSyscall(unix.SYS_SETRESGID, keep, 0, keep))
		check(unix.RawSyscall(unix.SYS_SETGROUPS, 0, 0, 0))
	}()
	work()
}

// step does one random thing to both, and demands the same outcome.
func (w *twins) step() {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	kind, op := w.draw()
	user, n := oneOf(w, twinUsers...), len(w.history)+1
	if kind.stamps {
		w.local.begin(n, true)
	}
	w.shoal.begin(n, false)
	var want, got string
	var wantErr, gotErr error
	user.as(func() {
		want, wantErr = op.run(w.local)
		got, gotErr = op.run(w.shoal)
	})
	w.history = append(w.history, fmt.Sprintf("%d: uid %d: %s %s: %v", n, user.uid, kind.name, op.args, wantErr))
	if gotErr != wantErr || wantErr == nil && got != want {
		w.fail(fmt.Sprintf("ext4 gave %.300q, %v\nthe mount gave %.300q, %v", want, wantErr, got, gotErr))
	}
	outcomes := w.outcomes[kind.name]
	if wantErr == nil {
		outcomes[0]++
	} else {
		outcomes[1]++
	}
	w.outcomes[kind.name] = outcomes
}

func (w *twins) fail(why string) {
	w.t.Helper()
	shown := w.history[max(len(w.history)-30, 0):]
	if testing.Verbose() {
		shown = w.history
	}
	w.t.Fatalf("after\n%s\n%v", strings.Join(shown, "\n"), why)
}

func (w *twins) demandSame(how, mount string) {
	w.t.Helper()
	if err := w.compare(mount); err != nil {
		w.fail(how + ": " + err.Error())
	}
}

// runTwins has two mounts take turns at rounds of steps. Files stay open through some rounds.
func runTwins(l *testLab, seed uint64) *twins {
	const rounds = 8
	t, mounts := l.t, [2]*mountProcess{l.mount("--allow-other"), l.mount("--allow-other")}
	t.Logf("replay: go test -tags system ./cmd/shoal -v -run '^TestSystemFSMatchesExt4$' -fs-seed=%d", seed)
	w := newTwins(t, seed, mountExt4(t), mounts[0].dir)
	for round := range rounds {
		for range 300 {
			w.step()
		}
		w.demandSame("through the mount", mounts[0].dir)
		for i, slot := range w.shoal.slots {
			if w.isOpen(i, unix.S_IFREG) {
				must(t, unix.Fsync(slot.fd))
			}
		}
		w.demandSame("through the other mount", mounts[1].dir)
		if round%2 == 0 {
			continue
		}
		w.local.leave(t)
		w.shoal.leave(t)
		mounts[0].unmount()
		mounts[0] = l.mountAt("p", mounts[0].dir, "--allow-other")
		w.demandSame("after a remount", mounts[0].dir)
		mounts[0], mounts[1] = mounts[1], mounts[0]
		time.Sleep(volume.CacheTime) // For so long, stat may find a name that the other mount removed.
		w.local.enter(t, w.local.dir)
		w.shoal.enter(t, filepath.Join(mounts[0].dir, filepath.Base(w.shoal.dir)))
	}
	w.shoal.leave(t)
	mounts[0].unmount()
	mounts[1].unmount()
	l.run("fs", "fsck", "p")
	return w
}

// shellIn runs a script that must succeed, and returns its output.
func shellIn(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	// A child that changes directory before it starts could hang this process on a stuck mount.
	cmd := exec.CommandContext(testContext(t), "bash", "-euo", "pipefail", "-c", `cd "$0"; `+script, dir)
	cmd.Env = append(append(os.Environ(), "LC_ALL=C"), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s\n%v: %s", script, err, out)
	}
	return string(out)
}
