package store

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/extmap"
	"github.com/shoal-storage/shoal/internal/store/index"
	"github.com/shoal-storage/shoal/rados"
)

// keepAndChange is change for the first write after snapshot snap.
func keepAndChange(t testing.TB, s *Store, snap rados.SnapID, name string, data []byte, effects ...object.Effect) {
	t.Helper()
	d := s.PG(wholePool)
	e := nextEntry(d, name, data, effects...)
	e.Born, e.Pin = snap, snap
	mustAppend(t, d, e)
	settle(t, s)
	d.Apply(e.Seq)
}

// changeAndKeep makes a clone of what the effects leave, and waits for no flush.
func changeAndKeep(t testing.TB, d object.Disk, k object.Key, data []byte, effects ...object.Effect) {
	t.Helper()
	c := &object.Copy{
		Key: k.Head(), Mode: object.CopyDelta, Effects: effects, Data: buf.Buf{B: data},
		Info: d.Stat(k.Head()).After(effects, object.Seq(k.Snap), 0), Keep: object.Keep{Snap: k.Snap, Pin: k.Snap, Made: object.Seq(k.Snap)},
	}
	if !d.Stat(c.Key).Exists() {
		c.Mode = object.CopyWhole
	}
	mustCopy(t, d, c)
}

var touch = object.Effect{Kind: object.Create}

func countRows(t testing.TB, s *Store, kinds ...byte) (n int) {
	t.Helper()
	must(t, s.checkpointNow())
	for _, kind := range kinds {
		must(t, s.index.Read(func(rows index.Rows) error {
			return index.Each(rows, kind, func(_, _ []byte) error {
				n++
				return nil
			})
		}))
	}
	return n
}

// rowReads counts the rows that a PG looks up or passes over during work.
func rowReads(s *Store, id rados.PGID, work func()) int64 {
	count := func() int64 {
		p := s.pg(id)
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.rows.Gets() + s.index.Steps()
	}
	before := count()
	work()
	return count() - before
}

func wantAtMost(t testing.TB, what string, got, limit int64) {
	t.Helper()
	if t.Logf("%s: %d", what, got); got > limit {
		t.Fatalf("that is over %d", limit)
	}
}

func (r *rig) wantUsed(blocks int64) {
	r.Helper()
	if must(r, r.Check()); usedBytes(r.Store) != blocks*blockSize {
		r.Fatalf("%d blocks are used, want %d", usedBytes(r.Store)/blockSize, blocks)
	}
}

func (r *rig) readAt(snap rados.SnapID) object.Data {
	d, k := r.PG(wholePool), key("a").At(snap)
	return d.Reread(k, object.Range{Len: d.Stat(k).Size})
}

func TestWriteAfterASnapshotTakesKilobytes(t *testing.T) {
	r := newRig(t, 48<<20)
	d, old, block := r.PG(wholePool), noise(1, 4<<20), noise(2, blockSize)
	put(t, r.Store, "a", old)
	r.wantUsed(1024)
	keepAndChange(t, r.Store, 1, "a", block, writeAt(1<<20, block))
	wantAtMost(t, "bytes of the index changed", r.index.DirtyBytes(), 8<<10)
	r.wantUsed(1025)
	expectBad(t, r.readAt(1), old)
	if got, want := d.Usage(), (object.Usage{Objects: 1, Bytes: 4 << 20, Clones: 1}); got != want {
		t.Fatalf("usage %+v, want %+v", got, want)
	}
	d.Repin(key("a").At(1), 0)
	r.wantUsed(1024)
	expect(t, r.Store, "a", slices.Concat(old[:1<<20], block, old[1<<20+blockSize:]))
}

func TestPGWithoutClonesLooksForNone(t *testing.T) {
	r := newRig(t, 8<<20)
	put(t, r.Store, "a", noise(1, blockSize))
	change(t, r.Store, "a", nil, setAttr)
	d := r.PG(wholePool)
	wantAtMost(t, "reads to find no clone", rowReads(r.Store, wholePool, func() {
		d.LastClone(key("a"))
		d.NextClone(key("a"))
		d.Pinned(0, 10)
	}), 0)
	// One is the test's own, for the version.
	wantAtMost(t, "reads of a write", rowReads(r.Store, wholePool, func() {
		change(t, r.Store, "a", noise(2, blockSize), writeAt(0, noise(2, blockSize)), setAttr)
	}), 2)
}

