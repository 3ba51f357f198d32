//go:build linux

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/librados"
)

// fill writes from several goroutines until each has been refused for lack of
// space, and returns the names that were stored. A write that hangs fails it.
func (l *testLab) fill(pool *librados.Pool, writers int, write func(name string) error) (stored []string) {
	l.t.Helper()
	return l.fillFrom(0, pool, writers, write)
}

// fillFrom is fill with names that are numbered from first on.
func (l *testLab) fillFrom(first int, pool *librados.Pool, writers int, write func(name string) error) (stored []string) {
	l.t.Helper()
	var (
		mu    sync.Mutex
		group errgroup.Group
	)
	for w := range writers {
		group.Go(func() error {
			for n := first; ; n++ {
				name := fmt.Sprintf("%d-%d", w, n)
				err := write(name)
				if errors.Is(err, librados.ErrNoSpace) && !errors.Is(err, librados.ErrOutcomeUnknown) {
					if _, err := pool.Stat(l.ctx, name); !errors.Is(err, fs.ErrNotExist) {
						return errors.Join(fmt.Errorf("%s was refused, and is not absent", name), err)
					}
					return nil
				} else if err != nil {
					return err
				}
				mu.Lock()
				stored = append(stored, name)
				mu.Unlock()
			}
		})
	}
	must(l.t, group.Wait())
	return stored
}

// outlastFullness checks a full cluster across a crash, and frees half of it.
func (l *testLab) outlastFullness(pool *librados.Pool, stored []string, write, check func(name string) error) {
	t := l.t
	t.Helper()
	l.awaitCheck(checkFull, true)
	l.run("wait") // A full cluster has still lost no copy.
	put := l.command("put", "p/more", "-")
	put.Stdin = stream("more", 64<<20)
	l.start(put)
	l.exits(put, 1, "shoal status")

	l.signal(syscall.SIGKILL, osds...)
	l.run("lab", "up", l.dir)
	l.run("wait")
	must(t, inParallel(stored, check))
	half := len(stored) / 2
	must(t, inParallel(stored[:half], func(name string) error { return pool.Remove(l.ctx, name) }))

	// The copy that answers last may not have freed its space yet.
	again := stored[:half/2]
	for _, name := range again {
		eventually(t, "writes to resume", func() bool {
			err := write(name)
			if !errors.Is(err, librados.ErrNoSpace) {
				must(t, err)
			}
			return err == nil
		})
	}
	must(t, inParallel(slices.Concat(again, stored[half:]), check))
	l.awaitCheck(checkFull, false)
	l.run("scrub", "p")
}

func TestHeavyFullOfData(t *testing.T) {
	for _, c := range []struct{ writers, size int }{{1, 1 << 20}, {48, 768 << 10}} {
		t.Run(fmt.Sprint(c.writers, " writers"), func(t *testing.T) {
			if testing.Short() && c.writers == 1 {
				t.Skip("the other case takes the same path")
			}
			l := startLab(t, "--mons", "1", "--wire", "crc")
			_, pool := l.connect("p")
			write := func(name string) error { return pool.Put(l.ctx, name, content(name, c.size)) }
			var stored []string
			if c.writers == 1 {
				// The warning comes while there is still room.
				stored = l.store(pool, "early", 218, c.size).names
				l.awaitCheck(checkNearFull, true)
			}
			last := l.fill(pool, c.writers, write)
			if stored = append(stored, last...); len(last) == 0 || len(stored)*c.size < 192<<20 {
				t.Fatalf("OSDs of 256 MiB were full with %d MiB", len(stored)*c.size>>20)
			}
			l.outlastFullness(pool, stored, write, func(name string) error { return l.holds(pool, name, c.size) })
			l.awaitCheck(checkNearFull, false)
			l.fsckAll(osds...)
		})
	}
}
