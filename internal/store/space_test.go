package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

func wantNoSpace(t *testing.T, d object.Disk, e *object.Entry, reserve bool) {
	t.Helper()
	before := d.State()
	if _, err := d.Append(e, reserve); err != rados.NoSpace || d.State() != before {
		t.Fatalf("got %v and state %+v, want NoSpace and no change", err, d.State())
	}
}

var setAttr = object.Effect{Kind: object.SetAttr, Space: object.Omap, Key: "k", Value: "v"}

func TestFullDeviceStartsReadsAndDeletes(t *testing.T) {
	r := newRig(t, 8<<20)
	d, block := r.PG(wholePool), noise(1, blockSize)
	all := noise(2, int(d.Room()))
	put(t, r.Store, "all", all)
	wantNoSpace(t, d, nextEntry(d, "more", block, writeAt(0, block)), false)
	wantNoSpace(t, d, nextEntry(d, "more", block[:1], writeAt(0, block[:1])), false)
	wantNoSpace(t, d, nextEntry(d, "more", nil, setAttr), false)
	if _, err := d.Copy(wholeCopy("more", block), false); err != rados.NoSpace {
		t.Fatalf("Copy: %v", err)
	}

	reserved := 0
	for ; ; reserved++ {
		if _, err := d.Append(nextEntry(d, fmt.Sprint(reserved), block, writeAt(0, block)), true); err != nil {
			break
		}
	}
	if want := r.keep(claimRoom) - r.keep(claimReserve); int64(reserved) != want {
		t.Fatalf("%d blocks fitted the reserve, want %d", reserved, want)
	}
	before := d.State()
	_, err := d.Rewrite(&object.Rewrite{Keep: before.Last.Seq, Pending: []*object.Entry{nextEntry(d, "more", block, writeAt(0, block))}})
	if err != rados.NoSpace || d.State() != before {
		t.Fatalf("Rewrite: %v", err)
	}
	settle(t, r.Store)
	r.crash()

	d = r.PG(wholePool)
	d.Apply(d.State().Last.Seq)
	expect(t, r.Store, "all", all)
	// Even a deletion that is too large for the ring goes through.
	removal := []object.Effect{{Kind: object.Remove}}
	for range 20 {
		removal = append([]object.Effect{{Kind: object.DeleteAttr, Key: strings.Repeat("k", 4000)}}, removal...)
	}
	change(t, r.Store, "all", nil, removal...)
	put(t, r.Store, "again", all[:len(all)/2])
	settle(t, r.Store)
	r.crash()
	expect(t, r.Store, "again", all[:len(all)/2])
}

func TestFullIndexFileSystemRefusesWrites(t *testing.T) {
	r := newRig(t, 8<<20)
	leave := func(free uint64) (ballast bool) {
		r.room.mu.Lock()
		r.files.TestingSetDiskUsage(vfs.DiskUsage{AvailBytes: free, TotalBytes: 1 << 40})
		r.room.mu.Unlock()
		r.room.measure()
		_, err := r.files.Stat(indexDir + "/" + ballastName)
		return err == nil
	}
	if !leave(1 << 30) {
		t.Fatal("no ballast while there is room for it")
	}
	put(t, r.Store, "a", []byte("x"))
	d := r.PG(wholePool)
	if !leave(indexReserve) || d.Room() != 0 || usedBytes(r.Store) == 0 {
		t.Fatalf("at the reserve, room is %d and %d is used", d.Room(), usedBytes(r.Store))
	}
	wantNoSpace(t, d, nextEntry(d, "a", nil, setAttr), false)
	if leave(0) {
		t.Fatal("the ballast stays on a full file system")
	}
	wantNoSpace(t, d, nextEntry(d, "a", nil, setAttr), true)
	change(t, r.Store, "a", nil, object.Effect{Kind: object.Remove})
	leave(1 << 30)
	change(t, r.Store, "a", nil, setAttr)
}

func TestHeldReadKeepsOnlyItsOwnBlocks(t *testing.T) {
	r := newRig(t, 2<<20)
	d := r.PG(wholePool)
	put(t, r.Store, "held", noise(0, 3*blockSize))
	held := d.Read(key("held"), object.Range{Len: 3 * blockSize})
	change(t, r.Store, "held", nil, object.Effect{Kind: object.Remove})
	size := int(d.Room()/2/blockSize-3) * blockSize
	for i := range uint64(10) {
		want := noise(i+1, size)
		put(t, r.Store, "churn", want)
		// Reading through the cache shows if reuse leaves stale blocks in it.
		for off := int64(0); off < int64(size); off += blockSize {
			if got, err := fill(d.Read(key("churn"), object.Range{Off: off, Len: blockSize}), blockSize); err != nil || !bytes.Equal(got, want[off:off+blockSize]) {
				t.Fatalf("round %d differs at %d: %v", i, off, err)
			}
		}
	}
	if got, err := fill(held, 3*blockSize); err != nil || !bytes.Equal(got, noise(0, 3*blockSize)) {
		t.Fatalf("the held bytes changed: %v", err)
	}
}

