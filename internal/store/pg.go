package store

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/alloc"
	"github.com/shoal-storage/shoal/internal/store/index"
	"github.com/shoal-storage/shoal/rados"
)

// contents is the part of a PG that stays in memory.
type contents struct {
	header
	pending []*entry // For each seq in (Applied, Last].
	results object.Results
}

func newContents() contents {
	return contents{header: header{staged: map[object.Key]node{}}, results: object.Results{}}
}

// pg implements object.Disk, where its exported methods are described.
type pg struct {
	store *Store
	id    rados.PGID

	// mu keeps the store's chores apart from the caller. Changing contents needs
	// the gate as well, so that a checkpoint can read them under the gate alone.
	mu sync.Mutex
	contents
	rows     *index.View
	consumed bool // By a split or a merge.

	changed        bool // Since the last checkpoint, as are changedClients.
	changedClients map[object.ClientID]struct{}

	copied    map[object.Key]object.Ticket // By head: copies that may not be durable.
	sweepAt   int
	lastCopy  object.Ticket
	merged    map[uint64]mergedBlock // By address: merged blocks that may not be on the device.
	lastMerge object.Ticket
	purgeFrom object.Key // No dead row precedes it in the first of the dead ranges.

	// Reused between calls.
	scratch, key []byte
	freed        []alloc.Extent
	one          [1]*entry
}

func newPG(s *Store, id rados.PGID) *pg {
	return &pg{
		store: s, id: id, contents: newContents(), rows: cmp.Or(s.sharedRows, s.index.View()),
		changedClients: map[object.ClientID]struct{}{}, copied: map[object.Key]object.Ticket{},
	}
}

func (p *pg) Err() error  { return p.store.Err() }
func (p *pg) Room() int64 { return p.store.Room() }

func (p *pg) State() object.State {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

func (p *pg) Usage() object.Usage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.usage
}

// Results needs no lock: only its caller's own calls change the table.
func (p *pg) Results() object.Results { return p.results }

func (p *pg) damaged(err error) { p.store.damaged(fmt.Errorf("pg %s: %w", p.id, err)) }

func (p *pg) History(after, through object.Seq) []object.Change {
	p.mu.Lock()
	defer p.mu.Unlock()
	require(p.state.Tail.Seq <= after && after <= through && through <= p.state.Applied.Seq, "history must lie between Tail and Applied")
	return p.history(after, through)
}

func (p *pg) history(after, through object.Seq) []object.Change {
	list, err := p.log.changes(after, through, func(last object.Seq) []byte { return p.rows.Get(pgItemKey(rowHistory, p.id, last)) })
	if err != nil {
		p.damaged(err)
		for seq := after + 1; seq <= through; seq++ {
			list = append(list, object.Change{Pos: object.Pos{Seq: seq}})
		}
	}
	return list
}

func (p *pg) entry(seq object.Seq) *entry {
	require(p.state.Applied.Seq < seq && seq <= p.state.Last.Seq, "a pending entry must lie between Applied and Last")
	return p.pending[seq-p.state.Applied.Seq-1]
}

func (p *pg) Pending(seq object.Seq) *object.Entry {
	p.mu.Lock()
	defer p.mu.Unlock()
	return &p.entry(seq).Entry
}

func (p *pg) requireDurable(t object.Ticket, precondition string) {
	require(p.store.isDurable(t) || p.Err() != nil, precondition)
}

func requireKey(k object.Key) {
	require(len(k.Name) <= rados.MaxName && namespaces.Fits(k.Namespace), "a key must be within the stated limits")
}

func (p *pg) newEntry(from *object.Entry) *entry {
	e := &entry{Entry: *from}
	e.Data = buf.Buf{}
	if e.fill(e.Effects, e.creates(), from.Data); len(e.Effects) > 0 {
		requireKey(e.Key)
		e.id = p.store.newID(e.Pin)
	}
	return e
}

