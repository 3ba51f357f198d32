package librados_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

func (e *env) snapshot(name string) rados.SnapID {
	e.Helper()
	snap, err := e.pool.CreateSnapshot(e.ctx, name)
	e.ok(err)
	return snap.ID
}

func (e *env) at(id rados.SnapID) *env { return e.with(librados.AtSnapshot(id)) }

func (e *env) lacks(name string) {
	e.Helper()
	e.fails(errOf(e.pool.Stat(e.ctx, name)), fs.ErrNotExist)
}

func (e *env) lists(want ...string) {
	e.Helper()
	got := all(e, e.pool.List(e.ctx))
	if slices.Sort(got); !slices.Equal(got, want) {
		e.Fatalf("listed %q, want %q", got, want)
	}
}

func (e *env) changes(name string, since rados.SnapID) (c librados.Changes) {
	e.Helper()
	e.ok(errOf(e.pool.Read(e.ctx, name, librados.ReadChanges(&c, since, 0, math.MaxInt64))))
	return c
}

func TestPoolSnapshots(t *testing.T) {
	e := newEnv(t)
	ns := e.with(librados.InNamespace("ns"))
	e.put("changed", "old")
	e.put("kept", "same")
	ns.put("removed", "gone")
	id := e.snapshot("first")
	e.put("changed", "new")
	e.put("added", "late")
	e.ok(ns.pool.Remove(e.ctx, "removed"))

	then := e.other().at(id)
	then.holds("changed", []byte("old"))
	then.holds("kept", []byte("same"))
	then.lacks("added")
	then.lists("changed", "kept")
	ns.at(id).holds("removed", []byte("gone"))
	ns.at(id).lists("removed")
	ns.lists()
	then.at(0).holds("changed", []byte("new"))

	e.fails(then.pool.Put(e.ctx, "kept", nil), fs.ErrInvalid, "only be read")
	e.fails(errOf(then.pool.PutFrom(e.ctx, "kept", bytes.NewReader(nil))), fs.ErrInvalid, "only be read")
	e.fails(then.pool.Rollback(e.ctx, "kept", id), fs.ErrInvalid, "only be read")
	e.fails(errOf(e.pool.CreateSnapshot(e.ctx, "first")), fs.ErrExist, `"first"`)
	e.fails(errOf(e.pool.CreateSnapshot(e.ctx, "a/b")), fs.ErrInvalid, "letters")
	e.fails(e.pool.RemoveSnapshots(e.ctx), fs.ErrInvalid, "no set")
	e.fails(e.pool.RemoveSnapshot(e.ctx, 0), librados.ErrNoSnapshot)
	snaps, err := then.pool.Snapshots(e.ctx)
	if err != nil || len(snaps) != 1 || snaps[0].ID != id || snaps[0].Name != "first" || snaps[0].Created.Year() < 2020 {
		t.Fatalf("got %+v, %v", snaps, err)
	}

	e.ok(e.pool.RemoveSnapshot(e.ctx, id))
	e.fails(e.pool.RemoveSnapshot(e.ctx, id), librados.ErrNoSnapshot)
	for _, gone := range []rados.SnapID{id, id + 1} {
		e.fails(errOf(e.at(gone).pool.Get(e.ctx, "kept")), librados.ErrNoSnapshot)
		e.fails(e.pool.Rollback(e.ctx, "kept", gone), librados.ErrNoSnapshot)
		for _, err := range e.at(gone).pool.List(e.ctx) {
			e.fails(err, librados.ErrNoSnapshot)
		}
	}
	e.holds("kept", []byte("same"))
}

func TestSnapshotSets(t *testing.T) {
	e := newEnv(t)
	a, b := e.with(librados.InSnapshotSet("a")), e.with(librados.InSnapshotSet("b"))
	a.put("x", "1")
	b.put("y", "1")
	first, whole := a.snapshot(""), e.snapshot("whole")
	e.put("x", "2") // The object knows its set.
	b.put("y", "2")
	a.at(first).holds("x", []byte("1"))
	b.at(whole).holds("y", []byte("1"))
	e.fails(errOf(b.at(first).pool.Get(e.ctx, "y")), librados.ErrNoSnapshot)
	e.fails(errOf(a.with(librados.InNamespace("ns")).at(first).pool.Get(e.ctx, "x")), librados.ErrNoSnapshot)
	e.fails(b.pool.Put(e.ctx, "x", nil), fs.ErrInvalid)
	e.fails(b.pool.RemoveSnapshot(e.ctx, first), librados.ErrNoSnapshot)
	e.fails(errOf(a.pool.CreateSnapshot(e.ctx, "named")), fs.ErrInvalid, "no name")

	e.ok(a.pool.Put(e.ctx, "inherited", []byte("always"), librados.Backdate()))
	a.put("fresh", "now")
	a.at(first).holds("inherited", []byte("always"))
	a.at(first).lacks("fresh")

	second, err := a.pool.CreateSnapshot(e.ctx, "", librados.OwnWritesOnly())
	e.ok(err)
	a.put("x", "3")
	a.at(second.ID).holds("x", []byte("2"))
	for _, want := range []int{2, 0} {
		if snaps, err := a.pool.Snapshots(e.ctx); err != nil || len(snaps) != want {
			t.Fatalf("got %+v, %v; want %d snapshots", snaps, err, want)
		}
		e.ok(a.pool.RemoveSnapshots(e.ctx))
	}
	a.at(whole).holds("x", []byte("1"))
}

