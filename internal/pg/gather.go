package pg

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/erasure"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// gather gets rows of some shards: from the copies that hold them, or else computed
// from any others. It is all that reads, overwrites, rebuilds and repairs know of a code.
//
// While it runs, the primary commits no entry for the objects that it names a version
// of. Members apply only what is committed, so they all still have that version.
type gather struct {
	holders []Holder
	bands   []erasure.Band
	probes  []probe // One for each band.
	// then is called once, unless the ballot ends first. Without success the bands are of no use.
	then func(s *Step, ok bool)
	op   *Op // The read that waits for it, if any.

	// Rows of any version from the commit point on are brought to the log's end by these entries.
	later [][]erasure.Share

	commit  object.Pos
	asks    []*ask
	failed  uint64 // Holders.
	began   Time
	ends    Time
	started bool
	done    bool

	// The bands' memory is shared with the parts that are made of them.
	users   atomic.Int32
	buffers []buf.Buf
	charge  int64
	budget  *Budget
}

// probe is the state of one band.
type probe struct {
	View
	asked uint64      // Holders.
	have  erasure.Set // Shards that have answered.
	done  bool
}

// ask is an unanswered Fetch.
type ask struct {
	Fetch
	of      *gather
	holder  int
	bands   []int // One for each item.
	size    int64
	retryAt Time
}

// Budget bounds the memory that an OSD's PGs have gathered and not yet passed on.
type Budget struct {
	Limit int64
	used  atomic.Int64
	// starved is when a gather that has waited long was last refused. Newer ones then stand back.
	starved atomic.Int64
}

// Full reports whether a gather may have to wait.
func (b *Budget) Full() bool { return b.used.Load() >= b.Limit }

// slowestGather is the rate, in bytes per second, below which a large gather is given up.
const slowestGather = 1 << 20

// small is the most that is fetched outside the budget, or asked for again soon.
func (c *Config) small() int64 { return c.PageBytes / 64 }

func (g *gather) add(v View, bands ...erasure.Band) {
	for _, b := range bands {
		g.bands, g.probes = append(g.bands, b), append(g.probes, probe{View: v})
	}
}

// release drops one user of the bands. Any goroutine may call it.
func (g *gather) release() {
	if g.users.Add(-1) > 0 {
		return
	}
	for _, b := range g.buffers {
		b.Release()
	}
	if g.started {
		g.budget.used.Add(-g.charge)
	}
}

// launch starts g, whose only user is the caller.
func (p *PG) launch(s *Step, g *gather) {
	g.users.Store(1)
	g.commit, g.began, g.ends, g.budget = p.disk.State().Applied, s.Now, s.Now+p.cfg.Hold, p.cfg.Gathered
	n := p.code.Shards()
	cells := make([]erasure.Cell, n*len(g.bands))
	for i := range g.bands {
		b := &g.bands[i]
		if b.Cells = cells[i*n:][:n]; g.probes[i].Kind.hasData() {
			g.charge += b.Bytes()
		}
	}
	if g.charge <= p.cfg.small() {
		g.charge = 0
	}
	p.gathers = append(p.gathers, g)
	p.pinAll(g, 1)
	p.admit(s, g)
}

func (p *PG) admit(s *Step, g *gather) {
	b, long := g.budget, s.Now > g.began+p.cfg.Resend
	switch {
	case g.charge == 0 || !b.Full() && (long || s.Now > Time(b.starved.Load())+askTime):
		g.started, g.ends = true, g.ends+s.Now-g.began+Time(g.charge)*time.Second/slowestGather
		b.used.Add(g.charge)
		p.pursue(s, g)
	case long:
		b.starved.Store(int64(s.Now))
	}
}

func (p *PG) pinAll(g *gather, by int) {
	for i := range g.probes {
		if v := &g.probes[i].View; v.Kind != anyRows {
			head := v.Key.Head()
			if p.pinned[head] += by; p.pinned[head] == 0 {
				delete(p.pinned, head)
			}
		}
	}
}

