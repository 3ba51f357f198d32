package osd_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
	"github.com/shoal-storage/shoal/rados"
)

// patience is far more than anything here takes on a loaded machine.
const patience = 2 * time.Minute

// rig is an embedded cluster with one pool.
type rig struct {
	*embedded.Cluster
	t    *testing.T
	ctx  context.Context
	dir  string
	pool *librados.Pool

	mu  sync.Mutex
	log strings.Builder
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *rig) logged(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Contains(r.log.String(), text)
}

func newRig(t *testing.T, osds int, options ...librados.CreatePoolOption) *rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	r := &rig{t: t, ctx: ctx, dir: t.TempDir()}
	var err error
	r.Cluster, err = embedded.Start(ctx, r.dir, embedded.OSDs(osds), embedded.OSDSize(256<<20), embedded.WithLogger(slog.New(slog.NewTextHandler(r, nil))))
	r.check(err)
	t.Cleanup(func() { r.check(r.Close()) })
	r.pool, err = r.Client().CreatePool(ctx, "p", append([]librados.CreatePoolOption{librados.PoolSize(min(osds, 3))}, options...)...)
	r.check(err)
	r.check(r.Client().WaitSettled(ctx))
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) until(what string, done func(*rados.Status) bool) {
	r.t.Helper()
	for {
		status, err := r.Client().Status(r.ctx)
		if err != nil {
			r.t.Fatalf("waiting until %s: %v", what, err)
		}
		if done(status) {
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// raw is a connection that sends whatever a test likes, unchecked.
type raw struct {
	*wire.Conn
	r       *rig
	replies chan *osdproto.Reply
}

func (r *rig) dial(id rados.OSDID) *raw {
	r.t.Helper()
	c, err := conf.LoadClient(r.ConfPath())
	r.check(err)
	k := &raw{r: r, replies: make(chan *osdproto.Reply)}
	k.Conn, err = wire.Dial(r.ctx, clustermap.Of(r.Client()).OSD(id).Addr, wire.DialOptions{Keys: c.Keys, Want: auth.OSDIdentity(id)}, k)
	r.check(err)
	r.t.Cleanup(k.Close)
	return k
}

func (*raw) Admit(*wire.Conn, uint8, int) error { return nil }
func (*raw) Idle(*wire.Conn)                    {}
func (*raw) Closed(*wire.Conn, error)           {}

// Frame blocks until the test asks for the reply, as a client that does not read.
func (k *raw) Frame(c *wire.Conn, f wire.Frame) error {
	reply, err := osdproto.DecodeReply(f.Head, f.Data)
	if err == nil {
		select {
		case k.replies <- reply:
		case <-c.Context().Done():
		}
	}
	return err
}

func (r *rig) op(kind osdproto.OpKind, name string) *osdproto.Op {
	m := clustermap.Of(r.Client())
	return &osdproto.Op{Kind: kind, Epoch: m.Epoch, Pool: m.PoolNamed("p").ID, Key: object.NewKey("", name)}
}

func (k *raw) send(op *osdproto.Op) {
	k.Send(wire.Frame{Type: osdproto.OpFrame, Head: op.Append(nil), Data: op.Data})
	k.Flush()
}

func (k *raw) reply() *osdproto.Reply {
	k.r.t.Helper()
	select {
	case reply := <-k.replies:
		return reply
	case <-k.Done():
		k.r.t.Fatal(k.Err())
	case <-k.r.ctx.Done():
		k.r.t.Fatal("no reply")
	}
	return nil
}

func (k *raw) call(op *osdproto.Op) *osdproto.Reply {
	k.r.t.Helper()
	k.send(op)
	return k.reply()
}
