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
// is durable. If acknowledged changes may be lost, the error matches rados.Corrupt.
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
		opts: opts, budget: divide(opts.Memory), dev: device.NewTimed(dev), pgs: map[rados.PGID]*pg{},
		purges: make(chan struct{}, 1), halted: make(chan struct{}),
	}
	s.cache = blockcache.New(s.budget.dataCache)
	s.choresCtx, s.stopChores = context.WithCancel(context.Background())
	s.room.files, s.room.dir = files, opts.IndexDir
	s.commits.wake, s.open, s.timer = make(chan struct{}, 1), &batch{}, time.NewTimer(lazyDelay)
	s.checkpoints.wake = make(chan struct{}, 1)
	s.merges.wake, s.merges.queued = make(chan struct{}, 1), map[mergeTask]int{}
	if err := s.start(files); err != nil {
		if errors.Is(err, rados.Corrupt) {
			err = fmt.Errorf("%w; this OSD must not serve again: replace it with a newly formatted one", err)
		}
		return nil, errors.Join(fmt.Errorf("open %s: %w", opts.Device, err), s.shutDown(err))
	}
	return s, nil
}

func (s *Store) start(files vfs.FS) error {
	if err := s.checkLabel(); err != nil {
		return err
	}
	from, err := s.openIndex(files)
	if err != nil {
		return err
	}
	if err := s.load(); err != nil {
		return err
	}
	if err := s.replay(from); err != nil {
		return err
	}
	s.loops.Go(s.commitLoop)
	s.loops.Go(s.checkpointLoop)
	for _, p := range s.allPGs() {
		p.discardUnfinishedCopies()
	}
	s.chores.Go(s.mergeLoop)
	s.chores.Go(s.purgeLoop)
	s.chores.Go(s.watchLoop)
	s.serving.Store(true)
	return s.Err()
}

func (s *Store) checkLabel() error {
	sb, both, err := readLabels(s.dev)
	if err != nil {
		return err
	}
	if want := (Label{Cluster: s.opts.Cluster, OSD: s.opts.OSD}); sb.Cluster != want.Cluster || sb.OSD != want.OSD {
		return fmt.Errorf("it holds %s, not %s: check the device's path in the OSD's config", sb.owner(), want.owner())
	}
	if s.dev.Size() < sb.Size {
		return rados.Errorf(rados.Corrupt, "it has shrunk from %d to %d bytes", sb.Size, s.dev.Size())
	}
	if s.sb = sb; both {
		return nil
	}
	s.opts.Logger.Warn("one of the two labels is damaged", "device", s.opts.Device)
	return repairLabels(s.dev, sb)
}

func (s *Store) openIndex(files vfs.FS) (root, error) {
	dir := s.opts.IndexDir
	missing := fmt.Errorf("its index is not in %s: check that the folder's file system is mounted; if the index is lost, replace this OSD", dir)
	// Pebble would create the folder.
	if _, err := files.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return root{}, missing
	}
	s.room.measure()
	var err error
	s.index, err = index.Open(index.Options{
		FS: files, Dir: dir, BlockCache: s.budget.indexCache, RowCache: s.budget.rowCache,
		Cached: string([]byte{rowObject, rowShard}), Filter: s.budget.filter, Filtered: rowObject,
		Logger: s.opts.Logger, Fail: s.fail,
	})
	if errors.Is(err, index.ErrMissing) {
		return root{}, missing
	} else if err != nil {
		return root{}, fmt.Errorf("index %s: %w", dir, err)
	}
	r, err := decodeRoot(s.index.Get(rootKey))
	switch {
	case s.Err() != nil:
		return r, s.Err()
	case err != nil:
		return r, s.damage(errors.New("it does not say where the journal starts"))
	case r.salt != s.sb.salt:
		return r, fmt.Errorf("the index in %s belongs to another disk: check the device's path in the OSD's config", dir)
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
		err = s.index.Read(func(rows index.Snapshot) error {
			return loadPGs(rows, func(id rados.PGID) *contents { return &s.pg(id).contents })
		})
	}
	if s.Err() == nil && err != nil {
		return s.damage(err)
	}
	return s.Err()
}

// loadPGs decodes each PG's rows into the contents that find returns for it.
func loadPGs(rows index.Snapshot, find func(rados.PGID) *contents) error {
	loaded := map[rados.PGID]*contents{}
	each := func(kind byte, load func(c *contents, item uint64, value []byte) error) error {
		return rows.Each(kind, func(key, value []byte) error {
			id, item, err := parsePGKey(key)
			if err == nil {
				loaded[id] = find(id)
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
