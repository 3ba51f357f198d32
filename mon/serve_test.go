package mon

import (
	"errors"
	"io/fs"
	"slices"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pgrecord"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

func TestRoles(t *testing.T) {
	c := newCluster(t, 1)
	c.leader()
	everyone := []auth.Role{auth.Mon, auth.OSD, auth.Admin, auth.Client}
	allowed := map[string][]auth.Role{
		"subscribe": everyone, "latest": everyone, "status": everyone,
		"boot": {auth.OSD}, "unreachable": {auth.OSD}, "begin": {auth.OSD}, "activate": {auth.OSD}, "report": {auth.OSD},
		"down":        {auth.OSD, auth.Admin},
		"fence":       {auth.Client, auth.Admin},
		"create-pool": {auth.Admin}, "remove-pool": {auth.Admin},
		"list-pgs": everyone, "records": {auth.OSD}, "rebuild": {auth.OSD},
		"edit": {auth.Admin}, "set-pool": {auth.Admin}, "ok-to-stop": {auth.Admin}, "safe-to-destroy": {auth.Admin},
		"usage": everyone, "seal": {auth.OSD}, "preview-setting": {auth.Admin},
		"set-setting": {auth.Admin}, "start-scrub": {auth.Admin}, "scrub-progress": {auth.Admin},
		"preview-lost": {auth.Admin}, "mark-lost": {auth.Admin},
		"create-snapshot": {auth.Admin}, "remove-snapshots": {auth.Admin}, // Of a whole pool.
	}
	for _, who := range []auth.Identity{auth.MonIdentity(0), auth.OSDIdentity(0), adminKey, clientKey} {
		conn := c.dial(who, 0)
		for name, roles := range allowed {
			_, err := wire.Method[monproto.None, monproto.None](name).Call(c.ctx, conn, monproto.None{})
			unrouted := errors.Is(err, rados.Unsupported) && name != "edit" // An empty edit looks like one of a newer program.
			if unrouted || errors.Is(err, fs.ErrPermission) == slices.Contains(roles, who.Role) {
				t.Errorf("%s by %v: %v", name, who, err)
			}
		}
		_, err := wire.DialClient(c.ctx, c.Monitors[0], wire.DialOptions{Keys: c.keys(who), Want: auth.AnyMon(), Lane: raftLane})
		wantError(t, err, fs.ErrPermission, "only the other monitors")
	}
	a, b := c.bootOSD(0), c.bootOSD(1)
	wantError(t, a.Down(c.ctx, monproto.Down{OSD: b.id, UpFrom: b.upFrom}), fs.ErrPermission, "only itself")
	check(t, a.Down(c.ctx, monproto.Down{OSD: a.id, UpFrom: a.upFrom}))
	if m := a.Map(); m.Up(a.id) || !m.Up(b.id) {
		t.Errorf("the OSDs are %+v", m.OSDs)
	}
}

func TestClientsThatCannotSucceedFailWithoutADeadline(t *testing.T) {
	c := layOut(t, 3)
	check(t, Format(Config{Dir: c.MonDir(1)}))
	c.start(1)
	foreign := ok(ok(auth.NewCA(rados.NewUUID()))(t).Issue(adminKey))(t)
	mc := monclient.New(c.Monitors, foreign, nil)
	wantError(t, mc.Connect(c.ctx), fs.ErrPermission, "another cluster")
	check(t, mc.Close())
	wantError(t, mc.Connect(c.ctx), monclient.ErrClosed, "")

	osd := c.listen(auth.OSDIdentity(0), "127.0.0.1:0")
	wantError(t, c.client(adminKey, osd.Addr()).Connect(c.ctx), auth.ErrWrongPeer, osd.Addr())
	wantError(t, c.client(adminKey, []string{}...).Connect(c.ctx), rados.Invalid, "no monitor address")
}

func TestMalformedRequests(t *testing.T) {
	c := newCluster(t, 1)
	c.leader()
	conn := c.dial(auth.OSDIdentity(0), 0)
	_, err := wire.Method[string, monproto.None]("begin").Call(c.ctx, conn, "text")
	wantError(t, err, rados.Invalid, "begin")
	_, err = monproto.BeginCall.Call(c.ctx, conn, monproto.Begin{PGs: make([]rados.PGID, monproto.MaxBatch+1)})
	wantError(t, err, rados.TooLarge, "1024")
	huge := monproto.Proposal{Record: pgrecord.Record{Members: make([]rados.OSDID, maxValue)}}
	_, err = monproto.ActivateCall.Call(c.ctx, conn, monproto.Activate{PGs: []monproto.Proposal{huge}})
	wantError(t, err, rados.TooLarge, "limit")
	ok(monproto.ReportCall.Call(c.ctx, conn, monproto.Report{PGs: []monproto.PGReport{{PG: rados.PGID{Pool: 7, Bits: 99}}}}))(t)
	ok(monproto.UnreachableCall.Call(c.ctx, conn, monproto.Unreachable{OSD: -5}))(t)
	if epoch := ok(monproto.StatusCall.Call(c.ctx, conn, monproto.None{}))(t).Epoch; epoch != 1 {
		t.Errorf("bad requests led to epoch %d", epoch)
	}
}

func TestBadRaftFramesCloseOnlyTheirConnection(t *testing.T) {
	c := newCluster(t, 3)
	message := func(typ pb.MessageType, from, to rados.MonID) buf.Buf {
		return buf.Buf{B: ok(proto.Marshal(&pb.Message{Type: typ.Enum(), From: new(raftID(from)), To: new(raftID(to))}))(t)}
	}
	for what, f := range map[string]wire.Frame{
		"another type":     {Type: vitalsFrame + 1},
		"bad vitals":       {Type: vitalsFrame, Data: buf.Buf{B: make([]byte, 4)}},
		"not a message":    {Type: raftFrame, Data: buf.Buf{B: []byte{0xff}}},
		"another sender":   {Type: raftFrame, Data: message(pb.MsgHeartbeat, 2, 0)},
		"another receiver": {Type: raftFrame, Data: message(pb.MsgHeartbeat, 1, 2)},
		"a proposal":       {Type: raftFrame, Data: message(pb.MsgProp, 1, 0)},
	} {
		conn := ok(wire.DialClient(c.ctx, c.Monitors[0], wire.DialOptions{Keys: c.keys(auth.MonIdentity(1)), Want: auth.AnyMon(), Lane: raftLane}))(t)
		conn.Send(f)
		conn.Flush()
		c.eventually("the monitor hangs up on "+what, func() bool { return conn.Err() != nil })
	}
	ok(c.client(adminKey).Fence(c.ctx, 1))(t)
}

func TestBatchesAreSplit(t *testing.T) {
	c := newCluster(t, 1)
	admin, osd := c.client(adminKey), c.bootOSD(0)
	ok(admin.CreatePool(c.ctx, monproto.CreatePool{Name: "p", Size: 1, PGs: 2 * monproto.MaxBatch}))(t)
	if n := c.settle(admin, osd).PGs[rados.PGClean]; n != 2*monproto.MaxBatch {
		t.Errorf("%d PGs are clean", n)
	}
}

func TestGoneOSDsAreMarkedDown(t *testing.T) {
	c := newCluster(t, 1)
	admin := c.client(adminKey)
	killed, deaf, replaced, sound := c.bootOSD(0), c.bootOSD(1), c.bootOSD(2), c.bootOSD(3)
	check(t, killed.Unreachable(c.ctx, monproto.Unreachable{OSD: sound.id, UpFrom: sound.upFrom}))
	check(t, sound.Close()) // Losing its connection to the monitors proves nothing.
	awaitDown := func(o *fakeOSD, reason string) {
		t.Helper()
		c.eventually("an OSD is down", func() bool { return !ok(admin.Refresh(c.ctx))(t).Up(o.id) })
		if got := admin.Map().OSD(o.id).Reason; got != reason {
			t.Errorf("osd.%d is down because %q, want %q", o.id, got, reason)
		}
	}

	killed.kill()
	awaitDown(killed, "it refuses connections")

	// While it reports, only a peer's word brings a probe.
	check(t, deaf.Report(c.ctx, monproto.Report{}))
	deaf.server.Close()
	check(t, replaced.Unreachable(c.ctx, monproto.Unreachable{OSD: deaf.id, UpFrom: deaf.upFrom}))
	c.eventually("the reported OSD is down", func() bool {
		check(t, deaf.Report(c.ctx, monproto.Report{}))
		check(t, replaced.Unreachable(c.ctx, monproto.Unreachable{OSD: deaf.id, UpFrom: deaf.upFrom}))
		return !deaf.Map().Up(deaf.id)
	})

	// One that went while the monitors were away, and left its address to another.
	ok(replaced.Boot(c.ctx, bootAt(replaced.id, sound.server.Addr())))(t)
	c.stopAll()
	replaced.kill()
	c.startAll()
	awaitDown(replaced, "another program answers at its address")
	if !admin.Map().Up(sound.id) {
		t.Error("an OSD that answers was marked down")
	}
}

func TestSettledNeedsFreshReports(t *testing.T) {
	c := newCluster(t, 3)
	admin := c.client(adminKey)
	osds := []*fakeOSD{c.bootOSD(0), c.bootOSD(1), c.bootOSD(2)}
	pool := ok(admin.CreatePool(c.ctx, monproto.CreatePool{Name: "p"}))(t)
	status := c.settle(admin, osds...)
	if p := status.Pools[0]; status.Health != rados.HealthOK || p.Clean != 32 || p.Objects != 32 || p.Bytes != 320 || status.OSDs[2].Used != 1<<20 {
		t.Errorf("settled: %+v", status)
	}

	c.stopAll()
	c.startAll()
	if status = ok(admin.Status(c.ctx))(t); status.Settled || status.PGs[rados.PGUnknown] != 32 {
		t.Errorf("after a restart, with no reports: %+v", status)
	}
	c.settle(admin, osds...)

	osds[1].kill()
	c.eventually("osd.1 is down", func() bool { return !admin.Map().Up(1) })
	c.eventually("every PG is degraded", func() bool {
		check(t, osds[0].Report(c.ctx, osds[0].peer(c)))
		check(t, osds[2].Report(c.ctx, osds[2].peer(c)))
		return ok(admin.Status(c.ctx))(t).PGs[rados.PGDegraded] == 32
	})
	osds[1] = c.bootOSD(1)
	c.settle(admin, osds...)

	check(t, admin.RemovePool(c.ctx, pool.ID))
	if status = c.settle(admin, osds...); len(status.Pools) != 0 || admin.Map().Pool(pool.ID) != nil {
		t.Errorf("after the pool's removal: %+v", status)
	}
}

func TestAClientsKeySnapshotsOnlySets(t *testing.T) {
	c := newCluster(t, 1)
	c.leader()
	c.bootOSD(0)
	pool := ok(c.client(adminKey).CreatePool(c.ctx, monproto.CreatePool{Name: "p", Size: 1}))(t)
	client := c.client(clientKey)
	snap := ok(client.CreateSnapshot(c.ctx, monproto.CreateSnapshot{Pool: pool.ID, Set: 7}))(t)
	if got := client.Map().SnapshotsOf(pool.ID, 7); len(got) != 1 || got[0] != snap || snap.Created == 0 {
		t.Errorf("made %+v, and the map has %+v", snap, got)
	}
	_, err := client.CreateSnapshot(c.ctx, monproto.CreateSnapshot{Pool: pool.ID, Name: "all"})
	wantError(t, err, fs.ErrPermission, "whole pool")
	check(t, client.RemoveSnapshots(c.ctx, monproto.RemoveSnapshots{Pool: pool.ID, Set: 7}))
	if left := client.Map().Snapshots; len(left) != 0 {
		t.Errorf("%+v are left", left)
	}
}
