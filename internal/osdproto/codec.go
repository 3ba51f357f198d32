package osdproto

import (
	"fmt"
	"math"
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// Append encodes o, without its data.
func (o *Op) Append(b []byte) []byte {
	b = codec.Uint(codec.Uint(codec.Uint(b, o.Tag), o.Kind), o.Epoch)
	b = o.Key.Append(codec.Uint(codec.Uint(b, o.Session), o.Pool))
	b = codec.Uint(b, min(o.Waited.Milliseconds(), math.MaxUint32))
	switch o.Kind {
	case Write:
		b = appendGuards(o.Request.Append(b), o.Guards)
		b = object.AppendEffects(codec.Fixed(b, o.Mtime), o.Effects)
		b = codec.Bool(codec.Bool(codec.Uint(b, o.Set), o.Backdate), o.Reserve)
	case Cancel:
		b = o.Request.Append(b)
	case Read:
		b = appendQueries(appendGuards(b, o.Guards), o.Queries)
		b = codec.Uint(codec.Uint(b, o.Set), o.Snap)
	case List:
		b = codec.Uint(codec.Uint(codec.Bytes(b, o.Prefix), o.Set), o.Snap)
	case Poll, Unwatch, Notify, Respond:
		b = o.Talk.append(b)
	}
	return b
}

func (o *Op) readStart(r *codec.Reader) {
	*o = Op{
		Tag: r.Uint(), Kind: OpKind(r.Byte()), Epoch: rados.Epoch(r.Uint()),
		Session: rados.SessionID(r.Uint()), Pool: rados.PoolID(r.Uint32()), Key: object.ReadKey(r),
		Waited: time.Duration(r.Uint32()) * time.Millisecond,
	}
}

// Preview is what the start of an op's head tells.
type Preview struct {
	Kind   OpKind
	Epoch  rados.Epoch
	Pool   rados.PoolID
	Key    object.Key
	Waited time.Duration
}

// Preview returns what PeekOp would.
func (o *Op) Preview() Preview { return Preview{o.Kind, o.Epoch, o.Pool, o.Key, o.Waited} }

// PeekOp agrees with Decode on every head that Decode takes.
func PeekOp(start []byte) Preview {
	var o Op
	r := codec.NewReader(start)
	o.readStart(&r)
	return o.Preview()
}

// PeekKind is the Kind of PeekOp, and allocates nothing.
func PeekKind(start []byte) OpKind {
	r := codec.NewReader(start)
	r.Uint()
	return OpKind(r.Byte())
}

// Decode decodes a frame into o, and into the memory of its Queries. The op takes
// over data, and shares nothing with head.
func (o *Op) Decode(head []byte, data buf.Buf) error {
	r, room := codec.NewReader(head), o.Queries[:0]
	o.readStart(&r)
	o.Data = data
	switch o.Kind {
	case Write:
		o.Request, o.Guards = object.ReadRequest(&r), readGuards(&r)
		o.Mtime, o.Effects = int64(r.Fixed()), object.ReadEffects(&r)
		o.Set, o.Backdate, o.Reserve = clustermap.SnapSet(r.Uint()), r.Bool(), r.Bool()
	case Cancel:
		o.Request = object.ReadRequest(&r)
	case Read:
		o.Guards, o.Queries = readGuards(&r), readQueries(&r, room)
		o.Set, o.Snap = clustermap.SnapSet(r.Uint()), rados.SnapID(r.Uint())
	case List:
		o.Prefix, o.Set, o.Snap = r.String(rados.MaxName), clustermap.SnapSet(r.Uint()), rados.SnapID(r.Uint())
	case Poll, Unwatch, Notify, Respond:
		o.Talk = readTalk(&r)
	default:
		r.Fail()
	}
	if object.DataLen(o.Effects) != int64(len(data.B)) {
		r.Fail()
	}
	if err := r.End(); err != nil {
		return fmt.Errorf("op: %w", err)
	}
	return nil
}

func appendGuards(b []byte, guards []Guard) []byte {
	b = codec.Uint(b, len(guards))
	for i := range guards {
		g := &guards[i]
		b = codec.Uint(codec.Uint(codec.Uint(b, g.Kind), g.Space), g.Version)
		b = codec.Bytes(codec.Bytes(b, g.Key), g.Value)
	}
	return b
}

func readGuards(r *codec.Reader) (guards []Guard) {
	for range r.Items(rados.MaxSteps, 5) {
		guards = append(guards, Guard{
			Kind: GuardKind(r.Byte()), Space: readSpace(r), Version: object.Seq(r.Uint()),
			Key: r.String(object.MaxBound), Value: r.String(rados.MaxOmapValue),
		})
	}
	return guards
}

func appendQueries(b []byte, queries []Query) []byte {
	b = codec.Uint(b, len(queries))
	for i := range queries {
		q := &queries[i]
		b = appendRange(codec.Uint(codec.Uint(b, q.Kind), q.Space), q.Range)
		b = codec.Uint(codec.Bytes(codec.Bytes(b, q.Key), q.End), q.Limit)
		b = codec.Uint(b, q.Since)
	}
	return b
}

func readQueries(r *codec.Reader, queries []Query) []Query {
	for range r.Items(rados.MaxSteps, 7) {
		queries = append(queries, Query{
			Kind: QueryKind(r.Byte()), Space: readSpace(r), Range: readRange(r),
			Key: r.String(object.MaxBound), End: r.String(object.MaxBound), Limit: int(min(r.Int(), MaxReplyAttrs)),
			Since: rados.SnapID(r.Uint()),
		})
	}
	return queries
}

func readSpace(r *codec.Reader) object.Space { return object.Space(r.UpTo(uint64(object.Omap))) }

func appendRange(b []byte, v object.Range) []byte { return codec.Uint(codec.Uint(b, v.Off), v.Len) }

func readRange(r *codec.Reader) object.Range { return object.Range{Off: r.Int(), Len: r.Int()} }

const maxDetail = 4096

// Append encodes r, without its data.
func (r *Reply) Append(b []byte) []byte {
	b = codec.Bool(codec.Uint(codec.Uint(b, r.Tag), r.Epoch), r.Logged)
	b = codec.Bytes(codec.Uint(codec.Uint(b, r.Code), r.Guard), r.Detail[:min(len(r.Detail), maxDetail)])
	b = codec.Uint(r.Info.Append(b), len(r.Answers))
	for i := range r.Answers {
		a := &r.Answers[i]
		b = codec.Uint(codec.Bool(codec.Uint(b, a.Len), a.More), len(a.Extents))
		for _, e := range a.Extents {
			b = appendRange(b, e)
		}
		b = codec.Uint(b, len(a.Attrs))
		for _, attr := range a.Attrs {
			b = codec.Bytes(codec.Bytes(b, attr.Key), attr.Value)
		}
		if b = codec.Bool(b, a.Was.Exists()); a.Was.Exists() {
			b = a.Was.Append(b)
		}
	}
	b = codec.Uint(b, len(r.Names))
	for _, name := range r.Names {
		b = codec.Bytes(b, name)
	}
	if b = codec.Bool(b, r.More); r.More {
		b = r.Next.Append(b)
	}
	b = codec.Uint(codec.Uint(b, r.Token), len(r.Notes))
	for i := range r.Notes {
		b = r.Notes[i].append(b)
	}
	return b
}

// ReplyTag returns the Tag in a reply's head, or zero.
func ReplyTag(head []byte) uint64 {
	r := codec.NewReader(head)
	return r.Uint()
}

// DecodeReply decodes a frame. The reply takes over data, and shares nothing with head.
func DecodeReply(head []byte, data buf.Buf) (*Reply, error) {
	r := codec.NewReader(head)
	rep := &Reply{
		Tag: r.Uint(), Epoch: rados.Epoch(r.Uint()), Logged: r.Bool(),
		Code: rados.Code(r.Byte()), Guard: int(r.UpTo(rados.MaxSteps)), Detail: r.String(maxDetail),
		Info:    object.ReadInfo(&r),
		Answers: codec.ReadList(&r, rados.MaxSteps, 4, readAnswer),
		Names:   codec.ReadList(&r, MaxListed, 1, func(r *codec.Reader) string { return r.String(rados.MaxName) }),
		More:    r.Bool(),
		Data:    data,
	}
	if rep.More {
		rep.Next = object.ReadKey(&r)
	}
	rep.Token, rep.Notes = r.Uint(), codec.ReadList(&r, MaxWatchers, 4, readNote)
	left := int64(len(data.B))
	for i := range rep.Answers {
		left -= rep.Answers[i].Len
	}
	if left != 0 {
		r.Fail()
	}
	if err := r.End(); err != nil {
		return nil, fmt.Errorf("reply: %w", err)
	}
	return rep, nil
}

func readAnswer(r *codec.Reader) Answer {
	a := Answer{
		Len: int64(r.UpTo(rados.MaxObject)), More: r.Bool(),
		Extents: codec.ReadList(r, MaxReplyAttrs, 2, readRange),
		Attrs: codec.ReadList(r, MaxReplyAttrs, 2, func(r *codec.Reader) object.Attr {
			return object.Attr{Key: r.String(rados.MaxOmapKey), Value: r.String(rados.MaxOmapValue)}
		}),
	}
	if r.Bool() {
		if a.Was = object.ReadInfo(r); !a.Was.Exists() {
			r.Fail()
		}
	}
	return a
}