func TestSpaceFollowsContent(t *testing.T) {
	r := newRig(t, 8<<20)
	for _, c := range []struct {
		effect object.Effect
		blocks int64
	}{
		{object.Effect{Kind: object.Write, Len: 1000}, 0},
		{object.Effect{Kind: object.Write, Off: 100 << 20, Len: 8 * blockSize}, 8},
		{object.Effect{Kind: object.Zero, Off: 100<<20 + 1, Len: 3 * blockSize}, 6},
		{object.Effect{Kind: object.Truncate, Off: 100<<20 + 4*blockSize + 1}, 3},
		{object.Effect{Kind: object.Zero, Off: 100<<20 + 4*blockSize, Len: 1}, 2},
		{object.Effect{Kind: object.Remove}, 0},
	} {
		change(t, r.Store, "a", noise(1, int(object.DataLen([]object.Effect{c.effect}))), c.effect)
		if used := usedBytes(r.Store); used != c.blocks*blockSize {
			t.Fatalf("after %+v, %d bytes are used, want %d blocks", c.effect, used, c.blocks)
		}
	}
}

func TestFragmentsAreMerged(t *testing.T) {
	r := newRig(t, 8<<20)
	want := noise(1, 10*blockSize)
	for off := 0; off < len(want); off += 512 {
		change(t, r.Store, "log", want[off:off+512], writeAt(int64(off), want[off:off+512]))
	}
	eventually(t, "the fragments are merged", func() bool { return r.firstShard("log").Excess() == 0 })
	if used := usedBytes(r.Store); used < 9*blockSize {
		t.Fatalf("only %d bytes went to the device", used)
	}
	expect(t, r.Store, "log", want)
	settle(t, r.Store)
	r.crash()
	expect(t, r.Store, "log", want)
}

func TestMergeYieldsToANewerBlock(t *testing.T) {
	r := newRig(t, 8<<20)
	r.stopChores()
	r.chores.Wait()
	put(t, r.Store, "a", noise(1, 2*blockSize))
	change(t, r.Store, "a", noise(2, 4000), writeAt(2000, noise(2, 4000)))
	m := mergeTask{pool: wholePool.Pool, key: key("a")}.begin(r.Store)
	m.plan.Fill(m.bytes, func(err error) { must(t, err) })

	want := append(noise(3, blockSize), noise(1, 2*blockSize)[blockSize:]...)
	copy(want[blockSize:], noise(2, 4000)[blockSize-2000:])
	change(t, r.Store, "a", noise(3, blockSize), writeAt(0, noise(3, blockSize)))
	change(t, r.Store, "a", noise(4, 200), writeAt(4000, noise(4, 200)))
	copy(want[4000:], noise(4, 200))

	// The merged block is read before it is on the device.
	entered, verdict := r.stallFlushes()
	r.inOneGroup(entered, verdict, func() {
		if m.commit(r.Store) == 0 {
			t.Fatal("the unchanged block was not merged")
		}
		expect(t, r.Store, "a", want)
		r.dev.SetHook(nil)
	})
	settle(t, r.Store)
	r.crash()
	expect(t, r.Store, "a", want)
}

func TestCostDoesNotGrowWithTheObject(t *testing.T) {
	const limit = 2048
	r := newRig(t, 48<<20)
	effects := []object.Effect{}
	for i := range int64(2000) {
		effects = append(effects, writeAt(i*16*blockSize, make([]byte, blockSize)),
			object.Effect{Kind: object.SetAttr, Space: object.Omap, Key: fmt.Sprint(i)})
	}
	change(t, r.Store, "big", noise(1, 2000*blockSize), effects...)
	for _, e := range []object.Effect{writeAt(64<<20, make([]byte, blockSize)), {Kind: object.DeleteAttrs, Space: object.Omap}} {
		must(t, r.Check())
		change(t, r.Store, "big", noise(2, int(e.Len)), e)
		if dirty := r.index.DirtyBytes(); dirty > limit {
			t.Errorf("effect %d changed %d bytes of the index", e.Kind, dirty)
		}
	}
	must(t, r.Check())
}

