package meta

import (
	"context"
	"syscall"
	"time"
)

// Edit changes an inode. edit may be called several times, and must leave the type, the
// links, the lease and the size alone. It works on a full cluster.
func (s *Store) Edit(ctx context.Context, ino Ino, edit func(n *Inode, now time.Time)) error {
	return s.run(ctx, func(t *txn) error {
		n, err := t.inode(ino)
		if err != nil {
			return err
		}
		edit(n, t.now)
		t.putInode(ino, n)
		t.reserve = true
		return nil
	})
}

func xattrKey(ino Ino, name string) (string, error) {
	if name == "" || len(name) > MaxName {
		return "", syscall.ERANGE
	}
	return ino.in(xattrKeys) + name, nil
}

// Xattr returns an xattr's value, or ENODATA.
func (s *Store) Xattr(ctx context.Context, ino Ino, name string) ([]byte, error) {
	key, err := xattrKey(ino, name)
	if err != nil {
		return nil, err
	}
	values, err := s.get(ctx, key)
	value, ok := values[key]
	if err == nil && !ok {
		err = syscall.ENODATA
	}
	return value, err
}

// Xattrs returns the names of an inode's xattrs, in order.
func (s *Store) Xattrs(ctx context.Context, ino Ino) (names []string, err error) {
	from, to := ino.within(xattrKeys)
	for e, err := range s.scan(ctx, from, to) {
		if err != nil {
			return nil, err
		}
		names = append(names, e.Key[len(from):])
	}
	return names, nil
}

// XattrMode says whether an xattr must be there before.
type XattrMode int

// The modes of setxattr.
const (
	XattrAny XattrMode = iota
	XattrCreate
	XattrReplace
)

// SetXattr sets an xattr.
func (s *Store) SetXattr(ctx context.Context, ino Ino, name string, value []byte, mode XattrMode) error {
	if len(value) > MaxXattrValue {
		return syscall.E2BIG
	}
	return s.changeXattr(ctx, ino, name, append([]byte{}, value...), mode)
}

// RemoveXattr removes an xattr, or gives ENODATA.
func (s *Store) RemoveXattr(ctx context.Context, ino Ino, name string) error {
	return s.changeXattr(ctx, ino, name, nil, XattrReplace)
}

func (s *Store) changeXattr(ctx context.Context, ino Ino, name string, value []byte, mode XattrMode) error {
	key, err := xattrKey(ino, name)
	if err != nil {
		return err
	}
	return s.run(ctx, func(t *txn) error {
		t.want(ino.in(inodeKeys), key)
		n, err := t.inode(ino)
		switch had := t.get(key) != nil; {
		case err != nil:
			return err
		case had && mode == XattrCreate:
			return syscall.EEXIST
		case !had && mode == XattrReplace:
			return syscall.ENODATA
		case value == nil:
			n.XattrNames = max(n.XattrNames-len(name)-1, 0)
			t.reserve = true
		case !had:
			if n.XattrNames += len(name) + 1; n.XattrNames > MaxXattrNames {
				return syscall.ENOSPC
			}
		}
		n.Ctime = t.now
		t.putInode(ino, n)
		t.set(key, value)
		return nil
	})
}
