package sim

import (
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

// expectNotStale fails if a read by a client that knows only the old primary
// returns what was overwritten before it began.
func (s *stage) expectNotStale(call *Call) {
	s.t.Helper()
	s.Run(time.Second)
	if call.Done && string(call.Reply.Data.B) == "old" {
		s.t.Fatal("the deposed primary served a stale read")
	}
}

func TestT5LeaseOfTheRecordsPrimaryIsWaitedOut(t *testing.T) {
	s := newStage(t, rados.AckQuorum, func(c *pg.Config) { c.Resend = 10 * ms })
	s.do("x", Put("old"))
	stale := s.depose()
	// The map's last primary is now b, whose promise says nothing of a's lease.
	s.Mon.MarkDown(s.b.ID)
	s.do("x", Put("new"))
	s.expectNotStale(stale.Start("x", Get()))
}

func TestT5LeaseRunsFromTheSendThatWasAnswered(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.do("x", Put("old"))
	s.Run(time.Second)
	acks := listen(s, false, func(p *Packet, _ *pg.Ack) bool { return p.To == s.a.ID })
	s.NewClient().Start("x", Get())
	acks.await(2)
	stale := s.depose()
	s.do("x", Put("new"))
	call := stale.Start("x", Get())
	s.Run(time.Second) // a asks again and again.
	acks.release()
	s.expectNotStale(call)
}

func TestRestartedMemberStillHonoursItsGrant(t *testing.T) {
	s := newStage(t, rados.AckQuorum, func(c *pg.Config) { c.Resend = 10 * ms })
	s.do("x", Put("old"))
	stale := s.depose()
	for _, o := range []*OSD{s.b, s.c} {
		o.Crash()
		o.Restart()
	}
	s.do("x", Put("new"))
	s.expectNotStale(stale.Start("x", Get()))
}

func TestT14LateGrantsValidateTheReadThatAsked(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.do("x", Put("old"))
	s.Run(time.Second)
	acks := listen[*pg.Ack](s, false, nil)
	call := s.client.Start("x", Get())
	acks.await(2)
	s.Net.Isolate(s.a.ID)
	s.Run(4 * pg.Lease)
	if call.Done {
		t.Fatal("a read without a lease")
	}
	acks.release()
	if got := string(s.await(call).Reply.Data.B); got != "old" {
		t.Fatalf("read %q", got)
	}
}

func TestT14GrantsCountForNothingAfterAPromise(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	s.do("x", Put("old"))
	s.Run(time.Second)
	acks := listen[*pg.Ack](s, false, nil)
	call := s.client.Start("x", Get())
	acks.await(2)
	s.Mon.Away(2 * time.Second)
	s.forge(s.b, s.a, &pg.Prepare{Ballot: s.rivalBallot()})
	acks.release()
	s.Run(time.Second)
	if call.Done {
		t.Fatal("a answered a read after it had promised a rival")
	}
	s.await(call)
}

func TestReadWaitsForTheWritesBeforeItAndNoOthers(t *testing.T) {
	s := newStage(t, rados.AckAll, nil)
	s.do("x", Put("a"))
	acks := listen[*pg.Ack](s, false, nil)
	s.client.Start("x", Append("b"))
	read := s.client.Start("x", Get())
	s.client.Start("x", Append("c"))
	s.Run(50 * ms)
	// One ack from each commits both writes at once.
	acks.packets = acks.packets[:0]
	s.Run(300 * ms)
	acks.release()
	if got := string(s.await(read).Reply.Data.B); got != "ab" {
		t.Fatalf("read %q", got)
	}
}
