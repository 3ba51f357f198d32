package mon

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/rados"
)

// checkText is the cause and the next step of a check, or empty.
func checkText(status *rados.Status, name string) string {
	for _, c := range status.Checks {
		if c.Name == name {
			return c.Cause + ": " + c.Next
		}
	}
	return ""
}

// awaitCheck has osds report until a check has some text.
func (c *cluster) awaitCheck(admin *monclient.Client, name, text string, osds ...*fakeOSD) {
	c.t.Helper()
	c.eventually(name+" says "+text, func() bool {
		for _, o := range osds {
			check(c.t, o.Report(c.ctx, o.peer(c)))
		}
		return strings.Contains(checkText(ok(admin.Status(c.ctx))(c.t), name), text)
	})
}

func TestAbsentOSDsGoOutWhileOthersCanTakeTheirCopies(t *testing.T) {
	c := newCluster(t, 1)
	admin := c.client(adminKey)
	osds := []*fakeOSD{c.bootOSD(0), c.bootOSD(1), c.bootOSD(2), c.bootOSD(3)}
	ok(admin.CreatePool(c.ctx, monproto.CreatePool{Name: "p"}))(t)
	c.settle(admin, osds...)
	check(t, admin.SetSetting(c.ctx, monproto.SetSetting{Name: "out_after", Value: "100ms"}))
	osds[3].kill()
	c.eventually("osd.3 is down", func() bool { return !admin.Map().Up(3) })
	if status := c.settle(admin, osds[:3]...); status.OSDs[3].In || status.Health != rados.HealthOK {
		t.Errorf("settled without osd.3: %+v", status)
	}
	osds[2].kill()
	c.awaitCheck(admin, "osd_down", `osd.2 is not marked out because pool "p" has no other place`, osds[:2]...)
	if o := c.bootOSD(3); !o.Map().OSD(3).In {
		t.Error("osd.3 stayed out when it booted")
	}
}

func TestARefusedRebuildShowsInHealth(t *testing.T) {
	c := newCluster(t, 1)
	admin := c.client(adminKey)
	osds := []*fakeOSD{c.bootOSD(0), c.bootOSD(1), c.bootOSD(2)}
	pool := ok(admin.CreatePool(c.ctx, monproto.CreatePool{Name: "p"}))(t)
	c.settle(admin, osds...)
	check(t, osds[2].Down(c.ctx, monproto.Down{OSD: 2, UpFrom: osds[2].upFrom}))
	req := monproto.Rebuild{Disk: bootAt(0, "").Disk, Cause: "a bad\njournal"}
	wantError(t, osds[0].Rebuild(c.ctx, req), rados.Guard, "start osd.2")
	status := ok(admin.Status(c.ctx))(t)
	if text := checkText(status, "osd_damaged"); !strings.Contains(text, "osd.0 is damaged (a bad journal)") ||
		!strings.Contains(text, `32 PGs of pool "p"`) || status.OSDs[0].Up {
		t.Errorf("while it waits: %+v", status)
	}

	c.bootOSD(2)
	check(t, osds[0].Rebuild(c.ctx, req))
	if text := checkText(ok(admin.Status(c.ctx))(t), "osd_damaged"); text != "" || osds[0].Map().OSD(0).Floor == 0 {
		t.Errorf("afterwards: %q, %+v", text, osds[0].Map().OSD(0))
	}
	pgs := slices.Repeat([]rados.PGID{pool.PG(5)}, monproto.MaxBatch+1)
	if r := ok(osds[0].Records(c.ctx, monproto.Records{PGs: pgs}))(t).Records[monproto.MaxBatch]; len(r.Members) != 2 || r.W != 1 {
		t.Errorf("the record is %+v", r)
	}
}

func TestScrubResultsAreBatchedAndOutliveTheMonitors(t *testing.T) {
	c := newCluster(t, 1)
	admin, osd := c.client(adminKey), c.bootOSD(0)
	pool := ok(admin.CreatePool(c.ctx, monproto.CreatePool{Name: "p", Size: 1, PGs: 64}))(t)
	check(t, admin.SetSetting(c.ctx, monproto.SetSetting{Name: "scrub_interval", Value: "1ms"}))
	c.eventually("a scrub is due", func() bool { return admin.Map().Pools[0].ScrubRound == 1 })
	progress := func() rados.ScrubReport {
		return ok(admin.ScrubProgress(c.ctx, monproto.ScrubProgress{Pool: pool.ID, Round: 1}))(t)
	}
	if got := progress().Pending; !strings.Contains(got, "64 of 64") || !strings.Contains(got, "waiting for osd.0") {
		t.Errorf("before any report, the scrub waits for %q", got)
	}

	report := osd.peer(c)
	damage := slices.Repeat([]monproto.Damage{{Name: strings.Repeat("n", rados.MaxName), Off: 4096, Len: 4096}}, monproto.MaxDamage)
	for i := range report.PGs { // Together they are twice too large for one log entry.
		report.PGs[i].Scrub = &monproto.ScrubResult{Round: 1, Objects: 10, Repaired: 1, Damaged: 9, Damage: damage}
	}
	c.eventually("the next round begins", func() bool {
		check(t, osd.Report(c.ctx, report))
		return admin.Map().Pools[0].ScrubRound == 2
	})
	c.stopAll()
	c.startAll()
	if r := progress(); r.Done != 64 || r.Objects != 640 || r.Repaired != 64 || r.Damaged != 9*64 || len(r.Damage) != maxListedDamage || r.Pending != "" {
		t.Errorf("done %d, objects %d, repaired %d, damaged %d, named %d", r.Done, r.Objects, r.Repaired, r.Damaged, len(r.Damage))
	}
	c.awaitCheck(admin, "object_damaged", "(PG 1.0, bytes 4096 to 8191) and 573 more")
	if pgs := ok(admin.PGs(c.ctx, pool.ID, 0, 99))(t); len(pgs) != 64 || pgs[63].ID != "1.3f" || pgs[63].LastScrub.Damaged != 9 {
		t.Errorf("%d PGs are listed", len(pgs))
	}
}

