package monstate

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// logs checks the messages that a command adds.
func logs(t *testing.T, s *State, c Command, want ...string) {
	t.Helper()
	before := s.LastEvent()
	s.Apply(c)
	var got []string
	for i, e := range s.Events(before, -1) {
		if got = append(got, e.Kind+": "+e.Message); e.Seq != before+1+uint64(i) || e.Time != c.Now {
			t.Errorf("after event %d, at %d: %+v", before, c.Now, e)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func downCommand(s *State, id rados.OSDID, now int64) Command {
	return Command{Now: now, Down: &monproto.Down{OSD: id, UpFrom: s.m.OSD(id).UpFrom, Reason: "a\x1b[2J\nreason"}}
}

func TestEventsFollowFromCommands(t *testing.T) {
	s := cluster(t, 3)
	logs(t, s, Command{From: 3, Boot: new(bootOf(3, 1))}, "osd_added: osd.3 joined the cluster, at 127.0.0.1:7003")
	logs(t, s, Command{From: 3, Boot: new(bootOf(3, 1))})
	logs(t, s, Command{By: "admin.ann", Now: 5, CreatePool: &monproto.CreatePool{Name: "p", PGs: 2}},
		"admin: admin.ann: create-pool name=p pgs=2", "pool_created: pool p was created, with size 3 and 2 PGs")
	logs(t, s, Command{Verdict: &Verdict{OSD: 3, UpFrom: s.m.OSD(3).UpFrom, Finding: FoundSlow, Reason: "pings"}}, "osd_slow: osd.3 is slow: pings")
	logs(t, s, Command{Verdict: &Verdict{OSD: 3, UpFrom: s.m.OSD(3).UpFrom, Finding: FoundSound}}, "osd_sound: osd.3 is no longer slow")
	logs(t, s, downCommand(s, 3, 6), "osd_down: osd.3 is down: a [2J reason")
	logs(t, s, Command{AutoOut: &AutoOut{OSD: 3, UpFrom: s.m.OSD(3).UpFrom}}, "osd_out: osd.3 is out: it was down for 10m0s")
	logs(t, s, Command{From: 3, Boot: new(bootOf(3, 2))}, "osd_up: osd.3 is up, at 127.0.0.1:7003", "osd_in: osd.3 is in: it came back")

	pool := s.m.Pools[0]
	logs(t, s, Command{DueScrub: &DueScrub{Pool: pool.ID}}, "scrub_begun: pool p is being scrubbed")
	found := Command{Scrubbed: &Scrubbed{PGs: []PGScrubbed{{pool.PG(0), monproto.ScrubResult{Round: 1, Objects: 5, Repaired: 2}}}}}
	logs(t, s, found, "scrub_found: a scrub found bad copies in "+s.NamePGs([]rados.PGID{pool.PG(0)})+": 5 checked, 2 repaired, 0 beyond repair")
	logs(t, s, found)
	logs(t, s, Command{Scrubbed: &Scrubbed{PGs: []PGScrubbed{{pool.PG(1), monproto.ScrubResult{Round: 1, Objects: 4}}}}},
		"scrub_done: pool p is scrubbed: 9 checked, 2 repaired, 0 beyond repair")
	logs(t, s, Command{RemovePool: &monproto.RemovePool{Pool: pool.ID}}, "pool_removed: pool p was removed")
}

func TestEventsShowNamesAsTheyAreWritten(t *testing.T) {
	s := cluster(t, 3)
	logs(t, s, Command{By: "admin.ann", CreatePool: &monproto.CreatePool{Name: "写真-हिंदी", PGs: 2}},
		"admin: admin.ann: create-pool name=写真-हिंदी pgs=2", "pool_created: pool 写真-हिंदी was created, with size 3 and 2 PGs")
	if got, want := word("é \u202e\x1b"), `"é \u202e\x1b"`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestANewLeaderRepeatsNoCheck(t *testing.T) {
	s := cluster(t, 3)
	seen := Observed{Leader: 0, Term: 2, Recovering: 4, Checks: []Raised{{"osd_down", rados.HealthWarn, "osd.1 is down"}}}
	logs(t, s, Command{Now: 1000, Observed: &seen}, "mon_leader: mon.0 leads the monitors, in term 2",
		"check_raised: check osd_down fails: osd.1 is down", "recovery_begun: recovery began, in 4 of the PGs")
	s = ok(Restore(ok(s.Snapshot())(t)))(t)
	seen.Leader, seen.Term = 1, 3
	logs(t, s, Command{Now: 2000, Observed: &seen}, "mon_leader: mon.1 leads the monitors, in term 3")
	logs(t, s, Command{Now: 8000, Observed: &Observed{Leader: 1, Term: 3}},
		"recovery_done: recovery ended after 7s", "check_cleared: check osd_down has cleared", "health_ok: health is ok")
}

func TestAFlappingOSDCannotFloodTheLog(t *testing.T) {
	s, twin := cluster(t, 3), cluster(t, 3)
	apply := func(c Command) {
		s.Apply(c)
		twin.Apply(c)
	}
	const minutes, flaps = 10, 600
	now := int64(1e12)
	for i := range uint64(flaps) {
		now += minutes * eventEvery / flaps
		apply(downCommand(s, 1, now))
		apply(Command{Now: now, From: 1, Boot: new(bootOf(1, 2+i))})
		if i%50 == 0 {
			twin = ok(Restore(ok(twin.Snapshot())(t)))(t)
		}
	}
	if !bytes.Equal(ok(s.Snapshot())(t), ok(twin.Snapshot())(t)) {
		t.Error("a monitor that restarted has another log")
	}
	logs(t, s, downCommand(s, 2, now), "osd_down: osd.2 is down: a [2J reason")

	if s.HoldsEvents(now) || !s.HoldsEvents(now+eventEvery) {
		t.Fatal("the last change is not due within a minute")
	}
	s.Apply(Command{Now: now + eventEvery, Observed: &Observed{}})
	events := slices.DeleteFunc(s.Events(0, -1), func(e monproto.Event) bool { return e.Subject != "osd.1" })
	changes, warnings := 0, 0
	for _, e := range events {
		if e.Kind == "flapping" {
			warnings++
		} else {
			changes += 1 + e.Skipped
		}
	}
	if last := events[len(events)-1]; len(events) > eventBurst+minutes+2 || changes != 2*flaps || warnings != 1 || last.Kind != "osd_up" {
		t.Errorf("%d events account for %d changes, with %d warnings, and end in %+v", len(events), changes, warnings, last)
	}
	// A clock that is set back a year does not silence it for that long.
	logs(t, s, downCommand(s, 1, now-365*24*60*eventEvery), "osd_down: osd.1 is down: a [2J reason")
}

func TestTheLogIsBounded(t *testing.T) {
	s := cluster(t, 1)
	for i := range maxEvents + 10 {
		s.Apply(Command{By: "admin.ann", SetSetting: &monproto.SetSetting{Name: fmt.Sprint(i), Value: strings.Repeat("x", 1000)}})
	}
	all := s.Events(0, -1)
	if len(all) != maxEvents || all[0].Seq != 11 || len(all[0].Message) != maxText || !strings.HasSuffix(all[0].Message, "...") {
		t.Errorf("%d events, from %+v", len(all), all[0])
	}
	if got := s.Events(s.LastEvent()-3, 2); !slices.Equal(got, all[maxEvents-2:]) || len(s.Events(s.LastEvent(), -1)) != 0 {
		t.Errorf("the last two are %+v", got)
	}
}
