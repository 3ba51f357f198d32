package mon

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/provision"
	"github.com/shoal-storage/shoal/rados"
)

// freshAddr returns an address that no other monitor of the tests has.
func (c *cluster) freshAddr() string {
	return ok(provision.Create(c.t.TempDir(), provision.Spec{Mons: 1, OSDs: 1}))(c.t).Monitors[0]
}

// enrol adds a monitor and formats it, as its host would, and does not start it.
func (c *cluster) enrol(admin *monclient.Client, host string) rados.MonID {
	c.t.Helper()
	secret, addr := auth.NewSecret(), c.freshAddr()
	rep := ok(admin.AddMon(c.ctx, monproto.AddMon{Host: host, Addr: addr, Public: secret.Public()}))(c.t)
	dir := c.MonDir(rep.ID)
	check(c.t, os.Mkdir(dir, 0o700))
	check(c.t, conf.WriteFile(filepath.Join(dir, conf.MonSeedFile), rep.Seed))
	settings := conf.Mon{
		Cluster: c.Cluster, ID: rep.ID, Listen: addr, Monitors: rep.Monitors, Host: host, Advertise: addr,
		Keys: ok(secret.With(rep.Chain))(c.t), CA: ok(auth.ParseCA(rep.CA))(c.t),
	}
	check(c.t, settings.Write(dir))
	check(c.t, Format(Config{Dir: dir}))
	c.mons = append(c.mons, nil)
	return rep.ID
}

func (c *cluster) awaitVoters(admin *monclient.Client, want ...rados.MonID) {
	c.t.Helper()
	c.eventually(fmt.Sprint("the voters are ", want), func() bool {
		return slices.Equal(voters(ok(admin.Refresh(c.ctx))(c.t)), want)
	})
}

// awaitRetired waits for a monitor to stop by itself, and checks that it cannot start again.
func (c *cluster) awaitRetired(id rados.MonID) {
	c.t.Helper()
	c.eventually("the removed monitor stops", func() bool { return c.mons[id].Err() != nil })
	_, again := Start(c.ctx, Config{Dir: c.MonDir(id)})
	if err := c.mons[id].Close(); !errors.Is(err, rados.Removed) || !errors.Is(again, rados.Removed) {
		c.t.Fatalf("mon.%d stopped with %v, and started again with %v", id, err, again)
	}
	c.mons[id] = nil
}

func TestMonitorsComeAndGo(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	admin := c.client(adminKey)
	fence := func(id rados.SessionID) { ok(admin.Fence(c.ctx, id))(t) }

	// A monitor that never starts has no vote, so it costs no quorum.
	one := c.enrol(admin, "one")
	for id := range rados.SessionID(200) { // Its seed falls behind the log.
		fence(1 + id)
	}
	c.awaitVoters(admin, 0)
	c.start(one)
	two := c.enrol(admin, "two")
	c.start(two)
	c.awaitVoters(admin, 0, one, two)

	// Votes outlast a restart of all, and the leader can remove itself.
	c.stopAll()
	c.startAll()
	leader := c.leader()
	c.eventually("all are in the quorum", func() bool {
		return !slices.ContainsFunc(ok(admin.Status(c.ctx))(t).Monitors, func(m rados.MonStatus) bool { return !m.InQuorum })
	})
	check(t, admin.RemoveMon(c.ctx, monproto.RemoveMon{ID: leader}))
	c.awaitRetired(leader)
	three := c.enrol(admin, "three")
	c.start(three)
	rest := slices.DeleteFunc([]rados.MonID{0, one, two, three}, func(id rados.MonID) bool { return id == leader })
	c.awaitVoters(admin, rest...)

	// With one dead, only that one may go. It learns of that when it returns.
	dead := rest[0]
	c.stop(dead)
	time.Sleep((presentTicks + 1) * tick)
	if err := admin.RemoveMon(c.ctx, monproto.RemoveMon{ID: three}); !errors.Is(err, rados.Guard) || !strings.Contains(err.Error(), fmt.Sprint("mon.", dead)) {
		t.Fatalf("removing a monitor that the quorum needs: %v", err)
	}
	for range 2 {
		check(t, admin.RemoveMon(c.ctx, monproto.RemoveMon{ID: dead}))
	}
	c.start(dead)
	c.awaitRetired(dead)

	check(t, admin.RemoveMon(c.ctx, monproto.RemoveMon{ID: rest[1]}))
	c.awaitRetired(rest[1])
	if err := admin.RemoveMon(c.ctx, monproto.RemoveMon{ID: three}); !errors.Is(err, rados.Guard) {
		t.Fatalf("removing the last monitor: %v", err)
	}
	fence(1000)
	if m := admin.Map(); len(m.Fences) != 201 || len(m.Mons) != 1 {
		t.Fatalf("the last monitor has %d fences and the monitors %v", len(m.Fences), m.Mons)
	}
}

func TestMonitorsFindEachOtherOnNewAddresses(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	c.leader()
	c.stopAll()
	var addrs []string
	for id := range rados.MonID(3) {
		addrs = append(addrs, c.freshAddr())
		settings := ok(conf.LoadMon(c.MonDir(id)))(t)
		settings.Listen, settings.Advertise, settings.Seeds = addrs[id], addrs[id], addrs[:1]
		check(t, settings.Write(c.MonDir(id)))
		c.start(id)
	}
	admin := c.client(adminKey, addrs...)
	c.eventually("the map has the new addresses", func() bool { return slices.Equal(ok(admin.Refresh(c.ctx))(t).MonAddrs(), addrs) })
	c.stop(0) // The others were told only of this one.
	ok(admin.Fence(c.ctx, 1))(t)
}

func TestF9TheLeadersClockIsWrong(t *testing.T) {
	t.Parallel()
	for want, off := range map[string]time.Duration{"is 3h0m0s ahead": 3 * time.Hour, "shows 1970-01-01": -time.Since(time.Unix(3600, 0))} {
		c := layOut(t, 3)
		for id := range rados.MonID(3) {
			check(t, Format(Config{Dir: c.MonDir(id)}))
		}
		wrong := func() time.Time { return time.Now().Add(off) }
		c.mons[0] = ok(Start(c.ctx, Config{Dir: c.MonDir(0), Logger: slog.New(slog.DiscardHandler), clock: wrong}))(t)
		c.startAll()
		admin := c.client(adminKey)
		c.eventually("the monitor with the wrong clock leads", func() bool {
			d := c.mons[c.leader()]
			check(t, d.node.enqueue(c.ctx, func() { d.node.raft.TransferLeader(raftID(0)) }))
			return d == c.mons[0]
		})
		c.eventually("health names it", func() bool {
			return strings.Contains(checkText(ok(admin.Status(c.ctx))(t), "clock_skew"), "the clock of mon.0 "+want)
		})
		token, info, err := admin.CreateToken(c.ctx, monproto.JoinOSD, time.Hour)
		if left := time.Until(time.UnixMilli(info.Expires)); err != nil || (left-time.Hour).Abs() > 10*time.Minute {
			t.Fatalf("a token for an hour has %v left: %v", left, err)
		}
		_, _, err = monclient.Join(c.ctx, token, "new", auth.NewSecret())
		check(t, err)
	}
}
