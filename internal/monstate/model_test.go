package monstate

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// attempt is a ballot that Begin gave out.
type attempt struct {
	pg     rados.PGID
	owner  rados.OSDID
	ballot rados.Ballot
}

// machine runs random commands, in the manner of rapid.StateMachineActions.
type machine struct {
	s        *State
	twin     *State          // Gets every command through the codec, and restarts from snapshots.
	follower *clustermap.Map // Kept up by Since.
	attempts []attempt
	latest   map[rados.PGID]rados.Ballot
	records  map[rados.PGID]pgrecord.Record
	wiped    []rados.OSDID // Called safe to destroy, and out ever since.
}

var anyOSD = rapid.Custom(func(t *rapid.T) rados.OSDID { return rados.OSDID(rapid.IntRange(0, 5).Draw(t, "osd")) })

func (x *machine) run(t *rapid.T, c Command) Result {
	before := x.s.Map()
	r := x.s.Apply(c)
	var decoded Command
	ok(0, codec.Unmarshal(ok(codec.Marshal(&c))(t), &decoded))(t)
	if twin := x.twin.Apply(decoded); fmt.Sprint(twin) != fmt.Sprint(r) {
		t.Fatalf("two monitors answered %v and %v", r, twin)
	}
	if n := x.s.Map().Epoch - before.Epoch; n > 1 || n == 1 && r.Err != nil {
		t.Fatalf("one command made %d epochs, with error %v", n, r.Err)
	}
	return r
}

func (x *machine) Boot(t *rapid.T) {
	id := anyOSD.Draw(t, "id")
	x.run(t, Command{From: id, Boot: new(bootOf(id, rapid.Uint64Range(1, 9).Draw(t, "nonce")))})
}

func (x *machine) Down(t *rapid.T) {
	osd := rapid.SampledFrom(x.s.Map().OSDs).Draw(t, "osd")
	x.run(t, Command{Down: &monproto.Down{OSD: osd.ID, UpFrom: osd.UpFrom}})
}

func (x *machine) CreatePool(t *rapid.T) {
	x.run(t, Command{CreatePool: &monproto.CreatePool{
		Request: rados.UUID{rapid.Byte().Draw(t, "request")},
		Name:    rapid.SampledFrom([]string{"a", "b"}).Draw(t, "name"),
		Size:    rapid.IntRange(1, 4).Draw(t, "size"),
		PGs:     rapid.IntRange(1, 2).Draw(t, "pgs"),
		Ack:     rapid.SampledFrom([]rados.AckMode{rados.AckAll, rados.AckQuorum}).Draw(t, "ack"),
	}})
}

func (x *machine) RemovePool(t *rapid.T) {
	x.run(t, Command{RemovePool: &monproto.RemovePool{Pool: rados.PoolID(rapid.IntRange(2, 9).Draw(t, "pool"))}})
}

func (x *machine) Fence(t *rapid.T) {
	x.run(t, Command{Fence: &monproto.Fence{Session: rados.SessionID(rapid.IntRange(0, 5).Draw(t, "session"))}})
}

func (x *machine) Snapshots(t *rapid.T) {
	pool, set := rados.PoolID(rapid.IntRange(1, 3).Draw(t, "pool")), clustermap.SnapSet(rapid.IntRange(0, 2).Draw(t, "set"))
	request := rados.UUID{2, rapid.Byte().Draw(t, "request")}
	if rapid.Bool().Draw(t, "create") {
		name := rapid.SampledFrom([]string{"", "", "a", "b"}).Draw(t, "name")
		x.run(t, Command{CreateSnapshot: &monproto.CreateSnapshot{Request: request, Pool: pool, Set: set, Name: name}})
	} else {
		id := rados.SnapID(rapid.IntRange(0, 3).Draw(t, "id"))
		x.run(t, Command{RemoveSnapshots: &monproto.RemoveSnapshots{Request: request, Pool: pool, Set: set, ID: id}})
	}
}

