package mon

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/internal/provision"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

var (
	adminKey  = auth.Identity{Role: auth.Admin, Name: "admin"}
	clientKey = auth.Identity{Role: auth.Client, Name: "app"}
)

// cluster is a group of real monitors on loopback.
type cluster struct {
	*provision.Layout
	t    *testing.T
	ctx  context.Context
	mons []*Monitor // Nil where stopped.
}

func layOut(t *testing.T, mons int) *cluster {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	c := &cluster{t: t, ctx: ctx, mons: make([]*Monitor, mons)}
	c.Layout = ok(provision.Create(t.TempDir(), provision.Spec{Mons: mons, OSDs: 1}))(t)
	t.Cleanup(func() { cancel(); c.stopAll() })
	return c
}

func newCluster(t *testing.T, mons int) *cluster {
	c := layOut(t, mons)
	for id := range rados.MonID(mons) {
		check(t, Format(Config{Dir: c.MonDir(id)}))
	}
	c.startAll()
	return c
}

func (c *cluster) start(id rados.MonID) {
	c.t.Helper()
	log := slog.New(slog.NewTextHandler(c.t.Output(), nil))
	c.mons[id] = ok(Start(c.ctx, Config{Dir: c.MonDir(id), Logger: log, compactEvery: 64}))(c.t)
}

func (c *cluster) stop(id rados.MonID) {
	if d := c.mons[id]; d != nil {
		c.mons[id] = nil
		if err := d.Close(); err != nil {
			c.t.Errorf("mon.%d: %v", id, err)
		}
	}
}

func (c *cluster) startAll() {
	for id, d := range c.mons {
		if d == nil {
			c.start(rados.MonID(id))
		}
	}
}

func (c *cluster) stopAll() {
	for id := range c.mons {
		c.stop(rados.MonID(id))
	}
}

func (c *cluster) eventually(what string, holds func() bool) {
	c.t.Helper()
	for !holds() {
		if c.ctx.Err() != nil {
			c.t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func (c *cluster) leader() (leader rados.MonID) {
	c.t.Helper()
	c.eventually("a monitor leads", func() bool {
		for _, d := range c.mons {
			if d != nil && d.node.view.Load().standing.Leading {
				leader = d.node.id
				return true
			}
		}
		return false
	})
	return leader
}

func (c *cluster) keys(id auth.Identity) *auth.Keys { return ok(c.Issue(id))(c.t) }

// client knows the given addresses, or else all.
func (c *cluster) client(id auth.Identity, addrs ...string) *monclient.Client {
	if addrs == nil {
		addrs = c.Monitors
	}
	mc := monclient.New(addrs, c.keys(id), nil)
	c.t.Cleanup(func() { mc.Close() })
	return mc
}

// dial connects to one monitor, with nothing that retries.
func (c *cluster) dial(id auth.Identity, mon rados.MonID) *wire.Client {
	conn := ok(wire.DialClient(c.ctx, c.Monitors[mon], wire.DialOptions{Keys: c.keys(id), Want: auth.MonIdentity(mon)}))(c.t)
	c.t.Cleanup(conn.Close)
	return conn
}

// fakeOSD listens, boots and reports as an OSD does, and stores nothing.
type fakeOSD struct {
	*monclient.Client
	id     rados.OSDID
	server *wire.Server
	upFrom rados.Epoch
}

func (c *cluster) listen(id auth.Identity, addr string) *wire.Server {
	s := wire.Serve(ok(net.Listen("tcp", addr))(c.t), wire.ServeOptions{Keys: c.keys(id)}, new(wire.Mux).Accept)
	c.t.Cleanup(s.Close)
	return s
}

func (c *cluster) bootOSD(id rados.OSDID) *fakeOSD {
	o := &fakeOSD{id: id, server: c.listen(auth.OSDIdentity(id), "127.0.0.1:0"), Client: c.client(auth.OSDIdentity(id))}
	o.upFrom = ok(o.Boot(c.ctx, bootAt(id, o.server.Addr())))(c.t)
	return o
}

func bootAt(id rados.OSDID, addr string) monproto.Boot {
	return monproto.Boot{
		Disk: rados.UUID{1, byte(id)}, Nonce: uint64(time.Now().UnixNano()), Addr: addr, Host: fmt.Sprintf("host%d", id), Size: 1 << 30,
	}
}

func (o *fakeOSD) kill() {
	o.server.Close()
	o.Close()
}

// peer activates the PGs that o leads with every placed OSD that is up, and
// returns the report that says so.
func (o *fakeOSD) peer(c *cluster) monproto.Report {
	m := ok(o.Refresh(c.ctx))(c.t)
	var begin monproto.Begin
	for _, pool := range m.Pools {
		for i := range pool.PGs() {
			if m.Primary(pool.PG(i)) == o.id {
				begin.PGs = append(begin.PGs, pool.PG(i))
			}
		}
	}
	var activate monproto.Activate
	report := monproto.Report{Epoch: m.Epoch, Size: 1 << 30, Used: 1 << 20, Room: 900 << 20}
	for i, begun := range ok(o.Begin(c.ctx, begin))(c.t).PGs {
		if begun.Code == rados.Misdirected { // A newer map has given the PG another primary.
			continue
		}
		pg, r := begin.PGs[i], pgrecord.Record{Ballot: begun.Ballot, Primary: o.id}
		for _, id := range m.Placement(pg) {
			if m.Up(id) {
				r.Members = append(r.Members, id)
			}
		}
		r.W = m.Pool(pg.Pool).WriteQuorum(len(r.Members))
		activate.PGs = append(activate.PGs, monproto.Proposal{PG: pg, Record: r})
		report.PGs = append(report.PGs, monproto.PGReport{PG: pg, Ballot: r.Ballot, Active: true, Objects: 1, Bytes: 10})
	}
	for i, code := range ok(o.Activate(c.ctx, activate))(c.t).Codes {
		if code != rados.OK {
			c.t.Fatalf("activate PG %s: %v", activate.PGs[i].PG, code)
		}
	}
	return report
}

// settle has osds peer and report until the cluster is settled.
func (c *cluster) settle(admin *monclient.Client, osds ...*fakeOSD) (status *rados.Status) {
	c.t.Helper()
	c.eventually("the cluster settles", func() bool {
		for _, o := range osds {
			check(c.t, o.Report(c.ctx, o.peer(c)))
		}
		status = ok(admin.Status(c.ctx))(c.t)
		return status.Settled
	})
	return status
}
