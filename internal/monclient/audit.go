package monclient

import (
	"context"

	"github.com/shoal-storage/shoal/internal/monproto"
)

// Audit returns the audit log, oldest first.
func (c *Client) Audit(ctx context.Context) ([]monproto.AuditEntry, error) {
	return call(ctx, c, monproto.AuditCall, monproto.None{})
}
