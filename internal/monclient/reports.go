package monclient

import (
	"context"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// Audit returns the audit log, oldest first.
func (c *Client) Audit(ctx context.Context) ([]monproto.AuditEntry, error) {
	return call(ctx, c, monproto.AuditCall, monproto.None{})
}

// Events reads the cluster's log.
func (c *Client) Events(ctx context.Context, req monproto.Events) (monproto.EventsReply, error) {
	return call(ctx, c, monproto.EventsCall, req)
}

// Discovery says where Prometheus finds the daemons.
func (c *Client) Discovery(ctx context.Context) (monproto.Discovery, error) {
	return call(ctx, c, monproto.DiscoveryCall, monproto.None{})
}

// Status returns the leader's view of the cluster.
func (c *Client) Status(ctx context.Context) (*rados.Status, error) {
	status, err := call(ctx, c, monproto.StatusCall, monproto.None{})
	if err != nil {
		return nil, err
	}
	return &status, nil
}

// Usage says how full the pools and OSDs are.
func (c *Client) Usage(ctx context.Context) (rados.Usage, error) {
	return call(ctx, c, monproto.UsageCall, monproto.None{})
}
