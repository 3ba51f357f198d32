package osdclient

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// laneBytes bounds what is in flight to one OSD. A larger op goes alone.
	laneBytes = 64 << 20
	// opWeight is what any op counts for, which bounds their number to 4,096.
	opWeight = 16 << 10
)

// lane admits the ops for one OSD. Each has its own, so that an OSD that has
// stopped answering holds up nobody else's ops.
type lane struct {
	room    *semaphore.Weighted
	conn    atomic.Pointer[wire.Conn]
	failure atomic.Pointer[error] // Why there is no connection.
}

func (c *Client) lane(osd rados.OSDID) *lane {
	l, ok := c.lanes.Load(osd)
	if !ok {
		l, _ = c.lanes.LoadOrStore(osd, &lane{room: semaphore.NewWeighted(laneBytes)})
	}
	return l.(*lane)
}

func (c *Client) laneOf(op *osdproto.Op) *lane {
	m := c.routes.Load()
	if pool := m.Pool(op.Pool); pool != nil {
		return c.lane(m.Primary(pool.PGOf(op.Key.Hash)))
	}
	return c.lane(rados.NoOSD)
}

func weigh(op *osdproto.Op, data int64) int64 {
	n := opWeight + data
	for i := range op.Effects {
		n += int64(len(op.Effects[i].Key) + len(op.Effects[i].Value))
	}
	return min(n, laneBytes)
}

// enter waits for room. Abandoned ops give theirs back while their frames may
// still be queued, so the queue needs a bound of its own.
func (l *lane) enter(ctx context.Context, weight int64) error {
	if conn := l.conn.Load(); conn != nil && conn.Queued() > laneBytes {
		// An error of the connection is left to the resend.
		if conn.WaitQueued(ctx, laneBytes) != nil && ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return l.room.Acquire(ctx, weight)
}

// trouble gives the last connection error, in brackets, or nothing.
func (l *lane) trouble() string {
	if err := l.failure.Load(); err != nil {
		return " (" + (*err).Error() + ")"
	}
	return ""
}
