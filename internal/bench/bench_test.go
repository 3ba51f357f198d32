package bench

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"
)

type memStore struct {
	mu       sync.Mutex
	objects  map[string][]byte
	afterPut func() error
	read     func(buf, data []byte) int
}

func newMemStore() *memStore {
	return &memStore{
		objects:  map[string][]byte{},
		afterPut: func() error { return nil },
		read:     func(buf, data []byte) int { return copy(buf, data) },
	}
}

func (s *memStore) Put(_ context.Context, name string, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects[name] = bytes.Clone(data)
	return s.afterPut()
}

func (s *memStore) ReadAt(_ context.Context, name string, buf []byte, _ int64) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.read(buf, s.objects[name]), nil
}

func (s *memStore) Remove(_ context.Context, name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.objects[name] == nil {
		return fs.ErrNotExist
	}
	delete(s.objects, name)
	return nil
}

func TestWriteStopsAtTheObjectLimit(t *testing.T) {
	store := newMemStore()
	b := New(store, Config{Size: 100, Concurrency: 7, Duration: time.Hour, Objects: 500})
	r, err := b.Write(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	distinct := map[string]bool{}
	for _, data := range store.objects {
		distinct[string(data)] = true
	}
	if r.Ops != 500 || b.Done() != 500 || len(distinct) != 500 {
		t.Errorf("%d ops, %d done and %d distinct contents; want 500 of each", r.Ops, b.Done(), len(distinct))
	}
}

func TestReadChecksEveryByte(t *testing.T) {
	first := true
	for name, c := range map[string]struct {
		read func(buf, data []byte) int
		want error
	}{
		"sound":   {func(buf, data []byte) int { return copy(buf, data) }, nil},
		"flipped": {func(buf, data []byte) int { n := copy(buf, data); buf[57] ^= 1; return n }, ErrMismatch},
		"short":   {func(buf, data []byte) int { return copy(buf, data) - 1 }, ErrMismatch},
		"buffer left as it was": {func(buf, data []byte) int {
			if first {
				copy(buf, data)
			}
			first = false
			return len(data)
		}, ErrMismatch},
	} {
		store := newMemStore()
		store.read = c.read
		config := Config{Size: 100, Concurrency: 1, Duration: time.Minute, Objects: 1}
		if c.want == nil {
			config.Duration = time.Millisecond
		}
		b := New(store, config)
		if err := b.Fill(t.Context()); err != nil {
			t.Fatal(err)
		}
		if r, err := b.Read(t.Context()); !errors.Is(err, c.want) || err == nil && r.Ops == 0 {
			t.Errorf("%s: %d ops and error %v, want error %v", name, r.Ops, err, c.want)
		}
	}
}

func TestCleanupRemovesInterruptedWritesAndNothingElse(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	store := newMemStore()
	store.objects["mine"] = []byte("x")
	store.afterPut = func() error {
		if len(store.objects) > 100 {
			cancel()
		}
		return ctx.Err() // The write landed, and its caller cannot know.
	}
	b := New(store, Config{Size: 1, Concurrency: 8, Duration: time.Hour, Objects: 1 << 20})
	if _, err := b.Write(ctx); !errors.Is(err, context.Canceled) {
		t.Fatalf("Write: %v", err)
	}
	if err := b.Cleanup(t.Context()); err != nil || len(store.objects) != 1 || store.objects["mine"] == nil {
		t.Errorf("Cleanup: %v, leaving %d objects", err, len(store.objects))
	}
}

func TestPercentilesMatchASort(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var h histogram
	all := make([]time.Duration, 10_000)
	for i := range all {
		all[i] = time.Duration(rng.Int64N(1 << rng.IntN(40)))
		h.add(all[i])
	}
	slices.Sort(all)
	got := h.summary()
	for rank, d := range map[int]time.Duration{5000: got.P50, 9000: got.P90, 9900: got.P99, 9990: got.P999, 10_000: got.Max} {
		if want := all[rank-1]; d < want || d > want+want/50 {
			t.Errorf("rank %d: %v, want %v or up to 2%% more", rank, d, want)
		}
	}
}
