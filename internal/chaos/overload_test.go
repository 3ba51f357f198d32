//go:build linux

package chaos

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

func TestOverloadMeetsBackPressure(t *testing.T) {
	writers := 96
	if testing.Short() {
		writers = 16
	}
	overload(t, writers, 5*time.Second)
}

// overload has writers offer more at once than an OSD has memory or disk for, to
// a cluster that shares one CPU with a busy loop. They must only be slowed down.
func overload(t *testing.T, writers int, duration time.Duration) {
	const (
		budget  = 256 << 20
		objects = 8
	)
	c := newCluster(t, clusterSpec{osds: 3, memory: budget})
	busy := child("sh", "-c", "while :; do :; done")
	onOneCPU(t, func() {
		c.start()
		must(t, busy.Start())
	})
	t.Cleanup(func() {
		_ = busy.Process.Kill()
		_ = busy.Wait()
	})
	ctx, cancel := context.WithTimeout(t.Context(), duration+3*patience)
	defer cancel()
	client := c.connect()
	pool, err := createPool(ctx, client, len(c.osds))
	must(t, err)
	before, err := newestMap(ctx, client)
	must(t, err)

	data := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // The generator cannot fail.
	var group errgroup.Group
	var written atomic.Int64
	began := time.Now()
	for w := range writers {
		group.Go(func() error {
			for first := true; first || time.Since(began) < duration; first = false {
				if err := pool.Put(ctx, fmt.Sprint(w%objects), data); err != nil {
					return err
				}
				written.Add(int64(len(data)))
			}
			return nil
		})
	}
	must(t, group.Wait())
	t.Logf("%d writers put %d MiB in %v", writers, written.Load()>>20, time.Since(began).Round(time.Second))

	for i := range objects {
		got, err := pool.Get(ctx, fmt.Sprint(i))
		if err != nil || !bytes.Equal(got, data) {
			t.Errorf("object %d does not read back: %v", i, err)
		}
	}
	must(t, client.WaitSettled(ctx))
	after, err := newestMap(ctx, client)
	must(t, err)
	for _, was := range before.OSDs {
		// One that was down in between has booted again.
		if is := after.OSD(was.ID); !is.Up || is.UpFrom != was.UpFrom {
			t.Errorf("%v was marked down: it was %+v, and is %+v", was.ID, was, *is)
		}
	}
	for _, d := range c.osds {
		peak := peakMemory(t, d.run.cmd.Process.Pid)
		t.Logf("%v used up to %d MiB", d, peak>>20)
		if peak > budget && !raceDetector() {
			t.Errorf("%v has a budget of %d MiB", d, budget>>20)
		}
	}
}

// onOneCPU confines the processes that start starts. They inherit that from its thread.
func onOneCPU(t *testing.T, start func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed, one unix.CPUSet
	must(t, unix.SchedGetaffinity(0, &allowed))
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	one.Set(cpu)
	must(t, unix.SchedSetaffinity(0, &one))
	defer func() { must(t, unix.SchedSetaffinity(0, &allowed)) }()
	start()
}

func peakMemory(t testing.TB, pid int) int64 {
	kib, err := procField(pid, "status", "VmHWM:")
	must(t, err)
	return kib << 10
}

// raceDetector reports whether it is on. Its own memory is several times the program's.
func raceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
