package store

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/object/memdisk"
	"github.com/shoal-storage/shoal/internal/store/device/crashdev"
	"github.com/shoal-storage/shoal/rados"
)

// The seed decides the changes and the damage. Where groups and checkpoints fall
// also depends on the scheduler, so repeat a failing seed with -count.
func TestCrashesLeaveAPrefix(t *testing.T) { runSeeds(t, 0, uint64(shorter(4, 2))) }

func TestHeavyCrashesLeaveAPrefix(t *testing.T) {
	if testing.Short() {
		t.Skip("more seeds of another test")
	}
	runSeeds(t, 4, 12)
}

func runSeeds(t *testing.T, from, to uint64) {
	for seed := from; seed < to; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			m := newModelRun(t, seed)
			for range shorter(10, 4) {
				m.runUntilCrash()
			}
			m.destroyAll()
		})
	}
}

// modelRun makes the same calls on a store and on the model.
type modelRun struct {
	*rig
	workload
	journal   *memdisk.Journal
	pgs       []*modelPG // In order. They make up roots.
	roots     []rados.PGID
	reshaping bool // It often splits and merges.
	// unflushed pairs the store's tickets with the model's. The store's chores take tickets too.
	unflushed [][2]object.Ticket
	held      []heldRead
}

type modelPG struct {
	id     rados.PGID
	model  *memdisk.Disk
	staged map[object.Key]bool
}

type heldRead struct {
	data object.Data
	want []byte
}

func newModelRun(t *testing.T, seed uint64) *modelRun {
	m := &modelRun{workload: workload{rng: rand.New(rand.NewPCG(seed, 0))}, journal: memdisk.NewJournal()}
	// The small device is often full, and so reuses blocks as early as it may.
	m.rig = formatRig(t, pick(m.rng, []int64{2 << 20, 2 << 20, 8 << 20, 48 << 20}))
	m.memory = pick(m.rng, []int64{1 << 20, 64 << 20})
	m.boot()
	m.roots = workloadPGs
	m.findPGs()
	return m
}

func (m *modelRun) findPGs() {
	m.pgs = nil
	for _, id := range m.roots {
		m.pgs = append(m.pgs, m.cover(id)...)
	}
}

func (m *modelRun) pair(ticket object.Ticket) {
	m.unflushed = append(m.unflushed, [2]object.Ticket{ticket, m.journal.Last()})
}

func (m *modelRun) flushModel(through object.Ticket) {
	for len(m.unflushed) > 0 && m.unflushed[0][0] <= through {
		m.journal.Flush(m.unflushed[0][1])
		m.unflushed = m.unflushed[1:]
	}
}

// sync reports false if the power failed first.
func (m *modelRun) sync() bool {
	last := m.flushSoon()
	if m.awaitDurable(m.Context(), last) != nil {
		return false
	}
	m.flushModel(last)
	return true
}

// failAfter cuts the power at a coming call on the device. One at a flush
// leaves a whole group in doubt.
func failAfter(dev *crashdev.Device, calls int) {
	left := &atomic.Int32{}
	left.Store(int32(calls))
	dev.SetHook(func(crashdev.Op) error {
		if left.Add(-1) < 0 {
			return crashdev.ErrPowerLost
		}
		return nil
	})
}

func (m *modelRun) runUntilCrash() {
	failAfter(m.dev, m.rng.IntN(80))
	for i := 0; i < 150 && m.Err() == nil; i++ {
		m.step(pick(m.rng, m.pgs))
	}
	if err := m.Err(); err != nil && !errors.Is(err, crashdev.ErrPowerLost) {
		m.Fatal(err)
	}
	if m.oneIn(8) {
		if err := m.Close(); err == nil {
			m.flushModel(math.MaxUint64)
		}
		m.Store = nil
	}
	acked := m.acked
	m.interrupt()
	for m.oneIn(2) {
		m.crashInReplay()
	}
	m.rejoin(object.Ticket(acked.Load()))
}

// crashInReplay cuts the power at one of a replay's calls on the device, or just
// after the last: a flush, then the seal's write and flush. The chores never get
// to write, as their tickets could pass for those that were lost.
func (m *modelRun) crashInReplay() {
	failAfter(m.dev, m.rng.IntN(4))
	if err := m.tryBoot(); err != nil && !errors.Is(err, crashdev.ErrPowerLost) {
		m.Fatal(err)
	}
	m.interrupt()
}

func (m *modelRun) interrupt() {
	switch m.rng.IntN(4) {
	case 0: // Only the process dies.
		next := m.dev.Restart()
		m.kill()
		m.dev = next
	case 1: // Pebble's own unsynced writes survive in part.
		next := m.dev.Crash(m.rng)
		files := m.files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: rand.New(rand.NewPCG(m.rng.Uint64(), 0))})
		m.kill()
		m.dev, m.files = next, files
	default:
		m.powerOff(m.dev.Crash(m.rng))
	}
}

