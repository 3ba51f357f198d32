package alloc

import (
	"math/rand/v2"
	"slices"
	"testing"
)

type testMap struct {
	*Map
	rows    map[Row][]byte
	failure error
}

func (m *testMap) load(r Row) []byte { return m.rows[r] }

func (m *testMap) open(t *testing.T, area Extent) {
	var err error
	m.Map, err = Open(Config{Area: area, Load: m.load, Reused: func(Extent) {}, Fail: func(err error) { m.failure = err }})
	if err != nil {
		t.Fatal(err)
	}
}

func (m *testMap) checkpoint() { m.Settle(m.Save(func(r Row, b []byte) { m.rows[r] = b })) }

func newTestMap(t *testing.T, area Extent) *testMap {
	m := &testMap{rows: map[Row][]byte{}}
	m.open(t, area)
	return m
}

func TestEveryBlockHasOneOwner(t *testing.T) {
	area := Extent{Start: 100, Len: 3*pageBlocks + 77}
	m, rng := newTestMap(t, area), rand.New(rand.NewPCG(1, 2))
	var owned [][]Extent
	for step := range uint64(3000) {
		switch n := 1 + rng.Int64N(1<<rng.IntN(13)); {
		case rng.IntN(5) < 3:
			fits := m.free.Load()-n >= 10
			list, ok := m.Allocate(nil, n, 10)
			if owned = append(owned, list); ok != fits {
				t.Fatalf("step %d: allocating %d gave %v", step, n, ok)
			}
		case len(owned) > 0:
			i := rng.IntN(len(owned))
			m.Free(owned[i], step)
			owned = slices.Delete(owned, i, i+1)
			m.Reclaim(step - min(step, 5))
		}
		if step%100 != 0 {
			continue
		}
		m.checkpoint()
		audit := NewAudit(area)
		for _, e := range slices.Concat(owned...) {
			if err := audit.Own(e); err != nil {
				t.Fatal(err)
			}
		}
		audit.Compare(m.load, func(err error) { t.Fatalf("step %d: %v", step, err) })
		if m.failure != nil || m.Used()+m.Available() != int64(area.Len) {
			t.Fatalf("step %d: %v; %d used, %d available", step, m.failure, m.Used(), m.Available())
		}
		if step%500 == 0 {
			m.open(t, area)
		}
	}
}

func TestFreedBlocksWaitForTheirMarkAndReaders(t *testing.T) {
	m := newTestMap(t, Extent{Start: 1, Len: 10})
	all, _ := m.Allocate(nil, 10, 0)
	pin := &Pin{Extents: []Extent{{Start: 10, Len: 1}}}
	m.Pin(pin)
	m.Free(all, 5)
	for _, step := range []func(){func() { m.Reclaim(4) }, func() { m.Reclaim(5) }, func() { m.Unpin(pin) }} {
		step()
		if _, ok := m.Allocate(nil, 1, 0); ok {
			t.Fatal("a held block was handed out")
		}
	}
	m.Reclaim(5)
	if again, _ := m.Allocate(nil, 10, 0); !slices.Equal(again, all) {
		t.Fatalf("got %v", again)
	}
	m.Free(all, 6)
	if m.Free(all, 7); m.failure == nil {
		t.Fatal("a double free passed")
	}
}

func TestLargeDeviceKeepsFewPages(t *testing.T) {
	m := newTestMap(t, Extent{Start: 1, Len: 20 << 40 / 4096})
	if list, _ := m.Allocate(nil, 600*pageBlocks, 0); len(list) != 1 {
		t.Fatalf("an empty device gave %d extents", len(list))
	}
	if m.checkpoint(); len(m.pages) != 1 {
		t.Fatalf("%d pages stay in memory", len(m.pages))
	}
	if m.open(t, m.cfg.Area); m.Used() != 600*pageBlocks {
		t.Fatalf("%d blocks are used", m.Used())
	}
}
