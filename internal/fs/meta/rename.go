package meta

import (
	"context"
	"errors"
	"syscall"
)

// RenameMode says what a rename does about a name that is taken.
type RenameMode int

// The modes of renameat2.
const (
	Replace RenameMode = iota
	NoReplace
	Exchange
)

// Rename moves a name, atomically. It returns what the two names led to before, with 0
// for nothing. It works on a full cluster.
func (s *Store) Rename(ctx context.Context, fromDir Ino, fromName string, toDir Ino, toName string, mode RenameMode, path []Link) (moved, other Ino, err error) {
	err = s.run(ctx, func(t *txn) error {
		if err := t.follow(path); err != nil {
			return err
		}
		from, err := t.end(fromDir, fromName)
		if err != nil {
			return err
		}
		to, err := t.end(toDir, toName)
		if err != nil {
			return err
		}
		if fromDir == toDir {
			to.parent = from.parent
		}
		moved, other = from.ino, to.ino
		t.reserve = true
		return t.rename(from, to, mode)
	})
	return moved, other, err
}

// end is one side of a rename.
type end struct {
	dir    Ino
	parent *Inode
	name   string
	ino    Ino
	inode  *Inode
}

func (t *txn) end(dir Ino, name string) (e end, err error) {
	e.dir, e.name = dir, name
	if e.parent, err = t.dir(dir, name); err == nil {
		e.ino, e.inode, err = t.child(dir, name)
	}
	return e, err
}

func (t *txn) rename(from, to end, mode RenameMode) error {
	switch {
	case from.inode == nil, to.inode == nil && mode == Exchange:
		return syscall.ENOENT
	case to.inode != nil && mode == NoReplace:
		return syscall.EEXIST
	case from.ino == to.ino:
		return nil
	}
	if err := t.move(from, to); err != nil {
		return err
	}
	var err error
	if mode == Exchange {
		err = t.move(to, from)
	} else {
		if to.inode != nil {
			err = t.dropName(to.parent, to.ino, to.inode, from.inode.IsDir())
		}
		t.set(entryKey(from.dir, from.name), nil)
	}
	t.touchDir(from.dir, from.parent)
	t.touchDir(to.dir, to.parent)
	return err
}

// move has to's name lead to from's inode.
func (t *txn) move(from, to end) error {
	if from.inode.IsDir() && from.dir != to.dir {
		if err := t.outside(from.ino, to.dir); err != nil {
			return err
		}
		from.parent.Nlink--
		to.parent.Nlink++
		t.set(from.ino.in(parentKeys), encodeNumber(to.dir))
	}
	from.inode.Ctime = t.now
	t.putInode(from.ino, from.inode)
	t.set(entryKey(to.dir, to.name), target{from.ino, from.inode.Type()}.encode())
	return nil
}

// outside makes sure that dir is not at or below top. All of dir's ancestors become
// guards, so two renames cannot together make a cycle.
func (t *txn) outside(top, dir Ino) (err error) {
	passed := map[Ino]bool{}
	for dir != Root {
		switch {
		case dir == top:
			return syscall.EINVAL
		case passed[dir]:
			return damaged("tree", errors.New("a directory is its own ancestor"))
		}
		passed[dir] = true
		if dir, err = t.parent(dir); err != nil {
			return err
		}
	}
	return nil
}
