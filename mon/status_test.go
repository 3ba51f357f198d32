package mon

import (
	"slices"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// scene is a cluster of three OSDs with one PG, which starts clean.
type scene struct {
	t       *testing.T
	state   *monstate.State
	reports *reports
	now     time.Time
	gone    chan struct{}
	pg      rados.PGID
	a, b, c rados.OSDID // In placement order.
}

func newScene(t *testing.T) *scene {
	s := &scene{t: t, reports: newReports(), now: time.Unix(1e9, 0), gone: make(chan struct{})}
	s.state = monstate.New(rados.UUID{1}, rados.WireSecure, []clustermap.Mon{{ID: 0, Addr: "127.0.0.1:1"}})
	for id := range rados.OSDID(3) {
		s.boot(id)
	}
	pool := ok(s.state.CreatePool(monproto.CreatePool{Name: "p", PGs: 1}))(t).Pool
	s.pg = pool.PG(0)
	placed := s.state.Map().Placement(s.pg)
	s.a, s.b, s.c = placed[0], placed[1], placed[2]
	s.activate(placed...)
	s.report(true)
	return s
}

func (s *scene) boot(id rados.OSDID) {
	req := bootAt(id, "127.0.0.1:2")
	req.Nonce = uint64(s.state.Map().Epoch)
	s.say(id, monproto.Report{UpFrom: ok(s.state.Boot(id, req))(s.t)})
}

func (s *scene) down(id rados.OSDID) {
	ok(s.state.Down(monproto.Down{OSD: id, UpFrom: s.state.Map().OSD(id).UpFrom}))(s.t)
}

func (s *scene) activate(members ...rados.OSDID) {
	ballot := s.state.Begin(s.a, monproto.Begin{PGs: []rados.PGID{s.pg}}).PGs[0].Ballot
	s.state.Activate(s.a, monproto.Activate{PGs: []monproto.Proposal{{PG: s.pg, Record: pgrecord.Record{Ballot: ballot, Primary: s.a, Members: members, W: 2}}}})
}

func (s *scene) say(id rados.OSDID, r monproto.Report) {
	s.reports.add(s.state.Map(), id, &r, s.now, s.gone)
}

func (s *scene) report(active bool) {
	m := s.state.Map()
	s.say(s.a, monproto.Report{Epoch: m.Epoch, UpFrom: m.OSD(s.a).UpFrom,
		PGs: []monproto.PGReport{{PG: s.pg, Ballot: s.state.Record(s.pg).Ballot, Active: active}}})
}

func (s *scene) survey() *survey { return newSurvey(s.state, s.reports, s.now) }

// status first lets the balancer run, as a leader does, since nothing is settled while that is due.
func (s *scene) status() rados.Status {
	if req := s.survey().balanceDue(); req != nil {
		s.state.Balance(*req)
	}
	return s.survey().summarize(0, map[rados.MonID]bool{0: true})
}

func TestPGStatesAndHealth(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*scene)
		state  rados.PGState
		checks []string
	}{
		"untouched":           {func(*scene) {}, rados.PGClean, nil},
		"old reports":         {func(s *scene) { s.now = s.now.Add(reportLife) }, rados.PGUnknown, []string{"osd_silent", "pg_unknown"}},
		"connections lost":    {func(s *scene) { close(s.gone) }, rados.PGUnknown, []string{"osd_silent", "pg_unknown"}},
		"not active":          {func(s *scene) { s.report(false) }, rados.PGPeering, []string{"pg_peering"}},
		"a newer record":      {func(s *scene) { s.activate(s.a, s.b, s.c) }, rados.PGPeering, []string{"pg_peering"}},
		"the primary reboots": {func(s *scene) { s.boot(s.a) }, rados.PGPeering, []string{"pg_peering"}},
		"a replica reboots":   {func(s *scene) { s.boot(s.b) }, rados.PGPeering, []string{"pg_peering"}},
		"the primary is down": {func(s *scene) { s.down(s.a) }, rados.PGPeering, []string{"osd_down", "pg_peering"}},
		"a replica is down":   {func(s *scene) { s.down(s.c) }, rados.PGDegraded, []string{"osd_down", "pg_degraded"}},
		"two are down":        {func(s *scene) { s.down(s.b); s.down(s.c) }, rados.PGDown, []string{"pg_down", "osd_down"}},
		"a learner":           {func(s *scene) { s.activate(s.a, s.b); s.report(true) }, rados.PGRecovering, []string{"pg_recovering"}},
		"only a learner is up": {
			func(s *scene) { s.activate(s.a, s.b); s.down(s.a); s.down(s.b) }, rados.PGDown, []string{"pg_down", "osd_down"},
		},
		"a report from an earlier boot": {
			func(s *scene) {
				old := s.state.Map().OSD(s.a).UpFrom
				s.boot(s.a)
				s.say(s.a, monproto.Report{Epoch: 99, UpFrom: old, PGs: []monproto.PGReport{{PG: s.pg, Ballot: 1, Active: true}}})
			}, rados.PGPeering, []string{"pg_peering"},
		},
		"nearly full": {
			func(s *scene) {
				s.say(s.c, monproto.Report{UpFrom: s.state.Map().OSD(s.c).UpFrom, Size: 1000 << 20, Used: 900 << 20, Room: 100 << 20})
			},
			rados.PGClean, []string{"osd_nearfull"},
		},
	} {
		s := newScene(t)
		c.change(s)
		status := s.status()
		var checks []string
		for _, check := range status.Checks {
			checks = append(checks, check.Name)
		}
		health := rados.HealthOK
		if c.state == rados.PGDown {
			health = rados.HealthError
		} else if c.checks != nil {
			health = rados.HealthWarn
		}
		if status.PGs[c.state] != 1 || !slices.Equal(checks, c.checks) || status.Health != health || status.Settled != (c.state == rados.PGClean) {
			t.Errorf("%s: want %s with %q, got %+v", name, c.state, c.checks, status)
		}
	}
}
