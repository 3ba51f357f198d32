package librados_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/librados"
)

const part = 1000

var (
	smallParts = librados.WithPartSize(part)
	noGrace    = librados.WithGrace(0, 0)
	// noHeartbeat makes a writer look frozen while it waits for input.
	noHeartbeat = librados.WithLiveness(time.Hour, time.Hour)
	impatient   = librados.WithLiveness(time.Millisecond, 0)
)

func (e *env) parts() int { return len(all(e, e.pool.Parts().List(e.ctx))) }

func (e *env) hidden() (parts, intents int) {
	e.Helper()
	intents, err := e.pool.Intents(e.ctx)
	e.ok(err)
	return e.parts(), intents
}

func (e *env) wantHidden(wantParts, wantIntents int) {
	e.Helper()
	if parts, intents := e.hidden(); parts != wantParts || intents != wantIntents {
		e.Fatalf("%d parts and %d intents, want %d and %d", parts, intents, wantParts, wantIntents)
	}
}

func (e *env) awaitHidden(wantParts, wantIntents int) {
	e.Helper()
	e.eventually(fmt.Sprintf("%d parts and %d intents", wantParts, wantIntents), func() bool {
		parts, intents := e.hidden()
		return parts == wantParts && intents == wantIntents
	})
}

func (e *env) collect(want int64, opts ...librados.CollectOption) {
	e.Helper()
	if n, err := e.pool.Collect(e.ctx, opts...); err != nil || n != want {
		e.Fatalf("Collect = %d, %v; want %d", n, err, want)
	}
}

// stall starts a PutFrom that has stored n parts and waits for more input.
func (e *env) stall(ctx context.Context, name string, n int) (input *io.PipeWriter, result <-chan error) {
	e.Helper()
	before := e.parts()
	r, w := io.Pipe()
	e.Cleanup(func() { w.Close() })
	done := make(chan error, 1)
	go func() { done <- errOf(e.pool.PutFrom(ctx, name, r)) }()
	e.ok(errOf(w.Write(random(0, n*part))))
	e.eventually("the parts to be stored", func() bool { return e.parts() == before+n })
	return w, done
}

func TestStripingAgainstAModel(t *testing.T) {
	e := newEnv(t, smallParts).with(librados.InNamespace("ns"))
	ctx, p := e.ctx, e.pool
	rng := rand.New(rand.NewPCG(1, 2))
	model := map[string][]byte{}
	striped := map[string]bool{}
	sizes := []int{0, 1, part - 1, part, part + 1, 2 * part, 2*part + 1, 7*part - 1, 19*part + 7}
	for step := range uint64(shorter(120, 30)) {
		name, data := fmt.Sprint("o", rng.IntN(3)), random(step, sizes[rng.IntN(len(sizes))])
		old, exists := model[name]
		switch action := rng.IntN(8); {
		case action < 4:
			n, err := p.PutFrom(ctx, name, iotest.DataErrReader(iotest.HalfReader(bytes.NewReader(data))))
			if err != nil || n != int64(len(data)) {
				t.Fatalf("PutFrom of %d bytes = %d, %v", len(data), n, err)
			}
			model[name], striped[name] = data, len(data) > part
		case action == 4:
			e.ok(p.Put(ctx, name, data))
			model[name], striped[name] = data, false
		case action == 5 && exists:
			e.ok(p.Remove(ctx, name))
			e.fails(errOf(p.Stat(ctx, name)), fs.ErrNotExist)
			delete(model, name)
			delete(striped, name)
			continue
		case striped[name]:
			e.fails(p.Append(ctx, name, data), librados.ErrStriped)
			e.fails(p.WriteAt(ctx, name, data, 1), librados.ErrStriped)
			e.fails(errOf(p.Do(ctx, name, librados.Truncate(0))), librados.ErrStriped)
		default:
			e.ok(p.Append(ctx, name, data))
			model[name] = slices.Concat(old, data)
		}

		want := model[name]
		e.holds(name, want)
		if info := e.stat(name); info.Size != int64(len(want)) || info.Striped != striped[name] {
			t.Fatalf("step %d: %+v for %d bytes", step, info, len(want))
		}
		r, err := p.Open(ctx, name)
		e.ok(err)
		off, n := rng.Int64N(int64(len(want))+2), 1+rng.IntN(3*part)
		wantRange := make([]byte, n)
		wantN, wantErr := bytes.NewReader(want).ReadAt(wantRange, off)
		for _, readAt := range []func([]byte, int64) (int, error){
			r.ReadAt, func(b []byte, off int64) (int, error) { return p.ReadAt(ctx, name, b, off) },
		} {
			got := make([]byte, n)
			if gotN, err := readAt(got, off); gotN != wantN || err != wantErr || !bytes.Equal(got, wantRange) {
				t.Fatalf("step %d: ReadAt(%d, %d) = %d, %v; want %d, %v", step, n, off, gotN, err, wantN, wantErr)
			}
		}
		var rest bytes.Buffer
		e.ok(errOf(r.Seek(off, io.SeekStart)))
		e.ok(errOf(io.Copy(&rest, r)))
		e.same(rest.Bytes(), want[min(int(off), len(want)):])
		e.ok(r.Close())
	}

	live := 0
	for name, data := range model {
		if striped[name] {
			live += (len(data) + part - 1) / part
		}
	}
	e.collect(0)
	e.collect(int64(e.parts()-live), librados.SkipGrace())
	e.wantHidden(live, 0)
	for name, data := range model {
		e.holds(name, data)
	}
	if got, outside := all(e, p.List(ctx)), all(e, e.with(librados.InNamespace("")).pool.List(ctx)); len(got) != len(model) || outside != nil {
		t.Fatalf("listed %q, and %q in another namespace", got, outside)
	}
}

