package pg

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/monproto"
)

var phaseText = [...]string{
	promising: "collecting promises",
	sourcing:  "fetching the newest log",
	gathering: "gathering enough complete copies",
	levelling: "levelling its members",
	proposing: "waiting for the monitors to take its record",
	activated: "waiting for the newest map",
	active:    "",
}

// Inventory describes this copy, for a recovery of the monitors.
func (p *PG) Inventory() monproto.Copy {
	st := &p.standing
	return monproto.Copy{
		PG: p.id, Promised: st.Promised, Joined: st.Joined, Complete: st.Complete,
		Tail: uint64(p.tail), Applied: uint64(p.applied), Holed: st.Holed, Merged: st.Merged, Seat: st.Seat,
	}
}

// Report describes the PG for the monitors, if this OSD leads it.
func (p *PG) Report() (monproto.PGReport, bool) {
	if !p.primary {
		return monproto.PGReport{}, false
	}
	usage := p.disk.Usage()
	r := monproto.PGReport{
		PG: p.id, Active: p.serving(), Phase: "waiting for a ballot from the monitors", Objects: usage.Objects, Bytes: usage.Bytes,
		LogTail: uint64(p.tail), Applied: uint64(p.applied), Last: uint64(p.last),
		Scrubbing: p.scrub != nil, Scrub: p.scrubResult, Damage: slices.Clone(p.damage),
	}
	l := p.lead
	if l == nil {
		return r, true
	}
	r.Ballot, r.Phase = l.ballot, phaseText[l.phase]
	for _, f := range l.peers {
		switch {
		case f.role == learner:
			r.Learners = append(r.Learners, f.id)
			r.Left += f.progress.Changes + (usage.Objects*f.progress.Unscanned+wholeRange-1)/wholeRange
			if f.progress.NoRoom {
				r.NoRoom = append(r.NoRoom, f.id)
			}
		case r.Active:
		case f.promise == nil, f.role == member && !f.joined, f == l.source && l.phase == sourcing:
			r.WaitingFor = append(r.WaitingFor, f.id)
		}
	}
	slices.Sort(r.WaitingFor)
	return r, true
}
