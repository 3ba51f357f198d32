package catalog

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/librados"
)

const (
	// The most that are worked on at once: shards, garbage of a shard, and pieces of that.
	shardsAtOnce, garbageAtOnce, piecesAtOnce = 4, 8, 16

	choreInterval = 250 * time.Millisecond
	choreRetry    = 5 * time.Second
	// freeWait is how long a request waits for the space that it frees.
	freeWait = 10 * time.Second

	never = math.MaxInt64
)

// garbage is data that no entry, part or intent names, and that nobody is writing.
// Anyone may free it at any time; waiting until it is due only spares readers.
type garbage struct {
	due     int64
	locator locator
}

func (g garbage) key() string { return garbageKey(g.due, g.locator.blob.id) }

func (g garbage) queue(ch *change) { ch.set(g.key(), g.locator.encode()) }

// free removes the data and then the record, and returns the data's size.
func (c *Catalog) free(ctx context.Context, shard string, g garbage) (int64, error) {
	var ch change
	ch.require(librados.IfExists(), errRaced)
	ch.remove(g.key())
	ch.add(librados.UseReserve())
	blobs := []blob{g.locator.blob}
	if upload := g.locator.blob.id; g.locator.upload {
		segments, err1 := c.manifest(ctx, shard, upload)
		parts, err2 := c.parts(ctx, shard, upload)
		if err := errors.Join(err1, err2); err != nil {
			return 0, err
		}
		blobs = nil
		for _, s := range segments {
			blobs = append(blobs, s.blob)
		}
		for _, p := range parts {
			blobs = append(blobs, p.blob)
		}
		ch.remove(upload.in(manifestKeys))
		dropParts(&ch, upload, parts)
	}
	size, err := c.removePieces(ctx, blobs...)
	if err != nil {
		return size, err
	}
	return size, ignoring(errRaced, c.cluster.apply(ctx, shard, &ch))
}

// removePieces returns the size of those that were there.
func (c *Catalog) removePieces(ctx context.Context, blobs ...blob) (int64, error) {
	var size atomic.Int64
	g, failed := errgroup.WithContext(ctx)
	g.SetLimit(piecesAtOnce)
	for _, b := range blobs {
		for n := int64(0); n < b.pieces() && failed.Err() == nil; n++ {
			g.Go(func() error {
				err := c.cluster.do(ctx, pieceName(b.id, n), librados.Remove())
				if err == nil {
					size.Add(min(b.pieceSize, b.size-n*b.pieceSize))
				}
				return ignoring(fs.ErrNotExist, err)
			})
		}
	}
	if err := g.Wait(); err != nil {
		return size.Load(), err
	}
	return size.Load(), ctx.Err()
}

// freeSoon frees g now, and leaves what takes too long to the background.
func (c *Catalog) freeSoon(ctx context.Context, shard string, g garbage) {
	ctx, cancel := context.WithTimeout(ctx, freeWait)
	defer cancel()
	if _, err := c.free(ctx, shard, g); err != nil {
		c.chores.add(shard, 0)
	}
}

// freeDue frees a shard's garbage that is due and not pinned, or with hurry, all. It
// returns when more will be due.
func (c *Catalog) freeDue(ctx context.Context, shard string, hurry bool) (freed, next int64, err error) {
	var size atomic.Int64
	var g errgroup.Group
	g.SetLimit(garbageAtOnce)
	next, err = c.eachDue(ctx, shard, hurry, func(due garbage) {
		g.Go(func() error {
			n, err := c.free(ctx, shard, due)
			size.Add(n)
			return err
		})
	})
	err = errors.Join(err, g.Wait())
	return size.Load(), next, err
}

func (c *Catalog) eachDue(ctx context.Context, shard string, hurry bool, f func(garbage)) (next int64, err error) {
	start := time.Now().UnixNano()
	pins, err := c.pins(ctx, shard, hurry)
	if err != nil {
		return 0, err
	}
	next = never
	for _, until := range pins {
		next = min(next, until)
	}
	var faults error // A damaged record does not keep the rest.
	for e, err := range c.cluster.scan(ctx, shard, garbageKeys, past(garbageKeys)) {
		if err != nil {
			return 0, err
		}
		due, data, ok := parseGarbageKey(e.Key)
		l, err := decode("garbage", e.Value, readLocator)
		switch {
		case !ok || err != nil || l.blob.id != data:
			faults = damaged("garbage", codec.ErrMalformed)
		case due > start && !hurry:
			return min(next, due), faults
		case pins[data] == 0:
			f(garbage{due, l})
		}
	}
	return next, faults
}

