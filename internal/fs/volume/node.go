package volume

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

const (
	// CacheTime is the longest that the kernel may go by a name or by attributes.
	CacheTime = time.Second
	// linkTime allows for the way from here to the kernel, and back.
	linkTime = 2 * CacheTime

	maxLinksKept, maxPathChecked = 4, 64
)

// node is an inode that the kernel or a call refers to. Volume.mu guards it.
type node struct {
	ino     meta.Ino
	refs    uint64
	opens   int
	opening int // Those of them that have yet to check that the file is there.

	inode   *meta.Inode // The newest that was seen. It never changes in place.
	fetched time.Time
	gone    bool
	unsaved *growth // What writes have changed since.

	links    []link    // Names by which the kernel may come without asking.
	named    time.Time // When the kernel was last given one.
	removed  bool      // This mount took a name of it away.
	nameless bool      // It was made without a name, so it may get one.
	letGo    bool      // It is an orphan that this mount has said it does not need.

	pagesOf uint64 // The Stamp that the kernel's pages belong to.
	sizeOf  uint64 // The same for its size.
	foreign bool   // Another mount has written it, so the kernel's size may be wrong.
	// edition rises whenever data that was read ahead may have become stale.
	edition atomic.Uint64

	file      *file
	lockers   map[meta.LockOwner]*Handle // Each with the last that it locked through.
	unlocking chan struct{}              // Closed when the locks of closed files are gone.
}

type link struct {
	meta.Link
	given time.Time
}

// cached reports whether the kernel may still go by the name. Another mount may have changed it long ago.
func (l link) cached() bool { return time.Since(l.given) < CacheTime }

// Attr describes an inode, with this mount's unsaved writes.
type Attr struct {
	Ino meta.Ino
	meta.Inode
	Valid time.Duration // For so long it may be cached, as may the name that led to it.
}

// holdLocked returns the node of an inode, which stays until Forget.
func (v *Volume) holdLocked(ino meta.Ino) *node {
	n := v.nodes[ino]
	if n == nil {
		n = &node{ino: ino}
		v.nodes[ino] = n
	}
	n.refs++
	return n
}

func (v *Volume) hold(ino meta.Ino) *node {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.holdLocked(ino)
}

// Forget drops references. Each Attr that came with a name counts as one.
func (v *Volume) Forget(ino meta.Ino, refs uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.forgetLocked(ino, refs)
}

func (v *Volume) forgetLocked(ino meta.Ino, refs uint64) {
	if n := v.nodes[ino]; n != nil {
		if n.refs -= min(refs, n.refs); n.refs == 0 && ino != meta.Root {
			delete(v.nodes, ino)
		}
	}
}

func (v *Volume) observe(ino meta.Ino, inode *meta.Inode, since time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if n := v.nodes[ino]; n != nil {
		n.observe(inode, since)
	}
}

// observe never goes back to an older version, so a slow read cannot undo a write.
func (n *node) observe(inode *meta.Inode, since time.Time) {
	switch {
	case inode == nil:
		n.gone = true
		return
	case n.inode == nil:
		n.pagesOf = inode.Stamp
	case inode.Version < n.inode.Version:
		return
	case inode.Stamp != n.inode.Stamp:
		n.edition.Add(1)
	}
	n.inode, n.letGo = inode, n.letGo && inode.Nlink == 0
	if since.After(n.fetched) {
		n.fetched = since
	}
}

func (n *node) attr() Attr {
	a := Attr{n.ino, *n.inode, max(CacheTime-time.Since(n.fetched), 0)}
	if n.unsaved != nil {
		n.unsaved.apply(&a.Inode)
	}
	return a
}

// name records that the kernel is told of a link.
func (v *Volume) name(l meta.Link, inode *meta.Inode, since time.Time) Attr {
	v.mu.Lock()
	defer v.mu.Unlock()
	n := v.holdLocked(l.Ino)
	n.observe(inode, since)
	n.addLink(l)
	n.sizeOf = n.inode.Stamp
	return n.attr()
}

