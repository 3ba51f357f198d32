package volume

import "github.com/shoal-storage/shoal/internal/fs/meta"

// lostWrite is a write that was accepted and could not be stored.
type lostWrite struct {
	cause error
	told  bool // A write, close or fsync has returned it. Volume.mu guards this.
}

func (e *lostWrite) Error() string { return "an earlier write was lost: " + e.cause.Error() }

func (e *lostWrite) Unwrap() error { return e.cause }

// check finds out whether a flight has failed, or the mount has been taken for dead.
func (f *file) check() error {
	if f.lease != nil && !f.lease.Valid() {
		return f.lose(meta.ErrLeaseLost)
	}
	return f.reap()
}

// lose gives up the lease, and all writes that the inode does not have yet. The file goes
// back to its recorded size, which the next claim reads. It returns a *lostWrite if any of
// those writes had been accepted, and otherwise cause.
func (f *file) lose(cause error) error {
	v := f.v
	if f.grown != nil {
		v.opts.Logger.Error("writes were lost; write, fsync and close will say so", "inode", uint64(f.node.ino), "err", cause)
	}
	f.dropChunks()
	if f.junk = true; !f.lease.Valid() {
		f.forsake()
	}
	v.mu.Lock()
	if f.node.foreign = true; f.grown != nil {
		if f.lost == nil || f.lost.told {
			v.untold++
		}
		f.lost = &lostWrite{cause: cause}
		cause = f.lost
	}
	v.mu.Unlock()
	f.lease, f.grown = nil, nil
	f.era++
	f.changed()
	// The kernel's pages show what was lost. It may be waiting for this very turn with one locked.
	go v.opts.Invalidate(f.node.ino, true)
	return cause
}

// tell returns the latest loss, for a program to hear of. It is called with Volume.mu held.
func (f *file) tell() error {
	if !f.lost.told {
		f.lost.told = true
		f.v.untold--
	}
	return f.lost
}
