package rbd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shoal-storage/shoal/librados"
)

// Rollback returns an image's data and size to those of a snapshot. Later snapshots
// stay. It is refused while the image has a live owner. Once it has begun, readers
// see the snapshot, and if it is interrupted the next owner finishes it. It heeds
// OnProgress.
//
// It frees what it replaces, and then copies the bytes that differ, which the image
// no longer shares with the snapshot afterwards. If the OSDs report too little room
// for that, it fails with librados.ErrNoSpace before it changes anything.
func Rollback(ctx context.Context, p *librados.Pool, name, snap string, opts ...Option) error {
	o := gather(opts)
	return fail("roll back", p, name, untilSettled(func() error {
		s, e, err := lookUp(ctx, p, name, o)
		if err != nil {
			return err
		}
		return briefly(ctx, s, e, o.doing("rollback"), func(img *Image) error { return img.rollback(ctx, snap, o) })
	}))
}

// Rollback is the function of that name, for the owner. Writes wait meanwhile. If
// it fails half-way, the Image ends.
func (img *Image) Rollback(ctx context.Context, snap string, opts ...Option) error {
	return img.fail("roll back", img.rollback(ctx, snap, gather(opts)))
}

func (img *Image) rollback(ctx context.Context, name string, o options) error {
	if err := o.unheeded(); err != nil {
		return err
	}
	return img.inTurn(ctx, func(ctx context.Context) error {
		h := img.view.Load().header
		snap, err := h.named(name)
		switch {
		case h.Removing:
			return errRemoving
		case img.importing:
			return errTentative
		case err != nil:
			return err
		}
		// An image that awaits a rollback has nothing to lose by another.
		if h.Revert == nil {
			r, err := img.reverter(snap)
			if err == nil {
				err = r.checkRoom(ctx, h.snapshots[len(h.snapshots)-1].ID, newProgress(o, snap.Size).alive)
			}
			if err != nil {
				return err
			}
		}
		// This makes any rollback or shrink that was interrupted needless.
		if err := img.revertTo(ctx, snap, o); err != nil {
			return err
		}
		img.trySweep(ctx)
		return nil
	})
}

var errRollbackLeft = errors.New("the rollback is unfinished, and whoever next opens the image for writing goes on with it")

// revert does the rollback that the header asks for, if any.
func (img *Image) revert(ctx context.Context, o options) error {
	if to := img.view.Load().header.Revert; to != nil {
		return img.revertTo(ctx, *to, o)
	}
	return nil
}

func (img *Image) revertTo(ctx context.Context, to snapshot, o options) error {
	return img.drained(ctx, func() error {
		// A hidden snapshot, which has no name, is stray once Revert drops it.
		release := func(h *header) { h.Stray = h.Stray || h.Revert != nil && h.Revert.Name == "" }
		err := img.commit(func(h *header) {
			release(h)
			h.Revert, h.Tentative = &to, false
		})
		if err != nil {
			return err
		}
		img.announce(ctx)
		if err = img.revertObjects(ctx, to, o); err == nil {
			err = img.commit(func(h *header) {
				release(h)
				h.Size, h.Revert, h.Trim = to.Size, nil, false
			})
		}
		if err != nil {
			// No write may reach a head that is half rolled back.
			img.end(fmt.Errorf("%w: %w", errRollbackLeft, img.explain(err)))
			return err
		}
		img.announce(ctx)
		return nil
	})
}

func (img *Image) revertObjects(ctx context.Context, to snapshot, o options) error {
	r, err := img.reverter(to)
	if err != nil {
		return err
	}
	progress := newProgress(o, to.Size)
	freed, err := r.free(ctx, progress.alive)
	if err != nil {
		return err
	}
	var wait time.Duration
	if freed {
		wait = o.patience
	}
	return r.restore(ctx, wait, progress)
}

// tidying is for undoing work whose own context may have ended. The undoing goes
// on for as long as it reports progress to the options.
func (img *Image) tidying(work context.Context) (context.Context, options, context.CancelFunc) {
	patience := time.Minute
	if errors.Is(context.Cause(work), context.DeadlineExceeded) {
		patience = 3 * time.Second // The caller has waited long enough, probably for the cluster.
	}
	ctx, cancel := context.WithCancel(img.life)
	timer := time.AfterFunc(patience, cancel)
	return ctx, gather([]Option{OnProgress(func(_, _ int64) { timer.Reset(patience) })}), func() { timer.Stop(); cancel() }
}

// atomically makes what apply does to the image, by writes, discards and resizes,
// take effect at one moment or not at all. Readers see the image as it was until
// then. Unless endSnap is empty, the same moment adds a snapshot of that name.
func (img *Image) atomically(ctx context.Context, endSnap string, apply func() error) error {
	o := gather(nil)
	var begun, confirmed bool // They belong to whoever has the turn.
	err := img.inTurn(ctx, func(ctx context.Context) error {
		if img.importing {
			return errTentative
		}
		if endSnap != "" {
			if err := checkName("snapshot", endSnap); err != nil {
				return err
			}
			if err := img.view.Load().header.roomFor(endSnap); err != nil {
				return err
			}
		}
		if err := img.recover(ctx, o); err != nil {
			return err
		}
		defer img.announce(ctx)
		return img.cut(ctx, func(before snapshot, stray bool) error {
			err := img.commit(func(h *header) { h.Revert, h.Tentative, h.Stray = &before, true, stray })
			img.importing, begun = err == nil, err == nil
			return err
		})
	})
	if err != nil && ctx.Err() == nil {
		return err
	}
	if err == nil {
		err = apply()
	}
	if err == nil {
		err = img.inTurn(ctx, func(ctx context.Context) error {
			err := img.confirm(ctx, endSnap)
			confirmed = err == nil
			return err
		})
	}
	if err == nil {
		return nil
	}
	ctx, tidy, cancel := img.tidying(ctx)
	defer cancel()
	undo := img.inTurn(ctx, func(ctx context.Context) error {
		if !begun || confirmed {
			return nil
		}
		img.importing = false
		return img.recover(ctx, tidy)
	})
	switch {
	case errors.Is(undo, errRollbackLeft):
		return fmt.Errorf("%w\nThe image reads as before, but %w", err, undo)
	case undo != nil:
		img.end(fmt.Errorf("a change is left for the next owner to undo: %w", undo))
		return fmt.Errorf("%w\nWhoever next opens the image for writing undoes what is unfinished", err)
	case confirmed:
		return nil // ctx ended too late to stop it.
	case begun:
		return fmt.Errorf("%w\nThat was undone: the image's content is as before, but any bytes written back are no longer shared with its snapshots", err)
	}
	return err
}

func (img *Image) confirm(ctx context.Context, endSnap string) (err error) {
	keep := func(h *header) { h.Revert, h.Tentative, h.Stray = nil, false, true }
	if endSnap == "" {
		err = img.commit(keep)
	} else {
		err = img.cut(ctx, func(snap snapshot, _ bool) error {
			snap.Name = endSnap
			return img.record(snap, keep)
		})
	}
	if err != nil {
		return err
	}
	img.importing = false
	img.announce(ctx)
	img.trySweep(ctx)
	return nil
}
