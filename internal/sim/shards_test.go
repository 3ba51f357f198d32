package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/rados"
)

// stripes is two whole stripes and a part, at 4+2 with a unit of 2.
const stripes = "aabbccddeeffgghhiij"

// codedStage is a stage whose PG is erasure-coded.
type codedStage struct {
	*stage
	shard  []*OSD // As they were at the start. The first is the primary.
	spares []*OSD
}

func newCodedStage(t *testing.T, data, parity, minSize, spares int) *codedStage {
	t.Helper()
	e := rados.Erasure{Data: data, Parity: parity, Unit: 2}
	s := &codedStage{stage: stageOf(t, Options{OSDs: e.Shards() + spares, Pool: monproto.CreatePool{Erasure: e, MinSize: minSize, PGs: 1}})}
	s.shard = make([]*OSD, e.Shards())
	for _, o := range s.OSDs {
		if shard := s.shardOf(o); shard >= 0 {
			s.shard[shard] = o
		} else {
			s.spares = append(s.spares, o)
		}
	}
	if s.shard[0] != s.a {
		t.Fatal("the primary does not hold the first shard, and with it the small objects")
	}
	return s
}

func (s *codedStage) shardOf(o *OSD) int { return s.Mon.Record(0).Seat(o.ID).Shard(s.Pool.PG(0), 0) }

// put stores an object, and waits until every shard has applied that.
func (s *codedStage) put(name, data string) {
	s.t.Helper()
	s.do(name, Put(data))
	s.Run(time.Second)
}

func (s *codedStage) out(osds ...*OSD) {
	s.t.Helper()
	for _, o := range osds {
		if err := s.Mon.Edit(monproto.Edit{Mark: &monproto.Mark{OSDs: []rados.OSDID{o.ID}}}); err != nil {
			s.t.Fatal(err)
		}
	}
}

// traffic returns the shards that are sent data, and those that are asked for any, during f.
func (s *codedStage) traffic(f func()) (sent, asked []int) {
	s.Net.Filter = func(p *Packet) bool {
		switch m := p.Msg.(type) {
		case *pg.Fetch:
			asked = append(asked, slices.Index(s.shard, s.OSDs[p.To]))
		case *pg.Replicate:
			if m.Entry != nil && len(p.data) > 0 {
				sent = append(sent, slices.Index(s.shard, s.OSDs[p.To]))
			}
		}
		return true
	}
	f()
	s.Net.Filter = nil
	slices.Sort(sent)
	slices.Sort(asked)
	return slices.Compact(sent), slices.Compact(asked)
}

func getRange(off, n int64) osdproto.Op {
	return osdproto.Op{Kind: osdproto.Read, Queries: []osdproto.Query{{Kind: osdproto.GetData, Range: object.Range{Off: off, Len: n}}}}
}

// peek reads outside the history, which knows only whole objects.
func (s *codedStage) peek(name string, op osdproto.Op) osdproto.Reply {
	s.t.Helper()
	call := s.do(name, op)
	s.calls = slices.DeleteFunc(s.calls, func(c *Call) bool { return c == call })
	return call.Reply
}

func TestSmallOpsTouchOnlyTheirShards(t *testing.T) {
	s := newCodedStage(t, 4, 2, 0, 0)
	if sent, asked := s.traffic(func() { s.put("small", "a") }); !slices.Equal(sent, []int{4, 5}) || asked != nil {
		t.Errorf("a small object is sent to shards %v, and asks %v", sent, asked)
	}
	if sent, asked := s.traffic(func() { s.put("x", stripes) }); len(sent) != 5 || asked != nil {
		t.Errorf("a whole object is sent to shards %v, and asks %v", sent, asked)
	}
	var got []byte
	if _, asked := s.traffic(func() { got = s.peek("x", getRange(12, 2)).Data.B }); !slices.Equal(asked, []int{2}) || string(got) != "gg" {
		t.Errorf("a small read asks shards %v, and gives %q", asked, got)
	}
	sent, asked := s.traffic(func() { s.do("x", WriteAt(12, "GG")) })
	if want := []int{2, 4, 5}; !slices.Equal(sent, want) || !slices.Equal(asked, want) {
		t.Errorf("a small overwrite is sent to shards %v, and asks %v", sent, asked)
	}
}

