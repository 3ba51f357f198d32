package resend

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// world is a machine against a model cluster that is as unkind as the protocol
// allows. What a broken connection had in flight still arrives, at any later time.
type world struct {
	t      *testing.T
	rng    *rand.Rand
	m      *Machine[*call]
	now    time.Duration
	faulty bool
	trace  []uint64 // Of the sends.

	cmap    *clustermap.Map
	results [4]object.Results // By PG.
	clock   int               // Orders the events below.
	dialing []rados.OSDID
	conns   [3]*conn
	strays  []osdproto.Op
	calls   []*call
	session rados.SessionID
}

type conn struct {
	ops     []osdproto.Op
	replies []*osdproto.Reply
}

// call is a write. Its number travels in Mtime.
type call struct {
	op                       Op[*call]
	key                      object.Key
	started, ended, landedAt int
	landed                   int
	succeeded, unknown       bool
}

func (w *world) tick() int { w.clock++; return w.clock }

func (w *world) drain() {
	fx := w.m.Take()
	for _, osd := range fx.Hangup {
		w.drop(osd)
	}
	w.dialing = append(w.dialing, fx.Dial...)
	for _, s := range fx.Send {
		w.conns[s.To].ops = append(w.conns[s.To].ops, s.Op.Op)
		w.trace = append(w.trace, s.Op.Tag, uint64(s.To), s.Op.Request.ID, s.Op.Request.Lowest)
	}
	for _, o := range fx.Done {
		c := o.Owner
		if c.ended != 0 {
			w.t.Fatal("an op ended twice")
		}
		c.ended, c.succeeded, c.unknown = w.tick(), o.Outcome.Reply.Code == rados.OK, o.Outcome.Unknown
	}
}

func (w *world) drop(osd rados.OSDID) {
	if c := w.conns[osd]; c != nil {
		w.strays = append(w.strays, c.ops...)
	}
	w.conns[osd] = nil
	w.dialing = slices.DeleteFunc(w.dialing, func(id rados.OSDID) bool { return id == osd })
}

// log runs a write or a no-op as a primary does.
func (w *world) log(op osdproto.Op) object.Result {
	table := w.results[w.cmap.Pool(testPool).PGOf(op.Key.Hash).Index()]
	if result, done := table.Lookup(op.Request); done {
		return result
	}
	var result object.Result
	switch {
	case op.Kind == osdproto.Cancel:
		result.Code = rados.Cancelled
	case w.cmap.Fenced(op.Session):
		result.Code = rados.Fenced
	default:
		c := w.calls[op.Mtime]
		c.landed, c.landedAt = c.landed+1, w.tick()
	}
	table.Apply(&object.Entry{Request: op.Request, Result: result})
	return result
}

func (w *world) serve(osd rados.OSDID, op osdproto.Op) *osdproto.Reply {
	r := &osdproto.Reply{Tag: op.Tag, Epoch: w.cmap.Epoch}
	switch luck := w.rng.IntN(12); {
	case w.cmap.Primary(w.cmap.Pool(testPool).PGOf(op.Key.Hash)) != osd:
		r.Code = rados.Misdirected
	case w.faulty && luck == 0:
		r.Code = rados.NoSpace
	case w.faulty && luck == 1:
		r.Code = rados.Again
	case w.faulty && luck == 2:
		w.log(op)
		r.Code = rados.Again
	default:
		r.Code = w.log(op).Code
		r.Logged = r.Code != rados.Stale
	}
	return r
}

func (w *world) step() {
	osd := rados.OSDID(w.rng.IntN(3))
	c := w.conns[osd]
	switch luck := w.rng.IntN(100); {
	case luck < 30 && c != nil && len(c.ops) > 0:
		c.replies, c.ops = append(c.replies, w.serve(osd, c.ops[0])), c.ops[1:]
	case luck < 60 && c != nil && len(c.replies) > 0:
		w.m.Reply(osd, c.replies[0], w.now)
		c.replies = c.replies[1:]
	case luck < 65 && slices.Contains(w.dialing, osd):
		w.drop(osd)
		w.conns[osd] = &conn{}
		w.m.Connected(osd, w.now)
	case luck < 66 && len(w.strays) > 0 && w.rng.IntN(8) == 0:
		i := w.rng.IntN(len(w.strays))
		w.log(w.strays[i])
		w.strays = slices.Delete(w.strays, i, i+1)
	case luck < 72:
		w.now += time.Duration(w.rng.IntN(40)) * time.Millisecond
		w.m.Tick(w.now)
	case luck < 77:
		w.m.SetMap(w.cmap, w.now)
	case !w.faulty:
	case luck < 90:
		w.submit()
	case luck < 95 && len(w.calls) > 0:
		if c := w.calls[len(w.calls)-1-w.rng.IntN(min(len(w.calls), 8))]; c.ended == 0 {
			c.ended, c.unknown = w.tick(), w.m.Abandon(&c.op, w.now)
			c.op = Op[*call]{} // The driver reuses it at once.
		}
	case luck < 98 && (c != nil || slices.Contains(w.dialing, osd)):
		w.drop(osd)
		w.m.Broken(osd, w.now)
	case luck >= 98:
		w.changeMap(osd)
	}
	w.drain()
}

