package rbd

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/librados"
)

func measured(t *testing.T, p *librados.Pool, name string) []Space {
	t.Helper()
	list, err := Usage(t.Context(), p, name)
	must(t, err)
	return list
}

func TestDiscardFreesSpaceAndHidesTheParent(t *testing.T) {
	ctx, p := t.Context(), newPool(t)
	const size, written = 4 * ObjectSize, 256 << 10
	gold := make([]byte, size)
	create(t, p, "base", size)
	base := open(t, p, "base")
	for off := int64(0); off < size; off += ObjectSize {
		copy(gold[off:], noise(uint64(off/ObjectSize), written))
		put(t, base, off, gold[off:][:written])
	}
	must(t, base.CreateSnapshot(ctx, "gold"))
	for _, name := range []string{"bare", "kept", "written"} {
		must(t, Clone(ctx, p, "base", "gold", p, name))
	}
	must(t, CreateSnapshot(ctx, p, "kept", "before"))
	own := open(t, p, "written")
	for off := int64(0); off < size; off += ObjectSize {
		put(t, own, off, gold[off:][:1])
	}
	if got := measured(t, p, "written"); got[0].Data != 4*written {
		t.Fatalf("after copy-up the clone holds %+v, want only the parent's extents", got)
	}

	for _, img := range []*Image{base, open(t, p, "bare"), open(t, p, "kept"), own} {
		want := bytes.Clone(gold)
		must(t, img.Discard(ctx, 0, ObjectSize))
		clear(want[:ObjectSize])
		must(t, img.Discard(ctx, ObjectSize+4096, 64<<10))
		clear(want[ObjectSize+4096:][:64<<10])
		must(t, img.WriteZeroes(ctx, 2*ObjectSize-77, ObjectSize+100))
		clear(want[2*ObjectSize-77:][:ObjectSize+100])
		holds(t, img, 0, want)
		if list := measured(t, p, img.name); list[len(list)-1].Data > 2*written-64<<10 {
			t.Fatalf("%s still holds %+v", img.name, list)
		}
		must(t, img.Discard(ctx, 0, size))
		holds(t, img, 0, make([]byte, size))
		if list := measured(t, p, img.name); list[len(list)-1] != (Space{Size: size}) {
			t.Fatalf("%s still holds %+v", img.name, list)
		}
	}
	sameBytes(t, "the parent's snapshot", contents(t, p, "base", "gold"), gold)
	sameBytes(t, "the clone's snapshot", contents(t, p, "kept", "before"), gold)
}

// requests counts what f asks of the cluster.
func requests(t testing.TB, f func(Option) error) int64 {
	t.Helper()
	var n atomic.Int64
	must(t, f(traced(func(bool) { n.Add(1) })))
	return n.Load()
}

func TestCostDoesNotGrowWithSize(t *testing.T) {
	ctx, p := t.Context(), newPool(t)
	create(t, p, "first", 0)
	var want []int64
	for _, size := range []int64{1 << 30, 1 << 40, 100 << 40, MaxSize} {
		got := []int64{
			requests(t, func(o Option) error { return Create(ctx, p, "empty", size, o) }),
			requests(t, func(o Option) error { return Remove(ctx, p, "empty", o) }),
		}
		create(t, p, "disk", size)
		img := open(t, p, "disk")
		put(t, img, 0, []byte("first"))
		put(t, img, size-4, []byte("last"))
		must(t, img.Close())
		got = append(got,
			requests(t, func(o Option) error { return CreateSnapshot(ctx, p, "disk", "s", o) }),
			requests(t, func(o Option) error { return Clone(ctx, p, "disk", "s", p, "child", o) }),
			requests(t, func(o Option) error { return Flatten(ctx, p, "child", o) }),
			requests(t, func(o Option) error { return Rollback(ctx, p, "disk", "s", o) }),
			requests(t, func(o Option) error { return second(Usage(ctx, p, "disk", o)) }),
			requests(t, func(o Option) error {
				img := open(t, p, "child", o)
				return errors.Join(img.Discard(ctx, 0, size), img.Resize(ctx, 1), img.Close())
			}),
			requests(t, func(o Option) error { return errors.Join(Remove(ctx, p, "child", o), Remove(ctx, p, "disk", o)) }),
		)
		if want == nil {
			want = got
		}
		if !slices.Equal(got, want) || slices.Max(got) > 50 {
			t.Fatalf("%d bytes took %v requests, and 1 GiB %v", size, got, want)
		}
	}
}

