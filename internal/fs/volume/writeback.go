package volume

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/sleep"
)

const (
	// commitInterval is about how long a write that nobody syncs stays unsaved.
	commitInterval = 2 * time.Second
	tendInterval   = 250 * time.Millisecond
)

func (v *Volume) activeFiles() []*file {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Collect(maps.Keys(v.active))
}

// writeBack has a goroutine tend each file that has work to finish.
func (v *Volume) writeBack() {
	tick := time.NewTicker(tendInterval)
	defer tick.Stop()
	for {
		select {
		case <-v.life.Done():
			return
		case <-tick.C:
		case <-v.pressure:
		}
		v.mu.Lock()
		for f := range v.active {
			if !f.tended {
				f.tended = true
				closed := f.writers == 0
				v.workers.Go(func() { f.tend(closed) })
			}
		}
		v.mu.Unlock()
	}
}

func (f *file) tend(closed bool) {
	v := f.v
	var err error
	if closed {
		err = f.do(v.life, false, f.settle)
	} else {
		err = f.saveOld(v.life)
	}
	if err != nil && v.life.Err() == nil {
		if _, logged := errors.AsType[*lostWrite](err); !logged {
			v.opts.Logger.Warn("could not tidy up a file; will try again", "inode", uint64(f.node.ino), "err", err)
		}
		_ = sleep.For(v.life, commitInterval)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	f.tended = false
}

// saveOld commits what has waited long enough. It gives up its turn while the data is on
// its way, so that a stream of writes never runs dry.
func (f *file) saveOld(ctx context.Context) error {
	if err := enter(ctx, f.turn); err != nil {
		return err
	}
	err := f.check()
	due := f.grown != nil && time.Since(f.grownSince) >= commitInterval
	if due || f.grown == nil || f.v.starved.Load() > 0 {
		f.pushAll()
	}
	if !due {
		f.leave()
		return err
	}
	g, era, commits, flights := f.grown, f.era, f.commits, slices.Clone(f.flights)
	f.grownSince = time.Now()
	f.leave()
	for _, fl := range flights {
		if err := await(ctx, fl.done); err != nil {
			return err
		}
	}
	return f.do(ctx, false, func() error {
		if err := f.reap(); err != nil || era != f.era || commits != f.commits {
			return err
		}
		return f.commit(g, false, nil)
	})
}
