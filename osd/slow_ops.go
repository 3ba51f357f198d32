package osd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/control"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

// There is no list of all ops. An op is found where it waits: in its PG, at the
// front of its connection, or among its client's reads at the disk.
const (
	maxListedOps = 100
	// An op bears on health after unhealthyAge. Some of that must have passed here,
	// or one that has just been sent again after an outage would count.
	unhealthyAge  = 5 * time.Second
	unhealthyHere = 200 * time.Millisecond
)

// waiter is an op that waits. It shares nothing with the request, which may be reused.
type waiter struct {
	client  *client
	op      osdproto.Preview
	arrived pg.Time
	why     rados.Wait
	osds    []rados.OSDID
	bucket  *bucket
}

func (w *waiter) age(now pg.Time) time.Duration { return now - w.arrived + w.op.Waited }

func (r *request) waiter(why rados.Wait, osds []rados.OSDID) waiter {
	return waiter{client: r.client, op: r.Preview(), arrived: r.arrived, why: why, osds: osds}
}

// waits are the ops of one client that are in no PG.
type waits struct {
	mu    sync.Mutex
	front waiter
	reads *request
}

// stall comes before the reader waits with the op in c.next, and resume after.
func (c *client) stall(why rados.Wait, b *bucket) {
	c.flush()
	if c.arrived == 0 {
		c.arrived = now()
	}
	c.setFront(waiter{client: c, op: osdproto.PeekOp(c.next), arrived: c.arrived, why: why, bucket: b})
}

func (c *client) resume() { c.setFront(waiter{}) }

func (c *client) setFront(w waiter) {
	c.waits.mu.Lock()
	defer c.waits.mu.Unlock()
	c.waits.front = w
}

// fetchWaits says what a read waits for, and lists it until fetchEnded.
func (r *request) fetchWaits(why rados.Wait) {
	w := &r.client.waits
	w.mu.Lock()
	defer w.mu.Unlock()
	if r.why == "" {
		if r.later, w.reads = w.reads, r; r.later != nil {
			r.later.earlier = r
		}
	}
	r.why = why
}

func (r *request) fetchEnded() {
	w := &r.client.waits
	w.mu.Lock()
	defer w.mu.Unlock()
	if r.later != nil {
		r.later.earlier = r.earlier
	}
	if r.earlier != nil {
		r.earlier.later = r.later
	} else {
		w.reads = r.later
	}
	r.earlier, r.later, r.why = nil, nil, ""
}

// waiters returns the ops of at least some age, oldest first.
func (o *daemon) waiters(now pg.Time, age time.Duration) (list []waiter) {
	old := func(op *pg.Op) bool { return now-requestOf(op).arrived+op.Waited >= age }
	for _, g := range o.groups.all(nil) {
		g.mu.Lock()
		for _, w := range g.pg.Waiters(old) {
			list = append(list, requestOf(w.Op).waiter(w.For, w.OSDs))
		}
		g.mu.Unlock()
	}
	for _, c := range o.clients.list() {
		c.waits.mu.Lock()
		if w := c.waits.front; w.client != nil && !w.op.Kind.Talks() && w.age(now) >= age {
			list = append(list, w)
		}
		for r := c.waits.reads; r != nil; r = r.later {
			if old(&r.Op) {
				list = append(list, r.waiter(r.why, nil))
			}
		}
		c.waits.mu.Unlock()
	}
	slices.SortFunc(list, func(a, b waiter) int { return cmp.Compare(b.age(now), a.age(now)) })
	return list
}

func (o *daemon) slowOps(_ context.Context, _ auth.Identity, req control.Ops) (rados.SlowOps, error) {
	t, m := now(), o.newestMap()
	list := o.waiters(t, req.Age)
	slow := rados.SlowOps{Total: len(list)}
	for _, w := range list[:min(len(list), maxListedOps)] {
		op := rados.SlowOp{
			Client: w.client.tally.Client().Caller, OSD: o.conf.ID, Kind: kindOf(w.op.Kind).String(),
			Pool: fmt.Sprint("#", w.op.Pool), Namespace: w.op.Key.Namespace, Object: w.op.Key.Name,
			Age: max(w.age(t), 0).Seconds(), WaitsFor: w.why, Replicas: w.osds, Detail: w.describe(),
		}
		if m != nil {
			if pool := m.Pool(w.op.Pool); pool != nil {
				op.Pool, op.PG = pool.Name, pool.PGOf(w.op.Key.Hash).String()
			}
		}
		slow.Ops = append(slow.Ops, op)
	}
	return slow, nil
}

func (w *waiter) describe() string {
	names := make([]string, len(w.osds))
	for i, id := range w.osds {
		names[i] = fmt.Sprint("osd.", id)
	}
	osds := strings.Join(names, ", ")
	switch w.why {
	case rados.WaitMap:
		return fmt.Sprint("the map of epoch ", w.op.Epoch)
	case rados.WaitPeering:
		if osds != "" {
			return "peering with " + osds
		}
	case rados.WaitReplica:
		if len(names) > 1 {
			return "replicas " + osds
		}
		return strings.TrimSpace("replica " + osds)
	case rados.WaitDisk:
		return "the disk"
	case rados.WaitRepair:
		return "the repair or recovery of its object"
	case rados.WaitClient:
		return "its client to read earlier replies"
	case rados.WaitCap:
		limit, owner := "max_iops", "pool"
		if w.bucket.bytes {
			limit = "max_bandwidth"
		}
		if w.bucket.ofKey {
			owner = "key"
		}
		return "the cap " + limit + " of its " + owner
	case rados.WaitMemory:
	}
	return string(w.why)
}

// unhealthyOps leaves out what an admin has asked for, or only the client can mend.
func (o *daemon) unhealthyOps() (slow monproto.SlowOps) {
	t := now()
	for _, w := range o.waiters(t, unhealthyAge) {
		if w.why == rados.WaitCap || w.why == rados.WaitClient || t-w.arrived < unhealthyHere {
			continue
		}
		if slow.Count++; slow.Count == 1 {
			slow.Seconds, slow.WaitsFor = int64(w.age(t).Seconds()), w.describe()
		}
	}
	return slow
}
