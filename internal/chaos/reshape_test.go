//go:build linux

package chaos

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

func TestHeavyPoolGrowsAndShrinksWhileOSDsComeAndGo(t *testing.T) {
	t.Parallel()
	growAndShrink(t, PoolSpec{Ack: rados.AckQuorum, OSDs: 4})
}

func TestHeavyF5SplitAndMergeSurviveFaults(t *testing.T) {
	t.Parallel()
	splitAndMergeThroughFaults(t, PoolSpec{Ack: rados.AckQuorum, OSDs: 3}, 128)
}

func growAndShrink(t *testing.T, pool PoolSpec) {
	r := newReshaping(t, pool, 2)
	old, fresh := r.pick(3, r.osds[:pool.OSDs]), r.osds[pool.OSDs:]
	r.run(func() {
		r.reshape(64, func() {
			r.add(fresh[0])
			r.strike(old[:1], 200*time.Millisecond, brief(kill))
		})
		r.reshape(16, func() {
			r.drain(old[1])
			r.add(fresh[1])
			r.strike(old[2:3], time.Second, brief(kill))
		})
		r.retire(old[1])
	})
}

// With as many OSDs as copies, nothing can take the place of the one that is down.
func splitAndMergeThroughFaults(t *testing.T, pool PoolSpec, most int) {
	r := newReshaping(t, pool, 0)
	r.run(func() {
		for _, pgs := range []int{most, most / 4} {
			absent := r.pick(1, r.osds)[0]
			r.halt(absent)
			r.reshape(pgs, func() {})
			r.awaitWrites()
			r.revive(absent)
			r.settle()
		}
		for _, pgs := range []int{most, most / 4} {
			victims, was := append(r.pick(2, r.osds), r.leader()), r.shape().PGBits
			r.reshape(pgs, func() {
				r.awaitShape("it is half-way", func(p *clustermap.Pool) bool { return p.PGBits != was || p.MergeEpoch != 0 })
				time.Sleep(r.upTo(20 * time.Millisecond))
				r.halt(victims...)
				r.revive(victims...)
			})
			r.settle()
		}
	})
}

// brief keeps a blow's victim away for less than it takes to be marked out.
func brief(hit blow) blow {
	return func(d *daemon, hold time.Duration) { hit(d, min(hold, outAfter/2)) }
}

const (
	stillObjects    = 1000
	reshapingBudget = 256 << 20 // Each OSD's memory.
	// A start reads the journal's ring, of 8 MiB, and the PGs' rows.
	startReads = 16 << 20
)

// reshaping is a trial in which the test itself changes the pool and the OSDs.
// Only the test's goroutine may call its methods.
type reshaping struct {
	*trial
	seed  uint64
	ctx   context.Context
	admin *librados.Client
	pool  *librados.Pool
	load  *load
	steps int
}

// newReshaping starts with a pool of 8 PGs. The spare OSDs have never run.
func newReshaping(t *testing.T, pool PoolSpec, spare int) *reshaping {
	if testing.Short() {
		t.Skip("it takes a cluster of processes through several changes")
	}
	seed := cmp.Or(*seedFlag, rand.Uint64())
	t.Logf("-seed %d", seed)
	c := newCluster(t, clusterSpec{osds: pool.OSDs + spare, spare: spare, memory: reshapingBudget})
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	t.Cleanup(cancel)
	r := &reshaping{trial: &trial{cluster: c, rng: rand.New(rand.NewPCG(seed, 0))}, seed: seed, ctx: ctx}
	pool.PGs = 8
	r.prepare(pool)
	r.admin, r.load = c.connect(), newLoad(c, r.clients)
	var err error
	r.pool, err = r.admin.Pool(ctx, poolName)
	must(t, err)
	var puts errgroup.Group
	puts.SetLimit(64)
	for i := range uint64(stillObjects) {
		name := fmt.Sprint("still-", i)
		r.still = append(r.still, name)
		puts.Go(func() error { return r.pool.Put(ctx, name, payload(i)) })
	}
	must(t, puts.Wait())
	return r
}

// run plays steps under the load and under one listing after another, and judges the outcome.
func (r *reshaping) run(steps func()) {
	func() {
		defer r.load.start(r.seed)()
		defer r.keepListing()()
		r.awaitWrites()
		steps()
		r.awaitWrites()
	}()
	r.t.Logf("%v", r.load)
	r.settle()
	r.checkStill()
	running := slices.DeleteFunc(slices.Clone(r.osds), func(d *daemon) bool { return d.run == nil })
	for _, d := range running {
		r.checkMemory(d)
	}
	pgs := int64(r.shape().PGs())
	for d, report := range r.judge(r.load, r.steps) {
		if report.PGs > pgs && slices.Contains(running, d) {
			r.t.Errorf("%v keeps %d PGs of a pool that has %d", d, report.PGs, pgs)
		}
	}
}

