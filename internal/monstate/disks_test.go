package monstate

import (
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

func edit(e monproto.Edit) Command { return Command{Edit: &e} }

func markOut(ids ...rados.OSDID) Command { return edit(monproto.Edit{Mark: &monproto.Mark{OSDs: ids}}) }

func removal(ids ...rados.OSDID) Command {
	return edit(monproto.Edit{RemoveOSDs: &monproto.OSDs{IDs: ids}})
}

func maintenance(id rados.OSDID, on bool) Command {
	return edit(monproto.Edit{Maintenance: &monproto.Maintenance{Host: bootOf(id, 0).Host, On: on}})
}

// peer activates a PG with some members, under its present primary.
func peer(s *State, pg rados.PGID, members ...rados.OSDID) rados.Code {
	primary := s.Map().Primary(pg)
	return activate(s, primary, pg, pgrecord.Record{
		Ballot: begin(s, primary, pg).Ballot, Primary: primary, Members: members, W: s.Map().Pool(pg.Pool).WriteQuorum(len(members)),
	})
}

func peered(t *testing.T, s *State, pg rados.PGID, members ...rados.OSDID) {
	t.Helper()
	if code := peer(s, pg, members...); code != rados.OK {
		t.Fatalf("PG %v on %v: %v", pg, members, code)
	}
}

// onePG gives four OSDs with a PG that serves on a, b and c, and not on d.
func onePG(t *testing.T) (s *State, pg rados.PGID, a, b, c, d rados.OSDID) {
	s = cluster(t, 4)
	pool := ok(s.CreatePool(monproto.CreatePool{Name: "p", PGs: 1}))(t).Pool
	placed := serve(t, s, pool.PG(0))
	return s, pool.PG(0), placed[0], placed[1], placed[2], dropOSDs([]rados.OSDID{0, 1, 2, 3}, placed)[0]
}

// verdict wants a yes if reason is empty, and otherwise a no with that reason.
func verdict(t *testing.T, safety rados.Safety, reason string) {
	t.Helper()
	if safety.Safe != (reason == "") || !strings.Contains(safety.Reason, reason) {
		t.Errorf("got %+v, want the reason %q", safety, reason)
	}
}

func TestReplacementMovesOnlyTheOldCopiesAndOnlyOnce(t *testing.T) {
	const old, heir = 2, 7
	for _, dead := range []bool{false, true} {
		s := cluster(t, 7)
		ok(s.CreatePool(monproto.CreatePool{Name: "p", PGs: 128}))(t)
		ok(s.CreatePool(monproto.CreatePool{Name: "q", PGs: 32, Size: 2}))(t)
		for pg := range allPGs(s.Map()) {
			serve(t, s, pg)
		}
		before := s.Map()
		if len(before.Replacements) == 0 {
			t.Fatal("the balancer has made no exceptions to inherit")
		}
		inherited := func(when string) {
			t.Helper()
			for pg := range allPGs(before) {
				want := slices.Clone(before.Placement(pg))
				if i := slices.Index(want, old); i >= 0 {
					want[i] = heir
				}
				if got := s.Map().Placement(pg); !slices.Equal(distinctOSDs(got), distinctOSDs(want)) {
					t.Fatalf("%s, PG %v went from %v to %v", when, pg, before.Placement(pg), got)
				}
			}
		}
		if dead {
			down(t, s, old)
		}
		boot := bootOf(heir, 1)
		boot.Host, boot.Replaces = bootOf(old, 0).Host, new(rados.OSDID(old))
		ok(s.Boot(heir, boot))(t)
		inherited("once the new OSD has joined")
		apply(t, s, edit(monproto.Edit{Replace: &monproto.Replace{Old: old, New: heir}}))
		s.Balance(Balance{})
		inherited("after a repeat and the balancer")
		for pg := range allPGs(before) {
			members := s.Map().Placement(pg)
			if primary := s.Map().Primary(pg); primary == old {
				t.Fatalf("PG %v is led by the old OSD", pg)
			}
			peered(t, s, pg, members...)
		}
		apply(t, s, removal(old))
		s.Balance(Balance{})
		inherited("once the old OSD is removed")
	}
}

// filled gives seven OSDs that serve a balanced pool with data.
func filled(t *testing.T) *State {
	s := cluster(t, 7)
	pool := ok(s.CreatePool(monproto.CreatePool{Name: "p", PGs: 128}))(t).Pool
	s.Balance(Balance{Sizes: []PoolSize{{pool.ID, 1 << 30}}})
	repeer(t, s, unsettled(s))
	return s
}

// arrivals counts, by OSD, the copies that one map places and an earlier one does not.
func arrivals(before, after *clustermap.Map) map[rados.OSDID]int {
	copies := map[rados.OSDID]int{}
	for pg := range allPGs(after) {
		for _, id := range dropOSDs(after.Placement(pg), before.Placement(pg)) {
			copies[id]++
		}
	}
	return copies
}

func TestReplacementIsBalancedInItsOwnEpoch(t *testing.T) {
	const old, heir = 2, 7
	join := func(size int64) Command {
		boot := bootOf(heir, 1)
		boot.Host, boot.Replaces, boot.Size = bootOf(old, 0).Host, new(rados.OSDID(old)), size
		return Command{From: heir, Boot: &boot}
	}
	for name, c := range map[string]struct {
		first     Command
		replace   Command
		weight    placement.Weight
		pgs       int // The heir's share, rounded down.
		onlyToIt  bool
		exactlyAs bool
	}{
		"a larger disk":  {replace: join(4 << 30), weight: 1024, pgs: 54, onlyToIt: true, exactlyAs: true},
		"a smaller disk": {replace: join(256 << 20), weight: 256, pgs: 15},
		"a smaller disk for one that counts double": {
			first: edit(monproto.Edit{SetWeight: &monproto.SetWeight{OSD: old, Weight: 2048}}), replace: join(512 << 20), weight: 1024, pgs: 54,
		},
		"the old one is out": {first: markOut(old), replace: join(1 << 30), weight: 1024, pgs: 54, onlyToIt: true, exactlyAs: true},
		"a smaller disk that has joined": {
			first:   Command{From: heir, Boot: &monproto.Boot{Disk: rados.UUID{7}, Addr: "127.0.0.1:7", Host: "host7", Size: 512 << 20}},
			replace: edit(monproto.Edit{Replace: &monproto.Replace{Old: old, New: heir}}), weight: 512, pgs: 29,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := filled(t)
			original := s.Map()
			if c.first != (Command{}) {
				apply(t, s, c.first)
				repeer(t, s, unsettled(s))
			}
			s = restarted(t, s)
			before := s.Map()
			apply(t, s, c.replace)
			after, pgs := s.Map(), 0
			for pg := range allPGs(after) {
				if slices.Contains(after.Placement(pg), heir) {
					pgs++
				}
			}
			if device, _ := after.Topology.Device(heir); device.Weight != c.weight || pgs < c.pgs-2 || pgs > c.pgs+3 {
				t.Errorf("it has weight %d and %d PGs, want %d and about %d", device.Weight, pgs, c.weight, c.pgs)
			}
			if got := arrivals(before, after); c.onlyToIt && len(got) != 1 {
				t.Errorf("copies move to %v", got)
			}
			if got := arrivals(original, after); c.exactlyAs && len(got) != 1 {
				t.Errorf("beside the first placement, copies have gone to %v", got)
			}
			s.Balance(s.balance.Known)
			if got := arrivals(after, s.Map()); len(got) > 0 {
				t.Errorf("the balancer then moves copies to %v, which no preview shows", got)
			}
		})
	}
}