// T2: only a and b have an entry. An attempt takes it, a joins, and b dies.
func TestEntryOnTooFewShardsIsDropped(t *testing.T) {
	s := newCodedStage(t, 2, 2, 2, 0)
	a, b, c, d := s.shard[0], s.shard[1], s.shard[2], s.shard[3]
	s.put("x", "old!")
	s.Net.Isolate(c.ID)
	s.Net.Isolate(d.ID)
	writer := s.NewClient()
	write := writer.Start("x", Put("new!"))
	s.until("a and b have the entry", func() bool { return b.Disk(0).State().Last.Seq == 2 && b.Journal.Durable() == b.Journal.Last() })
	writer.Filter = func(*osdproto.Op, func()) bool { return false } // Or it would write again.
	first := a.Disk(0).State().Joined
	listen[*pg.Offer](s.stage, false, nil)
	s.kill(c)
	s.kill(d)
	s.until("a has joined", func() bool { return a.Disk(0).State().Joined > first && a.Journal.Durable() == a.Journal.Last() })
	if a.Disk(0).State().Last.Seq != 2 {
		t.Fatal("the attempt did not take the entry")
	}
	s.kill(a)
	s.kill(b)
	s.Net.Mend()
	s.Net.Filter = nil
	a.Restart()
	s.Run(time.Second)
	c.Restart()
	s.serves(a, c)
	if s.expect("x", "old!"); write.Done {
		t.Error("the write was answered")
	}
}

func TestEntryThatOnlyJustEnoughShardsHaveIsRebuiltForANewMember(t *testing.T) {
	s := newCodedStage(t, 4, 2, 0, 2)
	s.put("x", stripes)
	s.Mon.Snapshot(0)
	s.Run(time.Second)
	// The writes are on every shard, and nobody knows that they are committed.
	listen[*pg.Ack](s.stage, false, nil)
	writes := []*Call{s.client.Start("x", WriteAt(1, "123456789")), s.client.Start("x", Append("+++")), s.client.Start("x", WriteAt(3, "#"))}
	s.until("all have the entries", func() bool {
		return !slices.ContainsFunc(s.shard, func(o *OSD) bool { return o.Disk(0).State().Last.Seq < 4 || o.Journal.Durable() < o.Journal.Last() })
	})
	s.kill(s.shard[0])
	s.kill(s.shard[1])
	rebuilt := listen(s.stage, true, func(_ *Packet, m *pg.Pulled) bool { return len(m.Entries) > 0 })
	s.out(s.shard[0], s.shard[1])
	s.until("the PG is clean", s.Clean)
	for _, w := range writes {
		s.await(w)
	}
	if s.expect("x", "a12#456789ffgghhiij+++"); len(rebuilt.msgs) == 0 {
		t.Error("no pending entry was rebuilt")
	}
}

func TestAnyTwoShardsMayBeLost(t *testing.T) {
	for i := range 6 {
		for j := range i {
			t.Run(fmt.Sprint(j, "+", i), func(t *testing.T) {
				s := newCodedStage(t, 4, 2, 4, 0)
				s.put("x", stripes)
				s.kill(s.shard[i])
				s.kill(s.shard[j])
				s.expect("x", stripes)
				s.do("x", WriteAt(1, "12345"))
				s.expect("x", "a12345"+stripes[6:])
				s.kill(s.OSDs[s.Mon.Record(0).Members[(i+j)%4]])
				read := s.client.Start("x", Get())
				if s.Run(20 * time.Second); read.Done {
					t.Errorf("three shards gave %+v", read.Reply)
				}
				if s.Heal(); string(s.await(read).Reply.Data.B) != "a12345"+stripes[6:] || s.Events[pg.Reseated] > 0 {
					t.Errorf("the read gave %q, and %d copies changed seats", read.Reply.Data.B, s.Events[pg.Reseated])
				}
			})
		}
	}
}

func TestShardThatMovesIsCopied(t *testing.T) {
	s := newCodedStage(t, 4, 2, 0, 1)
	s.put("x", strings.Repeat(stripes, 20))
	_, asked := s.traffic(func() {
		s.out(s.shard[2])
		s.until("the PG is clean", s.Clean)
	})
	if !slices.Equal(asked, []int{2}) || s.shardOf(s.spares[0]) != 2 {
		t.Errorf("shards %v were asked, and the new OSD has shard %d", asked, s.shardOf(s.spares[0]))
	}
}

