package meter

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/internal/object"
)

func imageWrite(image int) *Op {
	key := object.NewKey(namespaces.Images, fmt.Sprintf("data.%020x.1f", image))
	return &Op{Kind: Write, Pool: 1, Key: &key, Bytes: 4096, Times: [Total]time.Duration{0, time.Millisecond, 2 * time.Millisecond}}
}

func sum[K comparable](t *Table[K]) float64 {
	n := t.Other.Writes
	for _, row := range t.Rows {
		n += row.Writes
	}
	return n
}

func TestACrowdGrowsNothingAndHidesNobody(t *testing.T) {
	const crowd = 20000
	var m Meter
	m.Turn(1)
	heavy := m.Open(Client{Instance: 1})
	for i := range crowd {
		brief := m.Open(Client{Instance: uint64(2 + i)})
		brief.Close()
		brief.Add(imageWrite(2 + i)) // An op may outlive its connection.
		heavy.Add(imageWrite(2 + i))
		if i >= crowd/2 {
			heavy.Add(imageWrite(1))
		}
		if s := &m.spans[0]; len(m.tallies) != 1 || max(len(s.Clients.Rows), len(s.Images.Rows), len(s.Pools.Rows)) > 8*MaxRows {
			t.Fatalf("after %d clients: %d tallies, %d clients, %d images", i, len(m.tallies), len(s.Clients.Rows), len(s.Images.Rows))
		}
	}
	s := m.Recent(time.Second)
	const all = 2*crowd + crowd/2
	if len(s.Clients.Rows) != MaxRows || s.Clients.Rows[0].Of.Instance != 1 || s.Clients.Rows[0].Writes != crowd+crowd/2 {
		t.Errorf("%d clients, led by %+v", len(s.Clients.Rows), s.Clients.Rows[0])
	}
	if first := s.Images.Rows[0]; first.Of.ID != fmt.Sprintf("%020x", 1) || first.Writes < crowd/2*0.99 {
		t.Errorf("the busiest image is %+v", first)
	}
	if sum(&s.Clients) != all || sum(&s.Images) != all || sum(&s.Pools) != all || m.Totals().Kinds[Write].Ops != all {
		t.Errorf("of %d ops: %v by client, %v by image, %v by pool", all, sum(&s.Clients), sum(&s.Images), sum(&s.Pools))
	}
}

func TestRatesAgeAndTotalsStay(t *testing.T) {
	var m Meter
	tally := m.Open(Client{})
	m.Turn(time.Second)
	for range 6 {
		tally.Add(imageWrite(1))
	}
	for i, want := range []float64{6, 3, 0} {
		now := time.Duration(2+i) * time.Second
		if m.Turn(now); m.Recent(now).Total.Writes != want {
			t.Errorf("at %v: %v writes a second, want %v", now, m.Recent(now).Total.Writes, want)
		}
	}
	total := m.Totals().Kinds[Write].Latency[Total]
	if total.Counts[7] != 6 || Bound(6) >= 3*time.Millisecond || Bound(7) < 3*time.Millisecond || math.Abs(total.Seconds-0.018) > 1e-9 {
		t.Errorf("six ops of 3 ms: %+v", total)
	}
}

func TestCountingAllocatesNothing(t *testing.T) {
	tally, op := new(Meter).Open(Client{}), imageWrite(1)
	if n := testing.AllocsPerRun(100, func() { tally.Add(op) }); n != 0 {
		t.Errorf("%v allocations for an op", n)
	}
}