func TestChangesLeaveOutWhatIsShared(t *testing.T) {
	r := newRig(t, 8<<20)
	r.stopChores()
	r.chores.Wait()
	const size = 2 * extmap.Size
	d, a := r.PG(wholePool), key("a")
	changeAndKeep(t, d, a.At(1), noise(1, size), writeAt(0, noise(1, size)))
	changeAndKeep(t, d, a.At(2), noise(2, blockSize+10), writeAt(blockSize, noise(2, blockSize+10)))
	changeAndKeep(t, d, a.At(3), []byte("far"), object.Effect{Kind: object.Zero, Off: extmap.Size, Len: 5000}, writeAt(4*size, []byte("far")))
	changeAndKeep(t, d, a.At(4), nil, object.Effect{Kind: object.Truncate, Off: size - 7})
	first, zeroed, far := span(blockSize, 2*blockSize+10), span(extmap.Size, extmap.Size+5000), span(4*size, 4*size+3)
	for _, c := range []struct {
		x, y rados.SnapID
		want []object.Range
	}{
		{1, 2, []object.Range{first}}, {2, 3, []object.Range{zeroed, far}}, {3, 1, []object.Range{first, zeroed, far}},
		{3, 0, []object.Range{span(size-7, size), far}}, {4, 0, nil},
	} {
		if got := d.Changes(a.At(c.x), a.At(c.y), object.Range{Len: rados.MaxObject}); !slices.Equal(got, c.want) {
			t.Errorf("between %d and %d: %v, want %v", c.x, c.y, got, c.want)
		}
	}
}

func TestManyClonesCostNoMoreThanFew(t *testing.T) {
	const blocks = 2 * extmap.Blocks
	clones := shorter(1000, 20)
	for order, snap := range map[string]func(i int) int{
		"oldest first": func(i int) int { return 1 + i },
		"newest first": func(i int) int { return clones - i },
		"scattered":    func(i int) int { return 1 + i*367%clones },
	} {
		t.Run(order, func(t *testing.T) {
			r := newRig(t, 48<<20)
			r.stopChores()
			r.chores.Wait()
			d, a, want := r.PG(wholePool), key("a"), noise(1, blocks*blockSize)
			put(t, r.Store, "a", want)
			wantAtMost(t, "reads to make them", rowReads(r.Store, wholePool, func() {
				for i := range clones {
					off, block := i%blocks*blockSize, noise(uint64(2+i), blockSize)
					changeAndKeep(t, d, a.At(rados.SnapID(1+i)), block, writeAt(int64(off), block),
						object.Effect{Kind: object.SetAttr, Key: "count", Value: fmt.Sprint(i)})
					copy(want[off:], block)
				}
			}), int64(30*clones))
			r.wantUsed(int64(blocks + clones - 1))
			wantAtMost(t, "reads to find and drop them", rowReads(r.Store, wholePool, func() {
				for i := range clones {
					d.LastClone(a)
					d.NextClone(a)
					d.Repin(d.Pinned(rados.SnapID(snap(i)), 1)[0].Key, 0)
				}
			}), int64(100*clones))
			r.wantUsed(blocks)
			expect(t, r.Store, "a", want)
		})
	}
}

func TestPinnedLeapsOverOtherClones(t *testing.T) {
	r := newRig(t, 48<<20)
	pgs := []rados.PGID{rados.PGAt(1, 2, 0), rados.PGAt(1, 2, 1), rados.PGAt(1, 2, 2)}
	for i, id := range pgs {
		for n := range shorter(300, 20) {
			for snap := range rados.SnapID(3) {
				if i != 1 || snap == 2 {
					changeAndKeep(t, r.PG(id), object.Key{Hash: id.Start + rados.Hash(n), Name: "a", Snap: 1 + snap}, nil, touch)
				}
			}
		}
	}
	must(t, r.Check())
	wantAtMost(t, "reads", rowReads(r.Store, pgs[1], func() {
		if got := r.PG(pgs[1]).Pinned(0, 2); len(got) != 2 || got[0].Pin != 3 || got[1].Key.Hash != pgs[1].Start+1 {
			t.Fatalf("%+v", got)
		}
	}), 40)
}

