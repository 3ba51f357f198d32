package store

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

var (
	poolHalves = wholePool.Halves()
	promised   = object.Standing{Promised: 1}
)

// withoutChores leaves purges and recounts to the test, until the next boot.
func (r *rig) withoutChores() *rig {
	r.stopChores()
	r.chores.Wait()
	return r
}

func (r *rig) split(id rados.PGID) [2]object.Disk {
	halves, _ := r.PG(id).Split([2]object.Standing{promised, promised})
	return halves
}

func (r *rig) unite(id rados.PGID) object.Disk {
	whole, _ := r.PG(id.Halves()[0]).Merge(r.PG(id.Halves()[1]), object.Pos{Ballot: 1, Seq: 1 << 20}, promised)
	return whole
}

func (r *rig) holder(name string) *pg {
	p := r.lockHolder(wholePool.Pool, key(name).Hash)
	defer p.mu.Unlock()
	return p
}

// stock puts n small objects in wholePool, or in the PGs that it has become.
func (r *rig) stock(prefix string, n int) {
	for i := range n {
		name := fmt.Sprint(prefix, i)
		mustCopy(r, r.holder(name), wholeCopy(name, make([]byte, 1+i%50)))
	}
}

func listedUsage(d object.Disk) (u object.Usage) {
	for _, o := range d.List(object.Key{}, math.MaxInt) {
		u.Objects, u.Bytes = u.Objects+1, u.Bytes+d.Stat(o.Key).Size
	}
	return u
}

func (r *rig) awaitExactUsage(ids ...rados.PGID) {
	for _, id := range ids {
		want := listedUsage(r.PG(id))
		eventually(r, "the count is exact", func() bool { return r.PG(id).Usage() == want })
	}
	must(r, r.Check())
}

func TestSplitAndMergeScanNoObjects(t *testing.T) {
	r := newRig(t, 8<<20).withoutChores()
	r.PG(wholePool)
	r.stock("a", 2000)
	before := r.index.Steps()
	r.split(wholePool)
	whole := r.unite(wholePool)
	if steps := r.index.Steps() - before; steps != 0 {
		t.Errorf("they scanned %d rows", steps)
	}
	if u := whole.Usage(); u != listedUsage(whole) {
		t.Errorf("the estimates add up to %+v, not to %+v", u, listedUsage(whole))
	}
}

func TestRecountEndsExact(t *testing.T) {
	const objects = 5 * countRowsAtOnce
	rng := rand.New(rand.NewPCG(1, 1))
	// How many pages each half has counted when they merge. Three are all.
	for _, pages := range [][2]int{{0, 3}, {1, 1}, {3, 0}, {3, 1}} {
		r := newRig(t, 8<<20).withoutChores()
		r.PG(wholePool)
		r.stock("a", objects)
		churn := func() {
			for range 100 {
				name := fmt.Sprint("a", rng.IntN(2*objects))
				c := wholeCopy(name, make([]byte, rng.IntN(500)))
				if rng.IntN(2) == 0 {
					c = &object.Copy{Key: c.Key, Mode: object.CopyAbsent}
				}
				mustCopy(t, r.holder(name), c)
			}
			must(t, r.Check())
		}
		r.split(wholePool)
		for i, id := range poolHalves {
			for range pages[i] {
				r.pg(id).countSome()
			}
		}
		churn()
		r.unite(wholePool)
		churn()
		r.pg(wholePool).countSome()
		settle(t, r.Store)
		r.crash()
		r.awaitExactUsage(wholePool)
		r.kill()
	}
}

func TestEstimateIsNeverWronglyZero(t *testing.T) {
	r := newRig(t, 8<<20).withoutChores()
	var keys []object.Key
	for i := 0; len(keys) < 10; i++ {
		if name := fmt.Sprint(i); poolHalves[0].Contains(key(name).Hash) {
			mustCopy(t, r.PG(wholePool), wholeCopy(name, []byte("x")))
			keys = append(keys, key(name))
		}
	}
	lower := r.split(wholePool)[0]
	for _, k := range keys[1:] {
		mustCopy(t, lower, &object.Copy{Key: k, Mode: object.CopyAbsent})
	}
	if u, list := lower.Usage(), lower.List(object.Key{}, 10); u.Objects < 1 || u.Bytes < 1 || len(list) != 1 {
		t.Fatalf("with one object left, it counts %+v and lists %v", u, list)
	}
	settle(t, r.Store)
	r.crash()
	r.awaitExactUsage(poolHalves[:]...)
}

func TestDestroyedObjectsStayDead(t *testing.T) {
	for name, reshape := range map[string]func(*rig) (live int){
		"in a merge with older, live ones": func(r *rig) int {
			halves := r.split(wholePool)
			halves[1].Destroy(promised)
			r.stock("b", 20)
			r.pg(poolHalves[1]).purgeSome()
			live := len(halves[0].List(object.Key{}, math.MaxInt)) + len(halves[1].List(object.Key{}, math.MaxInt))
			r.unite(wholePool)
			return live
		},
		"in a split": func(r *rig) int {
			r.PG(wholePool).Destroy(promised)
			r.pg(wholePool).purgeSome()
			r.split(wholePool)[1].Destroy(promised)
			return 0
		},
		"when a narrower PG is opened": func(r *rig) int {
			r.PG(wholePool).Destroy(object.Standing{})
			r.PG(rados.PGAt(1, 3, 5))
			return 0
		},
		"when a wider PG is opened": func(r *rig) int {
			for _, half := range r.split(wholePool) {
				half.Destroy(object.Standing{})
			}
			r.PG(wholePool)
			return 0
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 8<<20).withoutChores()
			r.PG(wholePool)
			r.stock("a", 4*purgeWork)
			live := reshape(r) + 100
			r.stock("c", 100)
			wantLive := func() {
				listed := 0
				for _, id := range r.PGs() {
					listed += len(r.PG(id).List(object.Key{}, math.MaxInt))
				}
				if listed != live {
					t.Fatalf("%d objects are listed, not %d", listed, live)
				}
			}
			wantLive()
			settle(t, r.Store)
			r.crash()
			wantLive()
			eventually(t, "the dead rows are purged", func() bool {
				must(t, r.Check())
				return countRows(t, r.Store, rowObject) == live
			})
			wantLive()
		})
	}
}

