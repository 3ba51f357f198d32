// Package monproto defines the requests that monitors serve, and their replies.
package monproto

import "github.com/shoal-storage/shoal/rados"

// Boot marks the calling OSD up. Its first boot also adds it to the topology,
// under Host. An id that belongs to another disk is refused.
type Boot struct {
	Disk  rados.UUID
	Nonce uint64 // New with each start of the daemon, so that a repeat changes nothing.
	Addr  string
	Host  string
	Class string
	Size  int64 // Bytes, for the initial weight.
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
	Record rados.Record
}

// Activate replaces records. Repeating it is harmless.
type Activate struct{ PGs []Proposal }

// Proposal is a PG's new record, under the ballot that Begin gave.
type Proposal struct {
	PG     rados.PGID
	Record rados.Record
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
	PGs        []PGReport
}

// PGReport is a primary's view of one PG.
type PGReport struct {
	PG         rados.PGID
	Ballot     rados.Ballot
	Active     bool // Serving under Ballot.
	Learners   []rados.OSDID
	WaitingFor []rados.OSDID // Whose answer it lacks, if not active.
	Objects    int64
	Bytes      int64
}
