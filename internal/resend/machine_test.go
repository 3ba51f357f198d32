package resend

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

const testPool = 1

// firstMap has three OSDs and a pool of 1<<pgBits PGs.
func firstMap(t *testing.T, pgBits uint8) *clustermap.Map {
	t.Helper()
	m := &clustermap.Map{
		Epoch: 1, Wire: rados.WireSecure, Topology: placement.Default(), LastPool: testPool,
		Pools: []clustermap.Pool{{ID: testPool, Name: "p", Size: 3, MinSize: 2, Ack: rados.AckQuorum, Rule: placement.DefaultRule, PGBits: pgBits}},
	}
	for id := range rados.OSDID(3) {
		var err error
		if m.Topology, err = m.Topology.WithOSD(id, fmt.Sprint("host", id), "", placement.WeightOf(1<<40)); err != nil {
			t.Fatal(err)
		}
		m.OSDs = append(m.OSDs, clustermap.OSD{ID: id, Addr: fmt.Sprint("127.0.0.1:", 1+id), Up: true, In: true, UpFrom: 1})
	}
	return m
}

func apply(t *testing.T, m *clustermap.Map, inc clustermap.Increment) *clustermap.Map {
	t.Helper()
	inc.Epoch = m.Epoch + 1
	next, err := m.Apply(&inc)
	if err != nil {
		t.Fatal(err)
	}
	return next
}

type sent struct {
	to rados.OSDID
	osdproto.Op
}

// script drives a machine whose pool has one PG. Dials succeed at once.
type script struct {
	*testing.T
	m       *Machine[string]
	now     time.Duration
	sent    []sent
	done    []*Op[string]
	hangups []rados.OSDID
}

func newScript(t *testing.T) *script {
	var last object.ClientID
	return &script{T: t, m: New[string](firstMap(t, 0), func() object.ClientID { last++; return last })}
}

func (s *script) drain() {
	fx := s.m.Take()
	s.hangups, s.done = append(s.hangups, fx.Hangup...), append(s.done, fx.Done...)
	for _, send := range fx.Send {
		s.sent = append(s.sent, sent{send.To, send.Op.Op})
	}
	for _, osd := range slices.Clone(fx.Dial) {
		s.m.Connected(osd, s.now)
		s.drain()
	}
}

func (s *script) submit(kind osdproto.OpKind, name string, session rados.SessionID) *Op[string] {
	o := &Op[string]{Op: osdproto.Op{Kind: kind, Pool: testPool, Key: object.NewKey("", name), Session: session}}
	s.m.Submit(o, s.now)
	s.drain()
	return o
}

func (s *script) write(name string) *Op[string] { return s.submit(osdproto.Write, name, 0) }

func (s *script) reply(to sent, r osdproto.Reply) {
	r.Tag = to.Tag
	s.m.Reply(to.to, &r, s.now)
	s.drain()
}

func (s *script) pass(d time.Duration) {
	s.now += d
	s.m.Tick(s.now)
	s.drain()
}

func (s *script) change(inc clustermap.Increment) {
	s.m.SetMap(apply(s.T, s.m.Map(), inc), s.now)
	s.drain()
}

func (s *script) breakConn(osd rados.OSDID) {
	s.m.Broken(osd, s.now)
	s.drain()
}

func (s *script) abandon(o *Op[string], wantUnknown bool) {
	s.Helper()
	if got := s.m.Abandon(o, s.now); got != wantUnknown {
		s.Fatalf("Abandon = %v, want %v", got, wantUnknown)
	}
	s.drain()
}

// wantSent takes the sends so far, which must be of these kinds.
func (s *script) wantSent(kinds ...osdproto.OpKind) []sent {
	s.Helper()
	got := s.sent
	s.sent = nil
	if !slices.EqualFunc(got, kinds, func(a sent, k osdproto.OpKind) bool { return a.Kind == k }) {
		s.Fatalf("sent %+v, want kinds %v", got, kinds)
	}
	return got
}

