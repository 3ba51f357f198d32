package mon

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

const (
	// A transaction is closed once it passes txnBytes or txnKeys. With one more
	// value of up to maxValue it still fits Badger's limit of 15% of a memtable.
	memtableBytes = 8 << 20
	txnBytes      = 384 << 10
	txnKeys       = 2048
	maxValue      = 512 << 10

	// minFree covers a new memtable, its flush and a compaction. Badger writes
	// through sparse mapped files, so a full disk would kill the process.
	minFree = 48 << 20
)

// disk is a Badger database whose writes are durable when they return.
type disk struct {
	db     *badger.DB
	dir    string
	synced string // The newest write-ahead file whose name is known to be durable.

	compacting sync.Mutex
}

type keyValue struct {
	key   []byte
	value []byte // Nil deletes the key.
}

func openDisk(dir string, log *slog.Logger) (*disk, error) {
	if err := checkFree(dir); err != nil {
		return nil, err
	}
	if err := claimStore(dir); err != nil {
		return nil, err
	}
	if old, ok := unclosed.LoadAndDelete(dir); ok {
		if err := old.(*badger.DB).Close(); err != nil {
			return nil, err
		}
	}
	db, err := badger.Open(badgerOptions(dir, log))
	if err != nil && strings.Contains(err.Error(), "Create a new file") {
		// A kill can leave an empty log file, which fails one Open and is
		// usable after it. Removing such files beforehand would race with a
		// monitor that holds the folder's lock.
		db, err = badger.Open(badgerOptions(dir, log))
	}
	if err != nil {
		if strings.Contains(err.Error(), "Another process is using") {
			return nil, errors.New("another monitor is using it; stop that one first")
		}
		return nil, err
	}
	if !tablesIntact(db) {
		return nil, errors.Join(errors.New("it is damaged, so leave this monitor stopped: a table fails its checksum"), db.Close())
	}
	if err := db.Flatten(1); err != nil { // Each run leaves a table behind.
		return nil, errors.Join(err, db.Close())
	}
	return &disk{db: db, dir: dir}, nil
}

// tablesIntact comes before any other read. A lookup passes over a bad block to
// an older value, and a compaction takes it for the end of the table.
func tablesIntact(db *badger.DB) (intact bool) {
	defer func() { _ = recover() }() // Badger panics as it words the error.
	return db.VerifyChecksum() == nil
}

// compact merges the tables in the background. Badger's own compactors would poll
// 40 times a second, which is most of what an idle monitor does.
func (d *disk) compact() {
	if d.compacting.TryLock() {
		go func() {
			defer d.compacting.Unlock()
			_ = d.db.Flatten(1) // Badger logs the cause, and the next memtable brings another try.
		}()
	}
}

// badgerOptions keeps every value in the tree, so the value log needs no collecting.
func badgerOptions(dir string, log *slog.Logger) badger.Options {
	return badger.DefaultOptions(dir).
		WithLogger(libraryLog{log}).
		WithSyncWrites(true).
		WithMemTableSize(memtableBytes).
		WithNumMemtables(2).
		WithNumLevelZeroTables(2).
		WithValueThreshold(1 << 20).
		WithValueLogFileSize(1 << 20).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithNumCompactors(0).
		WithDetectConflicts(false).
		WithMetricsEnabled(false).
		WithVerifyValueChecksum(true).
		WithChecksumVerificationMode(options.OnBlockRead)
}

// write makes one atomic, durable change.
func (d *disk) write(changes ...keyValue) error {
	if err := checkFree(d.dir); err != nil {
		return err
	}
	err := d.db.Update(func(txn *badger.Txn) (err error) {
		for _, c := range changes {
			if c.value == nil {
				err = txn.Delete(c.key)
			} else {
				err = txn.Set(c.key, c.value)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return d.syncNewLog()
}

// syncNewLog makes the name of a new write-ahead file durable, which Badger omits.
func (d *disk) syncNewLog() error {
	files, err := os.ReadDir(d.dir)
	if err != nil {
		return err
	}
	newest := ""
	for _, f := range files {
		if filepath.Ext(f.Name()) == ".mem" {
			newest += f.Name()
		}
	}
	if newest == "" {
		return errors.New("its files were removed")
	}
	if newest == d.synced {
		return nil
	}
	if d.synced != "" { // A memtable is becoming a table, or has become one.
		d.compact()
	}
	d.synced = newest
	return syncDir(d.dir)
}

func (d *disk) get(key []byte) (value []byte, err error) {
	err = d.db.View(func(txn *badger.Txn) error {
		item, err := txn.Get(key)
		if err == nil {
			value, err = item.ValueCopy(nil)
		}
		return err
	})
	return value, err
}

// sweep deletes the keys under prefix that keep does not want.
func (d *disk) sweep(prefix byte, keep func(key []byte) bool) error {
	var dead []keyValue
	err := d.db.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte{prefix}})
		defer it.Close()
		for it.Rewind(); it.Valid(); it.Next() {
			if !keep(it.Item().Key()) {
				dead = append(dead, keyValue{key: it.Item().KeyCopy(nil)})
			}
		}
		return nil
	})
	for err == nil && len(dead) > 0 {
		n := min(len(dead), txnKeys)
		err, dead = d.write(dead[:n]...), dead[n:]
	}
	return err
}

// unclosed holds, by folder, the *badger.DB that close had no room to close.
var unclosed sync.Map

// close leaves the database open on a full file system, where Badger's last
// flush would kill the process. Every write is durable without it. The end of
// the process frees the folder's lock, or else the next openDisk does.
func (d *disk) close() error {
	d.compacting.Lock()
	defer d.compacting.Unlock()
	if free, err := freeBytes(d.dir); err == nil && free < minFree {
		unclosed.Store(d.dir, d.db)
		return nil
	}
	return d.db.Close()
}

func checkFree(dir string) error {
	free, err := freeBytes(dir)
	if err == nil && free < minFree {
		err = fmt.Errorf("its file system has %d MiB free and a monitor needs %d MiB; free some space and start the monitor again",
			free>>20, minFree>>20)
	}
	return err
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" { // Folders cannot be synced there.
		return nil
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
