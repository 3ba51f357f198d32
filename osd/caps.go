package osd

import (
	"context"
	"errors"
	"slices"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/meter"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// capPatience bounds all of a connection's waits for caps together, and so how long
// they keep any op in its socket. A write that came out after object.ForgetAfter
// could run twice, or after it was cancelled. A live client sends its ops again.
var capPatience = object.ResendLimit

var errCappedTooLong = errors.New("the connection has waited too long for caps")

// limits are the buckets that a client's ops in one pool draw on, under one map.
type limits struct {
	m       *clustermap.Map
	some    bool // The map has a cap on the client's key, or on any pool.
	pool    rados.PoolID
	buckets []*bucket // Never changed, since ops keep it.
}

// toll is what an op has paid.
type toll struct {
	buckets []*bucket
	bytes   int64
	held    bool
}

// settle makes up for the difference between an op's size and the guess at it.
func (t *toll) settle(bytes int64) {
	for _, b := range t.buckets {
		if b.bytes && bytes != t.bytes {
			b.add(t.bytes - bytes)
		}
	}
	t.buckets = nil
}

// mayBeCapped is all that caps cost while there are none.
func (c *client) mayBeCapped() bool {
	if m := c.o.view.Load().m; m != c.limits.m {
		key := m.Key(c.conn.Peer().Serial())
		c.limits = limits{m: m, some: key != nil && !key.Cap.IsZero() || slices.ContainsFunc(m.Pools, func(p clustermap.Pool) bool { return !p.Cap.IsZero() })}
	}
	return c.limits.some
}

func (c *client) bucketsOf(pool rados.PoolID) []*bucket {
	l := &c.limits
	if l.pool == pool && pool != 0 {
		return l.buckets
	}
	accounts := []account{{ofKey: true, id: uint32(c.conn.Peer().Serial())}}
	// Ops that will be refused must not use up a pool's cap.
	if len(c.rights.PlacesIn(auth.Read, pool)) > 0 {
		accounts = append(accounts, account{id: uint32(pool)})
	}
	l.pool, l.buckets = pool, nil
	for _, a := range accounts {
		for _, a.bytes = range []bool{false, true} {
			if b := c.o.bucket(a); b != nil {
				l.buckets = append(l.buckets, b)
			}
		}
	}
	return l.buckets
}

// awaitCaps holds the next op back until its caps allow it. Its data is still in the
// socket, and so are the ops behind it: they take no memory, and keep their order.
func (c *client) awaitCaps(size int) error {
	for c.mayBeCapped() {
		op := osdproto.PeekOp(c.next)
		if op.Kind.Talks() {
			return nil
		}
		c.toll.buckets, c.toll.bytes = c.bucketsOf(op.Pool), int64(size)
		if op.Kind == osdproto.Read && len(c.toll.buckets) > 0 {
			c.toll.bytes += c.guessReply()
		}
		if err := c.pay(); !errors.Is(err, errCapChanged) {
			return err
		}
		c.toll.buckets = nil
	}
	return nil
}

// guessReply goes by the last read too, since a whole object is asked for as a huge range.
func (c *client) guessReply() (bytes int64) {
	var op osdproto.Op
	if op.Decode(c.next, buf.Buf{}) != nil {
		return meter.OpBytes
	}
	for _, q := range op.Queries {
		if q.Kind == osdproto.GetData || q.Kind == osdproto.GetSparse {
			bytes += min(q.Range.Len, rados.MaxObject)
		}
	}
	return min(bytes, c.lastRead.Load())
}

func (c *client) pay() error {
	for _, b := range c.toll.buckets {
		n := int64(1)
		if b.bytes {
			n = c.toll.bytes
		}
		if b.try(n) {
			continue
		}
		c.stall(rados.WaitCap, b)
		began := now()
		ctx, cancel := context.WithTimeoutCause(c.conn.Context(), capPatience-c.cappedFor, errCappedTooLong)
		held, err := c.o.take(ctx, b, n)
		cancel()
		c.cappedFor += now() - began
		if c.resume(); held {
			c.toll.held, c.cappedAt = true, now()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
