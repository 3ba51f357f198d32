package osdclient

import (
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/wire"
)

// landing lends a caller's buffer to the reader of one reply. That reader may
// stall in the middle of the frame, so the loan can be ended at any time.
type landing struct {
	into []byte

	mu    sync.Mutex
	ended bool
}

func (l *landing) Put(off int, b []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended {
		copy(l.into[off:], b)
	}
}

func (l *landing) Bytes() []byte { return l.into }

func (l *landing) end() {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.ended = true
	}
}

// Place sends a large reply's data straight to the caller that awaits it. A loan
// ends only once its tag is dead, so a reply that was cut short is never taken.
// The head is not checked yet, but bytes that go astray are overwritten by the
// true reply.
func (l *link) Place(head []byte, size int) (sink wire.Sink) {
	l.step(func(time.Duration) {
		op := l.client.machine.Awaiting(l.osd, osdproto.ReplyTag(head))
		if op == nil || op.Owner == nil || len(op.Owner.into) < size {
			return
		}
		k := op.Owner
		k.landing.end()
		k.landing = &landing{into: k.into[:size]}
		sink = k.landing
	})
	return sink
}
