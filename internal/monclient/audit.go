package monclient

import (
	"context"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// Audit returns the audit log, oldest first.
func (c *Client) Audit(ctx context.Context) ([]rados.AuditEntry, error) {
	return call(ctx, c, monproto.AuditCall, monproto.None{})
}
