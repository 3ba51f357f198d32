package bench

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
)

// Bench is one generator's load on a pool or a bucket: a set of objects under a prefix of its own.
type Bench struct {
	engine
	store   Store
	load    Load
	objects *objectSet
	slots   []slot        // One for each object, except under the loads that never look back.
	next    atomic.Int64  // The object that a load which takes them in turn takes next; it may pass load.Objects.
	changes atomic.Uint64 // Counts the puts and deletes that have ended.
}

// New sets up the load of the only generator of a run. It touches nothing in the store,
// which must be a Bucket for a load in parts.
func New(store Store, run RunID, load Load) *Bench { return newBench(store, run.prefix(0), load) }

func newBench(store Store, prefix string, load Load) *Bench {
	b := &Bench{store: store, load: load, objects: newPartSet(prefix, load.Sizes, load.largestBody())}
	if !load.Kind.makesObjects() {
		b.slots = make([]slot, load.Objects)
		for i := range b.slots {
			b.slots[i].name = b.objects.name(int64(i))
		}
	}
	return b
}

// Prepare writes the objects that the load works on, however long that takes.
func (b *Bench) Prepare(ctx context.Context) error {
	if b.load.Reuse && b.slots != nil {
		if err := b.adopt(ctx); err != nil {
			return err
		}
	}
	workers := int(min(64, max(1, 64<<20/b.load.Sizes.Max)))
	return b.each(ctx, Preparing, int64(len(b.slots)), workers, func(ctx context.Context, i int64) error {
		if b.slots[i].load().is(present) {
			return nil
		}
		return b.put(ctx, i, b.slots[i].take()).err
	})
}

// adopt takes the objects that an earlier run has left as written.
func (b *Bench) adopt(ctx context.Context) error {
	for name, err := range b.store.list(ctx, b.objects.prefix, b.advance) {
		if err != nil {
			return err
		}
		if i, ok := b.slotOf(name); ok {
			b.slots[i].settle(firstVersion, present, nil, 0)
		} else if b.load.Kind == Lists {
			return fmt.Errorf("the named set has more than %d objects; give its size with --objects, or choose another --name", len(b.slots))
		}
	}
	return nil
}

func (b *Bench) slotOf(name string) (int, bool) {
	i, err := strconv.Atoi(strings.TrimPrefix(name, b.objects.prefix))
	return i, err == nil && i >= 0 && i < len(b.slots) && b.slots[i].name == name
}

// Measure runs the load. Prepare must have succeeded.
func (b *Bench) Measure(ctx context.Context, log *OpLog) (*Result, error) {
	return b.measure(ctx, b.measurement(log))
}

func (b *Bench) measurement(log *OpLog) *measurement {
	return &measurement{load: b.load, newStep: b.newStep, log: log, prefix: b.objects.prefix}
}

const removers = 64

func (b *Bench) abandoned(context.Context, string) (bool, error) {
	b.advance()
	return true, nil
}

// Cleanup removes every object whose write was started, finished or not.
func (b *Bench) Cleanup(ctx context.Context) error {
	n := b.load.Objects
	if b.load.Kind.makesObjects() {
		n = min(n, b.next.Load())
	}
	if b.load.Kind.InParts() {
		if err := b.store.(*Bucket).abortAll(ctx, b.objects.prefix, b.abandoned); err != nil || b.load.Kind == Aborts {
			return err
		}
	}
	return b.each(ctx, Cleaning, n, removers, func(ctx context.Context, i int64) error {
		if b.slots != nil && b.slots[i].load().is(absent) {
			return nil
		}
		return b.store.discard(ctx, b.objects.name(i))
	})
}
