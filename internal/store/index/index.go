// Package index is the store's sorted metadata: Pebble, with the latest changes
// laid over it in memory.
//
// Pebble runs without its write-ahead log, as a checkpoint of the store's
// journal. Changes collect in a Generation, where repeated ones coalesce, and a
// whole Generation enters Pebble as one batch. So whenever Pebble flushes, what
// it keeps is the state at one point of the journal.
package index

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Options describes an index.
type Options struct {
	FS  vfs.FS
	Dir string
	// Create makes an index if there is none. ReadOnly leaves the files as they are.
	Create, ReadOnly bool
	// BlockCache and RowCache are sizes in bytes.
	BlockCache, RowCache int64
	// Cached has the first bytes of the keys that the row cache keeps. No
	// DeleteRange may cover such a key.
	Cached string
	// Filter is the size in bytes of a filter that finds out quickly that a key
	// which starts with the byte Filtered is absent.
	Filter   int64
	Filtered byte
	Logger   *slog.Logger
	// Fail hears of every error, on any goroutine, and must not block. A lookup
	// that fails finds nothing.
	Fail func(error)
}

// DB is an open index.
type DB struct {
	opts   Options
	files  *guardedFS
	cached [256]bool
	rows   *rowCache
	known  presence

	failOnce, wedgeOnce sync.Once
	failure             error
	failed              chan struct{}
	wedged              chan struct{} // Closed once Pebble has hit a fatal error.

	closing sync.RWMutex // Shared by every use of pebble, which panics once closed.
	pebble  *pebble.DB

	open    atomic.Pointer[Generation]
	steps   atomic.Int64
	stalls  atomic.Int64
	stalled atomic.Int64  // Nanoseconds.
	layers  atomic.Uint64 // How many have been made.
	deleted atomic.Bool
}

const (
	// A batch of over half a memtable is flushed as it is, which is cheaper than
	// inserting its rows. Every batch is flushed anyway.
	memTableSize = 256 << 10
	// Pebble's own stalls cannot be interrupted, so Commit paces itself instead.
	neverStall   = 1 << 16
	maxSublevels = 16
	retryPause   = 20 * time.Millisecond
)

// Open opens the index in opts.Dir.
func Open(opts Options) (*DB, error) {
	d := &DB{opts: opts, rows: newRowCache(opts.RowCache), failed: make(chan struct{}), wedged: make(chan struct{})}
	for _, first := range []byte(opts.Cached) {
		d.cached[first] = true
	}
	d.open.Store(&Generation{})
	d.files = &guardedFS{FS: opts.FS, closing: make(chan struct{}), logger: logger{d}}
	err := d.unlessWedged(func() (err error) {
		// Pebble trusts a manifest whose records pass their checksums.
		defer func() {
			if cause := recover(); cause != nil {
				err = fatalError("%v", []any{cause})
			}
		}()
		o, compactions := d.pebbleOptions(), newScheduler()
		o.Experimental.CompactionScheduler = compactions
		if d.pebble, err = pebble.Open(opts.Dir, o); err == nil {
			compactions.start()
		}
		return err
	})
	if err != nil {
		return nil, errors.Join(classifyOpen(err), d.files.fence())
	}
	d.known.mu.Lock()
	defer d.known.mu.Unlock()
	d.known.kind, d.known.words = opts.Filtered, int(opts.Filter/8)
	d.known.rebuild(d)
	return d, nil
}

func (d *DB) pebbleOptions() *pebble.Options {
	o := &pebble.Options{
		FS: d.files, Logger: logger{d}, ErrorIfNotExists: !d.opts.Create, ReadOnly: d.opts.ReadOnly, DisableWAL: true,
		FormatMajorVersion: pebble.FormatValueSeparation, CacheSize: d.opts.BlockCache,
		MemTableSize: memTableSize, MemTableStopWritesThreshold: neverStall, L0StopWritesThreshold: neverStall,
		L0CompactionThreshold: 8,
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) {
				if !errors.Is(err, errStarved) {
					d.fail(err)
					time.Sleep(retryPause) // Pebble retries at once, and for ever.
				}
			},
			DataCorruption: func(info pebble.DataCorruptionInfo) { d.fail(info.Details) },
		},
	}
	for level := 1; level < len(o.TargetFileSizes); level++ {
		o.TargetFileSizes[level] = maxTable
	}
	o.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	return o
}

// Steps counts the rows, live or deleted, and the seeks that all Views' scans have taken.
func (d *DB) Steps() int64 { return d.steps.Load() }

func (d *DB) fail(err error) {
	d.failOnce.Do(func() {
		d.failure = fmt.Errorf("index %s: %w", d.opts.Dir, classify(err))
		d.opts.Fail(d.failure)
		close(d.failed)
	})
}

// unlessWedged runs call, and abandons it if Pebble hits a fatal error meanwhile.
func (d *DB) unlessWedged(call func() error) error {
	select {
	case <-d.wedged:
		return d.failure
	default:
	}
	result := make(chan error, 1)
	go func() { result <- call() }()
	select {
	case err := <-result:
		return err
	case <-d.wedged:
		return d.failure
	}
}

type logger struct{ d *DB }

func (l logger) Infof(format string, args ...any) {
	l.d.opts.Logger.Debug("index", "message", fmt.Sprintf(format, args...))
}

func (l logger) Errorf(format string, args ...any) {
	l.d.opts.Logger.Warn("index", "message", fmt.Sprintf(format, args...))
}

// Fatalf parks its goroutine. If it returned, Pebble would go on as if the
// failed step had worked; if it exited, the process's other daemons would end.
func (l logger) Fatalf(format string, args ...any) {
	l.d.fail(fatalError(format, args))
	l.d.wedgeOnce.Do(func() { close(l.d.wedged) })
	select {}
}

// Close drops every Generation that was not committed. Later lookups find nothing.
func (d *DB) Close() error {
	close(d.files.closing)
	err := d.unlessWedged(func() error {
		d.known.stopping.Store(true)
		d.known.builds.Wait()
		d.closing.Lock()
		defer d.closing.Unlock()
		db := d.pebble
		d.pebble = nil
		return db.Close()
	})
	if unlockErr := d.files.fence(); err == nil {
		err = unlockErr
	}
	return err
}

func (d *DB) use(call func(*pebble.DB) error) error {
	d.closing.RLock()
	defer d.closing.RUnlock()
	if d.pebble == nil {
		return errClosed
	}
	err := call(d.pebble)
	if err != nil {
		d.fail(err)
	}
	return err
}

// Get returns a committed row, or nil.
func (d *DB) Get(key []byte) (value []byte) {
	if d.known.rulesOut(key) {
		return nil
	}
	_ = d.use(func(db *pebble.DB) error { // Fail hears of it.
		v, closer, err := db.Get(key)
		if err == pebble.ErrNotFound {
			return nil
		} else if err != nil {
			return err
		}
		value = append([]byte{}, v...)
		return closer.Close()
	})
	return value
}
