package meta

import (
	"context"
	"iter"
	"math/bits"
)

// A file's first data object may always exist. Any other is marked before it is written,
// and unmarked after it is removed. So removing a sparse file costs what it holds, and
// not what it spans.

// MarkGroup is how many objects one record covers.
const MarkGroup = 64

func markKey(ino Ino, group int64) string { return ino.in(markKeys) + number(group) }

func (t *txn) marks(key string) (uint64, error) {
	if value := t.get(key); value != nil {
		return decodeNumber(value)
	}
	return 0, nil
}

// Mark marks object n and up to ahead more of its group, unless n is marked. It returns
// the group's marks, lowest first, and whether it has marked the file as untrimmed too.
func (l *Lease) Mark(ctx context.Context, n, ahead int64) (marks uint64, untrimmed bool, err error) {
	key := markKey(l.Ino, n/MarkGroup)
	err = l.run(ctx, func(t *txn, _ *Inode) (err error) {
		t.reserve = false
		marks, err = t.marks(key)
		if untrimmed = err == nil && marks&(1<<(n%MarkGroup)) == 0; untrimmed {
			marks |= (2<<ahead - 1) << (n % MarkGroup)
			t.set(key, encodeNumber(marks))
			t.set(l.Ino.in(untrimmedKeys), []byte{})
		}
		return err
	})
	return marks, untrimmed, err
}

// Unmark clears the marks of a group's objects, from n on.
func (l *Lease) Unmark(ctx context.Context, n int64) error {
	key := markKey(l.Ino, n/MarkGroup)
	return l.run(ctx, func(t *txn, _ *Inode) error {
		marks, err := t.marks(key)
		if marks &= 1<<(n%MarkGroup) - 1; marks == 0 {
			t.set(key, nil)
		} else {
			t.set(key, encodeNumber(marks))
		}
		return err
	})
}

// Marked yields the objects of a file that may exist, in order, from one up to but not
// including another. An error is the last thing yielded.
func (s *Store) Marked(ctx context.Context, ino Ino, from, to int64) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		if from == 0 && to > 0 && !yield(0, nil) {
			return
		}
		if from = max(from, 1); from >= to {
			return
		}
		for e, err := range s.scan(ctx, markKey(ino, from/MarkGroup), markKey(ino, (to-1)/MarkGroup+1)) {
			var marks uint64
			if err == nil {
				marks, err = decodeNumber(e.Value)
			}
			if err != nil {
				yield(0, err)
				return
			}
			for ; marks != 0; marks &= marks - 1 {
				n := int64(numberIn(e.Key))*MarkGroup + int64(bits.TrailingZeros64(marks))
				if n >= from && n < to && !yield(n, nil) {
					return
				}
			}
		}
	}
}

// MaxObjects is past the last object of any file.
const MaxObjects = MaxFileSize/ObjectSize + MarkGroup
