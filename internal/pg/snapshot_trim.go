package pg

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// trimBytes bounds the sizes of the clones in one turn, and so how long it holds the PG.
	trimBytes = 64 << 20
	// minTrimCost is charged for a clone that is smaller.
	minTrimCost = 256 << 10
	// maxPinRanges bounds a trimmer's list. Past it, all pins are looked at.
	maxPinRanges = 4096
)

// trimmer drops this copy's dead clones. It needs no log and no other copy, and
// keeps nothing durable: after a restart it looks at each pin once.
type trimmer struct {
	// As of these snapshots, every clone is soundly pinned, or its pin is in todo.
	epoch     rados.Epoch
	last      rados.SnapID
	snapshots []clustermap.Snapshot

	todo     []pinRange
	flushing bool
	dropped  bool // Since todo was last empty.
}

type pinRange struct{ from, through rados.SnapID }

func (t *trimmer) add(r pinRange) {
	switch {
	case r.from > r.through || slices.ContainsFunc(t.todo, func(o pinRange) bool { return o.from <= r.from && r.through <= o.through }):
	case len(t.todo) == maxPinRanges:
		t.todo = []pinRange{{1, math.MaxUint64}}
	default:
		t.todo = append(t.todo, r)
	}
}

func (p *PG) trimming() bool {
	return p.pool != nil && (len(p.trimmer.todo) > 0 || p.trimmer.epoch != p.pool.SnapEpoch)
}

// notePin sees each clone that comes to be, whose snapshots may be gone already.
func (p *PG) notePin(set clustermap.SnapSet, pin rados.SnapID) {
	if pin != 0 && p.heardOf(pin) && !p.hasSnapshot(set, pin) {
		p.trimmer.add(pinRange{pin, pin})
	}
}

// apply applies entries that are committed, and durable here.
func (p *PG) apply(through object.Seq) {
	for seq := p.applied + 1; seq <= min(through, p.lastLineage); seq++ {
		e := p.disk.Pending(seq)
		p.notePin(e.Set, e.Pin)
	}
	p.applyEntries(through)
	p.dropUnsettled(0)
}

// noteRemovals brings the trimmer up to the map.
func (p *PG) noteRemovals() {
	t, all := &p.trimmer, p.m.Snapshots
	all = all[sort.Search(len(all), func(i int) bool { return all[i].Pool >= p.id.Pool }):]
	now := all[:sort.Search(len(all), func(i int) bool { return all[i].Pool > p.id.Pool })]
	if p.disk.Usage().Clones > 0 {
		rest := now
		for i := range t.snapshots {
			was := &t.snapshots[i]
			for len(rest) > 0 && cmp.Or(cmp.Compare(rest[0].Set, was.Set), cmp.Compare(rest[0].ID, was.ID)) < 0 {
				rest = rest[1:]
			}
			if len(rest) == 0 || rest[0].ID != was.ID {
				t.add(pinRange{was.ID, was.ID})
			}
		}
		t.add(pinRange{t.last + 1, p.pool.LastSnap}) // Some may have come and gone unseen.
	}
	t.epoch, t.last, t.snapshots = p.pool.SnapEpoch, p.pool.LastSnap, now
}

func (p *PG) tickTrim(s *Step) {
	t := &p.trimmer
	if t.flushing || !p.trimming() {
		return
	}
	if t.epoch != p.pool.SnapEpoch {
		p.noteRemovals()
	}
	limit := p.m.Settings.TrimLimit
	if len(t.todo) == 0 {
		return
	}
	if _, ok := p.cfg.Trims.take(s.Now, p.id, 0, limit, p.cfg); !ok {
		return
	}
	cost := p.trimSome()
	if len(t.todo) == 0 && t.dropped {
		t.dropped = false
		s.note(Trimmed, p.standing.Promised, rados.NoOSD)
	}
	if cost == 0 {
		p.cfg.Trims.spend(p.id, 0, limit)
		return
	}
	t.flushing = true
	p.after(p.disk.Sync(), func(s *Step) {
		t.flushing = false
		p.cfg.Trims.spend(p.id, cost, limit)
		p.tickTrim(s)
	})
}

// trimSome takes one turn, and returns what it is charged.
func (p *PG) trimSome() (cost int64) {
	t := &p.trimmer
	for n := 0; n < p.cfg.PageItems && cost < trimBytes && len(t.todo) > 0; n++ {
		r := &t.todo[0]
		found := p.disk.Pinned(r.from, 1)
		if len(found) == 0 || found[0].Pin > r.through || !p.heardOf(found[0].Pin) {
			t.todo = t.todo[1:]
			continue
		}
		c := found[0]
		if p.hasSnapshot(c.Info.Set, c.Pin) {
			r.from = c.Pin + 1
			continue
		}
		// A pin outlives the making of its clone, so a map without the pin has heard
		// of every snapshot that may show the clone.
		pin := p.pin(c.Info.Set, c.Info.Born, c.Key.Snap)
		p.disk.Repin(c.Key, pin)
		if r.from, cost = c.Pin, cost+minTrimCost; pin == 0 {
			t.dropped, cost = true, cost+max(0, c.Info.Size-minTrimCost)
		}
	}
	return cost
}
