package mon

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

func (s *scene) damage(id rados.OSDID) {
	s.down(id)
	s.reports.setDamaged(id, &damagedOSD{upFrom: s.state.Map().OSD(id).UpFrom, cause: "rot"})
}

func TestPreviewCountsOnlyOnMembersThatAreThere(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*scene)
		want   monstate.Harm
	}{
		"the others are up":          {func(*scene) {}, monstate.NoHarm},
		"the other of two is up":     {func(s *scene) { s.activate(s.a, s.b) }, monstate.NoHarm},
		"one is down":                {func(s *scene) { s.down(s.b) }, monstate.NeedsOthers},
		"the other of two is down":   {func(s *scene) { s.activate(s.a, s.b); s.down(s.b) }, monstate.NeedsOthers},
		"one is silent":              {func(s *scene) { s.now = s.now.Add(reportLife); s.tell(s.c, monproto.Report{}) }, monstate.NeedsOthers},
		"one is damaged":             {func(s *scene) { s.damage(s.b) }, monstate.LosesWrites},
		"the other of two is rotten": {func(s *scene) { s.activate(s.a, s.b); s.damage(s.b) }, monstate.LosesObjects},
	} {
		s := newScene(t)
		c.change(s)
		s.down(s.a)
		loss := ok(s.survey().loss(s.a))(t)
		for harm, list := range [][]rados.LossPG{loss.Safe, loss.Unsure, loss.Writes, loss.Objects} {
			if (len(list) == 1) != (monstate.Harm(harm) == c.want) {
				t.Fatalf("%s: the preview is %+v", name, loss)
			}
		}
		if c.want == monstate.NeedsOthers && !slices.Equal(loss.Unsure[0].Awaited, []rados.OSDID{s.b}) {
			t.Errorf("%s: it awaits %v", name, loss.Unsure[0].Awaited)
		}
	}
}

func TestAdviceLeadsSomewhere(t *testing.T) {
	out := func(s *scene, ids ...rados.OSDID) {
		for _, id := range ids {
			ok(s.state.SetIn(id, false))(t)
		}
	}
	damaged := func(s *scene) { s.lead(monproto.PGReport{Damage: []monproto.Damage{{Name: "x"}}}) }
	for name, c := range map[string]struct {
		change          func(*scene)
		check, has, not string // Patterns, in which {B} and {C} are OSDs' numbers.
	}{
		"two members are missing": {func(s *scene) { s.activate(s.a, s.b); s.down(s.a); s.down(s.b) }, "pg_down", "osd lost ID", `osd lost \d`},
		"one member is missing": {func(s *scene) {
			s.down(s.b)
			s.down(s.c)
			ok(s.state.Lost(s.b))(t)
			s.down(s.a)
			ok(s.state.Lost(s.a))(t)
		}, "pg_down", "osd lost {C}", "osd in"},
		"only copies are missing": {func(s *scene) { s.activate(s.a, s.b); s.down(s.b); s.down(s.c) }, "pg_down", "osd out ID", "osd lost"},
		"the rest are up and out": {func(s *scene) {
			for _, id := range []rados.OSDID{s.b, s.c} {
				s.down(id)
				ok(s.state.Lost(id))(t)
				s.boot(id)
			}
		}, "pg_down", `osd in \d`, "osd lost|start"},
		"a lost OSD is not wanted back": {func(s *scene) {
			s.down(s.c)
			ok(s.state.Lost(s.c))(t)
			s.activate(s.a, s.b)
			s.report(true)
		}, "pg_unplaced", "add an OSD", "osd in"},
		"two are damaged":       {func(s *scene) { s.damage(s.b); s.damage(s.c) }, "osd_damaged", `damaged too.*osd lost \d`, "start"},
		"damaged, not stopped":  {func(s *scene) { s.damage(s.b); s.damage(s.c) }, "osd_down", "it is damaged: rot", "start"},
		"damaged, and one down": {func(s *scene) { s.damage(s.b); s.down(s.c) }, "osd_damaged", "start osd.{C}", "osd lost"},
		"the copy that it needs has no room": {func(s *scene) {
			s.activate(s.a, s.b)
			s.down(s.b)
			s.tell(s.a, monproto.Report{PGs: []monproto.PGReport{{PG: s.pg, Learners: []rados.OSDID{s.c}, NoRoom: []rados.OSDID{s.c}}}})
		}, "pg_down", "start osd.{B}", "osd lost"},
		"damage with an OSD out":  {func(s *scene) { out(s, s.c); damaged(s) }, "object_damaged", `\(osd.{C}\) may still hold.*osd in {C}.*remove it`, "remove it.*may still"},
		"damage with all present": {damaged, "object_damaged", "remove it", "may still"},
	} {
		s := newScene(t)
		c.change(s)
		status := s.status()
		text := checkText(&status, c.check)
		has := strings.NewReplacer("{B}", fmt.Sprint(int(s.b)), "{C}", fmt.Sprint(int(s.c))).Replace(c.has)
		if !regexp.MustCompile("(?s)"+has).MatchString(text) || regexp.MustCompile("(?s)"+c.not).MatchString(text) {
			t.Errorf("%s: %s must match %q and not %q: %+v", name, c.check, has, c.not, status.Checks)
		}
	}
}

func TestTimeLeftGoesByBytes(t *testing.T) {
	const large = 100
	for name, c := range map[string]struct {
		noRoom bool
		want   rados.Recovery
	}{
		"moving": {false, rados.Recovery{PGs: 2, ObjectsLeft: large + 5120, Rate: 1 << 20, SecondsLeft: 4*large + 5}},
		"stuck":  {true, rados.Recovery{PGs: 2, ObjectsLeft: large + 5120, Stuck: 1}},
	} {
		// Small objects go by the thousand, while a PG of large ones has not begun.
		s := newScene(t)
		s.activate(s.a, s.b)
		small := monproto.PGReport{Objects: 10240, Bytes: 10 << 20, Learners: []rados.OSDID{s.c}}
		pool := ok(s.state.CreatePool(monproto.CreatePool{Name: "q", PGs: 1}))(t).Pool
		other := pool.PG(0)
		members := without(s.state.Map().Placement(other), []rados.OSDID{s.c})
		s.down(s.c)
		primary := s.state.Map().Primary(other)
		ballot := s.state.Begin(primary, monproto.Begin{PGs: []rados.PGID{other}}).PGs[0].Ballot
		s.state.Activate(primary, monproto.Activate{PGs: []monproto.Proposal{{PG: other, Record: pgrecord.Record{Ballot: ballot, Primary: primary, Members: members, W: 2}}}})
		s.boot(s.c)
		if c.noRoom {
			small.NoRoom = small.Learners
		}
		var got *rados.Recovery
		for second := range int64(6) {
			s.now, small.Left = s.now.Add(time.Second), 10240-1024*second
			s.lead(small)
			s.tell(primary, monproto.Report{PGs: []monproto.PGReport{{PG: other, Active: true, Objects: large, Bytes: large << 22}}})
			s.tell(s.c, monproto.Report{Recovered: second << 20})
			got = s.status().Recovery
		}
		if c.want.Fraction = got.Fraction; *got != c.want || got.Fraction > 0.02 {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
