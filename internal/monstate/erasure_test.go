package monstate

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

var fourTwo = rados.Erasure{Data: 4, Parity: 2}

// propose peers a PG on members that hold these shards.
func propose(s *State, pg rados.PGID, members []rados.OSDID, shards ...int) rados.Code {
	primary := s.Map().Primary(pg)
	r := pgrecord.Record{Ballot: begin(s, primary, pg).Ballot, Primary: primary, Members: members, W: len(members), Data: 4}
	for _, shard := range shards {
		r.Seats = append(r.Seats, pgrecord.SeatOf(shard))
	}
	return activate(s, primary, pg, r)
}

func seat(t *testing.T, s *State, pg rados.PGID, members []rados.OSDID, shards ...int) {
	t.Helper()
	if code := propose(s, pg, members, shards...); code != rados.OK {
		t.Fatalf("PG %v with shards %v on %v: %v", pg, shards, members, code)
	}
}

// codedPG gives seven OSDs with a PG of 4+2. The first six hold shards 0 to 5.
func codedPG(t *testing.T) (s *State, pg rados.PGID, osds []rados.OSDID) {
	s = cluster(t, 7)
	pg = rados.PGID{Pool: ok(s.CreatePool(monproto.CreatePool{Name: "p", PGs: 1, Erasure: fourTwo}))(t).Pool.ID}
	placed := s.Map().Placement(pg)
	seat(t, s, pg, placed, 0, 1, 2, 3, 4, 5)
	return s, pg, slices.Concat(placed, dropOSDs([]rados.OSDID{0, 1, 2, 3, 4, 5, 6}, placed))
}

func TestCreateCodedPool(t *testing.T) {
	s := cluster(t, 6)
	logs(t, s, Command{CreatePool: &monproto.CreatePool{Name: "p", Erasure: fourTwo}}, "pool_created: pool p was created, with erasure code 4+2 and 32 PGs")
	if p := restarted(t, s).Map().Pools[0]; p.Size != 6 || p.MinSize != 5 || p.Ack != rados.AckAll || p.Erasure.Unit != stripeUnit {
		t.Errorf("the defaults gave %+v", p)
	}
	for text, req := range map[string]monproto.CreatePool{
		"4+0 is not a code":   {Erasure: rados.Erasure{Data: 4}},
		"0+2 is not a code":   {Erasure: rados.Erasure{Parity: 2}},
		"-4+2 is not a code":  {Erasure: rados.Erasure{Data: -4, Parity: 2}},
		"at most 32":          {Erasure: rados.Erasure{Data: 1 << 30, Parity: 1 << 30}},
		"its number of shard": {Erasure: fourTwo, Size: 3},
		"between 4 and 6":     {Erasure: fourTwo, MinSize: 3},
		"ack mode":            {Erasure: fourTwo, Ack: rados.AckQuorum},
		"such as 4+2":         {Erasure: rados.Erasure{Data: 8, Parity: 3}},
	} {
		req.Name = "q"
		refuses(t, s, rados.Invalid, text, Command{CreatePool: &req})
	}
	refuses(t, s, rados.Invalid, "places for 5 of the 6 shards", markOut(0))
}

func TestSetCodedPool(t *testing.T) {
	s, pg, osds := codedPG(t)
	set := func(req monproto.SetPool) Command { return setPool(pg.Pool, req, Use{}) }
	refuses(t, s, rados.Invalid, "4+2, which cannot change", set(monproto.SetPool{Size: new(3)}))
	refuses(t, s, rados.Invalid, "waits for all", set(monproto.SetPool{Ack: new(rados.AckQuorum)}))
	refuses(t, s, rados.Invalid, "between 4 and 6", set(monproto.SetPool{MinSize: new(3)}))
	seat(t, s, pg, osds[:6], 0, 0, 1, 2, 3, 4)
	for _, c := range []struct {
		minSize int
		want    string
	}{{4, "no shard to spare"}, {6, "will not serve before 6 shards are up"}, {5, "by 5 shards in place of 6"}, {5, ""}} {
		p, notes := applied(t, s, set(monproto.SetPool{MinSize: &c.minSize, Size: new(6)}))
		if p.MinSize != c.minSize || !strings.Contains(notes, c.want) || c.want == "" && notes != "" || strings.Contains(notes, "copies") {
			t.Errorf("min_size %d gave %d and %q", c.minSize, p.MinSize, notes)
		}
	}
}

func TestActivateCountsDifferentShards(t *testing.T) {
	s, pg, osds := codedPG(t)
	for _, c := range []struct {
		members int
		shards  []int
		want    rados.Code
	}{
		{5, []int{0, 1, 2, 3, 5}, rados.OK}, {7, []int{0, 1, 2, 3, 4, 5, 5}, rados.OK},
		{4, []int{0, 1, 2, 3}, rados.Invalid}, {5, []int{0, 1, 2, 3, 3}, rados.Invalid},
		{6, []int{0, 1, 2, 3, 4, 6}, rados.Invalid}, {6, []int{0, 1, 2, 3, 4}, rados.Invalid}, {6, nil, rados.Invalid},
	} {
		if got := propose(s, pg, osds[:c.members], c.shards...); got != c.want {
			t.Errorf("%d members with shards %v: %v", c.members, c.shards, got)
		}
	}
	if code := peer(s, pg, osds[:6]...); code != rados.Invalid {
		t.Errorf("a record without a code: %v", code)
	}
}

