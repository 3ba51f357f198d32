package store

import (
	"math"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/alloc"
	"github.com/shoal-storage/shoal/internal/store/extmap"
	"github.com/shoal-storage/shoal/rados"
)

// recordKind says what a journal record does. Kinds are never renumbered, and a
// decoder refuses one that it does not know.
type recordKind uint8

const (
	kindSync     recordKind = 1 // Nothing: it only takes a ticket.
	kindAppend   recordKind = 2
	kindApply    recordKind = 3
	kindTrim     recordKind = 4
	kindStanding recordKind = 5
	kindRewrite  recordKind = 6
	kindCopy     recordKind = 7
	kindDestroy  recordKind = 8
	kindPurge    recordKind = 9  // Drop the destroyed objects in a range of keys.
	kindMerge    recordKind = 10 // Replace blocks, and the fragments over them, by new blocks.
	kindUnstage  recordKind = 11 // Drop the unfinished copies.
	kindSpilled  recordKind = 12 // Stands for a record that lies in extents.
	kindRepin    recordKind = 13
	kindSweep    recordKind = 14 // Go on with the PG's first sweep.
	kindSplit    recordKind = 15
	kindUnite    recordKind = 16 // Merge a lower half with the upper one.
	kindCount    recordKind = 17 // A recount has come further.
)

// record is one change to a PG. It names the change, not the rows that follow
// from it: those are computed by the same code when it is made and in a replay.
type record struct {
	kind recordKind
	pg   rados.PGID

	seq      object.Seq      // Apply, trim.
	standing object.Standing // Standing, destroy, unite.
	floor    objectID        // Destroy.
	rewrite  *object.Rewrite // Without its Pending, which is in entries.
	copy     *object.Copy    // Without its Data.
	entries  []*entry        // Append, rewrite.
	data     *payload        // Copy, merge.

	key   object.Key   // Merge, repin. Purge: the first key. Count: the next key.
	pin   rados.SnapID // Repin.
	count int          // Purge: how many rows to look at.
	shard int          // Merge.
	mask  uint64       // Merge: which blocks of the shard.

	standings [2]object.Standing // Split.
	at        object.Pos         // Unite.
	usage     object.Usage       // Count: of all that has been counted.
	more      bool               // Count: it has not reached the PG's end.

	// These are not logged.
	upper *pg   // Unite.
	made  []*pg // Split, unite: the outcome.
}

// entry is a pending entry.
type entry struct {
	object.Entry // Without its Data.
	payload
	logged object.Ticket
	saved  bool // It has a row in the index.
}

func (e *entry) creates() bool { return e.Prev == 0 }

func (e *entry) appendContent(b []byte) []byte { return e.payload.appendContent(e.Append(b)) }

func readEntry(r *codec.Reader) *entry {
	e := &entry{Entry: *object.ReadEntry(r)}
	if e.readContent(r); !e.fits(e.Effects, e.creates()) {
		r.Fail()
	}
	return e
}

func (e *entry) appendRow(b []byte) []byte { return appendExtents(e.appendContent(b), e.extents) }

func decodeEntryRow(b []byte) (*entry, error) {
	r := codec.NewReader(b)
	e := readEntry(&r)
	e.extents, e.saved = readExtents(&r, len(e.sums)), true
	return e, r.End()
}

func startsEmpty(mode object.CopyMode) bool {
	return mode == object.CopyWhole || mode == object.CopyFirst
}

func (c *record) payloads(yield func(*payload) bool) {
	for _, e := range c.entries {
		if !yield(&e.payload) {
			return
		}
	}
	if c.data != nil {
		yield(c.data)
	}
}

// appendContent encodes all of c but its extents, which appendExtents adds.
func (c *record) appendContent(b []byte) []byte {
	b = codec.Uint(codec.Fixed(codec.Uint(codec.Uint(b, c.kind), c.pg.Pool), c.pg.Start), c.pg.Bits)
	switch c.kind {
	case kindAppend:
		b = c.entries[0].appendContent(b)
	case kindApply, kindTrim:
		b = codec.Uint(b, c.seq)
	case kindStanding:
		b = c.standing.Append(b)
	case kindDestroy:
		b = codec.Uint(c.standing.Append(b), c.floor)
	case kindRewrite:
		b = c.appendRewrite(b)
	case kindCopy:
		b = c.copy.Info.Append(codec.Uint(c.copy.Key.Append(b), c.copy.Mode))
		if keep := c.copy.Keep; keep.Pin == 0 {
			b = codec.Uint(b, 0)
		} else { // Keep's own encoding would not do for a clone's, which has only a Pin.
			b = codec.Uint(codec.Uint(codec.Uint(codec.Uint(b, keep.Pin), keep.Snap), keep.Made), keep.Set)
		}
		b = c.data.appendContent(object.AppendEffects(b, c.copy.Effects))
	case kindPurge:
		b = codec.Uint(c.key.Append(b), c.count)
	case kindRepin:
		b = codec.Uint(c.key.Append(b), c.pin)
	case kindMerge:
		b = c.data.appendContent(codec.Fixed(codec.Uint(c.key.Append(b), c.shard), c.mask))
	case kindSplit:
		b = c.standings[1].Append(c.standings[0].Append(b))
	case kindUnite:
		b = c.at.Append(c.standing.Append(b))
	case kindCount:
		b = c.key.Append(codec.Bool(appendUsage(b, c.usage), c.more))
	}
	return b
}

