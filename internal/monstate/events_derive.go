package monstate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

func (s *State) recordMons(old *clustermap.Map) {
	say := func(id rados.MonID, kind eventKind, what string) {
		name := fmt.Sprintf("mon.%d", id)
		s.recordDamped(name, s.event(rados.HealthOK, kind, name, name+" "+what))
	}
	for _, mon := range s.m.Mons {
		switch was := old.Mon(mon.ID); {
		case was == nil:
			say(mon.ID, "mon_added", "was added, at "+mon.Addr)
		case was.Learner && !mon.Learner:
			say(mon.ID, "mon_promoted", "has caught up, and votes")
		case was.Addr != mon.Addr:
			say(mon.ID, "mon_moved", "moved to "+mon.Addr)
		}
	}
	for _, mon := range old.Mons {
		if s.m.Mon(mon.ID) == nil {
			say(mon.ID, "mon_removed", "was removed")
		}
	}
}

func (s *State) recordOSDs(old *clustermap.Map, c Command) {
	for i := range s.m.OSDs {
		if osd, was := &s.m.OSDs[i], old.OSD(s.m.OSDs[i].ID); was == nil || *was != *osd {
			s.recordOSD(was, osd, c)
		}
	}
	if len(old.RemovedOSDs) == len(s.m.RemovedOSDs) {
		return
	}
	for _, osd := range old.OSDs {
		if name := fmt.Sprintf("osd.%d", osd.ID); s.m.OSD(osd.ID) == nil {
			s.log.Dampers = slices.DeleteFunc(s.log.Dampers, func(d damper) bool { return d.Topic == name })
			s.record(s.event(rados.HealthOK, "osd_removed", name, name+" was removed"))
		}
	}
}

// recordOSD damps only what an OSD can do to itself again and again. was is nil for a new one.
func (s *State) recordOSD(was, osd *clustermap.OSD, c Command) {
	name := fmt.Sprintf("osd.%d", osd.ID)
	event := func(severity rados.Health, kind eventKind, what string) monproto.Event {
		return s.event(severity, kind, name, name+" "+what)
	}
	if was == nil {
		s.record(event(rados.HealthOK, "osd_added", "joined the cluster, at "+osd.Addr))
		return
	}
	switch {
	case osd.Reason == monproto.LostReason && was.Reason != osd.Reason:
		s.record(event(rados.HealthWarn, "osd_lost", "was given up as lost"))
	case osd.Up && osd.UpFrom != was.UpFrom:
		s.recordDamped(name, event(rados.HealthOK, "osd_up", "is up, at "+osd.Addr))
	case !osd.Up && (was.Up || osd.Reason != was.Reason):
		s.recordDamped(name, event(rados.HealthWarn, "osd_down", "is down: "+osd.Reason))
	case osd.Slow && !was.Slow:
		s.recordDamped(name, event(rados.HealthWarn, "osd_slow", "is slow: "+osd.Reason))
	case !osd.Slow && was.Slow:
		s.recordDamped(name, event(rados.HealthOK, "osd_sound", "is no longer slow"))
	}
	switch placed, asker := "the placing of "+name, cmp.Or(c.By, "an admin"); {
	case osd.In == was.In:
	case c.AutoOut != nil:
		s.recordDamped(placed, event(rados.HealthWarn, "osd_out", fmt.Sprintf("is out: it was down for %v", s.m.Settings.OutAfter)))
	case c.Boot != nil && osd.In:
		s.recordDamped(placed, event(rados.HealthOK, "osd_in", "is in: it came back"))
	case osd.In:
		s.recordDamped(placed, event(rados.HealthOK, "osd_in", "is in: "+asker+" asked for that"))
	case osd.Replaced:
		s.recordDamped(placed, event(rados.HealthOK, "osd_out", fmt.Sprintf("is out: osd.%d takes its place", osd.Successor)))
	default:
		s.recordDamped(placed, event(rados.HealthOK, "osd_out", "is out: "+asker+" asked for that"))
	}
}

