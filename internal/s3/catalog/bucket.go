package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"sync"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/librados"
)

const (
	newShards = 16
	maxShards = 1024

	maxCachedBuckets = 4096

	// sealWait is how long others let a deletion run before they call it off.
	sealWait, sealPoll = 2 * time.Second, 20 * time.Millisecond
)

// bucketRecord is a bucket's value in the directory.
//
// Every op on a shard is guarded on the record's generation, and a change of the
// record raises all shards to the new one before it returns. So a record can be
// cached for ever, and still a withdrawn permission or a deleted bucket is refused at once.
type bucketRecord struct {
	Format     int
	ID         id
	Shards     int
	Generation uint64
	// Sealing is a deletion in progress. Nobody works at such a generation, and a
	// shard is raised to it only while empty.
	Sealing bool
	Created time.Time
	Access  Access

	stored []byte
}

func decodeBucket(b []byte) (*bucketRecord, error) {
	// The format is read alone, since a later one's other fields may not fit these.
	var stamp struct{ Format int }
	if codec.Unmarshal(b, &stamp) == nil && stamp.Format != formats.Bucket {
		return nil, fmt.Errorf("the bucket has format %d, and this version of Shoal reads %d", stamp.Format, formats.Bucket)
	}
	r := new(bucketRecord)
	switch err := codec.Unmarshal(b, r); {
	case err != nil:
		return nil, damaged("bucket", err)
	case r.Shards < 1 || r.Shards > maxShards:
		return nil, damaged("bucket", codec.ErrMalformed)
	}
	r.stored = b
	return r, nil
}

func (r *bucketRecord) describe(name string) BucketInfo {
	return BucketInfo{name, r.Created.UTC(), r.Access.clone()}
}

// shard is one part of a bucket's index, at one generation.
type shard struct {
	name       string
	generation []byte
}

func (r *bucketRecord) shard(n int) shard {
	return shard{shardName(r.ID, n), strconv.AppendUint(nil, r.Generation, 10)}
}

func (r *bucketRecord) shardOf(key string) shard {
	return r.shard(int(xxh3.HashString(key) % uint64(r.Shards)))
}

func (r *bucketRecord) eachShard(f func(shard) error) error {
	var g errgroup.Group
	g.SetLimit(newShards)
	for n := range r.Shards {
		g.Go(func() error { return f(r.shard(n)) })
	}
	return g.Wait()
}

func (s shard) change() *change {
	ch := &change{steps: make([]librados.WriteOption, 0, 8), refusals: make([]error, 0, 4)}
	ch.require(librados.IfXattr(generationXattr, s.generation), errStale)
	return ch
}

func (c cluster) readShard(ctx context.Context, s shard, queries ...librados.ReadOption) error {
	err := c.read(ctx, s.name, append(queries, librados.IfXattr(generationXattr, s.generation))...)
	if errors.Is(err, librados.ErrGuard) {
		return errStale
	}
	return err
}

// raise brings the shards to r's generation, unless they are past it.
func (c *Catalog) raise(ctx context.Context, r *bucketRecord) error {
	return r.eachShard(func(s shard) error {
		return c.cluster.untilSettled(func() error {
			var stored []byte
			if err := c.cluster.read(ctx, s.name, librados.ReadXattr(&stored, generationXattr)); err != nil {
				return err
			}
			switch generation, err := strconv.ParseUint(string(stored), 10, 64); {
			case err != nil:
				return damaged("index", err)
			case generation >= r.Generation:
				return nil
			}
			var ch change
			ch.require(librados.IfXattr(generationXattr, stored), errRaced)
			if r.Sealing {
				ch.require(librados.IfOmapEmpty(summaryKeys, past(summaryKeys)), ErrNotEmpty)
			}
			ch.add(librados.SetXattr(generationXattr, s.generation), librados.UseReserve())
			return c.cluster.apply(ctx, s.name, &ch)
		})
	})
}

type bucketCache struct {
	mu      sync.RWMutex
	records map[string]*bucketRecord
}

func (c *bucketCache) get(name string) *bucketRecord {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.records[name]
}

func (c *bucketCache) put(name string, r *bucketRecord) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.records == nil || len(c.records) >= maxCachedBuckets {
		c.records = map[string]*bucketRecord{}
	}
	c.records[name] = r
}

// Bucket is one caller's way to a bucket. It costs nothing to make.
type Bucket struct {
	c     *Catalog
	name  string
	allow func(Access) bool
}

// Bucket returns a handle whose calls give ErrDenied unless allow accepts the bucket's
// Access, as it is when the call takes effect. allow may be called several times, and
// must not change its argument. A nil one accepts any.
func (c *Catalog) Bucket(name string, allow func(Access) bool) Bucket { return Bucket{c, name, allow} }

func (b Bucket) allows(r *bucketRecord) bool { return b.allow == nil || b.allow(r.Access) }

// load reads the record, and sees a deletion through to one end or the other.
func (b Bucket) load(ctx context.Context) (*bucketRecord, error) {
	if !validBucketName(b.name) {
		return nil, ErrNoBucket
	}
	var sealing uint64
	var since time.Time
	for deadline := time.Now().Add(b.c.opts.Patience + sealWait); time.Now().Before(deadline); {
		values, err := b.c.cluster.get(ctx, directory, bucketKeys+b.name)
		if err != nil {
			return nil, err
		}
		if len(values) == 0 {
			if b.c.cache.get(b.name) != nil {
				b.c.cache.put(b.name, nil)
			}
			return nil, ErrNoBucket
		}
		r, err := decodeBucket(values[bucketKeys+b.name])
		switch {
		case err != nil:
			return nil, err
		case !b.allows(r):
			return nil, ErrDenied
		case !r.Sealing:
			b.c.cache.put(b.name, r)
			return r, nil
		case r.Generation != sealing:
			sealing, since = r.Generation, time.Now()
		case time.Since(since) < sealWait:
			err = sleep.For(ctx, sealPoll)
		default:
			err = b.unseal(ctx, r)
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, ErrBusy
}

// record returns a record that allows the caller, and may be stale.
func (b Bucket) record(ctx context.Context) (*bucketRecord, error) {
	if r := b.c.cache.get(b.name); r != nil && b.allows(r) {
		return r, nil
	}
	return b.load(ctx)
}

// with calls f until it has worked on the present record, and has lost no race.
func (b Bucket) with(ctx context.Context, f func(*bucketRecord) error) error {
	r, err := b.record(ctx)
	if err != nil {
		return err
	}
	missing := false
	return b.c.cluster.untilSettled(func() error {
		if err := f(r); !errors.Is(err, errStale) {
			return err
		}
		used := r
		if r, err = b.load(ctx); err != nil {
			return err
		}
		if r.ID != used.ID || r.Generation != used.Generation {
			missing = false
			return errRaced
		}
		// Whoever changed the record has yet to tell the shards, or died first.
		switch err := b.c.raise(ctx, r); {
		case errors.Is(err, fs.ErrNotExist) && missing:
			return fmt.Errorf("the bucket's index is incomplete: %s", err.Error())
		case errors.Is(err, fs.ErrNotExist): // The next load tells whether it was deleted meanwhile.
			missing = true
		case err != nil:
			return err
		}
		return errRaced
	})
}
