package monstate

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// fataler is what testing.T, testing.F and rapid.T share.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func ok[T any](v T, err error) func(fataler) T {
	return func(t fataler) T {
		t.Helper()
		if err != nil {
			t.Fatalf("unexpected error: %v", err)
		}
		return v
	}
}

func bootOf(id rados.OSDID, nonce uint64) monproto.Boot {
	return monproto.Boot{
		Disk: rados.UUID{1, byte(id)}, Nonce: nonce, Addr: fmt.Sprintf("127.0.0.1:%d", 7000+id),
		Host: fmt.Sprintf("host%d", id), Class: "ssd", Size: 1 << 30,
	}
}

func cluster(t fataler, osds int) *State {
	s := New(rados.UUID{9}, rados.WireSecure, []clustermap.Mon{{ID: 0, Addr: "127.0.0.1:6000"}})
	for id := range rados.OSDID(osds) {
		ok(s.Boot(id, bootOf(id, 1)))(t)
	}
	return s
}

func firstPG(t fataler, s *State) rados.PGID {
	pool := ok(s.CreatePool(monproto.CreatePool{Name: "p"}))(t).Pool
	return pool.PG(0)
}

func down(t fataler, s *State, id rados.OSDID) {
	ok(s.Down(monproto.Down{OSD: id, UpFrom: s.Map().OSD(id).UpFrom}))(t)
}

func begin(s *State, from rados.OSDID, pg rados.PGID) monproto.Begun {
	return s.Begin(from, monproto.Begin{PGs: []rados.PGID{pg}}).PGs[0]
}

func activate(s *State, from rados.OSDID, pg rados.PGID, r pgrecord.Record) rados.Code {
	return s.Activate(from, monproto.Activate{PGs: []monproto.Proposal{{PG: pg, Record: r}}}).Codes[0]
}

// refuses checks that change fails with code and text, and leaves s as it was.
func refuses(t *testing.T, s *State, code rados.Code, text string, c Command) {
	t.Helper()
	before := ok(s.Snapshot())(t)
	if err := s.Apply(c).Err; !errors.Is(err, code) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q with %q", err, code, text)
	}
	if !bytes.Equal(before, ok(s.Snapshot())(t)) {
		t.Errorf("the command that failed with %q changed the state", text)
	}
}

func TestBootAndDown(t *testing.T) {
	s := cluster(t, 1)
	first := s.Map().OSD(0).UpFrom
	second := ok(s.Boot(0, bootOf(0, 2)))(t)
	if second != first+1 || s.Map().OSD(0).UpFrom != second {
		t.Fatalf("a new nonce gave UpFrom %d after %d", second, first)
	}
	if got := ok(s.Boot(0, bootOf(0, 1)))(t); got != first {
		t.Errorf("a late copy of the first boot gave %d, want %d", got, first)
	}
	ok(s.Down(monproto.Down{OSD: 0, UpFrom: first}))(t)
	if m := s.Map(); m.Epoch != second || !m.Up(0) {
		t.Fatal("messages about the first boot changed the second")
	}
	ok(s.Down(monproto.Down{OSD: 0, UpFrom: second, Reason: "a\x1b[2J\n" + strings.Repeat("é", 999)}))(t)
	ok(s.Boot(0, bootOf(0, 2)))(t)
	if osd := s.Map().OSD(0); osd.Up || osd.Reason != "a [2J "+strings.Repeat("é", maxText-6) {
		t.Errorf("after Down and a repeated Boot: %+v", osd)
	}
	refuses(t, s, rados.Invalid, "no osd.7", Command{Down: &monproto.Down{OSD: 7}})
}

func TestBadBoots(t *testing.T) {
	s := cluster(t, 1)
	for text, spoil := range map[string]func(*monproto.Boot){
		"no disk":         func(b *monproto.Boot) { b.Disk = rados.UUID{} },
		"size of -1":      func(b *monproto.Boot) { b.Size = -1 },
		"HOST:PORT":       func(b *monproto.Boot) { b.Addr = "a\nb:1" },
		"nobody can dial": func(b *monproto.Boot) { b.Addr = "0.0.0.0:7000" },
		"cannot join":     func(b *monproto.Boot) { b.Host = "a\nb" },
	} {
		b := bootOf(1, 1)
		spoil(&b)
		refuses(t, s, rados.Invalid, text, Command{From: 1, Boot: &b})
	}
	refuses(t, s, rados.Permission, "new OSD", Command{From: 0, Boot: new(bootOf(1, 1))})
	refuses(t, s, rados.Unsupported, "does not know", Command{})
}

