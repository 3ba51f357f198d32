//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
	"github.com/shoal-storage/shoal/rbd"
)

// newKey opens the pools p and q.
func (l *testLab) newKey(admin *librados.Client, name string) librados.Config {
	config, err := admin.CreateKey(l.ctx, name, librados.KeyGrants(librados.Grant{Pool: "p"}, librados.Grant{Pool: "q"}))
	must(l.t, err)
	return config
}

func (l *testLab) holderOf(key librados.Config) (client *librados.Client, p, q *librados.Pool) {
	client, err := librados.ConnectConfig(l.ctx, key)
	must(l.t, err)
	l.t.Cleanup(func() { client.Close() })
	p, err = client.Pool(l.ctx, "p")
	must(l.t, err)
	q, err = client.Pool(l.ctx, "q")
	must(l.t, err)
	return client, p, q
}

// traffic is ops that are repeated until stop. None may fail.
type traffic struct {
	l       *testLab
	done    atomic.Int64
	stopped atomic.Bool
	wg      sync.WaitGroup
}

func (l *testLab) newTraffic() *traffic {
	tr := &traffic{l: l}
	l.t.Cleanup(tr.stop)
	return tr
}

func (tr *traffic) add(depth int, op func(n int64) error) *traffic {
	var next atomic.Int64
	for range depth {
		tr.wg.Go(func() {
			for !tr.stopped.Load() {
				if err := op(next.Add(1)); err != nil {
					if tr.l.ctx.Err() == nil {
						tr.l.t.Error(err)
					}
					return
				}
				tr.done.Add(1)
			}
		})
	}
	return tr
}

func (tr *traffic) stop() {
	tr.stopped.Store(true)
	tr.wg.Wait()
}

func (tr *traffic) await(n int64) {
	tr.l.t.Helper()
	goal := tr.done.Load() + n
	eventually(tr.l.t, fmt.Sprint(n, " more ops"), func() bool { return tr.done.Load() >= goal })
}

// heldTo checks that two seconds' worth of ops at a rate take that long, but for
// those in flight and the burst. A starved machine only makes them take longer.
func (tr *traffic) heldTo(rate, depth int64) {
	tr.l.t.Helper()
	tr.await(2 * depth) // By then the cap has reached the OSDs that matter.
	start, before := time.Now(), tr.done.Load()
	tr.await(2 * rate)
	done := tr.done.Load() - before
	if allowed := int64(float64(rate)*(time.Since(start).Seconds()+0.5)) + depth; done > allowed {
		tr.l.t.Errorf("%d ops in %v, under a cap of %d a second", done, time.Since(start), rate)
	}
}

func (l *testLab) awaitTop(what string, ok func(*rados.Top) bool) (top rados.Top) {
	l.t.Helper()
	defer func() {
		if l.t.Failed() {
			l.t.Logf("the last sample was %+v", top)
		}
	}()
	eventually(l.t, what, func() bool {
		top = decode[rados.Top](l.t, l.run("top", "--once", "--json"))
		return ok(&top)
	})
	return top
}