// pursue runs whenever g has no question out. It asks for more, or ends g.
func (p *PG) pursue(s *Step, g *gather) {
	for i := range g.bands {
		if g.probes[i].done || p.askFor(g, i, false) {
			continue
		}
		if g.probes[i].done = p.conclude(g, i); g.probes[i].done || p.askFor(g, i, true) {
			continue
		}
		// Damage is final only if every holder has been heard.
		pr := &g.probes[i]
		if pr.done = g.failed == 0 && (pr.have|g.bands[i].Blank).Len() >= p.code.Data; !pr.done {
			g.asks, g.ends = nil, 0
			return
		}
	}
	if len(g.asks) == 0 {
		p.finish(s, g, true)
	}
	for _, a := range g.asks {
		a.Ballot, a.ID, a.Commit = p.standing.Promised, p.stamp(s), g.commit
		p.asks[a.ID] = a
		p.sendAsk(s, a)
	}
}

// askFor asks the holders of what a band wants, and others as far as those do not
// do, or all. It reports whether there was anybody to ask.
func (p *PG) askFor(g *gather, i int, all bool) (asked bool) {
	b, pr := &g.bands[i], &g.probes[i]
	coming := pr.have | b.Blank
	for _, others := range [...]bool{false, true} {
		for h, holder := range g.holders {
			shard := holder.Seat.Shard(p.id, pr.Key.Hash)
			if (pr.asked|g.failed)&(1<<h) != 0 || b.Blank.Has(shard) {
				continue
			}
			needed := b.Want.Has(shard) || others && b.Want&^coming != 0 && coming.Len() < p.code.Data
			if !all && (coming.Has(shard) || !needed) {
				continue
			}
			if !p.m.Up(holder.ID) {
				g.failed |= 1 << h
				continue
			}
			pr.asked, coming, asked = pr.asked|1<<h, coming|erasure.Only(shard), true
			g.ask(h, i)
		}
	}
	return asked
}

func (g *gather) ask(holder, band int) {
	i := slices.IndexFunc(g.asks, func(a *ask) bool { return a.holder == holder && len(a.Items) < maxItems/2 })
	if i < 0 {
		i, g.asks = len(g.asks), append(g.asks, &ask{of: g, holder: holder})
	}
	a, item := g.asks[i], Item{g.probes[band].View, g.bands[band].Range}
	if a.Items, a.bands = append(a.Items, item), append(a.bands, band); item.Kind.hasData() {
		a.size += item.Rows.Len
	}
}

func (p *PG) sendAsk(s *Step, a *ask) {
	wait := p.cfg.Resend
	if a.size > p.cfg.small() {
		wait = p.cfg.Repeat
	}
	a.retryAt = s.Now + max(wait, s.Now-a.ID)
	p.send(s, a.of.holders[a.holder].ID, &a.Fetch)
}

// conclude makes the most of a band's answers, and reports whether that is all that it wants.
func (p *PG) conclude(g *gather, i int) bool {
	b, pr := &g.bands[i], &g.probes[i]
	if pr.Kind.hasData() {
		for _, shares := range g.later {
			b.Paint(shares)
		}
		return p.code.Restore(b)
	}
	// Where enough shards have a hole, or no change, so have all the others.
	missing := b.Want &^ (pr.have | b.Blank)
	if missing != 0 && (pr.have|b.Blank).Len() < p.code.Data {
		return false
	}
	var all []object.Range
	for shard := range pr.have.All {
		all = append(all, b.Cells[shard].Bad...)
	}
	all = object.Merge(all, b.End())
	for shard := range missing.All {
		b.Cells[shard].Bad = all
	}
	return true
}

