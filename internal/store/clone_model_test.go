package store

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/object/memdisk"
	"github.com/shoal-storage/shoal/rados"
)

func TestCrashesLeaveAPrefixOfClones(t *testing.T) {
	for seed := range uint64(shorter(scale(4, 300), 1)) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			m := newModelRun(t, seed)
			m.cloning, m.roots, m.pgs = true, m.roots[:1+seed%2], m.pgs[:1+seed%2]
			for range shorter(8, 2) {
				m.runUntilCrash()
			}
			if m.oneIn(2) {
				m.removeAll()
			}
			m.destroyAll()
		})
	}
}

func (w *workload) head(id rados.PGID) object.Key {
	if w.cloning {
		return keysOf(id)[w.rng.IntN(5)/4]
	}
	return pick(w.rng, keysOf(id))
}

func clonesOf(d object.Disk, k object.Key) (clones []object.Clone) {
	for c, ok := d.NextClone(k.Head()); ok; c, ok = d.NextClone(c.Key) {
		clones = append(clones, c)
	}
	return clones
}

// version draws a head, one of its clones, or a place among them.
func (w *workload) version(id rados.PGID, d object.Disk) object.Key {
	k := w.head(id)
	switch clones := clonesOf(d, k); {
	case len(clones) == 0 || w.oneIn(2):
		return k
	case w.oneIn(2):
		return k.At(max(1, pick(w.rng, clones).Key.Snap-1))
	default:
		return pick(w.rng, clones).Key
	}
}

func (w *workload) pin() rados.SnapID { return 1 + w.snap - min(w.snap, 1+rados.SnapID(w.rng.IntN(9))) }

// nextSnap leaves gaps for clones that arrive whole, and now and then repeats itself.
func (w *workload) nextSnap() rados.SnapID {
	if w.snap == 0 || !w.oneIn(8) {
		w.snap += 2
	}
	return w.snap
}

func (w *workload) lineage(e *object.Entry) object.Lineage {
	l := object.Lineage{Born: w.snap, Set: clustermap.SnapSet(w.rng.IntN(2))}
	switch {
	case e.Prev == 0 && w.oneIn(6):
		l.Follows = w.between(1, e.Seq)
	case e.Prev != 0 && (w.oneIn(8) || w.cloning && w.oneIn(2)):
		l.Born = w.nextSnap()
		l.Pin = w.pin()
	}
	return l
}

// addClones may have c derive a head, or keep one. Its clones count as made
// after every pending entry, whose snapshots may be earlier.
func (w *workload) addClones(c *object.Copy, d object.Disk) {
	last, cloned := d.LastClone(c.Key)
	made := max(d.State().Last.Seq, last.Info.Made+1)
	if c.Key.Snap != 0 {
		c.Info.Made, c.Keep.Pin = made, w.pin()
		return
	}
	if cloned && c.Mode == object.CopyWhole && !w.oneIn(4) {
		c.Mode, c.Info.Size = object.CopyDerived, max(c.Info.Size, last.Info.Size)
	}
	if w.oneIn(3) {
		c.Keep = object.Keep{Snap: w.nextSnap(), Pin: w.pin(), Made: made, Set: 1}
	}
}

func (m *modelRun) cloneStep(p *modelPG) {
	k := m.version(p.id, p.model)
	info, s := p.model.Stat(k), p.model.State()
	switch n := m.rng.IntN(10); {
	case !info.Exists() || k.Snap == 0 && n < 8:
		e := m.entry(p.id, s.Last.Seq, versionsAt(p.model, s.Last.Seq))
		defer e.Data.Release()
		if m.both(p, func(d object.Disk) (object.Ticket, error) { return d.Append(e, false) }) && m.sync() {
			m.both(p, func(d object.Disk) (object.Ticket, error) { return d.Apply(e.Seq), nil })
		}
	case n < 1:
		m.repin(p, k, m.pin())
	case n < 5:
		m.repin(p, k, 0)
	case m.sync():
		m.repair(p, k, info)
	}
}

// repin goes beneath Repin, which returns no ticket to pair.
func (m *modelRun) repin(p *modelPG, k object.Key, pin rados.SnapID) {
	mine := m.pg(p.id)
	mine.mu.Lock()
	defer mine.mu.Unlock()
	p.model.Repin(k, pin)
	m.pair(mine.note(&record{kind: kindRepin, key: k, pin: pin}))
}

// repair writes blocks again, now and then with bytes that no other version may get.
func (m *modelRun) repair(p *modelPG, k object.Key, info object.Info) {
	r := m.someRange(info.Size)
	if r = span(r.Off&^(blockSize-1), min(roundUp(r.End()), info.Size)); m.oneIn(2) {
		r = span(0, min(info.Size, 2*maxInline))
	}
	data, err := fill(p.model.Read(k, r), r.Len)
	if must(m, err); m.oneIn(2) {
		data = noise(m.rng.Uint64(), len(data))
	}
	c := &object.Copy{Key: k, Mode: object.CopyDelta, Effects: []object.Effect{writeAt(r.Off, data)}, Data: buf.Buf{B: data}, Info: info}
	if m.both(p, func(d object.Disk) (object.Ticket, error) { return d.Copy(c, false) }) {
		delete(p.staged, k)
	}
}

