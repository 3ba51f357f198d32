package osd

import (
	"sync"
	"sync/atomic"

	"github.com/shoal-storage/shoal/internal/object"
)

// wakeups are the PGs that wait for the store's next flush.
type wakeups struct {
	durable atomic.Uint64
	mu      sync.Mutex
	list    []*group

	// Only the store's committer uses these.
	spare  []*group
	worker worker
}

func (k *wakeups) add(g *group) {
	k.mu.Lock()
	k.list = append(k.list, g)
	k.mu.Unlock()
}

// onDurable sends the acks and replies of a whole group commit, one write to each socket.
func (o *daemon) onDurable(t object.Ticket) {
	k := &o.wakeups
	k.durable.Store(uint64(t))
	k.mu.Lock()
	list := k.list
	k.list = k.spare[:0]
	k.mu.Unlock()
	w := &k.worker
	for _, g := range list {
		if w.enter(g) {
			g.waiting = false
			g.pg.Wake(&w.step)
			w.leave(g)
		}
	}
	w.flush()
	k.spare = list
}