func TestLosingShards(t *testing.T) {
	s, pg, osds := codedPG(t)
	for _, id := range osds[:3] {
		down(t, s, id)
	}
	lose := func(id rados.OSDID, req monproto.MarkLost) error {
		req.OSD, req.UpFrom = id, s.Map().OSD(id).UpFrom
		_, err := s.MarkLost(req)
		return err
	}
	for i, id := range osds[:2] {
		if err := lose(id, monproto.MarkLost{}); !errors.Is(err, rados.Guard) {
			t.Fatalf("with three shards up, a loss that was not accepted gave %v", err)
		}
		err := lose(id, monproto.MarkLost{Unsure: []rados.PGID{pg}})
		if r := s.Record(pg); err != nil || r.Copies() != 5-i || r.W != 5-i || r.Void != 0 || r.Seat(osds[5]) != pgrecord.SeatOf(5) {
			t.Fatalf("after a loss: %+v, %v", r, err)
		}
	}
	refuses(t, s, rados.Guard, "every object is lost", rebuildOf(osds[3]))
	if err := lose(osds[2], monproto.MarkLost{Writes: []rados.PGID{pg}}); !errors.Is(err, rados.Guard) {
		t.Fatalf("the loss of the fourth shard from last gave %v", err)
	}
	if err := lose(osds[2], monproto.MarkLost{Objects: []rados.PGID{pg}}); err != nil || s.Record(pg).Members != nil || s.Record(pg).Void == 0 {
		t.Errorf("with three shards left: %+v, %v", s.Record(pg), err)
	}
}

func TestSafetyCountsDifferentShards(t *testing.T) {
	s, pg, osds := codedPG(t)
	stop := func(ids ...rados.OSDID) rados.Safety {
		return ok(s.OKToStop(ids, func(rados.OSDID) bool { return true }))(t)
	}
	verdict(t, stop(osds[5]), "")
	verdict(t, stop(osds[4:6]...), "4 of the 5 shards")
	verdict(t, stop(osds[4:6]...), "`shoal pool set p min_size 4`")
	if reason := stop(osds[3:6]...).Reason; reason == "" || strings.Contains(reason, "min_size") {
		t.Errorf("stopping three: %q", reason)
	}

	// Six members with five shards, and the last OSD has had the other.
	seat(t, s, pg, osds, 0, 0, 1, 2, 3, 4, 5)
	seat(t, s, pg, osds[:6], 0, 0, 1, 2, 3, 4)
	ok(s.SetIn(osds[6], false))(t)
	verdict(t, ok(s.SafeToDestroy(osds[6:]))(t), "have not been made again")
	verdict(t, stop(osds[1]), "")
	verdict(t, stop(osds[5]), "4 of the 5 shards")
	if down(t, s, osds[5]); !s.needs(osds[5]) || s.checkDispensable(osds[5:6]) != nil {
		t.Error("four shards are enough to read, and not to serve")
	}
	down(t, s, osds[4])
	if err := s.checkDispensable(osds[4:6]); err == nil || !strings.Contains(err.Error(), "every object is lost") {
		t.Errorf("removing all but three shards: %v", err)
	}
}

func TestOKToStopLowersMinSizeOnlyAsFarAsHelps(t *testing.T) {
	s := cluster(t, 6)
	create := func(req monproto.CreatePool) {
		req.PGs = 1
		ok(s.CreatePool(req))(t)
	}
	stop := func(ids ...rados.OSDID) string {
		return ok(s.OKToStop(ids, func(rados.OSDID) bool { return true }))(t).Reason
	}
	create(monproto.CreatePool{Name: "strict", Erasure: fourTwo, MinSize: 6})
	if reason := stop(0); !strings.HasSuffix(reason, "`shoal pool set strict min_size 5`") {
		t.Errorf("with five shards left: %q", reason)
	}
	create(monproto.CreatePool{Name: "usual", Erasure: fourTwo})
	if reason := stop(0, 1); !strings.HasSuffix(reason, "strict min_size 4`, `shoal pool set usual min_size 4`, though with no shard to spare") {
		t.Errorf("with two pools: %q", reason)
	}
	create(monproto.CreatePool{Name: "wide", Erasure: rados.Erasure{Data: 5, Parity: 1}})
	if reason := stop(0, 1); reason == "" || strings.Contains(reason, "min_size") {
		t.Errorf("with a pool that no min size helps: %q", reason)
	}
}

