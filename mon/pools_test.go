package mon

import (
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/rados"
)

func (s *scene) setPool(req monproto.SetPool, use monstate.Use) {
	req.Pool = s.pg.Pool
	if r := s.state.Apply(monstate.Command{SetPool: &monstate.SetPool{SetPool: req, Use: use}}); r.Err != nil {
		s.t.Fatal(r.Err)
	}
}

// holds has the primary report the PG's bytes, and its own room.
func (s *scene) holds(bytes, room int64) {
	m := s.state.Map()
	s.say(s.a, monproto.Report{Epoch: m.Epoch, UpFrom: m.OSD(s.a).UpFrom, Size: 1 << 30, Used: bytes, Room: room,
		PGs: []monproto.PGReport{{PG: s.pg, Ballot: s.state.Record(s.pg).Ballot, Active: true, Bytes: bytes}}})
}

func TestQuotaIsNotClearedForLackOfReports(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*scene)
		clears bool
	}{
		"the data is removed": {func(s *scene) { s.holds(99, 0) }, true},
		"a new leader":        {func(s *scene) { s.reports = newReports() }, false},
		"old reports":         {func(s *scene) { s.holds(0, 0); s.now = s.now.Add(reportLife) }, false},
		"peering":             {func(s *scene) { s.report(false) }, false},
		"all are down":        {func(s *scene) { s.down(s.a); s.down(s.b); s.down(s.c) }, false},
		"a split": {func(s *scene) {
			s.setPool(monproto.SetPool{PGs: new(2)}, monstate.Use{})
			ok(s.state.Reshape(monstate.Reshape{Pool: s.pg.Pool}))(t)
		}, false},
	} {
		s := newScene(t)
		s.holds(100, 0)
		s.setPool(monproto.SetPool{MaxBytes: new(int64(100))}, monstate.Use{Bytes: 100})
		if c.change(s); (s.survey().newCounts() != nil) != c.clears {
			t.Errorf("%s: the counts are %+v", name, s.survey().newCounts())
		}
	}
}

func TestAutoscalerIsAwaitedAndSparesFullOSDs(t *testing.T) {
	s := newScene(t)
	s.setPool(monproto.SetPool{Autoscale: new(true)}, monstate.Use{})
	s.holds(0, 1<<30)
	s.now = s.now.Add(time.Second)
	if st := s.status(); strings.Contains(st.Pending, "about to go") || st.CountAge != time.Second {
		t.Errorf("an empty pool: pending is %q, by counts that are %v old", st.Pending, st.CountAge)
	}
	s.holds(100<<20, 900<<20)
	if st, next := s.status(), s.survey().nextScaling(); st.Settled || !strings.Contains(st.Pending, "about to go from 1 to 32 PGs") || next == nil {
		t.Errorf("a grown pool: pending is %q, and the change is %+v", st.Pending, next)
	}
	s.holds(990<<20, 10<<20)
	if st, next := s.status(), s.survey().nextScaling(); strings.Contains(st.Pending, "about to go") || next != nil {
		t.Errorf("a full OSD: pending is %q, and the change is %+v", st.Pending, next)
	}
}

func TestAutoscalerMergesOnlyAfterALongWait(t *testing.T) {
	s := newScene(t)
	s.pg.Pool = ok(s.state.CreatePool(monproto.CreatePool{Name: "many", PGs: 512}))(t).Pool.ID
	s.setPool(monproto.SetPool{Autoscale: new(true)}, monstate.Use{})
	s.pg.Pool = 1
	after := func(d time.Duration) *monstate.Autoscale {
		s.now = s.now.Add(d)
		s.holds(0, 1<<30)
		return s.survey().nextScaling()
	}
	if after(0) != nil || after(mergeAfter-time.Minute) != nil {
		t.Fatal("a new pool is merged")
	}
	s.reports.newTerm()
	if after(time.Minute) != nil {
		t.Fatal("a new leader goes by the old one's time")
	}
	if got, want := after(mergeAfter), (monstate.Autoscale{Pool: 2, From: 512, To: 64}); got == nil || *got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestUsableAllowsForCopiesOnTheirWay(t *testing.T) {
	s := newScene(t)
	s.activate(s.a, s.b)
	s.holds(100<<20, 900<<20)
	for id, used := range map[rados.OSDID]int64{s.b: 100 << 20, s.c: 0} {
		s.say(id, monproto.Report{UpFrom: s.state.Map().OSD(id).UpFrom, Size: 1 << 30, Used: used, Room: 500 << 20})
	}
	if p := s.survey().census().usage().Pools[0]; p.Usable != 400<<20 || p.LimitedBy != s.c || !p.Counted {
		t.Errorf("got %+v", p)
	}
	s.setPool(monproto.SetPool{MaxBytes: new(int64(150 << 20))}, monstate.Use{})
	if p := s.survey().census().usage().Pools[0]; p.Usable != 50<<20 || p.LimitedBy != rados.NoOSD {
		t.Errorf("under a quota, got %+v", p)
	}
}

func TestCopiesThatAnOSDLeftBehindAreNotCountedTwice(t *testing.T) {
	s := newScene(t)
	for _, id := range []rados.OSDID{s.b, s.c} {
		s.say(id, monproto.Report{UpFrom: s.state.Map().OSD(id).UpFrom, Size: 1 << 30, Used: 600 << 20, Room: 400 << 20})
	}
	s.down(s.c)
	ok(s.state.SetIn(s.c, false))(t)
	s.activate(s.a, s.b)
	s.holds(600<<20, 400<<20)
	now, before := s.survey().census(), s.state.Map()
	ok(s.state.SetIn(s.c, true))(t)
	change, err := now.compare(before, s.state.Map())
	if err != nil || change.Copies != 1 || change.OSDs[s.c].UsedAfter != 600<<20 {
		t.Errorf("taking it in again gives %+v, %v", change, err)
	}
}
