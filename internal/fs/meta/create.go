package meta

import (
	"context"
	"syscall"
)

// numberBatch is how many inode numbers a mount takes at a time.
const numberBatch = 1024

func (s *Store) newIno(ctx context.Context) (Ino, error) {
	numbers := &s.numbers
	numbers.Lock()
	if numbers.next < numbers.end {
		defer numbers.Unlock()
		numbers.next++
		return numbers.next - 1, nil
	}
	numbers.Unlock()
	var first Ino
	err := s.run(ctx, func(t *txn) error {
		next, err := decodeNumber(t.get(nextKey))
		if first = Ino(next); err == nil && first > maxIno-numberBatch {
			return syscall.ENOSPC
		}
		t.set(nextKey, encodeNumber(first+numberBatch))
		return err
	})
	if err != nil {
		return 0, err
	}
	numbers.Lock()
	defer numbers.Unlock()
	numbers.next, numbers.end = first+1, first+numberBatch
	return first, nil
}

// New describes a file of any type that is to be made.
type New struct {
	Mode, UID, GID, Rdev uint32
	Target               string // Of a symlink.
	Lease                bool   // The mount takes the lease at once.
	Nameless             bool   // It starts as an orphan, and the name is ignored.
}

// Make makes a file. reserved hears its number before anyone else can learn it.
func (s *Store) Make(ctx context.Context, dir Ino, name string, spec New, path []Link, reserved func(Ino)) (ino Ino, n *Inode, err error) {
	if len(spec.Target) > MaxTarget {
		return 0, nil, syscall.ENAMETOOLONG
	}
	if ino, err = s.newIno(ctx); err != nil {
		return 0, nil, err
	}
	reserved(ino)
	if spec.Nameless {
		name = "-"
	}
	err = s.run(ctx, func(t *txn) error {
		if err := t.follow(path); err != nil {
			return err
		}
		parent, err := t.dir(dir, name)
		if err != nil {
			return err
		}
		n = &Inode{Mode: spec.Mode, UID: spec.UID, GID: spec.GID, Nlink: 1, Atime: t.now, Mtime: t.now, Ctime: t.now}
		if parent.Mode&setGID != 0 {
			n.GID = parent.GID
		}
		switch n.Type() {
		case TypeDir:
			if parent.Nlink >= MaxLinks {
				return syscall.EMLINK
			}
			n.Nlink, n.Mode = 2, n.Mode|parent.Mode&setGID
			parent.Nlink++
			t.set(ino.in(parentKeys), encodeNumber(dir))
		case TypeSymlink:
			n.Size = int64(len(spec.Target))
			t.set(ino.in(targetKeys), []byte(spec.Target))
		case TypeFile:
			if spec.Lease && t.self != nil {
				n.Writer = t.self.ID
			}
		case TypeBlock, TypeChar:
			n.Rdev = spec.Rdev
		case TypeFIFO, TypeSocket:
		default:
			return syscall.EINVAL
		}
		if spec.Nameless {
			n.Nlink = 0
			t.orphan(ino, n)
			return nil
		}
		t.putInode(ino, n)
		return t.addName(dir, parent, name, target{ino, n.Type()})
	})
	return ino, n, err
}

func (t *txn) addName(dir Ino, parent *Inode, name string, to target) error {
	if t.get(entryKey(dir, name)) != nil {
		return syscall.EEXIST
	}
	t.set(entryKey(dir, name), to.encode())
	t.touchDir(dir, parent)
	return nil
}

func (t *txn) touchDir(ino Ino, dir *Inode) {
	dir.Mtime, dir.Ctime = t.now, t.now
	t.putInode(ino, dir)
}

// AddLink gives a file one more name. With adopt, the file may be an orphan.
func (s *Store) AddLink(ctx context.Context, ino, dir Ino, name string, adopt bool, path []Link) (n *Inode, err error) {
	err = s.run(ctx, func(t *txn) error {
		if err := t.follow(path, ino.in(inodeKeys)); err != nil {
			return err
		}
		parent, err := t.dir(dir, name)
		if err != nil {
			return err
		}
		switch n, err = t.inode(ino); {
		case err != nil:
			return err
		case n.IsDir():
			return syscall.EPERM
		case n.Nlink >= MaxLinks:
			return syscall.EMLINK
		case n.Nlink == 0 && !adopt:
			return syscall.ENOENT
		case n.Nlink == 0:
			t.set(ino.in(orphanKeys), nil)
		}
		n.Nlink++
		n.Ctime = t.now
		t.putInode(ino, n)
		return t.addName(dir, parent, name, target{ino, n.Type()})
	})
	return n, err
}
