package osdclient

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// laneBytes is the size of each of a lane's two rooms. A larger op goes alone.
	laneBytes = 64 << 20
	// opWeight is what any op counts for, which bounds their number to 4,096.
	opWeight = 16 << 10
	// jamAfter is how long an op waits for the main room before it tries the spare one.
	jamAfter = 500 * time.Millisecond
)

// lane admits the ops for one OSD. Each has its own, so that an OSD that has
// stopped answering holds up nobody else's ops.
//
// Ops for stuck PGs can fill the main room, and stay there. The others then pass
// through the spare room, which takes an op only when its PG has just answered
// a probe. So stuck PGs, however many, cost one room and a probe each.
type lane struct {
	main, spare room
	jammed      atomic.Bool // Waiting for the main room has been in vain.
	probes      sync.Map    // From rados.PGID to the *probe under way.
	sides       sync.Map    // From a capped rados.PoolID to its *lane.

	conn    atomic.Pointer[wire.Conn]
	failure atomic.Pointer[error] // Why there is no connection.
}

type room struct {
	free *semaphore.Weighted
	used atomic.Int64
}

type probe struct {
	done     chan struct{}
	answered bool
}

func newLane() *lane {
	return &lane{main: room{free: semaphore.NewWeighted(laneBytes)}, spare: room{free: semaphore.NewWeighted(laneBytes)}}
}

func (c *Client) lane(osd rados.OSDID) *lane {
	l, ok := c.lanes.Load(osd)
	if !ok {
		l, _ = c.lanes.LoadOrStore(osd, newLane())
	}
	return l.(*lane)
}

func (c *Client) laneOf(op *osdproto.Op) (*lane, rados.PGID) {
	m := c.routes.Load()
	if pool := m.Pool(op.Pool); pool != nil {
		pg := pool.PGOf(op.Key.Hash)
		l := c.lane(m.Primary(pg))
		if c.capped(m, op.Pool) && bulk(op) {
			l = l.side(op.Pool)
		}
		return l, pg
	}
	return c.lane(rados.NoOSD), rados.PGID{Pool: op.Pool}
}

func weigh(op *osdproto.Op, data int64) int64 {
	n := opWeight + data
	for i := range op.Effects {
		n += int64(len(op.Effects[i].Key) + len(op.Effects[i].Value))
	}
	return min(n, laneBytes)
}

// enter waits for room, which the caller gives back with leave.
func (c *Client) enter(ctx context.Context, l *lane, pg rados.PGID, weight int64) (*room, error) {
	if err := l.awaitQueue(ctx); err != nil {
		return nil, err
	}
	r := &l.main
	if !r.free.TryAcquire(weight) && !l.awaitMain(ctx, weight) {
		if err := c.awaitPG(ctx, l, pg); err != nil {
			return nil, err
		}
		if r = &l.spare; r.free.Acquire(ctx, weight) != nil {
			return nil, l.interruption(ctx)
		}
	}
	r.used.Add(weight)
	return r, nil
}

// awaitQueue bounds the connection's queue, which the rooms do not: abandoned ops
// give theirs back while their frames may still be queued.
func (l *lane) awaitQueue(ctx context.Context) error {
	if conn := l.conn.Load(); conn != nil && conn.Queued() > laneBytes {
		// An error of the connection is left to the resend.
		if conn.WaitQueued(ctx, laneBytes) != nil && ctx.Err() != nil {
			return l.interruption(ctx)
		}
	}
	return nil
}

func (l *lane) leave(r *room, weight int64) {
	if r.used.Add(-weight) < laneBytes/2 && r == &l.main && l.jammed.Load() {
		l.jammed.Store(false)
	}
	r.free.Release(weight)
}

// awaitMain reports whether it has got weight of the main room.
func (l *lane) awaitMain(ctx context.Context, weight int64) bool {
	if l.jammed.Load() {
		return false
	}
	brief, cancel := context.WithTimeout(ctx, jamAfter)
	defer cancel()
	err := l.main.free.Acquire(brief, weight)
	if err != nil && ctx.Err() == nil {
		l.jammed.Store(true)
	}
	return err == nil
}

// awaitPG waits until pg answers. The ops that wait for one PG share a probe,
// which the next of them sends again if its sender gives up.
func (c *Client) awaitPG(ctx context.Context, l *lane, pg rados.PGID) error {
	for ctx.Err() == nil {
		p := &probe{done: make(chan struct{})}
		other, shared := l.probes.LoadOrStore(pg, p)
		if !shared {
			err := c.Probe(ctx, pg)
			p.answered = err == nil
			l.probes.Delete(pg)
			close(p.done)
			return err
		}
		select {
		case <-other.(*probe).done:
			if other.(*probe).answered {
				return nil
			}
		case <-ctx.Done():
			return Interruption(ctx, "pg "+pg.String()+" to answer"+l.trouble())
		}
	}
	return l.interruption(ctx)
}

// Probe returns once pg's primary has answered, which it does only with the client's map.
func (c *Client) Probe(ctx context.Context, pg rados.PGID) error {
	// Listing from the PG's last hash reads next to nothing.
	req := &Request{Op: osdproto.Op{Kind: osdproto.List, Pool: pg.Pool, Key: object.Key{Hash: pg.End()}}}
	if open := c.rights.PlacesIn(auth.Read, pg.Pool); len(open) > 0 {
		req.Key.Namespace = open[0].Namespace
	}
	reply, err := c.run(ctx, req, 0)
	if err == nil {
		reply.Data.Release()
	}
	return err
}

func (l *lane) interruption(ctx context.Context) error {
	return Interruption(ctx, "earlier ops to be answered"+l.trouble())
}

// trouble gives the last connection error, in brackets, or nothing.
func (l *lane) trouble() string {
	if err := l.failure.Load(); err != nil {
		return " (" + (*err).Error() + ")"
	}
	return ""
}
