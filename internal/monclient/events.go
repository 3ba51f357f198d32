package monclient

import (
	"context"

	"github.com/shoal-storage/shoal/internal/monproto"
)

// Events reads the cluster's log.
func (c *Client) Events(ctx context.Context, req monproto.Events) (monproto.EventsReply, error) {
	return call(ctx, c, monproto.EventsCall, req)
}
