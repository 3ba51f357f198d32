package osdclient

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/resend"
	"github.com/shoal-storage/shoal/rados"
)

// Request is an op that has passed Check, and how to send it.
type Request struct {
	osdproto.Op // Data stays the caller's to release, and must not be changed afterwards.
	// Borrowed stands for Op.Data: pieces that are copied, end to end, once there
	// is room for the op, and are not looked at after Do returns.
	Borrowed [][]byte
	// Into is where a large reply's data may be put, if it fits, to save a copy.
	// Reply.Data is then a part of it. Any of it may change, until Do returns.
	Into []byte
	// MapEpochOnly is that of resend.Op.
	MapEpochOnly bool
}

type call struct {
	op       resend.Op[*call]
	done     chan struct{}
	finished bool // Guarded by Client.mu until done has been signalled.
	closed   error
	began    time.Duration
	into     []byte
	landing  *landing // Guarded by Client.mu until the machine has let go of op.

	// Room for the steps of common ops, so that op shares nothing with the caller.
	guards  [2]osdproto.Guard
	effects [4]object.Effect
	queries [2]osdproto.Query
}

var calls = sync.Pool{New: func() any { return &call{done: make(chan struct{}, 1)} }}

// Do sends an op as often as it takes, and waits for its outcome. An error from
// the cluster comes as a reply with that Code, unless it matches
// ErrOutcomeUnknown. The caller releases the reply's data.
func (c *Client) Do(ctx context.Context, req *Request) (*osdproto.Reply, error) {
	if ctx.Err() != nil {
		return nil, Interruption(ctx, "")
	}
	// The OSD would refuse it too, but after a resend that would leave a write in doubt.
	if err := req.Permit(c.routes.Load(), &c.rights); err != nil {
		return nil, err
	}
	size := object.DataLen(req.Effects)
	lane, pg := c.laneOf(&req.Op)
	if req.Kind.Talks() {
		// An OSD holds these for seconds or minutes, so they must take no room from
		// the others. There is one for each caller that waits.
		if err := lane.awaitQueue(ctx); err != nil {
			return nil, err
		}
		return c.run(ctx, req, 0)
	}
	weight := weigh(&req.Op, size)
	room, err := c.enter(ctx, lane, pg, weight)
	if err != nil {
		return nil, err
	}
	defer lane.leave(room, weight)
	return c.run(ctx, req, size)
}

// run is Do for an op that has been admitted, and has size bytes of data.
func (c *Client) run(ctx context.Context, req *Request, size int64) (*osdproto.Reply, error) {
	k := calls.Get().(*call)
	defer k.recycle()
	t := time.Now()
	k.op.Owner, k.op.MapEpochOnly, k.into = k, req.MapEpochOnly, req.Into
	k.op.Op = osdproto.Op{
		Kind: req.Kind, Session: req.Session, Pool: req.Pool, Key: req.Key, Prefix: req.Prefix,
		Set: req.Set, Snap: req.Snap, Backdate: req.Backdate, Reserve: req.Reserve, Talk: req.Talk,
		Guards:  append(k.guards[:0], req.Guards...),
		Effects: append(k.effects[:0], req.Effects...),
		Queries: append(k.queries[:0], req.Queries...),
		Mtime:   t.UnixNano(), Data: req.Data,
	}
	if len(req.Borrowed) > 0 {
		data := join(req.Borrowed, int(size), c.routes.Load().Wire == rados.WireCRC)
		defer data.Release()
		k.op.Data = data
	}

	submitted := false
	c.flush(c.stepQueued(t, func(now time.Duration) {
		submitted, k.began = true, now
		c.setApart(&k.op.Op)
		c.machine.Submit(&k.op, now)
	}))
	if !submitted {
		return nil, c.Ended()
	}
	select {
	case <-k.done:
	case <-ctx.Done():
		if err := c.abandon(ctx, k); err != nil {
			return nil, err
		}
		<-k.done
	}
	c.resumed.Add(-1)
	return k.outcome()
}

func (k *call) recycle() {
	k.landing.end()
	*k = call{done: k.done}
	calls.Put(k)
}

