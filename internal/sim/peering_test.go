package sim

import (
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

func TestT1LastMemberFillsALearnerBeforeServing(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.kill(s.c)
	s.serves(s.a, s.b)
	s.do("x", Put("only on a and b"))
	s.Run(2 * time.Second) // Once a has durably applied that, c cannot simply join.
	s.kill(s.b)
	s.a.Crash()
	alone := false
	s.Mon.Hold = func(p pg.Proposal, _ func()) bool { alone = alone || len(p.Record.Members) == 1; return false }
	s.a.Restart()
	s.Run(5 * time.Second)
	if s.a.Report(0).Active || alone {
		t.Fatal("a would serve alone, so losing it would lose new writes")
	}
	s.c.Restart()
	s.serves(s.a, s.c)
	if s.Events[pg.CaughtUp] == 0 {
		t.Fatal("the script missed its trap: c was no learner")
	}
	s.expect("x", "only on a and b")
}

func TestStaleMemberAloneNeverServes(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.Net.Isolate(s.b.ID)
	s.do("x", Put("on a and c"))
	s.kill(s.a)
	s.Run(5 * time.Second)
	if st := s.b.Disk(0).State(); st.Joined == st.Promised {
		t.Fatal("b has chosen a log without hearing from a write quorum's member")
	}
	s.Net.Mend()
	s.expect("x", "on a and c")
}

func TestT4LevelledMemberKnowsTheResultsThatItSkipped(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.Net.Cut(s.a.ID, s.b.ID)
	s.client.Mute = true
	call := s.client.Start("x", Append("once"))
	s.until("c applies the append", func() bool { return s.c.Disk(0).State().Applied.Seq == 1 })
	s.kill(s.a)
	s.client.Mute = false
	s.await(call)
	if s.Events[pg.Copying] != 1 {
		t.Fatal("b was not levelled by copying")
	}
	s.expect("x", "once")
}

func TestT4LearnerKnowsTheResultsThatItSkipped(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.kill(s.a)
	s.serves(s.b, s.c)
	s.client.Mute = true
	call := s.client.Start("x", Append("once"))
	s.Run(time.Second)
	s.client.Mute = false
	s.a.Restart()
	s.serves(s.a, s.b, s.c)
	s.await(call)
	s.expect("x", "once")
}

func TestT8RestartedPrimaryTakesANewBallot(t *testing.T) {
	s := newStage(t, rados.AckAll, nil)
	before := s.Mon.Record(0).Ballot
	s.a.Stuck = true
	s.Net.Cut(s.a.ID, s.c.ID)
	lost := s.client.Start("x", Append("first"))
	s.until("b has the entry", func() bool { return s.b.Disk(0).State().Last.Seq == 1 })
	s.a.Crash()
	s.Net.Mend()
	s.a.Restart()
	s.do("y", Put("second"))
	s.await(lost)
	if last := s.a.Disk(0).State().Last; last.Ballot <= before {
		t.Fatalf("the restarted primary logged %v under its old ballot", last)
	}
	s.expect("x", "first")
}

func TestT8PromiseToADeadRivalBlocksNothing(t *testing.T) {
	s := newStage(t, rados.AckAll, nil)
	rival := s.rivalBallot()
	s.forge(s.b, s.c, &pg.Prepare{Ballot: rival})
	s.do("x", Put("through"))
	if r := s.Mon.Record(0); r.Ballot <= rival || len(r.Members) != 3 {
		t.Fatalf("the record is %+v after a promise of ballot %d", r, rival)
	}
}

func TestT9RepeatedJoinKeepsLaterWrites(t *testing.T) {
	s := newStage(t, rados.AckAll, nil)
	offers := listen[*pg.Offer](s, true, nil)
	s.kill(s.c)
	s.serves(s.a, s.b)
	offers.await(1)
	s.do("x", Put("acknowledged"))
	offers.release()
	s.Run(20 * ms)
	s.kill(s.a)
	if last := s.b.Disk(0).State().Last.Seq; last != 1 {
		t.Fatalf("b's log ends at %d", last)
	}
}

func TestT9LogIsUntouchedUntilTheJoin(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	// c has an acknowledged entry that it has not applied, then a divergent one.
	s.Net.Cut(s.a.ID, s.b.ID)
	acks := listen(s, false, func(_ *Packet, m *pg.Ack) bool { return true })
	first, second := s.client.Start("x", Put("1")), s.NewClient().Start("y", Put("2"))
	s.until("c has both", func() bool { return len(acks.msgs) > 0 && acks.msgs[len(acks.msgs)-1].Durable == 2 })
	before := s.c.Disk(0).State()

	ballot := s.rivalBallot()
	s.forge(s.b, s.c, &pg.Prepare{Ballot: ballot})
	s.Run(10 * ms)
	pulls := listen[*pg.Pull](s, false, nil)
	offered := before.Last
	offered.Ballot = ballot
	s.forge(s.b, s.c, &pg.Offer{Ballot: ballot, Last: offered})
	pulls.await(1)
	if now := s.c.Disk(0).State(); now.Last != before.Last || now.Joined != before.Joined {
		t.Fatalf("c went from %+v to %+v before it had the new log", before, now)
	}
	s.Heal()
	s.await(first)
	s.await(second)
}

func TestT10LogReachesWhatACrashLeaves(t *testing.T) {
	s := newStage(t, rados.AckAll, shortLog)
	for range 10 {
		s.do("x", Append("."))
	}
	s.until("b applies everything", func() bool { return s.b.Disk(0).State().Applied.Seq == 10 })
	s.Run(5 * ms)
	s.b.Crash()
	applied, tail := s.b.Disk(0).State().Applied.Seq, s.a.Disk(0).State().Tail.Seq
	if applied == 10 || tail == 0 {
		t.Fatalf("the script missed its trap: b is at %d, the tail at %d", applied, tail)
	}
	if tail > applied {
		t.Fatalf("the log starts at %d, but b fell back to %d", tail, applied)
	}
}

func TestT11LateActivateIsRefused(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	var late func()
	s.Mon.Hold = func(_ pg.Proposal, commit func()) bool { late = commit; return true }
	s.a.Crash()
	s.a.Restart()
	s.until("a proposes all three", func() bool { return late != nil })
	s.Mon.Hold = nil
	s.kill(s.c)
	s.a.Crash()
	s.a.Restart()
	s.serves(s.a, s.b)
	s.do("x", Put("not on c"))
	late()
	s.Run(time.Second)
	if r := s.Mon.Record(0); len(r.Members) != 2 {
		t.Fatalf("the late proposal made the record %+v", r)
	}
}

func TestT11ActivateIsRefusedOnceANewerBallotHasBegun(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	before := s.Mon.Record(0).Ballot
	var late []func()
	s.Mon.Hold = func(_ pg.Proposal, commit func()) bool { late = append(late, commit); return true }
	s.a.Crash()
	s.a.Restart()
	s.until("a proposes all three", func() bool { return len(late) == 1 })
	s.kill(s.c)
	s.a.Crash()
	s.a.Restart()
	s.until("a proposes two", func() bool { return len(late) == 2 })
	late[0]()
	s.Run(time.Second)
	if r := s.Mon.Record(0); r.Ballot != before {
		t.Fatalf("the overtaken proposal made the record %+v", r)
	}
	s.Mon.Hold = nil
	late[1]()
}

func TestT12NewPrimaryWaitsForTheFences(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.client.OpenSession(7)
	s.Mon.Away(time.Second)
	s.kill(s.a)
	s.Run(100 * ms)
	s.b.Deaf, s.client.Deaf = true, true
	s.Mon.Fence(7)
	op := Put("fenced")
	op.Session = 7
	call := s.client.Start("x", op)
	s.until("b's record is made", func() bool { return s.Mon.Record(0).Primary == s.b.ID })
	s.Run(time.Second)
	if call.Done {
		t.Fatalf("b answered %v from a map without the fence", call.Reply.Code)
	}
	s.b.Deaf = false
	s.b.CatchUp()
	if code := s.await(call).Reply.Code; code != rados.Fenced {
		t.Fatalf("the write ended with %v", code)
	}
}

func TestT15PromiseTellsOnlyWhatIsDurable(t *testing.T) {
	s := newStage(t, rados.AckAll, nil)
	s.do("x", Put("1"))
	s.until("c applies it", func() bool { return s.c.Disk(0).State().Applied.Seq == 1 })
	promises := listen[*pg.Promise](s, false, nil)
	s.forge(s.b, s.c, &pg.Prepare{Ballot: s.rivalBallot()})
	promises.await(1)
	s.c.Crash()
	if told, kept := promises.msgs[0].State, s.c.Disk(0).State(); told != kept || told.Applied.Seq != 1 {
		t.Fatalf("c told %+v and kept %+v", told, kept)
	}
}

func TestT15JoinComesAfterItsCopies(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.Net.Cut(s.a.ID, s.c.ID)
	s.do("x", Put("copied"))
	s.Run(200 * ms)
	joins := listen[*pg.Joined](s, true, nil)
	s.kill(s.a)
	joins.await(1)
	s.c.Crash()
	if got, want := dump(s.c.Disk(0), true), dump(s.b.Disk(0), true); got != want || s.Events[pg.Copying] != 1 {
		t.Fatalf("c joined, but kept\n%swhere b has\n%s", got, want)
	}
}

func TestT16CancelledWriteCannotLandLate(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.do("x", Put("3"))
	var late []func()
	s.client.Filter = func(_ *osdproto.Op, deliver func()) bool { late = append(late, deliver); return false }
	fourth, fifth := s.client.Start("other", Put("4")), s.client.Start("x", Put("5"))
	s.client.Filter = nil
	fifth.Abandon()
	s.do("x", Put("6"))
	if len(late) != 2 || fourth.Done || !fifth.Unknown {
		t.Fatal("the script missed its trap")
	}
	late[1]()
	s.Run(time.Second)
	s.expect("x", "6")
	late[0]()
	s.await(fourth)
}

func TestSlowMemberDelaysNoWriteAndIsLeftOut(t *testing.T) {
	s := newStage(t, rados.AckQuorum, func(c *pg.Config) { c.Window = 16 })
	s.c.Stuck = true
	start := s.Now()
	for range 10 {
		s.do("x", Append("."))
	}
	if took := s.Now() - start; took > 200*ms {
		t.Fatalf("ten writes took %v of simulated time", took)
	}
	for range 20 {
		s.do("x", Append("."))
	}
	s.serves(s.a, s.b)
}

func TestActivePGServesWithoutMonitors(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.Mon.Away(time.Hour)
	s.c.Crash()
	for range 30 {
		s.do("x", Put("still"))
		s.expect("x", "still")
		s.Run(time.Second)
	}
}

func TestIdlePGSendsNothing(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.do("x", Put("1"))
	s.expect("x", "1")
	s.Run(10 * time.Second)
	sent := listen[pg.Message](s, true, nil)
	s.Run(time.Minute)
	if len(sent.msgs) > 0 {
		t.Fatalf("%d messages, the first a %T", len(sent.msgs), sent.msgs[0])
	}
}

func TestSilentClientIsForgottenOnlyLongAfterwards(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.do("x", Put("1"))
	s.client = s.NewClient()
	for _, want := range []int{2, 1} {
		// Time that passes at once, as in a suspend.
		for _, o := range s.OSDs {
			o.offset += object.ForgetAfter + time.Minute
		}
		s.do("x", Put("2"))
		if got := len(s.a.Disk(0).Results()); got != want {
			t.Fatalf("%d clients are remembered, want %d", got, want)
		}
	}
}

func TestSourceThatFellBackBehindItsOfferLevelsNobody(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.do("x", Put("1"))
	s.Run(2 * time.Second)
	s.Net.Cut(s.a.ID, s.c.ID)
	s.do("x", Append("2"))
	s.Run(100 * ms)

	// a comes back without having applied the append, learns from b that it is
	// committed, offers it to c as applied, and crashes before that is durable.
	pulls := listen[*pg.Pull](s, false, nil)
	s.a.Crash()
	s.Net.Mend()
	s.a.Restart()
	pulls.await(1)
	s.kill(s.a)
	s.Mon.Away(time.Second)
	s.a.Restart()
	if s.a.Disk(0).State().Applied.Seq != 1 {
		t.Fatal("the script missed its trap")
	}
	pulls.release()
	s.Run(500 * ms)
	if st := s.c.Disk(0).State(); st.Applied.Seq == 2 {
		t.Fatalf("c has joined with\n%s", dump(s.c.Disk(0), true))
	}
}
