package meta

import (
	"context"
	"fmt"
	"syscall"
	"time"
)

// Link says that a name in a directory leads to an inode.
type Link struct {
	Dir  Ino
	Name string
	Ino  Ino
}

// MovedError names links that the caller relied on, and that no longer hold. It matches ESTALE.
type MovedError struct{ Links []Link }

func (e *MovedError) Error() string { return fmt.Sprintf("%q was moved or removed", e.Links[0].Name) }

func (e *MovedError) Unwrap() error { return syscall.ESTALE }

// follow checks the links by which the caller came, and reads some more keys with them.
func (t *txn) follow(path []Link, more ...string) error {
	for _, l := range path {
		more = append(more, entryKey(l.Dir, l.Name))
	}
	t.want(more...)
	var moved []Link
	for _, l := range path {
		if to, err := decodeTarget(t.get(entryKey(l.Dir, l.Name))); err != nil || to.ino != l.Ino {
			moved = append(moved, l)
		}
	}
	if moved != nil {
		return &MovedError{moved}
	}
	return nil
}

// dir returns a directory in which name could be.
func (t *txn) dir(ino Ino, name string) (*Inode, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	t.want(ino.in(inodeKeys), entryKey(ino, name))
	n, err := t.inode(ino)
	if err == nil && !n.IsDir() {
		return nil, syscall.ENOTDIR
	}
	return n, err
}

func checkName(name string) error {
	if len(name) > MaxName {
		return syscall.ENAMETOOLONG
	}
	for i := range len(name) {
		if name[i] == '/' || name[i] == 0 {
			return syscall.EINVAL
		}
	}
	if name == "" || name == "." || name == ".." {
		return syscall.EINVAL
	}
	return nil
}

// child returns a nil Inode if the directory has no such name.
func (t *txn) child(dir Ino, name string) (Ino, *Inode, error) {
	value := t.get(entryKey(dir, name))
	if value == nil {
		return 0, nil, nil
	}
	to, err := decodeTarget(value)
	if err != nil {
		return 0, nil, err
	}
	if value = t.get(to.ino.in(inodeKeys)); value == nil {
		return 0, nil, damaged("directory", fmt.Errorf("%q leads to no inode", name))
	}
	n, err := decodeInode(value)
	return to.ino, n, err
}

// Lookup finds a name. Like all calls that take a path, it gives a *MovedError unless
// those links hold at the same moment.
func (s *Store) Lookup(ctx context.Context, dir Ino, name string, path []Link) (ino Ino, n *Inode, err error) {
	if err := checkName(name); err != nil {
		return 0, nil, err
	}
	err = s.run(ctx, func(t *txn) (err error) {
		if err = t.follow(path, dir.in(inodeKeys), entryKey(dir, name)); err != nil {
			return err
		}
		if _, err = t.dir(dir, name); err != nil {
			return err
		}
		if ino, n, err = t.child(dir, name); n == nil && err == nil {
			return syscall.ENOENT
		}
		return err
	})
	return ino, n, err
}

// Inode reads an inode.
func (s *Store) Inode(ctx context.Context, ino Ino, path []Link) (n *Inode, err error) {
	err = s.run(ctx, func(t *txn) (err error) {
		if err = t.follow(path, ino.in(inodeKeys)); err == nil {
			n, err = t.inode(ino)
		}
		return err
	})
	return n, err
}

// Parent returns the directory that holds another.
func (s *Store) Parent(ctx context.Context, dir Ino, path []Link) (parent Ino, err error) {
	err = s.run(ctx, func(t *txn) (err error) {
		if err = t.follow(path, dir.in(inodeKeys), dir.in(parentKeys)); err == nil {
			parent, err = t.parent(dir)
		}
		return err
	})
	return parent, err
}

func (t *txn) parent(dir Ino) (Ino, error) {
	value := t.get(dir.in(parentKeys))
	if value == nil {
		return 0, syscall.ESTALE
	}
	parent, err := decodeNumber(value)
	return Ino(parent), err
}

// Readlink returns a symlink's target.
func (s *Store) Readlink(ctx context.Context, ino Ino) ([]byte, error) {
	values, err := s.get(ctx, ino.in(targetKeys))
	if err == nil && len(values) == 0 {
		err = syscall.ESTALE
	}
	return values[ino.in(targetKeys)], err
}

// Entry is a name in a directory.
type Entry struct {
	Name  string
	Ino   Ino
	Type  uint32
	Inode *Inode // Nil unless it was asked for, and could be read.
}

// Page is a run of a directory's entries, in the order of their names' bytes.
type Page struct {
	Entries []Entry
	More    bool
	Since   time.Time // No part of it is older.
}

// ReadDir reads up to limit entries after a name, in two round trips with their inodes.
func (s *Store) ReadDir(ctx context.Context, dir Ino, after string, limit int, inodes bool) (Page, error) {
	p := Page{Since: time.Now()}
	prefix, to := dir.within(entryKeys)
	raw, err := s.page(ctx, prefix+after+"\x00", to, limit)
	if err != nil {
		return p, err
	}
	p.Entries, p.More = make([]Entry, len(raw.Entries)), raw.More
	keys := make([]string, len(raw.Entries))
	for i, e := range raw.Entries {
		to, err := decodeTarget(e.Value)
		if err != nil {
			return p, err
		}
		p.Entries[i], keys[i] = Entry{Name: e.Key[len(prefix):], Ino: to.ino, Type: to.typ}, to.ino.in(inodeKeys)
		s.hints.put(e.Key, e.Value)
	}
	if !inodes || len(keys) == 0 {
		return p, nil
	}
	values, err := s.get(ctx, keys...)
	for i, key := range keys {
		if value, ok := values[key]; ok {
			p.Entries[i].Inode, _ = decodeInode(value) // A lookup of that name will tell.
			s.hints.put(key, value)
		}
	}
	return p, err
}
