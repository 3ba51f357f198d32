package object

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// Within returns e as a half of its PG keeps it: itself, or an entry that only
// holds its place. That records no result, since the other half may yet drop e.
func (e *Entry) Within(half rados.PGID) *Entry {
	if half.Contains(e.Key.Hash) {
		return e
	}
	return &Entry{Pos: e.Pos, Forget: e.Forget}
}

// Within returns c as a half of its PG keeps it.
func (c Change) Within(half rados.PGID) Change {
	if half.Contains(c.Key.Hash) {
		return c
	}
	return Change{Pos: c.Pos}
}

// United returns the results of two PGs that merge, and shares nothing with them.
// The clients count as last heard at the start of the new log.
func United(a, b Results, start Seq) Results {
	all := a.Clone()
	for id, theirs := range b {
		c := all[id]
		if c == nil {
			c = &ClientResults{}
			all[id] = c
		}
		c.Lowest = max(c.Lowest, theirs.Lowest)
		for _, answer := range theirs.Answers {
			if i, ok := c.search(answer.ID); !ok {
				c.Answers = slices.Insert(c.Answers, i, answer)
			}
		}
		answered, _ := c.search(c.Lowest)
		c.Answers = slices.Delete(c.Answers, 0, answered)
	}
	for _, c := range all {
		c.LastSeq = start
	}
	return all
}

// AppendHalves encodes h.
func AppendHalves(b []byte, h pgrecord.Halves) []byte {
	if b = codec.Bool(b, h.Set); h.Set {
		b = codec.Uint(codec.Uint(b, h.Lower), h.Upper)
	}
	return b
}

// ReadHalves reverses AppendHalves.
func ReadHalves(r *codec.Reader) pgrecord.Halves {
	if !r.Bool() {
		return pgrecord.Halves{}
	}
	return pgrecord.Halves{Set: true, Lower: uint64(r.Int()), Upper: uint64(r.Int())}
}