func TestSmallIOIsOneRequest(t *testing.T) {
	ctx, p, block := t.Context(), newPool(t), noise(1, 4096)
	create(t, p, "base", 1<<40)
	var n atomic.Int64
	counting := traced(func(bool) { n.Add(1) })
	base := open(t, p, "base", counting)
	put(t, base, 0, block)
	must(t, base.CreateSnapshot(ctx, "s"))
	must(t, Clone(ctx, p, "base", "s", p, "child"))
	child := open(t, p, "child", counting)
	put(t, child, 0, block)
	for _, img := range []*Image{base, child} {
		n.Store(0)
		put(t, img, 8192, block)
		holds(t, img, 8192, block)
		holds(t, img, 1<<30, make([]byte, 4096))
		if n.Load() != 3 {
			t.Fatalf("%s: a write, a read and the read of a hole took %d requests", img.name, n.Load())
		}
	}
}

func TestFirstWritesShareMapUpdates(t *testing.T) {
	const writers = 64
	p := newPool(t)
	create(t, p, "disk", 1<<30)
	var writes atomic.Int64
	var stall sync.RWMutex
	img := open(t, p, "disk", traced(func(changes bool) {
		if stall.RLock(); changes {
			writes.Add(1)
		}
		stall.RUnlock()
	}))
	m, err := img.objects.get(t.Context())
	must(t, err)
	writes.Store(0)
	stall.Lock()
	var all sync.WaitGroup
	for i := range int64(writers) {
		all.Go(func() {
			if _, err := img.WriteAt([]byte{1}, i*ObjectSize); err != nil {
				t.Error(err)
			}
		})
	}
	eventually(t, "all wait for the map", func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		for object := range int64(writers) {
			if !slices.ContainsFunc(m.queue, func(u *mapUpdate) bool { return u.pages[0].has(object) }) {
				return false
			}
		}
		return true
	})
	stall.Unlock()
	if all.Wait(); writes.Load() > writers+2 {
		t.Fatalf("%d first writes took %d requests", writers, writes.Load())
	}
	must(t, img.Close())
	img = open(t, p, "disk")
	for i := range int64(writers) {
		holds(t, img, i*ObjectSize, []byte{1})
	}
}

func TestFarOffsets(t *testing.T) {
	ctx, p := t.Context(), newPool(t)
	create(t, p, "disk", MaxSize)
	img := open(t, p, "disk")
	offsets := []int64{0, 1<<32 - 4096, 4<<40 - 4096, 4<<40 + 1<<32, 16 << 40, MaxSize / 2, MaxSize - 8192}
	var want []Extent
	for i, off := range offsets {
		put(t, img, off, noise(uint64(i), 8192))
		want = append(want, Extent{off, 8192})
	}
	must(t, img.CreateSnapshot(ctx, "s"))
	must(t, Clone(ctx, p, "disk", "s", p, "child"))
	must(t, Copy(ctx, p, "child", p, "copy"))
	for _, img := range []*Image{img, open(t, p, "disk", ReadOnly()), open(t, p, "child"), open(t, p, "copy")} {
		var got []Extent
		for e, err := range img.Extents(ctx, 0, MaxSize) {
			must(t, err)
			got = append(got, e)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%s has the extents %v, want %v", img.name, got, want)
		}
		for i, off := range offsets {
			holds(t, img, off, noise(uint64(i), 8192))
		}
	}
	put(t, img, MaxSize-4096, noise(9, 4096))
	must(t, img.Discard(ctx, 16<<40, 4096))
	var changes []Change
	for c, err := range img.Changes(ctx, "s") {
		must(t, err)
		changes = append(changes, c)
	}
	if want := []Change{{16 << 40, 4096, true}, {MaxSize - 4096, 4096, false}}; !slices.Equal(changes, want) {
		t.Fatalf("the changes are %v, want %v", changes, want)
	}
}