func (s *script) wantDone(o *Op[string], code rados.Code, unknown bool) {
	s.Helper()
	if !slices.Contains(s.done, o) {
		s.Fatalf("the op is not done; it waits for %+v", s.m.Waiting(o))
	}
	if o.Outcome.Reply.Code != code || o.Outcome.Unknown != unknown {
		s.Fatalf("outcome %v, unknown %v; want %v, %v", o.Outcome.Reply.Code, o.Outcome.Unknown, code, unknown)
	}
}

func (s *script) wantWaiting(o *Op[string], obstacle Obstacle) {
	s.Helper()
	if got := s.m.Waiting(o).For; got != obstacle || slices.Contains(s.done, o) {
		s.Fatalf("the op waits for obstacle %d, want %d", got, obstacle)
	}
}

const (
	write  = osdproto.Write
	cancel = osdproto.Cancel
	read   = osdproto.Read
)

var logged = osdproto.Reply{Logged: true}

func TestCancelledWriteCannotOverwriteALaterOne(t *testing.T) {
	s := newScript(t)
	s.write("other")
	cancelled := s.write("x")
	first := s.wantSent(write, write)[1]
	s.abandon(cancelled, true)
	noOp := s.wantSent(cancel)[0]
	if noOp.Request != first.Request {
		t.Fatalf("the no-op has %+v, the write had %+v", noOp.Request, first.Request)
	}

	later := s.write("x")
	s.wantSent()
	s.wantWaiting(later, AwaitNoOp)
	s.write("y")
	s.wantSent(write)

	s.reply(noOp, osdproto.Reply{Logged: true, Code: rados.Cancelled})
	s.reply(s.wantSent(write)[0], logged)
	s.wantDone(later, rados.OK, false)
}

func TestUnsentWriteIsAbandonedWithoutTrace(t *testing.T) {
	s := newScript(t)
	s.change(clustermap.Increment{StandIns: []clustermap.StandIn{{PG: rados.PGAt(testPool, 0, 0), Primary: rados.NoOSD}}})
	o := s.write("x")
	s.wantWaiting(o, AwaitPrimary)
	s.abandon(o, false)
	if s.wantSent(); !s.m.Idle() {
		t.Fatal("the machine still holds an op")
	}
}

func TestResendKeepsIDsAndOrder(t *testing.T) {
	causes := map[string]func(s *script, first []sent){
		"broken connection": func(s *script, first []sent) {
			s.breakConn(first[0].to)
			s.wantSent()
			s.pass(minPause)
		},
		"new primary": func(s *script, first []sent) {
			s.change(clustermap.Increment{StandIns: []clustermap.StandIn{{PG: rados.PGAt(testPool, 0, 0), Primary: (first[0].to + 1) % 3}}})
		},
		"reboot": func(s *script, first []sent) {
			osd := *s.m.Map().OSD(first[0].to)
			osd.UpFrom = 2
			s.change(clustermap.Increment{OSDs: []clustermap.OSD{osd}})
			if !slices.Equal(s.hangups, []rados.OSDID{osd.ID}) {
				s.Fatalf("hung up on %v", s.hangups)
			}
		},
		"turned away": func(s *script, first []sent) {
			s.reply(first[2], osdproto.Reply{Code: rados.Again})
			s.reply(first[1], osdproto.Reply{Code: rados.Again})
			s.pass(minPause / 2)
			s.reply(first[0], osdproto.Reply{Code: rados.Misdirected})
			s.pass(minPause / 2)
			s.wantSent()
			s.pass(minPause)
		},
	}
	for name, cause := range causes {
		t.Run(name, func(t *testing.T) {
			s := newScript(t)
			s.write("x")
			s.submit(read, "x", 0)
			s.write("x")
			first := s.wantSent(write, read, write)
			cause(s, first)
			for i, again := range s.wantSent(write, read, write) {
				if again.Request != first[i].Request || again.Tag == first[i].Tag {
					t.Errorf("send %d was %+v and is now %+v", i, first[i], again)
				}
			}
		})
	}
}

func TestUnrelatedMapChangeResendsNothing(t *testing.T) {
	s := newScript(t)
	s.write("x")
	s.wantSent(write)
	s.change(clustermap.Increment{Fences: []clustermap.Fence{{Session: 9, Epoch: 2}}})
	s.wantSent()
}

