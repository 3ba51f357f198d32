package store

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/shoal-storage/shoal/internal/sleep"
)

const (
	// indexReserve is left free on the index's file system, for compactions and deletes.
	indexReserve = 128 << 20
	// The ballast is a file that is given up when others fill that file system,
	// so that the index can still be opened and flushed.
	ballastName = "ballast"
	ballastSize = 32 << 20
	// indexGrowth is how many bytes one new byte may take before it is compacted.
	indexGrowth = 2
)

// indexRoom follows the free space of the index's file system.
type indexRoom struct {
	files vfs.FS
	dir   string
	free  atomic.Int64
	mu    sync.Mutex // Orders measurements.
}

func (r *indexRoom) left(c claim) int64 {
	return r.free.Load() - [...]int64{claimRoom: indexReserve, claimReserve: indexReserve / 3, claimAll: 0}[c]
}

// charge accounts for new rows until the next measurement.
func (r *indexRoom) charge(bytes int64) { r.free.Add(-indexGrowth * bytes) }

func (r *indexRoom) measure() {
	r.mu.Lock()
	defer r.mu.Unlock()
	usage, err := r.files.GetDiskUsage(r.dir)
	if err != nil || usage.TotalBytes == 0 {
		// Not every file system can say. If it does fill up, the index fails the store.
		r.free.Store(math.MaxInt64 / 2)
		return
	}
	free := int64(min(usage.AvailBytes, math.MaxInt64/2))
	path := r.files.PathJoin(r.dir, ballastName)
	_, err = r.files.Stat(path)
	switch present := err == nil; {
	case present && free < ballastSize && r.files.Remove(path) == nil:
		free += ballastSize
	case !present && free > indexReserve+2*ballastSize && r.createBallast(path) == nil:
		free -= ballastSize
	}
	r.free.Store(free)
}

func (r *indexRoom) createBallast(path string) error {
	f, err := r.files.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(f.Preallocate(0, ballastSize), f.Close())
}

const watchEvery = 500 * time.Millisecond

// watchLoop does for an idle store what changes do for a busy one.
func (s *Store) watchLoop() {
	tick := time.NewTicker(watchEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-s.choresCtx.Done():
			return
		}
		s.room.measure()
		if s.Err() == nil && s.cutDue() {
			s.cutIf(s.cutDue)
		}
	}
}

// shrinkBelow is the index's room below which deletions are compacted at once.
const shrinkBelow = 16 << 20

// shrinkLoop turns removals into room on a full index file system. It rests for
// longer than it works, as one round may rewrite the whole index.
func (s *Store) shrinkLoop() {
	owed := true // The previous run may have left deletions.
	for pause := watchEvery; ; {
		if !sleep.Whole(s.choresCtx, pause) {
			return
		}
		pause = watchEvery
		if owed = s.index.TakeDeleted() || owed; !owed || s.room.left(claimRoom) >= shrinkBelow {
			continue
		}
		began := time.Now()
		if s.checkpointNow() != nil {
			return
		}
		owed = !s.index.Shrink(s.choresCtx)
		pause += 2 * time.Since(began)
	}
}
