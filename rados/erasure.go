package rados

import "fmt"

// Erasure is the code of an erasure-coded pool. The zero Erasure is a replicated pool's.
//
// An object is dealt out over Data shards, Unit bytes at a time, and Parity more are
// computed from those. Any Data of them give the object.
type Erasure struct {
	Data, Parity int   // At least 2 and 1, and at most MaxPoolSize together.
	Unit         int64 // Bytes, from 1 to 1 MiB.
}

// IsZero reports whether e is no code.
func (e Erasure) IsZero() bool { return e == Erasure{} }

// Shards is how many there are of both kinds.
func (e Erasure) Shards() int { return e.Data + e.Parity }

// String gives a code as it is typed, such as 4+2.
func (e Erasure) String() string { return fmt.Sprintf("%d+%d", e.Data, e.Parity) }

const maxUnit = 1 << 20

// Validate checks a code that is not zero. Its errors match Invalid.
func (e Erasure) Validate() error {
	switch {
	case e.Data < 2 || e.Parity < 1 || e.Data > MaxPoolSize-e.Parity:
		return Errorf(Invalid, "%v is not a code: it takes at least 2 data shards and 1 of parity, and at most %d in all", e, MaxPoolSize)
	case e.Unit < 1 || e.Unit > maxUnit:
		return Errorf(Invalid, "a stripe unit of %d bytes is not between 1 and %d", e.Unit, maxUnit)
	}
	return nil
}
