package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"strconv"
)

// ErrMismatch means that the cluster's answer contradicts what it had acknowledged.
var ErrMismatch = errors.New("mismatch")

func mismatch(name, format string, args ...any) error {
	return fmt.Errorf("%w: %s: %s", ErrMismatch, name, fmt.Sprintf(format, args...))
}

const goneText = "it was written, and is gone"

// newStep gives the op of one goroutine.
func (b *Bench) newStep() step {
	mix := b.load.Mix
	switch b.load.Kind {
	case Writes:
		return b.inTurn(func(ctx context.Context, i int64) outcome {
			data := b.objects.content(i, firstVersion)
			return outcome{Put, i, len(data), b.store.put(ctx, b.objects.name(i), data)}
		})
	case Multiparts:
		return b.inTurn(b.upload)
	case Aborts:
		return b.inTurn(b.uploadAndAbort)
	case Deletes:
		return b.inTurn(func(ctx context.Context, i int64) outcome { return b.delete(ctx, i, b.slots[i].take()) })
	case Reads:
		mix = Mix{Get: 1}
	case Stats:
		mix = Mix{Stat: 1}
	case Lists:
		mix = Mix{List: 1}
	}
	var (
		buf    []byte
		listed []uint64
		total  = mix.total()
	)
	if mix[Get] > 0 {
		buf = make([]byte, b.load.Sizes.Max)
	}
	if mix[List] > 0 {
		listed = make([]uint64, len(b.slots)/64+1)
	}
	return func(ctx context.Context) outcome {
		op := mix.at(rand.IntN(total))
		if op == List {
			return outcome{List, noTarget, 0, b.list(ctx, listed)}
		}
		// An op that finds no object to work on gives way to a put, which makes one.
		if op != Put {
			switch i, seen, ok := b.find(present, 64); {
			case ok && op == Get:
				return b.get(ctx, i, seen, buf)
			case ok && op == Stat:
				return outcome{Stat, i, 0, b.stat(ctx, i, seen)}
			case ok:
				if version, ok := b.slots[i].claim(seen); ok {
					return b.delete(ctx, i, version)
				}
			}
		}
		i, version := b.claimForPut()
		return b.put(ctx, i, version)
	}
}

// inTurn gives each object to one op.
func (b *Bench) inTurn(do func(context.Context, int64) outcome) step {
	return func(ctx context.Context) outcome {
		if i := b.next.Add(1) - 1; i < b.load.Objects {
			return do(ctx, i)
		}
		return outcome{err: errFinished}
	}
}

// find looks at random for an object in some condition, and else gives the last that it tried.
func (b *Bench) find(c condition, tries int) (i int64, seen state, ok bool) {
	for ; tries > 0 && !ok; tries-- {
		i = rand.Int64N(int64(len(b.slots)))
		seen = b.slots[i].load()
		ok = seen.is(c)
	}
	return i, seen, ok
}

// claimForPut prefers deleted objects, which keeps the set nearly whole. There are
// at least as many slots as goroutines, so one is always free.
func (b *Bench) claimForPut() (i int64, version uint64) {
	for {
		i, seen, _ := b.find(absent, 8)
		if version, ok := b.slots[i].claim(seen); ok {
			return i, version
		}
	}
}

func (b *Bench) put(ctx context.Context, i int64, version uint64) outcome {
	s, data := &b.slots[i], b.objects.content(i, version)
	err := b.store.put(ctx, s.name, data)
	s.settle(version, present, err, b.changes.Add(1))
	return outcome{Put, i, len(data), err}
}

func (b *Bench) delete(ctx context.Context, i int64, version uint64) outcome {
	s := &b.slots[i]
	err := b.store.remove(ctx, s.name)
	s.settle(version, absent, err, b.changes.Add(1))
	if errors.Is(err, fs.ErrNotExist) {
		err = mismatch(s.name, goneText)
	}
	return outcome{Delete, i, 0, err}
}

func (b *Bench) get(ctx context.Context, i int64, seen state, buf []byte) outcome {
	// The buffer may hold this very object from last time; spoiling both ends
	// shows a read that fills nothing, at no cost.
	s, want := &b.slots[i], b.objects.content(i, seen.version())
	buf[0], buf[len(want)-1] = ^want[0], ^want[len(want)-1]
	n, err := b.store.read(ctx, s.name, buf)
	if err != nil {
		return outcome{Get, i, 0, b.readError(s, seen, err)}
	}
	for v, last := seen.version(), s.load().version(); v <= last; v++ {
		if bytes.Equal(buf[:n], b.objects.content(i, v)) {
			return outcome{Get, i, n, nil}
		}
	}
	return outcome{Get, i, n, mismatch(s.name, "the %d bytes read are not the %d bytes written", n, len(want))}
}

func (b *Bench) stat(ctx context.Context, i int64, seen state) error {
	s := &b.slots[i]
	size, err := b.store.size(ctx, s.name)
	if err != nil {
		return b.readError(s, seen, err)
	}
	for v, last := seen.version(), s.load().version(); v <= last; v++ {
		if size == b.objects.size(i, v) {
			return nil
		}
	}
	return mismatch(s.name, "its size is %d, and %d bytes were written", size, b.objects.size(i, seen.version()))
}

// readError accepts the absence of an object only if a delete may have overtaken the read.
func (b *Bench) readError(s *slot, seen state, err error) error {
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case s.load() != seen && b.load.Mix[Delete] > 0:
		return nil
	}
	return mismatch(s.name, goneText)
}

// list checks one whole listing, with a bit for each object in listed. Objects
// that changed meanwhile may or may not be in it.
func (b *Bench) list(ctx context.Context, listed []uint64) error {
	clear(listed)
	began := b.changes.Load()
	for name, err := range b.store.list(ctx, b.objects.prefix, func() {}) {
		if err != nil {
			return err
		}
		i, ok := b.slotOf(name)
		if !ok {
			return mismatch(strconv.Quote(name), "it is listed, and was never written")
		}
		if listed[i/64]&(1<<(i%64)) != 0 {
			return mismatch(name, "it is listed twice")
		}
		listed[i/64] |= 1 << (i % 64)
	}
	for i := range b.slots {
		s := &b.slots[i]
		switch now, shown := s.load(), listed[i/64]&(1<<(i%64)) != 0; {
		case s.settled.Load() > began:
		case now.is(present) && !shown:
			return mismatch(s.name, "it was written, and is not listed")
		case now.is(absent) && shown:
			return mismatch(s.name, "it was deleted, and is still listed")
		}
	}
	return nil
}