func (x *machine) Begin(t *rapid.T) {
	m := x.s.Map()
	pg := rapid.SampledFrom(slices.Collect(allPGs(m))).Draw(t, "pg")
	from := rapid.OneOf(rapid.Just(m.Primary(pg)), anyOSD).Draw(t, "from")
	got := x.run(t, Command{From: from, Begin: &monproto.Begin{PGs: []rados.PGID{pg}}}).Begin.PGs[0]
	if (got.Code == rados.OK) != (from != rados.NoOSD && from == m.Primary(pg)) {
		t.Fatalf("Begin by %d where %d leads: %v", from, m.Primary(pg), got.Code)
	}
	if got.Code != rados.OK {
		return
	}
	if n := len(x.attempts); n > 0 && got.Ballot <= x.attempts[n-1].ballot || !sameRecord(got.Record, x.records[pg]) {
		t.Fatalf("Begin gave %+v after %v, with record %+v", got, x.attempts, x.records[pg])
	}
	x.attempts, x.latest[pg] = append(x.attempts, attempt{pg, from, got.Ballot}), got.Ballot
}

func (x *machine) Activate(t *rapid.T) {
	if len(x.attempts) == 0 {
		t.Skip("nothing has begun")
	}
	a := x.attempts[len(x.attempts)-1-rapid.IntRange(0, len(x.attempts)-1).Draw(t, "age")]
	pool := x.s.Map().Pool(a.pg.Pool)
	if pool == nil {
		t.Skip("the pool is gone")
	}
	r := pgrecord.Record{Ballot: a.ballot, Primary: a.owner, Members: []rados.OSDID{a.owner}}
	for _, osd := range x.s.Map().OSDs {
		if osd.ID != a.owner && rapid.Bool().Draw(t, "member") {
			r.Members = append(r.Members, osd.ID)
		}
	}
	r.W = pool.WriteQuorum(len(r.Members))
	old := x.records[a.pg]
	// An OSD that is out may have been called safe to destroy, so it stays a member at most.
	enlistsOut := slices.ContainsFunc(r.Members, func(id rados.OSDID) bool {
		osd := x.s.Map().OSD(id)
		return (osd == nil || !osd.In) && !slices.Contains(old.Members, id)
	})
	want := sameRecord(old, r) || x.latest[a.pg] == a.ballot && old.Ballot < a.ballot && len(r.Members) >= pool.MinSize && !enlistsOut
	code := x.run(t, Command{From: a.owner, Activate: &monproto.Activate{PGs: []monproto.Proposal{{PG: a.pg, Record: r}}}}).Activate.Codes[0]
	if (code == rados.OK) != want {
		t.Fatalf("Activate of %+v over %+v, with ballot %d begun: %v", r, old, x.latest[a.pg], code)
	}
	if want {
		x.records[a.pg] = r
	}
}

func (x *machine) SetIn(t *rapid.T) {
	x.run(t, Command{Edit: &monproto.Edit{Mark: &monproto.Mark{OSDs: []rados.OSDID{anyOSD.Draw(t, "id")}, In: rapid.Bool().Draw(t, "in")}}})
}

func (x *machine) Retire(t *rapid.T) {
	id := anyOSD.Draw(t, "id")
	x.run(t, Command{Edit: new(rapid.SampledFrom([]monproto.Edit{
		{Mark: &monproto.Mark{OSDs: []rados.OSDID{id}, Drain: true}},
		{Replace: &monproto.Replace{Old: id, New: anyOSD.Draw(t, "heir")}},
		{RemoveOSDs: &monproto.OSDs{IDs: []rados.OSDID{id}}},
	}).Draw(t, "edit"))})
	if safety, err := x.s.SafeToDestroy([]rados.OSDID{id}); err == nil && safety.Safe {
		x.wiped = append(x.wiped, id)
	}
}

func (x *machine) AutoOut(t *rapid.T) {
	osd := rapid.SampledFrom(x.s.Map().OSDs).Draw(t, "osd")
	x.run(t, Command{AutoOut: &AutoOut{osd.ID, osd.UpFrom}})
}

