package monstate

import (
	"fmt"
	"iter"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// Harm is what a PG suffers when one member's copy is given up.
type Harm int

// The harms, from least to worst.
const (
	NoHarm       Harm = iota // Every acknowledged write is on another member too.
	NeedsOthers              // The same, but perhaps only on members that are down, and may be gone too.
	LosesWrites              // Some may be on this member alone.
	LosesObjects             // There is no other member, or there are too few shards.
)

// HarmOf tells what the loss of one of r's members does, if the rest are intact.
func HarmOf(r pgrecord.Record, id rados.OSDID) Harm {
	switch {
	case r.Without(id).Copies() < max(r.Data, 1):
		return LosesObjects
	case r.W == 1:
		return LosesWrites
	}
	return NoHarm
}

// harmNow tells what the loss of one of r's members does, and lists the others that are down.
func (s *State) harmNow(r pgrecord.Record, id rados.OSDID) (Harm, []rados.OSDID) {
	away := slices.DeleteFunc(slices.Clone(r.Members), func(o rados.OSDID) bool { return o == id || s.m.Up(o) })
	harm := HarmOf(r, id)
	if harm == NoHarm && r.Without(id).Count(s.m.Up) < r.PeeringQuorum() {
		harm = NeedsOthers
	}
	return harm, away
}

// RecordsOf yields the records that have id as a member. They must not be changed.
func (s *State) RecordsOf(id rados.OSDID) iter.Seq2[rados.PGID, pgrecord.Record] {
	return func(yield func(rados.PGID, pgrecord.Record) bool) {
		for pg := range allPGs(s.m) {
			if r := s.Record(pg); slices.Contains(r.Members, id) && !yield(pg, r) {
				return
			}
		}
	}
}

// Rebuild lets an OSD wipe its store: see monproto.Rebuild.
func (s *State) Rebuild(id rados.OSDID, req monproto.Rebuild) (rados.Epoch, error) {
	if err := s.CheckRebuild(id, req.Disk); err != nil {
		return 0, err
	}
	if osd, err := s.osd(id); err == nil { // One that has never booted has promised nothing.
		osd.Up, osd.Slow, osd.Reason = false, false, Printable("it is being rebuilt: "+req.Cause)
		s.expel(osd)
	}
	return s.m.Epoch, nil
}

// CheckRebuild returns what Rebuild would refuse with. An error that matches
// rados.Guard may go away as other OSDs come up.
func (s *State) CheckRebuild(id rados.OSDID, disk rados.UUID) error {
	if osd := s.m.OSD(id); osd != nil && osd.Disk != disk {
		return rados.Errorf(rados.Permission, "osd.%d belongs to disk %s, but this is disk %s", id, osd.Disk, disk)
	}
	var alone, short []rados.PGID
	var down []rados.OSDID
	for pg, r := range s.RecordsOf(id) {
		if harm, away := s.harmNow(r, id); harm > NeedsOthers {
			alone = append(alone, pg)
		} else if harm == NeedsOthers {
			short, down = append(short, pg), append(down, away...)
		}
	}
	slices.Sort(down)
	switch {
	case len(alone) > 0:
		return rados.Errorf(rados.Guard, "it %s; `shoal osd lost %d` shows what giving it up costs", s.holdsAlone(alone), id)
	case len(short) > 0:
		return rados.Errorf(rados.Guard, "%s cannot do without it until more of their OSDs are up; start %s",
			s.NamePGs(short), NameOSDs(slices.Compact(down)))
	}
	return nil
}

// holdsAlone says of an OSD or a host that some PGs cannot lose it.
func (s *State) holdsAlone(pgs []rados.PGID) string {
	if coded := slices.DeleteFunc(slices.Clone(pgs), func(pg rados.PGID) bool { return !s.m.Pool(pg.Pool).Coded() }); len(coded) > 0 {
		return "holds shards without which every object is lost in " + s.NamePGs(coded)
	}
	return "may hold the only copy of writes to " + s.NamePGs(pgs)
}

// CheckLost returns nil if an OSD may be declared lost.
func (s *State) CheckLost(id rados.OSDID) error {
	osd, err := s.osd(id)
	if err == nil && osd.Up {
		return rados.Errorf(rados.Guard, "osd.%d is up, so it is not lost; `shoal osd out %d` moves its copies away and loses nothing", id, id)
	}
	return err
}

// Lost gives up the copies of an OSD that is down, at any cost, and marks it out.
func (s *State) Lost(id rados.OSDID) (rados.Epoch, error) {
	if err := s.CheckLost(id); err != nil {
		return 0, err
	}
	osd := *s.m.OSD(id)
	osd.In, osd.Reason = false, monproto.LostReason
	s.forgetAutoOut(id)
	s.expel(osd)
	return s.m.Epoch, nil
}

// MarkLost is Lost, at no more than the cost that req accepts.
func (s *State) MarkLost(req monproto.MarkLost) (rados.Epoch, error) {
	if err := s.CheckLost(req.OSD); err != nil {
		return 0, err
	}
	again := fmt.Sprintf("nothing was changed; run `shoal osd lost %d` again", req.OSD)
	if s.m.OSD(req.OSD).UpFrom != req.UpFrom {
		return 0, rados.Errorf(rados.Guard, "osd.%d has been up since the preview; %s", req.OSD, again)
	}
	accepted := map[rados.PGID]Harm{}
	for _, pg := range req.Unsure {
		accepted[pg] = NeedsOthers
	}
	for _, pg := range req.Writes {
		accepted[pg] = LosesWrites
	}
	for _, pg := range req.Objects {
		accepted[pg] = LosesObjects
	}
	var worse []rados.PGID
	for pg, r := range s.RecordsOf(req.OSD) {
		if harm, _ := s.harmNow(r, req.OSD); harm > accepted[pg] {
			worse = append(worse, pg)
		}
	}
	if len(worse) > 0 {
		return 0, rados.Errorf(rados.Guard, "%s could lose more than the preview said; %s", s.NamePGs(worse), again)
	}
	return s.Lost(req.OSD)
}

// expel takes an OSD out of every record, and commits its new entry.
//
// A write that was on W members is on W-1 of the rest, so the peering quorum
// keeps its size. A ballot under way may count on what the OSD promised, in any
// PG, so all of them are barred.
func (s *State) expel(osd clustermap.OSD) {
	changed, void := false, s.ballot+1
	for id, r := range s.RecordsOf(osd.ID) {
		_, pg, _ := s.pg(id)
		harm := HarmOf(r, osd.ID)
		r = r.Without(osd.ID)
		switch harm {
		case NoHarm, NeedsOthers:
			r.W--
		case LosesWrites:
			r.Void, s.ballot = void, void
		case LosesObjects:
			r, s.ballot = pgrecord.Record{Void: void}, void
			if pg.Scrub != nil { // What it counted and found is gone.
				pg.Scrub = &Scrub{Result: monproto.ScrubResult{Round: pg.Scrub.Result.Round}, At: pg.Scrub.At}
			}
		}
		pg.Record, changed = r, true
	}
	s.forgetFormer([]rados.OSDID{osd.ID})
	osd.Floor, s.barred = s.ballot, s.ballot
	if changed || osd != *s.m.OSD(osd.ID) {
		s.commitOSD(osd)
	}
}
