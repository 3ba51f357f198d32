package clustermap

import (
	"unicode"
	"unicode/utf8"

	"github.com/shoal-storage/shoal/rados"
)

// MaxPGBits bounds a pool to 1<<MaxPGBits PGs.
const MaxPGBits = 20

// Pool is a set of objects with one way of storing them.
type Pool struct {
	ID      rados.PoolID
	Name    string
	Size    int // Copies wanted.
	MinSize int // Copies below which a PG does not serve.
	Ack     rados.AckMode
	Rule    string
	PGBits  uint8 // The pool has 1<<PGBits placement groups.
	// ScrubRound rises with each scrub that is due or asked for. A PG scrubs
	// until it has finished one that it began in this round.
	ScrubRound uint64
	LastSnap   rados.SnapID // The highest id given out: a lower one that the map does not list was removed.
	SnapEpoch  rados.Epoch  // When a snapshot was last made or removed.

	// PendingBits is what PGBits has yet to change by. While it is negative, the PGs
	// that will merge are all placed where the first of them is.
	PendingBits int8 `msgpack:",omitempty"`
	// MergeEpoch is set while the PGs are to stop, so that each pair can become one.
	// It is when that attempt began.
	MergeEpoch rados.Epoch `msgpack:",omitempty"`
	Autoscale  bool        `msgpack:",omitempty"` // The monitors choose the number of PGs.

	// NextMinSize is what MinSize becomes once every PG has that many copies, or zero.
	NextMinSize int `msgpack:",omitempty"`
	// If MinSize was ever raised, LeastMinSize is the lowest that it has been, and
	// RaisedAfter the last ballot before the latest raise.
	LeastMinSize int          `msgpack:",omitempty"`
	RaisedAfter  rados.Ballot `msgpack:",omitempty"`

	// The quotas count one copy of the objects as they are now. Zero is no limit.
	MaxBytes   int64 `msgpack:",omitempty"`
	MaxObjects int64 `msgpack:",omitempty"`
	// The monitors set these while a quota is reached. Then no object may grow, or be made.
	BytesFull   bool `msgpack:",omitempty"`
	ObjectsFull bool `msgpack:",omitempty"`

	Cap rados.Cap `msgpack:",omitempty"`

	// Erasure never changes. If it is set, Size and MinSize count shards, and Ack is AckAll.
	Erasure rados.Erasure `msgpack:",omitempty"`
}

// TargetPGs is the number of placement groups once no split or merge is pending.
func (p *Pool) TargetPGs() int { return 1 << (int(p.PGBits) + int(p.PendingBits)) }

// Anchor returns the PG whose placement pg has: itself, unless it is to merge into an earlier one.
func (p *Pool) Anchor(pg rados.PGID) rados.PGID {
	if p.PendingBits < 0 {
		return p.PG(pg.Index() >> -p.PendingBits << -p.PendingBits)
	}
	return pg
}

// PGs is the number of placement groups.
func (p *Pool) PGs() int { return 1 << p.PGBits }

// PG returns placement group number index.
func (p *Pool) PG(index int) rados.PGID { return rados.PGAt(p.ID, p.PGBits, index) }

// PGOf returns the placement group that holds h.
func (p *Pool) PGOf(h rados.Hash) rados.PGID { return p.PG(int(h >> (64 - p.PGBits))) }

// Coded reports whether the pool is erasure-coded.
func (p *Pool) Coded() bool { return p.Erasure.Data > 0 }

// WriteQuorum is how many of a PG's members must hold a write.
func (p *Pool) WriteQuorum(members int) int {
	if p.Ack == rados.AckAll {
		return members
	}
	return max(p.MinSize, members/2+1)
}