func TestHugeOmapIsKeptAndDroppedAtOnce(t *testing.T) {
	n := shorter(scale(20_000, 1_000_000), omapPage)
	f := newOmapStore(t)
	f.editInPages("fs", object.SetAttr, n)
	d, fs := f.PG(wholePool), key("fs")
	cheap := func(what string, work func()) {
		t.Helper()
		must(t, f.checkpointNow())
		wantAtMost(t, what+", reads", rowReads(f.Store, wholePool, work), flatSteps)
		wantAtMost(t, what+", bytes of the index", f.index.DirtyBytes(), 4<<10)
	}
	wantValue := func(snap rados.SnapID, i int, want string) {
		t.Helper()
		if got, _ := d.Attr(fs.At(snap), object.Omap, omapKey(i)); got != want {
			t.Fatalf("key %d at %d is %q, want %q", i, snap, got, want)
		}
	}
	set := func(value string) object.Effect {
		return object.Effect{Kind: object.SetAttr, Space: object.Omap, Key: omapKey(7), Value: value}
	}
	for snap := range rados.SnapID(3) {
		cheap("a first write", func() { keepAndChange(t, f.Store, 1+snap, "fs", nil, set(fmt.Sprint(snap))) })
	}
	cheap("dropping a clone", func() { d.Repin(fs.At(2), 0) })
	cheap("clearing it", func() {
		keepAndChange(t, f.Store, 4, "fs", nil, object.Effect{Kind: object.DeleteAttrs, Space: object.Omap}, set("new"))
	})
	for snap, want := range map[rados.SnapID]string{1: "v", 3: "1", 4: "2", 0: "new"} {
		wantValue(snap, 7, want)
	}
	wantValue(0, n-1, "")
	if got := attrsOf(d, fs.At(1), object.Omap, "", ""); len(got) != n {
		t.Fatalf("the clone has %d keys", len(got))
	}
	for _, snap := range []rados.SnapID{4, 1, 3} {
		wantValue(snap, n-1, "v")
		cheap("dropping a clone", func() { d.Repin(fs.At(snap), 0) })
	}
	if must(t, f.Check()); countRows(t, f.Store, rowAttr, rowTable, rowUndo) != 1 {
		t.Fatal("the clones have left rows")
	}
}

func TestSweepRemovesWhatNoVersionHas(t *testing.T) {
	const keys = sweepRows + 100
	r := newRig(t, 48<<20)
	r.stopChores()
	r.chores.Wait()
	d, a := r.PG(wholePool), key("a")
	for snap := range rados.SnapID(4) {
		changeAndKeep(t, d, a.At(1+snap), nil, omapEffects(object.SetAttr, 0, keys)...)
	}
	r.delta("a", nil, omapEffects(object.SetAttr, 0, 2*keys)...)
	d.Repin(a.At(3), 0)
	// The second clone goes when the sweep has passed some of its rows.
	r.pg(wholePool).sweepSome()
	d.Repin(a.At(1), 0)
	settle(t, r.Store)
	r.crash()
	eventually(t, "two clones' rows are left", func() bool { return countRows(t, r.Store, rowUndo) == 3*keys })
	change(t, r.Store, "a", nil, object.Effect{Kind: object.Remove})
	eventually(t, "the head's rows are gone", func() bool { return countRows(t, r.Store, rowAttr, rowSweep) == 0 })
	if got := attrsOf(r.PG(wholePool), a.At(4), object.Omap, "", ""); len(got) != keys {
		t.Fatalf("the clone has %d keys", len(got))
	}
	must(t, r.Check())
}

func TestSweepSparesWhatADerivedHeadPreserves(t *testing.T) {
	r := newRig(t, 48<<20)
	r.stopChores()
	r.chores.Wait()
	d, a := r.PG(wholePool), key("a")
	changeAndKeep(t, d, a.At(1), nil, omapEffects(object.SetAttr, 0, sweepRows+1)...)
	changeAndKeep(t, d, a.At(2), nil, omapEffects(object.SetAttr, 0, sweepRows+1)...)
	d.Repin(a.At(2), 0)
	p := r.pg(wholePool)
	p.sweepSome()
	// The row at which the sweep stands is replaced by one of a later generation.
	mustCopy(t, d, &object.Copy{Key: a, Mode: object.CopyDerived, Effects: omapEffects(object.DeleteAttr, 0, sweepRows+1), Info: object.Info{Version: 9}})
	for p.sweepSome() != 0 {
	}
	if got := attrsOf(d, a.At(1), object.Omap, "", ""); len(got) != sweepRows+1 {
		t.Fatalf("the clone has %d keys", len(got))
	}
}

func (r *rig) repairAt(snap rados.SnapID, off int64, data []byte) {
	d, k := r.PG(wholePool), key("a").At(snap)
	mustCopy(r, d, &object.Copy{Key: k, Mode: object.CopyDelta, Effects: []object.Effect{writeAt(off, data)}, Data: buf.Buf{B: data}, Info: d.Stat(k)})
	settle(r, r.Store)
}

