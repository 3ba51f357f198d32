package index

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
)

// Rows is a View, or what Read shows. During a Scan, yield may read them again.
type Rows interface {
	Get(key []byte) []byte
	Scan(lo, hi []byte, yield func(key, value []byte) bool)
}

// Each visits the rows whose keys start with the byte first, until visit fails.
// The slices are valid only during the call.
func Each(rows Rows, first byte, visit func(key, value []byte) error) (err error) {
	rows.Scan([]byte{first}, []byte{first + 1}, func(key, value []byte) bool {
		err = visit(key, value)
		return err == nil
	})
	return err
}

// snapshot is the committed rows of one moment, which are one whole checkpoint.
// It clones an iterator, since Pebble's own snapshots need a lock that a fatal
// error leaves taken.
type snapshot struct {
	from *pebble.Iterator
	err  error
}

// Read calls read with the committed rows of one moment. An error in reading the
// index takes the place of read's own.
func (d *DB) Read(read func(Rows) error) error {
	var result error
	err := d.use(func(db *pebble.DB) error {
		it, err := db.NewIter(nil)
		if err != nil {
			return err
		}
		s := &snapshot{from: it}
		result = read(s)
		return errors.Join(s.err, s.from.Close())
	})
	if err != nil {
		return classify(err)
	}
	return result
}

func (s *snapshot) Scan(lo, hi []byte, yield func(key, value []byte) bool) {
	if s.err != nil {
		return
	}
	it, err := s.from.Clone(pebble.CloneOptions{IterOptions: &pebble.IterOptions{LowerBound: lo, UpperBound: hi}})
	if err != nil {
		s.err = err
		return
	}
	for ok := it.First(); ok && s.err == nil; ok = it.Next() {
		if value, err := it.ValueAndErr(); err != nil || !yield(it.Key(), value) {
			break
		}
	}
	if err := it.Close(); s.err == nil {
		s.err = err
	}
}

func (s *snapshot) Get(key []byte) (value []byte) {
	s.Scan(key, append(slices.Clone(key), 0), func(_, v []byte) bool {
		value = append([]byte{}, v...)
		return false
	})
	return value
}

// Verify checks every block of the files of a read-only index, also the filters
// and others that no scan reads.
func (d *DB) Verify(ctx context.Context) error {
	var levels [][]pebble.SSTableInfo
	err := d.use(func(db *pebble.DB) (err error) {
		levels, err = db.SSTables()
		return err
	})
	if err != nil {
		return classify(err)
	}
	for _, level := range levels {
		for i := range level {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			path := d.files.PathJoin(d.opts.Dir, level[i].BackingSSTNum.String()+".sst")
			if err := d.verifyTable(ctx, path); err != nil {
				return fmt.Errorf("%s: %w", path, classifyOpen(err))
			}
		}
	}
	return nil
}

func (d *DB) verifyTable(ctx context.Context, path string) error {
	f, err := d.files.Open(path)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(f)
	if err != nil {
		return errors.Join(err, f.Close())
	}
	options := d.pebbleOptions()
	options.EnsureDefaults()
	r, err := sstable.NewReader(ctx, readable, options.MakeReaderOptions())
	if err != nil {
		return errors.Join(err, readable.Close())
	}
	return errors.Join(r.ValidateBlockChecksums(), r.Close())
}
