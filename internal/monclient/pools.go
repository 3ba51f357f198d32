package monclient

import (
	"context"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// previewed makes a call that answers with a Change, and waits for Map to show its effect.
func previewed[Req any](ctx context.Context, c *Client, method wire.Method[Req, rados.Change], req Req) (*rados.Change, error) {
	rep, err := call(ctx, c, method, req)
	if err == nil {
		err = c.WaitEpoch(ctx, rep.Epoch)
	}
	if err != nil {
		return nil, err
	}
	return &rep, nil
}

// SetPool changes a pool, and returns once Map shows that. It fills in req.Request.
func (c *Client) SetPool(ctx context.Context, req monproto.SetPool) (*rados.Change, error) {
	req.Request = rados.NewUUID()
	return previewed(ctx, c, monproto.SetPoolCall, req)
}
