package volume

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

// file is what a mount keeps for changing a regular file's data. Data is written before
// the size that covers it, and removed after the size that excludes it.
type file struct {
	v    *Volume
	node *node

	// Volume.mu guards these.
	writers int
	lost    *lostWrite // The latest.
	tended  bool       // The background is at it.

	// turn guards the rest. Work that must not stop halfway holds it in a goroutine: see do.
	turn  chan struct{}
	lease *meta.Lease
	fresh bool // It is being made, and nobody else has had a turn.

	size, used int64   // Under the lease, with all writes.
	grown      *growth // Unless the inode has them all.
	grownSince time.Time
	era        uint64 // Rises when writes are lost.
	commits    uint64

	junk      bool        // There may be data past the size, which must go before all else.
	untrimmed atomic.Bool // The tree says that there may be.

	chunks            map[int64]*chunk // By object.
	flights           []*flight        // Oldest first.
	buffered          int64            // In both.
	streakEnd, streak int64            // The run of writes that each began where the last ended.

	marking sync.Mutex
	marks   map[int64]uint64 // By group, as far as they are known.
}

// growth is what writes do to an inode.
type growth struct {
	size, used int64
	at         time.Time
}

func (g growth) apply(n *meta.Inode) { n.Size, n.Used, n.Mtime, n.Ctime = g.size, g.used, g.at, g.at }

// lostWrite is a write that was accepted and could not be stored.
type lostWrite struct{ cause error }

func (e *lostWrite) Error() string { return "an earlier write was lost: " + e.cause.Error() }

func (e *lostWrite) Unwrap() error { return e.cause }

func (v *Volume) fileOf(n *node) *file {
	v.mu.Lock()
	defer v.mu.Unlock()
	if n.file == nil {
		n.file = &file{v: v, node: n, turn: make(chan struct{}, 1)}
	}
	return n.file
}

func (f *file) isActive() bool {
	f.v.mu.Lock()
	defer f.v.mu.Unlock()
	return f.v.active[f]
}

// leave ends a turn, and shows the rest of the mount where the file stands.
func (f *file) leave() {
	active := f.grown != nil || len(f.chunks)+len(f.flights) > 0 || f.junk || f.untrimmed.Load()
	v := f.v
	v.mu.Lock()
	f.node.unsaved, f.fresh = f.grown, false
	if active && !v.active[f] {
		v.active[f] = true
		f.node.refs++
	} else if !active && v.active[f] {
		delete(v.active, f)
		if v.forgetLocked(f.node.ino, 1); f.node.opens == 0 && f.node.inode != nil && f.node.inode.Nlink == 0 {
			v.kickCollector()
		}
	}
	v.mu.Unlock()
	<-f.turn
}

// do runs work in a turn, with the lease if leased. If ctx ends once work has begun, do
// returns and work goes on, so the file's state always knows what the cluster did.
func (f *file) do(ctx context.Context, leased bool, work func() error) error {
	if err := enter(ctx, f.turn); err != nil {
		return err
	}
	if leased {
		if err := f.prepare(ctx); err != nil {
			f.leave()
			return err
		}
	}
	var err error
	done := make(chan struct{})
	f.v.hold(f.node.ino)
	go func() {
		defer close(done)
		defer f.v.Forget(f.node.ino, 1)
		defer f.leave()
		err = work()
	}()
	if err := await(ctx, done); err != nil {
		return err
	}
	return err
}

// prepare gets the lease, and clears away what lies past the end.
func (f *file) prepare(ctx context.Context) error {
	_ = f.reap() // Handles hear of a loss by themselves.
	if !f.lease.Valid() {
		if f.grown != nil {
			_ = f.lose(meta.ErrLeaseLost)
		}
		if err := f.claim(ctx); err != nil {
			return err
		}
	}
	if f.junk {
		return f.trim(ctx, true)
	}
	return nil
}

