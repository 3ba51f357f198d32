package mon

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

const codedBytes = 400 << 20

// codedScene has one clean PG of 4+2, whose members hold shards 0 to 5 in order.
func codedScene(t *testing.T, osds int) (s *scene, members []rados.OSDID) {
	s = &scene{t: t, reports: newReports(), now: time.Unix(1e9, 0), gone: make(chan struct{})}
	s.state = monstate.New(rados.UUID{1}, rados.WireSecure, []clustermap.Mon{{ID: 0, Addr: "127.0.0.1:1"}})
	for id := range rados.OSDID(osds) {
		s.boot(id)
	}
	pool := ok(s.state.CreatePool(monproto.CreatePool{Name: "p", PGs: 1, Erasure: rados.Erasure{Data: 4, Parity: 2}}))(t).Pool
	s.pg = pool.PG(0)
	members = slices.Clone(s.state.Map().Placement(s.pg))
	s.a = members[0]
	s.seat(members, 0, 1, 2, 3, 4, 5)
	return s, members
}

// seat activates the PG, and has its primary report.
func (s *scene) seat(members []rados.OSDID, shards ...int) {
	s.t.Helper()
	r := pgrecord.Record{Ballot: s.state.Begin(s.a, monproto.Begin{PGs: []rados.PGID{s.pg}}).PGs[0].Ballot, Primary: s.a, Members: members, W: len(members), Data: 4}
	for _, shard := range shards {
		r.Seats = append(r.Seats, pgrecord.SeatOf(shard))
	}
	if code := s.state.Activate(s.a, monproto.Activate{PGs: []monproto.Proposal{{PG: s.pg, Record: r}}}).Codes[0]; code != rados.OK {
		s.t.Fatalf("%+v: %v", r, code)
	}
	s.lead(monproto.PGReport{Objects: 100, Bytes: codedBytes})
}

func (s *scene) spare() rados.OSDID {
	m := s.state.Map()
	return m.OSDs[slices.IndexFunc(m.OSDs, func(o clustermap.OSD) bool { return !slices.Contains(m.Placement(s.pg), o.ID) })].ID
}

func TestCodedStatesAndHealth(t *testing.T) {
	stop := func(n int) func(*scene, []rados.OSDID) {
		return func(s *scene, m []rados.OSDID) {
			for _, id := range m[6-n:] {
				s.down(id)
			}
		}
	}
	for name, c := range map[string]struct {
		change          func(*scene, []rados.OSDID)
		state           rados.PGState
		phase, has, not string // The last two are patterns for the state's check.
	}{
		"untouched": {stop(0), rados.PGClean, "", "^$", "."},
		"one is down": {func(s *scene, m []rados.OSDID) { s.down(m[5]); s.seat(m[:5], 0, 1, 2, 3, 4) },
			rados.PGDegraded, "are down", "short of shards", "copies"},
		"two are down": {stop(2), rados.PGDown, "4 of its 6 shards are up, which hold all its data",
			"inactive.*start osd.*add an OSD.*`shoal osd out ID`.*`shoal pool set p min_size 4`", "osd lost"},
		"one is down at min_size 6": {func(s *scene, m []rados.OSDID) {
			s.setPool(monproto.SetPool{MinSize: new(6)}, monstate.Use{})
			s.down(m[5])
		}, rados.PGDown, "5 of its 6 shards", "`shoal pool set p min_size 5`", "can lose"},
		"two were lost": {func(s *scene, m []rados.OSDID) {
			for _, id := range m[4:] {
				s.down(id)
				ok(s.state.Lost(id))(t)
			}
		}, rados.PGDown, "4 of its 6 shards", "add an OSD.*min_size 4`.*can lose", "osd out"},
		"three are down": {stop(3), rados.PGDown, "3 of its 6 shards are up, and it takes 4", "too few complete shards.*osd lost ID", "min_size|osd out"},
		"four are up, with three shards": {func(s *scene, m []rados.OSDID) { s.seat(m, 0, 0, 1, 2, 3, 4); stop(2)(s, m) },
			rados.PGDown, "3 of its 6 shards", "osd lost ID", "min_size"},
		"five are up, with four shards": {func(s *scene, m []rados.OSDID) { s.seat(m, 0, 0, 1, 2, 3, 4); stop(1)(s, m) },
			rados.PGDown, "4 of its 6 shards", "inactive", "osd lost"},
		"a shard is held twice": {func(s *scene, m []rados.OSDID) { s.seat(m, 0, 0, 1, 2, 3, 4) }, rados.PGRecovering, "the same shard", "recovering", "copies"},
		"two are down at min_size 4": {func(s *scene, m []rados.OSDID) {
			stop(2)(s, m)
			s.setPool(monproto.SetPool{MinSize: new(4)}, monstate.Use{})
			s.seat(m[:4], 0, 1, 2, 3)
		}, rados.PGDegraded, "are down", "short of shards", "inactive"},
	} {
		s, members := codedScene(t, 6)
		c.change(s, members)
		status := s.status()
		pg, text := s.survey().describe(s.state.Map().Pool(s.pg.Pool), s.pg), checkText(&status, "pg_"+string(c.state))
		if pg.State != c.state || status.PGs[c.state] != 1 || !strings.Contains(pg.Phase, c.phase) || pg.PeeringQuorum != 4 || len(pg.Shards) != len(pg.OSDs) {
			t.Errorf("%s: the PG is %+v", name, pg)
		}
		if !regexp.MustCompile(c.has).MatchString(text) || regexp.MustCompile(c.not).MatchString(text) || (status.Health == rados.HealthError) != (c.state == rados.PGDown) {
			t.Errorf("%s: health is %s: %s", name, status.Health, text)
		}
	}
}

