package pg

import (
	"math"
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// Bounds on the lists in messages, far above what any Config sends.
const (
	maxItems   = 1 << 16
	maxHistory = 1 << 20
	maxPage    = 4 << 20
	maxRanges  = maxItems / 2
	maxHolders = 64
)

// Encode appends a message for PG id. Its data travels beside it.
func Encode(b []byte, id rados.PGID, m Message) []byte {
	b = codec.Uint(codec.Uint(codec.Uint(b, id.Pool), id.Bits), id.Index())
	return m.append(codec.Uint(b, m.kind()))
}

// Decode reverses Encode. The message shares data, and nothing of head. What it
// returns is well formed enough that no Disk call made from it can panic.
func Decode(head []byte, data buf.Buf) (rados.PGID, Message, error) {
	d := decoder{Reader: codec.NewReader(head), data: data}
	pool, bits := rados.PoolID(d.Uint32()), uint8(d.UpTo(30))
	d.id = rados.PGAt(pool, bits, int(d.UpTo(1<<bits-1)))
	m := d.message()
	if len(d.data.B) > 0 {
		d.Fail()
	}
	return d.id, m, d.End()
}

type decoder struct {
	codec.Reader
	id   rados.PGID
	data buf.Buf // What is left of it.
}

func (d *decoder) message() Message {
	k, ballot := kind(d.Byte()), rados.Ballot(d.Uint())
	d.require(ballot != 0)
	switch k {
	case kindPrepare:
		return &Prepare{ballot, rados.Ballot(d.Uint()), object.ReadHalves(&d.Reader), rados.Ballot(d.UpTo(uint64(ballot)))}
	case kindResigned:
		return &Resigned{ballot}
	case kindPromise:
		return &Promise{ballot, object.ReadState(&d.Reader), time.Duration(d.UpTo(uint64(time.Minute))), d.Int()}
	case kindRefuse:
		return &Refuse{ballot}
	case kindAsk:
		return &Ask{ballot, object.ReadState(&d.Reader)}
	case kindOffer:
		return d.offer(ballot)
	case kindJoined:
		return &Joined{ballot}
	case kindReplicate:
		m := &Replicate{Ballot: ballot, SentAt: d.time(), Commit: d.seq(), Trim: d.seq(), Sent: d.seq(), Base: d.Int(), Need: d.Int()}
		if d.Bool() {
			m.Shard, m.Entry = int(d.UpTo(rados.MaxPoolSize)), d.entry()
		} else {
			m.Flush = d.Bool()
		}
		return m
	case kindAck:
		return &Ack{ballot, d.time(), d.time(), d.time(), d.seq(), d.seq(), d.seq(), d.Int(), d.Int(), d.Int(), Progress{d.Bool(), d.Bool(), d.Int(), int64(d.UpTo(wholeRange))}}
	case kindPull:
		wants := func(*codec.Reader) Want {
			return Want{d.key(), d.seq(), CloneID{rados.SnapID(d.Uint()), d.seq()}, d.seq(), d.page(), d.ranges()}
		}
		return &Pull{ballot, d.time(), d.pageBytes(), d.Bool(), codec.ReadList(&d.Reader, maxItems, 16, wants), d.seq(), d.Bool(), object.ReadKey(&d.Reader), d.seat(), d.holders()}
	case kindPulled:
		return d.pulled(ballot)
	case kindInspect:
		return &Inspect{ballot, d.time(), d.seq(), d.seq(), d.cursor(), d.Bool(), d.span(), d.pageBytes(), int(d.UpTo(maxItems - 1))}
	case kindInspected:
		digest := func(r *codec.Reader) Digest {
			return Digest{d.key(), object.ReadInfo(r), d.Fixed(), d.ranges(), d.span(), d.Fixed()}
		}
		return &Inspected{ballot, d.time(), codec.ReadList(&d.Reader, maxItems, 30, digest), d.Int(), d.cursor(), d.Bool(), rados.Epoch(d.Uint())}
	case kindMend:
		return &Mend{ballot, d.time(), d.seq(), rados.OSDID(d.UpTo(math.MaxInt32)), d.key(), d.seq(), d.ranges(), d.holders()}
	case kindMended:
		return &Mended{ballot, d.time(), d.Bool()}
	case kindFetch:
		return d.fetch(ballot)
	case kindFetched:
		ranges := func(*codec.Reader) []object.Range { return d.ranges() }
		m := &Fetched{ballot, d.time(), d.Bool(), codec.ReadList(&d.Reader, maxItems, 1, ranges), d.data}
		d.data = buf.Buf{}
		return m
	}
	d.Fail()
	return nil
}

func (d *decoder) require(ok bool) {
	if !ok {
		d.Fail()
	}
}

func (d *decoder) time() Time      { return Time(d.Int()) }
func (d *decoder) seq() object.Seq { return object.Seq(d.UpTo(math.MaxInt64)) }

func (d *decoder) key() object.Key {
	k := object.ReadKey(&d.Reader)
	d.require(d.id.Contains(k.Hash))
	return k
}

func (d *decoder) take(effects []object.Effect) buf.Buf {
	n := object.DataLen(effects)
	if n > int64(len(d.data.B)) {
		d.Fail()
		return buf.Buf{}
	}
	for i := range effects {
		d.require(effects[i].Off+effects[i].Len <= rados.MaxObject)
	}
	taken := d.data.Slice(0, int(n))
	d.data = d.data.Slice(int(n), len(d.data.B))
	return taken
}

func (d *decoder) entry() *object.Entry {
	e := object.ReadEntry(&d.Reader)
	d.require(len(e.Effects) == 0 || d.id.Contains(e.Key.Hash))
	e.Data = d.take(e.Effects)
	return e
}

func (d *decoder) page() Page {
	return Page{d.seq(), Stage(d.UpTo(uint64(atEnd))), int64(d.UpTo(rados.MaxObject)), d.String(object.MaxBound)}
}

func (d *decoder) pageBytes() int64 {
	n := int64(d.UpTo(maxPage))
	d.require(n > 0)
	return n
}

func (d *decoder) span() object.Range {
	return object.Range{Off: int64(d.UpTo(rados.MaxObject)), Len: int64(d.UpTo(rados.MaxObject))}
}

func (d *decoder) ranges() []object.Range {
	var end int64
	return codec.ReadList(&d.Reader, maxRanges, 2, func(*codec.Reader) object.Range {
		r := d.span()
		d.require(r.Off >= end && r.Len > 0)
		end = r.End()
		return r
	})
}

func (d *decoder) seat() pgrecord.Seat { return object.ReadSeat(&d.Reader) }

func (d *decoder) holders() []Holder {
	return codec.ReadList(&d.Reader, maxHolders, 2, func(*codec.Reader) Holder { return Holder{rados.OSDID(d.UpTo(math.MaxInt32)), d.seat()} })
}

func (d *decoder) fetch(ballot rados.Ballot) *Fetch {
	var size int64
	return &Fetch{ballot, d.time(), object.ReadPos(&d.Reader), codec.ReadList(&d.Reader, maxItems, 16, func(r *codec.Reader) Item {
		v := View{ViewKind(d.UpTo(uint64(changedRows))), d.key(), d.seq(), object.ReadPos(r), rados.SnapID(d.Uint()), d.seq()}
		rows := d.span()
		if v.Kind.hasData() {
			size += rows.Len
		}
		d.require(rows.End() <= rados.MaxObject && size <= rados.MaxObject+maxPage)
		return Item{v, rows}
	})}
}

func (d *decoder) cursor() Cursor {
	c := Cursor{object.ReadKey(&d.Reader), d.Bool(), d.page()}
	d.require(!c.Within || d.id.Contains(c.Key.Hash))
	return c
}

func (d *decoder) offer(ballot rados.Ballot) *Offer {
	r := &d.Reader
	m := &Offer{
		ballot, d.time(), int(d.Byte()), d.seat(), d.seq(), object.ReadPos(r), object.ReadPos(r), object.ReadPos(r),
		codec.ReadList(r, maxHistory, 16, object.ReadChange), object.ReadResults(r),
	}
	end := m.Tail
	for i := range m.History {
		c := &m.History[i]
		d.require(c.Seq == end.Seq+1 && (c.Key == object.Key{} || d.id.Contains(c.Key.Hash)))
		end = c.Pos
	}
	d.require(end == m.Applied && m.Applied.Seq <= m.Last.Seq)
	return m
}

func (d *decoder) pulled(ballot rados.Ballot) *Pulled {
	r := &d.Reader
	return &Pulled{
		ballot, d.time(), d.seq(),
		codec.ReadList(r, maxItems, 1, func(*codec.Reader) Piece { return d.piece() }),
		codec.ReadList(r, maxItems, 3, func(*codec.Reader) *object.Entry { return d.entry() }),
		codec.ReadList(r, maxItems, 12, func(*codec.Reader) object.Listed { return object.Listed{Key: d.key(), Version: d.seq()} }),
		d.Bool(),
	}
}

func (d *decoder) piece() Piece {
	if d.Bool() {
		return Piece{Same: true}
	}
	c := object.Copy{
		Key: d.key(), Mode: object.CopyMode(d.UpTo(uint64(object.CopyDerived))),
		Effects: object.ReadEffects(&d.Reader), Info: object.ReadInfo(&d.Reader), Keep: object.ReadKeep(&d.Reader),
	}
	d.require(c.Info.Size <= rados.MaxObject)
	d.require(c.Key.Snap == 0 || c.Mode == object.CopyAbsent || c.Mode != object.CopyDerived && c.Keep.Pin != 0)
	for i := range c.Effects {
		d.require(c.Effects[i].Kind != object.Remove && c.Effects[i].Kind != object.AppendData)
	}
	c.Data = d.take(c.Effects)
	return Piece{Copy: c, Next: d.page()}
}

func (m *Prepare) append(b []byte) []byte {
	return codec.Uint(object.AppendHalves(codec.Uint(codec.Uint(b, m.Ballot), m.Void), m.Merged), m.MergedIn)
}

func (m *Resigned) append(b []byte) []byte { return codec.Uint(b, m.Ballot) }
func (m *Refuse) append(b []byte) []byte   { return codec.Uint(b, m.Ballot) }
func (m *Joined) append(b []byte) []byte   { return codec.Uint(b, m.Ballot) }
func (m *Ask) append(b []byte) []byte      { return m.State.Append(codec.Uint(b, m.Ballot)) }

func (m *Promise) append(b []byte) []byte {
	return codec.Uint(codec.Uint(m.State.Append(codec.Uint(b, m.Ballot)), m.Granted), m.Room)
}

func (m *Offer) append(b []byte) []byte {
	b = codec.Uint(codec.Bytes(codec.Uint(codec.Uint(codec.Uint(b, m.Ballot), m.Round), m.Copies), string(m.Seat)), m.Common)
	b = codec.Uint(m.Last.Append(m.Applied.Append(m.Tail.Append(b))), len(m.History))
	for i := range m.History {
		b = m.History[i].Append(b)
	}
	return m.Results.Append(b)
}

func (m *Replicate) append(b []byte) []byte {
	b = codec.Uint(codec.Uint(b, m.Ballot), m.SentAt)
	b = codec.Uint(codec.Uint(codec.Uint(codec.Uint(b, m.Commit), m.Trim), m.Sent), m.Base)
	b = codec.Uint(b, m.Need)
	if b = codec.Bool(b, m.Entry != nil); m.Entry != nil {
		return m.Entry.Append(codec.Uint(b, m.Shard))
	}
	return codec.Bool(b, m.Flush)
}

func (m *Ack) append(b []byte) []byte {
	b = codec.Uint(codec.Uint(codec.Uint(codec.Uint(b, m.Ballot), m.Round), m.Echo), m.Gap)
	b = codec.Uint(codec.Uint(codec.Uint(b, m.Have), m.Durable), m.Applied)
	b = codec.Uint(codec.Uint(codec.Uint(b, m.Room), m.Earmarked), m.Soon)
	b = codec.Bool(codec.Bool(b, m.Level), m.NoRoom)
	return codec.Uint(codec.Uint(b, m.Changes), m.Unscanned)
}

func (p Page) append(b []byte) []byte {
	return codec.Bytes(codec.Uint(codec.Uint(codec.Uint(b, p.Base), p.Stage), p.Off), p.Attr)
}

func (m *Pull) append(b []byte) []byte {
	b = codec.Uint(codec.Uint(codec.Uint(b, m.Ballot), m.ID), m.Bytes)
	b = codec.Uint(codec.Bool(b, m.Mend), len(m.Wants))
	for _, w := range m.Wants {
		b = codec.Uint(codec.Uint(codec.Uint(w.Key.Append(b), w.Have), w.Newest.Snap), w.Newest.Made)
		b = appendRanges(w.Page.append(codec.Uint(b, w.Since)), w.Ranges)
	}
	b = m.After.Append(codec.Bool(codec.Uint(b, m.Entries), m.Scan))
	return appendHolders(codec.Bytes(b, string(m.Seat)), m.Holders)
}

func appendHolders(b []byte, holders []Holder) []byte {
	b = codec.Uint(b, len(holders))
	for _, h := range holders {
		b = codec.Bytes(codec.Uint(b, h.ID), string(h.Seat))
	}
	return b
}

func (m *Fetch) append(b []byte) []byte {
	b = codec.Uint(m.Commit.Append(codec.Uint(codec.Uint(b, m.Ballot), m.ID)), len(m.Items))
	for i := range m.Items {
		it := &m.Items[i]
		b = it.Through.Append(codec.Uint(it.Key.Append(codec.Uint(b, it.Kind)), it.Version))
		b = codec.Uint(codec.Uint(codec.Uint(codec.Uint(b, it.Was), it.WasVersion), it.Rows.Off), it.Rows.Len)
	}
	return b
}

func (m *Fetched) append(b []byte) []byte {
	b = codec.Uint(codec.Bool(codec.Uint(codec.Uint(b, m.Ballot), m.ID), m.Gone), len(m.Ranges))
	for _, ranges := range m.Ranges {
		b = appendRanges(b, ranges)
	}
	return b
}

func (m *Pulled) append(b []byte) []byte {
	b = codec.Uint(codec.Uint(codec.Uint(codec.Uint(b, m.Ballot), m.ID), m.At), len(m.Pieces))
	for i := range m.Pieces {
		p := &m.Pieces[i]
		if b = codec.Bool(b, p.Same); !p.Same {
			b = object.AppendEffects(codec.Uint(p.Copy.Key.Append(b), p.Copy.Mode), p.Copy.Effects)
			b = p.Next.append(p.Copy.Keep.Append(p.Copy.Info.Append(b)))
		}
	}
	b = codec.Uint(b, len(m.Entries))
	for _, e := range m.Entries {
		b = e.Append(b)
	}
	b = codec.Uint(b, len(m.Listed))
	for _, l := range m.Listed {
		b = codec.Uint(l.Key.Append(b), l.Version)
	}
	return codec.Bool(b, m.More)
}

func appendRanges(b []byte, ranges []object.Range) []byte {
	b = codec.Uint(b, len(ranges))
	for _, r := range ranges {
		b = codec.Uint(codec.Uint(b, r.Off), r.Len)
	}
	return b
}

func (c Cursor) append(b []byte) []byte { return c.Page.append(codec.Bool(c.Key.Append(b), c.Within)) }

func (m *Inspect) append(b []byte) []byte {
	b = codec.Uint(codec.Uint(codec.Uint(codec.Uint(b, m.Ballot), m.ID), m.At), m.Commit)
	b = codec.Uint(codec.Uint(codec.Bool(m.From.append(b), m.Only), m.Span.Off), m.Span.Len)
	return codec.Uint(codec.Uint(b, m.Bytes), m.Items)
}

func (m *Inspected) append(b []byte) []byte {
	b = codec.Uint(codec.Uint(codec.Uint(b, m.Ballot), m.ID), len(m.Digests))
	for i := range m.Digests {
		d := &m.Digests[i]
		b = appendRanges(codec.Fixed(d.Info.Append(d.Key.Append(b)), d.Sum), d.Bad)
		b = codec.Fixed(codec.Uint(codec.Uint(b, d.Rows.Off), d.Rows.Len), d.Coded)
	}
	return codec.Uint(codec.Bool(m.Next.append(codec.Uint(b, m.Read)), m.End), m.Snapshots)
}

func (m *Mend) append(b []byte) []byte {
	b = codec.Uint(codec.Uint(codec.Uint(codec.Uint(b, m.Ballot), m.ID), m.At), m.Source)
	return appendHolders(appendRanges(codec.Uint(m.Key.Append(b), m.Version), m.Ranges), m.Holders)
}

func (m *Mended) append(b []byte) []byte {
	return codec.Bool(codec.Uint(codec.Uint(b, m.Ballot), m.ID), m.Done)
}