func (c *record) appendExtents(b []byte) []byte {
	for p := range c.payloads {
		b = appendExtents(b, p.extents)
	}
	return b
}

func (c *record) appendRewrite(b []byte) []byte {
	w := c.rewrite
	if b = codec.Bool(codec.Uint(w.Standing.Append(b), w.Keep), w.Restart != nil); w.Restart != nil {
		b = w.Restart.Append(b)
	}
	b = codec.Uint(b, len(w.History))
	for i := range w.History {
		b = w.History[i].Append(b)
	}
	if b = codec.Bool(b, w.Results != nil); w.Results != nil {
		b = w.Results.Append(b)
	}
	b = codec.Uint(b, len(c.entries))
	for _, e := range c.entries {
		b = e.appendContent(b)
	}
	return b
}

func (c *record) readRewrite(r *codec.Reader) {
	w := &object.Rewrite{Standing: object.ReadStanding(r), Keep: object.Seq(r.Uint())}
	if r.Bool() {
		w.Restart = new(object.ReadPos(r))
	}
	w.History = codec.ReadList(r, math.MaxInt32, 1, object.ReadChange)
	if r.Bool() {
		w.Results = object.ReadResults(r)
	}
	c.rewrite, c.entries = w, codec.ReadList(r, math.MaxInt32, 1, readEntry)
}

func (c *record) readCopy(r *codec.Reader) {
	c.copy = &object.Copy{
		Key: object.ReadKey(r), Mode: object.CopyMode(r.UpTo(uint64(object.CopyDerived))), Info: object.ReadInfo(r),
	}
	if pin := rados.SnapID(r.Uint()); pin != 0 {
		c.copy.Keep = object.Keep{Pin: pin, Snap: rados.SnapID(r.Uint()), Made: object.Seq(r.Uint()), Set: clustermap.SnapSet(r.Uint())}
	}
	c.copy.Effects, c.data = object.ReadEffects(r), &payload{}
	if c.data.readContent(r); !c.data.fits(c.copy.Effects, startsEmpty(c.copy.Mode)) {
		r.Fail()
	}
}

// decodeRecord keeps no part of b.
func decodeRecord(b []byte) (*record, error) {
	reader := codec.NewReader(b)
	r := &reader
	c := &record{
		kind: recordKind(r.Byte()),
		pg:   rados.PGID{Pool: rados.PoolID(r.Uint32()), Start: rados.Hash(r.Fixed()), Bits: uint8(r.UpTo(64))},
	}
	switch c.kind {
	case kindSync, kindUnstage, kindSweep:
	case kindAppend:
		c.entries = []*entry{readEntry(r)}
	case kindApply, kindTrim:
		c.seq = object.Seq(r.Uint())
	case kindStanding:
		c.standing = object.ReadStanding(r)
	case kindDestroy:
		c.standing, c.floor = object.ReadStanding(r), objectID(r.Uint())
	case kindRewrite:
		c.readRewrite(r)
	case kindCopy:
		c.readCopy(r)
	case kindPurge:
		c.key, c.count = object.ReadKey(r), int(r.UpTo(math.MaxInt32))
	case kindRepin:
		c.key, c.pin = object.ReadKey(r), rados.SnapID(r.Uint())
	case kindMerge:
		c.key, c.shard, c.mask, c.data = object.ReadKey(r), int(r.UpTo(maxExtent/extmap.Size)), r.Fixed(), &payload{}
		if c.data.readContent(r); len(c.data.sums) != len(blocksIn(c.mask)) {
			r.Fail()
		}
	case kindSplit:
		c.standings = [2]object.Standing{object.ReadStanding(r), object.ReadStanding(r)}
	case kindUnite:
		c.standing, c.at = object.ReadStanding(r), object.ReadPos(r)
	case kindCount:
		c.usage, c.more, c.key = readUsage(r), r.Bool(), object.ReadKey(r)
	default:
		r.Fail()
	}
	for p := range c.payloads {
		p.extents = readExtents(r, len(p.sums))
	}
	return c, r.End()
}

// blocksIn lists the bits that are set in mask.
func blocksIn(mask uint64) (blocks []int) {
	for i := range extmap.Blocks {
		if mask>>i&1 == 1 {
			blocks = append(blocks, i)
		}
	}
	return blocks
}

// spilled points to a record that is too large for the ring.
type spilled struct {
	length  int
	sum     uint32
	extents []alloc.Extent
}

func (s spilled) append(b []byte) []byte {
	return appendExtents(codec.Uint(codec.Uint(codec.Uint(b, kindSpilled), s.length), s.sum), s.extents)
}

func isSpilled(b []byte) bool { return len(b) > 0 && recordKind(b[0]) == kindSpilled }

func decodeSpilled(b []byte) (spilled, error) {
	r := codec.NewReader(b[1:])
	s := spilled{length: int(r.UpTo(math.MaxInt - blockSize)), sum: r.Uint32()}
	s.extents = readExtents(&r, roundUp(s.length)/blockSize)
	return s, r.End()
}
