package monstate

import (
	"bytes"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

func setPool(id rados.PoolID, req monproto.SetPool, use Use) Command {
	req.Pool = id
	return Command{SetPool: &SetPool{SetPool: req, Use: use}}
}

// applied runs a command that must succeed, and returns the first pool and the notes.
func applied(t *testing.T, s *State, c Command) (clustermap.Pool, string) {
	t.Helper()
	r := s.Apply(c)
	if r.Err != nil {
		t.Fatal(r.Err)
	}
	return s.Map().Pools[0], strings.Join(r.Notes, "\n")
}

func TestMinSizeFollowsOnlyOnceTheCopiesExist(t *testing.T) {
	s := cluster(t, 5)
	p := ok(s.CreatePool(monproto.CreatePool{Name: "p", Size: 1, PGs: 1}))(t).Pool
	serve(t, s, p.PG(0))
	applied(t, s, setPool(p.ID, monproto.SetPool{Size: new(3)}, Use{}))
	applied(t, s, setPool(p.ID, monproto.SetPool{Size: new(5)}, Use{}))
	raise := Command{RaiseMinSize: &RaiseMinSize{p.ID}}
	if p, _ := applied(t, s, raise); p.MinSize != 1 || p.NextMinSize != 3 {
		t.Fatalf("with one copy, the pool is %+v", p)
	}
	serve(t, s, p.PG(0))
	if p, _ := applied(t, s, raise); p.MinSize != 3 || p.NextMinSize != 0 {
		t.Fatalf("with five copies, the pool is %+v", p)
	}

	applied(t, s, setPool(p.ID, monproto.SetPool{MinSize: new(4)}, Use{}))
	refuses(t, s, rados.Invalid, "lower that first", setPool(p.ID, monproto.SetPool{Size: new(3)}, Use{}))
	down(t, s, 0)
	if _, notes := applied(t, s, setPool(p.ID, monproto.SetPool{MinSize: new(5)}, Use{})); !strings.Contains(notes, "will not serve before 5 copies are up") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestRepeatedSetPoolUndoesNothing(t *testing.T) {
	s := cluster(t, 3)
	id := firstPG(t, s).Pool
	first := setPool(id, monproto.SetPool{Request: rados.UUID{1}, Name: new("a")}, Use{})
	applied(t, s, first)
	applied(t, s, setPool(id, monproto.SetPool{Request: rados.UUID{2}, Name: new("b")}, Use{}))
	if p, _ := applied(t, s, first); p.Name != "b" {
		t.Errorf("the pool is named %s", p.Name)
	}
	refuses(t, s, rados.Invalid, "could not be placed", setPool(id, monproto.SetPool{Size: new(4)}, Use{}))
	refuses(t, s, rados.TooLarge, "each OSD would hold", setPool(id, monproto.SetPool{PGs: new(1 << 15)}, Use{}))
	refuses(t, s, rados.NoPool, "no longer exists", setPool(id+1, monproto.SetPool{Size: new(2)}, Use{}))
}

func TestQuotaFlags(t *testing.T) {
	s := cluster(t, 3)
	id := firstPG(t, s).Pool
	set := func(quota int64, use Use) Command { return setPool(id, monproto.SetPool{MaxBytes: &quota}, use) }
	count := func(quota int64, use Use) Command {
		return Command{Counted: &Counted{Pool: id, MaxBytes: quota, Use: use}}
	}
	for _, step := range []struct {
		what    string
		command Command
		full    bool
	}{
		{"a quota below a partial count", set(100, Use{Bytes: 100}), true},
		{"a lower partial count", count(100, Use{}), true},
		{"a higher quota with a partial count", set(200, Use{Bytes: 100}), true},
		{"a count from before that quota", count(100, Use{Complete: true}), true},
		{"a complete count", count(200, Use{Bytes: 199, Complete: true}), false},
		{"a partial count at the quota", count(200, Use{Bytes: 200}), true},
		{"lifting it without a count", set(0, Use{}), false},
	} {
		if p, _ := applied(t, s, step.command); p.BytesFull != step.full || p.ObjectsFull {
			t.Fatalf("after %s, the pool is %+v", step.what, p)
		}
	}
}

func TestOutlookAndCloneLeaveTheStateAlone(t *testing.T) {
	s := cluster(t, 5)
	id := ok(s.CreatePool(monproto.CreatePool{Name: "p", PGs: 8}))(t).Pool.ID
	s.Balance(Balance{Sizes: []PoolSize{{id, 1 << 30}}})
	repeer(t, s, unsettled(s))
	split := setPool(id, monproto.SetPool{PGs: new(128)}, Use{})
	before, scratch := ok(s.Snapshot())(t), ok(s.Clone())(t)
	applied(t, scratch, split)
	outlook := ok(scratch.Outlook())(t)
	other := ok(s.Clone())(t)
	down(t, other, 0)
	repeer(t, other, unsettled(other))
	for nonce := range uint64(2 * keptBoots) {
		ok(other.Boot(0, bootOf(0, 2+nonce)))(t)
	}
	apply(t, other, markOut(1))
	ok(other.CreatePool(monproto.CreatePool{Name: "q"}))(t)
	if !bytes.Equal(before, ok(s.Snapshot())(t)) {
		t.Fatal("a change of the clone reached the state")
	}
	p, _ := applied(t, s, split)
	if !bytes.Equal(ok(scratch.Snapshot())(t), ok(s.Snapshot())(t)) {
		t.Fatal("one command did different things to the state and its clone")
	}
	p, _ = applied(t, s, Command{Reshape: &Reshape{Pool: id, PGBits: p.PGBits}})
	for i := range 128 {
		if got, want := outlook.Placement(p.PG(i)), s.Map().Placement(p.PG(i)); len(want) != 3 || !sameSet(got, want) {
			t.Fatalf("PG %d was foreseen on %v, and is on %v", i, got, want)
		}
	}
}
