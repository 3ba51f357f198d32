package librados

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/osdclient"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/rados"
)

// An AdminOption changes an admin call that has no options of its own kind. There
// are none yet.
type AdminOption func(*adminSettings)

type adminSettings struct{}

// A CreatePoolOption sets a property of a new pool. A zero value leaves the default.
type CreatePoolOption func(*poolSpec)

type poolSpec struct{ monproto.CreatePool }

// PoolSize sets the number of copies. The default is 3.
func PoolSize(n int) CreatePoolOption { return func(s *poolSpec) { s.Size = n } }

// PoolErasure has the pool cut each object into so many data shards, and add so many
// of parity, in place of keeping copies. It outlasts the loss of as many shards as it
// has parity. The code sets the size and the ack mode, and never changes.
//
// If the rule cannot place the shards, CreatePool's error names one that can.
func PoolErasure(data, parity int) CreatePoolOption {
	return func(s *poolSpec) { s.Erasure = rados.Erasure{Data: data, Parity: parity} }
}

// PoolMinSize sets the number of copies or shards below which data is not served. The
// default is a majority of the size, or one more than a code's data shards.
func PoolMinSize(n int) CreatePoolOption { return func(s *poolSpec) { s.MinSize = n } }

// PoolPGs sets the number of placement groups, which is a power of two. Without
// it the monitors choose the number, and change it as the pool and the cluster grow.
func PoolPGs(n int) CreatePoolOption { return func(s *poolSpec) { s.PGs = n } }

// PoolAck sets how many copies a write waits for. The default is rados.AckQuorum.
func PoolAck(mode rados.AckMode) CreatePoolOption { return func(s *poolSpec) { s.Ack = mode } }

// PoolRule names the placement rule.
func PoolRule(name string) CreatePoolOption { return func(s *poolSpec) { s.Rule = name } }

// PoolMaxBytes sets a quota on the sizes of the objects, counting one copy.
func PoolMaxBytes(n int64) CreatePoolOption { return func(s *poolSpec) { s.MaxBytes = n } }

// PoolMaxObjects sets a quota on the number of objects.
func PoolMaxObjects(n int64) CreatePoolOption { return func(s *poolSpec) { s.MaxObjects = n } }

// CreatePool makes a pool and returns it, ready for use. A name that is taken
// gives fs.ErrExist.
//
// Like every call that changes the cluster, it waits for the monitors to have a
// quorum, and may still take effect after it has failed with ctx's error.
func (c *Client) CreatePool(ctx context.Context, name string, opts ...CreatePoolOption) (*Pool, error) {
	spec := poolSpec{monproto.CreatePool{Name: name}}
	for _, opt := range opts {
		opt(&spec)
	}
	pool, err := c.mons.CreatePool(ctx, spec.CreatePool)
	if err != nil {
		return nil, &OpError{Op: "create pool", Pool: name, Err: monError(err)}
	}
	p := &Pool{client: c, id: pool.ID, name: name}
	c.collector.watch(p, c.striping.sweepEvery)
	return p, nil
}

// RemovePool removes a pool and all its objects, for good.
func (c *Client) RemovePool(ctx context.Context, name string, _ ...AdminOption) error {
	pool, err := c.latestPool(ctx, name)
	if err == nil {
		err = c.mons.RemovePool(ctx, pool.ID)
	}
	if err != nil {
		return &OpError{Op: "remove pool", Pool: name, Err: monError(err)}
	}
	return nil
}

// Status returns the monitors' view of the cluster.
func (c *Client) Status(ctx context.Context, _ ...AdminOption) (*rados.Status, error) {
	status, err := c.mons.Status(ctx)
	if err != nil {
		return nil, adminError(err, "status")
	}
	return status, nil
}

// A WaitOption changes what WaitSettled does.
type WaitOption func(*waitSettings)

type waitSettings struct{ onStatus func(*rados.Status) }

// OnStatus has WaitSettled call f with each status that it gets.
func OnStatus(f func(*rados.Status)) WaitOption { return func(s *waitSettings) { s.onStatus = f } }

// WaitSettled waits until every daemon that is in is up, and every placement
// group serves with its copies where they belong. If ctx ends first, the error
// says what was still pending.
func (c *Client) WaitSettled(ctx context.Context, opts ...WaitOption) error {
	var s waitSettings
	for _, opt := range opts {
		opt(&s)
	}
	pending, start := "", time.Now()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		waited := time.Since(start)
		status, err := c.Status(ctx)
		if err == nil {
			if s.onStatus != nil {
				s.onStatus(status)
			}
			if status.Settled && status.CountAge <= waited {
				return nil
			}
			pending, err = cmp.Or(status.Pending, "the latest writes have yet to be counted"), sleep.For(ctx, pause)
		}
		switch {
		case err != nil && ctx.Err() != nil && pending != "":
			return osdclient.Interruption(ctx, "the cluster to settle: "+pending)
		case err != nil:
			return err
		}
	}
}

// monError puts an error of the monitor client in this package's terms.
func monError(err error) error {
	if errors.Is(err, monclient.ErrClosed) {
		return ErrClosed
	}
	return err
}
