package librados_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
	"github.com/shoal-storage/shoal/rados"
)

// codedCluster has six OSDs that are in, and so many spares after them that are out.
func codedCluster(t *testing.T, spares int) (e *env, spare []rados.OSDID) {
	if testing.Short() {
		t.Skip("takes a cluster of its own through failures")
	}
	t.Parallel()
	e = envOn(t, ownCluster(t, embedded.OSDs(6+spares)))
	e.ok(e.client.RemovePool(e.ctx, e.pool.Name()))
	e.ok(e.client.SetSetting(e.ctx, "slow_ping", "never"))
	for id := range rados.OSDID(spares) {
		spare = append(spare, 6+id)
		e.ok(errOf(e.client.MarkOut(e.ctx, spare[id:])))
	}
	return e, spare
}

// coded returns a new, clean 4+2 pool for a subtest, or for e's own.
func (e *env) coded(t *testing.T, opts ...librados.CreatePoolOption) *env {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 3*time.Minute)
	t.Cleanup(cancel)
	o := &env{T: t, ctx: ctx, cluster: e.cluster, client: e.client}
	var err error
	o.pool, err = o.client.CreatePool(ctx, fmt.Sprint("pool", pools.Add(1)), append(opts, librados.PoolErasure(4, 2), librados.PoolPGs(4))...)
	o.ok(err)
	o.ok(o.client.WaitSettled(ctx))
	return o
}

func (e *env) stop(ids ...rados.OSDID) {
	e.Helper()
	var g errgroup.Group
	for _, id := range ids {
		g.Go(func() error { return e.cluster.StopOSD(id) })
	}
	e.ok(g.Wait())
}

func (e *env) start(ids ...rados.OSDID) {
	e.Helper()
	var g errgroup.Group
	for _, id := range ids {
		g.Go(func() error { return e.cluster.StartOSD(e.ctx, id) })
	}
	e.ok(g.Wait())
}

// swap puts some OSDs in the place of others.
func (e *env) swap(in, out []rados.OSDID) {
	e.Helper()
	e.ok(errOf(e.client.MarkIn(e.ctx, in)))
	e.ok(errOf(e.client.MarkOut(e.ctx, out)))
}

// sample is objects that end in every shard, and what they hold.
type sample map[string]*version

func (e *env) storeSample() sample {
	s := sample{}
	for i, size := range []int{0, 1, block, block + 1, 3*block - 1, 4*block - 1, 4 * block, 5*block + 7, 100_000, 600_001} {
		name, attrs := fmt.Sprint("o", size), map[string][]byte{"0": random(uint64(i), 9)}
		s[name] = &version{random(uint64(i), size), attrs, attrs}
		e.ok(e.pool.Put(e.ctx, name, s[name].data, librados.SetXattr("0", attrs["0"]), librados.SetOmap("0", attrs["0"])))
	}
	s.overwrite(e, 100)
	return s
}

func (s sample) overwrite(e *env, seed uint64) {
	e.Helper()
	for name, v := range s {
		off := len(v.data) / 3
		patch := random(seed, min(off, 9000))
		copy(v.data[off:], patch)
		e.ok(e.pool.WriteAt(e.ctx, name, patch, int64(off)))
	}
}

func (s sample) check(e *env) {
	e.Helper()
	for name, v := range s {
		e.holds(name, v.data)
		e.shows(name, v)
	}
}

func pairsOfSix() (pairs [][]rados.OSDID) {
	for a := range rados.OSDID(6) {
		for b := range a {
			pairs = append(pairs, []rados.OSDID{b, a})
		}
	}
	return pairs
}

func TestAnyTwoOfSixMayBeLost(t *testing.T) {
	e, _ := codedCluster(t, 0)
	e = e.coded(t, librados.PoolMinSize(4))
	s := e.storeSample()
	for i, lost := range pairsOfSix() {
		t.Log("without", lost)
		e.stop(lost...)
		s.check(e)
		s.overwrite(e, uint64(i)) // The next rounds decode from what these two catch up on.
		e.start(lost...)
		e.ok(e.client.WaitSettled(e.ctx))
	}
	s.check(e)
	e.scrubRepairs(0)
}

func TestTwoLostAreRebuiltOntoSpares(t *testing.T) { rebuildOntoSpares(t, pairsOfSix()[6:8]) }

func rebuildOntoSpares(t *testing.T, pairs [][]rados.OSDID) {
	e, spares := codedCluster(t, 2)
	for _, lost := range pairs {
		ok := t.Run(fmt.Sprint(lost), func(t *testing.T) {
			e := e.coded(t)
			s := e.storeSample()
			e.stop(lost...)
			e.swap(spares, lost)
			s.check(e)
			e.ok(e.client.WaitSettled(e.ctx))
			e.scrubRepairs(0)

			// With two more gone, nothing can be read but by both of the new shards.
			more := slices.DeleteFunc([]rados.OSDID{0, 1, 2, 3}, func(id rados.OSDID) bool { return slices.Contains(lost, id) })[:2]
			e.ok(errOf(e.client.SetPool(e.ctx, e.pool.Name(), "min_size", "4")))
			e.stop(more...)
			s.check(e)

			e.ok(e.client.RemovePool(e.ctx, e.pool.Name()))
			e.start(slices.Concat(lost, more)...)
			e.swap(lost, spares)
		})
		if !ok {
			return
		}
	}
}

