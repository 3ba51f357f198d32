// Package monproto defines the requests that monitors serve, and their replies.
package monproto

import (
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// Boot marks the calling OSD up. Its first boot also adds it to the topology,
// under Host. An id that belongs to another disk is refused.
type Boot struct {
	Disk  rados.UUID
	Nonce uint64 // New with each start of the daemon, so that a repeat changes nothing.
	Addr  string
	Host  string
	Class string
	Size  int64 // Bytes, for the initial weight.
	// Replaces has the first boot take an old OSD's place, as Replace does.
	Replaces *rados.OSDID `msgpack:",omitempty"`

	MetricsPort uint16 `msgpack:",omitempty"`
}

// Down marks an OSD down, if it has not booted again since UpFrom. An OSD may
// say so of itself, and an admin of any.
type Down struct {
	OSD    rados.OSDID
	UpFrom rados.Epoch
	Reason string
}

// Unreachable is an OSD's report that a peer refuses connections. The monitor
// marks the peer down if its own probe agrees.
type Unreachable struct {
	OSD    rados.OSDID
	UpFrom rados.Epoch
}

// MaxBatch bounds the PGs in one Begin, Activate or Report.
const MaxBatch = 1024

// Begin asks for a ballot for each of some PGs that the caller leads. It bars
// their older ballots from Activate.
type Begin struct{ PGs []rados.PGID }

// BeginReply answers Begin.
type BeginReply struct {
	Epoch rados.Epoch
	PGs   []Begun // In the request's order.
}

// Begun is the outcome of Begin for one PG.
type Begun struct {
	Code   rados.Code // Misdirected if the caller is not the primary.
	Ballot rados.Ballot
	Record pgrecord.Record
	// Scrubbed is the round of the PG's last finished scrub.
	Scrubbed uint64
}

// Records asks for the records of some PGs, of which the caller holds copies
// that placement does not want. An answer that is out of date does no harm.
type Records struct{ PGs []rados.PGID }

// RecordsReply answers Records.
type RecordsReply struct {
	Records []pgrecord.Record // In the request's order.
}

// Rebuild asks whether the caller, whose store is damaged, may wipe it. If the
// other members of all its records can peer without it, one commit marks it
// down, takes it out of those records with W lowered by one, bars all begun
// ballots from Activate, and raises its Floor. Repeating it is harmless.
type Rebuild struct {
	Disk  rados.UUID
	Cause string
}

// Activate replaces records. Repeating it is harmless.
type Activate struct{ PGs []Proposal }

// Proposal is a PG's new record, under the ballot that Begin gave.
type Proposal struct {
	PG     rados.PGID
	Record pgrecord.Record
}

// ActivateReply answers Activate.
type ActivateReply struct {
	Codes []rados.Code // In the request's order. Stale if a newer Begin came.
}

// Report tells the monitors how an OSD and the PGs that it leads are doing.
// It is a hint for status, and does not pass through Raft. What it says of a PG
// holds for a few seconds, so an OSD reports all that it leads every second.
type Report struct {
	Epoch      rados.Epoch // The sender's.
	UpFrom     rados.Epoch // The answer to its latest Boot. monclient fills it in.
	Size, Used int64       // Bytes on its device.
	Room       int64       // Bytes that it still takes, by the worse of its device and its index's file system.
	Recovered  int64       // Bytes that it has taken in to catch up, since it started.
	Repaired   int64       // Times that it was given good data for bad, since it started.
	Clock      int64       // Its wall clock, in Unix milliseconds.
	PGs        []PGReport
	SlowOps    SlowOps
}

// SlowOps counts the ops that have waited long enough to bear on health.
type SlowOps struct {
	Count int
	// Of the oldest.
	Seconds  int64
	WaitsFor string
}

// PGReport is a primary's view of one PG.
type PGReport struct {
	PG         rados.PGID
	Ballot     rados.Ballot
	Active     bool   // Serving under Ballot.
	Phase      string // What it is doing, if not active, in a few words.
	Learners   []rados.OSDID
	WaitingFor []rados.OSDID // Whose answer it lacks, if not active.
	Objects    int64
	Bytes      int64

	LogTail, Applied, Last uint64
	// Left is about how many objects the learners have yet to fetch or compare.
	Left int64
	// NoRoom lists the learners that cannot go on for lack of space.
	NoRoom []rados.OSDID

	Scrubbing bool
	// Scrub is the last one that this primary finished, if any. The leading
	// monitor commits it if its round is new.
	Scrub *ScrubResult
	// Damage is what reads and copies have found beyond repair since then.
	Damage []Damage
}

// ScrubResult is the outcome of one scrub of one PG.
type ScrubResult struct {
	Round    uint64
	Objects  int64
	Bytes    int64
	Repaired int64    // Objects of which a copy was mended.
	Damaged  int64    // Objects that could not be.
	Damage   []Damage // The first MaxDamage of those.
}

// MaxDamage bounds a list of Damage.
const MaxDamage = 8

// Damage is an object that no copy holds intact.
type Damage struct {
	Namespace, Name string
	Clone           bool // It is in a version that only snapshots show.
	// Off and Len span the bytes that are bad in every copy. If Len is zero, the
	// copies pass their checksums but differ, and none has a majority.
	Off, Len int64
}
