package mon

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// isDamaged reports whether an OSD has said, since it last booted, that its store is damaged.
func (s *survey) isDamaged(id rados.OSDID) bool {
	d := s.reports.damaged[id]
	return d != nil && !s.m.Removed(id) && d.upFrom == s.m.OSD(id).UpFrom
}

func (s *survey) undamaged(ids []rados.OSDID) []rados.OSDID {
	return slices.DeleteFunc(slices.Clone(ids), s.isDamaged)
}

// harm tells what a PG suffers without one of its members, and which others it
// then waits for. It is never milder than the state's verdict: a member that is
// up counts only if it reports, and a damaged one will not return with its data.
func (s *survey) harm(r pgrecord.Record, id rados.OSDID) (monstate.Harm, []rados.OSDID) {
	others := s.undamaged(without(r.Members, []rados.OSDID{id}))
	away := slices.DeleteFunc(slices.Clone(others), func(o rados.OSDID) bool { return s.reporting[o] })
	intact := func(o rados.OSDID) bool { return slices.Contains(others, o) }
	switch quorum := r.PeeringQuorum(); {
	case r.Count(intact) < max(r.Data, 1):
		return monstate.LosesObjects, nil
	case r.Count(intact) < quorum:
		return monstate.LosesWrites, nil
	case r.Count(func(o rados.OSDID) bool { return intact(o) && s.reporting[o] }) < quorum:
		return monstate.NeedsOthers, away
	}
	return monstate.NoHarm, nil
}

// checkRebuild is the state's CheckRebuild, but never asks for a damaged OSD to be started.
func (s *survey) checkRebuild(id rados.OSDID, disk rados.UUID) error {
	err := s.state.CheckRebuild(id, disk)
	if osd := s.m.OSD(id); err == nil || osd == nil || osd.Disk != disk {
		return err
	}
	var hopeless, waiting trouble
	for pg, r := range s.state.RecordsOf(id) {
		if monstate.HarmOf(r, id) != monstate.NoHarm {
			return err
		}
		switch harm, away := s.harm(r, id); harm {
		case monstate.NoHarm:
		case monstate.NeedsOthers:
			waiting.add(pg, away)
		default:
			hopeless.add(pg, without(r.Members, append(s.undamaged(r.Members), id)))
		}
	}
	switch {
	case hopeless.pgs != nil:
		return rados.Errorf(rados.Guard, "%s damaged too, so writes to %s may have no intact copy; `shoal osd lost %d` shows what giving it up costs",
			strings.TrimSpace(monstate.NameOSDs(hopeless.awaited())+isOrAre(len(hopeless.osds))), s.state.NamePGs(hopeless.pgs), id)
	case waiting.pgs != nil:
		return rados.Errorf(rados.Guard, "%s cannot do without it until more of their OSDs are up; start %s",
			s.state.NamePGs(waiting.pgs), monstate.NameOSDs(waiting.awaited()))
	}
	return err
}

func (t *trouble) awaited() []rados.OSDID { return slices.Sorted(maps.Keys(t.osds)) }

// reviveAdvice is the next step for PGs that are down. It mentions `osd lost`
// only where nothing else can help, and names no OSD for it if there is a
// choice: the monitors cannot tell a stopped OSD from a destroyed one.
func (s *survey) reviveAdvice(t *trouble) string {
	var unsure trouble // Short of a peering quorum, with the members that they miss.
	short := false     // Some only lack places for their copies.
	for _, pg := range t.pgs {
		if r := s.state.Record(pg); r.Ballot != 0 && r.Count(s.m.Up) < r.PeeringQuorum() {
			unsure.add(pg, slices.DeleteFunc(slices.Clone(r.Members), s.m.Up))
		} else {
			short = true
		}
	}
	var steps []string
	if stopped := s.undamaged(t.awaited()); len(stopped) > 0 {
		steps = append(steps, "start "+monstate.NameOSDs(stopped))
	}
	if short && len(t.osds) > 0 {
		steps = append(steps, "mark any that will not return with `shoal osd out ID`, and if too few would then be in, first "+s.placesAdvice())
	} else if short {
		steps = append(steps, "too few OSDs are in: "+s.placesAdvice())
	}
	steps = append(steps, fmt.Sprintf("`shoal pg query %s` says what is missing", t.pgs[0]))
	switch missing := unsure.awaited(); {
	case len(missing) == 1:
		steps = append(steps, fmt.Sprintf("if the data of osd.%d is gone for good, `shoal osd lost %[1]d` shows what giving it up costs", missing[0]))
	case len(missing) > 1:
		steps = append(steps, "first start every OSD that can be started; only for one whose data is gone for good, `shoal osd lost ID` shows what giving it up costs")
	}
	return strings.Join(steps, "; ")
}

// restoreAdvice is the next step for PGs that are degraded. It gives no `osd out` that would be refused.
func (s *survey) restoreAdvice(t *trouble) string {
	const start = "start the OSDs that are down, or "
	in := slices.DeleteFunc(t.awaited(), func(id rados.OSDID) bool { return !s.m.OSD(id).In })
	switch {
	case len(in) == 0:
		return start + s.placesAdvice()
	case s.canGoOut(in[:1]):
		return start + fmt.Sprintf("have the copies made elsewhere with `shoal osd out %d`", in[0])
	}
	return start + "make a place for their copies (" + s.placesAdvice() + "), and then run `shoal osd out ID` on those that will not return"
}

// placesAdvice says how placement gets more OSDs.
func (s *survey) placesAdvice() string {
	var stopped string
	for _, osd := range s.m.OSDs {
		switch {
		case osd.In || osd.Replaced || osd.Reason == monproto.LostReason:
		case osd.Up:
			return fmt.Sprintf("take one back with `shoal osd in %d`, or add an OSD", osd.ID)
		case stopped == "":
			stopped = fmt.Sprintf(", or start osd.%d and take it back with `shoal osd in %[1]d`", osd.ID)
		}
	}
	return "add an OSD" + stopped
}