func (w *world) submit() {
	c := &call{key: object.NewKey("", fmt.Sprint(w.rng.IntN(6))), started: w.tick()}
	c.op = Op[*call]{Owner: c, Op: osdproto.Op{Kind: osdproto.Write, Pool: testPool, Key: c.key, Mtime: int64(len(w.calls))}}
	if w.rng.IntN(4) == 0 {
		c.op.Session = w.session
	}
	w.calls = append(w.calls, c)
	w.m.Submit(&c.op, w.now)
}

func (w *world) changeMap(osd rados.OSDID) {
	var inc clustermap.Increment
	switch w.rng.IntN(3) {
	case 0:
		inc.StandIns = []clustermap.StandIn{{PG: rados.PGAt(testPool, 2, w.rng.IntN(4)), Primary: osd}}
	case 1:
		booted := *w.cmap.OSD(osd)
		booted.UpFrom = w.cmap.Epoch + 1
		inc.OSDs = []clustermap.OSD{booted}
	default:
		inc.Fences = []clustermap.Fence{{Session: w.session, Epoch: w.cmap.Epoch + 1}}
		w.session++
		w.m.OpenSession(w.session)
	}
	w.cmap = apply(w.t, w.cmap, inc)
}

func (w *world) check() {
	for i, c := range w.calls {
		switch {
		case c.ended == 0:
			w.t.Fatalf("write %d never ended", i)
		case c.landed > 1:
			w.t.Fatalf("write %d was applied %d times", i, c.landed)
		case !c.unknown && c.succeeded != (c.landed == 1):
			w.t.Fatalf("write %d was applied %d times, but succeeded is %v", i, c.landed, c.succeeded)
		}
		for j, later := range w.calls[i:] {
			if later.key == c.key && later.started > c.ended && later.succeeded && c.landedAt > later.landedAt {
				w.t.Fatalf("write %d landed after write %d", i, i+j)
			}
		}
	}
}

func runWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, rng: rand.New(rand.NewPCG(seed, 0)), cmap: firstMap(t, 2), faulty: true, session: 1}
	for i := range w.results {
		w.results[i] = object.Results{}
	}
	w.m = New[*call](w.cmap, func() object.ClientID { return object.ClientID(w.rng.Uint64() | 1) })
	w.m.OpenSession(w.session)
	for range 1500 {
		w.step()
	}
	w.faulty = false
	for steps := 0; !w.m.Idle(); steps++ {
		if w.step(); steps > 100_000 {
			t.Fatalf("an op still waits for %+v, long after the last fault", w.m.Waiting(w.m.ops.first))
		}
	}
	for _, op := range w.strays {
		w.log(op)
	}
	w.check()
	if n := len(w.m.objects) + len(w.m.byTag) + w.m.orphans; n != 0 || w.m.ids.lowest != w.m.ids.next {
		t.Fatalf("an idle machine keeps %d records, and ids %d to %d", n, w.m.ids.lowest, w.m.ids.next)
	}
	return w
}

func TestExactlyOnceUnderFaults(t *testing.T) {
	seeds := uint64(1000)
	if testing.Short() {
		seeds = 50
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { runWorld(t, seed) })
	}
}

func TestSeedReplays(t *testing.T) {
	a, b := runWorld(t, 1), runWorld(t, 1)
	if len(a.trace) == 0 || !slices.Equal(a.trace, b.trace) {
		t.Fatalf("two runs of one seed sent %d and %d ops, not all alike", len(a.trace)/4, len(b.trace)/4)
	}
}
