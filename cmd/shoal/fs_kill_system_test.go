//go:build linux && (system || soak)

package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

var killSeed = flag.Uint64("kill-seed", 0, "the workload and the moments of the tests that kill a mount")

type fsckReport struct {
	Clean                               bool
	Files, Directories, Objects, Mounts int
	Pending                             meta.Pending
}

// cleanFiles checks a pool's file system, which must have no fault.
func (l *testLab) cleanFiles(pool string) (r fsckReport) {
	l.t.Helper()
	cmd := l.command("fs", "fsck", pool, "--json")
	out, err := cmd.Output()
	if err != nil || json.Unmarshal(out, &r) != nil || !r.Clean {
		l.t.Fatalf("fsck: %v: %s%s", err, cmd.Stderr, out)
	}
	return r
}

// victim works in one folder until its mount dies, and remembers what was promised.
type victim struct {
	name   string
	random *rand.Rand
	data   []byte   // What the log and the large file hold a prefix of.
	log    *os.File // It stays open, so that fsync alone has to save it.

	logged, edition, large int // As of the last fsync.
	steps                  atomic.Int64
}

func (v *victim) letter(edition int) []byte {
	return content(fmt.Sprint(v.name, edition), 1+edition*7919%50_000)
}

func writeSynced(path string, flags int, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flags, 0o644)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

func (v *victim) step(dir string) error {
	at := func(name string) string { return filepath.Join(dir, name) }
	switch v.random.IntN(10) {
	case 0, 1, 2:
		end := min(v.logged+v.random.IntN(100_000), len(v.data))
		_, err := v.log.Write(v.data[v.logged:end])
		if err = cmp.Or(err, v.log.Sync()); err != nil {
			return err
		}
		v.logged = end
	case 3, 4:
		if err := writeSynced(at("draft"), os.O_TRUNC, v.letter(v.edition+1)); err != nil {
			return err
		}
		if err := os.Rename(at("draft"), at("letter")); err != nil {
			return err
		}
		v.edition++
	case 5:
		keep, end := v.random.IntN(v.large+1), v.large+v.random.IntN(len(v.data)-v.large+1)
		v.large = keep
		if err := os.Truncate(at("large"), int64(keep)); err != nil {
			return err
		}
		if err := writeSynced(at("large"), os.O_APPEND, v.data[keep:end]); err != nil {
			return err
		}
		v.large = end
	case 6:
		f, err := os.Create(at("scratch"))
		if err != nil {
			return err
		}
		err = os.Remove(at("scratch"))
		_, failed := f.WriteAt(v.data[:5000], v.random.Int64N(1<<30))
		return errors.Join(err, failed, f.Close())
	default:
		return cmp.Or(os.RemoveAll(at("a")), os.MkdirAll(at("a/b/c"), 0o755), os.Symlink("..", at("a/b/up")), os.Link(at("log"), at("a/b/c/log")),
			syscall.Setxattr(at("a/b"), "user.x", []byte("y"), 0), os.Rename(at("a/b/c"), at("a/c")))
	}
	return nil
}

// recover checks the promises, and goes on from what is there.
func (v *victim) recover(t *testing.T, dir string) {
	t.Helper()
	for name, synced := range map[string]*int{"log": &v.logged, "large": &v.large} {
		path := filepath.Join(dir, name)
		got, err := os.ReadFile(path)
		if err != nil || len(got) < *synced || !bytes.HasPrefix(v.data, got) {
			t.Fatalf("%s has %d bytes (%v), and %d were synced; right so far: %v", path, len(got), err, *synced, bytes.HasPrefix(v.data, got))
		}
		*synced = len(got)
		// What the dead mount wrote past the end must not come to light.
		must(t, os.Truncate(path, int64(len(v.data))))
		grown, err := os.ReadFile(path)
		if err != nil || len(grown) != len(v.data) || !bytes.HasPrefix(grown, got) || len(bytes.Trim(grown[len(got):], "\x00")) > 0 {
			t.Fatalf("%s did not grow over zeros from %d (%v)", path, len(got), err)
		}
		must(t, os.Truncate(path, int64(len(got))))
	}
	got, err := os.ReadFile(filepath.Join(dir, "letter"))
	if must(t, err); bytes.Equal(got, v.letter(v.edition+1)) {
		v.edition++
	} else if !bytes.Equal(got, v.letter(v.edition)) {
		t.Fatalf("the letter of %s is neither edition %d nor the next", v.name, v.edition)
	}
}

func TestSystemFSThroughKills(t *testing.T) { fsThroughKills(t, 4) }

func fsThroughKills(t *testing.T, rounds int) {
	seed := cmp.Or(*killSeed, rand.Uint64())
	t.Logf("replay with -kill-seed=%d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	l := startLab(t, "--mons", "1")
	dir := t.TempDir()
	m := l.mountAt("p", dir, "--takeover=1s")
	var victims []*victim
	for i := range uint64(3) {
		v := &victim{name: fmt.Sprint("v", i), random: rand.New(rand.NewPCG(seed, i+1)), data: content(fmt.Sprint(seed, i), 10<<20)}
		must(t, cmp.Or(os.Mkdir(m.path(v.name), 0o755), writeSynced(m.path(v.name, "log"), 0, nil),
			writeSynced(m.path(v.name, "large"), 0, nil), writeSynced(m.path(v.name, "letter"), 0, v.letter(0))))
		victims = append(victims, v)
	}
	for range rounds {
		var killed atomic.Bool
		var workers sync.WaitGroup
		t.Cleanup(workers.Wait)
		for _, v := range victims {
			v.steps.Store(0)
			var err error
			v.log, err = os.OpenFile(m.path(v.name, "log"), os.O_WRONLY|os.O_APPEND, 0)
			must(t, err)
			workers.Go(func() {
				defer v.log.Close()
				for ; l.ctx.Err() == nil; v.steps.Add(1) {
					if err := v.step(filepath.Join(dir, v.name)); err != nil {
						if !killed.Load() {
							t.Error(err)
						}
						return
					}
				}
			})
		}
		l.cleanFiles("p") // While they work.
		steps := victims[0].steps.Load() + random.Int64N(10)
		eventually(t, "some work", func() bool { return victims[0].steps.Load() > steps || t.Failed() })
		time.Sleep(time.Duration(random.Int64N(int64(50 * time.Millisecond))))
		killed.Store(true)
		m.signal(syscall.SIGKILL)
		m.exits(-1, "")
		workers.Wait()
		m.abort()
		if r := l.cleanFiles("p"); r.Pending.Silent != 1 {
			t.Errorf("after a kill: %+v", r)
		}
		m = l.mountAt("p", dir, "--takeover=1s")
		for _, v := range victims {
			v.recover(t, m.path(v.name))
		}
	}
	for _, v := range victims {
		must(t, os.RemoveAll(m.path(v.name)))
	}
	if _, err := os.Stat(m.path("v0")); !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
	m.kill()
	contains(t, l.run("fs", "gc", "p"), "evicted 1 dead mount", "0 still open")
	if r := l.cleanFiles("p"); r != (fsckReport{Clean: true, Directories: 1}) {
		t.Errorf("an empty file system has %+v", r)
	}
}