func TestFullDiskSplitsAndMerges(t *testing.T) {
	r := newRig(t, 2<<20)
	d, data := r.PG(wholePool), noise(1, blockSize)
	for i := 0; ; i++ {
		if _, err := d.Append(nextEntry(d, fmt.Sprint(i), data, writeAt(0, data)), true); errors.Is(err, rados.NoSpace) {
			break
		}
	}
	last, used := d.State().Last.Seq, usedBytes(r.Store)
	r.split(wholePool)[0].Sync()
	settle(t, r.Store)
	r.crash()
	if now := usedBytes(r.Store); now != used {
		t.Fatalf("the pending entries held %d bytes, and after a split %d", used, now)
	}
	r.PG(poolHalves[0]).Apply(last)
	kept := r.PG(poolHalves[0]).Usage().Bytes
	r.unite(wholePool)
	eventually(t, "the dropped entries' blocks are free", func() bool { return usedBytes(r.Store) == kept })
	must(t, r.Check())
}

func TestFragmentMergeFollowsItsObject(t *testing.T) {
	r := newRig(t, 8<<20).withoutChores()
	want := noise(1, 2*blockSize)
	put(t, r.Store, "a", want)
	change(t, r.Store, "a", noise(2, 4000), writeAt(2000, noise(2, 4000)))
	copy(want[2000:], noise(2, 4000))
	held := r.PG(wholePool).Read(key("a"), object.Range{Len: int64(len(want))})
	m := mergeTask{pool: wholePool.Pool, key: key("a")}.begin(r.Store)
	m.plan.Fill(m.bytes, func(err error) { must(t, err) })
	r.split(wholePool)

	// The merged blocks are read before they are on the device.
	entered, verdict := r.stallFlushes()
	r.inOneGroup(entered, verdict, func() {
		if m.commit(r.Store) == 0 {
			t.Fatal("the half did not take the merged blocks")
		}
		r.unite(wholePool)
		expect(t, r.Store, "a", want)
		r.dev.SetHook(nil)
	})
	r.free.Unpin(&m.pin)
	r.PG(wholePool).Destroy(object.Standing{})
	r.pg(wholePool).purgeSome()
	settle(t, r.Store)
	put(t, r.Store, "b", noise(3, 8*blockSize))
	if got, err := fill(held, int64(len(want))); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("a read from before the split gave other bytes (error: %v)", err)
	}
}

func TestManySplitsKeepToTheBudget(t *testing.T) {
	const entries = 200
	bits := uint8(shorter(11, 7))
	r := formatRig(t, 16<<20)
	r.memory = 16 << 20
	r.boot()
	d := r.PG(wholePool)
	for i := range entries {
		mustAppend(t, d, nextEntry(d, fmt.Sprint(i), []byte("x"), writeAt(0, []byte("x"))))
	}
	settle(t, r.Store)
	d.Apply(entries)
	step := func(reshape func()) {
		must(t, r.WaitRoom(t.Context()))
		reshape()
		if dirty, waiting := r.dirtyBytes(), r.uncommitted.Load(); dirty > 2*r.budget.dirty || waiting > 4 {
			t.Fatalf("%d bytes are dirty and %d checkpoints wait, with a budget of %d", dirty, waiting, r.budget.dirty)
		}
	}
	for level := range bits {
		for i := range 1 << level {
			step(func() { r.split(rados.PGAt(1, level, i)) })
		}
	}
	settle(t, r.Store)
	r.crash()
	if n := len(r.PGs()); n != 1<<bits {
		t.Fatalf("there are %d PGs", n)
	}
	for level := int(bits) - 1; level >= 0; level-- {
		for i := range 1 << level {
			step(func() { r.unite(rados.PGAt(1, uint8(level), i)) })
		}
	}
	r.awaitExactUsage(wholePool)
	if u, rows := r.PG(wholePool).Usage(), countRows(t, r.Store, rowPG, rowHistory, rowPending, rowResults); u.Objects != entries || rows != 1 || len(r.allPGs()) != 1 {
		t.Fatalf("what is left is %+v, in %d PGs with %d rows", u, len(r.allPGs()), rows)
	}
}

func TestSyncHurriesALazyApply(t *testing.T) {
	r := newRig(t, 8<<20).withoutChores()
	d := r.PG(wholePool)
	mustAppend(t, d, nextEntry(d, "a", nil, object.Effect{Kind: object.Create}))
	settle(t, r.Store)
	urgent := func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.urgent
	}
	entered, verdict := r.stallFlushes()
	r.inOneGroup(entered, verdict, func() {
		defer r.dev.SetHook(nil)
		applied := d.Apply(1)
		if urgent() {
			t.Error("an apply was urgent by itself")
		}
		if synced := d.Sync(); synced < applied || !urgent() {
			t.Errorf("ticket %d did not hurry ticket %d", synced, applied)
		}
	})
}
