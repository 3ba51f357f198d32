package librados

import (
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// Query asks a read for something more, and says where to store it. Nothing is
// stored unless the call succeeds. What is stored is the caller's to keep.
type Query struct {
	queries []osdproto.Query
	whole   bool // Go on past the end of a page.
	// store gets an answer to each query, and the bytes of a GetData or GetSparse.
	store func(answers []osdproto.Answer, data []byte)
}

func (q Query) addToRead(r *read) {
	r.queries = append(r.queries, q.queries...)
	r.asked = append(r.asked, q)
}

// Extent is a run of an object's bytes.
type Extent struct {
	Offset, Length int64 // In bytes. Offset is from the object's start, not from that of the range asked for.
}

// Entry is a key of an omap with its value.
type Entry struct {
	Key   string // Any bytes, which need not be UTF-8.
	Value []byte // It may be empty.
}

// Page is a run of omap entries, in the order of their keys' bytes.
type Page struct {
	Entries []Entry // Empty if the range has no keys.
	// More is set if the range may go on. The least key after k is k+"\x00".
	More bool
}

// ReadData reads n bytes at off, or as many as there are up to the object's end.
func ReadData(dst *[]byte, off, n int64) Query {
	return Query{
		queries: []osdproto.Query{dataQuery(off, n)},
		store:   func(_ []osdproto.Answer, data []byte) { *dst = data },
	}
}

func dataQuery(off, n int64) osdproto.Query {
	return osdproto.Query{Kind: osdproto.GetData, Range: clampRange(off, n)}
}

// clampRange lets callers say math.MaxInt64 for "to the end".
func clampRange(off, n int64) object.Range {
	const beyond = 1 << 61
	return object.Range{Off: min(off, beyond), Len: min(n, beyond)}
}

// ReadExtents finds which of n bytes at off hold data, in order. The rest, up to
// the object's size, is holes, which read as zeros. A striped object has none.
func ReadExtents(dst *[]Extent, off, n int64) Query {
	return Query{
		queries: []osdproto.Query{{Kind: osdproto.GetExtents, Range: clampRange(off, n)}},
		whole:   true,
		store: func(answers []osdproto.Answer, _ []byte) {
			*dst = extentsOf(&answers[0])
		},
	}
}

func extentsOf(a *osdproto.Answer) (extents []Extent) {
	for _, e := range a.Extents {
		extents = append(extents, Extent{e.Off, e.Len})
	}
	return extents
}

// Chunk is a run of an object's data.
type Chunk struct {
	Offset int64  // Of Data's first byte, from the object's start.
	Data   []byte // It may hold zeros that were written.
}

// ReadSparse reads what ReadExtents finds, so that holes cost nothing.
func ReadSparse(dst *[]Chunk, off, n int64) Query {
	return Query{
		queries: []osdproto.Query{{Kind: osdproto.GetSparse, Range: clampRange(off, n)}},
		whole:   true,
		store: func(answers []osdproto.Answer, data []byte) {
			*dst = nil
			for _, e := range answers[0].Extents {
				*dst, data = append(*dst, Chunk{e.Off, data[:e.Len:e.Len]}), data[e.Len:]
			}
		},
	}
}

// Changes tells how an object differs from what it was in a snapshot.
type Changes struct {
	Extents []Extent // In order. They may reach past the end of an object that has shrunk.
	Existed bool     // In the snapshot.
	Size    int64    // In the snapshot.
}

// ReadChanges finds which of n bytes at off may differ from those in a snapshot of
// the Pool's set or of the whole pool. It reads no data, and may report more than
// has changed, but never less. An absent object, and what lies past an object's
// end, count as zeros; so does everything if since is zero.
func ReadChanges(dst *Changes, since rados.SnapID, off, n int64) Query {
	q := osdproto.Query{Kind: osdproto.GetChanges, Range: clampRange(off, n), Since: since}
	if since == 0 {
		q.Kind = osdproto.GetExtents
	}
	return Query{
		queries: []osdproto.Query{q},
		whole:   true,
		store: func(answers []osdproto.Answer, _ []byte) {
			a := &answers[0]
			*dst = Changes{Extents: extentsOf(a), Existed: a.Was.Exists(), Size: a.Was.Size}
		},
	}
}

// ReadXattr reads one xattr. It stores nil only if there is no such xattr.
func ReadXattr(dst *[]byte, name string) Query {
	return Query{
		queries: []osdproto.Query{{Kind: osdproto.GetAttr, Space: object.Xattrs, Key: name}},
		store:   func(answers []osdproto.Answer, _ []byte) { *dst = attrMap(answers)[name] },
	}
}

// ReadXattrs reads all xattrs.
func ReadXattrs(dst *map[string][]byte) Query {
	return Query{
		queries: []osdproto.Query{{Kind: osdproto.GetAttrs, Space: object.Xattrs}},
		whole:   true,
		store:   func(answers []osdproto.Answer, _ []byte) { *dst = attrMap(answers) },
	}
}

// ReadOmapKeys reads the given omap keys, and leaves out those that are absent.
// One read returns at most 8 MiB of them.
func ReadOmapKeys(dst *map[string][]byte, keys ...string) Query {
	q := Query{store: func(answers []osdproto.Answer, _ []byte) { *dst = attrMap(answers) }}
	for _, key := range keys {
		q.queries = append(q.queries, osdproto.Query{Kind: osdproto.GetAttr, Space: object.Omap, Key: key})
	}
	return q
}

// ReadOmapRange reads the omap from one key up to, but not including, another.
// An empty to is no bound. The page ends after limit entries, unless that is
// zero, and in any case when the read has gathered 65,536 entries or 4 MiB.
func ReadOmapRange(dst *Page, from, to string, limit int) Query {
	return Query{
		queries: []osdproto.Query{{
			Kind: osdproto.GetAttrs, Space: object.Omap, Key: from, End: to, Limit: min(limit, osdproto.MaxReplyAttrs),
		}},
		store: func(answers []osdproto.Answer, _ []byte) {
			*dst = Page{Entries: make([]Entry, len(answers[0].Attrs)), More: answers[0].More}
			for i, a := range answers[0].Attrs {
				dst.Entries[i] = Entry{a.Key, []byte(a.Value)}
			}
		},
	}
}

func attrMap(answers []osdproto.Answer) map[string][]byte {
	m := map[string][]byte{}
	for i := range answers {
		for _, a := range answers[i].Attrs {
			m[a.Key] = []byte(a.Value)
		}
	}
	return m
}