// reshape asks for a number of PGs, calls meanwhile, and waits until the pool has
// them. One listing pauses for all that time, and another resumes after it.
func (r *reshaping) reshape(pgs int, meanwhile func()) {
	next, stop := iter.Pull2(r.pool.List(r.ctx))
	defer stop()
	var before []string
	for range 1 + r.rng.IntN(stillObjects/8) {
		name, err, _ := next()
		must(r.t, err)
		before = append(before, name)
	}
	r.events.Printf("to %d PGs", pgs)
	_, err := r.admin.SetPool(r.ctx, poolName, "pgs", strconv.Itoa(pgs))
	must(r.t, err)
	meanwhile()
	r.awaitShape(fmt.Sprintf("it has %d PGs", pgs), func(p *clustermap.Pool) bool { return p.PGs() == pgs })
	r.steps++

	paused := slices.Clone(before)
	for name, err, ok := next(); ok; name, err, ok = next() {
		must(r.t, err)
		paused = append(paused, name)
	}
	must(r.t, checkListing(paused, r.still))
	resumed, err := listAll(r.ctx, r.pool, librados.After(before[len(before)-1]))
	must(r.t, err)
	must(r.t, checkListing(append(before, resumed...), r.still))
}

func (r *reshaping) keepListing() (stop func()) {
	ctx, cancel := context.WithCancel(r.ctx)
	var lister sync.WaitGroup
	lister.Go(func() {
		for ; ; time.Sleep(200 * time.Millisecond) {
			names, err := listAll(ctx, r.pool)
			if ctx.Err() != nil {
				return
			}
			if err = cmp.Or(err, checkListing(names, r.still)); err != nil {
				r.t.Errorf("a listing under way: %v", err)
				return
			}
		}
	})
	return func() {
		cancel()
		lister.Wait()
	}
}

func (r *reshaping) shape() *clustermap.Pool {
	m, err := newestMap(r.ctx, r.admin)
	must(r.t, err)
	return &m.Pools[0]
}

// awaitShape watches the map that the monitors send unasked, so it is as quick as the OSDs.
func (r *reshaping) awaitShape(what string, reached func(*clustermap.Pool) bool) {
	for began := time.Now(); !reached(&clustermap.Of(r.admin).Pools[0]); time.Sleep(time.Millisecond) {
		if time.Since(began) > patience || r.t.Failed() {
			status, err := r.admin.Status(r.ctx)
			r.t.Fatalf("gave up waiting until %s; the status is %+v (error: %v)", what, status, err)
		}
	}
	r.events.Print(what)
}

func (r *reshaping) awaitWrites() {
	r.trial.awaitWrites(r.load, r.load.acknowledged()+writesPerEpisode, "a change of the pool")
}

func (r *reshaping) settle() {
	must(r.t, r.clients[0].rpc.Call("Client.Settle", r.in, &rados.Status{}))
	r.events.Print("settled")
}

func (r *reshaping) leader() *daemon {
	status, err := r.admin.Status(r.ctx)
	must(r.t, err)
	return r.mons[slices.IndexFunc(status.Monitors, func(m rados.MonStatus) bool { return m.Leader })]
}

func (r *reshaping) add(d *daemon) {
	d.start()
	r.in++
}

func (r *reshaping) drain(d *daemon) {
	r.events.Printf("%v: drain", d)
	_, err := r.admin.Drain(r.ctx, []rados.OSDID{rados.OSDID(d.ID)})
	must(r.t, err)
	r.in--
}

// retire kills a drained OSD for good, as soon as the monitors call that safe.
func (r *reshaping) retire(d *daemon) {
	for ; ; time.Sleep(50 * time.Millisecond) {
		safety, err := r.admin.SafeToDestroy(r.ctx, []rados.OSDID{rados.OSDID(d.ID)})
		if must(r.t, err); safety.Safe {
			r.halt(d)
			return
		}
	}
}

func (r *reshaping) halt(victims ...*daemon) {
	var all sync.WaitGroup
	for _, d := range victims {
		r.checkMemory(d)
		all.Go(func() { d.end(syscall.SIGKILL) })
	}
	all.Wait()
}

func (r *reshaping) revive(victims ...*daemon) {
	for _, d := range victims {
		d.start()
	}
	for _, d := range victims {
		if d.awaitListening(); slices.Contains(r.osds, d) && d.run != nil {
			r.events.Printf("%v: read %d KiB to start", d, d.run.startReads>>10)
			if d.run.startReads > startReads {
				r.t.Errorf("%v read %d MiB to start", d, d.run.startReads>>20)
			}
		}
	}
}

func (r *reshaping) checkMemory(d *daemon) {
	peak := peakMemory(r.t, d.run.cmd.Process.Pid)
	if r.events.Printf("%v: used up to %d MiB", d, peak>>20); peak > reshapingBudget && !raceDetector() {
		r.t.Errorf("%v used %d MiB, with a budget of %d", d, peak>>20, reshapingBudget>>20)
	}
}

func (r *reshaping) checkStill() {
	var gets errgroup.Group
	gets.SetLimit(64)
	for i, name := range r.still {
		gets.Go(func() error {
			data, err := r.pool.Get(r.ctx, name)
			if err == nil && !slices.Equal(data, payload(uint64(i))) {
				return fmt.Errorf("%s has changed", name)
			}
			return err
		})
	}
	must(r.t, gets.Wait())
}
