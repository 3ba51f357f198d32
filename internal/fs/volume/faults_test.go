package volume

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/fs/meta"
	"github.com/shoal-storage/shoal/librados"
)

var errBroken = errors.New("a fault of the test's making")

// step is one call of a script. It may be repeated.
type step struct {
	run     func(context.Context, *Handle) error
	apply   func(model) model
	durable bool
}

func writeStep(seed uint64, off, n int64) step {
	data := noise(seed, n)
	return step{
		run:   func(ctx context.Context, h *Handle) error { return writeAll(ctx, h, data, off) },
		apply: func(m model) model { return m.write(data, off) },
	}
}

func truncateStep(size int64) step {
	return step{
		func(ctx context.Context, h *Handle) error { return truncate(ctx, h, size) },
		func(m model) model { return m.truncate(size) }, true,
	}
}

func punchStep(from, to int64) step {
	return step{
		func(ctx context.Context, h *Handle) error { return h.Allocate(ctx, from, to-from, true, true) },
		func(m model) model { return m.punch(from, to) }, true,
	}
}

func unchanged(m model) model { return m }

var (
	flushStep  = step{func(ctx context.Context, h *Handle) error { return h.Flush(ctx) }, unchanged, true}
	emptyStep  = step{run: empty, apply: func(m model) model { return m.truncate(0) }}
	settleStep = step{func(ctx context.Context, h *Handle) error { return h.file.do(ctx, false, h.file.settle) }, unchanged, true}
)

// script stays within the windows.
var (
	windows = []int64{0, objectSize - window/2, 2*objectSize - window/2}
	script  = []step{
		writeStep(1, 0, 400), writeStep(2, objectSize-100, 200), writeStep(3, 2*objectSize-10, 100), flushStep,
		punchStep(objectSize-50, objectSize+20), truncateStep(objectSize + 50), writeStep(4, 2*objectSize+30, 20), flushStep,
		truncateStep(300), settleStep, truncateStep(100), writeStep(5, 200, 50), flushStep,
		emptyStep, writeStep(6, 0, 300), flushStep, emptyStep, writeStep(7, 0, 120), flushStep,
	}
)

const window = 500

// trial is one run of the script on a new file, with a fault at one op.
type trial struct {
	victim, other *mount
	name          string
	h             *Handle

	mu     sync.Mutex
	states []model // The last that is durable, and all that may have followed.
}

// eachOp runs a trial for each op of the script. A hook that calls now before every op
// gets true for that one.
func eachOp(t *testing.T, run func(tr *trial, now func() bool)) {
	e := parallel(t)
	client, other := e.connect(), e.mount(manual)
	for k := int64(1); ; k++ {
		tr := &trial{victim: e.mountWith(client, manual), other: other, name: fmt.Sprint(k), states: []model{{}}}
		tr.h = tr.victim.create(tr.name)
		var ops atomic.Int64
		run(tr, func() bool { return ops.Add(1) == k })
		if ops.Load() < k {
			if k < 20 {
				t.Fatalf("the script has only %d ops", k)
			}
			return
		}
	}
}

// play stops at the first error.
func (tr *trial) play(call func(step) error) error {
	for _, s := range script {
		tr.mu.Lock()
		next := s.apply(tr.states[len(tr.states)-1])
		tr.states = append(tr.states, next)
		tr.mu.Unlock()
		if err := call(s); err != nil {
			return err
		}
		if s.durable {
			tr.mu.Lock()
			tr.states = []model{next}
			tr.mu.Unlock()
		}
	}
	return nil
}

func (tr *trial) call(s step) error { return s.run(tr.victim.ctx, tr.h) }

func (m *mount) look(h *Handle) (seen [][]byte) {
	m.Helper()
	for _, off := range windows {
		seen = append(seen, m.read(h, off, window))
	}
	return seen
}

// takeOver has the other mount grow the file. It must have had the size of some state since
// the last durable one, each byte must be of that state or a later one, and the rest zeros.
func (tr *trial) takeOver() (grown [][]byte) {
	m := tr.other
	m.Helper()
	h := m.open(tr.name, true)
	defer h.Release()
	e := m.env
	var size int64
	e.ok(h.file.do(e.ctx, true, func() error { size = h.file.size; return nil }))
	e.ok(truncate(e.ctx, h, 3*objectSize))
	grown = m.look(h)
	tr.mu.Lock()
	defer tr.mu.Unlock()
	first := slices.IndexFunc(tr.states, func(s model) bool { return s.size == size })
	if first < 0 {
		e.Fatalf("the size is %d, which the file has not had since its last sync", size)
	}
	for w, off := range windows {
		var allowed [][]byte
		for _, s := range tr.states[first:] {
			allowed = append(allowed, s.read(off, min(window, max(size-off, 0))))
		}
		for i, got := range grown[w] {
			at := off + int64(i)
			if at >= size && got != 0 || at < size && !slices.ContainsFunc(allowed, func(b []byte) bool { return i < len(b) && b[i] == got }) {
				e.Fatalf("byte %d is %d, in a file that had %d", at, got, size)
			}
		}
	}
	return grown
}

