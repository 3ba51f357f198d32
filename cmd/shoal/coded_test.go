//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/erasure"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
	"github.com/shoal-storage/shoal/rbd"
)

// startCodedLab is startLab with so many OSDs, whose names it returns, and a code for the pool.
func startCodedLab(t *testing.T, code string, count int) (l *testLab, daemons []string) {
	t.Helper()
	variation(t)
	t.Parallel()
	l = newLab(t)
	l.run("lab", "up", l.dir, "--osd-size", "256M", "--mons", "1", "--osds", fmt.Sprint(count))
	l.run("config", "set", "slow_ping", "never")
	l.run("pool", "create", "p", "--ec", code, "--pgs", "8")
	l.run("wait")
	for id := range count {
		daemons = append(daemons, fmt.Sprint("osd.", id))
	}
	return l, daemons
}

func (l *testLab) scrubRepairs(want int64) {
	l.t.Helper()
	if got := decode[rados.ScrubReport](l.t, l.run("scrub", "p", "--json")); got.Repaired != want || got.Damaged != 0 {
		l.t.Fatalf("the scrub gave %+v, and should have repaired %d objects", got, want)
	}
}

// shardRot says which blocks of an object's shards go bad. The last two shards are parity.
type shardRot map[string][6][]int

// apply is that of rot, for a 4+2 pool.
func (r shardRot) apply(l *testLab) {
	t := l.t
	t.Helper()
	client, pool := l.connect("p")
	code := erasure.For(rados.Erasure{Data: 4, Parity: 2, Unit: blockSize})
	marks := make(map[rados.OSDID][][]byte)
	for name, shards := range r {
		data := content(name, rotSize)
		must(t, pool.Put(l.ctx, name, data))
		at, err := pool.Locate(name)
		must(t, err)
		pg, err := client.PG(l.ctx, at.PG.String())
		must(t, err)
		shares := code.Plan([]object.Effect{{Kind: object.Write, Len: rotSize}}, object.Info{}).Encode(data, nil)
		for shard, blocks := range shards {
			id := pg.OSDs[slices.Index(pg.Shards, fmt.Sprint(shard))]
			for _, b := range blocks {
				marks[id] = append(marks[id], shares[shard].Data.B[b*blockSize:][:32])
			}
		}
	}
	l.scrubRepairs(0)
	l.spoilAll(marks)
}

func TestRotInShards(t *testing.T) {
	l, daemons := startCodedLab(t, "4+2", 6)
	read := shardRot{
		"read":           {1: {5}},
		"read, two rows": {0: {3}, 3: {3}},
		"read, all data": {0: {1}, 1: {2}, 2: {3}, 3: {15}},
	}
	objects := shardRot{
		"data":        {2: {0}},
		"parity":      {4: {9}},
		"both":        {0: {7}, 5: {7}},
		"everywhere":  {{1}, {1}, {2}, {2}, {3}, {3, 15}},
		"overwritten": {0: {2}, 4: {2}},
		"gone":        {0: {4}, 1: {4}, 5: {4}},
		"sound":       {},
	}
	maps.Copy(objects, read)
	objects.apply(l)
	_, pool := l.connect("p")
	for name := range read {
		l.verify("p/"+name, name, rotSize)
	}
	// The new parity must not come from the rotted block beside the write.
	const stripe = 4 * blockSize
	must(t, pool.WriteAt(l.ctx, "overwritten", content("overwritten", rotSize)[2*stripe+100:][:blockSize], 2*stripe+100))

	// Three bad blocks lose their stripe, and nothing else, until it is written again.
	want := content("gone", rotSize)
	if _, err := pool.Get(l.ctx, "gone"); !errors.Is(err, librados.ErrCorrupt) || !strings.Contains(err.Error(), "too few shards") {
		t.Fatalf("a read of three bad blocks in a stripe gave %v", err)
	}
	if err := pool.WriteAt(l.ctx, "gone", []byte("x"), 4*stripe+1); !errors.Is(err, librados.ErrCorrupt) {
		t.Fatalf("a write to a part of that stripe gave %v", err)
	}
	for _, r := range [][2]int{{0, 4 * stripe}, {5 * stripe, rotSize}} {
		got := make([]byte, r[1]-r[0])
		if _, err := pool.ReadAt(l.ctx, "gone", got, int64(r[0])); err != nil || !bytes.Equal(got, want[r[0]:r[1]]) {
			t.Fatalf("bytes %d, beside the damage, came back wrong: %v", r, err)
		}
	}
	l.awaitCheck(checkDamaged, true)
	must(t, pool.WriteAt(l.ctx, "gone", want[4*stripe:5*stripe], 4*stripe))

	// What the reads and the write met may have been repaired by now.
	if got := decode[rados.ScrubReport](t, l.run("scrub", "p", "--json")); got.Repaired < 4 || got.Repaired > 8 || got.Damaged != 0 {
		t.Fatalf("the scrub gave %+v, and should have repaired the 4 objects that nobody touched", got)
	}
	l.scrubRepairs(0)
	l.awaitCheck(checkDamaged, false)
	for name := range objects {
		must(t, l.holds(pool, name, rotSize))
	}
	l.fsckAll(daemons...)
}