// rejoin boots, and holds the store to the model at the prefix that it kept.
func (m *modelRun) rejoin(acked object.Ticket) {
	report := m.fsck()
	m.boot()
	finishCounts(m.Store)
	var objects int64
	for _, id := range m.PGs() {
		objects += m.PG(id).Usage().Objects
	}
	m.same("fsck's problems", report.Problems, []string(nil))
	m.same("fsck's objects", report.Objects, objects)
	if m.replayed < acked {
		m.Fatalf("tickets up to %d were acknowledged, and only %d survived", acked, m.replayed)
	}
	m.flushModel(m.replayed)
	m.journal.Crash()
	m.unflushed, m.held = nil, nil
	var want []rados.PGID
	m.findPGs()
	for _, p := range m.pgs {
		m.compare(p)
		if !vacant(p.model) {
			want = append(want, p.id)
		}
	}
	slices.SortFunc(want, rados.PGID.Compare)
	m.same("PGs", m.PGs(), want)
}

func (m *modelRun) step(p *modelPG) {
	d, s := m.PG(p.id), p.model.State()
	switch n := m.rng.IntN(100); {
	case m.oneIn(100) || m.reshaping && m.oneIn(8):
		m.reshapeStep(p)
	case m.oneIn(20) || m.cloning && m.oneIn(2):
		m.cloneStep(p)
	case n < 45:
		e := m.entry(p.id, s.Last.Seq, versionsAt(p.model, s.Last.Seq))
		defer e.Data.Release()
		reserve := m.oneIn(4)
		m.both(p, func(d object.Disk) (object.Ticket, error) { return d.Append(e, reserve) })
	case n < 62:
		if through := max(m.between(s.Applied.Seq, s.Last.Seq), m.between(s.Applied.Seq, s.Last.Seq)); m.sync() {
			m.both(p, func(d object.Disk) (object.Ticket, error) { return d.Apply(through), nil })
		}
	case n < 66:
		m.trim(p, m.between(s.Tail.Seq, s.Applied.Seq))
	case n < 68:
		standing := m.standing()
		m.both(p, func(d object.Disk) (object.Ticket, error) { return d.SetStanding(standing), nil })
	case n < 71:
		w := m.rewrite(p.id, p.model)
		if m.both(p, func(d object.Disk) (object.Ticket, error) {
			mine := *w
			if w.Results != nil {
				mine.Results = w.Results.Clone()
			}
			return d.Rewrite(&mine)
		}) {
			clear(p.staged)
		}
	case n < 85:
		c := m.copy(p.id, p.model, p.staged)
		defer c.Data.Release()
		if room := d.Room(); c.Mode == object.CopyWhole && room < 1<<20 && m.oneIn(2) {
			// Taking all the room takes the blocks that were freed last.
			c = &object.Copy{Key: c.Key, Mode: c.Mode, Info: c.Info, Keep: c.Keep, Data: buf.Buf{B: noise(m.rng.Uint64(), int(room))}}
			c.Effects = []object.Effect{writeAt(0, c.Data.B)}
		}
		if m.both(p, func(d object.Disk) (object.Ticket, error) { return d.Copy(c, false) }) {
			if delete(p.staged, c.Key); c.Mode == object.CopyFirst || c.Mode == object.CopyNext {
				p.staged[c.Key] = true
			}
		}
	case n < 86:
		standing := m.standing()
		m.both(p, func(d object.Disk) (object.Ticket, error) { return d.Destroy(standing), nil })
		clear(p.staged)
	case n < 88:
		m.cutIf(func() bool { return true })
	case n < 91:
		// Merging by hand spares the test the merger's delay.
		m.mergeNow()
	case n < 94:
		m.holdRead(p, d)
	case n < 96:
		m.finishReads()
	case n < 98:
		m.Kick()
	default:
		if m.sync() {
			m.compare(p)
		}
	}
}

func (m *modelRun) mergeNow() {
	if err := m.merge(m.merges.take()); err != nil && m.Err() == nil {
		m.Fatal(err)
	}
}

// trim goes beneath Trim, which returns no ticket to pair.
func (m *modelRun) trim(p *modelPG, through object.Seq) {
	mine := m.pg(p.id)
	m.both(p, func(d object.Disk) (object.Ticket, error) {
		if d == object.Disk(mine) {
			mine.mu.Lock()
			defer mine.mu.Unlock()
			return mine.note(&record{kind: kindTrim, seq: through}), nil
		}
		d.Trim(through)
		return 0, nil
	})
}

// both reports whether the store took the change. The model has unlimited room.
func (m *modelRun) both(p *modelPG, call func(object.Disk) (object.Ticket, error)) bool {
	ticket, err := call(m.PG(p.id))
	if errors.Is(err, rados.NoSpace) {
		return false
	}
	must(m, err)
	_, err = call(p.model)
	must(m, err)
	m.pair(ticket)
	return true
}

func (m *modelRun) someRange(size int64) object.Range {
	off := min(m.offset(), size)
	return object.Range{Off: off, Len: min(m.length(), size-off)}
}

