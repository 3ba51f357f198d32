package index

import (
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Stats says how Pebble is keeping up.
type Stats struct {
	Stalls      int64         // Checkpoints that have waited for compactions.
	Stalled     time.Duration // Their waits, summed.
	Sublevels   int           // Of level 0. Past maxSublevels, checkpoints wait.
	Compactions int64
	Debt        int64 // Bytes that compactions have yet to rewrite.
	Bytes       int64 // Of its files.
}

// Stats fails only once the index is closed, or Pebble has hit a fatal error.
func (d *DB) Stats() (Stats, error) {
	stats := make(chan Stats, 1)
	err := d.unlessWedged(func() error {
		return d.use(func(db *pebble.DB) error {
			m := db.Metrics()
			stats <- Stats{
				Stalls: d.stalls.Load(), Stalled: time.Duration(d.stalled.Load()), Sublevels: int(m.Levels[0].Sublevels),
				Compactions: m.Compact.Count, Debt: int64(m.Compact.EstimatedDebt), Bytes: int64(m.DiskSpaceUsage()),
			}
			return nil
		})
	})
	if err != nil {
		return Stats{}, err
	}
	return <-stats, nil
}