func TestReturningShardGetsOnlyWhatChanged(t *testing.T) {
	s := newCodedStage(t, 4, 2, 0, 0)
	s.put("x", strings.Repeat(stripes, 500))
	s.kill(s.shard[3])
	s.do("x", WriteAt(1000, "12345678"))
	s.shard[3].Restart()
	if s.until("the PG is clean", s.Clean); s.Net.PulledBytes > 200 {
		t.Errorf("it pulled %d bytes", s.Net.PulledBytes)
	}
}

// Members apply what is committed, so a read that is slow holds the next write back.
func TestReadSeesOneVersionOnAllShards(t *testing.T) {
	s := newCodedStage(t, 4, 2, 0, 0)
	s.put("x", stripes)
	late := listen(s.stage, false, func(p *Packet, _ *pg.Fetch) bool { return p.To == s.shard[3].ID })
	read := s.client.Start("x", Get())
	late.await(1)
	s.client.Start("x", Put(strings.ToUpper(stripes)))
	s.Run(150 * ms)
	late.release()
	if got := string(s.await(read).Reply.Data.B); got != stripes {
		t.Errorf("the read gave %q", got)
	}
}

func TestOverwritesOfOneStripeDoNotWaitForEachOther(t *testing.T) {
	s := newCodedStage(t, 4, 2, 0, 0)
	s.put("x", stripes)
	acks := listen[*pg.Ack](s.stage, false, nil)
	for i := range int64(12) {
		s.client.Start("x", WriteAt(i%4*2, fmt.Sprintf("%02d", i)))
	}
	s.until("all are logged while none is committed", func() bool { return s.a.Disk(0).State().Last.Seq == 13 })
	acks.release()
	s.kill(s.shard[1])
	s.expect("x", "08091011"+stripes[8:])
}

func TestHolesAndChangesAreKnownWithAShardAway(t *testing.T) {
	s := newCodedStage(t, 4, 2, 0, 0)
	s.do("x", WriteAt(10, "ab"))
	s.Mon.Snapshot(0)
	s.Run(time.Second)
	s.do("x", WriteAt(44, "cd"))
	ask := func(kind osdproto.QueryKind) []object.Range {
		return s.peek("x", osdproto.Op{Kind: osdproto.Read, Queries: []osdproto.Query{{Kind: kind, Range: object.Range{Len: 100}, Since: 1}}}).Answers[0].Extents
	}
	first, second := object.Range{Off: 10, Len: 2}, object.Range{Off: 44, Len: 2}
	if extents, changes := ask(osdproto.GetSparse), ask(osdproto.GetChanges); !slices.Equal(extents, []object.Range{first, second}) || !slices.Equal(changes, []object.Range{second}) {
		t.Errorf("extents %v, changes %v", extents, changes)
	}
	// The missing shard may have anything in the rows where any other has.
	s.kill(s.shard[2])
	if extents, changes := ask(osdproto.GetSparse), ask(osdproto.GetChanges); !slices.Equal(extents, []object.Range{{Off: 10, Len: 4}, second}) || !slices.Equal(changes, []object.Range{second}) {
		t.Errorf("without a shard: extents %v, changes %v", extents, changes)
	}
}

func TestScrubChecksAndRepairsShards(t *testing.T) {
	for name, harm := range map[string]func(*OSD){
		"rot":         func(o *OSD) { o.Rot("x", 1, 2) },
		"wrong bytes": func(o *OSD) { o.Tamper("x", "??", object.Effect{Kind: object.Write, Off: 1, Len: 2}) },
		"wrong attr":  func(o *OSD) { o.Tamper("x", "", object.Effect{Kind: object.SetAttr, Key: "k", Value: "v"}) },
		"no object":   func(o *OSD) { o.Tamper("x", "", object.Effect{Kind: object.Remove}) },
	} {
		for _, shard := range []int{0, 3, 5} {
			t.Run(fmt.Sprint(name, " in shard ", shard), func(t *testing.T) {
				s := newCodedStage(t, 4, 2, 0, 0)
				s.put("x", stripes)
				want := dump(s.shard[shard].Disk(0), true)
				harm(s.shard[shard])
				if found := must(s.Scrub()); found.Repaired != 1 || found.Damaged != 0 {
					t.Errorf("the scrub found %+v", found)
				}
				if got := dump(s.shard[shard].Disk(0), true); got != want {
					t.Errorf("the shard has\n%swant\n%s", got, want)
				}
			})
		}
	}
}

