package monclient

import (
	"context"
	"slices"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// Records returns the records of any number of PGs. One that does not exist, or
// has never served, has the zero Record.
func (c *Client) Records(ctx context.Context, req monproto.Records) (all monproto.RecordsReply, err error) {
	for batch := range slices.Chunk(req.PGs, monproto.MaxBatch) {
		rep, err := call(ctx, c, monproto.RecordsCall, monproto.Records{PGs: batch})
		if err == nil {
			err = checkCount(len(rep.Records), len(batch))
		}
		if err != nil {
			return monproto.RecordsReply{}, err
		}
		all.Records = append(all.Records, rep.Records...)
	}
	return all, nil
}

// Rebuild returns nil once the caller may wipe its store, and Map says so. A
// refusal says what it waits for, and matches rados.Guard.
func (c *Client) Rebuild(ctx context.Context, req monproto.Rebuild) error {
	_, err := change(ctx, c, monproto.RebuildCall, req)
	return err
}

// SetSetting changes a setting, and returns once Map shows that.
func (c *Client) SetSetting(ctx context.Context, req monproto.SetSetting) error {
	_, err := change(ctx, c, monproto.SetSettingCall, req)
	return err
}

// StartScrub begins a round of a pool's scrub, and returns its number.
func (c *Client) StartScrub(ctx context.Context, pool rados.PoolID) (uint64, error) {
	rep, err := call(ctx, c, monproto.StartScrubCall, monproto.StartScrub{Request: rados.NewUUID(), Pool: pool})
	return rep.Pool.ScrubRound, err
}

// ScrubProgress says how far a round of scrub has come.
func (c *Client) ScrubProgress(ctx context.Context, req monproto.ScrubProgress) (rados.ScrubReport, error) {
	return call(ctx, c, monproto.ScrubProgressCall, req)
}

// PGs returns the status of count PGs of a pool from an index on, or of as many as it has.
func (c *Client) PGs(ctx context.Context, pool rados.PoolID, from, count int) (all []rados.PGStatus, err error) {
	for len(all) < count {
		req := monproto.ListPGs{Pool: pool, From: from + len(all), Count: min(count-len(all), monproto.MaxBatch)}
		rep, err := call(ctx, c, monproto.ListPGsCall, req)
		if err != nil {
			return nil, err
		}
		if len(rep.PGs) == 0 {
			break
		}
		all = append(all, rep.PGs...)
	}
	return all, nil
}

// PreviewLost says what MarkLost would cost.
func (c *Client) PreviewLost(ctx context.Context, id rados.OSDID) (rados.Loss, error) {
	return call(ctx, c, monproto.PreviewLostCall, monproto.PreviewLost{OSD: id})
}

// MarkLost gives up an OSD's copies, and returns once Map shows it as out.
func (c *Client) MarkLost(ctx context.Context, req monproto.MarkLost) error {
	_, err := change(ctx, c, monproto.MarkLostCall, req)
	return err
}