func TestCreatePool(t *testing.T) {
	s := cluster(t, 3)
	req := monproto.CreatePool{Request: rados.UUID{1}, Name: "p"}
	first := ok(s.CreatePool(req))(t)
	if p := first.Pool; p.ID != 1 || p.Size != 3 || p.MinSize != 2 || p.PGs() != 32 || p.Ack != rados.AckQuorum {
		t.Errorf("the defaults gave %+v", p)
	}
	if again := ok(s.CreatePool(req))(t); again != first {
		t.Errorf("a retry gave %+v, want %+v", again, first)
	}
	for _, c := range []struct {
		req  monproto.CreatePool
		code rados.Code
		text string
	}{
		{monproto.CreatePool{Name: "p"}, rados.Exists, `"p" already exists`},
		{monproto.CreatePool{Name: "a/b"}, rados.Invalid, "name"},
		{monproto.CreatePool{Name: "q", Size: -1}, rados.Invalid, "size -1"},
		{monproto.CreatePool{Name: "q", Size: 4}, rados.Invalid, "4"},
		{monproto.CreatePool{Name: "q", MinSize: 4}, rados.Invalid, "min size 4"},
		{monproto.CreatePool{Name: "q", PGs: 100}, rados.Invalid, "use 64 or 128"},
		{monproto.CreatePool{Name: "q", PGs: -8}, rados.Invalid, "-8 PGs"},
		{monproto.CreatePool{Name: "q", PGs: 1 << 14}, rados.TooLarge, "each OSD"},
		{monproto.CreatePool{Name: "q", Ack: "most"}, rados.Invalid, `"most"`},
		{monproto.CreatePool{Name: "q", Rule: "nope"}, rados.Invalid, `"nope"`},
	} {
		refuses(t, s, c.code, c.text, Command{CreatePool: &c.req})
	}
	refuses(t, cluster(t, 0), rados.Invalid, "OSD", Command{CreatePool: &req})
	if p := ok(cluster(t, 48).CreatePool(req))(t).Pool; p.PGs() != 512 {
		t.Errorf("48 OSDs got %d PGs, want 512", p.PGs())
	}
}

func TestRemovePool(t *testing.T) {
	s := cluster(t, 3)
	pg := firstPG(t, s)
	down(t, s, 0)
	req := monproto.RemovePool{Request: rados.UUID{2}, Pool: pg.Pool}
	if first, again := ok(s.RemovePool(req))(t), ok(s.RemovePool(req))(t); first != again {
		t.Errorf("a retry gave epoch %d, want %d", again, first)
	}
	if n := len(s.Map().StandIns) + len(s.pgs); n != 0 {
		t.Errorf("%d stand-ins and record tables outlive their pool", n)
	}
	refuses(t, s, rados.NoPool, "no pool", Command{RemovePool: &monproto.RemovePool{Pool: pg.Pool}})
	if code := begin(s, 1, pg).Code; code != rados.NoPool {
		t.Errorf("Begin in a removed pool: %v", code)
	}
	if next := firstPG(t, s); next.Pool == pg.Pool {
		t.Error("a pool's id was reused")
	}
}

func TestBeginAndActivate(t *testing.T) {
	s := cluster(t, 3)
	pg := firstPG(t, s)
	osds := slices.Clone(s.Map().Placement(pg))
	a, b, c := osds[0], osds[1], osds[2]
	for _, other := range []rados.PGID{{Pool: pg.Pool, Bits: 4}, {Pool: pg.Pool, Bits: 200}, {Pool: pg.Pool, Start: 1, Bits: pg.Bits}} {
		if code := begin(s, a, other).Code; code != rados.Misdirected {
			t.Errorf("Begin of %+v: %v", other, code)
		}
	}
	if code := begin(s, b, pg).Code; code != rados.Misdirected {
		t.Errorf("Begin by a replica: %v", code)
	}
	old, latest := begin(s, a, pg).Ballot, begin(s, a, pg).Ballot
	record := func(ballot rados.Ballot, w int, members ...rados.OSDID) pgrecord.Record {
		return pgrecord.Record{Ballot: ballot, Primary: a, Members: members, W: w}
	}
	for _, step := range []struct {
		what string
		from rados.OSDID
		r    pgrecord.Record
		want rados.Code
	}{
		{"barred ballot", a, record(old, 2, a, b, c), rados.Stale},
		{"future ballot", a, record(latest+1, 2, a, b, c), rados.Stale},
		{"no ballot", a, pgrecord.Record{Primary: a}, rados.Invalid},
		{"another's ballot", b, pgrecord.Record{Ballot: latest, Primary: b, Members: osds, W: 2}, rados.Stale},
		{"in another's name", b, record(latest, 2, a, b, c), rados.Invalid},
		{"too few", a, record(latest, 2, a), rados.Invalid},
		{"twice the same", a, record(latest, 2, a, b, b), rados.Invalid},
		{"unknown member", a, record(latest, 2, a, b, 9), rados.Invalid},
		{"no primary", a, record(latest, 2, b, c), rados.Invalid},
		{"wrong W", a, record(latest, 3, a, b, c), rados.Invalid},
		{"good", a, record(latest, 2, a, b, c), rados.OK},
		{"repeat", a, record(latest, 2, a, b, c), rados.OK},
		{"second record", a, record(latest, 2, a, b), rados.Invalid},
	} {
		if got := activate(s, step.from, pg, step.r); got != step.want {
			t.Errorf("%s: got %q, want %q", step.what, got, step.want)
		}
	}
	if got := begin(s, a, pg).Record; !sameRecord(got, record(latest, 2, a, b, c)) {
		t.Errorf("Begin returned %+v", got)
	}
}

