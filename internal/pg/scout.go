package pg

import (
	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/erasure"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// reader is where a reply gets its bytes: from the disk, or from a scout.
type reader interface {
	Read(k object.Key, r object.Range) object.Data
	Extents(k object.Key, r object.Range) []object.Range
	Changes(a, b object.Key, r object.Range) []object.Range
}

// scout lets the code that builds replies work on shards that are elsewhere. A reply is
// built once with guesses, while the scout notes what it had to guess. It asks for that,
// and the reply is built again. When nothing was guessed, it gathers the bytes.
type scout struct {
	p       *PG
	holders []Holder
	// seat is empty if ranges are of whole objects. Otherwise they are rows of that seat's shards.
	seat pgrecord.Seat
	op   *Op

	known map[question][]object.Range
	open  []question
	reads []*assembly
}

type question struct {
	View
	span object.Range
	size int64 // Of the larger version.
}

// bands returns what holds r.
func (c *scout) bands(key object.Key, r object.Range, size int64) []erasure.Band {
	code := c.p.code
	if c.seat == "" {
		return code.Bands(r, size)
	}
	return []erasure.Band{{Range: r, Want: erasure.Only(c.seat.Shard(c.p.id, key.Hash)), Blank: code.Blank(size, r.Off)}}
}

func (c *scout) Extents(k object.Key, r object.Range) []object.Range {
	info := c.p.disk.Stat(k)
	return c.survey(View{Kind: extentRows, Key: k, Version: info.Version}, r, info.Size)
}

func (c *scout) Changes(a, b object.Key, r object.Range) []object.Range {
	x, y := c.p.disk.Stat(a), c.p.disk.Stat(b)
	return c.survey(View{Kind: changedRows, Key: a, Version: x.Version, Was: b.Snap, WasVersion: y.Version}, r, max(x.Size, y.Size))
}

func (c *scout) survey(v View, r object.Range, size int64) []object.Range {
	q := question{v, r.Within(object.Range{Len: size}), size}
	if c.seat != "" {
		q.span = object.Range{Len: c.p.code.Rows(size, c.seat.Shard(c.p.id, v.Key.Hash))}
	}
	ranges, ok := c.known[q]
	switch {
	case ok || q.span.Len == 0:
	case c.seat != "" && v.Kind == extentRows && q.span.Len <= c.p.cfg.small():
		ranges = []object.Range{q.span} // Its holes cost less than asking for them.
	default:
		if n := len(c.open); n == 0 || c.open[n-1] != q {
			c.open = append(c.open, q)
		}
		ranges = []object.Range{{Off: q.span.Off, Len: (q.span.Len + 7) / 8}}
	}
	return object.Shifted(ranges, r, r.Off)
}

func (c *scout) Read(k object.Key, r object.Range) object.Data {
	return c.readThrough(k, r, object.Pos{})
}

// readThrough is Read after the pending entries up to a Pos.
func (c *scout) readThrough(k object.Key, r object.Range, through object.Pos) object.Data {
	info := c.p.disk.Stat(k)
	a := &assembly{view: View{Kind: exactRows, Key: k, Version: info.Version, Through: through}, off: r.Off, code: c.p.code, whole: c.seat == ""}
	if through.Seq != 0 {
		info.Size = rados.MaxObject
	}
	a.bands, c.reads = c.bands(k, r, info.Size), append(c.reads, a)
	return a
}

// follow ends a round of building. It calls again once the open questions have their
// answers, or if there are none, ready once the parts can be filled. Or it calls failed.
func (c *scout) follow(s *Step, again, ready, failed func(*Step)) *gather {
	open, reads := c.open, c.reads
	c.open, c.reads = nil, nil
	if len(open)+len(reads) == 0 {
		ready(s)
		return nil
	}
	g := &gather{holders: c.holders, op: c.op}
	var ends []int
	for _, q := range open {
		g.add(q.View, c.bands(q.Key, q.span, q.size)...)
		ends = append(ends, len(g.bands))
	}
	if len(open) == 0 {
		for _, a := range reads {
			g.add(a.view, a.bands...)
		}
	}
	g.then = func(s *Step, ok bool) {
		defer g.release()
		switch bands := g.bands; {
		case !ok:
			failed(s)
		case len(open) > 0:
			from := 0
			for i, q := range open {
				c.learn(q, bands[from:ends[i]])
				from = ends[i]
			}
			again(s)
		default:
			for _, a := range reads {
				g.users.Add(1)
				a.of, a.bands, bands = g, bands[:len(a.bands)], bands[len(a.bands):]
			}
			ready(s)
		}
	}
	c.p.launch(s, g)
	return g
}

func (c *scout) learn(q question, bands []erasure.Band) {
	var found []object.Range
	for i := range bands {
		for shard := range bands[i].Want.All {
			for _, rows := range bands[i].Cells[shard].Bad {
				if c.seat != "" {
					found = append(found, rows)
					continue
				}
				for _, run := range c.p.code.Runs(rows, shard) {
					found = append(found, run)
				}
			}
		}
	}
	if c.known == nil {
		c.known = map[question][]object.Range{}
	}
	c.known[q] = object.Merge(found, q.span.End())
}

// assembly is the object.Data of bands that a gather has filled.
type assembly struct {
	view  View
	off   int64
	whole bool // It is a range of the object, and not rows of one shard.
	code  *erasure.Code
	bands []erasure.Band
	of    *gather // Nil while the reply is being built.
}

func (a *assembly) Release() {
	if a.of != nil {
		a.of.release()
	}
}

func (a *assembly) Fill(dst buf.Buf, done func(error)) {
	var bad []object.Range
	for i := range a.bands {
		b := &a.bands[i]
		if a.whole {
			bad = append(bad, a.code.Join(dst.B, a.off, b)...)
			continue
		}
		for shard := range b.Want.All {
			copy(dst.B, b.Cells[shard].Data)
			bad = object.Shifted(b.Cells[shard].Bad, b.Range, 0)
		}
	}
	if a.Release(); len(bad) > 0 {
		done(&object.BadBlocks{Ranges: object.Merge(bad, int64(len(dst.B)))})
	} else {
		done(nil)
	}
}
