package store

import (
	"math"
	"slices"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/journal"
	"github.com/shoal-storage/shoal/rados"
)

// root is the row that every checkpoint carries.
type root struct {
	salt   uint64           // The device's.
	at     journal.Position // The index holds all that precedes this, and no more.
	lastID objectID
}

func (r root) append(b []byte) []byte {
	b = codec.Fixed(codec.Uint(b, formatVersion), r.salt)
	return codec.Uint(codec.Uint(codec.Uint(codec.Uint(b, r.at.Block), r.at.Records), r.at.Chain), r.lastID)
}

func decodeRoot(b []byte) (root, error) {
	r := codec.NewReader(b)
	if r.Uint() != formatVersion {
		r.Fail()
	}
	v := root{salt: r.Fixed(), at: journal.Position{Block: r.Uint(), Records: r.Uint(), Chain: r.Uint32()}, lastID: objectID(r.Uint())}
	return v, r.End()
}

// nodeFlags say which other rows an object has. A decoder refuses flags that it
// does not know; snapshots take new ones.
type nodeFlags uint8

const (
	// spread is set once the extent map has rows of its own.
	spread nodeFlags = 1 << iota
	hasXattrs
	hasOmap
	knownNodeFlags = 1<<iota - 1
)

func hasAttrs(space object.Space) nodeFlags { return hasXattrs << space }

// maxInline is the largest object whose extent map stays in its own row.
const maxInline = 64 << 10

// node is an object's row. The zero node is an absent object.
type node struct {
	id     objectID
	flags  nodeFlags
	info   object.Info
	pin    rados.SnapID // Of a clone.
	inline []byte       // Unless spread: the encoded first shard, which is the only one.
}

func (n *node) append(b []byte) []byte {
	return codec.Bytes(n.info.Append(codec.Uint(codec.Uint(b, n.flags), n.id)), n.inline)
}

func readNode(r *codec.Reader) node {
	n := node{flags: nodeFlags(r.UpTo(knownNodeFlags)), id: objectID(r.Uint()), info: object.ReadInfo(r), inline: r.View(r.Len())}
	if n.id == 0 || n.info.Size > maxExtent {
		r.Fail()
	}
	return n
}

func decodeNode(b []byte) (node, error) {
	r := codec.NewReader(b)
	n := readNode(&r)
	return n, r.End()
}

// header is a PG's row: all of its state but pending entries, results, and the
// log's full chunks.
type header struct {
	state object.State
	usage object.Usage
	log   history
	// Objects with ids up to floor were destroyed. Their rows count as absent,
	// and while purging is set there may still be some.
	floor   objectID
	purging bool
	// staged has the hidden objects of copies that arrive in pages.
	staged map[object.Key]node
}

// blank reports whether h needs no row.
func (h *header) blank() bool {
	return h.state == object.State{} && h.usage == object.Usage{} && !h.purging && len(h.staged) == 0
}

// The flags that open a header. Shard positions and splits take new ones.
const (
	headerPurging    = 1
	knownHeaderFlags = 1
)

func (h *header) appendHeader(b []byte) []byte {
	flags := 0
	if h.purging {
		flags |= headerPurging
	}
	b = codec.Uint(codec.Uint(h.state.Append(codec.Uint(b, flags)), h.usage.Objects), h.usage.Bytes)
	b = codec.Uint(codec.Uint(h.log.append(b), h.floor), len(h.staged))
	for k, n := range h.staged {
		b = n.append(k.Append(b))
	}
	return b
}

// decodeHeader keeps no part of b.
func decodeHeader(b []byte) (header, error) {
	r := codec.NewReader(slices.Clone(b))
	h := header{
		purging: r.UpTo(knownHeaderFlags)&headerPurging != 0, state: object.ReadState(&r),
		usage: object.Usage{Objects: r.Int(), Bytes: r.Int()}, log: readHistory(&r),
		floor: objectID(r.Uint()), staged: map[object.Key]node{},
	}
	for range r.Count(math.MaxInt32, 11) {
		k := object.ReadKey(&r)
		h.staged[k] = readNode(&r)
	}
	return h, r.End()
}