func (m *modelRun) compareFamily(d, want object.Disk, head object.Key) {
	clones := clonesOf(want, head)
	m.same("clones", clonesOf(d, head), clones)
	m.same("last clone", fmt.Sprint(d.LastClone(head)), fmt.Sprint(want.LastClone(head)))
	var versions []object.Key
	for _, c := range clones {
		m.compareObject(d, want, c.Key)
		versions = append(versions, c.Key)
	}
	if want.Stat(head).Exists() {
		versions = append(versions, head)
	}
	for i, k := range versions {
		m.compareChanges(d, want, k, versions[max(i-1, 0)], object.Range{Len: rados.MaxObject})
		m.compareChanges(d, want, k, pick(m.rng, versions), m.someRange(rados.MaxObject))
	}
}

// covers reports whether each of parts lies within one of ranges, which are in order.
func covers(ranges, parts []object.Range) bool {
	for _, part := range parts {
		for len(ranges) > 0 && ranges[0].End() < part.End() {
			ranges = ranges[1:]
		}
		if len(ranges) == 0 || ranges[0].Off > part.Off {
			return false
		}
	}
	return true
}

func (m *modelRun) compareChanges(d, want object.Disk, a, b object.Key, r object.Range) {
	changes, next := d.Changes(a, b, r), r.Off-1
	for _, c := range changes {
		m.same("changes are in order, merged and in range", c.Off > next && c.Len > 0 && c.End() <= r.End(), true)
		next = c.End()
	}
	m.same("every change is reported", covers(changes, want.Changes(a, b, r)), true)
	m.same("a version differs from itself", a == b && len(changes) > 0, false)
	var held []object.Range
	extents := slices.Concat(d.Extents(a, r), d.Extents(b, r))
	slices.SortFunc(extents, func(x, y object.Range) int { return int(x.Off - y.Off) })
	next = 0
	for _, e := range extents {
		held, next = extend(held, max(next, e.Off), e.End()), max(next, e.End())
	}
	m.same("no change is a hole in both", covers(held, changes), true)
}

func (m *modelRun) comparePins(d, want object.Disk) {
	for from := rados.SnapID(0); ; {
		limit := 1 + m.rng.IntN(3)
		pinned := want.Pinned(from, limit)
		if m.same("pinned", d.Pinned(from, limit), pinned); len(pinned) == 0 {
			return
		}
		from = pinned[0].Pin + 1
	}
}

// removeAll shows that all space comes back one version at a time too.
func (m *modelRun) removeAll() {
	for _, p := range m.pgs {
		d := m.PG(p.id)
		_, err := d.Rewrite(&object.Rewrite{Keep: d.State().Applied.Seq})
		must(m, err)
		all := d.List(object.Key{}, math.MaxInt)
		for _, i := range m.rng.Perm(len(all)) {
			mustCopy(m, d, &object.Copy{Key: all[i].Key, Mode: object.CopyAbsent})
		}
	}
	m.wantEmpty()
}

// wantEmpty waits until no block is used and no object has left a row.
func (r *rig) wantEmpty() {
	r.Helper()
	eventually(r, "the chores are done", func() bool {
		return !slices.ContainsFunc(r.allPGs(), func(p *pg) bool {
			p.mu.Lock()
			defer p.mu.Unlock()
			return len(p.dead) > 0 || p.sweeping
		})
	})
	must(r, r.Check())
	if used, rows := usedBytes(r.Store), countRows(r, r.Store, rowAttr, rowShard, rowClone, rowPin, rowObject, rowSweep, rowTable, rowUndo); used != 0 || rows != 0 {
		r.Fatalf("%d bytes and %d rows are left", used, rows)
	}
}

// Sweeps go a page at a time here, with changes between the pages.
func TestSharedAttrsFollowTheModel(t *testing.T) {
	for seed := range uint64(shorter(scale(2, 100), 1)) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			m := &modelRun{rig: newRig(t, 48<<20), workload: workload{rng: rand.New(rand.NewPCG(seed, 1))}, journal: memdisk.NewJournal()}
			m.stopChores()
			m.chores.Wait()
			p := &modelPG{id: wholePool, model: memdisk.New(wholePool, m.journal)}
			for i := range shorter(200, 20) {
				if m.attrStep(p); i%20 == 19 && m.sync() {
					m.compareObject(m.PG(p.id), p.model, key("a"))
					m.compareFamily(m.PG(p.id), p.model, key("a"))
					must(t, m.Check())
				}
			}
		})
	}
}

func (m *modelRun) attrStep(p *modelPG) {
	c := &object.Copy{Key: key("a"), Mode: object.CopyDelta, Info: object.Info{Version: 1}}
	clones, headless := clonesOf(p.model, c.Key), !p.model.Stat(c.Key).Exists()
	switch n := m.rng.IntN(20); {
	case n < 3:
		m.pg(p.id).sweepSome()
		return
	case n < 7 && len(clones) > 3:
		m.repin(p, pick(m.rng, clones).Key, 0)
		return
	case len(clones) > 0 && (headless || n < 9):
		c.Mode = object.CopyDerived
	case headless:
		c.Mode = object.CopyWhole
	case n < 11:
		c.Mode = object.CopyAbsent
	}
	if c.Mode != object.CopyAbsent {
		kind, share := pick(m.rng, []object.EffectKind{object.SetAttr, object.SetAttr, object.DeleteAttr}), 1+m.rng.IntN(3)
		for i := range 400 {
			if m.oneIn(share) {
				c.Effects = append(c.Effects, object.Effect{Kind: kind, Space: object.Omap, Key: fmt.Sprintf("k%03d", i), Value: m.attrName()})
			}
		}
		if m.oneIn(8) {
			c.Effects = append(c.Effects, object.Effect{Kind: object.DeleteAttrs, Space: object.Omap, Key: m.attrName(), Value: m.attrName()})
		}
		m.addClones(c, p.model)
	}
	m.both(p, func(d object.Disk) (object.Ticket, error) { return d.Copy(c, false) })
}
