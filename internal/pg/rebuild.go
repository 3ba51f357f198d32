package pg

import (
	"bytes"
	"slices"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/erasure"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// A copy of an erasure-coded PG catches up by the same pulls as any other. The source packs
// names, versions and attrs from its own disk, and the rows of the asker's shard through a
// scout: copied from a member that has that shard, or else computed.

// rebuilding is a pull whose answer is being gathered. An OSD has one out at a time.
type rebuilding struct {
	id     Time
	gather *gather
}

// scoutFor returns the scout for a pull, or nil if it is not to be answered.
func (p *PG) scoutFor(from rados.OSDID, m *Pull) *scout {
	if r := p.pulls[from]; r != nil && !r.gather.done {
		if r.id >= m.ID {
			return nil
		}
		p.abandon(r.gather)
	}
	c := &scout{p: p, holders: m.Holders, seat: m.Seat}
	if !m.Mend && p.lead != nil && p.lead.phase > sourcing {
		// Waiting for one that cannot answer would let a single bad block hold up the whole rebuild.
		c.holders = slices.DeleteFunc(slices.Clone(p.holders()), func(h Holder) bool {
			if !p.m.Up(h.ID) || p.serving() {
				return !p.m.Up(h.ID)
			}
			st := &p.lead.peer(h.ID).promise.State
			return st.Applied.Seq > p.applied || m.Entries != 0 && st.Last.Seq < p.last
		})
	}
	fits := func(seat pgrecord.Seat) bool { return seat.Fits(p.code.Shards()) }
	if len(c.holders) == 0 || !fits(c.seat) || slices.ContainsFunc(c.holders, func(h Holder) bool { return !fits(h.Seat) }) {
		return nil
	}
	return c
}

// rebuiltEntry returns a pending entry for the scout's seat. It writes all the rows that
// the entry touches, as they are after it.
func (k *packer) rebuiltEntry(e *object.Entry) *object.Entry {
	before, after, touched := erasure.Touched(e.Effects)
	rebuilt := *e
	rebuilt.Effects = slices.Clone(before)
	for _, rows := range touched {
		rebuilt.Effects = append(rebuilt.Effects, object.Effect{Kind: object.Write, Off: rows.Off, Len: rows.Len})
		k.parts = append(k.parts, Part{k.scout.readThrough(e.Key, rows, e.Pos), rows.Len})
	}
	rebuilt.Effects = append(rebuilt.Effects, after...)
	return &rebuilt
}

// punch turns the units of zeros in a reply into holes. A shard that is computed is
// read wherever any other has data, and must not take the space of all that.
func (p *PG) punch(reply *Pulled, data buf.Buf) buf.Buf {
	kept, read := 0, 0
	each := func(effects []object.Effect) (punched []object.Effect) {
		for _, e := range effects {
			if e.Kind != object.Write {
				punched = append(punched, e)
				continue
			}
			for row, run := range p.code.Runs(object.Range{Off: e.Off, Len: e.Len}, 0) {
				unit, kind := data.B[read:][:run.Len], object.Write
				if read += len(unit); unit[0] == 0 && bytes.Equal(unit[1:], unit[:len(unit)-1]) && len(punched) < rados.MaxSteps/2-len(effects) {
					kind = object.Zero
				} else {
					kept += copy(data.B[kept:], unit)
				}
				punched = erasure.Extend(punched, kind, object.Range{Off: row, Len: run.Len})
			}
		}
		return punched
	}
	for i := range reply.Pieces {
		reply.Pieces[i].Copy.Effects = each(reply.Pieces[i].Copy.Effects)
	}
	for _, e := range reply.Entries {
		e.Effects = each(e.Effects)
	}
	return data.Slice(0, kept)
}
