package meta

import (
	"context"
	"syscall"

	"github.com/shoal-storage/shoal/librados"
)

// Remove takes a name away, which is a directory's if and only if isDir. It returns what
// the name led to. It works on a full cluster.
func (s *Store) Remove(ctx context.Context, dir Ino, name string, isDir bool, path []Link) (ino Ino, err error) {
	err = s.run(ctx, func(t *txn) error {
		if err := t.follow(path); err != nil {
			return err
		}
		parent, err := t.dir(dir, name)
		if err != nil {
			return err
		}
		var n *Inode
		switch ino, n, err = t.child(dir, name); {
		case err != nil:
			return err
		case n == nil:
			return syscall.ENOENT
		}
		if err := t.dropName(parent, ino, n, isDir); err != nil {
			return err
		}
		t.set(entryKey(dir, name), nil)
		t.touchDir(dir, parent)
		t.reserve = true
		return nil
	})
	return ino, err
}

// dropName accounts for the loss of one of n's names. The caller changes the entry, and
// stores the parent.
func (t *txn) dropName(parent *Inode, ino Ino, n *Inode, isDir bool) error {
	switch {
	case isDir && !n.IsDir():
		return syscall.ENOTDIR
	case !isDir && n.IsDir():
		return syscall.EISDIR
	case isDir:
		if !t.isEmpty(ino) {
			return syscall.ENOTEMPTY
		}
		parent.Nlink--
		t.set(ino.in(parentKeys), nil)
		t.dropInode(ino, n)
		return nil
	}
	n.Nlink--
	n.Ctime = t.now
	switch {
	case n.Nlink > 0:
		t.putInode(ino, n)
	case n.Type() == TypeFile:
		t.orphan(ino, n)
	default:
		t.dropInode(ino, n)
	}
	return nil
}

func (t *txn) isEmpty(dir Ino) bool {
	if t.err != nil {
		return false
	}
	from, to := dir.within(entryKeys)
	var page librados.Page
	page, t.err = t.s.page(t.ctx, from, to, 1)
	t.guessed = true // The rest was read at another moment.
	t.steps = append(t.steps, librados.IfOmapEmpty(from, to))
	return len(page.Entries) == 0
}

// orphan stores a file without names. The record tells this time from any other at
// which the file had none.
func (t *txn) orphan(ino Ino, n *Inode) {
	t.putInode(ino, n)
	t.set(ino.in(orphanKeys), encodeNumber(n.Version))
}

func (t *txn) dropInode(ino Ino, n *Inode) {
	t.set(ino.in(inodeKeys), nil)
	if n.Type() == TypeSymlink {
		t.set(ino.in(targetKeys), nil)
	}
	if n.XattrNames > 0 {
		t.steps = append(t.steps, librados.RemoveOmapRange(ino.within(xattrKeys)))
	}
}
