package monstate

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// serve activates a PG with its whole placement, which it returns.
func serve(t *testing.T, s *State, pg rados.PGID) []rados.OSDID {
	t.Helper()
	placed, primary := s.Map().Placement(pg), s.Map().Primary(pg)
	r := pgrecord.Record{Ballot: begin(s, primary, pg).Ballot, Primary: primary, Members: placed, W: s.Map().Pool(pg.Pool).WriteQuorum(len(placed))}
	if code := activate(s, primary, pg, r); code != rados.OK {
		t.Fatalf("activate %+v: %v", r, code)
	}
	return placed
}

func restarted(t *testing.T, s *State) *State { return ok(Restore(ok(s.Snapshot())(t)))(t) }

func rebuildOf(id rados.OSDID) Command {
	return Command{From: id, Rebuild: &monproto.Rebuild{Disk: bootOf(id, 0).Disk, Cause: "a bad journal"}}
}

func apply(t *testing.T, s *State, c Command) Result {
	t.Helper()
	r := s.Apply(c)
	return ok(r, r.Err)(t)
}

func TestOnlyAnAutomaticOutEndsWithABoot(t *testing.T) {
	s := cluster(t, 4)
	firstPG(t, s)
	autoOut := func(id rados.OSDID) Command { return Command{AutoOut: &AutoOut{id, s.Map().OSD(id).UpFrom}} }
	wantIn := func(want bool, when string) {
		t.Helper()
		if s = restarted(t, s); s.Map().OSD(0).In != want {
			t.Fatalf("%s, In is %v", when, !want)
		}
	}
	late := autoOut(0)
	apply(t, s, late)
	wantIn(true, "while it is up")
	ok(s.Boot(0, bootOf(0, 2)))(t)
	down(t, s, 0)
	apply(t, s, late)
	wantIn(true, "after a verdict on an earlier boot")
	apply(t, s, autoOut(0))
	wantIn(false, "after an automatic out")
	down(t, s, 1)
	refuses(t, s, rados.Guard, `pool "p" has no other place`, autoOut(1))
	ok(s.Boot(0, bootOf(0, 3)))(t)
	wantIn(true, "after it booted")

	down(t, s, 0)
	apply(t, s, autoOut(0))
	ok(s.SetIn(0, false))(t)
	ok(s.Boot(0, bootOf(0, 4)))(t)
	wantIn(false, "after an admin's out and a boot")
	ok(s.SetIn(0, true))(t)
	wantIn(true, "after an admin's in")
	refuses(t, s, rados.Invalid, "there is no osd.9", Command{Edit: &monproto.Edit{Mark: &monproto.Mark{OSDs: []rados.OSDID{9}}}})
}

func TestRebuildNeedsAPeeringQuorumOfOthers(t *testing.T) {
	s := cluster(t, 3)
	pg := firstPG(t, s)
	placed := serve(t, s, pg)
	a, b, c := placed[0], placed[1], placed[2]
	down(t, s, c)
	refuses(t, s, rados.Guard, "start "+NameOSDs(placed[2:]), rebuildOf(a))
	refuses(t, s, rados.Permission, "belongs to disk", Command{From: a, Rebuild: &monproto.Rebuild{Disk: rados.UUID{7}}})
	ok(s.Boot(c, bootOf(c, 2)))(t)

	// This PG has no record yet, but its attempt may count on a promise of a.
	other := s.Map().Pool(pg.Pool).PG(1)
	owner := s.Map().Primary(other)
	pending := pgrecord.Record{Ballot: begin(s, owner, other).Ballot, Primary: owner, Members: s.Map().Placement(other), W: 2}
	epoch := apply(t, s, rebuildOf(a)).Epoch
	s = restarted(t, s)
	if r, osd := s.Record(pg), s.Map().OSD(a); !slices.Equal(r.Members, placed[1:]) || r.W != 1 || r.Void != 0 ||
		osd.Up || !osd.In || osd.Floor != pending.Ballot || s.Map().Primary(pg) != b {
		t.Fatalf("after the rebuild: %+v, %+v", r, osd)
	}
	if code := activate(s, owner, other, pending); code != rados.Stale {
		t.Errorf("a ballot from before the rebuild: %v", code)
	}
	if again := apply(t, s, rebuildOf(a)).Epoch; again != epoch {
		t.Errorf("a repeat made epoch %d after %d", again, epoch)
	}
	refuses(t, s, rados.Guard, "shoal osd lost", rebuildOf(b))
	if ok(s.Boot(a, bootOf(a, 2)))(t); s.Map().Primary(pg) != b {
		t.Error("the empty OSD leads")
	}
}