func TestReaderKeepsTheContractsOfIO(t *testing.T) {
	e := newEnv(t, librados.WithPartSize(16))
	data := random(1, 100)
	e.stream("striped", data)
	e.put("plain", string(data))
	for _, name := range []string{"striped", "plain"} {
		opening, cancel := context.WithCancel(e.ctx)
		r, err := e.pool.Open(opening, name)
		cancel()
		e.ok(err)
		e.ok(iotest.TestReader(r, data))
		e.fails(errOf(r.Seek(-1, io.SeekStart)), fs.ErrInvalid)
		e.ok(r.Close())
		e.fails(errOf(r.Read(data)), fs.ErrClosed)
		e.fails(errOf(r.ReadAt(data, 0)), fs.ErrClosed)

		reading, cancel := context.WithCancel(e.ctx)
		r, err = e.pool.Open(e.ctx, name, librados.StreamContext(reading))
		cancel()
		e.ok(err)
		e.fails(errOf(io.ReadAll(r)), context.Canceled)
	}
}

func TestStripedObjectHasAttrsAndGuards(t *testing.T) {
	e := newEnv(t, smallParts)
	ctx, p, data := e.ctx, e.pool, random(1, 5*part)
	var version uint64
	e.ok(p.SetOmap(ctx, "x", map[string][]byte{"k": {1}}))
	e.stream("x", data, librados.SetXattr("type", []byte("noise")), librados.VersionTo(&version))
	e.fails(errOf(p.PutFrom(ctx, "x", noise(0), librados.IfAbsent())), librados.ErrGuard)
	e.fails(p.Remove(ctx, "x", librados.IfVersion(version+1)), librados.ErrGuard)

	var middle []byte
	var extents []librados.Extent
	_, err := p.Read(ctx, "x", librados.IfVersion(version), librados.IfOmap("k", []byte{1}), librados.IfXattr("type", []byte("noise")),
		librados.ReadData(&middle, part/2, 2*part), librados.ReadExtents(&extents, 1, math.MaxInt64))
	e.ok(err)
	e.same(middle, data[part/2:][:2*part])
	if !slices.Equal(extents, []librados.Extent{{Offset: 1, Length: 5*part - 1}}) {
		t.Fatalf("extents %v", extents)
	}
	e.ok(p.SetXattr(ctx, "x", "type", nil))
	e.holds("x", data)
	e.ok(errOf(p.Do(ctx, "x", librados.Replace([]byte("a")), librados.Append([]byte("b")))))
	e.holds("x", []byte("ab"))
	e.collect(5, librados.SkipGrace())
}

