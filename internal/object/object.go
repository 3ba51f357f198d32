// Package object defines objects, the log entries that change them, and the
// durable state of a placement group. The PG protocol and the store meet here.
package object

import (
	"cmp"
	"strings"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/rados"
)

// Seq numbers a PG's log entries, from 1, without restarting at a new ballot.
// An object's version is the Seq of the entry that last changed it, so a name
// never sees a version twice. An absent object has version 0.
type Seq uint64

// Key names an object within its pool. The zero Key sorts before every object.
type Key struct {
	Hash      rados.Hash
	Namespace string
	Name      string
	Snap      rados.SnapID // Zero for the head. See Clone.
}

// NewKey returns the key of a name.
func NewKey(namespace, name string) Key {
	return Key{Hash: rados.HashName(namespace, name), Namespace: namespace, Name: name}
}

// Compare orders keys as the store does.
func (k Key) Compare(o Key) int {
	if k.Hash != o.Hash {
		return cmp.Compare(k.Hash, o.Hash)
	}
	return cmp.Or(strings.Compare(k.Namespace, o.Namespace), strings.Compare(k.Name, o.Name), cmp.Compare(k.Snap, o.Snap))
}

// Append encodes k.
func (k Key) Append(b []byte) []byte {
	b = codec.Fixed(b, k.Hash)
	b = codec.Bytes(b, k.Namespace)
	b = codec.Bytes(b, k.Name)
	return codec.Uint(b, k.Snap)
}

// ReadKey decodes a Key.
func ReadKey(r *codec.Reader) Key {
	return Key{
		Hash:      rados.Hash(r.Fixed()),
		Namespace: r.String(namespaces.MaxStored),
		Name:      r.String(rados.MaxName),
		Snap:      rados.SnapID(r.Uint()),
	}
}

// MaxLayout bounds Info.Layout.
const MaxLayout = 256

// Info describes an object. The zero Info is an absent one.
type Info struct {
	Version Seq
	Size    int64
	Mtime   int64 // Unix nanoseconds by the writer's clock; nothing depends on it.
	// Layout is empty for a plain object. Clients keep here where a striped
	// one's parts are; OSDs only store and compare it.
	Layout string

	Born rados.SnapID       // The snapshots up to here do not show this version.
	Set  clustermap.SnapSet // Whose snapshots preserve it, beside the pool's.
	Made Seq                // Of a clone: the entry that replaced this version.
}

// Exists reports whether the object is there.
func (i Info) Exists() bool { return i.Version != 0 }

// Append encodes i.
func (i Info) Append(b []byte) []byte {
	b = codec.Uint(b, i.Version)
	b = codec.Uint(b, i.Size)
	b = codec.Fixed(b, i.Mtime)
	b = codec.Bytes(b, i.Layout)
	if i.Born == 0 && i.Set == 0 && i.Made == 0 {
		return codec.Bool(b, false)
	}
	return codec.Uint(codec.Uint(codec.Uint(codec.Bool(b, true), i.Born), i.Set), i.Made)
}

// ReadInfo decodes an Info.
func ReadInfo(r *codec.Reader) Info {
	i := Info{Version: Seq(r.Uint()), Size: r.Int(), Mtime: int64(r.Fixed()), Layout: r.String(MaxLayout)}
	if r.Bool() {
		i.Born, i.Set, i.Made = rados.SnapID(r.Uint()), clustermap.SnapSet(r.Uint()), Seq(r.Uint())
	}
	return i
}

// Space is one of an object's two sorted key-value maps.
type Space uint8

// The spaces.
const (
	Xattrs Space = 0
	Omap   Space = 1
)

// Attr is an xattr, or an entry of an omap.
type Attr struct{ Key, Value string }

// Range is a run of an object's bytes.
type Range struct{ Off, Len int64 }

// End is the offset after the range.
func (r Range) End() int64 { return r.Off + r.Len }

// Listed is a head or a clone in a listing.
type Listed struct {
	Key     Key
	Version Seq
}

// Data is bytes on the disk, held as they were when it was made: later changes
// to the object do not show. Its owner calls exactly one of the methods, once.
type Data interface {
	// Fill reads all the bytes into dst, which has their length, verifies them,
	// and calls done, possibly before it returns. done must not block. If blocks
	// fail their checksums or cannot be read, the error is a *BadBlocks, and
	// all other bytes of dst are right. It may seal dst, which must then not change.
	Fill(dst buf.Buf, done func(error))
	// Release gives the bytes up unread.
	Release()
}

// BlockSize is the unit in which an object's bytes are checked, lost and repaired.
const BlockSize = 4096

// BadBlocks is the error of a read that met damage. It matches rados.Corrupt.
type BadBlocks struct {
	// Ranges are in order, merged, and count from the start of what was read.
	// Each is whole blocks of the object, cut to the read.
	Ranges []Range
}

func (e *BadBlocks) Error() string { return "stored data fails its checksum" }
func (e *BadBlocks) Unwrap() error { return rados.Corrupt }