// A mount is paused before some op, and taken for dead. That op and those beside it go out
// late, and then it dies.
func TestDeathAtEachOp(t *testing.T) {
	eachOp(t, func(tr *trial, now func() bool) {
		victim, other := tr.victim, tr.other
		paused, resumed, played := make(chan struct{}), make(chan struct{}), make(chan struct{})
		var stopped, dead atomic.Bool
		resume := sync.OnceFunc(func() { dead.Store(true); close(resumed) })
		defer resume()
		victim.before(func(context.Context, string, bool) error {
			if dead.Load() {
				return errDead
			}
			if now() {
				stopped.Store(true)
				close(paused)
			}
			if stopped.Load() {
				<-resumed
			}
			return nil
		})
		go func() {
			defer close(played)
			_ = tr.play(func(s step) error { // The dead report nothing.
				if err := tr.call(s); err != nil || !stopped.Load() {
					return err
				}
				return errDead
			})
		}()
		select {
		case <-paused:
		case <-played:
		}
		other.evict(victim)
		grown := tr.takeOver()
		resume()
		<-played
		_ = victim.unmount()
		victim.holdsNoBuffers()
		h := other.open(tr.name, false)
		defer h.Release()
		for w, got := range other.look(h) {
			other.same(got, grown[w])
		}
	})
}

func (m *mount) holdsNoBuffers() {
	m.Helper()
	m.ok(m.v.writeMemory.Acquire(m.ctx, writeMemory))
	m.v.writeMemory.Release(writeMemory)
}

// survive plays the script on a mount that lives on. What it does not report is not lost.
func (tr *trial) survive() {
	_ = tr.play(tr.call) // The states tell how far it got.
	tr.victim.before(nil)
	_ = tr.h.Sync(tr.victim.ctx)
	tr.finish()
}

func (tr *trial) finish() {
	tr.victim.before(nil)
	tr.victim.ok(tr.h.Sync(tr.victim.ctx))
	tr.takeOver()
	tr.h.Release()
	tr.victim.ok(tr.victim.unmount())
}

func TestFailureOfEachOp(t *testing.T) {
	eachOp(t, func(tr *trial, now func() bool) {
		tr.victim.before(func(context.Context, string, bool) error {
			if now() {
				return errBroken
			}
			return nil
		})
		tr.survive()
	})
}

func TestEvictionAtEachOp(t *testing.T) {
	eachOp(t, func(tr *trial, now func() bool) {
		tr.victim.before(func(ctx context.Context, _ string, _ bool) error {
			if now() {
				return tr.other.v.store.Evict(ctx, tr.victim.v.store.Self().ID)
			}
			return nil
		})
		tr.survive()
	})
}

func TestInterruptionAtEachOp(t *testing.T) {
	eachOp(t, func(tr *trial, now func() bool) {
		m := tr.victim
		ctx, interrupt := context.WithCancel(m.ctx)
		defer interrupt()
		m.before(func(context.Context, string, bool) error {
			if now() {
				interrupt()
			}
			return nil
		})
		use := ctx
		m.ok(tr.play(func(s step) error {
			err := s.run(use, tr.h)
			if m.v.Errno(err) == syscall.EINTR {
				use = m.ctx
				return tr.call(s)
			}
			return err
		}))
		tr.finish()
	})
}

func TestAFullPoolIsReportedByWriteCloseAndSync(t *testing.T) {
	e := parallel(t)
	admin := e.cluster.Client()
	e.pool = e.namespace
	e.ok(errOf(admin.CreatePool(e.ctx, e.pool, librados.PoolSize(1), librados.PoolPGs(1))))
	m := e.mount(manual)
	old := noise(1, 8192)
	m.put("f", old)
	m.put("victim", old)
	h, bystander := m.open("f", true), m.open("f", true)
	e.ok(errOf(admin.SetPool(e.ctx, e.pool, "max_bytes", "4096")))
	e.eventually("the quota to be reached", func() bool { return clustermap.Of(m.v.store.Pool().Client()).PoolNamed(e.pool).BytesFull })
	full := func(err error) {
		t.Helper()
		if errno := m.v.Errno(err); errno != syscall.ENOSPC {
			t.Fatalf("got %v (%v), want ENOSPC", errno, err)
		}
	}
	m.write(h, []byte("too much"), 8192)
	full(h.Flush(e.ctx))
	full(h.Flush(e.ctx))
	full(errOf(h.Write(e.ctx, []byte("x"), 0, false)))
	full(h.Sync(e.ctx))
	e.ok(h.Sync(e.ctx))
	full(bystander.Flush(e.ctx))
	e.same(m.get("f"), old)

	// What needs no room still works.
	m.write(h, []byte("x"), 0)
	e.ok(truncate(e.ctx, h, 5000))
	e.ok(h.Allocate(e.ctx, 1, 4998, true, true))
	m.settle(h)
	e.same(m.get("f"), slices.Concat([]byte("x"), make([]byte, 4998), old[4999:5000]))
	e.ok(m.v.Remove(e.ctx, meta.Root, "victim", false))
	e.ok(m.v.Collect(e.ctx))
}

