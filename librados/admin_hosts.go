package librados

import (
	"context"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// RemoveMonitor removes a monitor for good, dead or alive. If the others would
// have no quorum, the error matches ErrGuard. One that was removed before is no error.
func (c *Client) RemoveMonitor(ctx context.Context, id rados.MonID, opts ...ChangeOption) error {
	err := c.mons.RemoveMon(ctx, monproto.RemoveMon{ID: id, DryRun: changeSettingsOf(opts).dryRun})
	return adminError(err, "remove mon.%d", id)
}

// RemoveHost removes a host's monitor, OSDs, key and bucket, and needs no word
// from it. If it may hold the only copy of a write, or runs OSDs that are not
// drained, the error matches ErrGuard. Repeating it is harmless.
func (c *Client) RemoveHost(ctx context.Context, host string, opts ...ChangeOption) (*rados.HostRemoval, error) {
	removal, err := c.mons.RemoveHost(ctx, monproto.RemoveHost{Host: host, DryRun: changeSettingsOf(opts).dryRun})
	if err != nil {
		return nil, adminError(err, "remove host %.255q", host)
	}
	return &removal, nil
}