func TestDestroyPurgesAcrossRestarts(t *testing.T) {
	r := newRig(t, 8<<20)
	r.stopChores()
	r.chores.Wait()
	d := r.PG(wholePool)
	for i := range 3 * purgeWork {
		mustCopy(t, d, wholeCopy(fmt.Sprint(i), noise(1, blockSize)))
	}
	d.Destroy(object.Standing{})
	put(t, r.Store, "5", noise(2, blockSize))
	r.pg(wholePool).purgeSome()
	if got := d.List(object.Key{}, 10); len(got) != 1 || d.Stat(key("6")).Exists() || usedBytes(r.Store) < purgeWork*blockSize {
		t.Fatalf("half-way: %d objects in %d bytes", len(got), usedBytes(r.Store))
	}
	settle(t, r.Store)
	r.crash()
	eventually(t, "only the new object is left", func() bool { return usedBytes(r.Store) == blockSize })
	expect(t, r.Store, "5", noise(2, blockSize))
	must(t, r.Check())
}

// No call waits for a stuck device, however far the backlog outgrows the ring.
func TestOnlyWaitRoomWaits(t *testing.T) {
	r := newRig(t, 8<<20)
	entered, verdict := r.stallFlushes()
	d, tiny := r.PG(wholePool), noise(1, 1000)
	r.inOneGroup(entered, verdict, func() {
		for i := range 3000 {
			mustCopy(t, d, wholeCopy(fmt.Sprint(i), tiny))
		}
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		if err := r.WaitRoom(cancelled); !errors.Is(err, context.Canceled) {
			t.Fatalf("WaitRoom: %v", err)
		}
		r.dev.SetHook(nil)
	})
	must(t, r.WaitRoom(t.Context()))
	settle(t, r.Store)
	r.crash()
	if n := r.PG(wholePool).Usage().Objects; n != 3000 {
		t.Fatalf("%d objects", n)
	}
}

func TestEveryTicketIsReportedUnasked(t *testing.T) {
	r := newRig(t, 8<<20)
	d := r.PG(wholePool)
	for _, next := range []func() object.Ticket{
		d.Sync,
		func() object.Ticket { return mustAppend(t, d, nextEntry(d, "a", nil, setAttr)) },
		func() object.Ticket { return d.Apply(1) },
		d.Sync,
	} {
		before := r.acked.Load()
		if ticket := uint64(next()); ticket <= before {
			t.Fatalf("ticket %d had been reported already", ticket)
		} else {
			eventually(t, "the ticket is reported", func() bool { return r.acked.Load() >= ticket })
		}
	}
}

func TestBrokenPreconditionsPanic(t *testing.T) {
	r := newRig(t, 8<<20)
	d := r.PG(wholePool)
	entered, verdict := r.stallFlushes()
	r.inOneGroup(entered, verdict, func() {
		e := nextEntry(d, "a", nil, setAttr)
		mustAppend(t, d, e)
		mustCopy(t, d, wholeCopy("copied", []byte("x")))
		for precondition, call := range map[string]func(){
			"must follow the last":     func() { mustAppend(t, d, e) },
			"must have their data":     func() { mustAppend(t, d, nextEntry(d, "a", nil, writeAt(0, []byte("x")))) },
			"durable to be applied":    func() { d.Apply(1) },
			"only applied entries":     func() { d.Trim(1) },
			"copy must be durable":     func() { d.Read(key("copied"), object.Range{}) },
			"within its object":        func() { d.Read(key("a"), object.Range{Len: 1}) },
			"needs the ones before it": func() { mustCopy(t, d, &object.Copy{Key: key("a"), Mode: object.CopyLast}) },
			"between Applied and Last": func() { _, _ = d.Rewrite(&object.Rewrite{Keep: 2}) },
			"within the stated limits": func() { mustAppend(t, d, nextEntry(d, strings.Repeat("n", 3000), nil, setAttr)) },
			"entry must be durable":    func() { d.PendingData(1) },
		} {
			func() {
				defer func() { wantError(t, fmt.Errorf("%v", recover()), precondition) }()
				call()
			}()
		}
		r.dev.SetHook(nil)
	})
	must(t, r.Check())
}

func TestSmallCommitsZeroOnlyNewGround(t *testing.T) {
	r := newRig(t, MinSize)
	want := map[string][]byte{}
	store := func(name string, blocks int) {
		want[name] = noise(uint64(len(want)), blocks*blockSize)
		put(t, r.Store, name, want[name])
		settle(t, r.Store)
	}
	store("first", 1)
	start := int64(r.sb.area().Start) * blockSize
	if at := r.frontier.at; at != start+blockSize+zeroAhead {
		t.Errorf("one block has moved the frontier by %d bytes", at-start)
	}
	store("large", 300)
	store("small", 1)
	change(t, r.Store, "first", nil, object.Effect{Kind: object.Remove})
	delete(want, "first")
	r.crash()
	store("in the gap before the others", 1)
	for name, data := range want {
		expect(t, r.Store, name, data)
	}
}