// join copies pieces. If frames carry checksums, it takes them as it goes: each
// part is then still in the CPU's cache, and no lock is held.
func join(pieces [][]byte, size int, seal bool) buf.Buf {
	b, n := buf.Get(size), 0
	for _, p := range pieces {
		for part := range slices.Chunk(p, 128<<10) {
			if n += copy(b.B[n:], part); seal {
				b.Slice(0, n).Seal()
			}
		}
	}
	return b
}

// flush gets queued frames going. Callers that have just been answered are
// likely to send again at once, so if there are any, they get their turn first,
// and one socket write serves them all. A lone caller is never delayed.
func (c *Client) flush(l *socket) {
	if l == nil || l.flushDue.Load() {
		return
	}
	if c.resumed.Load() > 0 && l.flushDue.CompareAndSwap(false, true) {
		runtime.Gosched()
		l.flushDue.Store(false)
	}
	l.Flush()
}

// abandon takes back a call whose context has ended. It returns nil if the call
// is done after all.
func (c *Client) abandon(ctx context.Context, k *call) (err error) {
	c.step(func(now time.Duration) {
		if k.finished {
			return
		}
		err = Interruption(ctx, c.describe(c.machine.Waiting(&k.op)))
		if c.machine.Abandon(&k.op, now) {
			err = unknown(err)
		}
	})
	return err
}

func (k *call) outcome() (*osdproto.Reply, error) {
	switch out := k.op.Outcome; {
	case k.closed != nil && out.Unknown:
		return nil, unknown(k.closed)
	case k.closed != nil:
		return nil, k.closed
	case out.Unknown:
		return nil, unknown(ReplyError(out.Reply))
	default:
		return out.Reply, nil
	}
}

// ReplyError returns the error in a reply, or nil.
func ReplyError(r *osdproto.Reply) error {
	switch {
	case r.Code == rados.OK:
		return nil
	case r.Detail != "":
		return &rados.Error{Code: r.Code, Message: r.Detail}
	// A logged result is only a code.
	case r.Code == rados.TooLarge && r.Guard == osdproto.SharedKeysLimit:
		return rados.Errorf(r.Code, "the range has over 65,536 omap keys or 16 MiB, which is the limit while a snapshot shows the object; remove it in smaller ranges")
	case r.Logged && r.Code == rados.Invalid:
		return rados.Errorf(r.Code, "the object belongs to another snapshot set")
	case r.Code == rados.TooLarge:
		return rados.Errorf(r.Code, "the object would pass the limit for a plain one, which is 128 MiB")
	case r.Code == rados.NoSpace:
		return rados.Errorf(r.Code, "%v; remove objects or add disks", r.Code)
	}
	return r.Code
}

func unknown(err error) error { return fmt.Errorf("%w; %w", err, ErrOutcomeUnknown) }

func (c *Client) describe(w resend.Wait) string {
	switch w.For {
	case resend.AwaitPrimary:
		return fmt.Sprintf("an OSD of pg %v to come up", w.PG)
	case resend.AwaitConn:
		return fmt.Sprintf("a connection to osd.%d%s", w.OSD, c.lane(w.OSD).trouble())
	case resend.AwaitPG:
		return fmt.Sprintf("pg %v on osd.%d, which is peering or held up by another of its OSDs", w.PG, w.OSD)
	case resend.AwaitMap:
		return fmt.Sprintf("a monitor to send a map newer than epoch %d", c.machine.Map().Epoch)
	case resend.AwaitNoOp:
		return fmt.Sprintf("osd.%d to settle a cancelled write to the same object", w.OSD)
	}
	return fmt.Sprintf("osd.%d to answer for pg %v", w.OSD, w.PG)
}

// Interruption returns the error of a wait that ctx has ended. It names what was
// awaited, if anything, and matches both the context's error and its cause.
func Interruption(ctx context.Context, awaited string) error {
	return &interruption{ctx.Err(), context.Cause(ctx), awaited}
}

type interruption struct {
	err, cause error
	awaited    string
}

func (e *interruption) Error() string {
	if e.awaited == "" {
		return e.cause.Error()
	}
	return e.cause.Error() + " while waiting for " + e.awaited
}

func (e *interruption) Unwrap() []error { return []error{e.err, e.cause} }
