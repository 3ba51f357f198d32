// Package rados is the vocabulary that Shoal's clients and daemons share: ids,
// error codes, limits, and the reports that the admin calls of librados return.
package rados

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/shoal-storage/shoal/placement"
)

// UUID names a cluster or a formatted disk.
type UUID [16]byte

// NewUUID returns a random UUID.
func NewUUID() (u UUID) {
	_, _ = rand.Read(u[:]) // Documented never to fail.
	return u
}

// String gives the 32 hexadecimal digits of u.
func (u UUID) String() string { return hex.EncodeToString(u[:]) }

// MarshalText gives the 32 hexadecimal digits of u.
func (u UUID) MarshalText() ([]byte, error) { return []byte(u.String()), nil }

// UnmarshalText reverses MarshalText.
func (u *UUID) UnmarshalText(text []byte) error {
	b, err := hex.DecodeString(string(text))
	if err != nil || len(b) != len(u) {
		return fmt.Errorf("id %q is not 32 hexadecimal digits", text)
	}
	*u = UUID(b)
	return nil
}

// OSDID is the number of a storage daemon.
type OSDID = placement.OSD

// NoOSD stands where a PG has no OSD that can lead it.
const NoOSD OSDID = -1

// MonID is the number of a monitor, from 0.
type MonID uint32

// PoolID is the number of a pool, from 1. Numbers are never reused.
type PoolID uint32

// Epoch numbers the versions of the cluster map, from 1.
type Epoch uint64

// Ballot numbers the peering attempts of the whole cluster, from 1.
type Ballot uint64

// SessionID names a holder of write access that can be fenced. It is random;
// zero is no session.
type SessionID uint64

// SnapID numbers a pool's snapshots from 1, in the order of their making.
type SnapID uint64

// Hash is an object's position in its pool.
type Hash uint64

// HashName returns the hash of an object. Stored data depends on its value.
func HashName(namespace, name string) Hash {
	if namespace == "" {
		return Hash(xxh3.HashString(name))
	}
	return Hash(xxh3.HashStringSeed(name, xxh3.HashString(namespace)))
}

// PGID names a placement group: the objects of Pool whose hashes share their
// first Bits bits with Start. The other bits of Start are zero.
type PGID struct {
	Pool  PoolID // In decimal before the dot, in the text form.
	Start Hash   // The lowest hash in it.
	Bits  uint8  // Its pool has 1<<Bits PGs, so a split or merge changes every id.
}

// PGAt returns PG number index of a pool that has 1<<bits of them.
func PGAt(pool PoolID, bits uint8, index int) PGID {
	return PGID{Pool: pool, Start: Hash(index) << (64 - bits), Bits: bits}
}

// Index is the PG's number within its pool, in hash order.
func (p PGID) Index() int { return int(p.Start >> (64 - p.Bits)) }

// End is the highest hash in the PG.
func (p PGID) End() Hash { return p.Start | ^Hash(0)>>p.Bits }

// Contains reports whether h lies in the PG's range.
func (p PGID) Contains(h Hash) bool { return p.Start <= h && h <= p.End() }

// Halves returns the two PGs into which p splits.
func (p PGID) Halves() [2]PGID {
	return [2]PGID{PGAt(p.Pool, p.Bits+1, 2*p.Index()), PGAt(p.Pool, p.Bits+1, 2*p.Index()+1)}
}

// Whole returns the PG of which p is a half. p is not its pool's only one.
func (p PGID) Whole() PGID { return PGAt(p.Pool, p.Bits-1, p.Index()/2) }

// String gives the pool and the index in hexadecimal, as in "1.2f".
func (p PGID) String() string { return fmt.Sprintf("%d.%x", p.Pool, p.Index()) }

// Compare orders PGs by pool, then by the start and the length of their prefix.
// It is the order of the map's lists.
func (p PGID) Compare(q PGID) int {
	return cmp.Or(cmp.Compare(p.Pool, q.Pool), cmp.Compare(p.Start, q.Start), cmp.Compare(p.Bits, q.Bits))
}
