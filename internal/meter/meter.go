package meter

import (
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// Meter is one OSD's counters. The zero value is ready for use.
type Meter struct {
	mu      sync.Mutex // Comes before a Tally's.
	tallies map[*Tally]struct{}
	totals  Totals
	spans   [3]span // The one under way first.
}

type span struct {
	from time.Duration
	Sample
}

// Op is an op that has been answered.
type Op struct {
	Kind   Kind
	Pool   rados.PoolID
	Key    *object.Key
	Bytes  int64
	Times  [Total]time.Duration
	Capped bool
}

// Tally counts the ops of one connection.
type Tally struct {
	meter *Meter

	mu     sync.Mutex
	closed bool
	totals Totals // Since the meter last collected, as is sample.
	sample Sample
	client Client
}

// Open starts to count for a connection. The Tally has to be closed.
func (m *Meter) Open(c Client) *Tally {
	t := &Tally{meter: m, client: c}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tallies == nil {
		m.tallies = map[*Tally]struct{}{}
	}
	m.tallies[t] = struct{}{}
	return t
}

// Client is whose ops t counts.
func (t *Tally) Client() Client {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.client
}

// Rename changes whose ops t counts.
func (t *Tally) Rename(c Client) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.client = c
}

// Add counts an op, also one that has outlived its connection.
func (t *Tally) Add(op *Op) {
	var c Count
	if op.Kind == Write {
		c.Writes, c.WriteBytes = 1, float64(op.Bytes)
	} else {
		c.Reads, c.ReadBytes = 1, float64(op.Bytes)
	}
	t.mu.Lock()
	if op.Capped {
		c.Capped = 1
		t.totals.Capped++
	}
	k := &t.totals.Kinds[op.Kind]
	k.Ops++
	k.Bytes += uint64(op.Bytes)
	var total time.Duration
	for s, d := range op.Times {
		d = max(d, 0)
		k.Latency[s].observe(d)
		c.Seconds[s], total = float64(d)*1e-9, total+d
	}
	k.Latency[Total].observe(total)
	t.sample.Total.Add(&c, 1)
	t.sample.Pools.count(op.Pool, &c)
	if image, ok := imageOf(op.Pool, op.Key); ok {
		t.sample.Images.count(image, &c)
	}
	closed := t.closed
	t.mu.Unlock()
	if closed {
		t.Close()
	}
}

// Close hands t's counts over, and leaves nothing else of it in the meter.
func (t *Tally) Close() {
	m := t.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.tallies, t)
	m.collect(t, true)
}

func (m *Meter) collect(t *Tally, closed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := &t.sample
	if t.closed = closed; s.Total.Work() == 0 {
		return
	}
	m.totals.add(&t.totals)
	s.Clients.Rows = append(s.Clients.Rows[:0], Row[Client]{Of: t.client, Count: s.Total})
	m.spans[0].Merge(s, 1)
	t.totals, s.Total = Totals{}, Count{}
	s.Images.empty()
	s.Pools.empty()
}

func (m *Meter) collectAll() {
	for t := range m.tallies {
		m.collect(t, false)
	}
}

// Totals returns the counts of all ops so far.
func (m *Meter) Totals() Totals {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.collectAll()
	return m.totals
}

// Turn starts a new span, and forgets the oldest. The driver calls it at the start,
// and then every second, with a positive time that never goes back.
func (m *Meter) Turn(now time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.collectAll()
	m.spans[0].Trim(MaxRows)
	copy(m.spans[1:], m.spans[:])
	m.spans[0] = span{from: now}
}

// Recent returns the work of one second, as the mean of the last two or three.
func (m *Meter) Recent(now time.Duration) (s Sample) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.collectAll()
	length := time.Second
	for i := range m.spans {
		if from := m.spans[i].from; from > 0 {
			length = max(length, now-from)
		}
	}
	for i := range m.spans {
		s.Merge(&m.spans[i].Sample, 1/length.Seconds())
	}
	s.Trim(MaxRows)
	return s
}