func TestRepairMendsEverySharer(t *testing.T) {
	for _, repaired := range []rados.SnapID{0, 1, 4} {
		t.Run(fmt.Sprint("through version ", repaired), func(t *testing.T) {
			r := newRig(t, 8<<20)
			d, want := r.PG(wholePool), noise(1, 2*blockSize+2000)
			put(t, r.Store, "a", want)
			for _, snap := range []rados.SnapID{1, 2, 4} {
				changeAndKeep(t, d, key("a").At(snap), nil, touch)
			}
			between := wholeCopy("a", want)
			between.Key.Snap, between.Keep.Pin = 3, 3
			mustCopy(t, d, between)
			r.wantUsed(6)
			damages["rot"](r, 1)
			damages["EIO"](r, 2)
			expectBad(t, r.readAt(2), want, span(blockSize, int64(len(want))))
			r.repairAt(repaired, blockSize, want[blockSize:])
			r.crash()
			for snap := range rados.SnapID(5) {
				expectBad(t, r.readAt(snap), want)
			}
			r.wantUsed(6)
		})
	}
}

// The repaired block has a fragment in it that the older clone lacks.
func TestRepairThatSuitsOneVersionLeavesTheOthersTheirBlock(t *testing.T) {
	r := newRig(t, 8<<20)
	d, a, old := r.PG(wholePool), key("a"), noise(1, blockSize)
	changeAndKeep(t, d, a.At(1), old, writeAt(0, old))
	changeAndKeep(t, d, a.At(2), []byte("new"), writeAt(5, []byte("new")))
	want := slices.Concat(old[:5], []byte("new"), old[8:])
	r.repairAt(2, 0, want)
	r.wantUsed(2)
	expectBad(t, r.readAt(1), old)
	d.Repin(a.At(1), 0)
	r.wantUsed(2)
	expectBad(t, r.readAt(0), want)
	put(t, r.Store, "a", nil)
	r.wantUsed(1)
	expectBad(t, r.readAt(2), want)
}

func TestMergeLeavesClonesAlone(t *testing.T) {
	r := newRig(t, 8<<20)
	d, old, part := r.PG(wholePool), noise(1, blockSize), noise(2, 2000)
	put(t, r.Store, "a", old)
	changeAndKeep(t, d, key("a").At(1), part, writeAt(1, part))
	want := slices.Concat(old[:1], part, old[2001:])
	eventually(t, "the head is merged", func() bool { return len(r.firstShard("a").Fragments) == 0 })
	r.wantUsed(2)
	expectBad(t, r.readAt(0), want)
	expectBad(t, r.readAt(1), want)
}

func TestFullDeviceDropsClones(t *testing.T) {
	r := newRig(t, 8<<20)
	d, block := r.PG(wholePool), noise(1, blockSize)
	all := noise(2, int(d.Room()))
	put(t, r.Store, "a", all)
	for i := 0; ; i++ {
		if _, err := d.Copy(wholeCopy(fmt.Sprint(i), block), true); err != nil {
			break
		}
	}
	keepAndChange(t, r.Store, 1, "a", nil, object.Effect{Kind: object.Remove})
	wantNoSpace(t, d, nextEntry(d, "more", block, writeAt(0, block)), true)
	d.Repin(key("a").At(1), 0)
	put(t, r.Store, "more", all[:len(all)/2])
	must(t, r.Check())
}

func TestNewFamilyUnderADestroyedName(t *testing.T) {
	r := newRig(t, 8<<20)
	r.stopChores()
	r.chores.Wait()
	d, a := r.PG(wholePool), key("a")
	build := func(seed uint64, snaps ...rados.SnapID) {
		put(t, r.Store, "a", noise(seed, 4*blockSize))
		for _, snap := range snaps {
			changeAndKeep(t, d, a.At(snap), noise(seed, blockSize), writeAt(0, noise(seed, blockSize)), setAttr)
		}
	}
	build(1, 1, 2, 3, 4, 5)
	d.Destroy(object.Standing{})
	build(2, 2, 4)
	clones := clonesOf(d, a)
	if last, _ := d.LastClone(a); len(clones) != 2 || last != clones[1] || !slices.Equal(d.Pinned(0, 9), clones[:1]) {
		t.Fatalf("clones %+v, the last %+v, pinned %+v", clones, last, d.Pinned(0, 9))
	}
	r.wantUsed(6 + 5)
	r.pg(wholePool).purgeSome()
	r.wantUsed(5)
	settle(t, r.Store)
	r.crash()
	if got, err := fill(r.readAt(2), 4*blockSize); err != nil || !bytes.Equal(got, noise(2, 4*blockSize)) {
		t.Fatalf("the new clone differs: %v", err)
	}
	// Clones alone are something to destroy too.
	change(t, r.Store, "a", nil, object.Effect{Kind: object.Remove})
	r.PG(wholePool).Destroy(object.Standing{})
	r.wantEmpty()
}