func (m *modelRun) holdRead(p *modelPG, d object.Disk) {
	if k := m.version(p.id, p.model); m.sync() {
		r := m.someRange(p.model.Stat(k).Size)
		want, err := fill(p.model.Read(k, r), r.Len)
		must(m, err)
		m.held = append(m.held, heldRead{d.Read(k, r), want})
	}
}

func (m *modelRun) finishReads() {
	for _, h := range m.held {
		m.sameBytes("a held read", h.data, h.want)
	}
	m.held = nil
}

func (m *modelRun) sameBytes(what string, data object.Data, want []byte) {
	m.Helper()
	got, err := fill(data, int64(len(want)))
	if m.Err() == nil && (err != nil || !bytes.Equal(got, want)) {
		m.Fatalf("%s differs from the model's %d bytes (error: %v)", what, len(want), err)
	}
}

func (m *modelRun) same(what string, got, want any) {
	m.Helper()
	if m.Err() == nil && !reflect.DeepEqual(got, want) {
		m.Fatalf("%s:\n got %.600q\nwant %.600q", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func attrsOf(d object.Disk, k object.Key, space object.Space, lo, hi string) (attrs []object.Attr) {
	d.Attrs(k, space, lo, hi, func(a object.Attr) bool {
		attrs = append(attrs, a)
		return true
	})
	return attrs
}

func encodeChanges(changes []object.Change) (b []byte) {
	for i := range changes {
		b = changes[i].Append(b)
	}
	return b
}

// compare needs all changes to be durable.
func (m *modelRun) compare(p *modelPG) {
	d, want := m.PG(p.id), p.model
	s := want.State()
	m.same("state", d.State(), s)
	u := d.Usage()
	m.same("no count is wrongly zero", u, nonZero(u, want.Usage()))
	finishCounts(m.Store)
	m.same("usage", d.Usage(), want.Usage())
	m.same("results", d.Results().Append(nil), want.Results().Append(nil))
	mid := m.between(s.Tail.Seq, s.Applied.Seq)
	for _, span := range [][2]object.Seq{{s.Tail.Seq, mid}, {mid, s.Applied.Seq}} {
		m.same("history", encodeChanges(d.History(span[0], span[1])), encodeChanges(want.History(span[0], span[1])))
	}
	for seq := s.Applied.Seq + 1; seq <= s.Last.Seq; seq++ {
		e := want.Pending(seq)
		m.same("pending entry", d.Pending(seq).Append(nil), e.Append(nil))
		data, err := fill(want.PendingData(seq), object.DataLen(e.Effects))
		must(m, err)
		m.sameBytes("pending data", d.PendingData(seq), data)
	}
	m.same("list", d.List(object.Key{}, 100), want.List(object.Key{}, 100))
	heads := keysOf(p.id)
	for _, o := range want.List(object.Key{}, math.MaxInt) {
		if !slices.Contains(heads, o.Key.Head()) {
			heads = append(heads, o.Key.Head())
		}
	}
	for _, k := range heads {
		m.same("page", d.List(k, 2), want.List(k, 2))
		m.compareObject(d, want, k)
		m.compareFamily(d, want, k)
	}
	m.comparePins(d, want)
}

func (m *modelRun) compareObject(d, want object.Disk, k object.Key) {
	info := want.Stat(k)
	m.same("info", d.Stat(k), info)
	for space := range object.Omap + 1 {
		lo, hi := m.attrName(), m.attrName()
		m.same("attrs", attrsOf(d, k, space, "", ""), attrsOf(want, k, space, "", ""))
		m.same("some attrs", attrsOf(d, k, space, lo, hi), attrsOf(want, k, space, lo, hi))
		m.same("attr", fmt.Sprint(d.Attr(k, space, lo)), fmt.Sprint(want.Attr(k, space, lo)))
	}
	for _, r := range []object.Range{{Len: info.Size}, m.someRange(info.Size)} {
		data, err := fill(want.Read(k, r), r.Len)
		must(m, err)
		m.sameBytes(fmt.Sprintf("%+v of %+v", r, k), d.Read(k, r), data)
		next := r.Off - 1
		for _, e := range d.Extents(k, r) {
			m.same("extents are in order, merged and in range", e.Off > next && e.Len > 0 && e.End() <= r.End(), true)
			clear(data[e.Off-r.Off : e.End()-r.Off])
			next = e.End()
		}
		m.same("data outside the extents", slices.ContainsFunc(data, func(b byte) bool { return b != 0 }), false)
	}
}

// destroyAll shows that all space comes back.
func (m *modelRun) destroyAll() {
	for _, p := range m.pgs {
		m.PG(p.id).Destroy(object.Standing{})
	}
	eventually(m, "nothing is used", func() bool { return usedBytes(m.Store) == 0 })
	settle(m, m.Store)
	m.crash()
	m.same("PGs", m.PGs(), []rados.PGID(nil))
}