// Another client counts up through a ring of objects, so a snapshot must show one
// step of that count, from between the start and the end of its making.
func TestSnapshotIsAConsistentCut(t *testing.T) {
	e := newEnv(t)
	const ring = 8
	writer := e.other()
	var done atomic.Int64
	var stop atomic.Bool
	var g errgroup.Group
	g.Go(func() error {
		for n := int64(1); !stop.Load(); n++ {
			if err := writer.pool.Put(e.ctx, fmt.Sprint(n%ring), fmt.Append(nil, n)); err != nil {
				return err
			}
			done.Store(n)
		}
		return nil
	})
	defer func() { stop.Store(true); e.ok(g.Wait()) }()
	e.eventually("a whole round", func() bool { return done.Load() >= ring })
	for i := range shorter(20, 5) {
		before := done.Load()
		then := e.at(e.snapshot(fmt.Sprint("s", i)))
		after := done.Load() + 1
		counts := make([]int64, ring)
		for i := range counts {
			data, err := then.pool.Get(e.ctx, fmt.Sprint(i))
			e.ok(err)
			e.ok(errOf(fmt.Sscan(string(data), &counts[i])))
		}
		if last := slices.Max(counts); last-slices.Min(counts) != ring-1 || last < before || last > after {
			t.Fatalf("a snapshot taken between writes %d and %d has %v", before, after, counts)
		}
	}
}

func TestStripedObjectsInSnapshots(t *testing.T) {
	const partSize = 16 << 10
	old, fresh := random(1, 5*partSize+7), random(2, 3*partSize)
	for _, c := range []struct{ name, writtenIn, set, snapshot string }{
		{"pool", "", "", "s"}, {"set", "a", "a", ""}, {"joined later", "", "a", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := newEnv(t, librados.WithPartSize(partSize))
			set := e.with(librados.InSnapshotSet(c.set))
			for _, name := range []string{"replaced", "removed"} {
				e.with(librados.InSnapshotSet(c.writtenIn)).stream(name, old)
				e.ok(set.pool.SetXattr(e.ctx, name, "k", []byte("old")))
			}
			id := set.snapshot(c.snapshot)
			e.ok(e.pool.SetXattr(e.ctx, "replaced", "k", []byte("new")))
			if got := set.changes("replaced", id); len(got.Extents) != 0 || got.Size != int64(len(old)) {
				t.Fatalf("an xattr gave the changes %+v", got)
			}
			e.stream("replaced", fresh) // By one who knows nothing of the set.
			e.ok(e.pool.Remove(e.ctx, "removed"))
			e.with(librados.InSnapshotSet("other")).stream("other", fresh)
			e.ok(e.pool.Remove(e.ctx, "other"))
			e.collect(6+6+3, librados.SkipGrace())
			e.wantHidden(3, 0)
			if got := set.changes("replaced", id); !slices.Equal(got.Extents, []librados.Extent{{Length: int64(len(old))}}) {
				t.Fatalf("new parts gave the changes %+v", got)
			}

			then := set.at(id)
			then.lists("removed", "replaced")
			then.holds("replaced", old)
			r, err := then.pool.Open(e.ctx, "removed")
			e.ok(err)
			defer r.Close()
			got, err := io.ReadAll(r)
			e.ok(err)
			e.same(got, old)

			var copied atomic.Int64
			e.ok(set.pool.Rollback(e.ctx, "removed", id, librados.OnCopied(copied.Store)))
			e.ok(set.pool.Rollback(e.ctx, "replaced", id))
			e.ok(set.pool.RemoveSnapshot(e.ctx, id))
			e.fails(errOf(r.ReadAt(got, 0)), librados.ErrNoSnapshot)
			e.collect(3, librados.SkipGrace())
			e.holds("removed", old)
			e.holds("replaced", old)
			if k, err := e.pool.GetXattr(e.ctx, "replaced", "k"); err != nil || string(k) != "old" || copied.Load() != int64(len(old)) {
				t.Fatalf("the xattr is %q, %v, and %d bytes were copied", k, err, copied.Load())
			}
		})
	}
}

