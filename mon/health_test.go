package mon

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/rados"
)

// tell is a report from the present boot of an OSD.
func (s *scene) tell(id rados.OSDID, r monproto.Report) {
	r.Epoch, r.UpFrom = s.state.Map().Epoch, s.state.Map().OSD(id).UpFrom
	s.say(id, r)
}

// lead is the primary's report of the PG, which serves.
func (s *scene) lead(r monproto.PGReport) {
	r.PG, r.Ballot, r.Active = s.pg, s.state.Record(s.pg).Ballot, true
	s.tell(s.a, monproto.Report{PGs: []monproto.PGReport{r}})
}

func TestChecksNameTheDataAndTheCommand(t *testing.T) {
	for _, c := range []struct {
		check   string
		settled bool
		change  func(*scene)
		texts   []string // {C} is the number of the PG's last OSD.
	}{
		{"pg_down", false, func(s *scene) { s.activate(s.a, s.c); s.down(s.a); s.down(s.c); s.boot(s.a); s.down(s.b) },
			[]string{`PG 1.0 of pool "p" is down`, "osd.{C}", "shoal pg query 1.0", "shoal osd out "}},
		{"osd_down", false, func(s *scene) { s.boot(3); s.down(s.c); s.survey().nextOut(); s.now = s.now.Add(time.Minute) },
			[]string{"osd.{C} is down (marked down)", "out in 9m0s", "shoal osd out {C}"}},
		{"osd_down", false, func(s *scene) { s.down(s.c) }, []string{"osd.{C} is not marked out", "shoal osd replace {C} NEW"}},
		{"pg_no_room", false, func(s *scene) { s.activate(s.a, s.b); s.lead(monproto.PGReport{NoRoom: []rados.OSDID{s.c}}) },
			[]string{"no room (waiting for osd.{C})"}},
		{"pg_unplaced", true, func(s *scene) {
			s.down(s.c)
			ok(s.state.SetIn(s.c, false))(s.t)
			s.activate(s.a, s.b)
			s.report(true)
		}, []string{`pool "p" is short of copies`, "shoal osd in {C}"}},
		{"osd_not_drained", true, func(s *scene) { ok(s.state.SetIn(s.c, false))(s.t) }, []string{"stay on osd.{C}"}},
		{"osd_full", true, func(s *scene) { s.tell(s.c, monproto.Report{Size: 1 << 40, Used: 1 << 30, Room: 4096}) },
			[]string{`osd.{C} is full (4 KiB left), so writes to "p"`}},
		{"osd_repairs", true, func(s *scene) { s.tell(s.c, monproto.Report{Repaired: 12}) }, []string{"12 repairs", "shoal osd drain {C}"}},
		{"osd_slow", true, func(s *scene) {
			v := monstate.Verdict{OSD: s.c, UpFrom: s.state.Map().OSD(s.c).UpFrom, Finding: monstate.FoundSlow, Reason: "it limps"}
			check(s.t, s.state.Apply(monstate.Command{Verdict: &v}).Err)
		}, []string{"osd.{C} is slow (it limps)"}},
		{"object_damaged", true, func(s *scene) { s.lead(monproto.PGReport{Damage: []monproto.Damage{{Namespace: "n", Name: "a\x1b"}}}) },
			[]string{`1 object in pool "p": "a\x1b" in namespace "n" (PG 1.0, its copies differ)`, "shoal scrub p"}},
	} {
		s := newScene(t)
		c.change(s)
		status := s.status()
		for _, text := range c.texts {
			if text = strings.ReplaceAll(text, "{C}", fmt.Sprint(int(s.c))); !strings.Contains(checkText(&status, c.check), text) || status.Settled != c.settled {
				t.Errorf("want %s with %q and settled %v, got %+v", c.check, text, c.settled, status)
			}
		}
	}
}

func TestRecoveryProgress(t *testing.T) {
	s := newScene(t)
	s.activate(s.a, s.b)
	var got *rados.Recovery
	for second := range int64(26) {
		s.now = s.now.Add(time.Second)
		s.lead(monproto.PGReport{Objects: 1000, Bytes: 1000 << 20, Learners: []rados.OSDID{s.c}, Left: 1000 - 10*second})
		s.tell(s.c, monproto.Report{Recovered: 10 * second << 20})
		got = s.status().Recovery
	}
	if want := (rados.Recovery{PGs: 1, ObjectsLeft: 750, Fraction: 0.25, Rate: 10 << 20, SecondsLeft: 75}); got == nil || *got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	s.activate(s.a, s.b, s.c)
	if s.report(true); s.status().Recovery != nil {
		t.Error("a clean cluster is recovering")
	}
}

func TestAutomaticOutWaitsForTimeAndRoom(t *testing.T) {
	s := newScene(t)
	s.down(s.c)
	const spare = 3
	s.boot(spare)
	s.a = s.state.Map().Primary(s.pg)
	next := func(after time.Duration, room int64) (*monstate.AutoOut, error) {
		s.now = s.now.Add(after)
		s.lead(monproto.PGReport{Objects: 1, Bytes: 900 << 20})
		s.tell(spare, monproto.Report{Size: 1 << 40, Room: room})
		return s.survey().nextOut(), s.reports.absent[s.c].heldBy
	}
	_, _ = next(0, 1<<40) // The leader first sees it down.
	if out, held := next(10*time.Minute-time.Second, 1<<40); out != nil || held != nil {
		t.Errorf("before its time: %v, %v", out, held)
	}
	out, held := next(time.Second, 1<<30)
	if wantError(t, held, nil, "would fill up osd.3"); out != nil {
		t.Errorf("without room: %v", out)
	}
	if out, held := next(reportLife, 2<<30); out == nil || out.OSD != s.c {
		t.Errorf("with room: %v, %v", out, held)
	}
}
