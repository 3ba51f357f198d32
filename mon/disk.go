package mon

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/shoal-storage/shoal/internal/conf"
)

const (
	// A transaction is closed once it passes txnBytes or txnKeys. With one more
	// value of up to maxValue it still fits Badger's limit of 15% of a memtable.
	memtableBytes = 8 << 20
	txnBytes      = 384 << 10
	txnKeys       = 2048
	maxValue      = 512 << 10

	// freshTables is how many flushed tables a new store collects before it merges them.
	freshTables = 2

	// valueThreshold is the size from which Badger would keep a value in its value log.
	valueThreshold = 1 << 20

	// minFree covers a new memtable, its flush and the merge of a small state. Badger writes
	// through sparse mapped files, so a full disk would kill the process.
	minFree = 48 << 20
)

// disk is a Badger database whose writes are durable when they return.
type disk struct {
	db      *badger.DB
	dir     string
	dog     *watchdog
	measure func(dir string) (uint64, error) // Gives the room for a merge.
	synced  string                           // The newest write-ahead file whose name is known to be durable.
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
		if err := old.(*disk).closeNow(); err != nil {
			return nil, err
		}
	}
	d := &disk{dir: dir, dog: newWatchdog(), measure: freeBytes}
	if err := d.dog.run(func() error { return d.open(log) }); err != nil {
		return nil, errors.Join(err, d.closeNow())
	}
	return d, nil
}

func (d *disk) open(log *slog.Logger) error {
	if err := prepareFiles(d.dir); err != nil {
		return err
	}
	db, err := badger.Open(badgerOptions(d.dir, badgerLog{libraryLog{log}, d.dog}))
	if err != nil {
		if strings.Contains(err.Error(), "Another process is using") {
			return errInUse
		}
		return err
	}
	d.db = db
	if err := d.undoMerge(); err != nil {
		return err
	}
	return d.merge() // Each run leaves a table behind.
}

// badgerOptions keeps every value in the tree, so the value log needs no collecting.
func badgerOptions(dir string, log badger.Logger) badger.Options {
	return badger.DefaultOptions(dir).
		WithLogger(log).
		WithSyncWrites(true).
		WithMemTableSize(memtableBytes).
		WithNumMemtables(2).
		WithNumLevelZeroTables(freshTables).
		WithValueThreshold(valueThreshold).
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
	return d.dog.run(func() error { return d.update(changes) })
}

func (d *disk) update(changes []keyValue) error {
	if err := checkFree(d.dir); err != nil {
		return err
	}
	err := d.db.Update(func(txn *badger.Txn) (err error) {
		for _, c := range changes {
			switch {
			case c.value == nil:
				err = txn.Delete(c.key)
			case len(c.value) >= valueThreshold: // The next open would lose it with the value log.
				err = fmt.Errorf("a value of %d bytes is too large", len(c.value))
			default:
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

// syncNewLog makes the name of a new write-ahead file durable, which Badger omits, and then merges.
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
	d.synced = newest
	if err := conf.SyncDir(d.dir); err != nil {
		return err
	}
	return d.merge() // A memtable is becoming a table, or has become one.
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
	return d.dog.run(func() error { return d.deleteUnwanted(prefix, keep) })
}

func (d *disk) deleteUnwanted(prefix byte, keep func(key []byte) bool) error {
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
		err, dead = d.update(dead[:n]), dead[n:]
	}
	return err
}

// unclosed holds, by folder, the *disk that close had no room to close.
var unclosed sync.Map

// close leaves the database open on a full file system, where Badger's last
// flush would kill the process. Every write is durable without it. The end of
// the process frees the folder's lock, or else the next openDisk does.
func (d *disk) close() error {
	if free, err := freeBytes(d.dir); err == nil && free < minFree {
		unclosed.Store(d.dir, d)
		return nil
	}
	return d.closeNow()
}

func (d *disk) closeNow() error {
	return d.dog.finish(func() error {
		if d.db == nil {
			return nil
		}
		return d.db.Close()
	})
}

func checkFree(dir string) error {
	free, err := freeBytes(dir)
	if err == nil && free < minFree {
		err = fmt.Errorf("its file system has %d MiB free and a monitor needs %d MiB; free some space and start the monitor again",
			free>>20, minFree>>20)
	}
	return err
}
