package sim

import (
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/internal/resend"
	"github.com/shoal-storage/shoal/rados"
)

// Client drives a resend.Machine as the library does.
type Client struct {
	// Deaf keeps new maps from the client.
	Deaf bool
	// Filter, if set, sees each op as it is sent, and returns false to keep it
	// back. A script may call deliver later, any number of times.
	Filter func(op *osdproto.Op, deliver func()) bool
	// Mute drops the replies to the client.
	Mute bool

	c       *Cluster
	id      int
	machine *resend.Machine[*Call]
	conns   map[rados.OSDID]*conn
	tickAt  time.Duration
}

// Call is one op of a client, and in the end its outcome.
type Call struct {
	Done    bool
	Unknown bool // It failed, and may have taken effect.
	Reply   osdproto.Reply

	client   *Client
	op       resend.Op[*Call]
	request  osdproto.Op
	from, to int64
	epoch    rados.Epoch  // Of the client's map at the start,
	heard    rados.SnapID // and the last snapshot that it had heard of.
	then     func()
}

// NewClient returns a client with the newest map.
func (c *Cluster) NewClient() *Client {
	cl := &Client{c: c, id: len(c.Clients), conns: map[rados.OSDID]*conn{}, tickAt: resend.Never}
	cl.machine = resend.New[*Call](c.Mon.State.Map(), func() object.ClientID { return object.ClientID(c.rand.Uint64() | 1) })
	c.Clients = append(c.Clients, cl)
	return cl
}

// OpenSession lets the client's ops use a session.
func (cl *Client) OpenSession(id rados.SessionID) { cl.machine.OpenSession(id) }

// Start submits an op on an object.
func (cl *Client) Start(name string, op osdproto.Op) *Call {
	c := cl.c
	op.Key = object.NewKey("", name)
	call := cl.start(op)
	if op.Kind.Talks() {
		c.talks = append(c.talks, call)
	} else {
		c.calls = append(c.calls, call)
	}
	if op.Kind == osdproto.Write && op.Set != 0 {
		c.sets[name] = op.Set
	}
	return call
}

// start submits an op that no check looks at.
func (cl *Client) start(op osdproto.Op) *Call {
	c := cl.c
	op.Pool = c.Pool.ID
	c.moments++
	call := &Call{client: cl, request: op, from: c.moments, epoch: cl.machine.Map().Epoch, heard: cl.heard()}
	call.op.Op, call.op.Owner = op, call
	c.tracef("client %d starts %s", cl.id, describe(&op))
	cl.machine.Submit(&call.op, c.now)
	cl.act()
	return call
}

func (cl *Client) heard() rados.SnapID { return cl.machine.Map().Pool(cl.c.Pool.ID).LastSnap }

// Abandon cancels a call, as an ended context does.
func (call *Call) Abandon() {
	if cl := call.client; !call.Done {
		call.finish(osdproto.Reply{Code: rados.Cancelled}, cl.machine.Abandon(&call.op, cl.c.now))
		cl.act()
	}
}

func (call *Call) finish(r osdproto.Reply, unknown bool) {
	c := call.client.c
	c.moments++
	call.Done, call.Unknown, call.Reply, call.to = true, unknown, r, c.moments
	c.tracef("client %d ends %s: %v %q unknown=%v", call.client.id, describe(&call.request), r.Code, r.Data.B, unknown)
	if call.then != nil {
		c.After(0, call.then)
	}
}

func (cl *Client) setMap(m *clustermap.Map) {
	if !cl.Deaf {
		cl.machine.SetMap(m, cl.c.now)
		cl.act()
	}
}

// CatchUp gives the client the newest map.
func (cl *Client) CatchUp() { cl.setMap(cl.c.Mon.State.Map()) }

// Break breaks the client's connections. What it has sent still arrives.
func (cl *Client) Break() {
	for _, o := range cl.c.OSDs {
		if k := cl.conns[o.ID]; k != nil {
			k.breakOff()
		}
	}
}

func (cl *Client) act() {
	c := cl.c
	fx := cl.machine.Take()
	for _, id := range fx.Hangup {
		delete(cl.conns, id)
	}
	for _, id := range fx.Dial {
		cl.dial(c.OSDs[id])
	}
	for _, s := range fx.Send {
		cl.conns[s.To].send(&s.Op.Op)
	}
	for _, op := range fx.Done {
		if op.Owner != nil {
			op.Owner.finish(*op.Outcome.Reply, op.Outcome.Unknown)
		}
	}
	if at := cl.machine.Deadline(); at < cl.tickAt {
		cl.tickAt = at
		c.After(max(0, at-c.now), func() {
			if cl.tickAt == at {
				cl.tickAt = resend.Never
				cl.machine.Tick(c.now)
				cl.act()
			}
		})
	}
}

