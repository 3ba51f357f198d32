package volume

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

var seeds = flag.Uint64("seeds", 4, "how many seeds each model test runs")

func eachSeed(t *testing.T, test func(*env, *rand.Rand)) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { test(parallel(t), rand.New(rand.NewPCG(seed, 0))) })
	}
}

// model is a sparse file. Its methods return a changed copy.
type model struct {
	size  int64
	edits []edit
}

type edit struct {
	from, to int64
	data     []byte // Nil for zeros.
}

func (m model) write(data []byte, off int64) model {
	end := off + int64(len(data))
	return model{max(m.size, end), append(slices.Clip(m.edits), edit{off, end, data})}
}

func (m model) punch(from, to int64) model {
	return model{m.size, append(slices.Clip(m.edits), edit{from, to, nil})}
}

func (m model) truncate(size int64) model { return model{size, m.punch(size, meta.MaxFileSize).edits} }

func (m model) read(off, n int64) []byte {
	b := make([]byte, max(min(n, m.size-off), 0))
	for _, e := range m.edits {
		switch from, to := max(e.from, off), min(e.to, off+int64(len(b))); {
		case from >= to:
		case e.data == nil:
			clear(b[from-off : to-off])
		default:
			copy(b[from-off:to-off], e.data[from-e.from:])
		}
	}
	return b
}

func TestDataMatchesAModel(t *testing.T) {
	const reach = 6000
	all := []int64{reach, objectSize, 2 * objectSize, meta.MarkGroup * objectSize, 1 << 40, meta.MaxFileSize - 64*reach}
	eachSeed(t, func(e *env, r *rand.Rand) {
		var edges []int64
		spot := func() int64 {
			if at := edges[r.IntN(len(edges))]; r.IntN(4) > 0 {
				return at - reach + r.Int64N(2*reach)
			} else if at > reach {
				return at
			}
			return 0
		}
		mounts := []*mount{e.mount(Options{}), e.mount(manual)}
		m, want := mounts[0], model{}
		h := m.create("f")
		check := func() {
			e.Helper()
			if got := m.size(h); got != want.size {
				e.Fatalf("the size is %d, want %d", got, want.size)
			}
			for _, edge := range edges {
				e.same(m.read(h, edge-reach, 4*reach), want.read(edge-reach, 4*reach))
			}
		}
		for i := range uint64(250) {
			edges = all[:[]int{1, 2, len(all), len(all), len(all)}[i/50]] // Small files take other paths.
			off, n := spot(), 1+r.Int64N(reach)
			switch op := r.IntN(20); {
			case op < 6:
				m.write(h, noise(i, n), off)
				want = want.write(noise(i, n), off)
			case op < 8:
				e.ok(errOf(h.Write(e.ctx, noise(i, n), m.size(h), true)))
				want = want.write(noise(i, n), want.size)
			case op < 9:
				e.ok(empty(e.ctx, h))
				want = want.truncate(0)
			case op < 11:
				e.ok(truncate(e.ctx, h, off))
				want = want.truncate(off)
			case op < 13:
				other, zero, keep := spot(), r.IntN(4) > 0, r.IntN(2) > 0
				from, to := min(off, other), max(off, other)+1
				if e.ok(h.Allocate(e.ctx, from, to-from, zero, keep)); zero {
					want = want.punch(from, to)
				}
				if !keep {
					want.size = max(want.size, to)
				}
			case op < 15:
				e.same(m.read(h, off, n), want.read(off, n))
			case op < 16:
				e.ok(h.Sync(e.ctx))
			case op < 17:
				m.settle(h)
			case op < 18:
				check()
			default:
				m.close(h)
				m = mounts[r.IntN(2)]
				h = m.open("f", true)
			}
		}
		check()
		m.close(h)
		m = e.mount(manual)
		h = m.open("f", true)
		e.ok(truncate(e.ctx, h, meta.MaxFileSize))
		want.size = meta.MaxFileSize
		check()
		e.fails(errOf(h.Write(e.ctx, []byte{1}, meta.MaxFileSize, false)), syscall.EFBIG)
		m.settle(h)
		m.close(h)
		for _, m := range mounts {
			m.holdsNothing()
		}
		e.ok(m.v.Remove(e.ctx, meta.Root, "f", false))
		e.eventually("the file to be freed", func() bool { e.ok(m.v.Collect(e.ctx)); return m.leftovers() == nil })
	})
}