func TestWrongShardThatOneParityCannotNameIsReported(t *testing.T) {
	s := newCodedStage(t, 2, 1, 0, 0)
	s.put("x", stripes)
	s.shard[2].Tamper("x", "??", object.Effect{Kind: object.Write, Len: 2})
	if found := must(s.Scrub()); found.Repaired != 0 || found.Damaged != 1 {
		t.Errorf("the scrub found %+v", found)
	}
	s.expect("x", stripes)
	s.put("x", stripes)
}

func TestRotIsReadAroundUntilThereIsTooMuch(t *testing.T) {
	s := newCodedStage(t, 4, 2, 0, 0)
	s.put("x", stripes)
	for shard := range 4 { // No row is bad in more than two.
		s.shard[shard].Rot("x", int64(shard), 2)
	}
	s.expect("x", stripes)
	s.Run(time.Second)
	if found := must(s.Scrub()); found.Repaired+found.Damaged != 0 {
		t.Errorf("after the read, a scrub found %+v", found)
	}

	for _, shard := range []int{1, 2, 5} {
		s.shard[shard].Rot("x", 2, 2)
	}
	for _, op := range []osdproto.Op{Get(), WriteAt(10, "!")} {
		if code := s.await(s.client.Start("x", op)).Reply.Code; code != rados.Corrupt {
			t.Errorf("%v gave %v", describe(&op), code)
		}
	}
	if got := string(s.peek("x", getRange(0, 10)).Data.B); got != stripes[:10] {
		t.Errorf("the rest reads %q", got)
	}
	if found := must(s.Scrub()); len(found.Damage) != 1 || found.Damage[0].Off != 8 || found.Damage[0].Len != 8 {
		t.Errorf("the scrub found %+v", found)
	}
	s.do("x", WriteAt(8, "12345678"))
	s.expect("x", stripes[:8]+"12345678"+stripes[16:])
}

func TestHalvesThatDealtTheirShardsDifferentlyMergeInPlace(t *testing.T) {
	e := rados.Erasure{Data: 2, Parity: 2, Unit: 2}
	s := &codedStage{stage: stageOf(t, Options{OSDs: 4, Pool: monproto.CreatePool{Erasure: e, PGs: 8}})}
	check := func() {
		t.Helper()
		s.until("the pool has its PGs", func() bool { return s.Pool.PendingBits == 0 && s.Clean() })
		for i := range 20 {
			s.expect(fmt.Sprint("o", i), fmt.Sprint(stripes, i))
		}
	}
	for i := range 20 {
		s.do(fmt.Sprint("o", i), Put(fmt.Sprint(stripes, i)))
	}
	s.Mon.SetPGs(1)
	if check(); s.Net.PulledBytes != 0 || !slices.ContainsFunc(s.Mon.Record(0).Seats, func(seat pgrecord.Seat) bool { return len(seat) > 1 }) {
		t.Fatalf("%d bytes moved, and the seats are %v", s.Net.PulledBytes, s.Mon.Record(0).Seats)
	}
	s.a.Rebuild()
	s.a.Restart()
	s.Run(time.Second)
	check()
	s.Mon.SetPGs(4)
	check()
}

// A member that is heard late has the shortest log. Its share of the last entry could not
// be computed, and nothing needs it.
func TestEntryThatALateMemberLacksIsDropped(t *testing.T) {
	s := newCodedStage(t, 2, 1, 0, 0)
	a, b, c := s.shard[0], s.shard[1], s.shard[2]
	s.put("x", "aabb")
	s.Net.Isolate(b.ID)
	writer := s.NewClient()
	writer.Start("x", WriteAt(0, "A"))
	s.until("c has the entry", func() bool { return c.Disk(0).State().Last.Seq == 2 && c.Journal.Durable() == c.Journal.Last() })
	writer.Filter = func(*osdproto.Op, func()) bool { return false }
	c.RotEntry(0)
	a.Journal.Flush(a.Journal.Last())
	a.Crash()
	s.Run(100 * ms)
	s.Net.Mend()
	late := listen(s.stage, false, func(p *Packet, _ *pg.Promise) bool { return p.From == b.ID })
	first := a.Disk(0).State().Joined
	a.Restart()
	s.until("a has chosen a log", func() bool { return a.Disk(0).State().Joined > first })
	late.release()
	s.serves(a, b, c)
	s.expect("x", "aabb")
}