func TestSpaceOnTheOSDs(t *testing.T) {
	if testing.Short() {
		t.Skip("fills a cluster")
	}
	t.Parallel()
	ctx, cluster := t.Context(), ownCluster(t)
	p := poolOn(t, cluster)
	used := func() (most int64) {
		status, err := cluster.Client().Status(ctx)
		must(t, err)
		for _, osd := range status.OSDs {
			most = max(most, osd.Used)
		}
		return most
	}
	create(t, p, "disk", 1<<30)
	img, data := open(t, p, "disk"), noise(1, ObjectSize)
	const objects = 8
	for i := range int64(objects) {
		put(t, img, i*ObjectSize, data)
	}
	eventually(t, "the OSDs report the data", func() bool { return used() >= objects*ObjectSize })
	before := used()
	must(t, img.CreateSnapshot(ctx, "s"))
	for i := range int64(objects) {
		put(t, img, i*ObjectSize+8192, data[:4096])
	}
	// A report that has this later write has the small ones too.
	const marker = 1 << 20
	put(t, img, objects*ObjectSize, data[:marker])
	eventually(t, "the OSDs report the writes", func() bool { return used() >= before+marker })
	if each := (used() - before - marker) / objects; each > 64<<10 {
		t.Fatalf("a first write of 4 KiB after a snapshot took %d bytes", each)
	} else {
		t.Logf("a first write of 4 KiB after a snapshot took %d bytes", each)
	}
	if got := measured(t, p, "disk")[1]; got.Added != marker+objects*4096 {
		t.Fatalf("the head holds %+v", got)
	}

	must(t, img.CreateSnapshot(ctx, "t"))
	must(t, Clone(ctx, p, "disk", "t", p, "child"))
	off := int64(objects+1) * ObjectSize
	for len(data) >= 4096 {
		if err := img.Write(ctx, data, off); err == nil {
			off += int64(len(data))
		} else {
			refused(t, err, librados.ErrNoSpace)
			data = data[:len(data)/4]
		}
	}
	must(t, img.Close())
	child := open(t, p, "child")
	must(t, child.Discard(ctx, 0, ObjectSize))
	holds(t, child, 0, make([]byte, 4096))
	must(t, child.Close())
	must(t, Remove(ctx, p, "child"))
	must(t, RemoveSnapshot(ctx, p, "disk", "t"))
	img = open(t, p, "disk")
	must(t, img.Discard(ctx, 100, 10_000))
	must(t, img.Discard(ctx, ObjectSize, ObjectSize))
	must(t, img.Close())
	must(t, Remove(ctx, p, "disk"))
	eventually(t, "the space returns", func() bool { return used() < before-(objects-1)*ObjectSize })
}

// BenchmarkSnapshotAndClone reports how many times longer 1 TiB takes than 1 GiB.
func BenchmarkSnapshotAndClone(b *testing.B) {
	ctx, p := b.Context(), newPool(b)
	names, sizes := []string{"small", "large"}, []int64{1 << 30, 1 << 40}
	for i, name := range names {
		create(b, p, name, sizes[i])
		img := open(b, p, name)
		for part := range int64(128) {
			put(b, img, part*sizes[i]/128, noise(1, 4096))
		}
		must(b, img.Close())
	}
	var snapshot, clone [2]time.Duration
	for b.Loop() {
		for i, name := range names {
			start := time.Now()
			must(b, CreateSnapshot(ctx, p, name, "s"))
			snapshot[i] += time.Since(start)
			start = time.Now()
			must(b, Clone(ctx, p, name, "s", p, "child"))
			clone[i] += time.Since(start)
			must(b, errors.Join(Remove(ctx, p, "child"), RemoveSnapshot(ctx, p, name, "s")))
		}
	}
	for what, took := range map[string][2]time.Duration{"snapshot": snapshot, "clone": clone} {
		b.ReportMetric(took[0].Seconds()*1000/float64(b.N), fmt.Sprintf("ms/%s", what))
		b.ReportMetric(float64(took[1])/float64(took[0]), what+"-TiB/GiB")
	}
}