func (p *pg) Append(e *object.Entry, reserve bool) (object.Ticket, error) {
	mine := p.newEntry(e)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.one[0] = mine
	defer clear(p.one[:])
	return p.submit(&record{kind: kindAppend, entries: p.one[:]}, claimFor(e.Effects, reserve))
}

func (p *pg) Apply(through object.Seq) object.Ticket {
	p.mu.Lock()
	defer p.mu.Unlock()
	if through > p.state.Applied.Seq {
		p.requireDurable(p.entry(through).logged, "an entry must be durable to be applied")
	}
	return p.note(&record{kind: kindApply, seq: through})
}

func (p *pg) Trim(through object.Seq) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if through > p.state.Tail.Seq {
		p.note(&record{kind: kindTrim, seq: through})
	}
}

func (p *pg) SetStanding(s object.Standing) object.Ticket {
	requireKey(s.Cursor)
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.note(&record{kind: kindStanding, standing: s})
}

func (p *pg) Rewrite(w *object.Rewrite) (object.Ticket, error) {
	requireKey(w.Standing.Cursor)
	r, c := &record{kind: kindRewrite, rewrite: w}, claimAll
	for _, e := range w.Pending {
		r.entries, c = append(r.entries, p.newEntry(e)), min(c, claimFor(e.Effects, true))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.submit(r, c)
}

func (p *pg) Copy(c *object.Copy, reserve bool) (object.Ticket, error) {
	requireKey(c.Key)
	require(uint64(c.Info.Size) <= maxExtent && len(c.Info.Layout) <= object.MaxLayout, "a copy must be within the stated limits")
	c = withLastBlock(c)
	data := &payload{id: p.store.newID(c.Keep.Pin)}
	data.fill(c.Effects, startsEmpty(c.Mode), c.Data)
	p.mu.Lock()
	defer p.mu.Unlock()
	t, err := p.submit(&record{kind: kindCopy, copy: c, data: data}, claimFor(c.Effects, reserve))
	if err == nil {
		p.noteCopy(c.Key.Head(), t)
	}
	return t, err
}

// withLastBlock spells out that nothing survives after a delta's last Write, if
// that ends the object. Its end is then stored as a block, which others can share.
func withLastBlock(c *object.Copy) *object.Copy {
	n := len(c.Effects)
	if c.Mode != object.CopyDelta || n == 0 || n >= rados.MaxSteps || c.Info.Size > rados.MaxObject {
		return c
	}
	if e := c.Effects[n-1]; e.Kind != object.Write || e.Off+e.Len != c.Info.Size {
		return c
	}
	cut := *c
	cut.Effects = append(c.Effects[:n:n], object.Effect{Kind: object.Truncate, Off: c.Info.Size})
	return &cut
}

// noteCopy forgets durable copies each time the map has doubled, which keeps the
// cost of a copy apart from how many are waiting.
func (p *pg) noteCopy(k object.Key, t object.Ticket) {
	if len(p.copied) >= p.sweepAt || p.store.isDurable(p.lastCopy) && len(p.copied) > minSweep {
		waiting := map[object.Key]object.Ticket{}
		for k, t := range p.copied {
			if !p.store.isDurable(t) {
				waiting[k] = t
			}
		}
		p.copied, p.sweepAt = waiting, 2*len(waiting)+minSweep
	}
	p.copied[k], p.lastCopy = t, t
}

const minSweep = 16

func (p *pg) Sync() object.Ticket {
	if t, ok := p.store.hurryLast(); ok {
		return t
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.note(&record{kind: kindSync})
}

func (p *pg) Destroy(s object.Standing) object.Ticket {
	requireKey(s.Cursor)
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.copied)
	return p.note(&record{kind: kindDestroy, standing: s, floor: objectID(p.store.lastID.Load())})
}

func (p *pg) discardUnfinishedCopies() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.staged) > 0 {
		p.note(&record{kind: kindUnstage})
	}
}