func TestBadReplacements(t *testing.T) {
	s := cluster(t, 6)
	firstPG(t, s)
	replace := func(old, heir rados.OSDID) Command {
		return edit(monproto.Edit{Replace: &monproto.Replace{Old: old, New: heir}})
	}
	down(t, s, 5)
	refuses(t, s, rados.Invalid, "itself", replace(1, 1))
	refuses(t, s, rados.Invalid, "no osd.9", replace(1, 9))
	refuses(t, s, rados.Guard, "osd.5 is down", replace(1, 5))
	apply(t, s, replace(5, 4))
	refuses(t, s, rados.Guard, "to osd.4 already", replace(5, 3))
	boot := bootOf(6, 1)
	boot.Replaces = new(rados.OSDID(5))
	refuses(t, s, rados.Invalid, "take `replaces` out", Command{From: 6, Boot: &boot})
}

func TestSafeToDestroyOnlyOnceEveryCopyIsMadeAgain(t *testing.T) {
	s, pg, a, b, c, d := onePG(t)
	judge := func(reason string) {
		t.Helper()
		s = restarted(t, s)
		verdict(t, ok(s.SafeToDestroy([]rados.OSDID{c}))(t), reason)
		if reason != "" {
			refuses(t, s, rados.Guard, reason, removal(c))
		}
	}
	judge("placement still uses")
	apply(t, s, markOut(c))
	judge("still count on a copy")
	peered(t, s, pg, a, b)
	judge("have not been made again")
	peered(t, s, pg, a, b, d)
	judge("")
	if code := peer(s, pg, a, b, c, d); code != rados.Stale {
		t.Errorf("making it a member again gave %q", code)
	}
	apply(t, s, removal(c))
	apply(t, s, removal(c))
	if _, listed := s.Map().Topology.Device(c); listed || s.Map().OSD(c) != nil {
		t.Error("the OSD is still in the map")
	}
	refuses(t, restarted(t, s), rados.Removed, "was removed", Command{From: c, Boot: new(bootOf(c, 2))})
}

