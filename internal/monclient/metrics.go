package monclient

import (
	"context"

	"github.com/shoal-storage/shoal/internal/monproto"
)

// Discovery says where Prometheus finds the daemons.
func (c *Client) Discovery(ctx context.Context) (monproto.Discovery, error) {
	return call(ctx, c, monproto.DiscoveryCall, monproto.None{})
}