func TestHeavyShardsAreRebuiltUnderTheLimitAndMove(t *testing.T) {
	l, daemons := startCodedLab(t, "4+2", 6)
	_, pool := l.connect("p")
	data := l.store(pool, "o", 128, 256<<10)
	shard := data.bytes() / 4
	l.destroy("osd.1")

	// At this rate the rebuild would outlast the test many times over.
	const limit = 16 << 10
	l.run("config", "set", "recovery_limit", fmt.Sprint(limit))
	began := time.Now()
	l.run("lab", "add", l.dir, "--replace", "1")
	l.awaitStatus("the rebuild to begin", func(s *rados.Status) bool { return s.Recovery != nil && s.OSDs[len(s.OSDs)-1].Recovered > 0 })
	data.check(l, pool)
	l.run("df") // It waits for new reports.
	s := l.status()
	if taken, most := s.OSDs[len(s.OSDs)-1].Recovered, int64(time.Since(began).Seconds()*limit)+shard/4; s.Settled || taken > most {
		t.Fatalf("%d bytes of %d were rebuilt, where the limit allows %d", taken, shard, most)
	}
	l.run("config", "set", "recovery_limit", "1G")
	l.run("wait")

	l.run("lab", "add", l.dir)
	w := startWriters(l.ctx, pool, "w")
	w.advance(t, 50)
	l.run("osd", "out", "3")
	w.advance(t, 50)
	must(t, w.stop())
	l.run("wait")
	for _, pg := range l.pgs("p") {
		if !slices.Equal(slices.Sorted(slices.Values(pg.OSDs)), []rados.OSDID{0, 2, 4, 5, 6, 7}) {
			t.Fatalf("osd.1 and osd.3 are out, and there is %+v", pg)
		}
	}
	l.scrubRepairs(0)

	// Both new OSDs are needed now.
	l.run("pool", "set", "p", "min_size", "4")
	for _, d := range []string{"osd.3", "osd.0", "osd.5"} {
		l.run("lab", "stop", l.dir, d)
	}
	data.check(l, pool)
	must(t, w.check(l.ctx, pool))
	l.fsckAll(append(daemons, "osd.6", "osd.7")...)
}

func TestHeavyFullCodedPool(t *testing.T) {
	l, daemons := startCodedLab(t, "2+1", 3)
	_, pool := l.connect("p")
	const size = 2 << 20
	must(t, rbd.Create(l.ctx, pool, "disk", size))
	img, err := rbd.Open(l.ctx, pool, "disk")
	must(t, err)
	defer img.Close()
	must(t, img.Write(l.ctx, content("disk", size), 0))
	write := func(name string) error { return pool.Put(l.ctx, name, content(name, size)) }
	stored := l.fill(pool, 8, write)
	if len(stored)*size < 2*192<<20 {
		t.Fatalf("three OSDs of 256 MiB were full with %d MiB", len(stored)*size>>20)
	}
	// What is left goes in small pieces.
	for _, piece := range []int{32 * blockSize, 2 * blockSize} {
		l.fillFrom(piece, pool, 1, func(name string) error { return pool.Put(l.ctx, name, content(name, piece)) })
	}

	// These cut through stripes, so they write parity.
	name, want := stored[0], content(stored[0], size)
	for _, effect := range []librados.Effect{librados.Zero(100, 10_000), librados.Zero(5*blockSize, blockSize), librados.Truncate(size - 5000)} {
		_, err := pool.Do(l.ctx, name, effect)
		must(t, err)
	}
	clear(want[100:][:10_000])
	clear(want[5*blockSize:][:blockSize])
	if got, err := pool.Get(l.ctx, name); err != nil || !bytes.Equal(got, want[:size-5000]) {
		t.Fatalf("after the discards, %s is wrong: %v", name, err)
	}
	must(t, img.Discard(l.ctx, 512, 3*blockSize))
	must(t, img.Discard(l.ctx, 5*blockSize, size/2))
	must(t, img.Close())
	must(t, rbd.Remove(l.ctx, pool, "disk"))
	l.outlastFullness(pool, stored[1:], write, func(name string) error { return l.holds(pool, name, size) })
	l.fsckAll(daemons...)
}
