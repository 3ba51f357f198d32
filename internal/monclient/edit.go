package monclient

import (
	"context"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// Edit changes the topology or its OSDs, and returns once Map shows that. It fills in req.Request.
func (c *Client) Edit(ctx context.Context, req monproto.Edit) (*rados.Change, error) {
	req.Request = rados.NewUUID()
	return previewed(ctx, c, monproto.EditCall, req)
}

// OKToStop asks whether every PG would go on serving without some OSDs.
func (c *Client) OKToStop(ctx context.Context, ids []rados.OSDID) (rados.Safety, error) {
	return call(ctx, c, monproto.OKToStopCall, monproto.OSDs{IDs: ids})
}

// SafeToDestroy asks whether the disks of some OSDs can be wiped.
func (c *Client) SafeToDestroy(ctx context.Context, ids []rados.OSDID) (rados.Safety, error) {
	return call(ctx, c, monproto.SafeToDestroyCall, monproto.OSDs{IDs: ids})
}

// PreviewSetting asks what a change of a setting would move.
func (c *Client) PreviewSetting(ctx context.Context, req monproto.SetSetting) (rados.Change, error) {
	return call(ctx, c, monproto.PreviewSettingCall, req)
}
