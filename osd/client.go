package osd

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/meter"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// opOverhead is charged for each op beside its frame: its structures, and
	// the rounding of its buffer.
	opOverhead = 6 << 10
	// clientBacklog is how much of its replies a client may leave unread before
	// its ops are no longer read either.
	clientBacklog = 4 << 20
	// clientLargeReads is how much one client may have in large replies at once.
	clientLargeReads = 32 << 20
	// mapWait bounds the wait for a map that a client has and this OSD has not.
	mapWait = 2 * time.Second
)

// client serves one client's connection.
type client struct {
	worker
	conn     *wire.Conn
	rights   auth.Rights
	admitted int64        // Taken from the budget for the frame being read.
	fetching atomic.Int64 // Bytes of small reads at the disk.
	large    *budget
	gaveUpOn rados.Epoch // The map that the last wait did not bring.

	tally     *meter.Tally
	share     share
	limits    limits
	lastRead  atomic.Int64 // The size of the latest read's data.
	cappedAt  pg.Time
	cappedFor time.Duration
	waits     waits
	timer     *time.Timer

	// Of the frame being read.
	next    []byte  // The start of its head.
	arrived pg.Time // Zero unless it has had to wait.
	toll    toll
}

// request is an op, and the way back to its client.
type request struct {
	pg.Op
	client *client
	cost   int64
	passage
	bytes int64

	// Under client.waits.mu, while its data is fetched.
	why            rados.Wait
	earlier, later *request

	repeated bool // After a repair.
	read     read
	fetched  atomic.Bool // See fetch.
	head     [48]byte

	decoded  osdproto.Op
	oneQuery [1]osdproto.Query
}

// requests holds those of small reads, whose ends are easy to see, and which cost
// so little else that allocating shows.
var requests = sync.Pool{New: func() any { return new(request) }}

func (r *request) recycle() {
	*r = request{}
	requests.Put(r)
}

func (r *request) String() string { return r.client.conn.Peer().String() }

func requestOf(op *pg.Op) *request {
	r, ok := op.From.(*request)
	if !ok {
		panic("osd: an op that no client sent")
	}
	return r
}

func newClient(o *daemon, c *wire.Conn) *client {
	// A client that is dropped loses nothing: it sends its ops again when it wakes.
	c.DropIfStalled(func() bool { return o.ops.exhausted() || o.replies.exhausted() || o.pgConf.Gathered.Full() })
	host, _, _ := net.SplitHostPort(c.RemoteAddr().String()) // It is a TCP address.
	who := meter.Client{Caller: rados.Caller{Key: c.Peer().Name, Addr: host}}
	k := &client{
		worker: worker{o: o}, conn: c, rights: auth.RightsOf(o.mon.Map(), c.Peer()),
		large: newBudget(min(clientLargeReads, o.replies.size/2)),
		tally: o.meter.Open(who), share: share{instance: rand.Uint64(), eased: make(chan struct{}, 1)}, timer: time.NewTimer(0),
	}
	k.lastRead.Store(meter.OpBytes)
	o.clients.add(k)
	return k
}

func (c *client) greet(head []byte) error {
	hello, err := osdproto.DecodeHello(head)
	if err == nil {
		who := c.tally.Client()
		who.Instance, who.Program, who.PID = hello.Instance, hello.Program, hello.PID
		c.tally.Rename(who)
		c.share.instance = hello.Instance
	}
	return badFrame(err)
}

// Pace slows a client down for its caps, and for the sake of other clients.
func (c *client) Pace(typ uint8, head []byte, size int) error {
	c.next, c.arrived, c.toll = head, 0, toll{}
	switch {
	case typ == osdproto.HelloFrame && size <= 2*osdproto.MaxProgram:
		return nil
	case typ != osdproto.OpFrame || size > osdproto.MaxHead+rados.MaxObject:
		return fmt.Errorf("%w: type %d with %d bytes from a client", wire.ErrBadFrame, typ, size)
	}
	if err := c.awaitCaps(size); err != nil {
		return err
	}
	return c.awaitTurn()
}

// Admit slows a client down while memory or the disk is behind.
func (c *client) Admit(conn *wire.Conn, typ uint8, size int) error {
	if typ == osdproto.HelloFrame {
		return nil
	}
	ctx, cost := conn.Context(), int64(size)+opOverhead
	if size > maxScratch {
		cost += c.shareBytes(size)
	}
	if conn.Queued() > clientBacklog+int(c.large.size) {
		c.stall(rados.WaitClient, nil)
		defer c.resume()
		if err := conn.WaitQueued(ctx, clientBacklog); err != nil {
			return err
		}
	}
	if size > maxScratch {
		c.flush() // What came before must not wait while this arrives.
	}
	if !c.o.ops.try(cost) {
		c.stall(rados.WaitMemory, nil)
		defer c.resume()
		if err := c.o.ops.take(ctx, cost); err != nil {
			return err
		}
	}
	if c.admitted = cost; !c.o.store.HasRoom() {
		c.stall(rados.WaitDisk, nil)
		defer c.resume()
	}
	return c.o.store.WaitRoom(ctx)
}