func TestSeatsFollowMergesAndSplits(t *testing.T) {
	s := cluster(t, 6)
	pool := ok(s.CreatePool(monproto.CreatePool{Name: "p", PGs: 2, Erasure: fourTwo}))(t).Pool
	osds, dealt := []rados.OSDID{0, 1, 2, 3, 4, 5}, [][]int{{0, 1, 2, 3, 4, 5}, {0, 2, 1, 3, 5, 4}}
	seat(t, s, pool.PG(0), osds, dealt[0]...)
	seat(t, s, pool.PG(1), osds, 0, 0, 1, 2, 3, 4)
	applied(t, s, setPool(pool.ID, monproto.SetPool{PGs: new(1)}, Use{}))
	refuses(t, s, rados.Guard, "has yet to", Command{Reshape: &Reshape{Pool: pool.ID, PGBits: 1}})
	seat(t, s, pool.PG(1), osds, dealt[1]...)
	ok(s.Reshape(Reshape{Pool: pool.ID, PGBits: 1}))(t)
	for i := range 2 {
		r := s.Record(pool.PG(i))
		s.Seal(r.Primary, monproto.Seal{PGs: []monproto.Sealed{{PG: pool.PG(i), Ballot: r.Ballot}}})
	}
	s = restarted(t, s)
	r := s.Record(rados.PGID{Pool: pool.ID})
	if r.Copies() != 6 || r.Seat(0).String() != "0" || r.Seat(1).String() != "1/2" {
		t.Fatalf("the merged record is %+v", r)
	}
	r.Primary, r.Merged = s.Map().Primary(rados.PGID{Pool: pool.ID}), pgrecord.Halves{}
	r.Ballot = begin(s, r.Primary, rados.PGID{Pool: pool.ID}).Ballot
	if code := activate(s, r.Primary, rados.PGID{Pool: pool.ID}, r); code != rados.OK {
		t.Fatal(code)
	}
	applied(t, s, setPool(pool.ID, monproto.SetPool{PGs: new(8)}, Use{}))
	ok(s.Reshape(Reshape{Pool: pool.ID}))(t)
	for i := range 8 {
		r := s.Record(rados.PGAt(pool.ID, 3, i))
		for _, id := range osds {
			if r.Seat(id) != pgrecord.SeatOf(dealt[i/4][id]) {
				t.Errorf("in part %d, osd.%d has shard %v", i, id, r.Seat(id))
			}
		}
	}
}

func TestRecoveryOfShards(t *testing.T) {
	for name, c := range map[string]struct {
		joined  []rados.Ballot // By the OSD with that shard. Zero is no copy, and those past the end are absent.
		ballot  rados.Ballot   // Zero if it is refused.
		members int
	}{
		"all are there":           {[]rados.Ballot{8, 8, 8, 8, 8, 8}, 8, 6},
		"one is out of date":      {[]rados.Ballot{8, 8, 8, 8, 8, 4}, 8, 5},
		"the latest ballot died":  {[]rados.Ballot{9, 9, 8, 8, 8, 8}, 8, 6},
		"one is absent":           {[]rados.Ballot{8, 8, 8, 8, 8}, 8, 5},
		"it may not have died":    {[]rados.Ballot{9, 9, 9, 8, 8}, 0, 0},
		"three are absent":        {[]rados.Ballot{8, 8, 8}, 0, 0},
		"three shards are intact": {[]rados.Ballot{8, 8, 8, 0, 0, 0}, 0, 0},
	} {
		s := cluster(t, 6)
		pg := rados.PGID{Pool: ok(s.CreatePool(monproto.CreatePool{Name: "p", PGs: 1, Erasure: fourTwo}))(t).Pool.ID}
		seat(t, s, pg, []rados.OSDID{0, 1, 2, 3, 4, 5}, 0, 1, 2, 3, 4, 5)
		held := copies{}
		for i, joined := range c.joined {
			if held[rados.OSDID(i)] = nil; joined != 0 {
				held[rados.OSDID(i)] = []monproto.Copy{{PG: pg, Promised: 9, Joined: joined, Complete: true, Seat: pgrecord.SeatOf(i)}}
			}
		}
		_, err := s.Recover(recovery(s.Map(), held))
		if c.ballot == 0 {
			if !errors.Is(err, rados.Guard) {
				t.Errorf("%s: %v, with %+v", name, err, s.Record(pg))
			}
		} else if r := s.Record(pg); err != nil || r.Ballot != c.ballot || r.Copies() != c.members || r.W != c.members || r.Seat(2) != pgrecord.SeatOf(2) {
			t.Errorf("%s: %v, with %+v", name, err, r)
		}
	}
}

func TestAutoscalerWeighsOneShard(t *testing.T) {
	target := func(req monproto.CreatePool, bytes int64) int {
		s := cluster(t, 24)
		req.Name, req.PGs = "p", 1
		id := ok(s.CreatePool(req))(t).Pool.ID
		applied(t, s, setPool(id, monproto.SetPool{Autoscale: new(true)}, Use{}))
		return s.Scalings(ReachOf(s.Map()), map[rados.PoolID]Use{id: {Bytes: bytes, Complete: true}}, func(rados.OSDID) int64 { return 1 << 30 })[0].To
	}
	if coded, copied := target(monproto.CreatePool{Erasure: fourTwo}, 256<<20), target(monproto.CreatePool{Size: 6}, 64<<20); coded != copied || coded == 1 {
		t.Errorf("with the same on each OSD, 4+2 gets %d PGs, and six copies get %d", coded, copied)
	}
}