func TestStreamsAndWhatIsReadAhead(t *testing.T) {
	e := parallel(t)
	a, b := e.mount(Options{}), e.mount(manual)
	const piece = 128 << 10
	data := noise(1, 2*objectSize+3*piece+17)
	w := a.create("f")
	for off := 0; off < len(data); off += piece {
		a.write(w, data[off:min(off+piece, len(data))], int64(off))
	}
	e.ok(w.Sync(e.ctx))
	for _, m := range []*mount{a, b} {
		r := m.open("f", false)
		before := m.ops.Load()
		for i := int64(0); i*piece < int64(len(data)); i++ {
			if i == 20 { // What follows has been read ahead.
				a.write(w, noise(2, 9), 22*piece)
				copy(data[22*piece:], noise(2, 9))
				if m == b {
					a.write(w, noise(3, 9), 23*piece)
					copy(data[23*piece:], noise(3, 9))
					e.ok(w.Flush(e.ctx))
					b.open("f", false).Release()
				}
			}
			e.same(m.read(r, i*piece, piece), data[i*piece:min((i+1)*piece, int64(len(data)))])
		}
		if ops := m.ops.Load() - before; m == b && ops > 34 {
			t.Errorf("68 reads took %d ops, so nothing was read ahead", ops)
		}
		r.Release()
	}
	a.close(w)
	a.holdsNothing()
	b.holdsNothing()
}

func TestBlocksReadDuringAWriteAreNotKept(t *testing.T) {
	e := parallel(t)
	m := e.mount(manual)
	m.put("f", noise(1, blockSize))
	h := m.open("f", true)
	// The write's turn has not ended when the block is asked for.
	e.ok(enter(e.ctx, h.file.turn))
	e.ok(h.file.prepare(e.ctx))
	e.ok(errOf(h.file.write(e.ctx, []byte("new"), 256<<10)))
	h.plan(0, 128<<10, blockSize)
	h.plan(128<<10, 128<<10, blockSize)
	if !h.file.isActive() {
		t.Error("a block that is read now would miss the write")
	}
	h.file.leave()
	e.same(m.read(h, 256<<10, 3), []byte("new"))
}

func TestWritesToOneObjectKeepTheirOrder(t *testing.T) {
	e := parallel(t)
	m := e.mount(manual)
	h := m.create("f")
	sent := make(chan struct{})
	m.once(false, true, func() {
		close(sent)
		time.Sleep(100 * time.Millisecond) // For the next to overtake, if it can.
	})
	m.write(h, []byte("old"), objectSize-3)
	<-sent
	m.write(h, []byte("new"), objectSize-3)
	e.ok(h.Sync(e.ctx))
	e.same(m.read(h, objectSize-3, 9), []byte("new"))
}

func TestASaveInTheBackgroundDoesNotUndoATruncate(t *testing.T) {
	e := parallel(t)
	m := e.mount(manual)
	h := m.create("f")
	m.write(h, []byte("secret"), 0)
	f := h.file
	f.grownSince = time.Time{}
	sent, land, saved := make(chan struct{}), make(chan struct{}), make(chan error)
	m.once(false, true, func() { close(sent); <-land })
	go func() { saved <- f.saveOld(e.ctx) }()
	<-sent
	e.ok(f.do(e.ctx, true, func() error { close(land); return f.resize(1, nil) }))
	e.ok(<-saved)
	e.same(e.mount(manual).get("f"), []byte("s"))
}