// shareBytes is what the shards of the next op take beside it, if its pool is erasure-coded.
func (c *client) shareBytes(size int) int64 {
	if m := c.o.view.Load().m; m != nil {
		if pool := m.Pool(osdproto.PeekOp(c.next).Pool); pool != nil && pool.Coded() {
			return int64(size) * int64(pool.Size) / int64(pool.Erasure.Data)
		}
	}
	return 0
}

func (c *client) Idle(*wire.Conn) {
	c.share.run = 0
	c.flush()
}

func (c *client) Closed(conn *wire.Conn, err error) {
	c.flush()
	c.o.ops.give(c.admitted)
	c.o.clients.remove(c)
	c.tally.Close()
	c.o.logClosed(conn, err)
}

func (c *client) Frame(_ *wire.Conn, f wire.Frame) error {
	if f.Type == osdproto.HelloFrame {
		f.Data.Release()
		return c.greet(f.Head)
	}
	r := requests.Get().(*request)
	op := &r.decoded
	op.Queries = r.oneQuery[:0]
	if err := op.Decode(f.Head, f.Data); err != nil {
		f.Data.Release()
		return badFrame(err)
	}
	cost := c.admitted
	c.admitted = 0
	g, refusal := c.route(op)
	for ; refusal.Code == rados.OK; g, refusal = c.route(op) {
		if g == nil || !c.enter(g) {
			continue
		}
		r.Op, r.client, r.cost = pg.Op{Op: op, From: r, Reserve: op.UsesReserve()}, c, cost
		if t := c.step.Now; !op.Kind.Talks() {
			r.passage = passage{arrived: cmp.Or(c.arrived, t), submitted: t, weight: weightOf(int64(len(f.Head) + len(f.Data.B))), toll: c.toll}
			if g.pg.Peering() { // It costs others nothing, and would only fill its client's window.
				r.weight = 0
			}
			c.claim(r, g.pg.ID())
		}
		g.pg.Submit(&c.step, &r.Op)
		c.leave(g)
		return nil
	}
	reply := osdproto.Reply{Tag: op.Tag, Code: refusal.Code, Detail: refusal.Message}
	if m := c.o.view.Load().m; m != nil {
		reply.Epoch = m.Epoch
	}
	c.reply(c.conn, &reply)
	f.Data.Release()
	c.o.ops.give(cost)
	return nil
}

// route finds op's PG. Without a refusal, one that is nil or gone means that the map has just changed.
func (c *client) route(op *osdproto.Op) (*group, rados.Error) {
	if err := op.Check(); err != nil {
		return nil, refusalOf(err)
	}
	if (op.Kind == osdproto.Write || op.Kind == osdproto.Cancel) && (op.Request.Client == 0 || op.Request.ID == 0) {
		return nil, rados.Error{Code: rados.Invalid, Message: "the write has no id"}
	}
	m := c.mapFor(op)
	if m == nil {
		return nil, rados.Error{Code: rados.Again, Message: "the OSD does not have the client's map yet"}
	}
	if err := c.permit(m, op); err != nil {
		return nil, refusalOf(err)
	}
	if pool := m.Pool(op.Pool); pool != nil {
		id := pool.PGOf(op.Key.Hash)
		if m.Primary(id) != c.o.conf.ID {
			return nil, rados.Error{Code: rados.Misdirected}
		}
		return c.o.group(id), rados.Error{}
	}
	return nil, rados.Error{Code: rados.NoPool}
}

func refusalOf(err error) rados.Error {
	if refusal, ok := errors.AsType[*rados.Error](err); ok {
		return *refusal
	}
	return rados.Error{Code: rados.Invalid, Message: err.Error()}
}

// mapFor returns a map of at least op's epoch, or nil. Waiting on the
// reader keeps the client's ops in order.
func (c *client) mapFor(op *osdproto.Op) *clustermap.Map {
	v, epoch := c.o.view.Load(), op.Epoch
	if v.has(epoch) {
		return v.m
	}
	if epoch = max(epoch, 1); epoch == c.gaveUpOn {
		return nil
	}
	c.flush()
	c.arrived = cmp.Or(c.arrived, now())
	c.setFront(waiter{client: c, op: op.Preview(), arrived: c.arrived, why: rados.WaitMap})
	defer c.resume()
	timeout := time.NewTimer(mapWait)
	defer timeout.Stop()
	for ; !v.has(epoch); v = c.o.view.Load() {
		select {
		case <-v.next:
		case <-c.conn.Context().Done():
			return nil
		case <-timeout.C:
			c.gaveUpOn = epoch
			return nil
		}
	}
	return v.m
}

// logClosed tells only of connections that ended badly.
func (o *daemon) logClosed(c *wire.Conn, err error) {
	if errors.Is(err, wire.ErrBadFrame) || errors.Is(err, wire.ErrStalled) || errors.Is(err, errCappedTooLong) {
		o.log.Warn("closed a connection", "peer", c.Peer().String(), "addr", c.RemoteAddr().String(), "cause", err)
	}
}

// clients are the open connections of clients.
type clients struct {
	mu  sync.Mutex
	all map[*client]struct{}
}

func (cs *clients) add(c *client) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.all[c] = struct{}{}
}

func (cs *clients) remove(c *client) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.all, c)
}

func (cs *clients) list() []*client {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return slices.Collect(maps.Keys(cs.all))
}
