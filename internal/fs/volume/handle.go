package volume

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"syscall"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

// Handle is an open regular file. It is safe for concurrent use.
type Handle struct {
	v      *Volume
	node   *node
	file   *file
	writes bool
	ahead  readAhead

	// Volume.mu guards these.
	heard    *lostWrite   // The last that Sync has reported, or that came before the open.
	lockedAs *meta.Member // Who took its locks.
	closed   time.Time    // The latest close that left it with locks, which may have been the last.
}

func (v *Volume) newHandle(ino meta.Ino, writes bool, opening int) *Handle {
	n := v.hold(ino)
	h := &Handle{v: v, node: n, file: v.fileOf(n), writes: writes}
	v.mu.Lock()
	defer v.mu.Unlock()
	n.opens, n.opening = n.opens+1, n.opening+opening
	if h.heard = h.file.lost; writes {
		h.file.writers++
	}
	return h
}

// OpenFile opens a regular file, and sees all that was closed or synced before on any
// mount. thread is the caller's.
func (v *Volume) OpenFile(ctx context.Context, thread uint32, ino meta.Ino, writes bool) (*Handle, error) {
	if writes && v.opts.ReadOnly {
		return nil, syscall.EROFS
	}
	// It counts as open before the inode is read, so a collector that this read overtakes is told so.
	h := v.newHandle(ino, writes, 1)
	defer func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		h.node.opening--
	}()
	retry := v.isRetry(thread)
	check := func(path []meta.Link) error {
		inode, err := v.revalidate(ctx, h.node, path)
		if err == nil && v.needsLookup(thread, h.node, inode) && !retry {
			err = syscall.ESTALE
		}
		if err != nil || inode.Nlink > 0 {
			return err
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		// On a retry, it had a name when the call began.
		if h.node.letGo || h.node.opens <= h.node.opening && (!retry || writes) {
			return syscall.ESTALE
		}
		return nil
	}
	var err error
	if retry { // The kernel has just walked the path, and will not try a third time.
		err = check(nil)
	} else if err = v.along(check, ino); errors.Is(err, syscall.ESTALE) {
		v.expectRetry(thread)
	}
	if err != nil {
		h.Release()
		return nil, err
	}
	if writes {
		v.mu.Lock()
		h.file.opener = thread
		v.mu.Unlock()
	}
	return h, nil
}

func (v *Volume) expectRetry(thread uint32) {
	v.mu.Lock()
	defer v.mu.Unlock()
	maps.DeleteFunc(v.retries, func(_ uint32, at time.Time) bool { return time.Since(at) > CacheTime })
	v.retries[thread] = time.Now()
}

func (v *Volume) isRetry(thread uint32) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	at, ok := v.retries[thread]
	delete(v.retries, thread)
	return ok && time.Since(at) < CacheTime
}

// Create makes a regular file and opens it. Unless exclusive, a name that is taken gives ESTALE.
func (v *Volume) Create(ctx context.Context, dir meta.Ino, name string, spec meta.New, writes, exclusive bool) (Attr, *Handle, error) {
	spec.Mode, spec.Lease = spec.Mode&^meta.TypeMask|meta.TypeFile, writes
	var h *Handle
	a, err := v.make(ctx, dir, name, spec, func(ino meta.Ino) {
		if h != nil {
			h.Release()
		}
		h = v.newHandle(ino, writes, 0)
		h.file.turn <- struct{}{}
		defer func() { <-h.file.turn }()
		h.file.fresh = true
	})
	if err != nil {
		if h != nil {
			h.Release()
		}
		if !exclusive {
			err = staleIfTaken(err)
		}
		return a, nil, err
	}
	if spec.Nameless {
		v.mu.Lock()
		h.node.nameless, h.node.removed, h.node.links = true, true, nil
		v.mu.Unlock()
	}
	f := h.file
	select {
	case f.turn <- struct{}{}:
		if f.fresh { // Otherwise another mount has asked for it already.
			f.lease, f.fresh = v.store.LeaseOfNew(a.Ino, &a.Inode), false
		}
		<-f.turn
	default:
	}
	return a, h, nil
}

// Alone reports whether the mount has no other handle of the file.
func (h *Handle) Alone() bool {
	h.v.mu.Lock()
	defer h.v.mu.Unlock()
	return h.node.opens == 1
}