// pins returns until when readers need data, and drops the pins that have run out, or all.
func (c *Catalog) pins(ctx context.Context, shard string, dropAll bool) (map[id]int64, error) {
	pins := map[id]int64{}
	for e, err := range c.cluster.scan(ctx, shard, pinKeys, past(pinKeys)) {
		if err != nil {
			return nil, err
		}
		var data id
		copy(data[:], e.Key[len(pinKeys):])
		if until, err := decode("pin", e.Value, readTime); err == nil && !dropAll && time.Until(until) > 0 {
			pins[data] = until.UnixNano()
			continue
		}
		var ch change
		ch.expect(e.Key, e.Value, errRaced)
		ch.remove(e.Key)
		ch.add(librados.UseReserve())
		if err := c.cluster.apply(ctx, shard, &ch); errors.Is(err, errRaced) && !dropAll {
			pins[data] = time.Now().UnixNano() // Renewed, or dropped by another.
		} else if ignoring(errRaced, err) != nil {
			return nil, err
		}
	}
	return pins, nil
}

// chores are the shards that are known to have garbage, each with when it is due.
type chores struct {
	mu  sync.Mutex
	due map[string]int64

	hurrying sync.Mutex
	hurried  time.Time // When the last search for room began.
	hurryDue time.Time // The next does not begin before this, unless displaced is set.
	// displaced says that this process has queued an object's data since the last search began.
	displaced atomic.Bool
}

// maxChores loses nothing: a sweep finds the rest.
const maxChores = 1 << 16

func (ch *chores) add(shard string, due int64) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.due == nil {
		ch.due = map[string]int64{}
	}
	if old, known := ch.due[shard]; due != never && (known && due < old || !known && len(ch.due) < maxChores) {
		ch.due[shard] = due
	}
}

func (ch *chores) take(by int64) (shards []string) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	maps.DeleteFunc(ch.due, func(shard string, due int64) bool {
		if due <= by {
			shards = append(shards, shard)
		}
		return due <= by
	})
	return shards
}

func (c *Catalog) doChores() {
	for sleep.For(c.life, choreInterval) == nil {
		var g errgroup.Group
		g.SetLimit(shardsAtOnce)
		for _, shard := range c.chores.take(time.Now().UnixNano()) {
			g.Go(func() error {
				_, next, err := c.freeDue(c.life, shard, false)
				if err != nil {
					next = time.Now().Add(choreRetry).UnixNano()
				}
				c.chores.add(shard, next)
				return err
			})
		}
		if err := g.Wait(); err != nil && c.life.Err() == nil {
			c.opts.Logger.Warn("could not free garbage; will try again", "err", err)
		}
	}
}

// makingRoom repeats a write that found the pool full, after freeing all garbage
// without regard for readers.
func (c *Catalog) makingRoom(ctx context.Context, write func() error) error {
	start := time.Now()
	err := write()
	if !errors.Is(err, librados.ErrNoSpace) || !c.hurry(ctx, start) {
		return err
	}
	// An OSD reuses space once the removal is durable, and quotas follow its reports.
	for pause := 20 * time.Millisecond; pause < 3*time.Second && errors.Is(err, librados.ErrNoSpace); pause *= 2 {
		if sleep.For(ctx, pause) != nil {
			break
		}
		err = write()
	}
	return err
}

// applyMakingRoom is apply for a change that takes space.
func (c *Catalog) applyMakingRoom(ctx context.Context, via cluster, name string, ch *change) error {
	return c.makingRoom(ctx, func() error { return via.apply(ctx, name, ch) })
}

// hurry reports whether garbage was freed since a time.
func (c *Catalog) hurry(ctx context.Context, since time.Time) bool {
	ch := &c.chores
	ch.hurrying.Lock() // Held for at most freeWait and one op.
	defer ch.hurrying.Unlock()
	if start := time.Now(); ch.hurried.Before(since) && (ch.displaced.Swap(false) || start.After(ch.hurryDue)) {
		bounded, cancel := context.WithTimeout(ctx, freeWait)
		defer cancel()
		s := sweep{c: c, hurry: true, garbageOnly: true}
		_ = s.run(bounded) // The write's own error is the one to report.
		if s.report.Bytes > 0 {
			ch.hurried = time.Now()
		} else { // A pool that stays full is not searched all the time.
			ch.hurryDue = time.Now().Add(4 * time.Since(start))
		}
	}
	return ch.hurried.After(since.Add(-3 * time.Second))
}
