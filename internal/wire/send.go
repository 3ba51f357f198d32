package wire

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// Flush leaves more than this to the writer goroutine, because copying or
// encrypting it would hold the caller up.
const maxInline = secureChunk

// queue holds the frames that nobody is writing yet.
//
// Invariant: while busy is set, exactly one goroutine may use Conn.writer. It
// gives that right up in yield, or passes it to the writer goroutine by wake,
// which therefore never blocks.
type queue struct {
	bytes atomic.Int64 // Queued or being written.
	wake  chan struct{}

	mu      sync.Mutex
	batch   batch
	busy    bool
	due     bool          // A flush came for batch.
	closed  bool          // Nothing will be written any more.
	drained chan struct{} // If somebody waits: closed when bytes falls.
}

// Send queues a frame for the next flush, and never blocks: a sender bounds
// the queue with Queued or WaitQueued. It copies Head. It retains Data, whose
// bytes must not change until they are written. A frame past the limits closes
// the connection, and a closed connection drops frames.
func (c *Conn) Send(f Frame) {
	if err := checkLengths(int64(len(f.Head)), int64(len(f.Data.B))); err != nil {
		c.fail(err)
		return
	}
	var sum uint32
	if c.link.crc {
		sum = checksum(f.Head, f.Data)
	}
	q := &c.queue
	q.mu.Lock()
	if !q.closed {
		q.bytes.Add(int64(q.batch.add(f, sum, c.link.crc)))
	}
	q.mu.Unlock()
}

// Flush starts writing what is queued, and never waits for the network. What
// the socket takes at once is written by the caller.
func (c *Conn) Flush() {
	q := &c.queue
	q.mu.Lock()
	if !q.claim() {
		q.mu.Unlock()
		return
	}
	if q.batch.size > maxInline {
		q.mu.Unlock()
		q.wake <- struct{}{}
		return
	}
	c.swap()
	q.mu.Unlock()

	switch finished, err := c.writeBatch(false); {
	case err != nil:
		c.fail(err)
	case finished:
		c.yield()
	default:
		q.wake <- struct{}{}
	}
}

// FlushSoon has the writer goroutine flush, so that what other goroutines send
// meanwhile shares the write.
func (c *Conn) FlushSoon() {
	q := &c.queue
	q.mu.Lock()
	claimed := q.claim()
	q.mu.Unlock()
	if claimed {
		q.wake <- struct{}{}
	}
}

// Queued is the number of bytes that were sent and are not yet in the socket.
func (c *Conn) Queued() int { return int(c.queue.bytes.Load()) }

// WaitQueued flushes and waits, if need be, until at most limit bytes are
// queued. It fails if the connection or ctx ends first.
func (c *Conn) WaitQueued(ctx context.Context, limit int) error {
	q := &c.queue
	for c.Queued() > limit {
		q.mu.Lock()
		if q.drained == nil {
			q.drained = make(chan struct{})
		}
		drained := q.drained
		q.mu.Unlock()
		if c.Queued() <= limit {
			break
		}
		c.FlushSoon()
		select {
		case <-drained:
		case <-c.ctx.Done():
			return c.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return c.Err()
}

// claim notes a flush, and reports whether the caller is now the one to write.
func (q *queue) claim() bool {
	if q.batch.size == 0 {
		return false
	}
	q.due = true
	if q.busy {
		return false
	}
	q.busy = true
	return true
}

// swap hands the queued frames to the writer, which must have finished its own.
func (c *Conn) swap() {
	c.queue.batch, c.writer.batch = c.writer.batch, c.queue.batch
	c.queue.due = false
}

// yield gives up the right to write.
func (c *Conn) yield() {
	q := &c.queue
	q.mu.Lock()
	due := q.due
	q.busy = due
	q.mu.Unlock()
	if due {
		q.wake <- struct{}{}
	}
}

// writeBatch writes the writer's batch. Unless it may wait, it stops when the
// socket is full.
func (c *Conn) writeBatch(wait bool) (finished bool, err error) {
	q := &c.queue
	for c.writer.batch.size > 0 {
		n, err := c.writer.writeChunk(wait)
		if n == 0 || err != nil {
			return false, err
		}
		q.mu.Lock()
		q.bytes.Add(-int64(n))
		if q.drained != nil {
			close(q.drained)
			q.drained = nil
		}
		q.mu.Unlock()
	}
	return true, nil
}

func (c *Conn) writeLoop() {
	q := &c.queue
	defer q.close()
	for {
		select {
		case <-q.wake:
		case <-c.ctx.Done():
			return
		}
		if c.writer.batch.size == 0 {
			// A woken goroutine runs next, ahead of the other senders that
			// could have shared its write.
			if c.Queued() < maxInline {
				runtime.Gosched()
			}
			q.mu.Lock()
			c.swap()
			q.mu.Unlock()
		}
		if _, err := c.writeBatch(true); err != nil {
			c.fail(err)
			c.writer.batch.drop()
			return
		}
		c.yield()
	}
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed, q.due = true, false
	q.batch.drop()
}