// Flush makes the file's writes durable, as close does. Once a write is lost, it and
// Write fail until a Sync has reported that.
func (h *Handle) Flush(ctx context.Context) error {
	if !h.writes {
		return nil
	}
	return h.sync(ctx, false)
}

// Sync makes the file's writes durable, and reports once that some were lost: since the
// open, or before it if nobody has been told.
func (h *Handle) Sync(ctx context.Context) error { return h.sync(ctx, true) }

func (h *Handle) sync(ctx context.Context, hear bool) error {
	var err error
	if h.file.isActive() {
		err = h.file.do(ctx, false, h.file.sync)
	}
	h.v.mu.Lock()
	defer h.v.mu.Unlock()
	if lost := h.file.lost; lost != h.heard || hear && lost != nil && !lost.told {
		if hear {
			h.heard = lost
		}
		return h.file.tell()
	}
	return err
}

// usable refuses work after a loss that the program has yet to deal with.
func (h *Handle) usable(writing bool) error {
	h.v.mu.Lock()
	defer h.v.mu.Unlock()
	switch {
	case h.lockedAs != nil && h.lockedAs != h.v.store.Self():
		return errLocksLost
	case writing && !h.writes:
		return syscall.EBADF
	case writing && h.file.lost != h.heard:
		return h.file.tell()
	}
	return nil
}

// Release ends the handle and its locks. It waits for nothing.
func (h *Handle) Release() {
	h.ahead.dropAll()
	v, n := h.v, h.node
	v.mu.Lock()
	defer v.mu.Unlock()
	for owner, by := range n.lockers {
		if by == h {
			v.unlockLater(n, owner)
		}
	}
	if n.opens--; n.opens == 0 && n.inode != nil && n.inode.Nlink == 0 {
		v.kickCollector()
	}
	if h.writes {
		h.file.opener = 0
		if h.file.writers--; v.active[h.file] {
			signal(v.pressure)
		}
	}
	v.forgetLocked(n.ino, 1)
}

// Write writes at an offset, which with appending is only where the kernel thinks that
// the file ends. As a rule it returns before the data is durable.
func (h *Handle) Write(ctx context.Context, data []byte, off int64, appending bool) (int, error) {
	f := h.file
	if err := enter(ctx, f.turn); err != nil {
		return 0, err
	}
	defer f.leave()
	if err := f.prepare(ctx); err != nil {
		return 0, err
	}
	if err := h.usable(true); err != nil {
		return 0, err
	}
	if f.keepUntil = (time.Time{}); appending {
		if mayContinue(off, len(data)) {
			f.keepUntil = time.Now().Add(restTime)
		}
		h.v.mu.Lock()
		if h.node.foreign {
			off = f.size
		}
		h.v.mu.Unlock()
	}
	if off < 0 || off > meta.MaxFileSize-int64(len(data)) {
		return 0, syscall.EFBIG
	}
	n, err := f.write(ctx, data, off)
	if err != nil {
		err = cmp.Or(h.usable(true), err)
	}
	return n, err
}

// restTime is how long the second part of an append is waited for.
const restTime = time.Second

// mayContinue reports whether a request could be the first part of a write. The kernel sends
// by itself what goes into a first page that it has not read.
func mayContinue(off int64, n int) bool {
	page := int64(os.Getpagesize())
	return off%page != 0 && off%page+int64(n) == page
}

// Allocate is fallocate. It reserves no space. With zero, the range becomes a hole, and
// unless keepSize, the file grows to hold it.
func (h *Handle) Allocate(ctx context.Context, off, n int64, zero, keepSize bool) error {
	switch {
	case off < 0 || n <= 0:
		return syscall.EINVAL
	case n > meta.MaxFileSize-off && !keepSize:
		return syscall.EFBIG
	}
	f := h.file
	return f.do(ctx, true, func() error {
		if err := h.usable(true); err != nil {
			return err
		}
		size := f.size
		if !keepSize {
			size = max(size, off+n)
		}
		if zero && off < f.size {
			if err := f.punch(off, off+min(n, f.size-off)); err != nil || size == f.size {
				return err
			}
		}
		return f.resize(size, nil) // As on a local disk, the times move even if nothing else does.
	})
}