func TestPrimaryReturnsOnlyAsMember(t *testing.T) {
	s := cluster(t, 3)
	pg := firstPG(t, s)
	osds := slices.Clone(s.Map().Placement(pg))
	a, b, c := osds[0], osds[1], osds[2]
	step := func(what string, want rados.OSDID, epochs rados.Epoch, change func()) {
		t.Helper()
		before := s.Map().Epoch
		change()
		if m := s.Map(); m.Primary(pg) != want || m.Epoch != before+epochs {
			t.Fatalf("%s: primary %d after %d epochs, want %d after %d", what, m.Primary(pg), m.Epoch-before, want, epochs)
		}
	}
	peer := func(members ...rados.OSDID) func() {
		return func() {
			if code := activate(s, b, pg, pgrecord.Record{Ballot: begin(s, b, pg).Ballot, Primary: b, Members: members, W: 2}); code != rados.OK {
				t.Fatal(code)
			}
		}
	}
	step("the first goes down", b, 1, func() { down(t, s, a) })
	step("the others serve", b, 0, peer(b, c))
	step("it boots", b, 1, func() { ok(s.Boot(a, bootOf(a, 2)))(t) })
	step("every member is down", rados.NoOSD, 2, func() { down(t, s, b); down(t, s, c) })
	step("one returns", b, 1, func() { ok(s.Boot(b, bootOf(b, 2)))(t) })
	step("the first is a member again", a, 1, peer(b, a))
}

func TestFencesAreTrimmedBelowAFloor(t *testing.T) {
	s := cluster(t, 0)
	refuses(t, s, rados.Invalid, "session 0", Command{Fence: &monproto.Fence{}})
	epochs := map[rados.SessionID]rados.Epoch{}
	for i := range rados.SessionID(MaxFences + 10) {
		id := (i + 1) * 0x9e3779b97f4a7c15
		epochs[id] = ok(s.Fence(monproto.Fence{Session: id}))(t)
	}
	m := s.Map()
	if len(m.Fences) != MaxFences/2+10 {
		t.Errorf("%d fences are left", len(m.Fences))
	}
	for id, epoch := range epochs {
		if m.Fenced(id) != (epoch > m.FenceFloor) {
			t.Fatalf("the fence of epoch %d: listed is %t with floor %d", epoch, m.Fenced(id), m.FenceFloor)
		}
		if m.Fenced(id) && ok(s.Fence(monproto.Fence{Session: id}))(t) != epoch {
			t.Fatal("a repeated fence has another epoch")
		}
	}
	if whole, incs := s.Since(m.Epoch - keptIncrements); whole != nil || len(incs) != keptIncrements {
		t.Errorf("a subscriber within reach got %d increments", len(incs))
	}
	if whole, incs := s.Since(m.Epoch - keptIncrements - 1); whole != m || incs != nil {
		t.Error("a subscriber far behind did not get the whole map")
	}
}

// FuzzCommand applies what decodes, since one entry that panics would stop every monitor.
func FuzzCommand(f *testing.F) {
	s := cluster(f, 3)
	pg := firstPG(f, s)
	primary := s.Map().Primary(pg)
	record := pgrecord.Record{Ballot: begin(s, primary, pg).Ballot, Primary: primary, Members: []rados.OSDID{0, 1, 2}, W: 2}
	start := ok(s.Snapshot())(f)
	for _, c := range []Command{
		{From: 3, Boot: new(bootOf(3, 1))},
		{Down: &monproto.Down{OSD: 0, UpFrom: 2, Reason: "r"}},
		{From: primary, Begin: &monproto.Begin{PGs: []rados.PGID{pg}}},
		{From: primary, Activate: &monproto.Activate{PGs: []monproto.Proposal{{PG: pg, Record: record}}}},
		{CreatePool: &monproto.CreatePool{Name: "q", Size: 2, PGs: 4}},
		{RemovePool: &monproto.RemovePool{Pool: 1}},
		{Fence: &monproto.Fence{Session: 5}},
	} {
		f.Add(ok(codec.Marshal(&c))(f))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var c Command
		if codec.Unmarshal(data, &c) != nil {
			return
		}
		s := ok(Restore(start))(t)
		s.Apply(c)
		ok(Restore(ok(s.Snapshot())(t)))(t)
	})
}

func FuzzRestore(f *testing.F) {
	s := cluster(f, 3)
	ok(s.CreatePool(monproto.CreatePool{Name: "p", PGs: 2}))(f)
	f.Add(ok(s.Snapshot())(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, err := Restore(data); err == nil {
			ok(Restore(ok(s.Snapshot())(t)))(t)
		}
	})
}