func (x *machine) Scrub(t *rapid.T) {
	pg := rapid.SampledFrom(slices.Collect(allPGs(x.s.Map()))).Draw(t, "pg")
	x.run(t, Command{Now: 1, StartScrub: &monproto.StartScrub{Pool: pg.Pool}})
	x.run(t, Command{Now: 2, Scrubbed: &Scrubbed{PGs: []PGScrubbed{{pg, monproto.ScrubResult{Round: rapid.Uint64Range(0, 3).Draw(t, "round")}}}}})
}

// Expel accepts no loss, so every record must keep the size of its peering quorum.
func (x *machine) Expel(t *rapid.T) {
	osd := rapid.SampledFrom(x.s.Map().OSDs).Draw(t, "osd")
	lost := Command{MarkLost: &monproto.MarkLost{OSD: osd.ID, UpFrom: osd.UpFrom}}
	if x.run(t, rapid.SampledFrom([]Command{lost, rebuildOf(osd.ID)}).Draw(t, "command")).Err != nil {
		return
	}
	clear(x.latest)
	for pg, r := range x.records {
		if i := slices.Index(r.Members, osd.ID); i >= 0 && x.s.Map().HasPG(pg) {
			if r.Members, r.W = slices.Delete(r.Members, i, i+1), r.W-1; r.W == 0 {
				t.Fatalf("PG %s gave up writes", pg)
			}
			x.records[pg] = r
		}
	}
}

func (x *machine) Restart(t *rapid.T) { x.twin = ok(Restore(ok(x.twin.Snapshot())(t)))(t) }

func (x *machine) Follow(t *rapid.T) {
	whole, incs := rapid.SampledFrom([]*State{x.s, x.twin}).Draw(t, "source").Since(x.follower.Epoch)
	var u monproto.Update
	ok(0, codec.Unmarshal(ok(codec.Marshal(&monproto.Update{Map: whole, Increments: incs}))(t), &u))(t)
	if u.Map != nil {
		x.follower = u.Map
	}
	for _, inc := range u.Increments {
		x.follower = ok(x.follower.Apply(inc))(t)
	}
	if !bytes.Equal(ok(codec.Marshal(x.follower))(t), ok(codec.Marshal(x.s.Map()))(t)) {
		t.Fatalf("a subscriber has %+v, the monitor %+v", x.follower, x.s.Map())
	}
}

func (x *machine) Check(t *rapid.T) {
	if !bytes.Equal(ok(x.s.Snapshot())(t), ok(x.twin.Snapshot())(t)) {
		t.Fatalf("two monitors differ after the same commands")
	}
	m := x.s.Map()
	ok(0, m.Validate())(t)
	x.wiped = slices.DeleteFunc(x.wiped, func(id rados.OSDID) bool { return m.OSD(id) != nil && m.OSD(id).In })
	for pg := range allPGs(m) {
		record := x.records[pg]
		if overlap(record.Members, x.wiped) {
			t.Fatalf("PG %s counts on %v, though %v were safe to destroy", pg, record.Members, x.wiped)
		}
		if !sameRecord(x.s.Record(pg), record) {
			t.Fatalf("PG %s has record %+v, want %+v", pg, x.s.Record(pg), record)
		}
		able := slices.DeleteFunc(slices.Concat(m.Placement(pg), record.Members), func(id rados.OSDID) bool {
			return !m.Up(id) || record.Ballot != 0 && !slices.Contains(record.Members, id)
		})
		if want := append(able, rados.NoOSD)[0]; m.Primary(pg) != want {
			t.Fatalf("PG %s is led by %d, want %d", pg, m.Primary(pg), want)
		}
	}
	for _, si := range m.StandIns {
		if si.Primary == m.ComputedPrimary(si.PG) {
			t.Fatalf("PG %s has a stand-in that it does not need", si.PG)
		}
	}
}

func TestAgainstModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x := &machine{s: cluster(t, 3), latest: map[rados.PGID]rados.Ballot{}, records: map[rados.PGID]pgrecord.Record{}}
		ok(x.s.CreatePool(monproto.CreatePool{Name: "kept", PGs: 2}))(t)
		x.twin, x.follower = ok(Restore(ok(x.s.Snapshot())(t)))(t), x.s.Map()
		t.Repeat(rapid.StateMachineActions(x))
	})
}