func TestLostGivesUpNoMoreThanWasAccepted(t *testing.T) {
	s := cluster(t, 6)
	pg := firstPG(t, s)
	placed := serve(t, s, pg)
	lose := func(id rados.OSDID, writes, objects []rados.PGID) Command {
		return Command{MarkLost: &monproto.MarkLost{OSD: id, UpFrom: s.Map().OSD(id).UpFrom, Writes: writes, Objects: objects}}
	}
	one := []rados.PGID{pg}
	early := lose(placed[0], nil, nil)
	refuses(t, s, rados.Guard, "is up", early)
	ok(s.Boot(placed[0], bootOf(placed[0], 2)))(t)
	for _, id := range placed {
		down(t, s, id)
	}
	refuses(t, s, rados.Guard, "has been up since", early)

	unsure := lose(placed[0], nil, nil)
	refuses(t, s, rados.Guard, "more than the preview", unsure)
	unsure.MarkLost.Unsure = one
	apply(t, s, unsure)
	if r := s.Record(pg); len(r.Members) != 2 || r.W != 1 || r.Void != 0 || s.Map().OSD(placed[0]).In {
		t.Fatalf("after a loss that the others may make good: %+v", r)
	}
	refuses(t, s, rados.Guard, "more than the preview", lose(placed[1], nil, nil))
	apply(t, s, lose(placed[1], one, nil))
	first := s.Record(pg)
	if !slices.Equal(first.Members, placed[2:]) || first.W != 1 || first.Void <= first.Ballot || s.Map().OSD(placed[1]).Floor != first.Void {
		t.Fatalf("after a loss of writes: %+v", first)
	}
	refuses(t, s, rados.Guard, "more than the preview", lose(placed[2], one, nil))
	apply(t, s, lose(placed[2], nil, one))
	s = restarted(t, s)
	begun := begin(s, s.Map().Primary(pg), pg)
	void := begun.Record.Void
	if !sameRecord(begun.Record, pgrecord.Record{}) || void <= first.Void || begun.Ballot <= void {
		t.Fatalf("after the loss of the last member: %+v", begun)
	}
	if serve(t, s, pg); s.Record(pg).Void != void {
		t.Errorf("a new record dropped Void: %+v", s.Record(pg))
	}
}

func TestScrubRounds(t *testing.T) {
	s, start := cluster(t, 3), time.Unix(1e9, 0)
	week := s.Map().Settings.ScrubInterval
	pool := apply(t, s, Command{Now: start.UnixMilli(), CreatePool: &monproto.CreatePool{Name: "p", PGs: 2}}).Pool.Pool
	finish := func(index int, round uint64) {
		s.Scrubbed(Scrubbed{PGs: []PGScrubbed{{pool.PG(index), monproto.ScrubResult{Round: round}}}})
	}
	wantDue := func(after time.Duration, want int) []DueScrub {
		t.Helper()
		s = restarted(t, s)
		due := s.DueScrubs(start.Add(after))
		if len(due) != want {
			t.Fatalf("after %v, %v are due", after, due)
		}
		return due
	}
	wantDue(week-time.Second, 0)
	wantDue(-2*week, 1)
	scheduled := Command{Now: start.Add(week).UnixMilli(), DueScrub: &wantDue(week, 1)[0]}
	apply(t, s, scheduled)
	refuses(t, s, rados.Stale, "no longer due", scheduled)
	finish(0, 1)
	finish(1, 2) // Of a round that has not begun.
	wantDue(9*week, 0)
	finish(1, 1)
	wantDue(2*week-time.Second, 0)
	wantDue(2*week, 1)
	apply(t, s, Command{SetSetting: &monproto.SetSetting{Name: "scrub_interval", Value: "never"}})
	wantDue(9*week, 0)

	asked := Command{StartScrub: &monproto.StartScrub{Request: rados.UUID{1}, Pool: pool.ID}}
	if first, retry := apply(t, s, asked).Pool, apply(t, s, asked).Pool; first != retry || s.Map().Pools[0].ScrubRound != 2 {
		t.Errorf("a request and its retry gave %+v and %+v", first, retry)
	}
	finish(0, 2)
	finish(0, 1)
	if got := begin(s, s.Map().Primary(pool.PG(0)), pool.PG(0)).Scrubbed; got != 2 {
		t.Errorf("Begin says that round %d has finished", got)
	}
}

func TestDamageIsCountedPastTheBoundOnNames(t *testing.T) {
	s := cluster(t, 3)
	pool := ok(s.CreatePool(monproto.CreatePool{Name: "p", PGs: 128}))(t).Pool
	for round := range uint64(2) {
		ok(s.StartScrub(pool.ID))(t)
		var named, counted int
		for pg := range allPGs(s.Map()) {
			s.Scrubbed(Scrubbed{PGs: []PGScrubbed{{pg, monproto.ScrubResult{Round: round + 1, Damaged: 20, Damage: make([]monproto.Damage, 20)}}}})
			last := s.LastScrub(pg).Result
			named, counted = named+len(last.Damage), counted+int(last.Damaged)
		}
		if named != maxDamage || counted != 128*20 {
			t.Errorf("%d objects are named and %d counted", named, counted)
		}
	}
}

func TestSettingsInTheMap(t *testing.T) {
	s := cluster(t, 1)
	m := s.Map()
	apply(t, s, Command{SetSetting: &monproto.SetSetting{Name: "out_after", Value: "never"}})
	refuses(t, s, rados.Invalid, "out_after", Command{SetSetting: &monproto.SetSetting{Name: "out_afer", Value: "1m"}})
	if _, err := s.SetSettings(rados.Settings{ScrubLimit: -1}); !errors.Is(err, rados.Invalid) || !strings.Contains(err.Error(), "negative") {
		t.Errorf("a negative limit: %v", err)
	}
	down(t, s, 0)
	_, incs := s.Since(m.Epoch)
	for _, inc := range incs {
		m = ok(m.Apply(inc))(t)
	}
	want := rados.DefaultSettings()
	if want.OutAfter = 0; m.Settings != want {
		t.Errorf("a subscriber has %+v", m.Settings)
	}
}

func TestSnapshotOfAnotherFormatIsRefused(t *testing.T) {
	for version, text := range map[int]string{0: "names no format", snapshotVersion + 1: "run a newer shoal"} {
		_, err := Restore(ok(codec.Marshal(&snapshot{Version: version, Map: cluster(t, 0).Map()}))(t))
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("format %d: %v", version, err)
		}
	}
	type later struct {
		Version int
		Map     string
	}
	if _, err := Restore(ok(codec.Marshal(later{snapshotVersion + 1, "new"}))(t)); err == nil || !strings.Contains(err.Error(), "run a newer shoal") {
		t.Errorf("a later format with other fields: %v", err)
	}
}
