package volume

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
	"github.com/shoal-storage/shoal/internal/sleep"
)

// file is what a mount keeps for changing a regular file's data. Data is written before
// the size that covers it, and removed after the size that excludes it.
type file struct {
	v    *Volume
	node *node

	// Volume.mu guards these.
	writers int
	opener  uint32     // The thread that last opened it for writing, until any writer closes.
	lost    *lostWrite // The latest.
	tended  bool       // The background is at it.

	locking chan struct{} // A turn to change the locks, and node.lockers with them.

	// turn guards the rest. Work that must not stop halfway holds it in a goroutine: see do.
	turn  chan struct{}
	lease *meta.Lease
	fresh bool // It is being made, and nobody else has had a turn.

	size, used int64   // Under the lease, with all writes.
	grown      *growth // Unless the inode has them all.
	grownSince time.Time
	era        uint64 // Rises when the lease is lost, or writes are.
	commits    uint64

	junk      bool        // There may be data past the size, which must go before all else.
	untrimmed atomic.Bool // The tree says that there may be.

	chunks            map[int64]*chunk // By object.
	flights           []*flight        // Oldest first.
	buffered          int64            // In both.
	streakEnd, streak int64            // The run of writes that each began where the last ended.
	keepUntil         time.Time        // The rest of an append may be on its way, so the lease stays.

	marking sync.Mutex       // Among flights. A turn may touch marks while none is out.
	marks   map[int64]uint64 // By group, as far as they are known.
}

// growth is what writes do to an inode.
type growth struct {
	size, used int64
	at         time.Time
}

func (g *growth) apply(n *meta.Inode) {
	if n.Size, n.Used, n.Mtime = g.size, g.used, g.at; g.at.After(n.Ctime) {
		n.Ctime = g.at
	}
}

func (v *Volume) fileOf(n *node) *file {
	v.mu.Lock()
	defer v.mu.Unlock()
	if n.file == nil {
		n.file = &file{v: v, node: n, turn: make(chan struct{}, 1), locking: make(chan struct{}, 1)}
	}
	return n.file
}

func (f *file) isActive() bool {
	f.v.mu.Lock()
	defer f.v.mu.Unlock()
	return f.v.active[f]
}

func (f *file) leave() {
	f.show()
	<-f.turn
}

// changed is for a change of the data. What is read ahead from then on waits for it.
func (f *file) changed() {
	f.show()
	f.node.edition.Add(1)
}

// show tells the rest of the mount where the file stands.
func (f *file) show() {
	active := f.grown != nil || len(f.chunks)+len(f.flights) > 0 || f.junk || f.untrimmed.Load()
	v := f.v
	v.mu.Lock()
	defer v.mu.Unlock()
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
}

// do runs work in a turn, with the lease if leased. If ctx ends once work has begun, do
// returns and work goes on, so the file's state always knows what the cluster did.
func (f *file) do(ctx context.Context, leased bool, work func() error) error {
	if err := enter(ctx, f.turn); err != nil {
		return err
	}
	f.v.hold(f.node.ino)
	end := func() {
		f.leave()
		f.v.Forget(f.node.ino, 1)
	}
	if leased {
		if err := f.prepare(ctx); err != nil {
			end()
			return err
		}
	}
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer end()
		err = work()
	}()
	if err := await(ctx, done); err != nil {
		return err
	}
	return err
}

// prepare gets the lease, and clears away what lies past the end.
func (f *file) prepare(ctx context.Context) error {
	_ = f.check() // Handles hear of a loss by themselves.
	if f.lease == nil {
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
	if err := f.awaitFlights(ctx); err != nil {
		return err
	}
	for pause := time.Duration(0); ; pause = min(2*pause+time.Millisecond, 200*time.Millisecond) {
		c, err := v.store.Claim(ctx, f.node.ino, f.junk)
		if errors.Is(err, syscall.ESTALE) {
			f.forsake()
		}
		if err != nil {
			return err
		}
		if c.Lease != nil {
			f.lease, f.size, f.used, f.marks = c.Lease, c.Inode.Size, c.Inode.Used, nil
			f.junk = c.Untrimmed
			f.untrimmed.Store(c.Untrimmed)
			v.mu.Lock()
			f.node.foreign = f.node.foreign || f.node.pagesOf != c.Inode.Stamp
			v.mu.Unlock()
			return nil
		}
		if err := sleep.For(ctx, pause); err != nil {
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

// commit records g, whose data is all written, and any further edit.
func (f *file) commit(g *growth, untrimmed bool, edit func(*meta.Inode, time.Time)) error {
	stamp, err := f.lease.Commit(f.v.life, untrimmed, func(n *meta.Inode, now time.Time) {
		if g.apply(n); edit != nil {
			edit(n, now)
		}
	})
	if err != nil {
		return f.lose(err)
	}
	f.commits++
	if f.grown == g {
		f.grown = nil
	}
	f.stamped(stamp)
	return nil
}

// stamped keeps the kernel's pages valid across a commit of this mount's own.
func (f *file) stamped(stamp uint64) {
	f.v.mu.Lock()
	defer f.v.mu.Unlock()
	if f.node.pagesOf == stamp-1 {
		f.node.pagesOf = stamp
	}
	if f.node.sizeOf == stamp-1 {
		f.node.sizeOf = stamp
	}
}

// drain writes all data.
func (f *file) drain() error {
	f.pushAll()
	if err := f.awaitFlights(f.v.life); err != nil {
		return err
	}
	return f.reap()
}

// sync saves the writes. A cut alone can wait, since the recorded size hides what it removes.
func (f *file) sync() error {
	if f.grown == nil {
		return nil
	}
	if err := f.drain(); err != nil {
		return err
	}
	return f.commit(f.grown, false, nil)
}

// settle leaves nothing for a later holder of the lease to do.
func (f *file) settle() (err error) {
	if err := f.sync(); err != nil {
		return err
	}
	_ = f.check() // No write is left to lose.
	ctx := f.v.life
	switch untrimmed := f.untrimmed.Load(); {
	case f.junk, untrimmed && f.lease == nil:
		err = f.prepare(ctx)
	case untrimmed:
		err = f.trim(ctx, false)
	}
	if err == nil {
		err = f.drain()
	}
	if err != nil || !f.untrimmed.Load() || f.lease == nil {
		return err
	}
	if err := f.lease.Trimmed(ctx); err != nil {
		return err
	}
	f.untrimmed.Store(false)
	return nil
}
