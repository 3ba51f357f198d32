package monclient

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// call sends req to each leader in turn, until one gives a final answer.
func call[Req, Rep any](ctx context.Context, c *Client, method wire.Method[Req, Rep], req Req) (rep Rep, err error) {
	for delay := minRedial; ; delay = min(2*delay, maxRedial) {
		var r *reign
		if r, err = c.leader(ctx); err != nil {
			return rep, err
		}
		try, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(r.ctx, cancel)
		rep, err = method.Call(try, r.conn, req)
		again := err != nil && (try.Err() != nil || r.conn.Err() != nil || errors.Is(err, rados.Again) || errors.Is(err, rados.NoQuorum))
		if again {
			sleep.Whole(try, delay)
		}
		stop()
		cancel()
		if !again {
			c.heedBan(err)
			return rep, err
		}
	}
}

// change makes a call, and waits for Map to show its effect.
func change[Req any](ctx context.Context, c *Client, method wire.Method[Req, monproto.EpochReply], req Req) (rados.Epoch, error) {
	rep, err := call(ctx, c, method, req)
	if err != nil {
		return 0, err
	}
	return rep.Epoch, c.WaitEpoch(ctx, rep.Epoch)
}

// Refresh returns a map that holds every change committed before the call. It
// needs a quorum.
func (c *Client) Refresh(ctx context.Context) (*clustermap.Map, error) {
	if _, err := c.leader(ctx); err != nil { // A map comes with it, and need not be sent again.
		return nil, err
	}
	u, err := call(ctx, c, monproto.LatestCall, monproto.Latest{Have: c.epoch()})
	if err != nil {
		return nil, err
	}
	if err := c.absorb(&u); err != nil {
		return nil, fmt.Errorf("ask the leading monitor: %w", err)
	}
	return c.Map(), nil
}

// Boot marks the caller, an OSD, up. It returns its UpFrom once Map has that epoch.
func (c *Client) Boot(ctx context.Context, req monproto.Boot) (rados.Epoch, error) {
	upFrom, err := change(ctx, c, monproto.BootCall, req)
	if err == nil {
		c.upFrom.Store(uint64(upFrom))
	}
	return upFrom, err
}

// Down marks an OSD down, and returns once Map shows that boot as over.
func (c *Client) Down(ctx context.Context, req monproto.Down) error {
	_, err := change(ctx, c, monproto.DownCall, req)
	return err
}

// Unreachable has the leader probe an OSD. It does not wait for the outcome.
func (c *Client) Unreachable(ctx context.Context, req monproto.Unreachable) error {
	_, err := call(ctx, c, monproto.UnreachableCall, req)
	return err
}

// Begin asks for ballots, for any number of PGs. Map may not have the reply's epoch yet.
func (c *Client) Begin(ctx context.Context, req monproto.Begin) (all monproto.BeginReply, err error) {
	for batch := range slices.Chunk(req.PGs, monproto.MaxBatch) {
		rep, err := call(ctx, c, monproto.BeginCall, monproto.Begin{PGs: batch})
		if err == nil {
			err = checkCount(len(rep.PGs), len(batch))
		}
		if err != nil {
			return monproto.BeginReply{}, err
		}
		all.Epoch, all.PGs = rep.Epoch, append(all.PGs, rep.PGs...)
	}
	return all, nil
}

// Seal reports any number of PGs that have stopped for a merge.
func (c *Client) Seal(ctx context.Context, req monproto.Seal) error {
	for batch := range slices.Chunk(req.PGs, monproto.MaxBatch) {
		if _, err := call(ctx, c, monproto.SealCall, monproto.Seal{PGs: batch}); err != nil {
			return err
		}
	}
	return nil
}

// Activate replaces the records of any number of PGs.
func (c *Client) Activate(ctx context.Context, req monproto.Activate) (all monproto.ActivateReply, err error) {
	for batch := range slices.Chunk(req.PGs, monproto.MaxBatch) {
		rep, err := call(ctx, c, monproto.ActivateCall, monproto.Activate{PGs: batch})
		if err == nil {
			err = checkCount(len(rep.Codes), len(batch))
		}
		if err != nil {
			return monproto.ActivateReply{}, err
		}
		all.Codes = append(all.Codes, rep.Codes...)
	}
	return all, nil
}

func checkCount(got, want int) error {
	if got != want {
		return fmt.Errorf("the leading monitor answered for %d of %d PGs", got, want)
	}
	return nil
}

// Report sends a report of any number of PGs, or none. It counts only after a Boot.
func (c *Client) Report(ctx context.Context, req monproto.Report) error {
	req.UpFrom = rados.Epoch(c.upFrom.Load())
	for rest := req.PGs; ; {
		n := min(len(rest), monproto.MaxBatch)
		req.PGs, rest = rest[:n], rest[n:]
		if _, err := call(ctx, c, monproto.ReportCall, req); err != nil || len(rest) == 0 {
			return err
		}
	}
}

// CreatePool adds a pool, and returns once Map has it. It fills in req.Request.
func (c *Client) CreatePool(ctx context.Context, req monproto.CreatePool) (clustermap.Pool, error) {
	req.Request = rados.NewUUID()
	rep, err := call(ctx, c, monproto.CreatePoolCall, req)
	if err != nil {
		return clustermap.Pool{}, err
	}
	return rep.Pool, c.WaitEpoch(ctx, rep.Epoch)
}

// RemovePool removes a pool, and returns once Map no longer has it.
func (c *Client) RemovePool(ctx context.Context, pool rados.PoolID) error {
	_, err := change(ctx, c, monproto.RemovePoolCall, monproto.RemovePool{Request: rados.NewUUID(), Pool: pool})
	return err
}

// Fence bars a session in some places, or with none wherever the key may write. It
// returns the epoch from which that holds, once Map has it.
func (c *Client) Fence(ctx context.Context, session rados.SessionID, scope ...namespaces.Place) (rados.Epoch, error) {
	return change(ctx, c, monproto.FenceCall, monproto.Fence{Session: session, Scope: scope})
}

// CreateSnapshot adds a snapshot, and returns once Map has its epoch. It fills in req.Request.
func (c *Client) CreateSnapshot(ctx context.Context, req monproto.CreateSnapshot) (clustermap.Snapshot, error) {
	req.Request = rados.NewUUID()
	rep, err := call(ctx, c, monproto.CreateSnapshotCall, req)
	if err != nil {
		return clustermap.Snapshot{}, err
	}
	return rep.Snapshot, c.WaitEpoch(ctx, rep.Epoch)
}

// RemoveSnapshots removes snapshots, and returns once Map no longer has them. It fills in req.Request.
func (c *Client) RemoveSnapshots(ctx context.Context, req monproto.RemoveSnapshots) error {
	req.Request = rados.NewUUID()
	_, err := change(ctx, c, monproto.RemoveSnapshotsCall, req)
	return err
}
