package osd_test

import (
	"context"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/provision"
	"github.com/shoal-storage/shoal/mon"
	"github.com/shoal-storage/shoal/osd"
	"github.com/shoal-storage/shoal/rados"
)

// dropRule says whether the network loses size bytes on a connection that one
// OSD made to another.
type dropRule func(from, to rados.OSDID, size int) bool

// faultyNet is three OSDs whose heartbeats pass through proxies. The last one is
// the victim.
type faultyNet struct {
	t       *testing.T
	ctx     context.Context
	layout  *provision.Layout
	admin   *monclient.Client
	osds    [3]*osd.OSD
	drop    atomic.Pointer[dropRule]
	stalled atomic.Int64 // Of the victim's disk.
	proxies sync.WaitGroup
}

const victim rados.OSDID = 2

func newFaultyNet(t *testing.T) *faultyNet {
	t.Parallel()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
	n := &faultyNet{t: t, ctx: ctx}
	var err error
	n.layout, err = provision.Create(t.TempDir(), provision.Spec{Mons: 1, OSDs: len(n.osds), OSDSize: 256 << 20})
	n.check(err)
	t.Cleanup(func() { cancel(); n.proxies.Wait() })
	n.check(mon.Format(mon.Config{Dir: n.layout.MonDir(0)}))
	monitor, err := mon.Start(ctx, mon.Config{Dir: n.layout.MonDir(0), Logger: slog.New(slog.NewTextHandler(t.Output(), nil))})
	n.check(err)
	t.Cleanup(func() { n.check(monitor.Close()) })
	c, err := n.layout.Admin()
	n.check(err)
	n.admin = monclient.New(c.Monitors, c.Keys, nil)
	t.Cleanup(func() { n.admin.Close() })
	for id := range rados.OSDID(len(n.osds)) {
		n.check(osd.Format(osd.Config{Dir: n.layout.OSDDir(id)}))
		n.start(id)
	}
	n.awaitAllUp()
	return n
}

func (n *faultyNet) check(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *faultyNet) start(id rados.OSDID) {
	route := func(to rados.OSDID, addr string) string { return n.proxy(id, to, addr) }
	stalled := func() time.Duration {
		if id != victim {
			return 0
		}
		return time.Duration(n.stalled.Load())
	}
	o, err := osd.Start(n.ctx, osd.Config{Dir: n.layout.OSDDir(id)}.WithFaults(route, stalled))
	n.check(err)
	n.osds[id] = o
	n.t.Cleanup(func() { n.check(o.Close()) })
}

// proxy returns an address that carries one connection to addr.
func (n *faultyNet) proxy(from, to rados.OSDID, addr string) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		n.t.Error(err)
		return addr
	}
	context.AfterFunc(n.ctx, func() { l.Close() })
	n.proxies.Go(func() {
		near, err := l.Accept()
		l.Close()
		if err != nil {
			return
		}
		defer near.Close()
		far, err := net.Dial("tcp", addr)
		if err != nil {
			return
		}
		defer far.Close()
		n.proxies.Go(func() { n.carry(near, far, from, to) })
		n.carry(far, near, from, to)
	})
	return l.Addr().String()
}

// carry delivers nothing after a loss, like TCP whose resends are lost as well.
func (n *faultyNet) carry(dst, src net.Conn, from, to rados.OSDID) {
	defer dst.Close()
	for b := make([]byte, 64<<10); ; {
		size, err := src.Read(b)
		if err != nil {
			return
		}
		if drop := n.drop.Load(); drop != nil && (*drop)(from, to, size) {
			_, _ = io.Copy(io.Discard, src)
			return
		}
		if _, err := dst.Write(b[:size]); err != nil {
			return
		}
	}
}

func (n *faultyNet) await(what string, holds func(*clustermap.Map) bool) *clustermap.Map {
	n.t.Helper()
	for {
		m, err := n.admin.Refresh(n.ctx)
		if err != nil {
			n.t.Fatalf("waiting until %s: %v; the OSDs are %+v", what, err, n.admin.Map().OSDs)
		}
		if holds(m) {
			return m
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (n *faultyNet) awaitAllUp() *clustermap.Map {
	n.t.Helper()
	return n.await("all are up", func(m *clustermap.Map) bool { return m.Up(0) && m.Up(1) && m.Up(victim) })
}

func (n *faultyNet) awaitDown(reason string) *clustermap.Map {
	n.t.Helper()
	return n.await("the victim is down with "+reason, func(m *clustermap.Map) bool {
		return !m.Up(victim) && strings.Contains(m.OSD(victim).Reason, reason)
	})
}

func cutOff(from, to rados.OSDID, _ int) bool { return from == victim || to == victim }

func TestHalfDeadOSDStaysDownWithAReason(t *testing.T) {
	for _, fault := range []struct {
		name, reason string
		stalled      time.Duration
		drop         dropRule
	}{
		{"stuck disk", "its disk is stuck", time.Minute, nil},
		{"cut off from peers", "cannot reach osd.0, osd.1", 0, cutOff},
		{"large packets lost", "large packets between it and osd.0, osd.1", 0,
			func(from, to rados.OSDID, size int) bool { return size > 4000 && cutOff(from, to, size) }},
		{"no way in", "osd.0, osd.1 cannot connect to it", 0, func(_, to rados.OSDID, _ int) bool { return to == victim }},
	} {
		t.Run(fault.name, func(t *testing.T) {
			n := newFaultyNet(t)
			before := n.awaitAllUp()
			n.stalled.Store(int64(fault.stalled))
			if fault.drop != nil {
				n.drop.Store(&fault.drop)
			}
			n.awaitDown(fault.reason)
			time.Sleep(3 * time.Second) // Long enough to try again, and to vote others down.
			for i, o := range n.awaitDown(fault.reason).OSDs {
				if o.UpFrom != before.OSDs[i].UpFrom || o.Up != (o.ID != victim) {
					t.Errorf("%+v, and before the fault %+v", o, before.OSDs[i])
				}
			}
			n.stalled.Store(0)
			n.drop.Store(nil)
			n.awaitAllUp()
		})
	}
}

func TestOnlyWitnessesThatAreUpKeepAnOSDDown(t *testing.T) {
	n := newFaultyNet(t)
	n.drop.Store(new(dropRule(cutOff)))
	n.awaitDown("cannot reach")

	// A restart is no way round them.
	n.check(n.osds[victim].Close())
	n.check(n.osds[0].Close())
	n.start(victim)
	n.awaitDown("cannot reach osd.1;")

	n.check(n.osds[1].Close())
	n.await("it is up alone", func(m *clustermap.Map) bool { return m.Up(victim) })
}
