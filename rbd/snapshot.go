package rbd

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// CreateSnapshot records an image as it is. It has every write that was acknowledged
// before the call, and no part of a write without the rest. It needs the monitors.
func CreateSnapshot(ctx context.Context, p *librados.Pool, name, snap string, opts ...Option) error {
	return fail("snapshot", p, name, submit(ctx, p, name, request{Op: opSnapshot, Name: snap}, gather(opts)))
}

// CreateSnapshot is the function of that name, for the owner.
func (img *Image) CreateSnapshot(ctx context.Context, snap string, opts ...Option) error {
	return img.fail("snapshot", img.perform(ctx, request{Op: opSnapshot, Name: snap}, gather(opts)))
}

// RemoveSnapshot removes a snapshot, unless it has clones. The cluster frees its
// space in the background.
func RemoveSnapshot(ctx context.Context, p *librados.Pool, name, snap string, opts ...Option) error {
	return fail("remove a snapshot of", p, name, submit(ctx, p, name, request{Op: opRemoveSnapshot, Name: snap}, gather(opts)))
}

// RemoveSnapshot is the function of that name, for the owner.
func (img *Image) RemoveSnapshot(ctx context.Context, snap string, opts ...Option) error {
	found, err := img.view.Load().header.named(snap)
	if err == nil {
		err = img.perform(ctx, request{Op: opRemoveSnapshot, Snap: found.ID}, gather(opts))
	}
	return img.fail("remove a snapshot of", err)
}

func (h *header) roomFor(name string) error {
	if _, err := h.named(name); err == nil {
		return errorf(fs.ErrExist, "snapshot %s exists", printable(name))
	}
	if len(h.snapshots) >= maxSnapshots {
		return errorf(librados.ErrTooLarge, "the image has %d snapshots, which is the limit; remove one first", maxSnapshots)
	}
	return nil
}

func (img *Image) createSnapshot(ctx context.Context, r request) error {
	h := img.view.Load().header
	if made, err := h.named(r.Name); err == nil && r.ID != "" && made.Request == r.ID {
		return nil
	}
	if err := h.roomFor(r.Name); err != nil {
		return err
	}
	return img.cut(ctx, func(snap snapshot, stray bool) error {
		snap.Name, snap.Request = r.Name, r.ID
		return img.record(snap, func(h *header) { h.Stray = stray })
	})
}

// record commits a new snapshot along with another change.
func (img *Image) record(snap snapshot, change func(*header)) error {
	return img.commit(func(h *header) {
		h.snapshots = append(slices.Clip(h.snapshots), snap)
		change(h)
	}, librados.SetOmap(snapshotKey(snap.ID), encode(snap)))
}

// cut takes a snapshot of the set, between writes, and has keep put it on record.
// Until then the header says Stray. keep is told whether it must go on saying so.
func (img *Image) cut(ctx context.Context, keep func(snap snapshot, stray bool) error) error {
	stray := img.view.Load().header.Stray
	for {
		// Writes are held only for monitors that have just answered, and not for long.
		img.meta.trace.step(false)
		if _, err := img.meta.client().Pools(ctx); err != nil {
			return err
		}
		if err := img.commit(func(h *header) { h.Stray = true }); err != nil {
			return err
		}
		top, late := img.view.Load().top, false
		var made librados.Snapshot
		err := img.drained(ctx, func() (err error) {
			ctx, cancel := context.WithTimeout(ctx, monitorTime)
			defer cancel()
			img.meta.trace.step(true)
			made, err = top.data.pool.CreateSnapshot(ctx, "", librados.OwnWritesOnly())
			late = ctx.Err() != nil
			return err
		})
		if err == nil {
			if err := keep(snapshot{ID: made.ID, Size: top.size, Created: time.Now().UnixNano()}, stray); err != nil {
				return err
			}
			if stray {
				img.trySweep(ctx)
			}
			return nil
		}
		if !late || ctx.Err() != nil {
			return err
		}
		stray = true
	}
}

// doomed returns the id of a snapshot to remove. It is zero if that has left the
// header, and an interrupted removal may have more to do.
func (s store) doomed(ctx context.Context, e entry, name string) (rados.SnapID, error) {
	h, err := s.liveHeader(ctx, e.ID)
	if err != nil {
		return 0, err
	}
	snap, err := h.named(name)
	if h.Stray {
		return snap.ID, nil
	}
	return snap.ID, err
}

func (img *Image) removeSnapshot(ctx context.Context, r request) error {
	h := img.view.Load().header
	if h.Revert != nil && h.Revert.ID == r.Snap {
		return errorf(fs.ErrInvalid, "a rollback to that snapshot was interrupted; repeat it first")
	}
	if _, ok := h.numbered(r.Snap); ok {
		err := img.commitChildless(ctx, childrenOf(r.Snap), func(h *header) {
			h.snapshots = slices.DeleteFunc(slices.Clone(h.snapshots), func(s snapshot) bool { return s.ID == r.Snap })
			h.Stray = true
		}, librados.RemoveOmap(snapshotKey(r.Snap)))
		if err != nil {
			return err
		}
		img.announce(ctx)
	}
	if err := img.sweep(ctx); err != nil || r.Snap != 0 {
		return err
	}
	return errorf(ErrNoSnapshot, "no such snapshot: %s", printable(r.Name))
}

// trySweep is sweep for callers whose own work is done. What it leaves stays on record.
func (img *Image) trySweep(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, monitorTime)
	defer cancel()
	_ = img.sweep(ctx)
}

// sweep removes the snapshots of the set that the header does not name.
func (img *Image) sweep(ctx context.Context) error {
	v := img.view.Load()
	if !v.header.Stray {
		return nil
	}
	set, err := img.meta.with(librados.InSnapshotSet(img.id))
	if err != nil {
		return err
	}
	set.trace.step(false)
	all, err := set.pool.Snapshots(ctx)
	if err != nil {
		return err
	}
	// A later owner's snapshots would look stray. None is in the list if there is
	// still no later owner now.
	if _, err := img.meta.read(ctx, headerName(img.id), librados.IfXattr(ownerAttr, img.self)); err != nil {
		if errors.Is(err, librados.ErrGuard) {
			img.end(ErrNotOwner)
		}
		return img.explain(err)
	}
	wanted := map[rados.SnapID]bool{v.header.head().ID: true}
	for _, snap := range v.header.snapshots {
		wanted[snap.ID] = true
	}
	for _, snap := range all {
		if !wanted[snap.ID] {
			set.trace.step(true)
			if err := set.pool.RemoveSnapshot(ctx, snap.ID); err != nil && !errors.Is(err, ErrNoSnapshot) {
				return err
			}
		}
	}
	return img.commit(func(h *header) { h.Stray = false })
}