// version is an object in a model. The nil version is absent.
type version struct {
	data         []byte
	xattrs, omap map[string][]byte
}

func (v *version) clone() *version {
	if v == nil {
		return &version{xattrs: map[string][]byte{}, omap: map[string][]byte{}}
	}
	return &version{bytes.Clone(v.data), maps.Clone(v.xattrs), maps.Clone(v.omap)}
}

func resized(b []byte, size int) []byte { return append(bytes.Clone(b), make([]byte, size)...)[:size] }

func (e *env) shows(name string, want *version) {
	e.Helper()
	if want == nil {
		e.lacks(name)
		return
	}
	var chunks []librados.Chunk
	var xattrs, omap map[string][]byte
	info, err := e.pool.Read(e.ctx, name,
		librados.ReadXattrs(&xattrs), librados.ReadSparse(&chunks, 0, math.MaxInt64), librados.ReadOmapKeys(&omap, "0", "1", "2"))
	e.ok(err)
	data := make([]byte, info.Size)
	for _, c := range chunks {
		copy(data[c.Offset:], c.Data)
	}
	e.same(data, want.data)
	if !maps.EqualFunc(xattrs, want.xattrs, bytes.Equal) || !maps.EqualFunc(omap, want.omap, bytes.Equal) {
		e.Fatalf("got %q and %q, want %q and %q", xattrs, omap, want.xattrs, want.omap)
	}
}

// changesLead checks that the reported changes turn one version's data into the other's.
func (e *env) changesLead(name string, since rados.SnapID, from, to *version) {
	e.Helper()
	c, old := e.changes(name, since), from.clone().data
	if c.Existed != (from != nil) || c.Size != int64(len(old)) {
		e.Fatalf("got %+v for a version of %d bytes", c, len(old))
	}
	size := max(len(old), len(to.data))
	got, want := resized(old, size), resized(to.data, size)
	for _, x := range c.Extents {
		from, to := min(x.Offset, int64(size)), min(x.Offset+x.Length, int64(size))
		copy(got[from:to], want[from:to])
	}
	e.same(got, want)
}

// mutate makes a random change to the object "o", and returns what it then is.
func (e *env) mutate(rnd *rand.Rand, was *version) *version {
	e.Helper()
	const span = 300 << 10
	v, key := was.clone(), fmt.Sprint(rnd.IntN(3))
	off, data := rnd.IntN(span), random(rnd.Uint64(), 1+rnd.IntN(20<<10))
	var effect librados.Effect
	switch rnd.IntN(12) {
	case 0:
		e.stream("o", bytes.Repeat(data, 8))
		v.data = bytes.Repeat(data, 8)
		return v
	case 1:
		effect, v.data = librados.Replace(data), data
	case 2:
		effect, v = librados.Remove(), nil
	case 3:
		effect, v.data = librados.Truncate(int64(off)), resized(v.data, off)
	case 4:
		effect = librados.Zero(int64(off), int64(len(data)))
		clear(v.data[min(off, len(v.data)):min(off+len(data), len(v.data))])
	case 5:
		effect, v.xattrs[key] = librados.SetXattr(key, data[:1]), data[:1]
	case 6:
		effect, v.omap[key] = librados.SetOmap(key, data[:1]), data[:1]
	case 7:
		effect = librados.RemoveOmap(key)
		delete(v.omap, key)
	default:
		effect, v.data = librados.WriteAt(data, int64(off)), resized(v.data, max(len(v.data), off+len(data)))
		copy(v.data[off:], data)
	}
	_, err := e.pool.Do(e.ctx, "o", effect)
	if errors.Is(err, librados.ErrStriped) || was == nil && errors.Is(err, fs.ErrNotExist) {
		return was
	}
	e.ok(err)
	return v
}

func TestSnapshotsAgainstAModel(t *testing.T) {
	e := newEnv(t, librados.WithPartSize(64<<10)).with(librados.InSnapshotSet("set"))
	rnd := rand.New(noise(4))
	var head *version
	var ids []rados.SnapID
	kept := map[rados.SnapID]*version{}
	for range shorter(300, 40) {
		switch n := rnd.IntN(12); {
		case n < 2 || len(ids) == 0:
			ids = append(ids, e.snapshot(""))
			kept[ids[len(ids)-1]] = head
		case n == 2 && len(ids) > 3:
			i := rnd.IntN(len(ids))
			e.ok(e.pool.RemoveSnapshot(e.ctx, ids[i]))
			ids = slices.Delete(ids, i, i+1)
			e.ok(errOf(e.pool.Collect(e.ctx, librados.SkipGrace())))
		case n < 5:
			id := ids[rnd.IntN(len(ids))]
			e.ok(e.pool.Rollback(e.ctx, "o", id))
			head = kept[id]
		default:
			head = e.mutate(rnd, head)
		}
		id := ids[rnd.IntN(len(ids))]
		e.shows("o", head)
		e.at(id).shows("o", kept[id])
		if head != nil {
			e.changesLead("o", id, kept[id], head)
			e.changesLead("o", 0, nil, head)
		}
		if last := ids[len(ids)-1]; kept[last] != nil {
			e.at(last).changesLead("o", id, kept[id], kept[last])
		}
	}
}