// Validate checks what can be checked of a pool without a map, apart from its
// id. Its errors match Invalid.
func (p *Pool) Validate() error {
	if err := CheckPoolName(p.Name); err != nil {
		return err
	}
	if e := p.Erasure; !e.IsZero() {
		switch err := e.Validate(); {
		case err != nil:
			return err
		case p.Size != e.Shards():
			return rados.Errorf(rados.Invalid, "pool %q: the size of a %v pool is %d, its number of shards", p.Name, e, e.Shards())
		case p.MinSize < e.Data || p.MinSize > p.Size:
			return rados.Errorf(rados.Invalid, "pool %q: min size %d is not between %d and %d, as a %v pool's must be", p.Name, p.MinSize, e.Data, p.Size, e)
		case p.Ack != rados.AckAll:
			return rados.Errorf(rados.Invalid, "pool %q: every shard must have a write, so an erasure-coded pool's ack mode is %q", p.Name, rados.AckAll)
		}
	}
	switch {
	case p.Size < 1 || p.Size > rados.MaxPoolSize:
		return rados.Errorf(rados.Invalid, "pool %q: size %d is not between 1 and %d", p.Name, p.Size, rados.MaxPoolSize)
	case p.MinSize < 1 || p.MinSize > p.Size:
		return rados.Errorf(rados.Invalid, "pool %q: min size %d is not between 1 and its size, %d", p.Name, p.MinSize, p.Size)
	case p.Ack != rados.AckQuorum && p.Ack != rados.AckAll:
		return rados.Errorf(rados.Invalid, "pool %q: ack mode %.32q is neither %q nor %q", p.Name, p.Ack, rados.AckQuorum, rados.AckAll)
	case p.PGBits > MaxPGBits:
		return rados.Errorf(rados.Invalid, "pool %q: 2^%d PGs are more than the limit of %d", p.Name, p.PGBits, 1<<MaxPGBits)
	case int(p.PGBits)+int(p.PendingBits) < 0 || int(p.PGBits)+int(p.PendingBits) > MaxPGBits || p.MergeEpoch != 0 && p.PendingBits >= 0:
		return rados.Errorf(rados.Invalid, "pool %q: its pending change of the number of PGs is out of range", p.Name)
	case p.NextMinSize != 0 && (p.NextMinSize <= p.MinSize || p.NextMinSize > p.Size):
		return rados.Errorf(rados.Invalid, "pool %q: its pending min size is out of range", p.Name)
	case p.MaxBytes < 0 || p.MaxObjects < 0:
		return rados.Errorf(rados.Invalid, "pool %q: a quota is negative", p.Name)
	case p.Cap.IOPS < 0 || p.Cap.Bandwidth < 0:
		return rados.Errorf(rados.Invalid, "pool %q: a cap is negative", p.Name)
	}
	return nil
}

// CheckPoolName accepts letters and digits of any script, '-', '_' and '.'. So a
// name is safe to print, ends at the slash of POOL/NAME, and is not taken for a
// flag or a folder. Its errors match Invalid.
func CheckPoolName(name string) error { return checkName("pool", name) }

// CheckSnapshotName holds the name of a pool's snapshot to the same rules.
func CheckSnapshotName(name string) error { return checkName("snapshot", name) }

func checkName(kind, name string) error {
	switch {
	case name == "":
		return rados.Errorf(rados.Invalid, "the %s name is empty", kind)
	case len(name) > rados.MaxPoolName:
		return rados.Errorf(rados.Invalid, "%s name %.20q... has %d bytes; the limit is %d", kind, name, len(name), rados.MaxPoolName)
	case !utf8.ValidString(name):
		return rados.Errorf(rados.Invalid, "%s name %q is not valid UTF-8", kind, name)
	case name[0] == '-':
		return rados.Errorf(rados.Invalid, "%s name %q starts with '-', like a flag: start it with a letter or digit", kind, name)
	case name == "." || name == "..":
		return rados.Errorf(rados.Invalid, "%s name %q reads as a folder: add a letter or digit", kind, name)
	}
	for _, r := range name {
		if !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) && r != '-' && r != '_' && r != '.' {
			return rados.Errorf(rados.Invalid, "%s name %q contains %q: use letters, digits, '-', '_' and '.'", kind, name, r)
		}
	}
	return nil
}