func (n *node) addLink(l meta.Link) {
	n.dropLink(l)
	n.named = time.Now()
	n.links = append(n.links[max(len(n.links)-maxLinksKept+1, 0):], link{l, n.named})
}

func (n *node) dropLink(l meta.Link) {
	n.links = slices.DeleteFunc(n.links, func(old link) bool { return old.Link == l })
}

// along runs an operation that checks, in its own round trip, the cached names by which
// the kernel may have come to some inodes. If another mount has changed one, the ESTALE
// has the kernel walk the path afresh. So names are cached, and still never stale for an
// open or a change. Only calls that take a path are repeated like that.
func (v *Volume) along(op func(path []meta.Link) error, ends ...meta.Ino) error {
	var path []meta.Link
	now := time.Now()
	v.mu.Lock()
	for i := 0; i < len(ends) && len(path) < maxPathChecked; i++ {
		if n := v.nodes[ends[i]]; n != nil && !slices.Contains(ends[:i], n.ino) {
			for _, l := range n.links {
				if now.Sub(l.given) < linkTime {
					path, ends = append(path, l.Link), append(ends, l.Dir)
				}
			}
		}
	}
	v.mu.Unlock()
	err := op(path)
	if moved, ok := errors.AsType[*meta.MovedError](err); ok {
		v.mu.Lock()
		defer v.mu.Unlock()
		for _, l := range moved.Links {
			if n := v.nodes[l.Ino]; n != nil {
				n.dropLink(l)
			}
		}
	}
	return err
}

// GetAttr describes an inode, as it was at most CacheTime ago.
func (v *Volume) GetAttr(ctx context.Context, ino meta.Ino) (Attr, error) {
	n := v.hold(ino)
	defer v.Forget(ino, 1)
	v.mu.Lock()
	fresh := n.gone || n.inode != nil && time.Since(n.fetched) < CacheTime*9/10
	v.mu.Unlock()
	if !fresh {
		if _, err := v.store.Inode(ctx, ino, nil); err != nil && !errors.Is(err, syscall.ESTALE) {
			return Attr{}, err
		}
	}
	return v.describe(n)
}

// describe asks nobody.
func (v *Volume) describe(n *node) (Attr, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if n.inode == nil || n.gone && !n.removed {
		return Attr{}, syscall.ESTALE
	}
	a := n.attr()
	if n.gone { // Such as a working directory that was removed.
		a.Nlink = 0
	}
	return a, nil
}

// editRemoved changes an inode that lives on only in this mount, which took its last name
// away: a working directory, or an open FIFO. It reports whether ino is one.
func (v *Volume) editRemoved(ino meta.Ino, edit func(*meta.Inode, time.Time)) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	n := v.nodes[ino]
	if n == nil || n.inode == nil || !n.gone || !n.removed || slices.ContainsFunc(n.links, link.cached) {
		return false
	}
	inode := *n.inode
	edit(&inode, time.Now())
	n.inode = &inode
	return true
}

// revalidate reads an inode, and has the kernel drop what other mounts have outdated.
func (v *Volume) revalidate(ctx context.Context, n *node, path []meta.Link) (*meta.Inode, error) {
	v.mu.Lock()
	before := n.inode
	v.mu.Unlock()
	inode, err := v.store.Inode(ctx, n.ino, path)
	if err != nil {
		return nil, err
	}
	v.mu.Lock()
	stale := n.pagesOf < inode.Stamp
	n.foreign = n.foreign || stale
	v.mu.Unlock()
	if stale || before == nil || before.Version < inode.Version {
		v.opts.Invalidate(n.ino, stale)
	}
	v.mu.Lock() // Only now, or another open could find the old pages.
	defer v.mu.Unlock()
	n.pagesOf = max(n.pagesOf, inode.Stamp)
	return inode, nil
}