func TestRollbackWritesOnlyDifferences(t *testing.T) {
	if testing.Short() {
		t.Skip("moves megabytes of omap")
	}
	e := newEnv(t)
	data := random(1, 1<<20)
	e.ok(e.pool.Put(e.ctx, "o", data))
	for i := range 6 { // More than one write could set.
		e.ok(e.pool.SetOmap(e.ctx, "o", map[string][]byte{fmt.Sprint(i): data}))
	}
	id := e.snapshot("s")
	e.ok(e.pool.WriteAt(e.ctx, "o", make([]byte, 4096), 8192, librados.RemoveOmap("3"), librados.SetOmap("new", nil)))
	e.fails(e.pool.Rollback(e.ctx, "o", id, librados.IfAbsent()), fs.ErrExist)
	e.fails(e.pool.Rollback(e.ctx, "o", id, librados.Create()), fs.ErrInvalid, "no effects")
	var v uint64
	e.ok(e.pool.Rollback(e.ctx, "o", id, librados.VersionTo(&v)))
	e.holds("o", data)
	omap := all(e, e.pool.Omap(e.ctx, "o"))
	if got := e.changes("o", id).Extents; !slices.Equal(got, []librados.Extent{{Offset: 8192, Length: 4096}}) || len(omap) != 6 || omap[3].Key != "3" || v != e.stat("o").Version {
		t.Fatalf("version %d has the changes %v and %d keys", v, got, len(omap))
	}
	e.ok(e.pool.Remove(e.ctx, "o"))
	e.fails(e.pool.Rollback(e.ctx, "o", id), librados.ErrTooLarge, "4 MiB")
	e.lacks("o")
}

func TestRollbackIsAtomicAmongWriters(t *testing.T) {
	e := newEnv(t)
	e.put("o", "old")
	id := e.snapshot("s")
	var stop atomic.Bool
	var g errgroup.Group
	g.Go(func() (err error) {
		for err == nil && !stop.Load() {
			err = e.pool.Append(e.ctx, "o", []byte("+"))
		}
		return err
	})
	defer func() { stop.Store(true); e.ok(g.Wait()) }()
	for range shorter(30, 5) {
		e.ok(e.pool.WriteAt(e.ctx, "o", []byte("new"), 0))
		e.ok(e.pool.Rollback(e.ctx, "o", id))
		data, err := e.pool.Get(e.ctx, "o")
		e.ok(err)
		e.same(bytes.TrimRight(data, "+"), []byte("old"))
	}
}

// The queries of one read share a reply's room for extents, so the last come in pages.
func TestSparseReadsAndChangesComeInPages(t *testing.T) {
	e := newEnv(t)
	const extents, queries = 1000, 70
	id := e.snapshot("s")
	data := random(1, extents*4096)
	var writes []librados.WriteOption
	for i := range int64(extents) {
		writes = append(writes, librados.WriteAt(data[i*4096:][:4096], i*8192))
	}
	e.ok(errOf(e.pool.Do(e.ctx, "o", writes...)))
	var reads []librados.ReadOption
	changes := make([]librados.Changes, queries)
	for i := range changes {
		reads = append(reads, librados.ReadChanges(&changes[i], id, 0, math.MaxInt64))
	}
	var chunks []librados.Chunk
	var tail []byte
	e.ok(errOf(e.pool.Read(e.ctx, "o", append(reads, librados.ReadSparse(&chunks, 0, math.MaxInt64), librados.ReadData(&tail, 0, 9))...)))
	e.same(tail, data[:9])
	if len(chunks) != extents || slices.ContainsFunc(changes, func(c librados.Changes) bool { return len(c.Extents) != extents }) {
		t.Fatalf("got %d chunks, and %d changes in the last answer", len(chunks), len(changes[len(changes)-1].Extents))
	}
	for i, c := range chunks {
		if e.same(c.Data, data[i*4096:][:4096]); c.Offset != int64(i)*8192 {
			t.Fatalf("chunk %d is at %d", i, c.Offset)
		}
	}
}
