package mon

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/dgraph-io/badger/v4"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/conf"
)

// mergingFile has all keys and values while the tables are merged. If Badger cannot write a
// merged table, it drops the error and deletes the old tables all the same.
//
// Invariant: nothing else is written while the file exists, so it is always the latest state.
const mergingFile = "MERGING"

// urgentTables is how many flushed tables are merged even without room, since a stall comes next.
const urgentTables = 12

// merge keeps the tables few, since writes stall at the fifteenth. It takes the place of Badger's
// own compactors, which could not be guarded so, and would poll 40 times a second.
func (d *disk) merge() error {
	tables, fresh := len(d.db.Tables()), d.db.Levels()[0].NumTables
	if fresh == 0 || fresh == tables && fresh <= freshTables { // Flatten would leave them.
		return nil
	}
	before, err := d.dump()
	if err != nil {
		return err
	}
	// A large state needs more than minFree: for the copy, for new tables that may still have
	// the previous snapshot, and for a flush. The next memtable brings another try.
	if free, err := d.measure(d.dir); err == nil && free < uint64(3*len(before)+memtableBytes) && fresh < urgentTables {
		return nil
	}
	if err := conf.WriteFile(filepath.Join(d.dir, mergingFile), before); err != nil {
		return err
	}
	// Badger finding nothing to merge just now is no failure.
	if err := d.db.Flatten(1); err != nil && !strings.Contains(err.Error(), "Unable to fill tables") {
		return d.dog.fail("its tables could not be merged: " + err.Error())
	}
	if after, err := d.dump(); err != nil || !bytes.Equal(before, after) {
		return d.dog.fail("its tables could not be merged, since a new one could not be written")
	}
	return d.endMerge()
}

func (d *disk) endMerge() error {
	if err := os.Remove(filepath.Join(d.dir, mergingFile)); err != nil {
		return err
	}
	return conf.SyncDir(d.dir)
}

func (d *disk) dump() (b []byte, err error) {
	err = d.db.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{})
		defer it.Close()
		for it.Rewind(); it.Valid(); it.Next() {
			b = codec.Bytes(b, it.Item().Key())
			if err := it.Item().Value(func(value []byte) error { b = codec.Bytes(b, value); return nil }); err != nil {
				return err
			}
		}
		return nil
	})
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli)), err
}

// undoMerge puts back what a merge that did not end has lost. Writing the rest too would
// take more room, and leave more tables, with each start that a full disk cuts short.
func (d *disk) undoMerge() error {
	path := filepath.Join(d.dir, mergingFile)
	b, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	end := len(b) - crc32.Size
	if end < 0 || crc32.Checksum(b[:end], castagnoli) != binary.BigEndian.Uint32(b[end:]) {
		return badFile{path, "fails its checksum"}
	}
	batch := d.db.NewWriteBatch()
	defer batch.Cancel()
	for r := codec.NewReader(b[:end]); r.Len() > 0; {
		key, value := r.View(valueThreshold), r.View(valueThreshold)
		if kept, err := d.get(key); err == nil && bytes.Equal(kept, value) {
			continue
		}
		if err := batch.Set(key, value); err != nil {
			return err
		}
	}
	if err := errors.Join(batch.Flush(), conf.SyncDir(d.dir)); err != nil {
		return err
	}
	return d.endMerge()
}
