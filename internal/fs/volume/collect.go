package volume

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/librados"
)

const (
	collectInterval = 5 * time.Second
	collectDelay    = 100 * time.Millisecond // Lets removals share their ops.
)

func (v *Volume) kickCollector() { signal(v.collectSoon) }

func (v *Volume) collectOften() {
	tick := time.NewTicker(collectInterval)
	defer tick.Stop()
	for all := true; ; {
		collect := v.collectOrphans
		if all {
			collect = v.Collect
		}
		if err := collect(v.life); err != nil && v.life.Err() == nil {
			v.opts.Logger.Warn("could not free the space of removed files; will try again", "err", err)
		}
		select {
		case <-v.life.Done():
			return
		case <-tick.C:
			all = true
		case <-v.collectSoon:
			all = false
			_ = sleep.For(v.life, collectDelay)
		}
	}
}

// Collect frees the removed files that no mount has open, and what dead mounts wrote past
// the ends of files. A mount that may write does this by itself.
func (v *Volume) Collect(ctx context.Context) error {
	if err := v.writable(); err != nil {
		return err
	}
	err := v.collectOrphans(ctx)
	abandoned, failed := v.store.Abandoned(ctx)
	for _, ino := range abandoned {
		f := v.fileOf(v.hold(ino))
		err = errors.Join(err, f.do(ctx, true, f.settle))
		v.Forget(ino, 1)
	}
	return errors.Join(err, failed)
}

func (v *Volume) collectOrphans(ctx context.Context) error {
	if err := enter(ctx, v.collecting); err != nil {
		return err
	}
	defer func() { <-v.collecting }()
	for after := meta.Ino(0); ; {
		orphans, err := v.store.Orphans(ctx, after)
		if err != nil {
			return err
		}
		last := len(orphans) < meta.OrphanBatch
		if !last {
			after = orphans[len(orphans)-1].Ino
		}
		if orphans, err = v.unheld(ctx, orphans); err == nil && len(orphans) > 0 {
			err = v.store.Discard(ctx, orphans)
		}
		freed, failed := v.store.FreeGarbage(ctx)
		if freed > 0 {
			v.mu.Lock()
			v.lastFree = time.Now()
			v.mu.Unlock()
		}
		if err = errors.Join(err, failed); err != nil || last {
			return err
		}
	}
}

// unheld keeps the orphans that every mount lets go. One that joins after they lost their
// names cannot find them, and one that is silent keeps them all until it is evicted.
func (v *Volume) unheld(ctx context.Context, orphans []meta.Orphan) ([]meta.Orphan, error) {
	if orphans = slices.DeleteFunc(orphans, func(o meta.Orphan) bool { return v.holds(o.Ino) }); len(orphans) == 0 {
		return nil, nil
	}
	mounts, err := v.store.Mounts(ctx)
	for _, m := range mounts {
		if m.ID == v.store.Self().ID || len(orphans) == 0 {
			continue
		}
		answer, err := v.store.Ask(ctx, m.ID, heldOf(orphans))
		if len(answer) != len(orphans) {
			return nil, err
		}
		var free []meta.Orphan
		for i, o := range orphans {
			if answer[i] == 0 {
				free = append(free, o)
			}
		}
		orphans = free
	}
	return orphans, err
}

// makingRoom repeats a write that found the pool full just after a removal.
func (v *Volume) makingRoom(ctx context.Context, write func() error) error {
	err := write()
	if !errors.Is(err, librados.ErrNoSpace) {
		return err
	}
	_ = v.collectOrphans(ctx) // The write's own error is the one to report.
	v.mu.Lock()
	deadline := v.lastFree.Add(3 * time.Second) // Quotas follow the OSDs' reports.
	v.mu.Unlock()
	for pause := 20 * time.Millisecond; time.Now().Before(deadline) && errors.Is(err, librados.ErrNoSpace); pause = min(2*pause, 500*time.Millisecond) {
		if err := sleep.For(ctx, pause); err != nil {
			return err
		}
		err = write()
	}
	return err
}
