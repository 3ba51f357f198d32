package index

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

// TakeDeleted reports whether a View has deleted rows since the last call.
func (d *DB) TakeDeleted() bool { return d.deleted.Swap(false) }

// Shrink gives the space of committed deletions back to the file system, and
// reports whether it finished. Pebble by itself waits for more writes, which a
// full file system does not take. Fail hears of errors.
func (d *DB) Shrink(ctx context.Context) bool {
	err := d.unlessWedged(func() error {
		var putOff error
		err := d.use(func(db *pebble.DB) error {
			// In parts, each frees its old files before the next needs room.
			err := db.Compact(ctx, []byte{0}, []byte{0xff}, true)
			if errors.Is(err, errStarved) || ctx.Err() != nil {
				putOff, err = err, nil
			}
			return err
		})
		return errors.Join(err, putOff)
	})
	return err == nil
}
