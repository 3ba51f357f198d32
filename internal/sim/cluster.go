// Package sim runs a cluster in one goroutine: the shipped PG protocol, monitor
// state and client resend logic, on a simulated clock, network and disks. A seed
// decides everything, so it replays a run exactly. Only tests import it.
package sim

import (
	"container/heap"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/object/memdisk"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

const ms = time.Millisecond

// Options describes a cluster with one pool.
type Options struct {
	Seed uint64
	OSDs int // Booted before the pool is made. AddOSD brings more.
	Pool monproto.CreatePool
	// Tune changes each OSD's settings.
	Tune  func(*pg.Config)
	Trace io.Writer
}

// Cluster is a simulated cluster. A broken invariant panics.
type Cluster struct {
	Net     Network
	Mon     Monitors
	OSDs    []*OSD
	Clients []*Client
	Pool    clustermap.Pool
	// Events counts what the PGs have gone through.
	Events map[pg.EventKind]int

	options   Options
	rand      *rand.Rand
	now       time.Duration
	queue     queue
	order     uint64
	calls     []*Call
	talks     []*Call
	watchers  []*Watcher
	snapshots []snapshot                    // By id, from 1.
	sets      map[string]clustermap.SnapSet // Of the objects, as their writes say.
	moments   int64
	tampered  bool
	rotten    map[*memdisk.Disk]object.Seq
	applied   map[appliedKey]rados.Ballot

	largestLoad int64 // The most bytes that a PG has asked its disk for at once.
}

type appliedKey struct {
	pg  rados.PGID
	seq object.Seq
}

// New boots the OSDs and makes the pool. No time has passed when it returns.
func New(o Options) *Cluster {
	c := &Cluster{
		options: o, rand: rand.New(rand.NewPCG(o.Seed, 0)), now: time.Second,
		Events: map[pg.EventKind]int{}, applied: map[appliedKey]rados.Ballot{}, sets: map[string]clustermap.SnapSet{},
		rotten: map[*memdisk.Disk]object.Seq{},
	}
	c.Net = Network{c: c, cut: map[route]bool{}, arrival: map[lane]time.Duration{}}
	c.Mon = Monitors{c: c, State: monstate.New(rados.UUID{1}, rados.WireCRC, []clustermap.Mon{{Addr: "mon:1"}})}
	for range o.OSDs {
		osd := c.newOSD()
		osd.start()
		osd.upFrom = must(c.Mon.State.Boot(osd.ID, osd.bootRequest()))
	}
	o.Pool.Name, o.Pool.Request = "sim", rados.UUID{1}
	c.Pool = must(c.Mon.State.CreatePool(o.Pool)).Pool
	c.Mon.publish()
	return c
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Now is the simulated time.
func (c *Cluster) Now() time.Duration { return c.now }

// Run lets time pass.
func (c *Cluster) Run(d time.Duration) { c.RunUntil(d, func() bool { return false }) }

// RunUntil stops at the first event after which done holds, and reports false
// if that takes longer than limit.
func (c *Cluster) RunUntil(limit time.Duration, done func() bool) bool {
	end := c.now + limit
	for !done() {
		if len(c.queue) == 0 || c.queue[0].at > end {
			c.now = end
			return false
		}
		e := c.queue[0]
		heap.Pop(&c.queue)
		c.now = e.at
		e.run()
	}
	return true
}

// After schedules f.
func (c *Cluster) After(d time.Duration, f func()) {
	c.order++
	c.queue = append(c.queue, event{c.now + d, c.order, f})
	heap.Fix(&c.queue, len(c.queue)-1)
}

// upTo returns a duration between a tenth of d and d.
func (c *Cluster) upTo(d time.Duration) time.Duration {
	return d/10 + time.Duration(c.rand.Int64N(int64(d-d/10)+1))
}

func (c *Cluster) chance(p float64) bool { return p > 0 && c.rand.Float64() < p }

func (c *Cluster) tracef(format string, args ...any) {
	if w := c.options.Trace; w != nil {
		_, _ = fmt.Fprintf(w, "%12v %s\n", c.now, fmt.Sprintf(format, args...))
	}
}

type event struct {
	at    time.Duration
	order uint64
	run   func()
}

type queue []event

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q queue) Less(i, j int) bool {
	return q[i].at < q[j].at || q[i].at == q[j].at && q[i].order < q[j].order
}

// Push is not used: After appends in place, which allocates nothing.
func (q *queue) Push(any) { panic("sim: use After") }

func (q *queue) Pop() any {
	*q = (*q)[:len(*q)-1]
	return nil
}
