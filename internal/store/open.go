package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/alloc"
	"github.com/shoal-storage/shoal/internal/store/blockcache"
	"github.com/shoal-storage/shoal/internal/store/device"
	"github.com/shoal-storage/shoal/internal/store/index"
	"github.com/shoal-storage/shoal/rados"
)

// Open opens a formatted store and replays its journal. All that it then shows
// is durable. If acknowledged changes may be lost, the error matches rados.Corrupt,
// as does that of a store that finds so later; Wipe makes such a store usable again.
func Open(opts Options) (*Store, error) {
	dev, err := device.Open(opts.Device)
	if err != nil {
		return nil, err
	}
	s, err := open(opts, vfs.Default, dev)
	if err != nil {
		return nil, err
	}
	s.opts.Logger.Debug("opened the store", "device", opts.Device, "records", s.replayed, "direct", dev.Direct())
	return s, nil
}

// open takes dev over, and closes it on failure.
func open(opts Options, files vfs.FS, dev device.Device) (*Store, error) {
	s := newStore(opts, files, dev)
	if err := s.start(); err != nil {
		// What closing adds must not make a failure pass for damage.
		if closeErr := s.shutDown(err); closeErr != nil {
			s.opts.Logger.Warn("cannot close the store", "device", opts.Device, "error", closeErr)
		}
		return nil, fmt.Errorf("open %s: %w", opts.Device, err)
	}
	return s, nil
}

func newStore(opts Options, files vfs.FS, dev device.Device) *Store {
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	if opts.OnDurable == nil {
		opts.OnDurable = func(object.Ticket) {}
	}
	if opts.OnFail == nil {
		opts.OnFail = func(error) {}
	}
	s := &Store{
		opts: opts, budget: divide(opts.Memory), dev: device.NewTimed(dev),
		purges: make(chan struct{}, 1), halted: make(chan struct{}),
	}
	s.cache = blockcache.New(s.budget.dataCache)
	s.choresCtx, s.stopChores = context.WithCancel(context.Background())
	s.room.files, s.room.dir = files, opts.IndexDir
	s.commits.wake, s.open, s.timer = make(chan struct{}, 1), &batch{}, time.NewTimer(lazyDelay)
	s.checkpoints.wake = make(chan struct{}, 1)
	s.merges.wake, s.merges.queued = make(chan struct{}, 1), map[mergeTask]int{}
	return s
}

func (s *Store) start() error {
	if err := s.checkLabel(); err != nil {
		return err
	}
	from, err := s.openIndex()
	if err != nil {
		return err
	}
	if err := s.load(); err != nil {
		return err
	}
	if err := s.replay(from); err != nil {
		return err
	}
	if file, ok := s.dev.Device.(*device.File); !ok || file.Regular() {
		s.frontier = frontier{at: int64(s.free.Untouched()) * blockSize, end: int64(s.sb.area().End()) * blockSize}
	}
	s.loops.Go(s.commitLoop)
	s.loops.Go(s.checkpointLoop)
	for _, p := range s.allPGs() {
		p.discardUnfinishedCopies()
	}
	s.chores.Go(s.mergeLoop)
	s.chores.Go(s.purgeLoop)
	s.chores.Go(s.watchLoop)
	s.chores.Go(s.shrinkLoop)
	s.serving.Store(true)
	return s.Err()
}

func (s *Store) readLabel() (both bool, err error) {
	s.sb, both, err = readOwnLabels(s.dev, Label{Cluster: s.opts.Cluster, OSD: s.opts.OSD})
	if err == nil && s.dev.Size() < s.sb.Size {
		err = rados.Errorf(rados.Corrupt, "it has shrunk from %d to %d bytes", s.sb.Size, s.dev.Size())
	}
	return both, err
}

func (s *Store) checkLabel() error {
	if both, err := s.readLabel(); both || err != nil {
		return err
	}
	s.opts.Logger.Warn("one of the two labels is damaged", "device", s.opts.Device)
	return repairLabels(s.dev, s.sb)
}

func foreignIndex(dir string) error {
	return fmt.Errorf("the index in %s belongs to another disk: check the device's path in the OSD's config", dir)
}