func TestAdviceForInactivePGsWorks(t *testing.T) {
	for osds, want := range map[int]int{7: 1, 8: 2} {
		s, members := codedScene(t, osds)
		s.down(members[4])
		s.down(members[5])
		status := s.status()
		text := checkText(&status, "pg_down")
		var ids []rados.OSDID
		_, rest, _ := strings.Cut(text, "`shoal osd out ")
		rest, _, _ = strings.Cut(rest, "`")
		for _, word := range strings.Fields(rest) {
			var id rados.OSDID
			ok(fmt.Sscan(word, &id))(t)
			ids = append(ids, id)
		}
		if err := s.state.Apply(monstate.Command{Edit: &monproto.Edit{Mark: &monproto.Mark{OSDs: ids}}}).Err; err != nil || len(ids) != want {
			t.Fatalf("with %d OSDs the advice is %q, which gave %v", osds, text, err)
		}
		s.a = s.state.Map().Primary(s.pg)
		s.report(false)
		status = s.status()
		if text := checkText(&status, "pg_peering"); status.PGs[rados.PGDown] > 0 || !strings.Contains(text, "once a shard has been rebuilt") {
			t.Errorf("with %d OSDs that led to %+v", osds, status.Checks)
		}
	}
}

func TestAdviceToMarkOutNeedsASpare(t *testing.T) {
	for osds, spare := range map[int]bool{6: false, 7: true} {
		s, members := codedScene(t, osds)
		s.down(members[5])
		s.seat(members[:5], 0, 1, 2, 3, 4)
		status := s.status()
		for _, check := range []string{"osd_down", "pg_degraded"} {
			text := checkText(&status, check)
			if strings.Contains(text, fmt.Sprintf("`shoal osd out %d`", members[5])) != spare || strings.Contains(text, "add an OSD") == spare {
				t.Errorf("with %d OSDs, %s is %q", osds, check, text)
			}
		}
		if err := s.state.Apply(monstate.Command{Edit: &monproto.Edit{Mark: &monproto.Mark{OSDs: members[5:]}}}).Err; (err == nil) != spare {
			t.Errorf("with %d OSDs, marking one out gave %v", osds, err)
		}
	}
}

