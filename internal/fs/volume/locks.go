package volume

import (
	"context"
	"errors"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
	"github.com/shoal-storage/shoal/internal/sleep"
)

var errLocksLost = errors.New("the mount was silent for so long that the file's locks were taken from it; close the file")

const (
	maxLockPause = 100 * time.Millisecond
	// The kernel tells of a file's last close after the fact. So a flock that is in the
	// way gets this long to go, even for a caller that will not wait.
	flockGrace = 60 * time.Millisecond
	// closeGrace is that for any lock of a file that this mount has just seen a close of.
	closeGrace = 500 * time.Millisecond
)

func (h *Handle) own(l meta.Lock) meta.Lock {
	if self := h.v.store.Self(); self != nil {
		l.Mount = self.ID
	}
	return l
}

// graceEnd returns until when a lock that is in the way of l may be about to go.
func (h *Handle) graceEnd(l meta.Lock) (end time.Time) {
	if l.Owner.Flock {
		end = time.Now().Add(flockGrace)
	}
	h.v.mu.Lock()
	defer h.v.mu.Unlock()
	for _, by := range h.node.lockers {
		if at := by.closed.Add(closeGrace); by != h && at.After(end) {
			end = at
		}
	}
	return end
}

// TestLock returns a lock that is in the way of l, or nil. Its PID is zero if it is
// another mount's.
func (h *Handle) TestLock(ctx context.Context, l meta.Lock) (*meta.Lock, error) {
	l = h.own(l)
	end := h.graceEnd(l)
	for pause := time.Millisecond; ; pause = min(2*pause, maxLockPause) {
		last := time.Now().After(end)
		if err := h.awaitUnlocks(ctx); err != nil {
			return nil, err
		}
		rival, err := h.v.store.TestLock(ctx, h.node.ino, l)
		if rival != nil && rival.Mount != l.Mount {
			rival.PID = 0
		}
		if rival == nil || last {
			return rival, err
		}
		if err := sleep.For(ctx, pause); err != nil {
			return nil, err
		}
	}
}

// Lock sets a lock. If wait is nil, one that is in the way gives EAGAIN. Otherwise Lock
// waits until that is closed, and then gives EINTR.
//
// What was written under a lock is seen by the next to take it, on any mount.
func (h *Handle) Lock(ctx context.Context, l meta.Lock, wait <-chan struct{}) error {
	if l.Type == meta.Unlocked {
		return h.unlock(ctx, l)
	}
	if l.Type == meta.Shared { // It may replace an exclusive one.
		h.saveForOthers(ctx)
	}
	end := h.graceEnd(l)
	for pause := time.Millisecond; ; pause = min(2*pause, maxLockPause) {
		last := wait == nil && time.Now().After(end)
		err := h.usable(false)
		if err == nil {
			err = h.setLock(ctx, h.own(l))
		}
		switch {
		case err == nil:
			_, err = h.v.revalidate(ctx, h.node, nil)
			return err
		case errors.Is(err, meta.ErrLeaseLost): // It has joined again, so usable decides.
			continue
		case !errors.Is(err, syscall.EAGAIN):
			return err
		}
		if l.Owner.Flock { // As on a local disk, or two that convert theirs would wait for ever.
			if err := h.unlock(ctx, meta.Lock{Owner: l.Owner, Last: meta.ToEnd}); err != nil {
				return err
			}
		}
		if last {
			return syscall.EAGAIN
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-wait:
			return syscall.EINTR
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// saveForOthers leaves a lost write for the writer's own calls to report.
func (h *Handle) saveForOthers(ctx context.Context) {
	if h.file.isActive() {
		_ = h.file.do(ctx, false, h.file.sync)
	}
}

func (h *Handle) setLock(ctx context.Context, l meta.Lock) error {
	v, n := h.v, h.node
	if err := h.awaitUnlocks(ctx); err != nil {
		return err
	}
	if err := enter(ctx, h.file.locking); err != nil {
		return err
	}
	defer func() { <-h.file.locking }()
	self := v.store.Self()
	holds, err := v.store.SetLock(ctx, n.ino, l)
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.ENOLCK) || errors.Is(err, meta.ErrLeaseLost) {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	switch by := n.lockers[l.Owner]; {
	case err == nil && !holds:
		n.dropLocker(l.Owner, by)
	case l.Type != meta.Unlocked: // After an error too, since it may have landed.
		if n.lockers == nil {
			n.lockers = map[meta.LockOwner]*Handle{}
		}
		n.lockers[l.Owner], h.lockedAs = h, self
	}
	return err
}

func (n *node) dropLocker(owner meta.LockOwner, by *Handle) {
	delete(n.lockers, owner)
	for _, other := range n.lockers {
		if other == by {
			return
		}
	}
	if by != nil {
		by.lockedAs = nil
	}
}

func (h *Handle) unlock(ctx context.Context, l meta.Lock) error {
	h.v.mu.Lock()
	held := h.node.lockers[l.Owner] != nil
	h.v.mu.Unlock()
	if !held {
		return nil
	}
	if h.saveForOthers(ctx); ctx.Err() != nil {
		return ctx.Err()
	}
	return h.setLock(ctx, h.own(l))
}

// DropLocks ends a process's POSIX locks on the file, as any close does. If ctx ends
// first, that goes on.
func (h *Handle) DropLocks(ctx context.Context, owner uint64) error {
	o := meta.LockOwner{ID: owner}
	err := h.unlock(ctx, meta.Lock{Owner: o, Last: meta.ToEnd})
	h.v.mu.Lock()
	defer h.v.mu.Unlock()
	if h.lockedAs != nil {
		h.closed = time.Now()
	}
	if err != nil {
		h.v.unlockLater(h.node, o)
	}
	return err
}

// unlockLater ends an owner's locks in the background. It is called with Volume.mu held.
func (v *Volume) unlockLater(n *node, owner meta.LockOwner) {
	by := n.lockers[owner]
	if by == nil {
		return
	}
	// The kernel may give the next open file the same id. That one's locks wait for this.
	n.dropLocker(owner, by)
	n.refs++
	before, done := n.unlocking, make(chan struct{})
	n.unlocking = done
	go func() {
		defer v.Forget(n.ino, 1)
		defer close(done)
		if before != nil {
			<-before
		}
		by.saveForOthers(v.life)
		if _, err := v.store.SetLock(v.life, n.ino, by.own(meta.Lock{Owner: owner, Last: meta.ToEnd})); err != nil && v.life.Err() == nil {
			v.opts.Logger.Error("a closed file's locks stay until the unmount", "inode", uint64(n.ino), "err", err)
		}
	}()
}

// awaitUnlocks waits for the locks of closed files to go.
func (h *Handle) awaitUnlocks(ctx context.Context) error {
	h.v.mu.Lock()
	done := h.node.unlocking
	h.v.mu.Unlock()
	if done == nil {
		return nil
	}
	return await(ctx, done)
}
