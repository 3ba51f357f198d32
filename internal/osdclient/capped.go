package osdclient

import (
	"strings"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// An OSD holds a cap by not reading from the connection. So each capped pool gets a
// connection and a lane of its own, and its queue delays neither other pools nor the
// signs of life of watches, locks and transfers. The cap does not depend on this.

// capped reports whether a cap applies to the client's ops in a pool.
func (c *Client) capped(m *clustermap.Map, id rados.PoolID) bool {
	pool, key := m.Pool(id), m.Key(c.keys.Identity().Serial())
	return pool != nil && (!pool.Cap.IsZero() || key != nil && !key.Cap.IsZero())
}

// bulk is false of signs of life. It goes by the namespace, so that the ops on one
// object stay on one connection.
func bulk(op *osdproto.Op) bool {
	namespace := op.Key.Namespace
	return !op.Kind.Talks() && namespace != osdproto.IntentsNamespace && !strings.HasPrefix(namespace, osdproto.LocksNamespace)
}

// setApart notes that op needs a connection for its pool, if it does. c.mu is held.
func (c *Client) setApart(op *osdproto.Op) bool {
	needs := c.capped(c.machine.Map(), op.Pool) && bulk(op)
	if needs {
		c.apart[op.Pool] = true
	}
	return needs
}

// poolsApart lists the pools for which a new link makes connections. c.mu is held.
func (c *Client) poolsApart() (pools []rados.PoolID) {
	for id := range c.apart {
		if c.capped(c.machine.Map(), id) {
			pools = append(pools, id)
		} else {
			delete(c.apart, id)
		}
	}
	return pools
}

// side returns the lane of a capped pool.
func (l *lane) side(pool rados.PoolID) *lane {
	side, ok := l.sides.Load(pool)
	if !ok {
		side, _ = l.sides.LoadOrStore(pool, newLane())
	}
	return side.(*lane)
}