func TestFsckUnderstandsClones(t *testing.T) {
	a := key("a")
	alter := func(p *pg, snap rados.SnapID, change func(*node)) {
		n := p.node(a.At(snap))
		change(&n)
		p.putRow(a.At(snap), n)
	}
	for name, c := range map[string]struct {
		spoil func(r *rig, p *pg)
		want  []string
	}{
		"sound":        {func(*rig, *pg) {}, nil},
		"shared block": {func(r *rig, _ *pg) { damages["rot"](r, 0) }, []string{"at snapshot 1: bytes 0-4095 fail"}},
		"no pin row":   {func(_ *rig, p *pg) { p.rows.Put(pinKey(1, 2, a.At(2)), nil) }, []string{"a list of clones lacks it"}},
		"no clone row": {func(_ *rig, p *pg) { p.rows.Put(cloneKey(1, a.At(2)), nil) }, []string{"a list of clones lacks it"}},
		"wrong pin": {
			func(_ *rig, p *pg) { alter(p, 2, func(n *node) { n.pin = 1 }) }, []string{"a list of clones lacks it", "nothing owns it"},
		},
		"gap": {func(_ *rig, p *pg) { alter(p, 2, func(n *node) { n.inline = nil }) }, []string{"owned twice"}},
		"link": {
			func(_ *rig, p *pg) { alter(p, 1, func(n *node) { n.links[newer] = link{} }) }, []string{"link to version 1 is broken"},
		},
		"generation": {
			func(_ *rig, p *pg) { alter(p, 3, func(n *node) { n.views[object.Omap].generation = 9 }) }, []string{"do not match"},
		},
		"stray undo row": {func(_ *rig, p *pg) { p.rows.Put(tableID{id: 99}.undoKey("k", 1), []byte{0}) }, []string{"nothing owns it"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 8<<20)
			put(t, r.Store, "a", noise(1, blockSize))
			for snap := range rados.SnapID(2) {
				keepAndChange(t, r.Store, 1+snap, "a", nil, setAttr)
				change(t, r.Store, "a", nil, setAttr)
			}
			keepAndChange(t, r.Store, 3, "a", nil, setAttr)
			c.spoil(r, r.pg(wholePool))
			must(t, r.checkpointNow())
			report := r.stopAndFsck()
			if wantProblems(t, report.Problems, c.want...); len(report.Problems) != len(c.want) || report.Clones != 3 {
				t.Fatalf("%+v", report)
			}
		})
	}
}

func TestBrokenClonePreconditionsPanic(t *testing.T) {
	r := newRig(t, 8<<20)
	d, a, info := r.PG(wholePool), key("a"), object.Info{Version: 1}
	changeAndKeep(t, d, a.At(5), nil, touch)
	copying := func(c object.Copy) func() { return func() { mustCopy(t, d, &c) } }
	for precondition, call := range map[string]func(){
		"needs its clone":  func() { d.Repin(a.At(4), 1) },
		"two versions":     func() { d.Changes(a, a.At(4), object.Range{}) },
		"changes a head":   func() { keepAndChange(t, r.Store, 6, "absent", nil, touch) },
		"needs a pin":      copying(object.Copy{Key: a.At(4), Mode: object.CopyWhole, Info: info}),
		"can be derived":   copying(object.Copy{Key: key("b"), Mode: object.CopyDerived, Info: info}),
		"head that exists": copying(object.Copy{Key: a, Mode: object.CopyWhole, Keep: object.Keep{Snap: 6, Pin: 6, Made: 6}}),
		"be the newest":    copying(object.Copy{Key: a, Mode: object.CopyDelta, Info: info, Keep: object.Keep{Snap: 4, Pin: 4, Made: 6}}),
	} {
		func() {
			defer func() { wantError(t, fmt.Errorf("%v", recover()), precondition) }()
			call()
		}()
	}
	must(t, r.Check())
}