func (s *State) poolEvent(pool *clustermap.Pool, severity rados.Health, kind eventKind, what string) monproto.Event {
	return s.event(severity, kind, pool.Name, fmt.Sprintf("pool %s %s", word(pool.Name), what))
}

func (s *State) recordPools(old *clustermap.Map, c Command) {
	for i := range s.m.Pools {
		pool := &s.m.Pools[i]
		say := func(kind eventKind, what string) { s.record(s.poolEvent(pool, rados.HealthOK, kind, what)) }
		was := old.Pool(pool.ID)
		switch {
		case was == nil && pool.Coded():
			say("pool_created", fmt.Sprintf("was created, with erasure code %v and %d PGs", pool.Erasure, pool.PGs()))
		case was == nil:
			say("pool_created", fmt.Sprintf("was created, with size %d and %d PGs", pool.Size, pool.PGs()))
		case was.Name != pool.Name:
			say("pool_renamed", "is the new name of "+word(was.Name))
		case was.PGBits < pool.PGBits:
			say("pool_split", fmt.Sprintf("split from %d to %d PGs", was.PGs(), pool.PGs()))
		case was.PGBits > pool.PGBits:
			say("pool_merged", fmt.Sprintf("merged from %d to %d PGs", was.PGs(), pool.PGs()))
		case c.Autoscale != nil && was.TargetPGs() != pool.TargetPGs():
			say("pool_autoscaled", fmt.Sprintf("is to have %d PGs, says the autoscaler", pool.TargetPGs()))
		case was.ScrubRound != pool.ScrubRound:
			s.recordDamped(scrubTopic(pool), s.poolEvent(pool, rados.HealthOK, "scrub_begun", "is being scrubbed"))
		}
	}
	for i := range old.Pools {
		if pool := &old.Pools[i]; s.m.Pool(pool.ID) == nil {
			s.record(s.poolEvent(pool, rados.HealthOK, "pool_removed", "was removed"))
		}
	}
}

func scrubTopic(pool *clustermap.Pool) string { return "the scrub of pool " + word(pool.Name) }

// newScrubs returns the results that req, which may be nil, is about to store.
func (s *State) newScrubs(req *Scrubbed) []PGScrubbed {
	if req == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(req.PGs), func(p PGScrubbed) bool { return !s.IsNewScrub(p.PG, p.Result.Round) })
}

// recordScrubs gives a pool one event for a batch of findings, and one at the end of a round.
func (s *State) recordScrubs(stored []PGScrubbed) {
	for i := 0; i < len(s.m.Pools) && len(stored) > 0; i++ {
		pool := &s.m.Pools[i]
		var found, round scrubTally
		var bad []rados.PGID
		touched := false
		for _, p := range stored {
			if p.PG.Pool != pool.ID {
				continue
			}
			if touched = true; p.Result.Repaired+p.Result.Damaged > 0 {
				found.add(p.Result)
				bad = append(bad, p.PG)
			}
		}
		if bad != nil {
			s.recordDamped("the damage in pool "+word(pool.Name), s.event(found.severity(), "scrub_found", pool.Name,
				fmt.Sprintf("a scrub found bad copies in %s: %v", s.NamePGs(bad), found)))
		}
		if touched && s.roundFinished(pool) {
			for _, pg := range s.pgs[pool.ID] {
				round.add(pg.Scrub.Result)
			}
			s.recordDamped(scrubTopic(pool), s.poolEvent(pool, round.severity(), "scrub_done", fmt.Sprintf("is scrubbed: %v", round)))
		}
	}
}

type scrubTally struct{ objects, repaired, damaged int64 }

func (t *scrubTally) add(r monproto.ScrubResult) {
	t.objects, t.repaired, t.damaged = t.objects+r.Objects, t.repaired+r.Repaired, t.damaged+r.Damaged
}

func (t scrubTally) String() string {
	return fmt.Sprintf("%d checked, %d repaired, %d beyond repair", t.objects, t.repaired, t.damaged)
}

func (t scrubTally) severity() rados.Health {
	switch {
	case t.damaged > 0:
		return rados.HealthError
	case t.repaired > 0:
		return rados.HealthWarn
	}
	return rados.HealthOK
}
