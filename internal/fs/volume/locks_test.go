package volume

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/fs/meta"
)

func TestLocksMatchAModel(t *testing.T) {
	const owners, span = 4, 8 // The last byte stands for the rest of the file.
	eachSeed(t, func(e *env, r *rand.Rand) {
		mounts := []*mount{e.mount(manual), e.mount(manual)}
		mounts[0].put("f", nil)
		var handles [owners]*Handle
		var held [owners][span]meta.LockType
		for o := range handles {
			handles[o] = mounts[o%2].open("f", true)
		}
		// Both mounts use the same ids. A flock throughout must meet none of the others.
		e.ok(mounts[0].open("f", false).Lock(e.ctx, meta.Lock{Owner: meta.LockOwner{Flock: true}, Type: meta.Exclusive, Last: meta.ToEnd}, nil))
		for range 200 {
			o, first := r.IntN(owners), r.IntN(span)
			last := first + r.IntN(span-first)
			l := meta.Lock{Owner: meta.LockOwner{ID: uint64(o / 2)}, PID: uint32(1 + o), Type: meta.LockType(r.IntN(3)), First: uint64(first), Last: uint64(last)}
			if last == span-1 {
				l.Last = meta.ToEnd
			}
			blocked := false
			for other := range owners {
				for _, typ := range held[other][first : last+1] {
					blocked = blocked || other != o && min(typ, l.Type) != meta.Unlocked && max(typ, l.Type) == meta.Exclusive
				}
			}
			switch h, op := handles[o], r.IntN(12); {
			case op == 0:
				e.ok(h.DropLocks(e.ctx, l.Owner.ID))
				held[o] = [span]meta.LockType{}
			case op == 1:
				h.Release()
				e.ok(h.awaitUnlocks(e.ctx))
				handles[o], held[o] = mounts[o%2].open("f", true), [span]meta.LockType{}
			case op < 5:
				rival, err := h.TestLock(e.ctx, l)
				if e.ok(err); (rival != nil) != blocked || blocked && (rival.First > l.Last || rival.Last < l.First) {
					e.Fatalf("%+v meets %+v, among %v", l, rival, held)
				}
			case blocked:
				e.fails(h.Lock(e.ctx, l, nil), syscall.EAGAIN)
			default:
				e.ok(h.Lock(e.ctx, l, nil))
				for i := first; i <= last; i++ {
					held[o][i] = l.Type
				}
			}
		}
	})
}

func TestALockCarriesWritesBetweenMounts(t *testing.T) {
	e := parallel(t)
	const each = 15
	mounts := []*mount{e.mount(Options{}), e.mount(Options{})}
	mounts[0].put("count", []byte("100"))
	count := func(h *Handle, l meta.Lock) error {
		if err := h.Lock(e.ctx, l, make(chan struct{})); err != nil {
			return err
		}
		b := make([]byte, 3)
		if _, err := h.Read(e.ctx, b, 0); err != nil {
			return err
		}
		n, _ := strconv.Atoi(string(b)) // The sum will tell.
		if err := writeAll(e.ctx, h, []byte(strconv.Itoa(n+1)), 0); err != nil {
			return err
		}
		l.Type = meta.Unlocked
		return h.Lock(e.ctx, l, nil)
	}
	var wg sync.WaitGroup
	for i := range uint64(4) {
		h := mounts[i%2].open("count", true)
		wg.Go(func() {
			for range each {
				if err := count(h, meta.Lock{Owner: meta.LockOwner{ID: i, Flock: true}, Type: meta.Exclusive, Last: meta.ToEnd}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	e.same(mounts[0].get("count"), []byte(strconv.Itoa(100+4*each)))
}

func TestAnEvictedMountLosesItsLocksAndIsTold(t *testing.T) {
	e := parallel(t)
	a, b := e.mount(manual), e.mount(manual)
	whole := meta.Lock{Type: meta.Exclusive, Last: meta.ToEnd}
	ha := a.create("f")
	hb := b.open("f", true)
	e.ok(ha.Lock(e.ctx, whole, nil))
	interrupted := make(chan struct{})
	close(interrupted)
	e.fails(hb.Lock(e.ctx, whole, interrupted), syscall.EINTR)
	a.write(ha, []byte("stale"), 0)
	b.evict(a)
	e.ok(hb.Lock(e.ctx, whole, nil))
	b.write(hb, []byte("new"), 0)
	e.ok(hb.Sync(e.ctx))
	if errno := a.v.Errno(ha.Sync(e.ctx)); errno != syscall.EIO {
		t.Fatalf("the fsync of a fenced write gives %v", errno)
	}
	e.fails(errOf(ha.Write(e.ctx, []byte("stale"), 0, false)), errLocksLost)
	e.fails(errOf(ha.Read(e.ctx, make([]byte, 1), 0)), errLocksLost)
	e.same(a.get("f"), []byte("new"))
}

func TestTheLocksOfDeadMountsGiveWay(t *testing.T) {
	e := parallel(t)
	m := e.mount(manual)
	h := m.create("f")
	record := codec.Uint(nil, meta.MaxLocks)
	for i := range uint64(meta.MaxLocks) { // Each owner of mount 5 shares byte 0.
		record = append(codec.Fixed(codec.Fixed(record, uint64(5)), i), 0, 0, byte(meta.Shared), 0, 0)
	}
	key := binary.BigEndian.AppendUint64([]byte("l/"), uint64(h.node.ino))
	e.ok(m.v.store.Pool().SetOmap(e.ctx, treeObject, map[string][]byte{string(key): record}))
	e.ok(h.Lock(e.ctx, meta.Lock{Type: meta.Shared}, nil))
	e.ok(h.Lock(e.ctx, meta.Lock{}, nil))
	if slices.Contains(m.leftovers(), string(key)) {
		t.Fatal("the dead mount's locks are still there")
	}
}