func TestOKToStop(t *testing.T) {
	s, pg, a, b, c, d := onePG(t)
	silent := rados.NoOSD
	judge := func(reason string, ids ...rados.OSDID) {
		t.Helper()
		verdict(t, ok(s.OKToStop(ids, func(id rados.OSDID) bool { return id != silent }))(t), reason)
	}
	judge("", a)
	judge("", b, d)
	judge("1 of the 2 copies", a, b)
	silent = c
	judge("first bring back "+NameOSDs([]rados.OSDID{c}), a)
	silent = rados.NoOSD

	begin(s, a, pg)
	judge("about to change", b)
	down(t, s, c)
	peered(t, s, pg, a, b)
	judge("first bring back "+NameOSDs([]rados.OSDID{c}), b)
	judge("", c)
	ok(s.Boot(c, bootOf(c, 2)))(t)
	judge("would stop serving", b) // Being up does not make c a member.
	peered(t, s, pg, a, b, c)
	judge("", b)
}

func TestMaintenanceYieldsPrimariesAndStopsAutoOut(t *testing.T) {
	s, pg, a, b, _, _ := onePG(t)
	placed := slices.Clone(s.Map().Placement(pg))
	apply(t, s, maintenance(a, true))
	if m := s.Map(); m.Primary(pg) == a || !slices.Equal(distinctOSDs(m.Placement(pg)), distinctOSDs(placed)) {
		t.Fatalf("in maintenance of osd.%d, osd.%d leads the PG on %v", a, m.Primary(pg), m.Placement(pg))
	}
	refuses(t, s, rados.Guard, "would stop serving", maintenance(b, true))

	newcomer := bootOf(4, 1)
	newcomer.Host = bootOf(a, 0).Host
	ok(s.Boot(4, newcomer))(t)
	if !s.Map().OSD(4).Maintenance {
		t.Error("a disk that joins the host is not in maintenance")
	}
	down(t, s, a)
	s = restarted(t, s)
	autoOut := Command{AutoOut: &AutoOut{a, s.Map().OSD(a).UpFrom}}
	if apply(t, s, autoOut); !s.Map().OSD(a).In {
		t.Fatal("it was marked out during maintenance")
	}
	apply(t, s, maintenance(a, false))
	if apply(t, s, autoOut); s.Map().OSD(a).In {
		t.Error("it is not marked out after maintenance")
	}
}

func TestMaintenanceEndsOnAHostThatWasEmptied(t *testing.T) {
	s := cluster(t, 2)
	for _, c := range []Command{maintenance(1, true), markOut(1), removal(1), maintenance(1, false)} {
		apply(t, s, c)
	}
	refuses(t, s, rados.Invalid, "has no OSDs", maintenance(1, true))
	refuses(t, s, rados.Invalid, "no host", maintenance(9, false))
}

func TestNoEditTakesPlacesThatAPoolNeeds(t *testing.T) {
	s := cluster(t, 3)
	serve(t, s, firstPG(t, s))
	for _, c := range []Command{
		markOut(0),
		edit(monproto.Edit{SetWeight: &monproto.SetWeight{OSD: 0}}),
		edit(monproto.Edit{Move: &monproto.Link{Item: "osd.0", Parent: "host1"}}),
		edit(monproto.Edit{Replace: &monproto.Replace{Old: 0, New: 1}}),
	} {
		refuses(t, s, rados.Invalid, `needs 3 hosts under "default" and finds 2`, c)
	}
	refuses(t, s, rados.Guard, `pool "p" uses rule`, edit(monproto.Edit{RemoveRule: new("replicated_rule")}))
	refuses(t, s, rados.Stale, "changed meanwhile", edit(monproto.Edit{Patch: &monproto.Patch{Base: "0"}}))

	// A pool that is short already holds up only what makes that worse.
	ok(s.SetIn(2, false))(t)
	apply(t, s, edit(monproto.Edit{SetWeight: &monproto.SetWeight{OSD: 0, Weight: 5}}))
	refuses(t, s, rados.Invalid, "finds 1", markOut(0))
	refuses(t, s, rados.Guard, "nowhere to go", edit(monproto.Edit{Mark: &monproto.Mark{OSDs: []rados.OSDID{2}, Drain: true}}))
}
