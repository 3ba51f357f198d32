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
	switch version := r.Uint(); {
	case version > formatVersion:
		return root{}, rados.Errorf(rados.Unsupported,
			"its index has format version %d, and this program reads version %d: run the release that wrote it, or a later one", version, formatVersion)
	case version != formatVersion:
		r.Fail()
	}
	v := root{salt: r.Fixed(), at: journal.Position{Block: r.Uint(), Records: r.Uint(), Chain: r.Uint32()}, lastID: objectID(r.Uint())}
	return v, r.End()
}

// nodeFlags say which other rows an object has. A decoder refuses flags that it
// does not know.
type nodeFlags uint8

const (
	// spread is set once the extent map has rows of its own.
	spread nodeFlags = 1 << iota
	hasXattrs
	hasOmap
	hasKin         // Only in the encoding.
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
	inline []byte // Unless spread: the encoded first shard, which is the only one.
	kin
}

// kin is what a version has to do with others. It is zero in an object that was never cloned.
type kin struct {
	pin rados.SnapID // Of a clone.
	// The versions that may share blocks form a chain, which ends with the newest.
	// A block that two of them have, each one between them has too, unless it is patched.
	links   [2]link // By side.
	patched bool
	views   [2]view // By space.
}

// side is a direction along a chain.
type side uint8

const (
	older side = iota
	newer
)

func (s side) opposite() side { return s ^ 1 }

// link names another version in the family, if it is set.
type link struct {
	set  bool
	snap rados.SnapID
}

func linkTo(k object.Key) link { return link{true, k.Snap} }

func (k *kin) append(b []byte) []byte {
	b = codec.Bool(codec.Uint(b, k.pin), k.patched)
	for _, l := range k.links {
		b = codec.Uint(codec.Bool(b, l.set), l.snap)
	}
	for _, v := range k.views {
		b = codec.Uint(codec.Uint(b, v.table), v.generation)
	}
	return b
}

func readKin(r *codec.Reader) kin {
	k := kin{pin: rados.SnapID(r.Uint()), patched: r.Bool()}
	for i := range k.links {
		k.links[i] = link{r.Bool(), rados.SnapID(r.Uint())}
	}
	for i := range k.views {
		k.views[i] = view{objectID(r.Uint()), generation(r.Uint())}
	}
	return k
}

func (n *node) append(b []byte) []byte {
	flags := n.flags
	if n.kin != (kin{}) {
		flags |= hasKin
	}
	if b = codec.Bytes(n.info.Append(codec.Uint(codec.Uint(b, flags), n.id)), n.inline); flags&hasKin != 0 {
		b = n.kin.append(b)
	}
	return b
}

func readNode(r *codec.Reader) node {
	n := node{flags: nodeFlags(r.UpTo(knownNodeFlags)), id: objectID(r.Uint()), info: object.ReadInfo(r), inline: r.View(r.Len())}
	if n.flags&hasKin != 0 {
		n.flags, n.kin = n.flags&^hasKin, readKin(r)
	}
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
	state   object.State
	usage   object.Usage
	log     history
	dead    deadRanges
	recount *recount // Nil if usage is exact.
	// sweeping is set while there may be a sweep row for one of the PG's hashes.
	sweeping bool
	// staged has the hidden objects of copies that arrive in pages.
	staged map[object.Key]node
}

// blank reports whether h needs no row.
func (h *header) blank() bool {
	return h.state == object.State{} && h.usage == object.Usage{} && len(h.dead) == 0 && !h.sweeping && len(h.staged) == 0
}

// The flags that open a header. Shard positions take a new one.
const (
	headerSweeping   = 1
	knownHeaderFlags = 1
)

func (h *header) appendHeader(b []byte) []byte {
	flags := 0
	if h.sweeping {
		flags |= headerSweeping
	}
	b = h.state.Append(codec.Uint(b, flags))
	b = appendRecount(appendUsage(b, h.usage), h.recount)
	b = codec.Uint(h.dead.append(h.log.append(b)), len(h.staged))
	for k, n := range h.staged {
		b = n.append(k.Append(b))
	}
	return b
}

// decodeHeader keeps no part of b.
func decodeHeader(b []byte) (header, error) {
	r := codec.NewReader(slices.Clone(b))
	flags := r.UpTo(knownHeaderFlags)
	h := header{
		sweeping: flags&headerSweeping != 0, state: object.ReadState(&r),
		usage: readUsage(&r), recount: readRecount(&r), log: readHistory(&r),
		dead: readDeadRanges(&r), staged: map[object.Key]node{},
	}
	for range r.Count(math.MaxInt32, 11) {
		k := object.ReadKey(&r)
		h.staged[k] = readNode(&r)
	}
	return h, r.End()
}
