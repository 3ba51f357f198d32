package mon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

func wantError(t *testing.T, err, target error, text string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want %v with %q", err, target, text)
	}
}

// fenceAll makes an epoch for each session from first to last, side by side.
func (c *cluster) fenceAll(mc *monclient.Client, first, last rados.SessionID) {
	var wg sync.WaitGroup
	for id := first; id <= last; id++ {
		wg.Go(func() {
			if _, err := mc.Fence(c.ctx, id); err != nil {
				c.t.Errorf("fence %d: %v", id, err)
			}
		})
	}
	wg.Wait()
}

func TestLeaderLossAndRestartLoseNothing(t *testing.T) {
	for _, mons := range []int{1, 3, 5} {
		t.Run(fmt.Sprint(mons), func(t *testing.T) {
			if mons == 5 && testing.Short() {
				t.Skip("three monitors take the same paths")
			}
			c := newCluster(t, mons)
			admin, osd := c.client(adminKey), c.bootOSD(0)
			pool := ok(admin.CreatePool(c.ctx, monproto.CreatePool{Name: "p", Size: 1, PGs: 1}))(t)
			ballot := osd.peer(c).PGs[0].Ballot

			// Each creation must happen once, however often it is sent.
			var wg sync.WaitGroup
			const writers, each = 4, 25
			for w := range writers {
				wg.Go(func() {
					for i := range each {
						if _, err := admin.CreatePool(c.ctx, monproto.CreatePool{Name: fmt.Sprintf("p%d.%d", w, i), Size: 1, PGs: 1}); err != nil {
							t.Errorf("create a pool: %v", err)
						}
					}
				})
			}
			for range mons / 2 {
				check(t, admin.WaitEpoch(c.ctx, min(admin.Map().Epoch+5, writers*each)))
				c.stop(c.leader())
			}
			c.leader()
			c.stopAll()
			c.startAll()
			wg.Wait()
			c.stopAll()
			c.startAll()

			m := ok(c.client(adminKey).Refresh(c.ctx))(t)
			if want := writers*each + 1; len(m.Pools) != want || int(m.LastPool) != want {
				t.Errorf("%d pools with ids up to %d, want %d", len(m.Pools), m.LastPool, want)
			}
			begun := ok(osd.Begin(c.ctx, monproto.Begin{PGs: []rados.PGID{pool.PG(0)}}))(t).PGs[0]
			if begun.Record.Ballot != ballot || begun.Ballot <= ballot {
				t.Errorf("after ballot %d was activated, Begin gives %+v", ballot, begun)
			}
		})
	}
}

func TestCatchUpBySnapshot(t *testing.T) {
	c := newCluster(t, 3)
	admin := c.client(adminKey)
	away, other := (c.leader()+1)%3, (c.leader()+2)%3
	c.stop(away)
	c.fenceAll(admin, 1, 300)
	if first := ok(c.mons[c.leader()].node.store.FirstIndex())(t); first < 100 {
		t.Fatalf("the leader's log still starts at %d", first)
	}
	status := ok(admin.Status(c.ctx))(t)
	if status.Monitors[away].InQuorum || status.Settled || !strings.Contains(status.Pending, fmt.Sprintf("mon.%d", away)) {
		t.Errorf("with mon.%d stopped: %+v", away, status)
	}

	c.start(away)
	c.stop(other) // From here on nothing commits without the snapshot.
	epoch := ok(admin.Fence(c.ctx, 301))(t)
	c.stopAll()
	c.start(away)
	if m := c.mons[away].node.view.Load().m; m.Epoch < epoch-1 || !m.Fenced(1) || !m.Fenced(300) {
		t.Errorf("on its own, mon.%d has epoch %d of %d", away, m.Epoch, epoch)
	}
}

func TestSubscribersGetIncrementsOrTheWholeMap(t *testing.T) {
	c := newCluster(t, 1)
	admin := c.client(adminKey)
	check(t, admin.Connect(c.ctx))
	changed := admin.Changed()
	c.fenceAll(admin, 1, 300)
	<-changed
	epoch, conn := admin.Map().Epoch, c.dial(clientKey, 0)

	u := ok(monproto.SubscribeCall.Call(c.ctx, conn, monproto.Subscribe{Have: epoch - 3}))(t)
	if u.Map != nil || len(u.Increments) != 3 || u.Increments[0].Epoch != epoch-2 {
		t.Errorf("three epochs behind: %d increments, whole map %t", len(u.Increments), u.Map != nil)
	}
	u = ok(monproto.SubscribeCall.Call(c.ctx, conn, monproto.Subscribe{Have: 1}))(t)
	if u.Map == nil || u.Map.Epoch != epoch || len(u.Map.Fences) != 300 || len(u.Increments) != 0 {
		t.Errorf("far behind: %d increments, whole map %t", len(u.Increments), u.Map != nil)
	}
}