func TestWatchesKeepNoOrderWithTheirObject(t *testing.T) {
	s := newScript(t)
	s.submit(osdproto.Notify, "a", 0)
	s.reply(s.wantSent(osdproto.Notify)[0], osdproto.Reply{Code: rados.Again})
	s.write("a")
	s.reply(s.wantSent(osdproto.Write)[0], osdproto.Reply{Code: rados.Again})
	s.submit(osdproto.Poll, "a", 0)
	s.wantSent(osdproto.Poll)
}

func TestPausesGrowToABound(t *testing.T) {
	s := newScript(t)
	o := s.write("x")
	var pauses []time.Duration
	for range 9 {
		s.reply(s.wantSent(write)[0], osdproto.Reply{Code: rados.Again})
		s.wantWaiting(o, AwaitPG)
		pauses = append(pauses, (s.m.Deadline()-s.now)/time.Millisecond)
		s.pass(s.m.Deadline() - s.now)
	}
	if want := []time.Duration{2, 4, 8, 16, 32, 64, 128, 128, 128}; !slices.Equal(pauses, want) {
		t.Fatalf("pauses %d ms, want %d", pauses, want)
	}
}

func TestRefusalThatIsNotLogged(t *testing.T) {
	full := osdproto.Reply{Code: rados.NoSpace}
	t.Run("of the only send", func(t *testing.T) {
		s := newScript(t)
		o := s.write("x")
		s.reply(s.wantSent(write)[0], full)
		s.wantDone(o, rados.NoSpace, false)
	})
	secondSendRefused := func(t *testing.T) (*script, *Op[string], sent) {
		s := newScript(t)
		o := s.write("x")
		s.breakConn(s.wantSent(write)[0].to)
		s.pass(minPause)
		s.reply(s.wantSent(write)[0], full)
		return s, o, s.wantSent(cancel)[0]
	}
	t.Run("after a send that landed", func(t *testing.T) {
		s, o, noOp := secondSendRefused(t)
		s.reply(noOp, logged)
		s.wantDone(o, rados.OK, false)
	})
	t.Run("after a send that was lost", func(t *testing.T) {
		s, o, noOp := secondSendRefused(t)
		s.reply(noOp, osdproto.Reply{Logged: true, Code: rados.Cancelled})
		s.wantDone(o, rados.NoSpace, false)
	})
	t.Run("and of the no-op", func(t *testing.T) {
		s, o, noOp := secondSendRefused(t)
		later := s.write("x")
		s.reply(noOp, full)
		s.wantDone(o, rados.NoSpace, true)
		s.wantDone(later, rados.NoSpace, false)
		s.pass(minPause)
		s.wantSent(cancel)
	})
}

func TestLowestAndWindow(t *testing.T) {
	s := newScript(t)
	s.write("stuck")
	stuck := s.wantSent(write)[0]
	for id := uint64(2); id <= object.Window; id++ {
		s.write("x")
		op := s.wantSent(write)[0]
		if want := (object.Request{Client: 1, ID: id, Lowest: 1}); op.Request != want {
			t.Fatalf("got %+v, want %+v", op.Request, want)
		}
		s.reply(op, logged)
	}
	for id := uint64(1); id <= 2; id++ {
		s.write("x")
		op := s.wantSent(write)[0]
		if want := (object.Request{Client: 2, ID: id, Lowest: id}); op.Request != want {
			t.Fatalf("past the window: got %+v, want %+v", op.Request, want)
		}
		s.reply(op, logged)
	}
	s.breakConn(stuck.to)
	s.pass(minPause)
	if again := s.wantSent(write)[0]; again.Request != stuck.Request {
		t.Fatalf("the stuck write was %+v and is now %+v", stuck.Request, again.Request)
	}
}

func TestResendLimit(t *testing.T) {
	s := newScript(t)
	o := s.write("x")
	s.breakConn(s.wantSent(write)[0].to)
	s.pass(object.ResendLimit)
	s.wantDone(o, rados.Again, true)
	s.wantSent(cancel)
	s.wantWaiting(s.write("x"), AwaitNoOp)
}