func TestAFileThatIsRewrittenNeverReadsAsZeros(t *testing.T) {
	e := parallel(t)
	a, b := e.mount(manual), e.mount(manual)
	a.put("f", noise(1, 100))
	w, r := a.open("f", true), b.open("f", false)
	e.ok(truncate(e.ctx, w, 0))
	a.settle(w)
	b.once(true, false, func() { // It has found no object, and asks why.
		a.write(w, noise(2, 100), 0)
		e.ok(w.Sync(e.ctx))
	})
	e.same(b.read(r, 0, 100), noise(2, 100))
}

func TestRewritingASmallFileReplacesItInOneStep(t *testing.T) {
	e := parallel(t)
	a, b := e.mount(manual), e.mount(manual)
	a.put("f", noise(1, 100))
	h := a.open("f", true)
	e.ok(empty(e.ctx, h))
	a.write(h, noise(2, 150), 0)
	e.same(b.get("f"), noise(1, 100))
	before := a.ops.Load()
	if e.ok(h.Flush(e.ctx)); a.ops.Load()-before != 2 {
		t.Errorf("saving took %d ops, want one for the data and one for the size", a.ops.Load()-before)
	}
	e.same(b.get("f"), noise(2, 150))

	e.ok(empty(e.ctx, h))
	e.ok(h.Flush(e.ctx))
	e.same(b.get("f"), nil)
	a.write(h, noise(3, 9), 0)
	e.ok(h.Flush(e.ctx))
	// No close of this caller's will follow, so it is saved at once.
	e.ok(errOf(a.v.SetAttr(e.ctx, h.node.ino, Change{Size: new(int64), Thread: 8})))
	e.same(b.get("f"), nil)
}

func TestAppendsFromSeveralMountsAllArrive(t *testing.T) {
	e := parallel(t)
	const writers, each, record = 4, 40, 10
	mounts := []*mount{e.mount(Options{}), e.mount(Options{}), e.mount(Options{})}
	mounts[0].put("log", nil)
	var wg sync.WaitGroup
	for w := range writers {
		m := mounts[w%len(mounts)]
		h := m.open("log", true)
		m.v.mu.Lock()
		h.node.foreign = true // No kernel keeps the size.
		m.v.mu.Unlock()
		wg.Go(func() {
			defer h.Release()
			for i := range each {
				if _, err := h.Write(e.ctx, fmt.Appendf(nil, "%d %7d\n", w, i), 0, true); err != nil {
					t.Error(err)
				}
				if i%4 == 3 {
					if err := h.Flush(e.ctx); err != nil {
						t.Error(err)
					}
				}
			}
		})
	}
	wg.Wait()
	var next [writers]int
	for line := range slices.Chunk(mounts[0].get("log"), record) {
		w := int(line[0]-'0') % writers
		e.same(line, fmt.Appendf(nil, "%d %7d\n", w, next[w]))
		next[w]++
	}
	if next != [writers]int{each, each, each, each} {
		t.Fatalf("the writers have %v records, want %d each", next, each)
	}
}

func TestAppendGoesPastWhatAnotherMountWrote(t *testing.T) {
	e := parallel(t)
	a, b := e.mount(manual), e.mount(manual)
	ha := a.create("log")
	hb := b.open("log", true)
	e.ok(errOf(ha.Write(e.ctx, []byte("a"), 0, true)))
	e.ok(errOf(hb.Write(e.ctx, []byte("b"), 0, true)))
	e.ok(errOf(ha.Write(e.ctx, []byte("c"), 1, true)))
	a.close(ha)
	e.same(b.get("log"), []byte("abc"))
}

