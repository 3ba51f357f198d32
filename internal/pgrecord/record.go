// Package pgrecord is what the monitors remember of each PG: its members, and
// the shards that they hold.
package pgrecord

import (
	"slices"

	"github.com/shoal-storage/shoal/rados"
)

// Record is the last configuration in which a PG was allowed to serve. A PG
// that has never served has the zero Record.
type Record struct {
	Ballot  rados.Ballot
	Primary rados.OSDID
	Members []rados.OSDID // The complete copies, the primary among them.
	W       int           // Members that hold every acknowledged write.
	// With an erasure code, Data is its number of data shards, and Seats has each member's.
	// Two members have the same one while a shard moves.
	Data  int    `msgpack:",omitempty"`
	Seats []Seat `msgpack:",omitempty"`
	// Void is set once an admin has given up writes that only a lost OSD held.
	// A copy that is no member and last promised a lower ballot may hold some of
	// them, under numbers that were used again, so it starts from nothing.
	Void rados.Ballot
	// Holed is set once recovery has copied blocks that no member had intact. A
	// former member may have them, so none deletes its copy until a scrub of at
	// least this round finds no damage.
	Holed uint64 `msgpack:",omitempty"`
	// Merged is set in the record that a merge makes, under which nobody serves.
	Merged Halves `msgpack:",omitempty"`
}

// Halves says where the logs of two PGs ended when they became one.
type Halves struct {
	Set          bool
	Lower, Upper uint64
}

// IsZero lets an encoder leave h out.
func (h Halves) IsZero() bool { return !h.Set }

// Count is how many of the members that match there are. With an erasure code, those
// that hold the same shard count as one.
func (r Record) Count(match func(rados.OSDID) bool) (n int) {
	var seats []Seat
	for i, id := range r.Members {
		if !match(id) {
			continue
		}
		if n++; r.Data > 0 {
			seats = append(seats, r.Seats[i])
		}
	}
	if r.Data > 0 {
		return CountShards(seats)
	}
	return n
}

// Copies is the Count of all members.
func (r Record) Copies() int { return r.Count(func(rados.OSDID) bool { return true }) }

// PeeringQuorum is the Count of members that is sure to hold every acknowledged write.
func (r Record) PeeringQuorum() int {
	if r.Data > 0 {
		return r.Data
	}
	return len(r.Members) - r.W + 1
}

// Seat returns a member's seat. It is empty for any other OSD, and in a replicated pool.
func (r Record) Seat(id rados.OSDID) Seat {
	if i := slices.Index(r.Members, id); i >= 0 && r.Data > 0 {
		return r.Seats[i]
	}
	return ""
}

// Without returns r less one member. W stays as it is.
func (r Record) Without(id rados.OSDID) Record {
	if i := slices.Index(r.Members, id); i >= 0 {
		if r.Members = slices.Delete(slices.Clone(r.Members), i, i+1); r.Data > 0 {
			r.Seats = slices.Delete(slices.Clone(r.Seats), i, i+1)
		}
	}
	return r
}