func (s *Store) openIndex() (root, error) {
	files, dir := s.room.files, s.opts.IndexDir
	missing := rados.Errorf(rados.Corrupt, "its index is not in %s: it is lost, or the folder's file system is not mounted", dir)
	// Pebble would create the folder.
	if _, err := files.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return root{}, missing
	}
	o := index.Options{
		FS: files, Dir: dir, ReadOnly: s.inspecting, BlockCache: s.budget.indexCache, Logger: s.opts.Logger, Fail: s.fail,
	}
	if !s.inspecting {
		s.room.measure()
		// A write that finds the file system full gives up the ballast, and is tried again.
		o.FS = vfs.OnDiskFull(files, s.room.measure)
		o.RowCache, o.Cached, o.Filter, o.Filtered = s.budget.rowCache, string([]byte{rowObject, rowShard, rowTable}), s.budget.filter, rowObject
	}
	var err error
	s.index, err = index.Open(o)
	if errors.Is(err, index.ErrMissing) {
		return root{}, missing
	} else if err != nil {
		return root{}, fmt.Errorf("index %s: %w", dir, err)
	}
	r, err := decodeRoot(s.index.Get(rootKey))
	switch {
	case s.Err() != nil:
		return r, s.Err()
	case errors.Is(err, rados.Unsupported): // Damage would have the OSD wiped.
		return r, err
	case err != nil:
		return r, s.damage(errors.New("it does not say where the journal starts"))
	case r.salt != s.sb.salt:
		return r, foreignIndex(dir)
	}
	s.lastID.Store(uint64(r.lastID))
	return r, nil
}

// load reads what stays in memory: the free map's counts and the PGs' state.
func (s *Store) load() (err error) {
	s.free, err = alloc.Open(alloc.Config{
		Area:   s.sb.area(),
		Load:   func(r alloc.Row) []byte { return s.index.Get(freeMapKey(r)) },
		Reused: func(e alloc.Extent) { s.cache.Drop(e.Start, e.Len) },
		Fail:   s.damaged,
	})
	if err == nil {
		err = s.index.Read(func(rows index.Rows) error {
			return loadPGs(rows, func(id rados.PGID) (*contents, error) {
				p, err := s.restore(id)
				return &p.contents, err
			})
		})
	}
	if s.Err() == nil && err != nil {
		return s.damage(err)
	}
	return s.Err()
}

// loadPGs decodes each PG's rows into the contents that find returns for it.
func loadPGs(rows index.Rows, find func(rados.PGID) (*contents, error)) error {
	loaded := map[rados.PGID]*contents{}
	each := func(kind byte, load func(c *contents, item uint64, value []byte) error) error {
		return index.Each(rows, kind, func(key, value []byte) error {
			id, item, err := parsePGKey(key)
			if err == nil {
				loaded[id], err = find(id)
			}
			if err == nil {
				err = load(loaded[id], item, value)
			}
			if err != nil {
				return fmt.Errorf("row %q: %w", key, err)
			}
			return nil
		})
	}
	err := errors.Join(
		each(rowPG, func(c *contents, _ uint64, value []byte) (err error) {
			c.header, err = decodeHeader(value)
			return err
		}),
		each(rowPending, func(c *contents, _ uint64, value []byte) error {
			e, err := decodeEntryRow(value)
			if err == nil && e.Seq != c.state.Applied.Seq+object.Seq(len(c.pending))+1 {
				err = errors.New("the pending entry is out of order")
			}
			c.pending = append(c.pending, e)
			return err
		}),
		each(rowResults, func(c *contents, client uint64, value []byte) error {
			r := codec.NewReader(value)
			c.results[object.ClientID(client)] = object.ReadClientResults(&r)
			return r.End()
		}),
	)
	if err != nil {
		return err
	}
	for id, c := range loaded {
		if c.state.Applied.Seq+object.Seq(len(c.pending)) != c.state.Last.Seq {
			return fmt.Errorf("pg %s has %d pending entries between %d and %d", id, len(c.pending), c.state.Applied.Seq, c.state.Last.Seq)
		}
	}
	return nil
}
