package volume

import (
	"context"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

func objectsIn(size int64) int64 { return (size + meta.ObjectSize - 1) / meta.ObjectSize }

// resize sets the size, under the lease.
func (f *file) resize(size int64, edit func(*meta.Inode, time.Time)) error {
	if err := f.drain(); err != nil {
		return err
	}
	shrinks, untrimmed := size < f.size, size < f.size && f.size > meta.ObjectSize
	g := &growth{size, min(f.used, size), time.Now()}
	if err := f.commit(g, untrimmed, edit); err != nil {
		return err
	}
	f.size, f.used, f.grown, f.streak = g.size, g.used, nil, 0
	switch {
	case untrimmed:
		f.untrimmed.Store(true)
		f.junk = true
	case shrinks: // As a rule a write follows, and takes this along.
		f.chunk(0).cut = size
	}
	if f.changed(); untrimmed {
		_ = f.trim(f.v.life, true) // The size is set, and junk has this tried again.
	}
	return nil
}

// emptyLater makes an unsaved write of emptying a small file, if that has no others. The
// new contents then replace the old in one op, which spares recording the size of zero.
func (f *file) emptyLater() bool {
	if f.size == 0 || f.size > meta.ObjectSize || f.grown != nil || len(f.chunks)+len(f.flights) > 0 || f.untrimmed.Load() {
		return false
	}
	c := f.chunk(0)
	c.cut, c.replaces = 0, f.size
	f.size, f.used, f.streak, f.grownSince = 0, 0, 0, time.Now()
	f.grown = &growth{at: f.grownSince}
	f.changed()
	return true
}

// recordEmpty is for a flight whose new contents would leave zeros within the recorded size.
func (f *file) recordEmpty(ctx context.Context, lease *meta.Lease, at time.Time) error {
	stamp, err := lease.Commit(ctx, false, func(n *meta.Inode, _ time.Time) { (&growth{at: at}).apply(n) })
	if err == nil {
		f.stamped(stamp)
	}
	return err
}

// trim removes the objects past the end. With tail, it also has the next op on the last
// object cut that.
func (f *file) trim(ctx context.Context, tail bool) error {
	if err := f.awaitFlights(ctx); err != nil {
		return err
	}
	if err := f.reap(); err != nil {
		return err
	}
	// Marks go last, and are not to be trusted until they have.
	was := f.junk
	f.junk, f.marks = true, nil
	var firsts []int64 // In each group.
	err := f.eachMarked(ctx, max(objectsIn(f.size), 1), meta.MaxObjects, func(n int64) {
		if len(firsts) == 0 || firsts[len(firsts)-1]/meta.MarkGroup != n/meta.MarkGroup {
			firsts = append(firsts, n)
		}
		f.chunk(n).cut = 0
	})
	for i := 0; i < len(firsts) && err == nil; i++ {
		err = f.lease.Unmark(ctx, firsts[i])
	}
	if err != nil {
		return err
	}
	if (tail || was) && (f.size == 0 || f.size%meta.ObjectSize != 0) {
		f.chunk(f.size / meta.ObjectSize).cut = f.size % meta.ObjectSize
	}
	f.junk = false
	return nil
}

// eachMarked has plan fill in a chunk for each object of a range that may exist, and
// waits until they are done.
func (f *file) eachMarked(ctx context.Context, from, to int64, plan func(n int64)) error {
	for n, err := range f.v.store.Marked(ctx, f.node.ino, from, to) {
		if err == nil {
			err = f.throttle(ctx)
		}
		if err != nil {
			return err
		}
		plan(n)
		f.push(n)
	}
	if err := f.awaitFlights(ctx); err != nil {
		return err
	}
	return f.reap()
}

// punch makes a hole of the bytes from one offset up to another, within the size.
func (f *file) punch(from, to int64) error {
	if err := f.sync(); err != nil {
		return err
	}
	f.pushAll()
	err := f.eachMarked(f.v.life, from/meta.ObjectSize, objectsIn(to), func(n int64) {
		start, c := n*meta.ObjectSize, f.chunk(n)
		c.hole = [2]int64{max(from-start, 0), min(to-start, meta.ObjectSize)}
		if c.hole == [2]int64{0, meta.ObjectSize} {
			c.cut = 0
		}
	})
	if err != nil && f.lease != nil { // Some of it may have landed, or may yet.
		err = f.lose(err)
	}
	if err != nil {
		return err
	}
	f.changed()
	return f.commit(&growth{f.size, f.used, time.Now()}, false, nil)
}
