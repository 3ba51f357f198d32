package pg

import (
	"bytes"

	"github.com/zeebo/xxh3"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/erasure"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

func (p *PG) onInspect(s *Step, from rados.OSDID, m *Inspect) {
	if m.Ballot != p.standing.Promised {
		p.send(s, from, &Refuse{m.Ballot}) // An idle primary has no other way to learn of it.
		return
	}
	if !p.joined() || p.applied > m.At {
		return
	}
	p.inspect, p.inspector = m, from
	if p.lead == nil {
		p.committed = max(p.committed, m.Commit)
		p.applyCommitted(s)
	} else {
		p.applyThrough(s, p.applied)
	}
}

// applyThrough stops on its way where an inspection is due. So all copies are
// seen at one point of the log, and no write has to wait.
func (p *PG) applyThrough(s *Step, through object.Seq) {
	if m := p.inspect; m != nil && through >= m.At {
		p.inspect = nil
		p.apply(m.At)
		if p.applied == m.At && p.copied <= s.Durable {
			p.digest(s, m)
		}
	}
	p.apply(through)
}

// digester walks one page of objects. Where it stops depends only on what the
// objects hold, so equal copies stop at the same place.
type digester struct {
	*PG
	left   int64
	reply  *Inspected
	parts  Parts
	places []place // One for each part.
}

// place says whose bytes a part holds.
type place struct {
	digest int
	off    int64
}

func (p *PG) digest(s *Step, m *Inspect) {
	d := &digester{PG: p, left: m.Bytes, reply: &Inspected{Ballot: m.Ballot, ID: m.ID, Next: m.From, Snapshots: p.snapEpoch()}}
	next := &d.reply.Next
	if next.Within {
		*next = d.object(*next, m.Span)
	}
	if m.Only {
		d.reply.End = !next.Within
	} else if !next.Within {
		listed, ok := p.listLive(next.Key, m.Items)
		if !ok { // The primary asks again.
			d.parts.Release()
			return
		}
		for len(listed) > 0 && d.left > 0 {
			*next, listed = d.object(Cursor{Key: listed[0].Key}, object.Range{}), listed[1:]
		}
		d.reply.End = len(d.reply.Digests) == 0
	}
	to := p.inspector
	p.load(s, d.parts, func(s *Step, data buf.Buf, bad []object.Range) {
		d.sum(data.B, bad)
		p.send(s, to, d.reply)
	})
}

// maxDead bounds the dead clones that one page steps over.
const maxDead = 4096

// listLive is List without dead clones, which copies drop at their own pace. It
// fails if the trimmer has too much left to do.
func (p *PG) listLive(after object.Key, limit int) (live []object.Listed, ok bool) {
	for dead := 0; dead <= maxDead; {
		want := limit - len(live)
		page := p.disk.List(after, want)
		for _, o := range page {
			if after = o.Key; o.Key.Snap != 0 && p.dead(o.Key, p.disk.Stat(o.Key)) {
				dead++
			} else {
				live = append(live, o)
			}
		}
		if len(page) < want || len(live) == limit {
			return live, true
		}
	}
	return nil, false
}

func alignDown(n int64) int64 { return n &^ (object.BlockSize - 1) }
func alignUp(n int64) int64   { return alignDown(n + object.BlockSize - 1) }

// object digests as much of an object as the page has room for. With a span,
// that is only those bytes.
func (d *digester) object(at Cursor, span object.Range) Cursor {
	info := d.disk.Stat(at.Key)
	if !info.Exists() || d.dead(at.Key, info) {
		return Cursor{Key: at.Key}
	}
	d.reply.Digests = append(d.reply.Digests, Digest{Key: at.Key, Info: info})
	at.Within = true
	if at.Page.Stage == inData {
		end := info.Size
		if d.code != nil {
			end = min(end, alignUp(d.code.Rows(end, 0)))
		}
		if span.Len > 0 {
			end = min(end, alignUp(span.End()))
		}
		r := object.Range{Off: alignDown(max(at.Page.Off, span.Off))}
		if r.Len = min(end-r.Off, alignUp(d.left)); r.Len > 0 {
			d.data(at.Key, r)
		}
		if r.End() < end {
			at.Page.Off = r.End()
			return at
		}
		at.Page = Page{Stage: inXattrs}
	}
	if span.Len == 0 && !d.attrs(at.Key, &at.Page) {
		return at
	}
	d.left -= itemCost
	return Cursor{Key: at.Key}
}

// data pins the blocks of r that are not holes.
func (d *digester) data(key object.Key, r object.Range) {
	d.left -= r.Len
	if i := len(d.reply.Digests) - 1; d.code != nil { // Holes count in the sum of rows.
		d.reply.Digests[i].Rows = r
		d.parts, d.places = append(d.parts, Part{d.disk.Reread(key, r), r.Len}), append(d.places, place{i, r.Off})
		return
	}
	extents := d.disk.Extents(key, r)
	for i, x := range extents {
		extents[i] = object.Range{Off: alignDown(x.Off), Len: alignUp(x.End()) - alignDown(x.Off)}
	}
	for _, x := range object.Merge(extents, r.End()) {
		d.parts = append(d.parts, Part{d.disk.Reread(key, x), x.Len})
		d.places = append(d.places, place{len(d.reply.Digests) - 1, x.Off})
	}
}

// attrs reports whether it reached their end. It always makes progress.
func (d *digester) attrs(key object.Key, at *Page) (end bool) {
	sum := &d.reply.Digests[len(d.reply.Digests)-1].Sum
	var text []byte
	return walkAttrs(d.disk, key, at, func(space object.Space, a object.Attr) bool {
		if d.left <= 0 && text != nil {
			return false
		}
		text = codec.Bytes(codec.Bytes(codec.Uint(text[:0], space), a.Key), a.Value)
		*sum, d.left = xxh3.HashSeed(text, *sum), d.left-itemCost-int64(len(text))
		return true
	})
}

var zeroBlock [object.BlockSize]byte

// sum adds the data to the digests. A block of zeros counts as a hole, since
// copies may differ in that.
func (d *digester) sum(data []byte, bad []object.Range) {
	d.reply.Read = int64(len(data))
	var start int64
	for i, part := range d.parts {
		at := d.places[i]
		digest := &d.reply.Digests[at.digest]
		digest.Bad = append(digest.Bad, object.Shifted(bad, object.Range{Off: start, Len: part.Len}, at.off)...)
		if d.code != nil {
			digest.Coded = erasure.Sum(data[start : start+part.Len])
		}
		for off := int64(0); off < part.Len && d.code == nil; off += object.BlockSize {
			if block := data[start+off : start+min(off+object.BlockSize, part.Len)]; !bytes.Equal(block, zeroBlock[:len(block)]) {
				digest.Sum += xxh3.HashSeed(block, uint64(at.off+off))
			}
		}
		start += part.Len
	}
}