func (p *PG) onFetched(s *Step, from rados.OSDID, m *Fetched) {
	a := p.asks[m.ID]
	if a == nil || a.Ballot != m.Ballot || a.of.holders[a.holder].ID != from {
		return
	}
	g := a.of
	if m.Gone || len(m.Ranges) != len(a.Items) || int64(len(m.Data.B)) != a.size {
		g.failed |= 1 << a.holder
	} else {
		p.takeIn(a, m)
	}
	p.settleAsk(s, a)
	if g.done {
		p.resume(s)
	}
}

// takeIn puts an answer in its cells. Of a survey, Bad holds the ranges that were found.
func (p *PG) takeIn(a *ask, m *Fetched) {
	g, data := a.of, m.Data.B
	g.buffers = append(g.buffers, m.Data.Retain())
	for n, i := range a.bands {
		b, pr := &g.bands[i], &g.probes[i]
		shard := g.holders[a.holder].Seat.Shard(p.id, pr.Key.Hash)
		cell := erasure.Cell{Bad: object.Shifted(m.Ranges[n], b.Range, b.Off)}
		if pr.Kind.hasData() {
			cell.Data, data = data[:b.Len], data[b.Len:]
			if len(cell.Bad) > 0 && pr.Through.Seq == 0 && p.serving() && !slices.Contains(p.lead.hopeless, pr.Key) && !p.repairing(pr.Key) {
				p.wantRepair(pr.Key, object.Hull(cell.Bad[0], cell.Bad[len(cell.Bad)-1]))
			}
		}
		b.Take(shard, cell)
		pr.have |= erasure.Only(shard)
	}
}

func (p *PG) settleAsk(s *Step, a *ask) {
	g := a.of
	delete(p.asks, a.ID)
	if g.asks = slices.DeleteFunc(g.asks, func(o *ask) bool { return o == a }); len(g.asks) == 0 {
		p.pursue(s, g)
	}
}

func (p *PG) finish(s *Step, g *gather, ok bool) {
	p.stop(g)
	g.then(s, ok)
	p.pinAll(g, -1) // Only now, so that a gather which follows from this one sees the same version.
}

// stop takes g off the list.
func (p *PG) stop(g *gather) {
	for _, a := range g.asks {
		delete(p.asks, a.ID)
	}
	for _, shares := range g.later {
		for i := range shares {
			shares[i].Data.Release()
		}
	}
	g.asks, g.later, g.done = nil, nil, true
	p.gathers = slices.DeleteFunc(p.gathers, func(o *gather) bool { return o == g })
}

// abandon ends g without a word, and drops its first user.
func (p *PG) abandon(g *gather) {
	if !g.done {
		p.stop(g)
		p.pinAll(g, -1)
	}
	g.release()
}

// resume goes on with what a gather has held up.
func (p *PG) resume(s *Step) {
	if p.serving() {
		p.commit(s)
	}
}

func (p *PG) tickGathers(s *Step) {
	if len(p.gathers) == 0 {
		return
	}
	for _, g := range slices.Clone(p.gathers) {
		switch {
		case g.done:
		case s.Now >= g.ends:
			p.finish(s, g, false)
		case !g.started:
			p.admit(s, g)
		default:
			p.chase(s, g)
		}
	}
	p.resume(s)
}

// chase repeats the questions that are overdue, and does without holders that are down.
func (p *PG) chase(s *Step, g *gather) {
	for _, a := range slices.Clone(g.asks) {
		switch id := g.holders[a.holder].ID; {
		case !p.m.Up(id):
			g.failed |= 1 << a.holder
			p.settleAsk(s, a)
		case s.Now >= a.retryAt:
			p.sendAsk(s, a)
			if p.serving() && id != p.cfg.Self { // One that stays silent is then left out.
				p.probe(s, p.lead.peer(id), false)
			}
		}
	}
}

// dropGathers abandons them all, and returns the reads that have waited for them.
func (p *PG) dropGathers() (ops []*Op) {
	for len(p.gathers) > 0 {
		g := p.gathers[0]
		if p.abandon(g); g.op != nil {
			ops = append(ops, g.op)
		}
	}
	clear(p.pulls)
	return ops
}
