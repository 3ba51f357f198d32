package device

import (
	"sync"
	"sync/atomic"
	"time"
)

// Timed is a Device that knows how long its oldest request has been waiting.
type Timed struct {
	Device
	epoch time.Time
	// oldest is when the first of the outstanding requests began, in nanoseconds
	// from epoch, or zero if there is none.
	oldest atomic.Int64

	mu          sync.Mutex
	outstanding request  // The head of a ring, in the order of starting.
	idle        *request // Linked by next.
}

type request struct {
	prev, next *request
	began      int64
	done       func(error)
	finish     func(error) // Made once, so that a read allocates nothing.
}

// NewTimed wraps d.
func NewTimed(d Device) *Timed {
	t := &Timed{Device: d, epoch: time.Now()}
	t.outstanding.prev, t.outstanding.next = &t.outstanding, &t.outstanding
	return t
}

// Stalled is the age of the oldest outstanding request, or zero. It takes no lock.
func (t *Timed) Stalled() time.Duration {
	began := t.oldest.Load()
	if began == 0 {
		return 0
	}
	return max(1, time.Since(t.epoch)-time.Duration(began))
}

func (t *Timed) begin() *request {
	now := max(1, int64(time.Since(t.epoch)))
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.idle
	if r == nil {
		r = t.newRequest()
	}
	t.idle = r.next
	r.began, r.prev, r.next = now, t.outstanding.prev, &t.outstanding
	r.prev.next, r.next.prev = r, r
	t.oldest.Store(t.outstanding.next.began)
	return r
}

func (t *Timed) newRequest() *request {
	r := &request{}
	r.finish = func(err error) {
		done := r.done
		t.end(r)
		done(err)
	}
	return r
}

func (t *Timed) end(r *request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r.prev.next, r.next.prev = r.next, r.prev
	r.done, r.next, t.idle = nil, t.idle, r
	t.oldest.Store(t.outstanding.next.began)
}

// ReadAt fills p from off.
func (t *Timed) ReadAt(p []byte, off int64) error {
	defer t.end(t.begin())
	return t.Device.ReadAt(p, off)
}

// StartRead may finish the read before it returns.
func (t *Timed) StartRead(read Read) {
	r := t.begin()
	r.done, read.Done = read.Done, r.finish
	t.Device.StartRead(read)
}

// Write performs writes.
func (t *Timed) Write(writes []Write) error {
	defer t.end(t.begin())
	return t.Device.Write(writes)
}

// Flush makes all earlier writes durable.
func (t *Timed) Flush() error {
	defer t.end(t.begin())
	return t.Device.Flush()
}