// claim asks the lease's holder for it, until that hands it over or is evicted.
func (f *file) claim(ctx context.Context) error {
	v := f.v
	f.lease = nil
	if err := f.awaitFlights(ctx); err != nil {
		return err
	}
	for pause := time.Duration(0); ; pause = min(2*pause+time.Millisecond, 200*time.Millisecond) {
		c, err := v.store.Claim(ctx, f.node.ino)
		if errors.Is(err, syscall.ESTALE) {
			f.forsake()
		}
		if err != nil {
			return err
		}
		if c.Lease != nil {
			f.dropChunks()
			f.lease, f.size, f.used, f.marks = c.Lease, c.Inode.Size, c.Inode.Used, nil
			f.junk = f.junk || c.Untrimmed
			f.untrimmed.Store(c.Untrimmed)
			v.mu.Lock()
			f.node.foreign = f.node.foreign || f.node.pagesOf != c.Inode.Stamp
			v.mu.Unlock()
			return nil
		}
		if err := meta.Sleep(ctx, pause); err != nil {
			return err
		}
		if _, err := v.store.Ask(ctx, c.Rival, recallOf(f.node.ino, v.store.Self().ID)); err != nil {
			return err
		}
	}
}

// forsake drops the duty to trim, which has passed to whoever next takes the lease.
func (f *file) forsake() {
	f.junk = false
	f.untrimmed.Store(false)
}

// lose gives up all writes that the inode does not have yet. The file goes back to its
// recorded size, which the next claim reads.
func (f *file) lose(cause error) error {
	lost := &lostWrite{cause}
	f.v.opts.Logger.Error("writes were lost; write, fsync and close will say so", "inode", uint64(f.node.ino), "err", cause)
	f.dropChunks()
	f.junk, f.grown = true, nil
	if !f.lease.Valid() {
		f.forsake()
	}
	f.lease = nil
	f.era++
	f.node.edition.Add(1)
	f.v.mu.Lock()
	f.lost, f.node.unsaved, f.node.foreign = lost, nil, true
	f.v.mu.Unlock()
	// The kernel's pages show what was lost. It may be waiting for this very turn with one locked.
	go f.v.opts.Invalidate(f.node.ino, true)
	return lost
}

// commit records g, whose data is all written, and any further edit.
func (f *file) commit(g growth, untrimmed bool, edit func(*meta.Inode, time.Time)) error {
	stamp, err := f.lease.Commit(f.v.life, untrimmed, func(n *meta.Inode, now time.Time) {
		if g.apply(n); edit != nil {
			edit(n, now)
		}
	})
	if err != nil {
		return f.lose(err)
	}
	f.commits++
	if f.grown != nil && *f.grown == g {
		f.grown = nil
	}
	f.v.mu.Lock()
	defer f.v.mu.Unlock()
	if f.node.pagesOf == stamp-1 {
		f.node.pagesOf = stamp
	}
	f.node.unsaved = f.grown
	return nil
}

// drain writes all data.
func (f *file) drain() error {
	f.pushAll()
	if err := f.awaitFlights(f.v.life); err != nil {
		return err
	}
	return f.reap()
}

func (f *file) sync() error {
	if err := f.drain(); err != nil || f.grown == nil {
		return err
	}
	return f.commit(*f.grown, false, nil)
}

// settle leaves nothing for a later holder of the lease to do.
func (f *file) settle() error {
	if err := f.sync(); err != nil {
		return err
	}
	if f.lease != nil && !f.lease.Valid() {
		f.forsake()
	}
	if !f.junk && !f.untrimmed.Load() {
		return nil
	}
	ctx := f.v.life
	if f.junk || f.lease == nil {
		if err := f.prepare(ctx); err != nil {
			return err
		}
	} else if err := f.trim(ctx, false); err != nil {
		return err
	}
	if err := f.drain(); err != nil || !f.untrimmed.Load() {
		return err
	}
	if err := f.lease.Trimmed(ctx); err != nil {
		return err
	}
	f.untrimmed.Store(false)
	return nil
}
