package meta

import (
	"context"
	"errors"
	"syscall"
	"time"
)

// ErrLeaseLost means that the mount was taken for dead while it held a lease.
var ErrLeaseLost = errors.New("the mount was silent for so long that it lost the right to write the file")

// Lease is one mount's right to change a file's data and size.
//
// Invariant: unless a file's Writer is a member that is working on it, or has died, or
// the file is marked as untrimmed, no data lies past its size. So what a file grows over reads as zeros.
type Lease struct {
	Holder *Member
	Ino    Ino
	s      *Store
}

// Claim is the result of an attempt to take a lease.
type Claim struct {
	Lease     *Lease  // Nil if a live mount has it.
	Rival     MountID // That mount.
	Inode     *Inode
	Untrimmed bool // There may be data past the size.
}

// Claim takes a file's lease, if it is this mount's already, or that of no live mount.
// With lost, the mount has changed data that it could not record, and so takes over from
// itself as from a dead one.
func (s *Store) Claim(ctx context.Context, ino Ino, lost bool) (c Claim, err error) {
	if s.Self() == nil {
		return c, syscall.EROFS
	}
	err = s.run(ctx, func(t *txn) (err error) {
		t.want(ino.in(inodeKeys), ino.in(untrimmedKeys))
		c = Claim{Untrimmed: t.get(ino.in(untrimmedKeys)) != nil}
		if c.Inode, err = t.inode(ino); err != nil {
			return err
		}
		switch writer := c.Inode.Writer; {
		case writer == t.self.ID && !lost:
		case writer != t.self.ID && writer != 0 && t.isMember(writer):
			c.Rival = writer
			return nil
		default:
			if writer != 0 { // It may have written more than it recorded.
				c.Untrimmed = true
				c.Inode.Stamp++
				t.set(ino.in(untrimmedKeys), []byte{})
			}
			t.reserve = true
			t.setWriter(ino, c.Inode, t.self.ID)
		}
		c.Lease = &Lease{t.self, ino, s}
		return nil
	})
	return c, err
}

// setWriter makes an orphan a new one. A mount that has joined again may have it open,
// and yet not have been asked by a collector that is about to discard it.
func (t *txn) setWriter(ino Ino, n *Inode, writer MountID) {
	if n.Writer = writer; n.Nlink == 0 {
		t.orphan(ino, n)
	} else {
		t.putInode(ino, n)
	}
}

// LeaseOfNew returns the lease that Make took, or nil if that is void by now.
func (s *Store) LeaseOfNew(ino Ino, n *Inode) *Lease {
	if self := s.Self(); self != nil && self.ID == n.Writer {
		return &Lease{self, ino, s}
	}
	return nil
}

// Valid reports whether the mount still is the member that took the lease, as far as it knows.
func (l *Lease) Valid() bool { return l != nil && l.s.Self() == l.Holder }

func (l *Lease) run(ctx context.Context, plan func(*txn, *Inode) error) error {
	return l.s.run(ctx, func(t *txn) error {
		n, err := t.inode(l.Ino)
		switch {
		case err != nil:
			return err
		case t.self != l.Holder || n.Writer != l.Holder.ID:
			return ErrLeaseLost
		}
		t.reserve = true
		return plan(t, n)
	})
}

// Commit records a change of the data, and returns the new Stamp. edit may set the size,
// and may be called several times. With untrimmed, the caller has yet to remove data
// past the new size.
func (l *Lease) Commit(ctx context.Context, untrimmed bool, edit func(n *Inode, now time.Time)) (stamp uint64, err error) {
	err = l.run(ctx, func(t *txn, n *Inode) error {
		edit(n, t.now)
		n.Stamp++
		stamp = n.Stamp
		t.putInode(l.Ino, n)
		if untrimmed {
			t.set(l.Ino.in(untrimmedKeys), []byte{})
		}
		return nil
	})
	return stamp, err
}

// Trimmed records that no data lies past the size.
func (l *Lease) Trimmed(ctx context.Context) error {
	return l.run(ctx, func(t *txn, _ *Inode) error {
		t.set(l.Ino.in(untrimmedKeys), nil)
		return nil
	})
}

// HandOver gives the lease to another mount. All data must be written, and trimmed.
func (l *Lease) HandOver(ctx context.Context, to MountID) error {
	return l.run(ctx, func(t *txn, n *Inode) error {
		t.setWriter(l.Ino, n, to)
		return nil
	})
}

// Abandoned returns the untrimmed files that no live mount is responsible for.
func (s *Store) Abandoned(ctx context.Context) (files []Ino, err error) {
	from, to := all(untrimmedKeys)
	for e, err := range s.scan(ctx, from, to) {
		if err != nil {
			return nil, err
		}
		ino, abandoned := Ino(numberIn(e.Key)), false
		err = s.run(ctx, func(t *txn) error {
			n, err := t.inode(ino)
			abandoned = err == nil && n.Nlink > 0 && !t.isMember(n.Writer)
			return nil
		})
		if err != nil {
			return nil, err
		}
		if abandoned {
			files = append(files, ino)
		}
	}
	return files, nil
}
