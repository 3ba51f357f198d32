package meta

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"slices"
	"syscall"

	"github.com/shoal-storage/shoal/internal/codec"
)

// MaxLocks bounds the ranges that are locked in one file.
const MaxLocks = 4096

// LockType is what a lock allows others.
type LockType uint8

// The types, whose values are stored.
const (
	Unlocked LockType = iota
	Shared
	Exclusive
)

// LockOwner is a process or an open file, within one mount. flock and POSIX locks never meet.
type LockOwner struct {
	ID    uint64
	Flock bool
}

// ToEnd is the Last of a lock that covers the rest of a file.
const ToEnd = math.MaxInt64

// Lock is an advisory lock on some bytes.
type Lock struct {
	Mount       MountID
	Owner       LockOwner
	PID         uint32
	Type        LockType
	First, Last uint64
}

func (l Lock) sameOwner(o Lock) bool { return l.Mount == o.Mount && l.Owner == o.Owner }

func (l Lock) blocks(o Lock) bool {
	return !l.sameOwner(o) && l.Owner.Flock == o.Owner.Flock && l.First <= o.Last && o.First <= l.Last &&
		o.Type != Unlocked && (l.Type == Exclusive || o.Type == Exclusive)
}

func encodeLocks(locks []Lock) []byte {
	if len(locks) == 0 {
		return nil
	}
	b := codec.Uint(nil, len(locks))
	for _, l := range locks {
		b = codec.Bool(codec.Fixed(codec.Fixed(b, l.Mount), l.Owner.ID), l.Owner.Flock)
		b = codec.Uint(codec.Uint(codec.Uint(codec.Uint(b, l.PID), l.Type), l.First), l.Last)
	}
	return b
}

func decodeLocks(b []byte) ([]Lock, error) {
	if b == nil {
		return nil, nil
	}
	r := codec.NewReader(b)
	locks := codec.ReadList(&r, 2*MaxLocks, 21, func(r *codec.Reader) Lock {
		return Lock{MountID(r.Fixed()), LockOwner{r.Fixed(), r.Bool()}, r.Uint32(), LockType(r.UpTo(uint64(Exclusive))), r.UpTo(ToEnd), r.UpTo(ToEnd)}
	})
	if err := r.End(); err != nil {
		return nil, damaged("record of locks", err)
	}
	return locks, nil
}

// rival returns a live lock that blocks want, and drops from locks the dead ones that do.
func (t *txn) rival(locks []Lock, want Lock) (rest []Lock, rival *Lock) {
	for {
		i := slices.IndexFunc(locks, func(l Lock) bool { return l.blocks(want) })
		if i < 0 {
			return locks, nil
		}
		l := locks[i]
		if t.isMember(l.Mount) {
			return locks, &l
		}
		locks = slices.DeleteFunc(locks, func(o Lock) bool { return o.Mount == l.Mount })
	}
}

// liveLocks drops the locks of dead mounts, which otherwise stay while they block nobody.
func (t *txn) liveLocks(locks []Lock) []Lock {
	live := map[MountID]bool{}
	return slices.DeleteFunc(locks, func(l Lock) bool {
		if _, asked := live[l.Mount]; !asked {
			live[l.Mount] = t.isMember(l.Mount)
		}
		return !live[l.Mount]
	})
}

// TestLock returns a lock that stands in the way of want, or nil.
func (s *Store) TestLock(ctx context.Context, ino Ino, want Lock) (rival *Lock, err error) {
	err = s.run(ctx, func(t *txn) error {
		locks, err := decodeLocks(t.get(ino.in(lockKeys)))
		_, rival = t.rival(locks, want)
		return err
	})
	return rival, err
}

// SetLock sets the type of a range for want's owner, or gives EAGAIN. It reports whether
// that owner has any lock afterwards. It works on a full cluster.
func (s *Store) SetLock(ctx context.Context, ino Ino, want Lock) (holds bool, err error) {
	key := ino.in(lockKeys)
	err = s.run(ctx, func(t *txn) error {
		switch {
		case t.self == nil:
			return syscall.ENOLCK
		case want.Type != Unlocked && t.self.ID != want.Mount:
			return ErrLeaseLost
		}
		before := t.get(key)
		locks, err := decodeLocks(before)
		if err != nil {
			return err
		}
		locks, rival := t.rival(locks, want)
		if rival != nil {
			return syscall.EAGAIN
		}
		if locks = withLock(locks, want); len(locks) > MaxLocks {
			locks = t.liveLocks(locks)
		}
		if len(locks) > MaxLocks && want.Type != Unlocked || len(locks) > 2*MaxLocks {
			return syscall.ENOLCK
		}
		holds = slices.ContainsFunc(locks, want.sameOwner)
		if after := encodeLocks(locks); !bytes.Equal(before, after) {
			t.set(key, after)
			t.reserve = true
		}
		return nil
	})
	return holds, err
}

// withLock cuts want's range out of its owner's locks, and merges it with its neighbours.
func withLock(locks []Lock, want Lock) (result []Lock) {
	cut := want
	for _, l := range locks {
		switch {
		case !l.sameOwner(cut) || l.Last+1 < cut.First || cut.Last+1 < l.First:
			result = append(result, l)
		case l.Type == cut.Type:
			want.First, want.Last = min(want.First, l.First), max(want.Last, l.Last)
		default:
			if below := l; l.First < cut.First {
				below.Last = min(l.Last, cut.First-1)
				result = append(result, below)
			}
			if above := l; l.Last > cut.Last {
				above.First = max(l.First, cut.Last+1)
				result = append(result, above)
			}
		}
	}
	if want.Type != Unlocked {
		result = append(result, want)
	}
	slices.SortStableFunc(result, func(a, b Lock) int { return cmp.Compare(a.First, b.First) })
	return result
}
