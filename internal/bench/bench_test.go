package bench

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"iter"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/librados"
)

// memStore is a correct pool, until a test gives it a fault. It yields around
// each call, so that calls overlap.
type memStore struct {
	mu      sync.Mutex
	objects map[string][]byte
	calls   atomic.Int64
	onCall  func(n int64)

	onPut    func(name string, data []byte) error
	onRemove func(name string)
	onRead   func(buf, data []byte) int
	onList   func(names []string) []string
}

func newMemStore() *memStore {
	s := &memStore{objects: map[string][]byte{}, onCall: func(int64) {}}
	s.onPut = func(name string, data []byte) error { s.objects[name] = bytes.Clone(data); return nil }
	s.onRemove = func(name string) { delete(s.objects, name) }
	s.onRead = func(buf, data []byte) int { return copy(buf, data) }
	s.onList = func(names []string) []string { return names }
	return s
}

func (s *memStore) enter() {
	s.onCall(s.calls.Add(1))
	runtime.Gosched()
	s.mu.Lock()
}

func (s *memStore) leave() {
	s.mu.Unlock()
	runtime.Gosched()
}

func (s *memStore) put(_ context.Context, name string, data []byte) error {
	s.enter()
	defer s.leave()
	return s.onPut(name, data)
}

func (s *memStore) read(_ context.Context, name string, buf []byte) (int, error) {
	s.enter()
	defer s.leave()
	if s.objects[name] == nil {
		return 0, fs.ErrNotExist
	}
	return s.onRead(buf, s.objects[name]), nil
}

func (s *memStore) size(_ context.Context, name string) (int64, error) {
	s.enter()
	defer s.leave()
	if s.objects[name] == nil {
		return 0, fs.ErrNotExist
	}
	return int64(len(s.objects[name])), nil
}

func (s *memStore) remove(_ context.Context, name string) error {
	s.enter()
	defer s.leave()
	if s.objects[name] == nil {
		return fs.ErrNotExist
	}
	s.onRemove(name)
	return nil
}

func (s *memStore) discard(ctx context.Context, name string) error {
	_ = s.remove(ctx, name) // It fails only if the object is gone.
	return nil
}

func (s *memStore) list(context.Context, string, func()) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		s.enter()
		names := s.onList(slices.Sorted(maps.Keys(s.objects)))
		s.leave()
		for _, name := range names {
			if !yield(name, nil) {
				return
			}
		}
	}
}

var everyOp = Mix{Get: 40, Stat: 20, Put: 20, Delete: 15, List: 5}