func TestTopNamesAGreedyClientAndCapsHoldIt(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a lab")
	}
	t.Parallel()
	l := startLab(t, "--mons", "1")
	l.run("pool", "create", "q", "--pgs", "4")
	admin, _ := l.connect("p")
	small := content("small", 4096)
	put := func(p *librados.Pool, prefix string, objects int64, data []byte) func(int64) error {
		return func(n int64) error { return p.Put(l.ctx, fmt.Sprint(prefix, n%objects), data) }
	}
	quiet, quietKey := l.newTraffic(), l.newKey(admin, "quiet")
	for i := range 10 {
		_, _, q := l.holderOf(quietKey)
		write := put(q, fmt.Sprint("quiet", i, "-"), 4, small)
		quiet.add(1, func(n int64) error {
			time.Sleep(200 * time.Millisecond)
			return write(n)
		})
	}
	key := l.newKey(admin, "greedy")
	client, p, q := l.holderOf(key)
	greedy := l.newTraffic().add(32, put(p, "o", 256, small))

	top := l.awaitTop("the greedy client ahead of ten quiet ones", func(top *rados.Top) bool {
		return len(top.Clients) == 11 && top.Clients[0].Key == "greedy" && top.Pools[0].Pool == "p" && len(top.OSDs) == 3
	})
	if c, osd := top.Clients[0], top.OSDs[0]; c.Addr != "127.0.0.1" || c.PID != os.Getpid() || c.Writes <= c.Reads ||
		int(c.WriteBytes/c.Writes+0.5) != len(small) || c.Latency <= 0 || osd.Disk <= 0 || c.Capped {
		t.Errorf("the greedy client is %+v, and the busiest OSD %+v", c, osd)
	}
	if _, err := client.Top(l.ctx); err == nil || !strings.Contains(err.Error(), "admin's key") {
		t.Errorf("top with a client's key: %v", err)
	}

	t.Log("a key's cap covers all OSDs and all its holders")
	l.failing("no such key", "key", "set", "nobody", "max_iops", "5")
	l.run("key", "set", "greedy", "max_iops", "100")
	contains(t, l.run("key", "ls"), "capped at 100 IOPS")
	_, second, _ := l.holderOf(key)
	greedy.add(4, put(second, "one", 1, small)).heldTo(100, 36)
	l.awaitTop("a capped client", func(top *rados.Top) bool {
		return slices.ContainsFunc(top.Clients, func(c rados.ClientLoad) bool { return c.Key == "greedy" && c.Capped })
	})
	quiet.await(10)
	quiet.stop()
	l.run("key", "set", "greedy", "max_iops", "unlimited")
	greedy.stop()

	t.Log("a pool's bandwidth covers reads, whose size is not known in advance")
	large := content("large", 128<<10)
	must(t, p.Put(l.ctx, "large", large))
	l.run("pool", "set", "p", "max_bandwidth", "4M")
	readers := l.newTraffic().add(4, func(int64) error {
		_, err := p.Get(l.ctx, "large")
		return err
	})
	readers.heldTo(32, 4)
	readers.stop()

	t.Log("ops that wait for an hour hold up nothing else, and go on when the cap is lifted")
	l.run("pool", "set", "p", "max_bandwidth", "1K")
	stuck := l.newTraffic().add(8, put(p, "huge", 8, content("huge", 4<<20)))
	eventually(t, "ops to name the cap", func() bool {
		return strings.Contains(l.run("ops"), "the cap max_bandwidth of its pool")
	})
	for i := range 16 {
		must(t, q.Put(l.ctx, fmt.Sprint("free", i), small))
	}
	lock, err := p.Lock(l.ctx, "lock")
	must(t, err)
	must(t, lock.Unlock(l.ctx))
	_, err = p.Notify(l.ctx, "huge0", nil)
	must(t, err)
	l.run("pool", "set", "p", "max_bandwidth", "unlimited")
	stuck.stop()

	// Without fairness their ops would take equally long, so 256 would pass during each. A client
	// that the machine holds up loses its claim by design, so this takes the typical op and not the sum.
	t.Log("a deep queue leaves time for a shallow one")
	_, other, _ := l.holderOf(quietKey)
	deep := l.newTraffic().add(256, put(p, "o", 256, small))
	deep.await(256)
	shallow, passed := put(other, "shallow", 16, small), make([]int64, 200)
	for i := range passed {
		before := deep.done.Load()
		must(t, shallow(int64(i)))
		passed[i] = deep.done.Load() - before
	}
	slices.Sort(passed)
	if t.Logf("%d ops of the deep client pass during the shallow one's median op", passed[len(passed)/2]); passed[len(passed)/2] > 64 {
		t.Errorf("want at most 64: %v", passed)
	}
	deep.stop()

	t.Log("images go by name")
	must(t, rbd.Create(l.ctx, q, "disk", 8<<20))
	image, err := rbd.Open(l.ctx, q, "disk")
	must(t, err)
	writer := l.newTraffic().add(1, func(int64) error {
		_, err := image.WriteAt(small, 0)
		return err
	})
	live := l.command("top", "--interval", "200ms")
	term := l.onTerminal(live)
	for _, text := range []string{"q/disk", "greedy", "osd."} {
		term.await(text)
	}
	term.press("\x03")
	l.exits(live, 0, "")
	term.await("\x1b[?1049l")
	writer.stop()
	must(t, image.Close())
}

func TestOpsNamesAFrozenReplica(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a lab")
	}
	t.Parallel()
	l := startLab(t, "--mons", "1")
	l.run("pool", "create", "all", "--pgs", "1", "--min-size", "3")
	l.run("wait")
	admin, pool := l.connect("all")
	const name = "a\x1b[2Jb"
	must(t, pool.Put(l.ctx, name, nil))
	m := clustermap.Of(admin)
	pg := m.PoolNamed("all").PG(0)
	primary, frozen := m.Primary(pg), m.Placement(pg)[2]
	if frozen == primary {
		frozen = m.Placement(pg)[1]
	}
	victim := fmt.Sprint("osd.", frozen)

	// Without its monitor, the cluster cannot mark the OSD down before the op is seen.
	l.signal(syscall.SIGSTOP, "mon.0", victim)
	defer l.signal(syscall.SIGCONT, "mon.0", victim)
	for _, daemon := range []string{"mon.0", victim} {
		eventually(t, daemon+" to stop", func() bool { return strings.HasPrefix(procStatus(l.pid(daemon), "State"), "T") })
	}
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	written := make(chan error, 1)
	go func() { written <- pool.Put(ctx, name, []byte("data")) }()
	var slow *rados.SlowOps
	eventually(t, "an op that waits for a replica", func() bool {
		var err error
		slow, err = admin.SlowOps(l.ctx, librados.OlderThan(100*time.Millisecond))
		must(t, err)
		return len(slow.Ops) == 1 && slices.Equal(slow.Ops[0].Replicas, []rados.OSDID{frozen})
	})
	if op := slow.Ops[0]; op.WaitsFor != rados.WaitReplica || op.Detail != "replica "+victim || op.OSD != primary || op.Kind != "write" ||
		op.Pool != "all" || op.Object != name || op.Client.PID != os.Getpid() || !slices.Contains(slow.Silent, frozen) {
		t.Errorf("with %s frozen: %+v", victim, slow)
	}

	l.signal(syscall.SIGCONT, "mon.0")
	l.awaitCheck("slow_ops", true)
	eventually(t, "the command to list the op", func() bool {
		out := l.run("ops")
		if strings.Contains(out, "\x1b") {
			t.Fatalf("ops printed %q", out)
		}
		return strings.Contains(out, `"all/a\x1b[2Jb"`) && strings.Contains(out, victim)
	})
	l.signal(syscall.SIGCONT, victim)
	must(t, <-written)
	l.awaitCheck("slow_ops", false)
	if slow := decode[rados.SlowOps](t, l.run("ops", "--json")); slow.Total != 0 {
		t.Errorf("after the thaw: %+v", slow)
	}
}
