package librados

import (
	"context"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/poolprop"
	"github.com/shoal-storage/shoal/rados"
)

// A ChangeOption changes what a call that may move data does. Such a call is
// refused if it would leave a pool without places for its copies, with
// fs.ErrInvalid, or overfill an OSD, with ErrNoSpace. It does not wait for the
// data to move: WaitSettled does.
type ChangeOption func(*changeSettings)

type changeSettings struct{ dryRun, newName bool }

// DryRun has a call say what it would move, or why it would be refused, and change nothing.
func DryRun() ChangeOption { return func(s *changeSettings) { s.dryRun = true } }

func changeSettingsOf(opts []ChangeOption) (s changeSettings) {
	for _, opt := range opts {
		opt(&s)
	}
	return s
}

// SetPool changes a property of a pool while it is in use:
//
//	size, min_size   a number of copies; a min_size that is the default follows the size
//	ack              "quorum" or "all"
//	rule             the name of a placement rule
//	pgs              a power of two, which turns the autoscaler off, or "auto"
//	autoscale        "on" or "off"
//	max_bytes        a size such as "10GiB", or "unlimited"
//	max_objects      a number, or "unlimited"
//	max_iops         ops a second, for all clients together, or "unlimited"
//	max_bandwidth    a size that may be read and written each second, or "unlimited"
//
// An erasure-coded pool's min_size counts shards, and its size and ack are fixed.
func (c *Client) SetPool(ctx context.Context, pool, property, value string, opts ...ChangeOption) (*rados.Change, error) {
	req, err := poolprop.Parse(property, value)
	if err != nil {
		return nil, err
	}
	return c.setPool(ctx, "change pool", pool, req, opts)
}

// RenamePool gives a pool another name. Handles that are open go on working. A
// name that is taken gives fs.ErrExist.
func (c *Client) RenamePool(ctx context.Context, pool, name string, opts ...ChangeOption) error {
	_, err := c.setPool(ctx, "rename pool", pool, monproto.SetPool{Name: &name}, opts)
	return err
}

func (c *Client) setPool(ctx context.Context, op, name string, req monproto.SetPool, opts []ChangeOption) (change *rados.Change, err error) {
	pool, err := c.latestPool(ctx, name)
	if err == nil {
		req.Pool, req.DryRun = pool.ID, changeSettingsOf(opts).dryRun
		change, err = c.mons.SetPool(ctx, req)
	}
	if err != nil {
		return nil, &OpError{Op: op, Pool: name, Err: monError(err)}
	}
	return change, nil
}

// Usage says how full the pools and OSDs are, and what each pool can still take.
// It waits for the OSDs' next reports, which come every second.
func (c *Client) Usage(ctx context.Context, _ ...AdminOption) (*rados.Usage, error) {
	usage, err := c.mons.Usage(ctx)
	if err != nil {
		return nil, adminError(err, "read the usage")
	}
	return &usage, nil
}
