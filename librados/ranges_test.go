package librados_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/librados"
)

// edit is a write, and what it does to a model of the object. The model may change in place.
type edit struct {
	effect librados.Effect
	apply  func([]byte) []byte
	text   string
}

// within draws a number up to most, of any magnitude, and often at or beside a block's edge.
func within(rnd *rand.Rand, most int) int {
	n := rnd.IntN(most>>max(0, rnd.IntN(20)-8) + 1)
	if rnd.IntN(2) == 0 {
		n = n/block*block + []int{-1, 0, 0, 1}[rnd.IntN(4)]
	}
	return max(0, min(n, most))
}

func sized(b []byte, size int) []byte {
	return append(b, make([]byte, max(0, size-len(b)))...)[:size]
}

// drawEdit stays within span, unless it appends up to room bytes.
func drawEdit(rnd *rand.Rand, span, room int) edit {
	off := within(rnd, span-1)
	n := max(1, within(rnd, span-off))
	switch kind := rnd.IntN(16); {
	case kind == 0:
		data := random(rnd.Uint64(), n)
		return edit{librados.Replace(data), func(b []byte) []byte { return append(b[:0], data...) }, fmt.Sprint("replace with ", n)}
	case kind < 3:
		return edit{librados.Truncate(int64(off)), func(b []byte) []byte { return sized(b, off) }, fmt.Sprint("truncate to ", off)}
	case kind < 6:
		zero := func(b []byte) []byte { clear(b[min(off, len(b)):min(off+n, len(b))]); return b }
		return edit{librados.Zero(int64(off), int64(n)), zero, fmt.Sprint("zero ", n, " at ", off)}
	case kind < 8 && room > 0:
		data := random(rnd.Uint64(), min(n, room))
		return edit{librados.Append(data), func(b []byte) []byte { return append(b, data...) }, fmt.Sprint("append ", len(data))}
	}
	data := random(rnd.Uint64(), n)
	write := func(b []byte) []byte { b = sized(b, max(len(b), off+n)); copy(b[off:], data); return b }
	return edit{librados.WriteAt(data, int64(off)), write, fmt.Sprint("write ", n, " at ", off)}
}

func TestRangesAgainstAModel(t *testing.T) {
	rangesAgainstAModel(t, 1, 70_000, shorter(100, 20))
	rangesAgainstAModel(t, 2, 5<<20, shorter(15, 2))
}

// rangesAgainstAModel makes writes of several steps each to an object of up to span bytes.
func rangesAgainstAModel(t *testing.T, seed uint64, span, writes int) {
	e, rnd := newEnv(t), rand.New(noise(seed))
	model := random(seed, span)
	e.ok(e.pool.Put(e.ctx, "o", model))
	e.holds("o", model)
	var history []string
	defer func() {
		if t.Failed() {
			t.Logf("seed %d ended with %q", seed, history[max(0, len(history)-20):])
		}
	}()
	for i := range writes {
		var steps []librados.WriteOption
		for n := 1 + rnd.IntN(3); len(steps) < n; {
			share := span
			if n > 1 { // One write's data has the limit of an object.
				share = min(span, 32<<20)
			}
			ed := drawEdit(rnd, share, span-len(model))
			steps, model, history = append(steps, ed.effect), ed.apply(model), append(history, fmt.Sprint(i, ": ", ed.text))
		}
		e.ok(errOf(e.pool.Do(e.ctx, "o", steps...)))
		off := within(rnd, len(model))
		got := make([]byte, within(rnd, span-off))
		n, err := e.pool.ReadAt(e.ctx, "o", got, int64(off))
		if !errors.Is(err, io.EOF) {
			e.ok(err)
		}
		e.same(got[:n], model[off:min(off+len(got), len(model))])
		if i%5 == 4 {
			e.holds("o", model)
			e.shows("o", &version{data: model})
		}
	}
	e.holds("o", model)
	e.scrubUnlessDegraded()
}

func TestPipelineOnOneObject(t *testing.T) {
	pipelineOnOneObject(t, 1, 50_000, shorter(600, 100))
	pipelineOnOneObject(t, 2, 2<<20, shorter(100, 10))
}

func pipelineOnOneObject(t *testing.T, seed uint64, span, ops int) {
	e := newEnv(t)
	e.pipeline(seed, span, ops)
	e.scrubUnlessDegraded()
}

// pipeline has many overlapping writes and reads in flight. The versions
// tell in which order they took effect, and so what each read must have seen.
func (e *env) pipeline(seed uint64, span, ops int) {
	rnd := rand.New(noise(seed))
	type sight struct {
		off, n int
		data   []byte
	}
	var (
		mu     sync.Mutex
		g      errgroup.Group
		first  uint64
		edits  = map[uint64]edit{}
		sights = map[uint64][]sight{}
	)
	model := random(seed, span)
	e.ok(e.pool.Put(e.ctx, "o", model, librados.VersionTo(&first)))
	edits[first] = edit{apply: func(b []byte) []byte { return b }}
	clients := []*librados.Pool{e.pool, e.other().pool}
	g.SetLimit(64)
	for i := range ops {
		p := clients[rnd.IntN(len(clients))]
		if rnd.IntN(4) == 0 {
			s := sight{off: within(rnd, span), n: within(rnd, span)}
			g.Go(func() error {
				info, err := p.Read(e.ctx, "o", librados.ReadData(&s.data, int64(s.off), int64(s.n)))
				mu.Lock()
				defer mu.Unlock()
				sights[info.Version] = append(sights[info.Version], s)
				return err
			})
			continue
		}
		// The xattr makes every write change the version. A refused one upsets what those behind it expect.
		ed, refused := drawEdit(rnd, span, span/8), rnd.IntN(10) == 0
		steps := []librados.WriteOption{ed.effect, librados.SetXattr("last", []byte(strconv.Itoa(i)))}
		if refused {
			steps = append(steps, librados.IfAbsent())
		}
		g.Go(func() error {
			v, err := p.Do(e.ctx, "o", steps...)
			if refused != errors.Is(err, librados.ErrGuard) {
				return errors.Join(fmt.Errorf("%s: its guard was to refuse it: %v", ed.text, refused), err)
			} else if refused {
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			edits[v] = ed
			return err
		})
	}
	e.ok(g.Wait())
	for _, v := range slices.Sorted(maps.Keys(edits)) {
		model = edits[v].apply(model)
		for _, s := range sights[v] {
			if !bytes.Equal(s.data, model[min(s.off, len(model)):min(s.off+s.n, len(model))]) {
				e.Fatalf("seed %d: a read of %d bytes at %d is wrong in version %d, after %q", seed, s.n, s.off, v, edits[v].text)
			}
		}
		delete(sights, v)
	}
	if len(sights) > 0 {
		e.Fatalf("reads saw versions that no write made: %v", slices.Collect(maps.Keys(sights)))
	}
	e.holds("o", model)
}

// scrubUnlessDegraded checks the copies and the parity that reads have not touched.
func (e *env) scrubUnlessDegraded() {
	e.Helper()
	if !slices.ContainsFunc(clustermap.Of(e.client).OSDs, func(o clustermap.OSD) bool { return !o.Up }) {
		e.scrubRepairs(0)
	}
}