// loseUnheard has a write fail in the background.
func (m *mount) loseUnheard(name string) {
	h := m.create(name)
	m.write(h, []byte("lost"), 0)
	m.before(func(context.Context, string, bool) error { return errBroken })
	m.fails(h.file.do(m.ctx, false, h.file.sync), errBroken)
	m.before(nil)
}

func TestALossThatNobodyHasHeardOfIsReported(t *testing.T) {
	e := parallel(t)
	m := e.mount(manual)
	m.loseUnheard("f")
	h := m.open("f", false)
	cancelled, cancel := context.WithCancel(e.ctx)
	cancel()
	e.fails(h.Sync(cancelled), errBroken)
	e.ok(h.Sync(e.ctx))
	e.ok(m.open("f", false).Sync(e.ctx))
	m.loseUnheard("g")
	if m.unmount() == nil {
		t.Fatal("the unmount hides a lost write")
	}
}

func TestAnInterruptedClaimLeavesNoCutBehind(t *testing.T) {
	e := parallel(t)
	a, b := e.mount(manual), e.mount(manual)
	a.put("f", []byte("0123456789"))
	h := a.open("f", true)
	e.ok(truncate(e.ctx, h, 2))
	e.ok(a.v.store.Rejoin(e.ctx, a.v.store.Self()))
	ctx, interrupt := context.WithCancel(e.ctx)
	defer interrupt()
	a.once(true, false, interrupt)
	e.fails(errOf(h.Write(ctx, []byte("x"), 4, false)), context.Canceled)
	e.ok(h.Sync(e.ctx))
	a.write(h, []byte("x"), 4)
	a.close(h)
	e.same(b.get("f"), []byte("01\x00\x00x"))
}

func TestAWriteInDoubtFencesItsMount(t *testing.T) {
	e := parallel(t)
	m := e.mount(manual)
	h, was := m.create("f"), m.v.store.Self()
	m.write(h, []byte("late"), 0)
	m.before(func(_ context.Context, object string, _ bool) error {
		if object == treeObject {
			return nil
		}
		return librados.ErrOutcomeUnknown
	})
	e.fails(h.Sync(e.ctx), librados.ErrOutcomeUnknown)
	if f := clustermap.Of(m.v.store.Pool().Client()).Fence(was.ID); f == nil || m.v.store.Self() == was {
		t.Fatal("the write could still land")
	}
}

func TestASilentMountIsTakenOver(t *testing.T) {
	e := parallel(t)
	client := e.connect()
	a, b := e.mountWith(client, Options{TTL: 2 * time.Second, manual: true}), e.mount(Options{TTL: 2 * time.Second})
	h := a.create("f")
	a.write(h, []byte("kept"), 0)
	e.ok(h.Sync(e.ctx))
	e.ok(h.Lock(e.ctx, meta.Lock{Type: meta.Exclusive, Last: meta.ToEnd}, nil))
	a.write(h, noise(1, 100), objectSize-50)
	e.ok(h.file.do(e.ctx, false, h.file.drain))
	var tried atomic.Bool
	b.before(func(ctx context.Context, _ string, write bool) error {
		if write && tried.CompareAndSwap(false, true) { // The first eviction hangs.
			<-ctx.Done()
		}
		return nil
	})
	e.ok(client.Close())

	h = b.open("f", true)
	e.ok(h.Lock(e.ctx, meta.Lock{Type: meta.Exclusive, Last: meta.ToEnd}, make(chan struct{})))
	e.same(b.get("f"), []byte("kept"))
	e.ok(b.v.Collect(e.ctx))
	if second := meta.DataObject(h.node.ino, 1); slices.Contains(b.leftovers(), second) {
		t.Errorf("%s is past the end, and still there", second)
	}
	e.ok(truncate(e.ctx, h, 2*objectSize))
	e.same(b.read(h, objectSize-50, 100), make([]byte, 100))
	a.fails(a.unmount(), librados.ErrClosed)
}
