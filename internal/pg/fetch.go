package pg

import (
	"iter"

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
	end := size
	for i := range f.layers {
		if l := &f.layers[i]; l.shown && l.data.Len > 0 {
			l.data.Off, f.parts = end, append(f.parts, Part{p.disk.PendingData(l.Seq), l.data.Len})
			end += l.data.Len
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
	layers []layer // The pending entries, as far as any item goes.
}

// layer is a pending entry. Its data is loaded once, however many items show it.
type layer struct {
	*object.Entry
	shown bool
	data  object.Range // Among the parts.
}

// over yields the layers that an item is to show, in order.
func (f *fetcher) over(it *Item) iter.Seq[*layer] {
	return func(yield func(*layer) bool) {
		for i := 0; i < len(f.layers) && f.layers[i].Seq <= it.Through.Seq; i++ {
			if l := &f.layers[i]; l.Key == it.Key && erasure.Affects(l.Effects, it.Rows) && !yield(l) {
				return
			}
		}
	}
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
		for seq := f.applied + object.Seq(len(f.layers)) + 1; seq <= it.Through.Seq; seq++ {
			e := f.disk.Pending(seq)
			f.layers = append(f.layers, layer{Entry: e, data: object.Range{Len: object.DataLen(e.Effects)}})
		}
		for l := range f.over(it) {
			l.shown = true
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
	var off int64
	for i := range f.msg.Items {
		it := &f.msg.Items[i]
		if !it.Kind.hasData() {
			continue
		}
		cell := erasure.Cell{Data: rows.B[off:][:it.Rows.Len], Bad: object.Shifted(bad, object.Range{Off: off, Len: it.Rows.Len}, it.Rows.Off)}
		for l := range f.over(it) {
			cell.Paint(it.Rows, l.Effects, loaded[l.data.Off:l.data.End()], object.Shifted(bad, l.data, 0))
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
