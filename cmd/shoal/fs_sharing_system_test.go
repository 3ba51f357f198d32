//go:build linux && system

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// These tests run alone. A process that another test started would get copies of their
// open files, and with them their locks.

func wantFile(t *testing.T, path string, want []byte) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("%s has %d bytes, %.40q (%v); want %d, %.40q", path, len(got), got, err, len(want), want)
	}
}

func wantFailure(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("%s: got %v, want %v", what, err, want)
	}
}

// keepOpen opens a file for the rest of the test, and makes it if need be.
func keepOpen(t *testing.T, path string, flags int) *os.File {
	t.Helper()
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|flags, 0o644)
	must(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

func flockOf(f *os.File, how int) error { return unix.Flock(int(f.Fd()), how) }

func lockBytes(f *os.File, cmd int, typ int16, start, n int64) error {
	return unix.FcntlFlock(f.Fd(), cmd, &unix.Flock_t{Type: typ, Start: start, Len: n})
}

// onBoth runs work on two mounts at once.
func onBoth(t *testing.T, a, b *mountProcess, work func(i int, m *mountProcess) error) {
	t.Helper()
	var errs [2]error
	var wg sync.WaitGroup
	for i, m := range []*mountProcess{a, b} {
		wg.Go(func() { errs[i] = work(i, m) })
	}
	wg.Wait()
	must(t, errors.Join(errs[:]...))
}

func TestSystemFSTwoMounts(t *testing.T) {
	l := startLab(t, "--mons", "1")
	a, b := l.mount(), l.mount()

	t.Run("close to open", func(t *testing.T) {
		for i, size := range []int{10, 10, 5 << 20, 3, 0, 70_000, 70_000} {
			a, b = b, a
			data := content(fmt.Sprint(i), size)
			must(t, os.WriteFile(a.path("f"), data, 0o644))
			wantFile(t, b.path("f"), data)
			data = content(fmt.Sprint("new", i), size)
			must(t, os.WriteFile(a.path("draft"), data, 0o644))
			must(t, os.Rename(a.path("draft"), a.path("f")))
			wantFile(t, b.path("f"), data)
		}
		must(t, os.Remove(a.path("f")))
		_, err := os.ReadFile(b.path("f"))
		wantFailure(t, "open a removed file", err, fs.ErrNotExist)
	})

	t.Run("close to open, for calls that ask for no size", func(t *testing.T) {
		for i := range 4 {
			data := content("sent", 10+i*5000)
			must(t, os.WriteFile(a.path("sent"), data, 0o644))
			from, err := unix.Open(b.path("sent"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
			must(t, err)
			to := keepOpen(t, filepath.Join(t.TempDir(), "copy"), 0)
			_, err = unix.Sendfile(int(to.Fd()), from, nil, 1<<20)
			must(t, errors.Join(err, unix.Close(from)))
			wantFile(t, to.Name(), data)
		}
	})

	t.Run("append", func(t *testing.T) {
		const lines = 40
		padding := strings.Repeat("-", 3000) // The kernel splits a write where it enters a page.
		onBoth(t, a, b, func(i int, m *mountProcess) error {
			f, err := os.OpenFile(m.path("log"), [...]int{os.O_RDWR, os.O_WRONLY}[i]|os.O_CREATE|os.O_APPEND, 0o644)
			for n := 0; n < lines && err == nil; n++ {
				if _, err = fmt.Fprintln(f, i, n, padding); n%4 == 0 && err == nil {
					err = f.Sync()
				}
			}
			return errors.Join(err, f.Close())
		})
		log, err := os.ReadFile(a.path("log"))
		must(t, err)
		wantFile(t, b.path("log"), log)
		var next [2]int
		for line := range strings.Lines(string(log)) {
			i := int(line[0] & 1)
			if line != fmt.Sprintln(i, next[i], padding) {
				t.Fatalf("after %v lines the log has one of %d bytes: %.20q", next, len(line), line)
			}
			next[i]++
		}
		if next != [2]int{lines, lines} {
			t.Errorf("the log has %v lines", next)
		}
	})

	t.Run("locks", func(t *testing.T) {
		x, y := keepOpen(t, a.path("lock"), 0), keepOpen(t, b.path("lock"), 0)
		must(t, errors.Join(flockOf(x, unix.LOCK_SH), flockOf(y, unix.LOCK_SH), flockOf(y, unix.LOCK_UN), flockOf(x, unix.LOCK_EX)))
		wantFailure(t, "a second flock", flockOf(y, unix.LOCK_SH|unix.LOCK_NB), unix.EAGAIN)
		must(t, errors.Join(lockBytes(x, unix.F_SETLK, unix.F_WRLCK, 0, 10), lockBytes(y, unix.F_SETLK, unix.F_WRLCK, 10, 10)))
		wantFailure(t, "an overlapping lock", lockBytes(y, unix.F_SETLK, unix.F_RDLCK, 9, 1), unix.EAGAIN)
		must(t, x.Close())
		must(t, errors.Join(flockOf(y, unix.LOCK_EX), lockBytes(y, unix.F_SETLK, unix.F_WRLCK, 0, 10), y.Close()))

		for name, lock := range map[string]func(f *os.File, take bool) error{
			"flock": func(f *os.File, take bool) error {
				return flockOf(f, map[bool]int{true: unix.LOCK_EX, false: unix.LOCK_UN}[take])
			},
			"posix": func(f *os.File, take bool) error {
				return lockBytes(f, unix.F_SETLKW, map[bool]int16{true: unix.F_WRLCK, false: unix.F_UNLCK}[take], 0, 0)
			},
		} {
			must(t, os.WriteFile(a.path(name), []byte{0}, 0o644))
			onBoth(t, a, b, func(_ int, m *mountProcess) error {
				f, err := os.OpenFile(m.path(name), os.O_RDWR, 0)
				for n := 0; n < 20 && err == nil; n++ {
					for err = lock(f, true); errors.Is(err, unix.EINTR); { // The Go runtime signals its threads.
						err = lock(f, true)
					}
					var counter [1]byte
					_, read := f.ReadAt(counter[:], 0)
					_, wrote := f.WriteAt([]byte{counter[0] + 1}, 0)
					err = errors.Join(err, read, wrote, lock(f, false))
				}
				return errors.Join(err, f.Close())
			})
			wantFile(t, a.path(name), []byte{40})
		}
	})

	t.Run("renames", func(t *testing.T) { renameFromBoth(t, a, b) })

	t.Run("crossing renames", func(t *testing.T) {
		l := &testLab{t, l.ctx, l.dir}
		must(t, errors.Join(os.Mkdir(a.path("x"), 0o755), os.Mkdir(a.path("y"), 0o755)))
		x := l.openRaw(b.path("x"), unix.O_DIRECTORY) // So b's kernel goes on taking it for y's sibling.
		must(t, os.Rename(a.path("x"), a.path("y", "x")))
		wantFailure(t, "move a directory below itself", unix.Renameat(unix.AT_FDCWD, b.path("y"), x, "y"), unix.EINVAL)
	})

	t.Run("opens of a growing file", func(t *testing.T) {
		onBoth(t, a, b, func(_ int, m *mountProcess) (err error) {
			for n := 0; n < 30 && err == nil; n++ {
				err = writeSynced(m.path(fmt.Sprint("growing", n/10)), os.O_APPEND, []byte("x"))
			}
			return err
		})
		wantFile(t, a.path("growing2"), bytes.Repeat([]byte("x"), 20))
	})

	t.Run("an unlinked file", func(t *testing.T) {
		l := &testLab{t, l.ctx, l.dir}
		var before fsckReport
		eventually(t, "earlier files to be freed", func() bool {
			before = l.cleanFiles("p")
			return before.Pending.Orphans+before.Pending.Garbage == 0
		})
		data := content("unlinked", 9<<20)
		must(t, os.WriteFile(a.path("doomed"), data, 0o644))
		f, err := os.Open(b.path("doomed"))
		must(t, err)
		defer f.Close()
		must(t, os.Remove(a.path("doomed")))
		contains(t, l.run("fs", "gc", "p"), "1 still open")
		if got, err := io.ReadAll(f); err != nil || !bytes.Equal(got, data) {
			t.Fatalf("read %d bytes (%v)", len(got), err)
		}
		must(t, f.Close())
		eventually(t, "its space", func() bool { return l.cleanFiles("p").Objects == before.Objects })
	})
	a.unmount()
	b.unmount()
	l.cleanFiles("p")
}

// renameFromBoth moves directories into each other. Each keeps its name and one file.
func renameFromBoth(t *testing.T, a, b *mountProcess) {
	const dirs = 4
	var want []string
	for i := range dirs {
		name := fmt.Sprint("d", i)
		must(t, errors.Join(os.MkdirAll(a.path("maze", name), 0o755), os.WriteFile(a.path("maze", name, name+".f"), []byte(name), 0o644)))
		want = append(want, name, name+".f")
	}
	var moves atomic.Int64
	onBoth(t, a, b, func(i int, m *mountProcess) error {
		random := rand.New(rand.NewPCG(uint64(i), 0))
		for range 120 {
			var paths []string
			_ = filepath.WalkDir(m.path("maze"), func(path string, e fs.DirEntry, err error) error { // The other mount moves things meanwhile.
				if err == nil && e.IsDir() {
					paths = append(paths, path)
				}
				return nil
			})
			if len(paths) < 2 {
				continue
			}
			from := paths[1+random.IntN(len(paths)-1)]
			switch err := unix.Rename(from, filepath.Join(paths[random.IntN(len(paths))], filepath.Base(from))); err {
			case nil:
				moves.Add(1)
			case unix.ENOENT, unix.EINVAL, unix.ESTALE, unix.ELOOP, unix.ENOTEMPTY:
			default:
				return err
			}
		}
		return nil
	})
	var got []string
	must(t, fs.WalkDir(os.DirFS(a.path("maze")), ".", func(path string, e fs.DirEntry, err error) error {
		if err == nil && path != "." {
			got = append(got, e.Name())
		}
		return err
	}))
	if slices.Sort(got); !slices.Equal(got, want) || moves.Load() == 0 {
		t.Errorf("after %d moves there are %q", moves.Load(), got)
	}
}

func TestSystemFSFrozenMount(t *testing.T) {
	l := startLab(t, "--mons", "1")
	a, b := l.mount("--takeover=1s"), l.mount("--takeover=1h") // Only the silent one's counts.
	must(t, os.WriteFile(a.path("f"), []byte("synced"), 0o644))
	old, locked := keepOpen(t, a.path("f"), os.O_APPEND), keepOpen(t, a.path("lock"), 0)
	rival := keepOpen(t, b.path("lock"), 0)
	must(t, errors.Join(flockOf(locked, unix.LOCK_EX), lockBytes(locked, unix.F_SETLK, unix.F_WRLCK, 0, 0)))
	_, err := old.WriteString(", and late")
	must(t, err)
	a.signal(syscall.SIGSTOP)

	must(t, os.WriteFile(b.path("f"), []byte("taken over"), 0o644))
	must(t, errors.Join(flockOf(rival, unix.LOCK_EX|unix.LOCK_NB), lockBytes(rival, unix.F_SETLK, unix.F_WRLCK, 0, 0)))

	a.signal(syscall.SIGCONT)
	wantFailure(t, "sync a late write", old.Sync(), unix.EIO)
	_, err = locked.WriteString("as if it had the lock")
	wantFailure(t, "write under a lost lock", err, unix.EIO)
	old.Close()
	locked.Close()
	wantFile(t, b.path("f"), []byte("taken over"))
	wantFile(t, a.path("f"), []byte("taken over"))
	wantFile(t, b.path("lock"), nil)
	must(t, os.WriteFile(a.path("f"), []byte("thawed"), 0o644))
	wantFile(t, b.path("f"), []byte("thawed"))

	// An admin need not wait for the takeover.
	var mounts []struct {
		ID, Label string
		Alive     bool
	}
	must(t, json.Unmarshal([]byte(l.run("fs", "mounts", "p", "--json")), &mounts))
	for _, m := range mounts {
		if strings.HasSuffix(m.Label, b.dir) && m.Alive {
			l.run("fs", "evict", "p", m.ID)
		}
	}
	must(t, flockOf(keepOpen(t, a.path("lock"), 0), unix.LOCK_EX|unix.LOCK_NB))
	l.cleanFiles("p")
}

// The mount's signs of life wait behind its data, for longer than its takeover time.
func TestSystemFSCappedMount(t *testing.T) {
	l := newLab(t)
	l.run("lab", "up", l.dir, "--osd-size", "256M", "--mons", "1", "--osds", "1") // So all shares one connection.
	l.run("pool", "create", "p", "--size", "1", "--pgs", "4")
	conf := filepath.Join(t.TempDir(), "slow.conf")
	l.run("key", "create", "slow", "--pool", "p", "--out", conf)
	l.run("key", "set", "slow", "max_bandwidth", "4M")
	slow, other := l.mount("--conf", conf, "--takeover=2s"), l.mount("--takeover=2s")
	data := content("capped", 20<<20)
	must(t, os.WriteFile(slow.path("f"), data, 0o644))
	wantFile(t, other.path("f"), data)
	if said := other.stderr(); said != "" {
		t.Errorf("the other mount said: %s", said)
	}
}
