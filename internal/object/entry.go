package object

import (
	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/rados"
)

// Pos identifies a log entry. Two logs that share a Pos agree up to it.
type Pos struct {
	Ballot rados.Ballot
	Seq    Seq
}

// Append encodes p.
func (p Pos) Append(b []byte) []byte { return codec.Uint(codec.Uint(b, p.Ballot), p.Seq) }

// ReadPos decodes a Pos.
func ReadPos(r *codec.Reader) Pos { return Pos{rados.Ballot(r.Uint()), Seq(r.Uint())} }

// Entry is one step of a PG's log. It does not change once logged.
//
// Applying it records Result for Request, and then runs Effects, but only if
// the object is at version Prev. On any other version the effects are skipped,
// so an object is always exactly one committed version. Plan has the whole rule.
type Entry struct {
	Pos
	Lineage
	Key     Key // Of a head. Without effects only its hash is kept, for a split.
	Prev    Seq
	Mtime   int64
	Request Request // Zero if no client asked.
	Result  Result
	Forget  Seq      // Drop the clients that have logged nothing after this point.
	Effects []Effect // None if the write was refused.
	Data    buf.Buf  // The bytes of the Write effects, end to end. It travels beside the encoding.
}

// The parts that an encoded entry has. A decoder refuses bits that it does not know.
const (
	hasRequest = 1 << iota
	hasForget
	hasEffects
	hasLineage
	knownParts = 1<<iota - 1
)

// Append encodes e, without its data.
func (e *Entry) Append(b []byte) []byte {
	parts := 0
	if e.Request.Client != 0 {
		parts |= hasRequest
	}
	if e.Forget != 0 {
		parts |= hasForget
	}
	if len(e.Effects) > 0 {
		parts |= hasEffects
		if e.Lineage != (Lineage{}) {
			parts |= hasLineage
		}
	}
	b = e.Pos.Append(codec.Uint(b, parts))
	if parts&hasRequest != 0 {
		b = e.Result.Append(e.Request.Append(b))
	}
	if parts&hasForget != 0 {
		b = codec.Uint(b, e.Forget)
	}
	if parts&hasEffects != 0 {
		b = codec.Fixed(codec.Uint(e.Key.Append(b), e.Prev), e.Mtime)
		b = AppendEffects(b, e.Effects)
	}
	if parts&(hasRequest|hasEffects) == hasRequest {
		b = codec.Fixed(b, e.Key.Hash)
	}
	if parts&hasLineage != 0 {
		b = codec.Uint(codec.Uint(codec.Uint(codec.Uint(b, e.Born), e.Set), e.Pin), e.Follows)
	}
	return b
}

// ReadEntry decodes an Entry, without its data.
func ReadEntry(r *codec.Reader) *Entry {
	parts := r.UpTo(knownParts)
	e := &Entry{Pos: ReadPos(r)}
	if parts&hasRequest != 0 {
		e.Request, e.Result = ReadRequest(r), ReadResult(r)
	}
	if parts&hasForget != 0 {
		e.Forget = Seq(r.Uint())
	}
	if parts&hasEffects != 0 {
		e.Key, e.Prev, e.Mtime = ReadKey(r), Seq(r.Uint()), int64(r.Fixed())
		e.Effects = ReadEffects(r)
	}
	if parts&(hasRequest|hasEffects) == hasRequest {
		e.Key.Hash = rados.Hash(r.Fixed())
	}
	if parts&hasLineage != 0 {
		e.Lineage = Lineage{rados.SnapID(r.Uint()), clustermap.SnapSet(r.Uint()), rados.SnapID(r.Uint()), Seq(r.Uint())}
		if len(e.Effects) == 0 || e.Lineage == (Lineage{}) || e.Pin > e.Born || e.Pin != 0 && e.Prev == 0 {
			r.Fail()
		}
	}
	if parts&hasRequest != 0 && e.Request.Client == 0 || parts&hasEffects != 0 && len(e.Effects) == 0 || e.Key.Snap != 0 {
		r.Fail()
	}
	for i := range e.Effects {
		if e.Effects[i].Kind == AppendData {
			r.Fail()
		}
	}
	return e
}

// Change is what stays in the log of an applied entry: enough to tell a copy
// that missed it what to fetch.
type Change struct {
	Pos
	Key     Key // Zero if the entry had no effects.
	Prev    Seq
	Removed bool     // The object was absent afterwards.
	Cloned  bool     // It made a clone.
	Whole   bool     // Take everything as changed.
	Touched []Effect // Unless Whole: the effects, without data or values.
}

// maxTouched bounds the bytes of Change.Touched, and so the log's size.
const maxTouched = 1024

// Change summarises e.
func (e *Entry) Change() Change {
	if len(e.Effects) == 0 {
		return Change{Pos: e.Pos}
	}
	c := Change{Pos: e.Pos, Key: e.Key, Prev: e.Prev, Cloned: e.Pin != 0, Whole: e.Prev == 0}
	c.Removed = e.Effects[len(e.Effects)-1].Kind == Remove
	size := 0
	for _, f := range e.Effects {
		if f.Kind != DeleteAttrs {
			f.Value = ""
		}
		size += 8 + len(f.Key) + len(f.Value)
		if c.Whole || f.Kind == Remove || size > maxTouched {
			c.Whole, c.Touched = true, nil
			break
		}
		c.Touched = append(c.Touched, f)
	}
	return c
}

// Append encodes c.
func (c *Change) Append(b []byte) []byte {
	b = codec.Uint(c.Key.Append(c.Pos.Append(b)), c.Prev)
	return AppendEffects(codec.Bool(codec.Bool(codec.Bool(b, c.Removed), c.Cloned), c.Whole), c.Touched)
}

// ReadChange decodes a Change.
func ReadChange(r *codec.Reader) Change {
	return Change{
		Pos: ReadPos(r), Key: ReadKey(r), Prev: Seq(r.Uint()),
		Removed: r.Bool(), Cloned: r.Bool(), Whole: r.Bool(), Touched: ReadEffects(r),
	}
}
