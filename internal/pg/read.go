package pg

import (
	"math"
	"strings"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// maxExtents bounds the extents in one reply.
const maxExtents = 65536

// read answers a Read or List from the applied state. Its data is only pinned,
// so it stays of this moment however late the driver fetches it.
func (p *PG) read(s *Step, op *Op) {
	op.Started = s.Now
	if p.code != nil && op.Kind == osdproto.Read {
		p.readShards(s, &scout{p: p, holders: p.holders(), op: op})
	} else {
		p.answerRead(s, p.answerFrom(p.disk, op))
	}
}

func (p *PG) readShards(s *Step, c *scout) {
	a := p.answerFrom(c, c.op)
	if a.Reply.Code != rados.OK && len(c.open) == 0 { // Guessed extents may make a reply too large.
		p.answerRead(s, a)
		return
	}
	c.follow(s, func(s *Step) { p.readShards(s, c) },
		func(s *Step) { p.answerRead(s, a) },
		func(s *Step) { p.answerCode(s, c.op, rados.Again) })
}

func (p *PG) answerFrom(from reader, op *Op) Answer {
	a := Answer{Op: op}
	switch {
	case !p.knowsSnapshots(op):
		a.Reply.Code = rados.NoSnapshot
	case op.Kind == osdproto.List:
		p.list(op, &a.Reply)
	default:
		p.query(from, op, &a)
	}
	return a
}

// knowsSnapshots reports whether the map has every snapshot that op names.
func (p *PG) knowsSnapshots(op *Op) bool {
	for i := range op.Queries {
		if q := &op.Queries[i]; q.Kind == osdproto.GetChanges && !p.hasSnapshot(op.Set, q.Since) {
			return false
		}
	}
	return op.Snap == 0 || p.hasSnapshot(op.Set, op.Snap)
}

func (p *PG) query(from reader, op *Op, a *Answer) {
	r := &a.Reply
	key, info := p.shown(op.Key, op.Snap)
	r.Info = info
	v := view{disk: p.disk, key: key, info: info}
	if i, ok := v.check(op.Guards); !ok {
		r.Code, r.Guard = rados.Guard, i
		return
	}
	if !r.Info.Exists() {
		r.Code = rados.NoObject
		return
	}
	q := querier{PG: p, from: from, key: key, size: r.Info.Size}
	r.Answers = make([]osdproto.Answer, len(op.Queries))
	for i := range op.Queries {
		q.answer(&op.Queries[i], &r.Answers[i])
		if q.data > rados.MaxObject || q.text > osdproto.MaxReplyBytes {
			q.parts.Release()
			*r = osdproto.Reply{Code: rados.TooLarge, Detail: "one read returns at most 128 MiB of data and 8 MiB of xattrs and omap"}
			return
		}
	}
	a.Parts = q.parts
}

// querier keeps the totals of one reply.
type querier struct {
	*PG
	from                 reader
	key                  object.Key
	size                 int64
	parts                Parts
	data                 int64
	attrs, text, extents int
}

func (q *querier) answer(query *osdproto.Query, a *osdproto.Answer) {
	span := object.Range{Off: query.Range.Off, Len: min(query.Range.End(), q.size) - query.Range.Off}
	switch query.Kind {
	case osdproto.GetData:
		if span.Len > 0 {
			a.Len, q.data = span.Len, q.data+span.Len
			q.parts = append(q.parts, Part{q.from.Read(q.key, span), span.Len})
		}
	case osdproto.GetExtents:
		q.setExtents(a, q.extentsOf(q.key, span))
	case osdproto.GetSparse:
		q.setExtents(a, q.extentsOf(q.key, span))
		for _, x := range a.Extents {
			a.Len, q.data = a.Len+x.Len, q.data+x.Len
			q.parts = append(q.parts, Part{q.from.Read(q.key, x), x.Len})
		}
	case osdproto.GetChanges:
		var was object.Key
		switch was, a.Was = q.shown(q.key.Head(), query.Since); {
		case !a.Was.Exists():
			q.setExtents(a, q.extentsOf(q.key, span))
		case was != q.key:
			if span.Len = min(query.Range.End(), max(q.size, a.Was.Size)) - span.Off; span.Len > 0 {
				q.setExtents(a, q.from.Changes(q.key, was, span))
			}
		}
	case osdproto.GetAttr:
		if value, ok := q.disk.Attr(q.key, query.Space, query.Key); ok {
			q.add(a, object.Attr{Key: query.Key, Value: value})
		}
	case osdproto.GetAttrs:
		q.disk.Attrs(q.key, query.Space, query.Key, query.End, func(attr object.Attr) bool {
			a.More = q.attrs >= osdproto.MaxReplyAttrs || q.text >= osdproto.PageBytes || query.Limit > 0 && len(a.Attrs) >= query.Limit
			if !a.More {
				q.add(a, attr)
			}
			return !a.More
		})
	}
}

func (q *querier) extentsOf(key object.Key, span object.Range) []object.Range {
	if span.Len <= 0 {
		return nil
	}
	return q.from.Extents(key, span)
}

func (q *querier) setExtents(a *osdproto.Answer, all []object.Range) {
	a.Extents = all[:min(len(all), maxExtents-q.extents)]
	a.More, q.extents = len(a.Extents) < len(all), q.extents+len(a.Extents)
}

func (q *querier) add(a *osdproto.Answer, attr object.Attr) {
	a.Attrs = append(a.Attrs, attr)
	q.attrs, q.text = q.attrs+1, q.text+len(attr.Key)+len(attr.Value)
}

// list looks at one page of the PG's objects, however few of them match, so
// that it holds the PG only briefly.
func (p *PG) list(op *Op, r *osdproto.Reply) {
	family := op.Key
	page := p.disk.List(family.At(math.MaxUint64), osdproto.MaxListed)
	for _, o := range page {
		if o.Key.Head() == family {
			continue
		}
		family = o.Key.Head()
		if o.Key.Namespace != op.Key.Namespace || !strings.HasPrefix(o.Key.Name, op.Prefix) {
			continue
		}
		exists := o.Key.Snap == 0
		if op.Snap != 0 {
			_, info := p.shown(family, op.Snap)
			exists = info.Exists()
		}
		if exists {
			r.Names = append(r.Names, o.Key.Name)
		}
	}
	last := family
	if len(page) < osdproto.MaxListed {
		last.Hash = p.id.End()
	} else if last.Namespace <= op.Key.Namespace {
		r.More, r.Next = true, object.Key{Hash: last.Hash, Namespace: op.Key.Namespace}
		if last.Namespace == op.Key.Namespace {
			r.Next = last
		}
		return
	}
	if last.Hash < math.MaxUint64 {
		r.More, r.Next = true, object.Key{Hash: last.Hash + 1, Namespace: op.Key.Namespace}
	}
}