func TestCodedLossPreview(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*scene, []rados.OSDID)
		want   monstate.Harm
		left   int
	}{
		"the others are up": {func(*scene, []rados.OSDID) {}, monstate.NoHarm, 5},
		"one more is down":  {func(s *scene, m []rados.OSDID) { s.down(m[4]) }, monstate.NoHarm, 5},
		"two more are down": {func(s *scene, m []rados.OSDID) { s.down(m[4]); s.down(m[3]) }, monstate.NeedsOthers, 5},
		"two are damaged":   {func(s *scene, m []rados.OSDID) { s.damage(m[4]); s.damage(m[3]) }, monstate.LosesObjects, 3},
		"a shard is held twice, and one is down": {
			func(s *scene, m []rados.OSDID) { s.seat(m, 0, 0, 1, 2, 3, 4); s.down(m[4]) }, monstate.NeedsOthers, 4,
		},
		"two were lost": {func(s *scene, m []rados.OSDID) {
			for _, id := range m[3:5] {
				s.down(id)
				ok(s.state.Lost(id))(t)
			}
		}, monstate.LosesObjects, 3},
	} {
		s, members := codedScene(t, 6)
		c.change(s, members)
		s.down(members[5])
		loss := ok(s.survey().loss(members[5]))(t)
		if list := [][]rados.LossPG{loss.Safe, loss.Unsure, loss.Writes, loss.Objects}[c.want]; len(list) != 1 || list[0].ShardsLeft != c.left || list[0].EC != "4+2" {
			t.Errorf("%s: the preview is %+v", name, loss)
		}
	}
}

func TestAMemberHoldsAShareOfTheBytes(t *testing.T) {
	const share, room = codedBytes / 4, 200 << 20
	s, members := codedScene(t, 7)
	spare, pool := s.spare(), s.state.Map().Pool(s.pg.Pool)
	tell := func(id rados.OSDID, used int64, pgs ...monproto.PGReport) {
		s.tell(id, monproto.Report{Size: 1 << 30, Used: used, Room: room, PGs: pgs})
	}
	report := func() {
		for _, id := range members[1:] {
			tell(id, share)
		}
		tell(spare, 0)
		tell(s.a, share, monproto.PGReport{PG: s.pg, Ballot: s.state.Record(s.pg).Ballot, Active: true, Objects: 100, Bytes: codedBytes})
	}
	report()
	if u := s.survey().census().usage().Pools[0]; u.EC != "4+2" || u.Bytes != codedBytes || u.Raw != codedBytes*3/2 || u.Usable != 4*room {
		t.Errorf("the usage is %+v", u)
	}
	if weight, _ := s.survey().poolWeight(pool); weight != share+100*objectOverhead {
		t.Errorf("the balancer is told of %d bytes", weight)
	}
	if safety := ok(s.survey().weigh(s.state.SafeToDestroy(members[:2])))(t); safety.Bytes != 2*share {
		t.Errorf("two members hold %d bytes", safety.Bytes)
	}
	// The spare has room for a shard, and not for a copy.
	if err := s.survey().checkOut(members[5]); err != nil {
		t.Errorf("a member cannot go out: %v", err)
	}
	next := ok(monstate.MapWithout(s.state.Map(), members[5]))(t)
	if change := ok(s.survey().census().compare(s.state.Map(), next))(t); change.Shards != 1 || change.Bytes != share {
		t.Errorf("the preview is %+v", change)
	}
	ok(s.state.SetIn(members[5], false))(t)
	s.a = s.state.Map().Primary(s.pg)
	s.lead(monproto.PGReport{Objects: 100, Bytes: codedBytes})
	if s.survey().recovery(); s.reports.episode.peak != share {
		t.Errorf("recovery expects to fetch %d bytes", s.reports.episode.peak)
	}
}

func TestRawSpaceOfCopies(t *testing.T) {
	s := newScene(t)
	s.holds(10<<20, 100<<20)
	if u := s.survey().census().usage().Pools[0]; u.Raw != 30<<20 || u.EC != "" {
		t.Errorf("the usage is %+v", u)
	}
}