func TestFailedPutFromLeavesTheOldObject(t *testing.T) {
	e := newEnv(t, smallParts)
	old := random(1, 3*part)
	e.stream("x", old)
	check := func(err, cause error, words ...string) {
		t.Helper()
		e.fails(err, cause, words...)
		e.holds("x", old)
		e.awaitHidden(3, 0)
	}
	for _, cause := range []error{errors.New("bad sector"), io.ErrUnexpectedEOF} {
		for _, n := range []int64{0, part / 2, 40*part + 1} {
			check(errOf(e.pool.PutFrom(e.ctx, "x", io.MultiReader(io.LimitReader(noise(2), n), iotest.ErrReader(cause)))), cause)
		}
	}

	ctx, cancel := context.WithCancel(e.ctx)
	_, result := e.stall(ctx, "x", 5)
	cancel()
	check(<-result, context.Canceled, "waiting for")

	// The guard holds at the start, and no longer at the end.
	r, w := io.Pipe()
	var g errgroup.Group
	g.Go(func() error { return errOf(e.pool.PutFrom(e.ctx, "x", r, librados.IfXattrAbsent("locked"))) })
	e.ok(errOf(w.Write(random(3, 4*part))))
	e.ok(e.pool.SetXattr(e.ctx, "x", "locked", nil))
	e.ok(w.Close())
	check(g.Wait(), librados.ErrGuard)
}

// However far a cancelled PutFrom got, the object is whole and nothing leaks.
func TestPutFromCancelledAtAnyMoment(t *testing.T) {
	e := newEnv(t, smallParts)
	current := random(0, 3*part)
	e.stream("x", current)
	for step, limit := uint64(1), 100*time.Microsecond; ; step, limit = step+1, limit*9/8 {
		data := random(step, 3*part)
		ctx, cancel := context.WithTimeout(e.ctx, limit)
		_, err := e.pool.PutFrom(ctx, "x", bytes.NewReader(data))
		cancel()
		// A successful write settles what a cancelled one did.
		e.ok(e.pool.SetXattr(e.ctx, "x", "step", nil))
		got, getErr := e.pool.Get(e.ctx, "x")
		e.ok(getErr)
		if err == nil || errors.Is(err, librados.ErrOutcomeUnknown) && bytes.Equal(got, data) {
			current = data
		}
		if e.same(got, current); err == nil {
			break
		}
	}
	e.eventually("the garbage to go", func() bool {
		e.ok(errOf(e.pool.Collect(e.ctx, librados.SkipGrace())))
		parts, intents := e.hidden()
		return parts == 3 && intents == 0
	})
	e.holds("x", current)
}

func TestReaderOfAChangedObject(t *testing.T) {
	e := newEnv(t, smallParts)
	data := random(1, 5*part)
	open := func(name string) *librados.Reader {
		r, err := e.pool.Open(e.ctx, name)
		e.ok(err)
		t.Cleanup(func() { r.Close() })
		return r
	}
	e.stream("x", data)
	early, late := open("x"), open("x")
	e.stream("x", random(2, 5*part))
	e.collect(0)
	got, err := io.ReadAll(early)
	e.ok(err)
	e.same(got, data)
	e.collect(5, librados.SkipGrace())
	e.fails(errOf(io.ReadAll(late)), librados.ErrChanged)

	e.put("plain", string(data))
	r := open("plain")
	e.put("plain", string(random(2, 5*part)))
	got, err = io.ReadAll(r)
	e.fails(err, librados.ErrChanged)
	e.same(got, data[:part])

	e.ok(e.pool.Parts().Remove(e.ctx, all(e, e.pool.Parts().List(e.ctx))[0]))
	e.fails(errOf(e.pool.Get(e.ctx, "x")), librados.ErrCorrupt, "part")
}

