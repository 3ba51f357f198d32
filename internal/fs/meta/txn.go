package meta

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/librados"
)

// errStale restarts a txn that has read a value which no longer holds.
var errStale = errors.New("the tree has changed")

// txn plans one atomic operation. Its reads may be guesses, so the plan has no effect
// beyond the txn, and must end whatever it reads. After a failed read all keys seem
// absent, and the plan's result is ignored.
type txn struct {
	s    *Store
	ctx  context.Context
	self *Member
	now  time.Time

	snapshot map[string][]byte // Values of one moment within this operation.
	seen     map[string][]byte // All that the plan depends on.
	guessed  bool              // Some of seen is not from snapshot.
	err      error

	writes  map[string][]byte // With nil for a removal.
	steps   []librados.WriteOption
	reserve bool // It makes no new file, so it may run on a full cluster.
}

// run repeats plan until its result, be that a change, an answer or a refusal, held at
// one moment. With right hints that takes one round trip.
func (s *Store) run(ctx context.Context, plan func(*txn) error) error {
	var snapshot map[string][]byte
	start := time.Now()
	for conflicts := 0; ; {
		t := &txn{s: s, ctx: ctx, self: s.Self(), now: time.Now(), snapshot: snapshot, seen: map[string][]byte{}}
		result := plan(t)
		switch {
		case t.err != nil:
		case result == nil && len(t.writes) > 0:
			t.commit()
		case t.guessed:
			t.writes = nil
			t.fetch()
		default:
			t.writes = nil
		}
		switch {
		case t.err == nil:
			t.publish(start)
			return result
		case errors.Is(t.err, librados.ErrFenced) && !errors.Is(t.err, librados.ErrOutcomeUnknown):
			if err := s.Rejoin(ctx, t.self); err != nil {
				return err
			}
		case errors.Is(t.err, librados.ErrGuard):
			// Mounts that keep meeting on one directory take turns by chance.
			if conflicts++; conflicts > 1 {
				if err := sleep.For(ctx, rand.N(time.Duration(min(conflicts, 8))*500*time.Microsecond)); err != nil {
					return err
				}
			}
			t.err = nil
			if t.fetch(); t.err != nil && !errors.Is(t.err, errStale) {
				return t.err
			}
		case !errors.Is(t.err, errStale):
			return t.err
		}
		snapshot = t.snapshot
	}
}

// fetch reads some keys, and at the same moment all that were seen.
func (t *txn) fetch(more ...string) {
	keys := slices.AppendSeq(more, maps.Keys(t.seen))
	values, err := t.s.get(t.ctx, keys...)
	if err != nil {
		t.err = err
		return
	}
	t.snapshot, t.guessed = make(map[string][]byte, len(keys)), false
	for _, key := range keys {
		value, present := values[key]
		if present && value == nil {
			value = []byte{}
		}
		t.snapshot[key] = value
		t.s.hints.put(key, value)
		if old, seen := t.seen[key]; seen && (!bytes.Equal(old, value) || (old != nil) != present) {
			t.err = errStale
		}
	}
}

func (t *txn) known(key string) (value []byte, ok bool) {
	if value, ok = t.writes[key]; ok {
		return value, true
	}
	if value, ok = t.seen[key]; ok {
		return value, true
	}
	if value, ok = t.snapshot[key]; !ok {
		value, ok = t.s.hints.get(key)
		t.guessed = t.guessed || ok
	}
	if ok {
		t.seen[key] = value
	}
	return value, ok
}

// want reads in one round trip those of some keys that are not known.
func (t *txn) want(keys ...string) {
	var missing []string
	for _, key := range keys {
		if _, ok := t.known(key); !ok {
			missing = append(missing, key)
		}
	}
	if len(missing) > 0 && t.err == nil {
		t.fetch(missing...)
		for _, key := range missing {
			t.known(key)
		}
	}
}

// get returns nil for an absent key.
func (t *txn) get(key string) []byte {
	if t.want(key); t.err != nil {
		return nil
	}
	value, _ := t.known(key)
	return value
}

// set takes nil for a removal.
func (t *txn) set(key string, value []byte) {
	if t.writes == nil {
		t.writes = map[string][]byte{}
	}
	t.writes[key] = value
}

func (t *txn) commit() {
	if t.self == nil {
		t.err = syscall.EROFS
		return
	}
	steps := slices.Grow(t.steps, len(t.seen)+len(t.writes)+1)
	for key, value := range t.seen {
		if value == nil {
			steps = append(steps, librados.IfOmapAbsent(key))
		} else {
			steps = append(steps, librados.IfOmap(key, value))
		}
	}
	for key, value := range t.writes {
		if value == nil {
			steps = append(steps, librados.RemoveOmap(key))
		} else {
			steps = append(steps, librados.SetOmap(key, value))
		}
	}
	if t.reserve {
		steps = append(steps, librados.UseReserve())
	}
	t.err = t.s.change(t.ctx, t.self.pool, treeObject, steps...)
	t.s.commits.Add(1)
}

func (t *txn) publish(since time.Time) {
	for key, value := range t.writes {
		t.seen[key] = value
		t.s.hints.put(key, value)
	}
	if t.s.opts.Observe == nil {
		return
	}
	for key, value := range t.seen {
		if !strings.HasPrefix(key, inodeKeys) {
			continue
		}
		if value == nil {
			t.s.opts.Observe(Ino(numberIn(key)), nil, since)
		} else if n, err := decodeInode(value); err == nil {
			t.s.opts.Observe(Ino(numberIn(key)), n, since)
		}
	}
}

// inode gives ESTALE for one that is gone, upon which the kernel looks its path up again.
func (t *txn) inode(ino Ino) (*Inode, error) {
	value := t.get(ino.in(inodeKeys))
	if value == nil {
		return nil, syscall.ESTALE
	}
	return decodeInode(value)
}

func (t *txn) putInode(ino Ino, n *Inode) {
	n.Version++
	t.set(ino.in(inodeKeys), n.encode())
}
