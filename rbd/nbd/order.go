package nbd

import "sync"

// changeOrder runs overlapping changes from different connections in the order
// of their arrival. A client that gives up on a connection, as the kernel does
// during an outage, sends its requests again on another. Without the order, the
// first copy of a write could land after the second, and after newer writes too.
type changeOrder struct {
	mu      sync.Mutex
	done    sync.Cond // A change that others wait for has ended.
	last    uint64
	pending []change
}

type change struct {
	from, to uint64
	turn     uint64
	conn     *conn
	request  *request
}

// place is a request's part in the order.
type place struct {
	index   int  // In pending. Guarded by mu.
	awaited bool // Guarded by mu.
	behind  bool // It had to wait when it was added.
}

func (o *changeOrder) add(r *request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.last++
	r.place.index = len(o.pending)
	o.pending = append(o.pending, change{r.Offset, r.Offset + uint64(r.Length), o.last, r.conn, r})
	r.place.behind = o.blocker(r) != nil
}

func (o *changeOrder) blocker(r *request) *request {
	own := o.pending[r.place.index]
	for i := range o.pending {
		if p := &o.pending[i]; p.conn != own.conn && p.from < own.to && own.from < p.to && p.turn < own.turn {
			return p.request
		}
	}
	return nil
}

// wait returns when it is the turn of r.
func (o *changeOrder) wait(r *request) {
	if !r.place.behind {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for first := o.blocker(r); first != nil; first = o.blocker(r) {
		first.place.awaited = true
		o.done.Wait()
	}
}

func (o *changeOrder) remove(r *request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	end := len(o.pending) - 1
	moved := o.pending[end]
	moved.request.place.index = r.place.index
	o.pending[r.place.index] = moved
	o.pending[end] = change{}
	o.pending = o.pending[:end]
	if r.place.awaited {
		o.done.Broadcast()
	}
}
