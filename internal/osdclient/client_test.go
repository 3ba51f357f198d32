package osdclient

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

type fixedMap struct{ m *clustermap.Map }

func (f fixedMap) Map() *clustermap.Map   { return f.m }
func (fixedMap) Changed() <-chan struct{} { return nil }

// fakeOSD hands each op that it receives to the test.
type fakeOSD struct {
	server *wire.Server
	ops    chan received
}

type received struct {
	*osdproto.Op
	conn *wire.Conn
}

func (o *fakeOSD) Admit(*wire.Conn, uint8, int) error { return nil }
func (o *fakeOSD) Idle(*wire.Conn)                    {}
func (o *fakeOSD) Closed(*wire.Conn, error)           {}

func (o *fakeOSD) Frame(c *wire.Conn, f wire.Frame) error {
	if f.Type == osdproto.HelloFrame {
		return nil
	}
	op := new(osdproto.Op)
	err := op.Decode(f.Head, f.Data)
	if err == nil {
		o.ops <- received{op, c}
	}
	return err
}

func (r received) send(typ uint8, head []byte) {
	r.conn.Send(wire.Frame{Type: typ, Head: head})
	r.conn.Flush()
}

func (r received) succeed() {
	r.send(osdproto.ReplyFrame, (&osdproto.Reply{Tag: r.Tag, Logged: true}).Append(nil))
}

func start(t *testing.T, mode rados.WireMode) (*Client, *fakeOSD) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ca, err := auth.NewCA(rados.NewUUID())
	check(err)
	osdKeys, err := ca.Issue(auth.OSDIdentity(0))
	check(err)
	keys, err := ca.Issue(auth.Identity{Role: auth.Client, Name: "test"})
	check(err)
	topology, err := placement.Default().WithOSD(0, "host", "", placement.WeightOf(1<<40))
	check(err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)

	osd := &fakeOSD{ops: make(chan received, 100)}
	osd.server = wire.Serve(l, wire.ServeOptions{Keys: osdKeys, AllowCRC: func() bool { return true }},
		func(*wire.Conn) (wire.Handler, error) { return osd, nil })
	t.Cleanup(osd.server.Close)
	c := New(fixedMap{&clustermap.Map{
		Epoch: 1, Wire: mode, Topology: topology, LastPool: 1,
		OSDs:  []clustermap.OSD{{Addr: osd.server.Addr(), Up: true, In: true, UpFrom: 1}},
		Pools: []clustermap.Pool{{ID: 1, Name: "p", Size: 1, MinSize: 1, Ack: rados.AckAll, Rule: placement.DefaultRule}},
	}}, keys, slog.New(slog.DiscardHandler))
	t.Cleanup(c.Close)
	return c, osd
}

func write(ctx context.Context, c *Client, name string, data []byte) error {
	reply, err := c.Do(ctx, &Request{
		Op: osdproto.Op{
			Kind: osdproto.Write, Pool: 1, Key: object.NewKey("", name),
			Effects: []object.Effect{{Kind: object.Write, Len: int64(len(data))}},
		},
		Borrowed: [][]byte{data},
	})
	if err != nil {
		return err
	}
	return ReplyError(reply)
}

func TestWriteIsResentAfterEveryKindOfBreak(t *testing.T) {
	for _, mode := range []rados.WireMode{rados.WireSecure, rados.WireCRC} {
		c, osd := start(t, mode)
		var g errgroup.Group
		g.Go(func() error { return write(t.Context(), c, "x", []byte("data")) })
		op := <-osd.ops
		if op.conn.CRC() != (mode == rados.WireCRC) {
			t.Errorf("with wire mode %s, CRC is %v", mode, op.conn.CRC())
		}
		for _, breakIt := range []func(received){
			func(r received) { r.conn.Close() },
			func(r received) { r.send(osdproto.ReplyFrame, []byte("junk")) },
			func(r received) { r.send(osdproto.FirstPeerFrame, nil) },
		} {
			breakIt(op)
			again := <-osd.ops
			if again.conn == op.conn || again.Request != op.Request || string(again.Data.B) != "data" {
				t.Fatalf("%+v came again as %+v", op, again)
			}
			op = again
		}
		op.succeed()
		if err := g.Wait(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestBytesInFlightAreBounded(t *testing.T) {
	c, osd := start(t, rados.WireCRC)
	data := make([]byte, laneBytes/2)
	var g errgroup.Group
	g.Go(func() error { return write(t.Context(), c, "first", data) })
	first := <-osd.ops

	// The PG answers nothing, so a write that finds no room gets no further than a probe.
	waiting, cancel := context.WithCancel(t.Context())
	defer cancel()
	second := make(chan error)
	go func() { second <- write(waiting, c, "second", data) }()
	if op := <-osd.ops; op.Kind != osdproto.List {
		t.Fatalf("%q was sent without room", op.Key.Name)
	}
	cancel()
	if err := <-second; !errors.Is(err, context.Canceled) || errors.Is(err, ErrOutcomeUnknown) {
		t.Fatalf("a write without room gives %v", err)
	}

	// Once the PG answers, the spare room takes one more, and that is all.
	g.Go(func() error { return write(t.Context(), c, "third", data) })
	(<-osd.ops).succeed()
	third := <-osd.ops
	g.Go(func() error { return write(t.Context(), c, "fourth", data) })
	(<-osd.ops).succeed()
	select {
	case op := <-osd.ops:
		t.Fatalf("%q was sent without room", op.Key.Name)
	case <-time.After(100 * time.Millisecond):
	}
	third.succeed()
	fourth := <-osd.ops
	fourth.succeed()
	first.succeed()
	if err := g.Wait(); err != nil || third.Key.Name != "third" || fourth.Key.Name != "fourth" {
		t.Fatalf("%q and %q came next; %v", third.Key.Name, fourth.Key.Name, err)
	}
}

func TestHeldOpsTakeNoRoom(t *testing.T) {
	c, osd := start(t, rados.WireCRC)
	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer cancel()
	for range laneBytes / opWeight {
		callers.Go(func() {
			op := osdproto.Op{Kind: osdproto.Poll, Pool: 1, Key: object.NewKey("", "a"), Talk: &osdproto.Talk{Watcher: 1}}
			_, _ = c.Do(ctx, &Request{Op: op})
		})
		<-osd.ops
	}
	done := make(chan error, 1)
	go func() { done <- write(ctx, c, "a", []byte("x")) }()
	got := <-osd.ops
	if got.Kind != osdproto.Write {
		t.Fatalf("an op of kind %d came in place of the write", got.Kind)
	}
	if got.succeed(); <-done != nil {
		t.Fatal("the write failed")
	}
}

func TestTimeoutNamesTheConnectionError(t *testing.T) {
	c, osd := start(t, rados.WireSecure)
	osd.server.Close()
	for limit := 10 * time.Millisecond; ; limit *= 2 {
		brief, cancel := context.WithTimeout(t.Context(), limit)
		err := write(brief, c, "x", nil)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, ErrOutcomeUnknown) || limit > time.Minute {
			t.Fatalf("a write that was never sent gives %v", err)
		}
		// The address shows once a dial has had the time to fail.
		if strings.Contains(err.Error(), "a connection to osd.0") && strings.Contains(err.Error(), osd.server.Addr()) {
			return
		}
	}
}