func TestOneFollowersAddressIsEnough(t *testing.T) {
	c := newCluster(t, 3)
	ok(c.client(adminKey, c.Monitors[(c.leader()+1)%3]).Fence(c.ctx, 1))(t)
}

// failsWith gives call ever more time, until it says why it cannot succeed.
func (c *cluster) failsWith(call func(context.Context) error, texts ...string) (err error) {
	c.t.Helper()
	patience := 20 * time.Millisecond
	c.eventually(fmt.Sprintf("a call fails with %q", texts), func() bool {
		ctx, cancel := context.WithTimeout(c.ctx, patience)
		defer cancel()
		patience += patience / 2
		if err = call(ctx); !errors.Is(err, context.DeadlineExceeded) {
			c.t.Fatalf("got %v, want a timeout", err)
		}
		for _, text := range texts {
			if !strings.Contains(err.Error(), text) {
				return false
			}
		}
		return true
	})
	return err
}

func TestWithoutQuorum(t *testing.T) {
	c := newCluster(t, 3)
	admin := c.client(adminKey)
	epoch := ok(admin.Fence(c.ctx, 1))(t)
	last := c.leader()
	c.stop((last + 1) % 3)
	c.stop((last + 2) % 3)

	refresh := func(ctx context.Context) error { _, err := admin.Refresh(ctx); return err }
	wantError(t, c.failsWith(refresh, "reaches 1 of 3 monitors and needs 2", c.Monitors[(last+1)%3]), rados.NoQuorum, "no quorum")
	_, err := monproto.FenceCall.Call(c.ctx, c.dial(adminKey, last), monproto.Fence{Session: 2})
	wantError(t, err, rados.NoQuorum, "no quorum")
	late := c.client(clientKey)
	if check(t, late.Connect(c.ctx)); !late.Map().Fenced(1) {
		t.Error("a lone monitor did not serve its last map")
	}

	c.stop(last)
	_ = c.failsWith(refresh, append([]string{"no monitor is reachable"}, c.Monitors...)...)
	if check(t, admin.Connect(c.ctx)); admin.Map().Epoch != epoch {
		t.Errorf("the client has epoch %d, want %d", admin.Map().Epoch, epoch)
	}

	c.startAll()
	check(t, late.WaitEpoch(c.ctx, ok(admin.Fence(c.ctx, 3))(t)))
	if late.Map().Fenced(2) {
		t.Error("a refused change took effect")
	}
}

func TestStartRefusesAnyStoreButItsOwn(t *testing.T) {
	c := layOut(t, 3)
	start := func(id rados.MonID) error {
		d, err := Start(c.ctx, Config{Dir: c.MonDir(id)})
		if err == nil {
			d.Close()
		}
		return err
	}
	store := func(id rados.MonID) string { return filepath.Join(c.MonDir(id), storeDir) }
	wantError(t, start(0), nil, "missing or wiped")
	check(t, Format(Config{Dir: c.MonDir(0)}))
	wantError(t, Format(Config{Dir: c.MonDir(0)}), fs.ErrExist, "formatted before")
	check(t, os.Remove(filepath.Join(c.MonDir(0), formattedFile)))
	wantError(t, Format(Config{Dir: c.MonDir(0)}), fs.ErrExist, "already formatted")
	c.start(0)
	wantError(t, start(0), nil, "another monitor is using it")
	c.stop(0)

	check(t, os.Rename(store(0), store(1)))
	wantError(t, start(0), nil, "missing or wiped")
	wantError(t, Format(Config{Dir: c.MonDir(0)}), fs.ErrExist, "lose its votes")
	wantError(t, start(1), nil, "belongs to mon.0")

	check(t, os.Rename(store(1), store(0)))
	squatter := c.listen(clientKey, c.Monitors[0])
	wantError(t, start(0), nil, "cannot take its address")
	squatter.Close()
	check(t, start(0))

	for _, table := range ok(filepath.Glob(filepath.Join(store(0), "*.sst")))(t) {
		check(t, os.Remove(table))
	}
	wantError(t, start(0), nil, store(0))
}

func TestALostStoreStopsTheMonitor(t *testing.T) {
	c := newCluster(t, 1)
	c.leader()
	d := c.mons[0]
	c.mons[0] = nil
	for _, log := range ok(filepath.Glob(filepath.Join(c.MonDir(0), storeDir, "*.mem")))(t) {
		check(t, os.Remove(log))
	}
	if _, err := monproto.FenceCall.Call(c.ctx, c.dial(adminKey, 0), monproto.Fence{Session: 1}); err == nil {
		t.Error("a change was acknowledged without a store")
	}
	wantError(t, d.Close(), nil, "its files were removed")
}
