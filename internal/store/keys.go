package store

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/alloc"
	"github.com/shoal-storage/shoal/rados"
)

// The first byte of a key in the index says what its row is. Objects are keyed
// by pool and hash, not by PG, so that splitting or merging PGs moves nothing.
const (
	rowAttr    = 'a' // Object id, space, name.
	rowCounts  = 'c' // Number: used blocks in each of many pages of the free map.
	rowShard   = 'e' // Object id, number: one shard of an extent map.
	rowFree    = 'f' // Number: one page of the free map.
	rowHistory = 'h' // PG, last seq: a chunk of the applied log.
	rowClone   = 'l' // Pool, hash, namespace, name, inverted snapshot: a family's clones, newest first.
	rowPin     = 'n' // Pool, pin, hash, namespace, name, snapshot.
	rowObject  = 'o' // Pool, hash, namespace, name, snapshot.
	rowPG      = 'p' // PG.
	rowPending = 'q' // PG, seq.
	rowResults = 'r' // PG, client.
	rowSweep   = 's' // Pool, hash, object id, space: a table that may have rows to spare.
	rowTable   = 't' // Object id, space: who shares these attrs.
	rowUndo    = 'u' // Object id, space, name, generation: what an attr was.
	rowRoot    = 'z'
)

var rootKey = []byte{rowRoot}

// objectID names an object within one store. Extent maps and attrs hang off it,
// so that one object can replace another by a change of one row. Ids only grow.
type objectID uint64

// pgKeyLen is the length of a kind and a PG.
const pgKeyLen = 1 + 4 + 8 + 1

func appendHashKey(b []byte, kind byte, pool rados.PoolID, h rados.Hash) []byte {
	return binary.BigEndian.AppendUint64(appendPool(b, kind, pool), uint64(h))
}

func pgKey(kind byte, id rados.PGID) []byte {
	return append(appendHashKey(make([]byte, 0, pgKeyLen+8), kind, id.Pool, id.Start), id.Bits)
}

func pgItemKey[T ~uint64](kind byte, id rados.PGID, item T) []byte {
	return binary.BigEndian.AppendUint64(pgKey(kind, id), uint64(item))
}

// parsePGKey reverses pgKey and pgItemKey.
func parsePGKey(key []byte) (id rados.PGID, item uint64, err error) {
	if len(key) == pgKeyLen+8 {
		item = binary.BigEndian.Uint64(key[pgKeyLen:])
	} else if len(key) != pgKeyLen {
		return id, 0, codec.ErrMalformed
	}
	be := binary.BigEndian
	return rados.PGID{Pool: rados.PoolID(be.Uint32(key[1:])), Start: rados.Hash(be.Uint64(key[5:])), Bits: key[13]}, item, nil
}

// appendObjectKey encodes k so that the bytes sort as Key.Compare does.
func appendObjectKey(b []byte, pool rados.PoolID, k object.Key) []byte {
	return appendVersion(appendPool(b, rowObject, pool), k)
}

// poolKeyLen is the length of a kind and a pool.
const poolKeyLen = 1 + 4

func appendPool(b []byte, kind byte, pool rados.PoolID) []byte {
	return binary.BigEndian.AppendUint32(append(b, kind), uint32(pool))
}

func appendFamily(b []byte, k object.Key) []byte {
	return appendText(appendText(binary.BigEndian.AppendUint64(b, uint64(k.Hash)), k.Namespace), k.Name)
}

// familyRange returns the keys of one kind that belong to k's family.
func familyRange(kind byte, pool rados.PoolID, k object.Key) (from, to []byte) {
	from = appendFamily(appendPool(nil, kind, pool), k)
	to = slices.Clone(from)
	to[len(to)-1]++
	return from, to
}

func cloneKey(pool rados.PoolID, k object.Key) []byte {
	return binary.BigEndian.AppendUint64(appendFamily(appendPool(nil, rowClone, pool), k), ^uint64(k.Snap))
}

func parseCloneKey(b []byte) (rados.PoolID, object.Key, error) {
	n := len(b) - 8
	if n < 0 {
		return 0, object.Key{}, codec.ErrMalformed
	}
	pool, head, err := parseObjectKey(append(b[:n:n], 0))
	return pool, head.At(rados.SnapID(^binary.BigEndian.Uint64(b[n:]))), err
}

func pinKey(pool rados.PoolID, pin rados.SnapID, k object.Key) []byte {
	return appendVersion(binary.BigEndian.AppendUint64(appendPool(nil, rowPin, pool), uint64(pin)), k)
}

// pinsEnd sorts after every pin of a pool. The kind takes the carry from the last pool.
func pinsEnd(pool rados.PoolID) []byte {
	return binary.BigEndian.AppendUint64(nil, rowPin<<32+uint64(pool)+1)[8-poolKeyLen:]
}

func parsePinKey(b []byte) (rados.PoolID, rados.SnapID, object.Key, error) {
	if len(b) < poolKeyLen+8 {
		return 0, 0, object.Key{}, codec.ErrMalformed
	}
	pool, k, err := parseObjectKey(slices.Concat(b[:poolKeyLen], b[poolKeyLen+8:]))
	return pool, rados.SnapID(binary.BigEndian.Uint64(b[poolKeyLen:])), k, err
}

