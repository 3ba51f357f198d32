package rbd

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// reverter gives a head's objects the content of a snapshot. The bytes are copied,
// so it frees all that it can before it writes any.
type reverter struct {
	top        *layer // Finds and names the objects.
	head, then store
	to         snapshot
}

func (img *Image) reverter(to snapshot) (r reverter, err error) {
	r = reverter{top: img.view.Load().top, to: to}
	if r.head, err = img.meta.with(librados.InSnapshotSet(img.id)); err == nil {
		r.then, err = r.head.with(librados.AtSnapshot(to.ID))
	}
	return r, err
}

// departure is how an object in the head differs from what it was in a snapshot.
type departure struct {
	changed []librados.Extent
	data    []librados.Extent // The parts of changed that are not holes now.
	added   bool              // The head has the object, and the snapshot does not.
}

func (r reverter) since(ctx context.Context, object int64, snap rados.SnapID) (departure, error) {
	var data []librados.Extent
	var changes librados.Changes
	_, err := r.head.read(ctx, r.top.name(object), librados.ReadExtents(&data, 0, ObjectSize), librados.ReadChanges(&changes, snap, 0, ObjectSize))
	if errors.Is(err, fs.ErrNotExist) {
		return departure{changed: []librados.Extent{{Length: ObjectSize}}}, nil
	}
	return departure{changes.Extents, common(changes.Extents, data), !changes.Existed}, err
}

func common(a, b []librados.Extent) (both []librados.Extent) {
	for _, c := range classify(a, b) {
		if !c.Zero {
			both = append(both, librados.Extent{Offset: c.Offset, Length: c.Length})
		}
	}
	return both
}

func bytesIn(extents []librados.Extent) (n int64) {
	for _, e := range extents {
		n += e.Length
	}
	return n
}

// need is how many bytes have to be written back to an object.
func (r reverter) need(ctx context.Context, object int64) (int64, error) {
	d, err := r.since(ctx, object, r.to.ID)
	if err != nil || d.added || len(d.changed) == 0 {
		return 0, err
	}
	var data []librados.Extent
	_, err = r.then.read(ctx, r.top.name(object), librados.ReadExtents(&data, 0, ObjectSize))
	return bytesIn(common(d.changed, data)), orAbsent(err)
}

// checkRoom refuses a rollback for which some OSD reports too little room, since one
// that has begun cannot be called off. The head shares no data with any snapshot
// that it does not share with the newest.
func (r reverter) checkRoom(ctx context.Context, newest rados.SnapID, alive func()) error {
	type balance struct{ written, freed int64 }
	var mu sync.Mutex
	balances := make(map[rados.OSDID]balance)
	err := each(ctx, r.top.nextOwn, 0, maxObjects, fanOut, func(object int64) error {
		defer alive()
		need, err := r.need(ctx, object)
		if err != nil {
			return err
		}
		own, err := r.since(ctx, object, newest)
		if err != nil {
			return err
		}
		at, err := r.head.pool.Locate(r.top.name(object))
		mu.Lock()
		defer mu.Unlock()
		for _, id := range at.OSDs {
			balances[id] = balance{balances[id].written + need, balances[id].freed + bytesIn(own.data)}
		}
		return err
	})
	if err != nil || !slices.ContainsFunc(slices.Collect(maps.Values(balances)), func(b balance) bool { return b.written > 0 }) {
		return err
	}
	brief, cancel := context.WithTimeout(ctx, monitorTime)
	defer cancel()
	status, err := r.head.client().Status(brief)
	if err != nil {
		return context.Cause(ctx) // A rollback does not depend on the monitors.
	}
	var worst rados.OSDID
	var lack int64
	for _, osd := range status.OSDs {
		// The margin is for the OSD's own records.
		b := balances[osd.ID]
		if n := b.written + min(b.written, ObjectSize) - b.freed - osd.Room; osd.Reporting && osd.Size > 0 && b.written > 0 && n > lack {
			worst, lack = osd.ID, n
		}
	}
	if lack > 0 {
		return errorf(librados.ErrNoSpace, "no space to write the snapshot's data back: osd.%d needs about %s more; nothing was changed", worst, units.Format(lack))
	}
	return nil
}

// free drops from the head all that the snapshot does not share, which works on a
// full cluster. An object that the snapshot has stays, so no parent shows through it.
func (r reverter) free(ctx context.Context, alive func()) (bool, error) {
	const zeroesAtOnce = 1024
	var freed atomic.Bool
	err := each(ctx, r.top.nextOwn, 0, maxObjects, fanOut, func(object int64) error {
		defer alive()
		d, err := r.since(ctx, object, r.to.ID)
		if err != nil {
			return err
		}
		if len(d.data) > 0 {
			freed.Store(true)
		}
		if d.added {
			return r.head.remove(ctx, r.top.name(object))
		}
		for extents := range slices.Chunk(d.data, zeroesAtOnce) {
			steps := []librados.WriteOption{librados.IfExists(), librados.UseReserve()}
			for _, e := range extents {
				steps = append(steps, librados.Zero(e.Offset, e.Length))
			}
			if err := r.head.insist(ctx, r.top.name(object), steps...); err != nil {
				return err
			}
		}
		return nil
	})
	return freed.Load(), err
}

// restore writes the snapshot's bytes back. Freed space takes a moment to return, so
// it gives up only once nothing has fitted for some time. Then it measures the rest.
func (r reverter) restore(ctx context.Context, wait time.Duration, progress *progress) error {
	var full atomic.Bool
	var missing, fitted atomic.Int64 // The second is a time since start.
	start := time.Now()
	err := each(ctx, r.top.nextOwn, 0, maxObjects, dataFanOut, func(object int64) error {
		for !full.Load() {
			r.head.trace.step(true)
			if err := r.head.pool.Rollback(ctx, r.top.name(object), r.to.ID, librados.UseReserve()); !errors.Is(err, librados.ErrNoSpace) {
				fitted.Store(int64(time.Since(start)))
				progress.pass(object)
				return err
			}
			if progress.alive(); time.Since(start)-time.Duration(fitted.Load()) >= wait {
				full.Store(true)
			} else if err := sleep.ForCause(ctx, 2*askEvery); err != nil {
				return err
			}
		}
		defer progress.alive()
		need, err := r.need(ctx, object)
		missing.Add(need)
		return err
	})
	if err == nil && full.Load() {
		return errorf(librados.ErrNoSpace, "no space left in the cluster; free room for about %s of data", units.Format(missing.Load()+ObjectSize))
	}
	return progress.finish(err)
}
