package pg

import (
	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/erasure"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// onFetch reads this copy's shard for a gather.
func (p *PG) onFetch(s *Step, from rados.OSDID, m *Fetch) {
	if m.Ballot != p.standing.Promised {
		p.send(s, from, &Refuse{m.Ballot})
		return
	}
	if p.copied > s.Durable {
		p.after(p.disk.Sync(), func(s *Step) { p.onFetch(s, from, m) })
		return
	}
	if p.applied < m.Commit.Seq && m.Commit.Seq <= p.safe.last && p.catch == nil && p.holds(m.Commit) {
		p.applyThrough(s, m.Commit.Seq)
	}
	f := fetcher{PG: p, msg: m, reply: &Fetched{Ballot: m.Ballot, ID: m.ID, Ranges: make([][]object.Range, len(m.Items))}}
	ok := p.standing.Complete && p.applied >= m.Commit.Seq
	for i := 0; ok && i < len(m.Items); i++ {
		ok = f.item(i)
	}
	if !ok {
		f.parts.Release()
		f.parts, f.layers, f.reply.Ranges, f.reply.Gone = nil, nil, nil, true
	}
	size := f.parts.Len()
	for _, l := range f.layers {
		if n := object.DataLen(l.entry.Effects); n > 0 {
			f.parts = append(f.parts, Part{p.disk.PendingData(l.entry.Seq), n})
		}
	}
	s.Loads = append(s.Loads, Load{Parts: f.parts, Awaited: true, then: func(s *Step, data buf.Buf, bad []object.Range) {
		if f.reply.Data = data; len(bad) > 0 || len(f.layers) > 0 {
			f.paint(s, size, bad)
		}
		if from == p.cfg.Self {
			p.onFetched(s, from, f.reply)
		} else {
			s.Sends = append(s.Sends, Send{To: from, Msg: f.reply, Data: f.reply.Data})
		}
	}})
}

// fetcher answers one Fetch. Its parts are the items' rows, and then the data of the layers.
type fetcher struct {
	*PG
	msg    *Fetch
	reply  *Fetched
	parts  Parts
	layers []layer
}

// layer is a pending entry that an item is to show.
type layer struct {
	item  int
	entry *object.Entry
}

// item reports whether this copy has the version that is asked for.
func (f *fetcher) item(i int) bool {
	it := &f.msg.Items[i]
	info := f.disk.Stat(it.Key)
	switch {
	case it.Kind != anyRows && info.Version != it.Version:
		return false
	case it.Kind == extentRows:
		f.reply.Ranges[i] = coarse(f.disk.Extents(it.Key, it.Rows))
		return true
	case it.Kind == changedRows:
		was := it.Key.At(it.Was)
		if !info.Exists() || it.WasVersion == 0 || f.disk.Stat(was).Version != it.WasVersion {
			return false
		}
		f.reply.Ranges[i] = coarse(f.disk.Changes(it.Key, was, it.Rows))
		return true
	case it.Through.Seq != 0:
		if it.Through.Seq <= f.applied || it.Through.Seq > f.safe.last || !f.holds(it.Through) {
			return false
		}
		for seq := f.applied + 1; seq <= it.Through.Seq; seq++ {
			if e := f.disk.Pending(seq); e.Key == it.Key && erasure.Affects(e.Effects, it.Rows) {
				f.layers = append(f.layers, layer{i, e})
			}
		}
	}
	stored := it.Rows.Within(object.Range{Len: info.Size})
	if stored.Len > 0 {
		f.parts = append(f.parts, Part{f.disk.Read(it.Key, stored), stored.Len})
	}
	if stored.Len < it.Rows.Len {
		f.parts = append(f.parts, Part{nothing{}, it.Rows.Len - stored.Len})
	}
	return true
}

// paint lays the pending entries over the rows, and notes which rows are bad.
func (f *fetcher) paint(s *Step, size int64, bad []object.Range) {
	loaded, rows := f.reply.Data.B, buf.Copy(f.reply.Data.B[:size]) // What was loaded may be sealed.
	f.reply.Data, s.Spent = rows, append(s.Spent, rows)
	off, next, layers := int64(0), size, f.layers
	for i := range f.msg.Items {
		it := &f.msg.Items[i]
		if !it.Kind.hasData() {
			continue
		}
		cell := erasure.Cell{Data: rows.B[off:][:it.Rows.Len], Bad: object.Shifted(bad, object.Range{Off: off, Len: it.Rows.Len}, it.Rows.Off)}
		for ; len(layers) > 0 && layers[0].item == i; layers = layers[1:] {
			effects := layers[0].entry.Effects
			data := object.Range{Off: next, Len: object.DataLen(effects)}
			cell.Paint(it.Rows, effects, loaded[data.Off:data.End()], object.Shifted(bad, data, 0))
			next = data.End()
		}
		f.reply.Ranges[i], off = coarse(cell.Bad), off+it.Rows.Len
	}
}

// coarse makes ranges few enough for a message, by covering more.
func coarse(ranges []object.Range) []object.Range {
	if n := len(ranges); n > maxRanges {
		ranges[maxRanges-1] = object.Hull(ranges[maxRanges-1], ranges[n-1])
		return ranges[:maxRanges]
	}
	return ranges
}

// nothing is the zeros past an object's end.
type nothing struct{}

func (nothing) Release() {}

func (nothing) Fill(dst buf.Buf, done func(error)) {
	clear(dst.B)
	done(nil)
}
