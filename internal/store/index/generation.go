package index

import (
	"bytes"
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Generation is the changes between two checkpoints.
type Generation struct {
	bytes atomic.Int64

	mu     sync.Mutex
	layers []*layer

	rows []row
}

// DirtyBytes is about the memory that the open Generation takes.
func (d *DB) DirtyBytes() int64 { return d.open.Load().bytes.Load() }

// Cut closes the open Generation and returns it. No View may be changing.
func (d *DB) Cut() *Generation { return d.open.Swap(&Generation{}) }

// Put adds a row to a closed Generation, or with a nil value deletes one. It
// overrides the Views' changes, and shows only after Commit.
func (g *Generation) Put(key, value []byte) { g.rows = append(g.rows, newRow(key, value)) }

// Commit makes g durable. Generations are committed in the order of their cuts.
func (d *DB) Commit(g *Generation) error {
	err := d.unlessWedged(func() error {
		return d.use(func(db *pebble.DB) error {
			if err := d.pace(db); err != nil {
				return err
			}
			if err := d.known.around(d, func() error { return g.apply(db, &d.known) }); err != nil {
				return err
			}
			flushed, err := db.AsyncFlush()
			if err != nil {
				return err
			}
			select {
			case <-flushed:
			case <-d.failed:
				return d.failure
			}
			for _, l := range g.layers {
				l.changes.Store(nil)
			}
			g.layers, g.rows = nil, nil
			return nil
		})
	})
	if err != nil {
		return classify(err)
	}
	return nil
}

// pace waits for compactions, without which lookups would get ever slower. On a
// full file system that is the lesser evil: it is checkpoints that free space.
func (d *DB) pace(db *pebble.DB) error {
	for first := true; db.Metrics().Levels[0].Sublevels > maxSublevels && !d.files.starved.Load(); first = false {
		if first {
			d.stalls.Add(1)
		}
		start := time.Now()
		select {
		case <-time.After(retryPause):
			d.stalled.Add(int64(time.Since(start)))
		case <-d.failed:
			return d.failure
		}
	}
	return nil
}

func (g *Generation) apply(db *pebble.DB, known *presence) (err error) {
	b := db.NewBatchWithSize(int(g.bytes.Load()))
	defer b.Close()
	put := func(r row) bool {
		if value := r.value(); value == nil {
			err = b.Delete(r.key(), nil)
		} else {
			known.note(r.key())
			err = b.Set(r.key(), value, nil)
		}
		return err == nil
	}
	// Pebble sorts the batch, which is quick if it nearly is sorted.
	all := slices.SortedFunc(slices.Values(g.layers), func(a, b *layer) int {
		return cmp.Or(cmp.Compare(a.depth, b.depth), bytes.Compare(a.changes.Load().last(), b.changes.Load().last()))
	})
	for _, l := range all {
		c := l.changes.Load()
		for _, s := range c.cleared {
			if err := b.DeleteRange(s.lo, s.hi, nil); err != nil {
				return err
			}
		}
		if c.rows.Ascend(put); err != nil {
			return err
		}
	}
	for _, r := range g.rows {
		if !put(r) {
			return err
		}
	}
	return b.Commit(pebble.NoSync)
}