func TestWritesAreSavedUnasked(t *testing.T) {
	e := parallel(t)
	a, b := e.mount(Options{}), e.mount(manual)
	h := a.create("open")
	a.write(h, []byte("in time"), 0)
	e.eventually("the write to be saved", func() bool { return bytes.Equal(b.get("open"), []byte("in time")) })
	a.write(h, []byte("at last"), 0)
	e.ok(a.unmount())
	e.same(b.get("open"), []byte("at last"))
}

func TestSeekingDataAndHoles(t *testing.T) {
	e := parallel(t)
	m := e.mount(manual)
	h := m.create("f")
	m.write(h, []byte("x"), 70*objectSize+5)
	e.ok(truncate(e.ctx, h, 100*objectSize))
	m.settle(h)
	m.close(h)
	h = m.open("f", false)
	for _, c := range []struct {
		from int64
		data bool
		want int64
	}{{7, false, objectSize}, {objectSize, true, 70 * objectSize}, {70*objectSize + 9, true, 70*objectSize + 9}, {70 * objectSize, false, 71 * objectSize}} {
		if got, err := h.Next(e.ctx, c.from, c.data); got != c.want || err != nil {
			t.Errorf("%+v gives %d, %v", c, got, err)
		}
	}
	e.fails(errOf(h.Next(e.ctx, 71*objectSize, true)), syscall.ENXIO)
}

func TestWritersShareBoundedMemory(t *testing.T) {
	e := newEnv(t)
	m := e.mount(manual)
	stalled := make(chan struct{})
	m.before(func(_ context.Context, object string, write bool) error {
		if object == treeObject || !write {
			return nil
		}
		<-stalled
		return errBroken // So the cluster need not store it all.
	})
	const writers = 40
	var mu sync.Mutex
	var accepted int64
	var wg sync.WaitGroup
	ctx, stop := context.WithCancel(e.ctx)
	defer stop()
	piece := noise(1, 1<<20)
	for i := range writers {
		h := m.create(fmt.Sprint(i))
		wg.Go(func() {
			defer h.Release()
			for off := int64(0); off < writeMemory && writeAll(ctx, h, piece, off) == nil; off += 1 << 20 {
				mu.Lock()
				accepted += 1 << 20
				mu.Unlock()
			}
			_ = h.Sync(e.ctx) // It hears of the loss.
		})
	}
	e.eventually("memory to run out", func() bool { return m.v.starved.Load() >= writers-writeMemory/fileMemory })
	stop()
	mu.Lock()
	if accepted > writeMemory || accepted < writeMemory/4 {
		t.Errorf("%d bytes were accepted while none could be stored; the budget is %d", accepted, writeMemory)
	}
	mu.Unlock()
	close(stalled)
	wg.Wait()
	m.before(nil)
	for _, f := range m.v.activeFiles() {
		e.ok(f.do(e.ctx, false, f.settle))
	}
	m.holdsNothing()
}

func TestReadersShareBoundedMemory(t *testing.T) {
	e := newEnv(t)
	m := e.mount(manual)
	w := m.create("f")
	m.write(w, []byte("end"), 1<<30)
	m.settle(w)
	m.close(w)
	stalled := make(chan struct{})
	m.before(func(ctx context.Context, _ string, _ bool) error {
		if ctx != m.v.life {
			return nil
		}
		<-stalled
		return errBroken
	})
	var handles []*Handle
	blocks := 0
	for range 20 {
		h := m.open("f", false)
		for i := range int64(20) {
			h.plan(i*blockSize, blockSize, 1<<30)
		}
		h.ahead.mu.Lock()
		blocks += len(h.ahead.blocks)
		h.ahead.mu.Unlock()
		handles = append(handles, h)
	}
	if blocks < maxAhead || blocks > readMemory/blockSize {
		t.Errorf("%d blocks are being read ahead", blocks)
	}
	e.same(m.read(handles[19], 1<<30, 10), []byte("end"))
	close(stalled)
	for _, h := range handles {
		h.Release()
	}
	m.holdsNothing()
}