func TestAMonitorOutlastsAFullFileSystem(t *testing.T) {
	c := layOut(t, 1)
	check(t, Format(Config{Dir: c.MonDir(0)}))
	reserve := filepath.Join(c.MonDir(0), reserveFile)
	var unreserved atomic.Int64 // What would be free without the reserve.
	unreserved.Store(1 << 30)
	c.mons[0] = ok(Start(c.ctx, Config{Dir: c.MonDir(0), freeBytes: func(string) (uint64, error) {
		free := unreserved.Load()
		if info, err := os.Stat(reserve); err == nil {
			free -= info.Size()
		}
		return uint64(max(free, 0)), nil
	}}))(t)
	admin := c.client(adminKey)
	reserved := func() bool { info, err := os.Stat(reserve); return err == nil && info.Size() == reserveBytes }
	c.eventually("there is a reserve", reserved)

	unreserved.Store(reserveBytes + 100<<20)
	c.awaitCheck(admin, "mon_nearfull", "mon.0 has 100 MiB free")
	unreserved.Store(reserveBytes)
	ok(admin.Fence(c.ctx, 1))(t)
	if reserved() {
		t.Error("it wrote without space, and kept its reserve")
	}
	unreserved.Store(0)
	wantError(t, c.failsWith(func(ctx context.Context) error { _, err := admin.Fence(ctx, 2); return err }, "its file system is full"), rados.NoQuorum, "")
	unreserved.Store(1 << 30)
	if ok(admin.Fence(c.ctx, 2))(t); !admin.Map().Fenced(1) {
		t.Error("a fence was lost")
	}
	c.eventually("the reserve is back", reserved)
}

func TestTheLeaderKnowsEveryMonitorsSpace(t *testing.T) {
	c := newCluster(t, 3)
	admin := c.client(adminKey)
	c.eventually("all have told", func() bool {
		return !slices.ContainsFunc(ok(admin.Status(c.ctx))(t).Monitors, func(m rados.MonStatus) bool { return m.Free <= 0 })
	})
}

// stayAway keeps osd.0 away for some map changes, and calls measure now and
// then. What the monitor keeps must not grow with them, nor the way back.
func stayAway(c *cluster, changes rados.SessionID, measure func()) {
	t, d := c.t, c.mons[0]
	admin, osd := c.client(adminKey), c.bootOSD(0)
	ok(admin.CreatePool(c.ctx, monproto.CreatePool{Name: "p", Size: 1}))(t)
	c.settle(admin, osd)
	osd.kill()
	c.eventually("osd.0 is down", func() bool { return !admin.Map().Up(0) })

	const batch = 200
	for first := rados.SessionID(1); first < changes; first += batch {
		c.fenceAll(admin, first, first+batch-1)
		entries := ok(d.node.store.LastIndex())(t) + 1 - ok(d.node.store.FirstIndex())(t)
		if limit := d.node.compactEvery*17/16 + batch; entries > limit {
			t.Fatalf("after %d changes the log has %d entries, and the limit is %d", first, entries, limit)
		}
		measure()
	}
	if size := len(ok(d.node.store.Snapshot())(t).GetData()); size > monstate.MaxFences*40 {
		t.Errorf("the snapshot has %d bytes", size)
	}
	u := ok(monproto.SubscribeCall.Call(c.ctx, c.dial(adminKey, 0), monproto.Subscribe{Have: osd.upFrom}))(t)
	if u.Map == nil || u.Map.Epoch <= rados.Epoch(changes) || len(u.Increments) > 0 {
		t.Fatalf("it takes more than one map to catch up: %d increments", len(u.Increments))
	}
	if back := c.bootOSD(0); back.upFrom != u.Map.Epoch+1 || c.settle(admin, back).Epoch != back.upFrom {
		t.Errorf("it took more than one epoch after %d to rejoin", u.Map.Epoch)
	}
}

func TestAnOSDThatWasLongAwayRejoinsAtOnce(t *testing.T) {
	stayAway(newCluster(t, 1), 2000, func() {})
}