// measureCalls runs a load for some calls, after spoil has had the prepared store.
func measureCalls(t testing.TB, load Load, calls int64, spoil func(*memStore)) (*Report, *Bench, *memStore) {
	t.Helper()
	load.Duration = time.Hour
	store := newMemStore()
	b := New(store, NewRunID(), load)
	if err := b.Prepare(t.Context()); err != nil {
		t.Fatal(err)
	}
	spoil(store)
	store.onCall = func(n int64) {
		if n == load.Objects+calls {
			b.finish(StopDuration)
		}
	}
	result, err := b.Measure(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return NewReport("run", "pool", load, result), b, store
}

func TestWriteStopsAtTheObjectLimit(t *testing.T) {
	r, _, store := measureCalls(t, Load{Kind: Writes, Sizes: Sizes{100, 6400}, Concurrency: 7, Objects: 600}, 1, func(*memStore) {})
	distinct, small := map[string]bool{}, 0
	for _, data := range store.objects {
		distinct[string(data)] = true
		if len(data) < 100 || len(data) > 6400 {
			t.Fatalf("an object has %d bytes", len(data))
		} else if len(data) < 800 {
			small++
		}
	}
	if r.Ops != 600 || r.Stop != StopObjects || len(distinct) != 600 || small < 290 || small > 310 {
		t.Errorf("%d ops until %s, %d distinct contents, %d in the lower three of six doublings", r.Ops, r.Stop, len(distinct), small)
	}
}

func TestRacingOpsRaiseNoFalseAlarm(t *testing.T) {
	for _, objects := range []int64{8, 200} {
		r, b, store := measureCalls(t, Load{Kind: Mixed, Mix: everyOp, Sizes: Sizes{1, 300}, Concurrency: 8, Objects: objects}, 30_000, func(*memStore) {})
		if r.Errors != 0 || len(r.ByOp) != 5 {
			t.Fatalf("%d objects: %+v", objects, r.ByOp)
		}
		for op, o := range r.ByOp {
			if share := 100 * float64(o.Ops) / float64(r.Ops); objects == 200 && (share < float64(everyOp[op])-2 || share > float64(everyOp[op])+2) {
				t.Errorf("%.1f%% of the ops were %s, want %d%%", share, o.Op, everyOp[op])
			}
		}
		if err := b.Cleanup(t.Context()); err != nil || len(store.objects) != 0 {
			t.Errorf("Cleanup: %v, leaving %d objects", err, len(store.objects))
		}
	}
}

func TestFailedWritesAreErrorsAndNoMismatch(t *testing.T) {
	r, b, store := measureCalls(t, Load{Kind: Mixed, Mix: everyOp, Sizes: Sizes{1, 300}, Concurrency: 8, Objects: 20}, 5000, func(s *memStore) {
		put, n := s.onPut, 0
		s.onPut = func(name string, data []byte) (err error) {
			if n++; n%6 != 0 {
				err = put(name, data)
			}
			if n%3 == 0 { // Half of these have landed.
				err = librados.ErrOutcomeUnknown
			}
			return err
		}
	})
	if put := r.ByOp[Put]; r.Mismatches != 0 || put.Errors == 0 || put.Errors != r.Errors || len(put.Messages) != maxMessages || r.Err() == nil {
		t.Errorf("%+v", r.ByOp)
	}
	if err := b.Cleanup(t.Context()); err != nil || len(store.objects) != 0 {
		t.Errorf("Cleanup: %v, leaving %d objects", err, len(store.objects))
	}
}

func TestFaultsAreFound(t *testing.T) {
	lose := func(s *memStore) { clear(s.objects) }
	for _, c := range []struct {
		fault string
		kind  Kind
		spoil func(*memStore)
		want  string
	}{
		{"flipped bit", Reads, func(s *memStore) {
			s.onRead = func(buf, data []byte) int { n := copy(buf, data); buf[57] ^= 1; return n }
		}, "are not the"},
		{"short read", Reads, func(s *memStore) { s.onRead = func(buf, data []byte) int { return copy(buf, data) - 1 } }, "are not the"},
		{"buffer left as it was", Reads, func(s *memStore) {
			s.onRead = func(buf, data []byte) int {
				s.onRead = func(_, data []byte) int { return len(data) }
				return copy(buf, data)
			}
		}, "are not the"},
		{"wrong size", Stats, func(s *memStore) {
			for name, data := range s.objects {
				s.objects[name] = append(data, 0)
			}
		}, "its size is 101"},
		{"lost", Reads, lose, "is gone"},
		{"lost", Stats, lose, "is gone"},
		{"lost", Deletes, lose, "is gone"},
		{"lost", Lists, lose, "is not listed"},
		{"repeated", Lists, func(s *memStore) { s.onList = func(n []string) []string { return append(n, n...) } }, "listed twice"},
		{"invented", Lists, func(s *memStore) { s.onList = func(n []string) []string { return append(n, n[0]+"0") } }, "never written"},
		{"ignored delete", Mixed, func(s *memStore) { s.onRemove = func(string) {} }, "still listed"},
		{"stale read", Mixed, func(s *memStore) {
			put := s.onPut
			s.onPut = func(name string, data []byte) error {
				if s.objects[name] != nil {
					return nil
				}
				return put(name, data)
			}
		}, "are not the"},
	} {
		r, _, _ := measureCalls(t, Load{Kind: c.kind, Mix: everyOp, Sizes: Sizes{100, 100}, Concurrency: 1, Objects: 1}, 5000, c.spoil)
		found := slices.ContainsFunc(r.ByOp, func(o OpReport) bool { return strings.Contains(strings.Join(o.Messages, "\n"), c.want) })
		if !found || r.Mismatches == 0 || r.Err() == nil {
			t.Errorf("%s in a %s load: %+v", c.fault, c.kind, r.ByOp)
		}
	}
}

func TestAFullClusterEndsTheRun(t *testing.T) {
	r, _, _ := measureCalls(t, Load{Kind: Writes, Sizes: Sizes{1, 1}, Concurrency: 1, Objects: 100}, 1, func(s *memStore) {
		s.onPut = func(string, []byte) error { return librados.ErrNoSpace }
	})
	if r.Errors != 1 || r.Stop != StopErrors {
		t.Errorf("%d errors until %s", r.Errors, r.Stop)
	}
}

func TestCleanupRemovesInterruptedWritesAndNothingElse(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	store := newMemStore()
	store.objects["mine"] = []byte("x")
	store.onPut = func(name string, data []byte) error {
		if store.objects[name] = data; len(store.objects) > 100 {
			cancel()
		}
		return ctx.Err() // The write landed, and its caller cannot know.
	}
	b := New(store, NewRunID(), Load{Kind: Writes, Sizes: Sizes{1, 1}, Concurrency: 8, Duration: time.Hour, Objects: 1 << 20})
	if r, err := b.Measure(ctx, nil); !errors.Is(err, context.Canceled) || r.Stop != StopInterrupted || r.figures().Errors != 0 {
		t.Fatalf("Measure: %+v, %v", r, err)
	}
	if err := b.Cleanup(t.Context()); err != nil || len(store.objects) != 1 || store.objects["mine"] == nil {
		t.Errorf("Cleanup: %v, leaving %d objects", err, len(store.objects))
	}
}

func TestReadsDoNotAllocate(t *testing.T) {
	b := New(newMemStore(), NewRunID(), Load{Kind: Reads, Sizes: Sizes{10, 4096}, Concurrency: 1, Objects: 100})
	if err := b.Prepare(t.Context()); err != nil {
		t.Fatal(err)
	}
	read, ctx := b.newStep(), t.Context()
	if n := testing.AllocsPerRun(1000, func() { read(ctx) }); n != 0 {
		t.Errorf("a read allocates %v times", n)
	}
}

func TestDiskReadsAreChecked(t *testing.T) {
	for spoil, want := range map[byte]int64{0: 0, 1: 1} {
		image := make([]byte, 7*300_000)
		d := &Disk{
			Load: Load{Kind: Reads, Sizes: Sizes{300_000, 300_000}, Concurrency: 2, Duration: time.Hour, Objects: 7}, Blocks: 7, Fill: true,
			Read:  func(_ context.Context, b []byte, off int64) error { copy(b, image[off:]); return nil },
			Write: func(_ context.Context, b []byte, off int64) error { copy(image[off:], b); return nil },
		}
		if err := d.Prepare(t.Context()); err != nil {
			t.Fatal(err)
		}
		image[len(image)-1] ^= spoil
		if r, err := d.Measure(t.Context(), nil); err != nil || r.figures().Mismatches != want || r.figures().Ops != 7-want {
			t.Errorf("%+v, %v; want %d mismatches", r.figures(), err, want)
		}
	}
}
