package memdisk

import (
	"maps"
	"slices"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// Disk implements object.Disk, where its methods are described, and checks the
// preconditions stated there.
type Disk struct {
	id            rados.PGID
	journal       *Journal
	live, durable *content
	logged        map[object.Seq]object.Ticket
	copied        map[object.Key]object.Ticket
}

// New returns an empty PG whose changes go through j.
func New(id rados.PGID, j *Journal) *Disk {
	return &Disk{
		id: id, journal: j, live: newContent(), durable: newContent(),
		logged: map[object.Seq]object.Ticket{}, copied: map[object.Key]object.Ticket{},
	}
}

func (d *Disk) Err() error                    { return nil }
func (d *Disk) State() object.State           { return d.live.state }
func (d *Disk) Room() int64                   { return d.journal.Room }
func (d *Disk) Results() object.Results       { return d.live.results }
func (d *Disk) Stat(k object.Key) object.Info { return d.live.objects[k].info }

func (d *Disk) Usage() (u object.Usage) {
	for k, b := range d.live.objects {
		if k.Snap != 0 {
			u.Clones++
			continue
		}
		u.Objects++
		u.Bytes += b.info.Size
	}
	return u
}

func (d *Disk) History(after, through object.Seq) []object.Change {
	s := d.live.state
	require(s.Tail.Seq <= after && after <= through && through <= s.Applied.Seq, "history must lie between Tail and Applied")
	return slices.Clone(d.live.history[after-s.Tail.Seq : through-s.Tail.Seq])
}

func (d *Disk) pending(seq object.Seq) *object.Entry {
	return d.live.pending[seq-d.live.state.Applied.Seq-1]
}

func (d *Disk) Pending(seq object.Seq) *object.Entry {
	e := *d.pending(seq)
	e.Data = buf.Buf{}
	return &e
}

func (d *Disk) PendingData(seq object.Seq) object.Data {
	require(d.logged[seq] <= d.journal.durable, "an entry must be durable to be read")
	return bytes{data: d.pending(seq).Data.B}
}

func (d *Disk) Attr(k object.Key, space object.Space, name string) (string, bool) {
	value, ok := d.live.objects[k].attrs[space][name]
	return value, ok
}

func (d *Disk) Attrs(k object.Key, space object.Space, lo, hi string, yield func(object.Attr) bool) {
	attrs := d.live.objects[k].attrs[space]
	for _, name := range slices.Sorted(maps.Keys(attrs)) {
		if object.InRange(name, lo, hi) && !yield(object.Attr{Key: name, Value: attrs[name]}) {
			return
		}
	}
}

// Extents takes every zero byte for a hole, which is the finest answer allowed.
func (d *Disk) Extents(k object.Key, r object.Range) []object.Range {
	return runs(d.live.objects[k].data, r)
}

// runs returns the parts of r in which data is not zero.
func runs(data []byte, r object.Range) (extents []object.Range) {
	for off := r.Off; off < min(r.End(), int64(len(data))); off++ {
		switch n := len(extents); {
		case data[off] == 0:
		case n > 0 && extents[n-1].End() == off:
			extents[n-1].Len++
		default:
			extents = append(extents, object.Range{Off: off, Len: 1})
		}
	}
	return extents
}

func (d *Disk) Read(k object.Key, r object.Range) object.Data {
	require(d.copied[k.Head()] <= d.journal.durable, "a copy must be durable to be read")
	b := d.live.objects[k]
	return bytes{slices.Clip(b.data)[r.Off:r.End()], b.bad[r.Off:r.End()]}
}

func (d *Disk) Reread(k object.Key, r object.Range) object.Data { return d.Read(k, r) }

// Tamper runs effects on an object behind the log's back, and keeps its Info.
// With object.Lost that is bit rot. Everything must be durable.
func (d *Disk) Tamper(k object.Key, data []byte, effects ...object.Effect) {
	require(d.journal.durable == d.journal.Last(), "only a flushed disk can be tampered with")
	old := d.live.objects[k]
	b, info := old.after(effects, data), old.info
	if slices.ContainsFunc(effects, func(e object.Effect) bool { return e.Kind == object.Remove }) {
		info = object.Info{}
	}
	d.live.set(k, b, info)
	d.durable.set(k, b, info)
}

func (d *Disk) List(after object.Key, limit int) (page []object.Listed) {
	for _, k := range slices.SortedFunc(maps.Keys(d.live.objects), object.Key.Compare) {
		if k.Compare(after) > 0 && len(page) < limit {
			page = append(page, object.Listed{Key: k, Version: d.live.objects[k].info.Version})
		}
	}
	return page
}

func own(e *object.Entry) *object.Entry {
	require(object.DataLen(e.Effects) == int64(len(e.Data.B)), "an entry must have its data")
	c := *e
	c.Data = buf.Buf{B: slices.Clone(e.Data.B)}
	return &c
}

func (d *Disk) Append(e *object.Entry, reserve bool) (object.Ticket, error) {
	require(len(e.Effects) == 0 || d.id.Contains(e.Key.Hash), "an object must lie in its PG")
	if n := int64(len(e.Data.B)); !reserve && n > 0 && n > d.journal.Room {
		return 0, rados.NoSpace
	}
	e = own(e)
	d.logged[e.Seq] = d.journal.change(d, func(c *content) { c.append(e) })
	return d.logged[e.Seq], nil
}

func (d *Disk) Apply(through object.Seq) object.Ticket {
	require(through <= d.live.state.Last.Seq, "only logged entries can be applied")
	for seq := d.live.state.Applied.Seq + 1; seq <= through; seq++ {
		require(d.logged[seq] <= d.journal.durable, "an entry must be durable to be applied")
		delete(d.logged, seq)
	}
	return d.journal.lazily(d, func(c *content) { c.apply(through) })
}

func (d *Disk) Trim(through object.Seq) {
	require(through <= d.live.state.Applied.Seq, "only applied entries can be trimmed")
	d.journal.lazily(d, func(c *content) { c.trim(through) })
}

func (d *Disk) SetStanding(s object.Standing) object.Ticket {
	return d.journal.change(d, func(c *content) { c.state.Standing = s })
}

func (d *Disk) Rewrite(w *object.Rewrite) (object.Ticket, error) {
	mine := *w
	mine.Pending = nil
	for _, e := range w.Pending {
		mine.Pending = append(mine.Pending, own(e))
	}
	t := d.journal.change(d, func(c *content) { c.rewrite(&mine) })
	for _, e := range w.Pending {
		d.logged[e.Seq] = t
	}
	return t, nil
}

func (d *Disk) Copy(cp *object.Copy, reserve bool) (object.Ticket, error) {
	if n := int64(len(cp.Data.B)); !reserve && n > 0 && n > d.journal.Room {
		return 0, rados.NoSpace
	}
	mine := *cp
	mine.Data = buf.Buf{B: slices.Clone(cp.Data.B)}
	t := d.journal.change(d, func(c *content) { c.copy(&mine) })
	d.copied[cp.Key.Head()] = t
	return t, nil
}

func (d *Disk) Sync() object.Ticket {
	d.journal.urgent = d.journal.Last()
	return d.journal.urgent
}

func (d *Disk) Destroy(s object.Standing) object.Ticket {
	return d.journal.change(d, func(c *content) {
		*c = *newContent()
		c.state.Standing = s
	})
}

type bytes struct{ data, bad []byte }

func (b bytes) Release() {}

// Fill reports damage by the byte, which is finer than a real store can.
func (b bytes) Fill(dst buf.Buf, done func(error)) {
	require(len(dst.B) == len(b.data), "a buffer must have the length of its data")
	copy(dst.B, b.data)
	if bad := runs(b.bad, object.Range{Len: int64(len(b.bad))}); len(bad) > 0 {
		done(&object.BadBlocks{Ranges: bad})
		return
	}
	done(nil)
}
