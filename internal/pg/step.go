package pg

import (
	"fmt"
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// Time is a reading of one OSD's clock, which is positive, never goes back and
// counts suspend. Readings of different OSDs are never compared.
type Time = time.Duration

// Step is one call into a PG: what is true at that moment, and what the driver
// is to do afterwards.
type Step struct {
	Now     Time          // Read after the call's input arrived.
	Durable object.Ticket // The store's latest durable ticket.
	Pressed bool          // The OSD's memory for ops has run out.

	Sends     []Send
	Answers   []Answer
	Released  []*Op // The PG no longer needs these, and has answered them.
	Begins    []Begin
	Proposals []Proposal
	Strays    []rados.PGID      // Ask the monitors for the record, and pass it to Recorded.
	Seals     []monproto.Sealed // For the monitors, who do not answer.
	Loads     []Load
	Events    []Event
	Spent     []buf.Buf // To release, after the sends.
}

// Reset empties the effects and keeps their memory.
func (s *Step) Reset() {
	s.Sends, s.Answers, s.Released = emptied(s.Sends), emptied(s.Answers), emptied(s.Released)
	s.Begins, s.Proposals, s.Events = emptied(s.Begins), emptied(s.Proposals), emptied(s.Events)
	s.Strays, s.Seals, s.Loads, s.Spent = emptied(s.Strays), emptied(s.Seals), emptied(s.Loads), emptied(s.Spent)
}

// Idle reports whether there are no effects.
func (s *Step) Idle() bool {
	return len(s.Sends)+len(s.Answers)+len(s.Released)+len(s.Begins)+len(s.Proposals)+len(s.Strays)+len(s.Seals)+len(s.Loads)+len(s.Events)+len(s.Spent) == 0
}

func emptied[T any](list []T) []T {
	clear(list)
	return list[:0]
}

// Send is a message for the same PG on another OSD. It may be lost, repeated or
// overtaken; only speed depends on that being rare.
type Send struct {
	To   rados.OSDID
	Msg  Message
	Data buf.Buf // Valid until the step's ops, its Spent, or its Load's data, are released.
}

// Load asks for bytes from the disk. The driver reads them and calls Loaded, or
// releases them if it cannot; the PG then tries again.
type Load struct {
	Parts Parts
	// Awaited is set if ops may wait for it. The asker bounds how many of those there are.
	Awaited bool
	then    func(*Step, buf.Buf, []object.Range)
}

// Op is a client's op that has passed Check.
type Op struct {
	*osdproto.Op
	From fmt.Stringer // The driver's way back to the client.
	// Reserve lets a write use the space that is kept back for a full disk.
	Reserve bool
	// The PG sets Started when it logs or reads, and Stored once a write is durable
	// here. An op that is answered without either leaves them zero.
	Started, Stored Time

	arrived Time
	old     *gather // Of a write in a lane.
	holds   int     // One until it is answered, and one while its entry may be resent.
}

// Answer is the reply to an op. Its data is still on the disk.
type Answer struct {
	Op    *Op
	Reply osdproto.Reply
	Parts Parts
}

// Begin asks the monitors for a ballot. The driver tries until it has an
// answer, which it passes to Begun.
type Begin struct{ PG rados.PGID }

// Proposal asks the monitors to replace the record. The driver tries until it
// has an answer, which it passes to Activated.
type Proposal struct {
	PG     rados.PGID
	Record pgrecord.Record
}

// EventKind says what an Event tells.
type EventKind string

// The kinds of event.
const (
	Peering      EventKind = "peering"
	Active       EventKind = "active"
	Stopped      EventKind = "stopped leading"
	Sealed       EventKind = "stopped for a merge"
	LeftOut      EventKind = "left out an OSD that does not keep up"
	Copying      EventKind = "copying changed objects to join"
	Learning     EventKind = "catching up from the log"
	Backfilling  EventKind = "backfilling"
	CaughtUp     EventKind = "caught up"
	ShortOfSpace EventKind = "cannot catch up for lack of space"
	Deleted      EventKind = "deleted a copy that is no longer needed"
	Voided       EventKind = "deleted a copy that may hold writes that were given up"
	Reseated     EventKind = "deleted a copy to take another shard"
	Scrubbed     EventKind = "scrubbed"
	Trimmed      EventKind = "dropped the clones of removed snapshots"
	Repaired     EventKind = "repaired an object from another copy"
	Unrepairable EventKind = "found an object that no copy can repair"
	BadEntry     EventKind = "cannot pass on a log entry, whose data is damaged"
)

// Event is a turn in a PG's life, for logs and statistics.
type Event struct {
	Kind   EventKind
	Ballot rados.Ballot
	OSD    rados.OSDID // The other party, or NoOSD.
	Key    object.Key  // Of a repair.
}

func (s *Step) note(kind EventKind, ballot rados.Ballot, osd rados.OSDID) {
	s.Events = append(s.Events, Event{Kind: kind, Ballot: ballot, OSD: osd})
}

func (s *Step) release(op *Op) {
	if op.holds--; op.holds == 0 {
		s.Released = append(s.Released, op)
	}
}
