package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

// stage is a clean PG on a, b and c, in placement order, for a script to play
// on. When the script ends, the cluster must heal and pass Verify.
type stage struct {
	*Cluster
	t       *testing.T
	a, b, c *OSD
	client  *Client
}

func newStage(t *testing.T, ack rados.AckMode, tune func(*pg.Config)) *stage {
	t.Helper()
	return stageOf(t, Options{OSDs: 3, Pool: monproto.CreatePool{Size: 3, PGs: 1, Ack: ack}, Tune: tune})
}

// spare returns a stage with a fourth OSD, which holds nothing.
func spare(t *testing.T, ack rados.AckMode) (s *stage, d *OSD) {
	t.Helper()
	s = stageOf(t, Options{OSDs: 4, Pool: monproto.CreatePool{Size: 3, PGs: 1, Ack: ack}})
	return s, s.OSDs[0+1+2+3-s.a.ID-s.b.ID-s.c.ID]
}

func stageOf(t *testing.T, o Options) *stage {
	t.Helper()
	s := &stage{t: t, Cluster: New(o)}
	order := s.Mon.State.Map().Placement(s.Pool.PG(0))
	s.a, s.b, s.c, s.client = s.OSDs[order[0]], s.OSDs[order[1]], s.OSDs[order[2]], s.NewClient()
	s.until("the PG is clean", s.Clean)
	t.Cleanup(func() {
		if err := s.Verify(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// shortLog makes a few writes enough for a gap, and pulls one object at a time.
func shortLog(c *pg.Config) { c.LogClean, c.LogDegraded, c.TrimBatch, c.PageItems = 0, 8, 1, 1 }

func (s *stage) until(what string, done func() bool) {
	s.t.Helper()
	if !s.RunUntil(30*time.Second, done) {
		s.t.Fatalf("never happened: %s", what)
	}
}

func (s *stage) await(call *Call) *Call {
	s.t.Helper()
	s.until("an op ends", func() bool { return call.Done })
	return call
}

func (s *stage) do(name string, op osdproto.Op) *Call {
	s.t.Helper()
	call := s.await(s.client.Start(name, op))
	if call.Reply.Code != rados.OK {
		s.t.Fatalf("%s: %v", describe(&call.request), call.Reply.Code)
	}
	return call
}

func (s *stage) expect(name, data string) {
	s.t.Helper()
	if got := string(s.do(name, Get()).Reply.Data.B); got != data {
		s.t.Fatalf("%s holds %q, want %q", name, got, data)
	}
}

func (s *stage) kill(o *OSD) {
	o.Crash()
	s.Mon.MarkDown(o.ID)
}

// serves waits until the PG is active on exactly these OSDs, led by the first.
func (s *stage) serves(members ...*OSD) {
	s.t.Helper()
	s.until("the PG serves with the expected members", func() bool {
		r, report := s.Mon.Record(0), members[0].Report(0)
		return report.Active && report.Ballot == r.Ballot && len(r.Members) == len(members) &&
			!slices.ContainsFunc(members, func(o *OSD) bool { return !slices.Contains(r.Members, o.ID) })
	})
}

// depose takes the lead from a behind its back, and that of the client returned.
func (s *stage) depose() *Client {
	stale := s.NewClient()
	stale.Deaf, s.a.Deaf = true, true
	s.Net.Isolate(s.a.ID)
	s.Mon.MarkDown(s.a.ID)
	s.client.CatchUp()
	return stale
}

// tap collects the messages of type M that match. They go on if pass is set.
type tap[M pg.Message] struct {
	s       *stage
	packets []*Packet
	msgs    []M
}

func listen[M pg.Message](s *stage, pass bool, match func(*Packet, M) bool) *tap[M] {
	t := &tap[M]{s: s}
	s.Net.Filter = func(p *Packet) bool {
		m, ok := p.Msg.(M)
		if !ok || match != nil && !match(p, m) {
			return true
		}
		t.packets, t.msgs = append(t.packets, p), append(t.msgs, m)
		return pass
	}
	return t
}

func (t *tap[M]) await(n int) {
	t.s.t.Helper()
	t.s.until("the awaited message is sent", func() bool { return len(t.packets) >= n })
}

// release stops listening and delivers all that was collected.
func (t *tap[M]) release() {
	t.s.Net.Filter = nil
	for _, p := range t.packets {
		t.s.Net.Deliver(p)
	}
}

// forge delivers a message that a script has made up.
func (s *stage) forge(from, to *OSD, m pg.Message) {
	id := s.Pool.PG(0)
	s.Net.Deliver(&Packet{From: from.ID, To: to.ID, PG: id, Msg: m, head: pg.Encode(nil, id, m)})
}

// rivalBallot is a ballot that no running attempt owns.
func (s *stage) rivalBallot() rados.Ballot {
	return s.Mon.State.Begin(s.Mon.Primary(0), monproto.Begin{PGs: []rados.PGID{s.Pool.PG(0)}}).PGs[0].Ballot
}
