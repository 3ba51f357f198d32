package librados_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

const block = 4096

// awaitUsed waits until every OSD reports used bytes that fit.
func (e *env) awaitUsed(what string, fits func(used int64) bool) (most int64) {
	e.Helper()
	for last := ""; ; time.Sleep(20 * time.Millisecond) {
		status, err := e.client.Status(e.ctx)
		if err != nil {
			e.Fatalf("waiting for %s: %v; the OSDs were %s", what, err, last)
		}
		if last = fmt.Sprintf("%+v", status.OSDs); !slices.ContainsFunc(status.OSDs, func(o rados.OSDStatus) bool { return !o.Reporting || !fits(o.Used) }) {
			for _, o := range status.OSDs {
				most = max(most, o.Used)
			}
			return most
		}
	}
}

func (e *env) scrubRepairs(want int64) {
	e.Helper()
	report, err := e.client.Scrub(e.ctx, e.pool.Name())
	if err != nil || report.Repaired != want || report.Damaged != 0 {
		e.Fatalf("the scrub gave %+v, %v; want %d repairs", report, err, want)
	}
}

// spoil flips a bit where a stopped OSD's device holds mark.
func (e *env) spoil(osd rados.OSDID, mark []byte) {
	e.Helper()
	f, err := os.OpenFile(filepath.Join(filepath.Dir(e.cluster.ConfPath()), fmt.Sprint("osd.", osd), "block"), os.O_RDWR, 0)
	e.ok(err)
	defer f.Close()
	chunk := make([]byte, 1<<20)
	for off := int64(0); ; off += int64(len(chunk)) {
		e.ok(errOf(io.ReadFull(f, chunk)))
		if i := bytes.Index(chunk, mark); i >= 0 {
			e.ok(errOf(f.WriteAt([]byte{mark[0] ^ 1}, off+int64(i))))
			e.ok(f.Sync())
			return
		}
	}
}

func TestSnapshotsAreRecoveredAndScrubbed(t *testing.T) {
	if testing.Short() {
		t.Skip("scrubs a cluster of its own several times")
	}
	t.Parallel()
	e := envOn(t, ownCluster(t))
	const objects, size, rounds, slack = 8, 1 << 20, 6, 1 << 20
	empty := e.awaitUsed("reports", func(int64) bool { return true })
	state := map[string][]byte{}
	create := func(from, to int) {
		for i := from; i < to; i++ {
			state[fmt.Sprint(i)] = random(uint64(i), size)
			e.ok(e.pool.Put(e.ctx, fmt.Sprint(i), state[fmt.Sprint(i)]))
		}
	}
	create(0, objects/2)
	e.scrubRepairs(0) // It waits for every copy.
	e.ok(e.cluster.StopOSD(0))
	create(objects/2, objects)

	kept := map[rados.SnapID]map[string][]byte{}
	for round := range rounds {
		id := e.snapshot(fmt.Sprint("s", round))
		kept[id] = map[string][]byte{}
		for name, data := range state {
			kept[id][name] = bytes.Clone(data)
			patch := random(uint64(100+round*objects)+uint64(name[0]-'0'), block)
			copy(data[round*block:], patch)
			e.ok(e.pool.WriteAt(e.ctx, name, patch, int64(round*block)))
		}
	}
	for _, name := range []string{"0", "7"} {
		e.ok(e.pool.Remove(e.ctx, name))
	}
	e.ok(e.pool.RemoveSnapshot(e.ctx, 3))
	delete(kept, 3)
	verify := func() {
		t.Helper()
		for id, objects := range kept {
			for name, data := range objects {
				e.at(id).holds(name, data)
			}
		}
	}
	e.ok(e.cluster.StartOSD(e.ctx, 0))
	verify()
	e.ok(e.client.WaitSettled(e.ctx))
	verify()
	e.scrubRepairs(0)
	e.awaitUsed("the versions to share", func(used int64) bool { return objects*size <= used-empty && used-empty < objects*size+slack })

	// Only the first snapshot has the first block as it was written.
	e.ok(e.cluster.StopOSD(0))
	e.spoil(0, kept[1]["5"][:32])
	e.ok(e.cluster.StartOSD(e.ctx, 0))
	e.ok(e.client.WaitSettled(e.ctx))
	e.scrubRepairs(1)
	e.scrubRepairs(0)
	verify()

	for id := range kept {
		e.ok(e.pool.RemoveSnapshot(e.ctx, id))
	}
	e.awaitUsed("trimming", func(used int64) bool { return used-empty <= (objects-2)*size })
}

func TestSnapshotsAreRemovedUnderLoad(t *testing.T) {
	if testing.Short() {
		t.Skip("restarts a cluster of its own")
	}
	t.Parallel()
	removeUnderLoad(t, 60)
}

// removeUnderLoad removes snapshots in random order while a writer works, restarts
// every daemon half-way, and wants all their space back.
func removeUnderLoad(t *testing.T, snapshots int) {
	e := envOn(t, ownCluster(t)).with(librados.InSnapshotSet("set"))
	const objects, blocks = 8, 16
	empty := e.awaitUsed("reports", func(int64) bool { return true })
	for i := range objects {
		e.ok(e.pool.Put(e.ctx, fmt.Sprint(i), random(uint64(i), blocks*block)))
	}
	ids := make([]rados.SnapID, snapshots)
	for n := range ids {
		var g errgroup.Group
		for i := range objects {
			g.Go(func() error { return e.pool.WriteAt(e.ctx, fmt.Sprint(i), random(uint64(n), block), 0) })
		}
		e.ok(g.Wait())
		ids[n] = e.snapshot("")
	}
	e.awaitUsed("the snapshots' space", func(used int64) bool { return used-empty >= int64(snapshots*objects*block) })

	var stop atomic.Bool
	var g errgroup.Group
	writer := e.other()
	g.Go(func() (err error) {
		for rnd := rand.New(noise(1)); err == nil && !stop.Load(); {
			err = writer.pool.WriteAt(e.ctx, fmt.Sprint(rnd.IntN(objects)), random(rnd.Uint64(), block), rnd.Int64N(blocks)*block)
		}
		return err
	})
	defer stop.Store(true)
	order := rand.New(noise(2)).Perm(snapshots)
	start := time.Now()
	for done, n := range order {
		if done == snapshots/2 {
			t.Logf("removed %d snapshots in %v", done, time.Since(start))
			e.restartAll()
			start = time.Now()
		}
		last := order[snapshots-1]
		for _, n := range []int{n, last} {
			got := make([]byte, block)
			e.ok(errOf(e.at(ids[n]).pool.ReadAt(e.ctx, fmt.Sprint(done%objects), got, 0)))
			e.same(got, random(uint64(n), block))
		}
		e.ok(e.pool.RemoveSnapshot(e.ctx, ids[n]))
	}
	t.Logf("removed the rest in %v", time.Since(start))
	stop.Store(true)
	e.ok(g.Wait())
	e.awaitUsed("all space to return", func(used int64) bool { return used-empty <= objects*blocks*block })
	t.Logf("the space was back after %v", time.Since(start))
	e.scrubRepairs(0)
}

func (e *env) restartAll() {
	e.Helper()
	for id := range rados.OSDID(3) {
		e.ok(e.cluster.StopOSD(id))
	}
	e.ok(e.cluster.StopMonitor(0))
	e.ok(e.cluster.StartMonitor(e.ctx, 0))
	for id := range rados.OSDID(3) {
		e.ok(e.cluster.StartOSD(e.ctx, id))
	}
}