func TestThreeLostGiveAnErrorAndNoData(t *testing.T) {
	e, spares := codedCluster(t, 3)
	e = e.coded(t, librados.PoolMinSize(4))
	s := e.storeSample()
	answered := func() int32 {
		t.Helper()
		ctx, cancel := context.WithTimeout(e.ctx, time.Second)
		defer cancel()
		var g errgroup.Group
		var n atomic.Int32
		for name, v := range s {
			g.Go(func() error {
				switch data, err := e.pool.Get(ctx, name); {
				case err == nil && bytes.Equal(data, v.data):
					n.Add(1)
				case !errors.Is(err, context.DeadlineExceeded):
					return errors.Join(fmt.Errorf("with three shards, %s gave %d wrong bytes", name, len(data)), err)
				}
				return nil
			})
		}
		e.ok(g.Wait())
		return n.Load()
	}
	lost := []rados.OSDID{0, 2, 5}
	e.stop(lost...)
	// Until its lease ends, a primary may answer a read that needs only the shards that are left.
	e.eventually("the leases have ended", func() bool { return answered() == 0 })
	e.swap(spares, lost)
	if n := answered(); n > 0 {
		t.Fatalf("with three shards, %d objects were read", n)
	}

	// One that returns is enough.
	e.start(lost[0])
	s.check(e)
	e.ok(e.client.WaitSettled(e.ctx))

	// Once three are given up, their objects are absent, and not made of what is left.
	e.start(lost[1:]...)
	e.stop(spares...)
	for _, id := range spares {
		var loss *rados.Loss
		e.eventually("the OSD is down", func() bool { loss, _ = e.client.PreviewLost(e.ctx, id); return loss != nil })
		e.ok(e.client.MarkLost(e.ctx, loss))
	}
	e.ok(errOf(e.client.MarkIn(e.ctx, lost)))
	for name := range s {
		e.fails(errOf(e.pool.Get(e.ctx, name)), fs.ErrNotExist)
	}
	e.storeSample().check(e)
}

// used is what the stores of the OSDs that are in have allocated.
func (e *env) used() int64 {
	e.Helper()
	e.scrubRepairs(0) // It waits until every shard is applied.
	usage, err := e.client.Usage(e.ctx)
	e.ok(err)
	return usage.Used
}

func TestHeavySpaceOfACodedPool(t *testing.T) {
	e, spares := codedCluster(t, 2)
	e = e.coded(t)
	total := e.used()
	takes := func(what string, least, most int64) {
		t.Helper()
		before := total
		total = e.used()
		// Copies that are no longer wanted are deleted in the background.
		for began := time.Now(); total-before > most && time.Since(began) < 20*time.Second; {
			total = e.used()
		}
		if t.Logf("%s: %d bytes", what, total-before); total-before < least || total-before > most {
			t.Errorf("want from %d to %d", least, most)
		}
	}

	var sum int64
	for i, size := range []int{1<<20 + 1, 4 << 20, 4<<20 + 12_345} {
		e.ok(e.pool.Put(e.ctx, fmt.Sprint("large", i), random(uint64(i), size)))
		sum += int64(size)
	}
	takes(fmt.Sprint("large objects of ", sum), sum*150/100, sum*155/100)

	const small = 20
	for i := range small {
		e.ok(e.pool.Put(e.ctx, fmt.Sprint("small", i), random(uint64(i), 2*block)))
	}
	takes("objects of two blocks", small*2*block, small*4*block)

	for i := range small {
		size := int64(1+i) * (block + 1000)
		e.ok(e.pool.Put(e.ctx, fmt.Sprint("discarded", i), random(uint64(i), int(size))))
		e.ok(errOf(e.pool.Do(e.ctx, fmt.Sprint("discarded", i), librados.Zero(0, size))))
	}
	takes("objects that were zeroed", 0, 0)

	// Each block is in another stripe and shard than the last. The second object is small enough to be read whole.
	const spots = 16
	sparse := map[string][]byte{}
	for name, stride := range map[string]int{"wide": 257 * block, "narrow": 5 * block} {
		sparse[name] = make([]byte, (spots-1)*stride+block)
		for i := range spots {
			copy(sparse[name][i*stride:], random(uint64(i), block))
			e.ok(e.pool.WriteAt(e.ctx, name, sparse[name][i*stride:][:block], int64(i*stride)))
		}
	}
	takes("sparse objects", 2*spots*3*block, 2*spots*3*block)

	const snapshots = 5
	kept, head := map[rados.SnapID][]byte{}, random(1, 4<<20)
	for i := range snapshots {
		kept[e.snapshot(fmt.Sprint("s", i))] = slices.Clone(head)
		off := i * 101 * block
		copy(head[off:], random(uint64(10+i), block))
		e.ok(e.pool.WriteAt(e.ctx, "large1", head[off:][:block], int64(off)))
	}
	takes("overwrites after snapshots", snapshots*3*block, snapshots*3*block)

	check := func() {
		t.Helper()
		e.holds("large1", head)
		for id, data := range kept {
			e.at(id).holds("large1", data)
		}
		for name, data := range sparse {
			e.holds(name, data)
		}
	}
	// A computed shard changes wherever any other does, so each version may take a block more on it.
	lost := []rados.OSDID{1, 4}
	e.stop(lost...)
	e.swap(spares, lost)
	e.ok(e.client.WaitSettled(e.ctx))
	takes("a rebuild", 0, snapshots*2*block)
	check()

	e.start(lost...)
	e.swap(lost, []rados.OSDID{0, 2})
	e.ok(e.client.WaitSettled(e.ctx))
	takes("a move", -snapshots*2*block, snapshots*2*block)
	check()
}