func TestEpochsAreCarried(t *testing.T) {
	s := newScript(t)
	s.m.OpenSession(7)
	s.submit(read, "x", 0)
	s.reply(s.wantSent(read)[0], osdproto.Reply{Epoch: 2})
	s.write("x")
	if got := s.wantSent(write)[0].Epoch; got != 2 {
		t.Fatalf("a later op carries epoch %d, want 2", got)
	}

	s.m.Submit(&Op[string]{Op: osdproto.Op{Kind: write, Pool: testPool, Session: 7}, MapEpochOnly: true}, s.now)
	s.drain()
	if got := s.wantSent(write)[0].Epoch; got != 1 {
		t.Fatalf("an op that keeps to the map carries epoch %d, want 1", got)
	}
	s.wantWaiting(s.submit(write, "y", 7), AwaitMap)
	s.change(clustermap.Increment{})
	if got := s.wantSent(write)[0].Epoch; got != 2 {
		t.Fatalf("a session's op carries epoch %d, want 2", got)
	}
}

func TestSessionsEnd(t *testing.T) {
	for name, end := range map[string]func(s *script){
		"fence": func(s *script) { s.change(clustermap.Increment{Fences: []clustermap.Fence{{Session: 7, Epoch: 2}}}) },
		"floor": func(s *script) {
			s.m.SetMap(apply(s.T, apply(s.T, s.m.Map(), clustermap.Increment{}), clustermap.Increment{FenceFloor: 2}), s.now)
		},
		"logged floor": func(s *script) {
			o := s.submit(write, "x", 7)
			s.reply(s.wantSent(write)[0], osdproto.Reply{Logged: true, Code: rados.StaleMap, Epoch: 900})
			s.wantDone(o, rados.Fenced, false)
		},
		"close": func(s *script) {
			s.submit(write, "other", 7)
			if s.wantSent(write); !s.m.CloseSession(7, s.now) {
				s.Fatal("CloseSession missed the unanswered write")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t)
			s.m.OpenSession(7)
			end(s)
			s.wantDone(s.submit(write, "x", 7), rados.Fenced, false)
			s.m.OpenSession(8)
			s.submit(write, "x", 8)
			s.wantSent(write)
		})
	}
}

func TestFloorThatTheClientHasPassedSparesSessions(t *testing.T) {
	s := newScript(t)
	s.m.OpenSession(7)
	s.change(clustermap.Increment{})
	s.change(clustermap.Increment{FenceFloor: 2})
	s.submit(write, "x", 7)
	s.wantSent(write)
}

func TestRemovedPoolAndStopEndOps(t *testing.T) {
	s := newScript(t)
	w, r := s.write("x"), s.submit(read, "y", 0)
	s.change(clustermap.Increment{RemovedPools: []rados.PoolID{testPool}})
	s.wantDone(w, rados.NoPool, true)
	s.wantDone(r, rados.NoPool, false)
	s.wantDone(s.write("x"), rados.NoPool, false)

	s = newScript(t)
	w, r = s.write("x"), s.submit(read, "y", 0)
	s.m.Stop(osdproto.Reply{Code: rados.Cancelled})
	s.drain()
	s.wantDone(w, rados.Cancelled, true)
	s.wantDone(r, rados.Cancelled, false)
}

func TestAbandonedWritesAreBounded(t *testing.T) {
	s := newScript(t)
	for i := range MaxOrphans {
		s.abandon(s.write(fmt.Sprint(i)), true)
	}
	s.wantDone(s.write("x"), rados.Again, false)
	s.reply(s.sent[1], logged)
	s.wantWaiting(s.write("x"), AwaitReply)
}

func TestAbandonedWritesRefuseOnlyTheirOwnPG(t *testing.T) {
	s := newScript(t)
	other := s.m.Map().Pools[0]
	other.ID, other.Name = testPool+1, "other"
	s.change(clustermap.Increment{Pools: []clustermap.Pool{other}})
	for i := range MaxOrphans {
		s.abandon(s.write(fmt.Sprint(i)), true)
	}
	o := &Op[string]{Op: osdproto.Op{Kind: osdproto.Write, Pool: other.ID, Key: object.NewKey("", "x")}}
	s.m.Submit(o, s.now)
	s.drain()
	s.reply(s.sent[len(s.sent)-1], logged)
	s.wantDone(o, rados.OK, false)
}
