//go:build soak && linux

package main

import (
	"context"
	"flag"
	"fmt"
	"math"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/rados"
)

func TestSoakRecoveryHoldsItsLimit(t *testing.T) {
	// An object is so many times what one OSD holds of it.
	for _, c := range []struct{ limit, size, times int }{{1 << 20, 16 << 10, 1}, {6 << 20, 4 << 20, 1}, {1 << 20, 64 << 10, 4}, {3 << 20, 4 << 20, 4}} {
		t.Run(fmt.Sprint("objects of ", c.size, " over ", c.times), func(t *testing.T) {
			var l *testLab
			if c.times == 1 {
				l = startLab(t, "--mons", "1")
			} else {
				l, _ = startCodedLab(t, "4+2", 6)
			}
			_, pool := l.connect("p")
			l.run("lab", "stop", l.dir, "osd.2")
			const seconds = 30
			data := l.store(pool, "o", seconds*c.limit*c.times/c.size, c.size)
			l.run("config", "set", "recovery_limit", fmt.Sprint(c.limit))
			l.run("lab", "start", l.dir, "osd.2")

			// Each sample is taken as the report that passes a mark arrives.
			sample := func(mark int64) (int64, time.Time) {
				s := l.awaitStatus("the recovery to go on", func(s *rados.Status) bool { return s.OSDs[2].Recovered >= mark })
				return s.OSDs[2].Recovered, time.Now()
			}
			from, began := sample(seconds * int64(c.limit) / 10)
			to, ended := sample(seconds * int64(c.limit) * 8 / 10)
			rate := float64(to-from) / ended.Sub(began).Seconds()
			off := 100 * (rate/float64(c.limit) - 1)
			fmt.Printf("objects of %d KiB under a limit of %d MiB/s: recovered %.2f MiB/s (%+.1f%%)\n", c.size>>10, c.limit>>20, rate/(1<<20), off)
			if math.Abs(off) > 10 {
				t.Error("want the rate within 10% of the limit")
			}
			l.run("wait")
			data.check(l, pool)
		})
	}
}

var rebuiltObjects = flag.Int("objects", 1_000_000, "objects on the OSD that is rebuilt")

func TestSoakRebuildStaysWithinMemory(t *testing.T) {
	l := startLab(t, "--mons", "1", "--wire", "crc")
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Hour)
	defer cancel()
	l.ctx = ctx
	_, pool := l.connect("p")
	const writers, size = 128, 100
	var group errgroup.Group
	for w := range writers {
		group.Go(func() (err error) {
			for i := w; i < *rebuiltObjects && err == nil; i += writers {
				name := fmt.Sprint("object-", i)
				err = pool.Put(ctx, name, content(name, size))
			}
			return err
		})
	}
	must(t, group.Wait())

	l.run("wait")
	l.spoilManifest("osd.1")
	began := time.Now()
	l.run("lab", "start", l.dir, "osd.1")
	l.run("wait", "--timeout", "1h")
	fmt.Printf("osd.1 was rebuilt with %d objects in %v\n", *rebuiltObjects, time.Since(began).Round(time.Second))
	if got := decode[rados.ScrubReport](t, l.run("scrub", "p", "--json")); got.Objects != int64(*rebuiltObjects) || got.Repaired != 0 {
		t.Errorf("the scrub gave %+v", got)
	}
	if moved := l.status().OSDs[1].Recovered; moved < int64(*rebuiltObjects)*size {
		t.Errorf("osd.1 took in only %d bytes", moved)
	}

	// For the other two, the peak covers the writing as well.
	for _, d := range osds {
		settings, err := conf.LoadOSD(filepath.Join(l.dir, d))
		must(t, err)
		var kib int64
		_, err = fmt.Sscan(procStatus(l.pid(d), "VmHWM"), &kib)
		must(t, err)
		fmt.Printf("%s peaked at %d MiB resident, of a budget of %d MiB\n", d, kib>>10, settings.Memory>>20)
		if kib<<10 > settings.Memory {
			t.Errorf("%s went over its budget", d)
		}
	}
}