func TestRacingWritersReadersAndCollectors(t *testing.T) {
	e := newEnv(t, smallParts)
	versionOf := func(b byte) []byte { return bytes.Repeat([]byte{b}, int(b%5)*part+1) }
	e.stream("x", versionOf(4))
	var writers, others errgroup.Group
	for w := range byte(3) {
		p := e.other(smallParts).pool
		writers.Go(func() error {
			for i := range byte(shorter(15, 6)) {
				if _, err := p.PutFrom(e.ctx, "x", bytes.NewReader(versionOf(w*50+i))); err != nil {
					return err
				}
			}
			return nil
		})
	}
	racing, stop := context.WithCancel(e.ctx)
	collector := e.other(librados.WithGrace(0, time.Hour)).pool
	others.Go(func() (err error) {
		for racing.Err() == nil && err == nil {
			_, err = collector.Collect(e.ctx)
		}
		return err
	})
	others.Go(func() error {
		for racing.Err() == nil {
			if got, err := e.pool.Get(e.ctx, "x"); err != nil || !bytes.Equal(got, versionOf(got[0])) {
				return fmt.Errorf("read a mixture of %d bytes, or %w", len(got), err)
			}
		}
		return nil
	})
	err := writers.Wait()
	stop()
	e.ok(errors.Join(err, others.Wait()))
	e.ok(e.pool.Remove(e.ctx, "x"))
	e.ok(errOf(e.pool.Collect(e.ctx, librados.SkipGrace())))
	e.wantHidden(0, 0)
}

func TestGarbageGoesUnasked(t *testing.T) {
	// command is a client that opens the pool and leaves.
	command := func(e *env, opts ...librados.ConnectOption) { e.ok(e.other(opts...).client.Close()) }
	commandsCollect := func(e *env, parts int) {
		e.eventually("commands to collect the garbage", func() bool {
			command(e, noGrace)
			got, intents := e.hidden()
			return got == parts && intents == 0
		})
	}
	t.Run("of a removed object", func(t *testing.T) {
		e := newEnv(t, smallParts)
		e.stream("x", random(1, 300*part))
		e.ok(e.pool.Remove(e.ctx, "x"))
		command(e)
		e.wantHidden(300, 1)
		commandsCollect(e, 0)
	})
	t.Run("of a killed writer", func(t *testing.T) {
		e := newEnv(t, smallParts)
		old := random(1, 2*part)
		e.stream("x", old)
		writer := e.other(smallParts)
		writer.stall(e.ctx, "x", 40)
		writer.client.Kill()
		command(e)
		e.wantHidden(42, 1)
		commandsCollect(e, 2)
		e.holds("x", old)
	})
	t.Run("by a client that stays", func(t *testing.T) {
		e := newEnv(t, smallParts, librados.WithGrace(0, time.Hour), librados.WithSweepEvery(10*time.Millisecond))
		e.stream("x", random(1, 4*part))
		e.put("x", "small")
		e.awaitHidden(0, 0)
	})
}

func TestLiveWriterIsSpared(t *testing.T) {
	lively := librados.WithLiveness(5*time.Millisecond, time.Hour)
	e := newEnv(t, lively)
	input, result := e.other(smallParts, lively).stall(e.ctx, "x", 3)
	e.collect(0, librados.SkipGrace())
	e.ok(input.Close())
	e.ok(<-result)
	e.holds("x", random(0, 3*part))
}

func TestWriterWithAWrongClockIsSpared(t *testing.T) {
	e := newEnv(t)
	input, result := e.other(smallParts, noHeartbeat).stall(e.ctx, "x", 3)
	e.ok(e.pool.RestampIntents(e.ctx))
	e.collect(0)
	e.collect(0)
	e.ok(input.Close())
	e.ok(<-result)
	e.holds("x", random(0, 3*part))
}

func TestFrozenWriterIsFenced(t *testing.T) {
	e := newEnv(t, impatient)
	e.put("x", "old")
	input, result := e.other(smallParts, noHeartbeat).stall(e.ctx, "x", 4)
	e.collect(4, librados.SkipGrace())
	e.wantHidden(0, 0)
	e.ok(errOf(input.Write([]byte("late"))))
	e.ok(input.Close())
	e.fails(<-result, librados.ErrFenced, "stalled")
	e.awaitHidden(0, 0)
	e.holds("x", []byte("old"))
}
