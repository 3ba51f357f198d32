// Package store keeps an OSD's placement groups on one device, with an index in
// a folder beside it. Each PG is an object.Disk.
//
// Every change is one record in the device's journal, and a ticket is that
// record's number. Data is written once, to free blocks that the record names.
// One committer writes the records and data of all PGs in groups, with one
// flush for each. The index is a checkpoint of the journal: opening a store
// replays the records that came after it.
//
// Locks are taken in this order: a PG's (a lower half's before the upper's), the
// gate, the Store's mu. The gate is shared by every change, and is exclusive only
// while a checkpoint is cut.
package store

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/alloc"
	"github.com/shoal-storage/shoal/internal/store/blockcache"
	"github.com/shoal-storage/shoal/internal/store/device"
	"github.com/shoal-storage/shoal/internal/store/index"
	"github.com/shoal-storage/shoal/rados"
)

// Options says which store to open.
type Options struct {
	IndexDir string
	Device   string
	// The device's label must name this cluster and OSD.
	Cluster rados.UUID
	OSD     rados.OSDID
	// Memory is the budget for caches and queues, in bytes. Zero is 512 MiB.
	Memory int64
	Logger *slog.Logger
	// OnDurable hears that every change up to a ticket is durable. It runs on the
	// committer, with no lock held, and may be called before Open returns. It may
	// use the Disks and Kick, but not WaitRoom, Check or Close.
	OnDurable func(object.Ticket)
	// OnFail hears once, on a goroutine of its own, that the store has failed.
	OnFail func(error)
}

// ErrClosed is the error of a store that was closed.
var ErrClosed = errors.New("the store is closed")

// budget divides the memory. The shares add up to about half, because the
// collector lets the heap grow to twice what is live.
type budget struct {
	dataCache, rowCache, indexCache, filter int64
	unwritten                               int64 // Data that waits for the committer.
	dirty                                   int64 // Index changes in one checkpoint.
	fragments                               int64 // Fragments that wait to be merged.
}

func divide(memory int64) budget {
	m := max(cmp.Or(memory, 512<<20), 1<<20)
	return budget{
		dataCache: m / 6, rowCache: m / 24, indexCache: m / 16, filter: m / 128,
		unwritten: m / 16, dirty: m / 64, fragments: m / 128,
	}
}

// Store is an open store. It is safe for concurrent use.
type Store struct {
	opts   Options
	budget budget
	sb     superblock
	dev    *device.Timed
	index  *index.DB
	free   *alloc.Map
	cache  *blockcache.Cache
	room   indexRoom
	lastID atomic.Uint64
	// replayed is the last ticket that survived the previous run.
	replayed object.Ticket
	// Fsck's store is inspecting: it writes nothing, and its PGs have sharedRows.
	inspecting bool
	sharedRows *index.View

	directory

	gate sync.RWMutex
	mu   sync.Mutex
	commits
	checkpoints
	progress chan struct{} // Under mu. Closed when there may be room, or news of durability.

	merges mergeQueue
	purges chan struct{}

	// The chores end first at Close, since they wait for the loops.
	chores, loops sync.WaitGroup
	choresCtx     context.Context
	stopChores    context.CancelFunc

	haltOnce  sync.Once
	err       atomic.Pointer[error]
	halted    chan struct{}
	serving   atomic.Bool
	closeOnce sync.Once
	closeErr  error
}

// Label returns the device's label.
func (s *Store) Label() Label { return s.sb.Label }

// Stalled is the age of the oldest write, flush or read that the device has not
// finished, or zero if there is none. It is cheap, and never blocks.
func (s *Store) Stalled() time.Duration { return s.dev.Stalled() }

// Err is not nil once the store has failed or closed.
func (s *Store) Err() error {
	if err := s.err.Load(); err != nil {
		return *err
	}
	return nil
}

// halt ends all writing for good, and reports whether this call did so.
func (s *Store) halt(err error) (first bool) {
	s.haltOnce.Do(func() {
		s.err.Store(&err)
		close(s.halted)
		first = true
	})
	return first
}

// fail stops the store. It takes no lock, so it can be called under any.
func (s *Store) fail(err error) {
	if s.halt(err) && s.serving.Load() {
		s.opts.Logger.Error("the store failed", "device", s.opts.Device, "error", err)
		go s.opts.OnFail(err)
	}
}

// damaged fails the store because the index contradicts itself.
func (s *Store) damaged(err error) { s.fail(s.damage(err)) }

func (s *Store) damage(err error) error {
	return rados.Errorf(rados.Corrupt, "the index in %s is damaged: %v", s.opts.IndexDir, err)
}

// WaitRoom waits until the store has worked off enough to take more. No call on
// a Disk waits, so this is all that bounds the store's queues.
func (s *Store) WaitRoom(ctx context.Context) error {
	return s.await(ctx, s.HasRoom)
}

// HasRoom reports whether WaitRoom would not wait.
func (s *Store) HasRoom() bool {
	if s.unwritten.Load() > s.budget.unwritten {
		s.flushSoon()
		return false
	}
	return s.uncommitted.Load() <= 1 && s.merges.bytes.Load() <= s.budget.fragments
}

func (s *Store) awaitDurable(ctx context.Context, t object.Ticket) error {
	return s.await(ctx, func() bool { return s.isDurable(t) })
}

// await waits for a condition whose changes are followed by announce.
func (s *Store) await(ctx context.Context, done func() bool) error {
	for s.Err() == nil && !done() {
		s.mu.Lock()
		if s.progress == nil {
			s.progress = make(chan struct{})
		}
		progress := s.progress
		s.mu.Unlock()
		if done() {
			break
		}
		select {
		case <-progress:
		case <-s.halted:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return s.Err()
}

func (s *Store) announce() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.progress != nil {
		close(s.progress)
		s.progress = nil
	}
}

// Close makes all earlier changes durable and gives the device up. If the store
// had failed, it returns that error. Disks stay safe to call, to no effect.
func (s *Store) Close() error {
	s.closeOnce.Do(func() {
		s.stopChores()
		s.chores.Wait()
		// With the records flushed first, the checkpoint's group seals them.
		err := s.awaitDurable(context.Background(), s.flushSoon())
		if err == nil {
			err = s.checkpointNow()
		}
		s.closeErr = errors.Join(err, s.shutDown(ErrClosed))
	})
	return s.closeErr
}

// shutDown stops the store where it is, and closes what it had opened.
func (s *Store) shutDown(cause error) (err error) {
	s.halt(cause)
	s.stopChores()
	s.chores.Wait()
	s.loops.Wait()
	if s.index != nil {
		if err = s.index.Close(); errors.Is(s.Err(), err) {
			err = nil // It is the store's own failure again.
		}
	}
	return errors.Join(err, s.dev.Close())
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func require(ok bool, precondition string) {
	if !ok {
		panic("store: " + precondition)
	}
}

// IndexStats says how the index is keeping up.
func (s *Store) IndexStats() (index.Stats, error) { return s.index.Stats() }