func appendVersion(b []byte, k object.Key) []byte {
	b = appendFamily(b, k)
	n := (bits.Len64(uint64(k.Snap)) + 7) / 8
	for b = append(b, byte(n)); n > 0; n-- {
		b = append(b, byte(k.Snap>>(8*(n-1))))
	}
	return b
}

// objectsEnd sorts after every object with a hash, and before those of the next.
func objectsEnd(pool rados.PoolID, h rados.Hash) []byte {
	// No namespace that fits its limit starts with this many 0xff bytes.
	b := appendHashKey(nil, rowObject, pool, h)
	for range rados.MaxNamespace + 1 {
		b = append(b, 0xff)
	}
	return b
}

// appendText ends s with 00 01, and writes a zero byte in it as 00 ff.
func appendText(b []byte, s string) []byte {
	for i := strings.IndexByte(s, 0); i >= 0; i = strings.IndexByte(s, 0) {
		b, s = append(append(b, s[:i+1]...), 0xff), s[i+1:]
	}
	return append(append(b, s...), 0, 1)
}

func parseText(b []byte) (s string, rest []byte, ok bool) {
	text := make([]byte, 0, 64)
	for i := 0; i+1 < len(b); i++ {
		c := b[i]
		if c == 0 {
			if i++; b[i] != 0xff {
				return string(text), b[i+1:], b[i] == 1
			}
		}
		text = append(text, c)
	}
	return "", nil, false
}

func parseObjectKey(b []byte) (pool rados.PoolID, k object.Key, err error) {
	if len(b) < 13 {
		return 0, k, codec.ErrMalformed
	}
	pool, k.Hash = rados.PoolID(binary.BigEndian.Uint32(b[1:])), rados.Hash(binary.BigEndian.Uint64(b[5:]))
	var ok, nameOK bool
	k.Namespace, b, ok = parseText(b[13:])
	k.Name, b, nameOK = parseText(b)
	if !ok || !nameOK || len(b) == 0 || b[0] > 8 || len(b) != 1+int(b[0]) || len(b) > 1 && b[1] == 0 {
		return 0, object.Key{}, codec.ErrMalformed
	}
	for _, c := range b[1:] {
		k.Snap = k.Snap<<8 | rados.SnapID(c)
	}
	return pool, k, nil
}

// idKeyLen is the length of a kind and an object id.
const idKeyLen = 1 + 8

func appendIDKey(b []byte, kind byte, id objectID) []byte {
	return binary.BigEndian.AppendUint64(append(b, kind), uint64(id))
}

func appendShardKey(b []byte, id objectID, shard int) []byte {
	return binary.BigEndian.AppendUint16(appendIDKey(b, rowShard, id), uint16(shard))
}

func appendAttrKey(b []byte, id objectID, space object.Space, name string) []byte {
	return append(append(appendIDKey(b, rowAttr, id), byte(space)), name...)
}

// attrRange returns the keys for the names from lo up to hi, where "" is no bound.
func attrRange(id objectID, space object.Space, lo, hi string) (from, to []byte) {
	if hi == "" {
		return appendAttrKey(nil, id, space, lo), appendAttrKey(nil, id, space+1, "")
	}
	return appendAttrKey(nil, id, space, lo), appendAttrKey(nil, id, space, hi)
}

// tableID names the attrs of one space, which several versions may share.
type tableID struct {
	id    objectID
	space object.Space
}

// tableKeyLen is the length of a kind and a tableID.
const tableKeyLen = idKeyLen + 1

func (t tableID) key(kind byte) []byte { return append(appendIDKey(nil, kind, t.id), byte(t.space)) }

// parseTableID reads the tableID that b, which is long enough, starts with.
func parseTableID(b []byte) tableID {
	return tableID{objectID(binary.BigEndian.Uint64(b)), object.Space(b[8])}
}

func (t tableID) undoKey(name string, g generation) []byte {
	return binary.BigEndian.AppendUint64(appendText(t.key(rowUndo), name), uint64(g))
}

// undoRange is attrRange for the undo rows.
func (t tableID) undoRange(lo, hi string) (from, to []byte) {
	if hi == "" {
		return t.undoKey(lo, 0), tableID{t.id, t.space + 1}.key(rowUndo)
	}
	return t.undoKey(lo, 0), t.undoKey(hi, 0)
}

func parseUndoKey(b []byte) (name string, g generation, err error) {
	name, rest, ok := parseText(b[min(len(b), tableKeyLen):])
	if !ok || len(rest) != 8 {
		return "", 0, codec.ErrMalformed
	}
	return name, generation(binary.BigEndian.Uint64(rest)), nil
}

// sweepKeyLen is the length of a kind, a pool, a hash and a tableID.
const sweepKeyLen = poolKeyLen + 8 + 8 + 1

func (t tableID) sweepKey(pool rados.PoolID, h rados.Hash) []byte {
	return append(binary.BigEndian.AppendUint64(appendHashKey(nil, rowSweep, pool, h), uint64(t.id)), byte(t.space))
}

func freeMapKey(r alloc.Row) []byte {
	kind := byte(rowFree)
	if r.Counts {
		kind = rowCounts
	}
	return binary.BigEndian.AppendUint32([]byte{kind}, r.Number)
}