// conn is a client's connection: reliable and ordered until it breaks.
type conn struct {
	client   *Client
	osd      *OSD
	run      uint64
	up, down time.Duration // When the last frame arrives, each way.
	inbox    []*osdproto.Op
	open     int // Ops that the OSD has not released.
}

func (cl *Client) dial(o *OSD) {
	k := &conn{client: cl, osd: o}
	cl.conns[o.ID] = k
	cl.c.After(cl.c.upTo(2*ms), func() {
		switch {
		case !k.current():
		case !o.running:
			k.breakOff()
		default:
			k.run, o.conns = o.run, append(o.conns, k)
			cl.machine.Connected(o.ID, cl.c.now)
			cl.act()
		}
	})
}

func (k *conn) current() bool { return k.client.conns[k.osd.ID] == k }

func (k *conn) breakOff() {
	cl := k.client
	cl.c.After(cl.c.upTo(2*ms), func() {
		if k.current() {
			delete(cl.conns, k.osd.ID)
			cl.machine.Broken(k.osd.ID, cl.c.now)
			cl.act()
		}
	})
}

func (k *conn) send(op *osdproto.Op) {
	c, o := k.client.c, k.osd
	head, data := op.Append(nil), slices.Clone(op.Data.B)
	deliver := func() {
		if o.run == k.run {
			o.input(func() {
				arrived := new(osdproto.Op)
				k.inbox = append(k.inbox, must(arrived, arrived.Decode(head, buf.Buf{B: data})))
				k.drain()
			})
		}
	}
	if filter := k.client.Filter; filter != nil && !filter(op, deliver) {
		return
	}
	k.up = max(k.up, c.now+c.Net.clientDelay())
	c.After(k.up-c.now, deliver)
}

func (n *Network) clientDelay() time.Duration {
	if n.c.chance(n.Straggle) {
		return n.c.upTo(time.Second)
	}
	return n.c.upTo(2 * ms)
}

// drain submits the ops whose map the OSD has.
func (k *conn) drain() {
	o := k.osd
	for len(k.inbox) > 0 && o.cmap != nil && o.cmap.Epoch >= k.inbox[0].Epoch {
		v := &visit{conn: k}
		op := &pg.Op{Op: k.inbox[0], From: v}
		k.inbox = k.inbox[1:]
		k.open++
		o.step(o.cmap.Pool(op.Pool).PGOf(op.Key.Hash), func(g *pg.PG, s *pg.Step) { g.Submit(s, op) })
	}
}

func (k *conn) reread(op *osdproto.Op) {
	o := k.osd
	k.open++
	o.later(o.c.upTo(ms), func() {
		again := &pg.Op{Op: op, From: &visit{conn: k, repeated: true}}
		o.step(o.cmap.Pool(op.Pool).PGOf(op.Key.Hash), func(g *pg.PG, s *pg.Step) { g.Reread(s, again) })
	})
}

// visit is one send of an op, at its OSD.
type visit struct {
	conn               *conn
	answered, released bool
	repeated           bool // After a bad block.
}

func (v *visit) String() string { return "a simulated client" }

func visitOf(op *pg.Op) *visit {
	v, ok := op.From.(*visit)
	if !ok {
		panic("sim: an op that no client sent")
	}
	return v
}

func (v *visit) answer(a *pg.Answer) {
	if v.answered {
		panic("sim: an op was answered twice")
	}
	v.answered = true
	k := v.conn
	cl := k.client
	data, err := read(a.Parts)
	if err != nil && !v.repeated {
		k.reread(a.Op.Op)
		return
	}
	if err != nil {
		data, a.Reply = buf.Buf{}, osdproto.Reply{Tag: a.Reply.Tag, Epoch: a.Reply.Epoch, Code: rados.Corrupt}
	}
	reply := must(osdproto.DecodeReply(a.Reply.Append(nil), data))
	k.down = max(k.down, cl.c.now+cl.c.Net.clientDelay())
	cl.c.After(k.down-cl.c.now, func() {
		if k.current() && !cl.Mute {
			cl.machine.Reply(k.osd.ID, reply, cl.c.now)
			cl.act()
		}
	})
}

func (v *visit) release() {
	if !v.answered || v.released {
		panic("sim: an op was released twice, or unanswered")
	}
	v.released = true
	v.conn.open--
}
