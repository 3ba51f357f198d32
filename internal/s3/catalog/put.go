package catalog

import (
	"context"
	"encoding/hex"
	"errors"

	"github.com/shoal-storage/shoal/librados"
)

// maxInline is the most data that an entry holds itself. Such an object is written
// and read by one op.
const maxInline = 8 << 10

// fitsEntry keeps data out of the index where a quota, which counts no omap, must see it.
func (c *Catalog) fitsEntry(size int64) bool {
	p, _ := c.cluster.pool.Client().LookupPool(c.cluster.pool.ID()) // If it is gone, the write says so.
	return size == 0 || size <= maxInline && p.MaxBytes == 0 && p.MaxObjects == 0
}

// Put stores an object, in place of any that has its key.
func (b Bucket) Put(ctx context.Context, key string, body Body, attrs Attrs, cond Condition) (stored Summary, err error) {
	if err := errors.Join(checkKey(key), checkSize(body), attrs.check()); err != nil {
		return stored, err
	}
	store := func(digest Digest, data []byte, st *staged) error {
		details := detail{attrs, data}.encode()
		return b.with(ctx, func(r *bucketRecord) error {
			stored = Summary{key, body.Size(), hex.EncodeToString(digest.MD5[:]), now(), digest.Checksum}
			return b.c.displace(ctx, r.shardOf(key), key, cond, func(ch *change) error {
				ch.set(summaryKeys+key, stored.encode())
				ch.set(detailKeys+key, details)
				if st == nil {
					return nil
				}
				ch.set(locatorKeys+key, locator{blob: st.blob}.encode())
				return st.claim(r, ch)
			})
		})
	}
	if b.c.fitsEntry(body.Size()) {
		if _, err := b.record(ctx); err != nil {
			return stored, err
		}
		data := make([]byte, body.Size())
		if err := fill(body, data); err != nil {
			return stored, err
		}
		digest, err := body.Finish()
		if err != nil {
			return stored, err
		}
		err = store(digest, data, nil)
		return stored, err
	}
	if cond != nil { // Spares the client sending a large body in vain.
		err := b.with(ctx, func(r *bucketRecord) error {
			_, err := b.c.judge(ctx, r.shardOf(key), key, cond)
			return err
		})
		if err != nil {
			return stored, err
		}
	}
	err = b.stage(ctx, key, body, nil, func(st *staged) error { return store(st.digest, nil, st) })
	return stored, err
}

func checkSize(body Body) error {
	if body.Size() < 0 || body.Size() > MaxBody {
		return ErrTooLarge
	}
	return nil
}

// Delete removes an object, if there is one. It works on a full cluster.
func (b Bucket) Delete(ctx context.Context, key string, cond Condition) error {
	if err := checkKey(key); err != nil {
		return err
	}
	return b.with(ctx, func(r *bucketRecord) error {
		return b.c.displace(ctx, r.shardOf(key), key, cond, func(ch *change) error {
			ch.remove(summaryKeys+key, detailKeys+key)
			ch.add(librados.UseReserve())
			return nil
		})
	})
}

// judge reads a key's summary and locator, and has cond judge them.
func (c *Catalog) judge(ctx context.Context, s shard, key string, cond Condition) (values map[string][]byte, err error) {
	if err := c.cluster.readShard(ctx, s, librados.ReadOmapKeys(&values, summaryKeys+key, locatorKeys+key)); err != nil || cond == nil {
		return values, err
	}
	stored, ok := values[summaryKeys+key]
	if !ok {
		return values, cond(nil)
	}
	current, err := decodeSummary(key, stored)
	if err != nil {
		return nil, err
	}
	return values, cond(&current)
}

// displace runs an op that replaces or removes a key's entry, and queues the old data
// as garbage. Without a condition it first bets that there is none, which saves a read.
func (c *Catalog) displace(ctx context.Context, s shard, key string, cond Condition, build func(*change) error) error {
	look := cond != nil
	for {
		var values map[string][]byte
		var err error
		if look {
			if values, err = c.judge(ctx, s, key, cond); err != nil {
				return err
			}
		}
		ch := s.change()
		old := values[locatorKeys+key]
		ch.expect(locatorKeys+key, old, errDisplaced)
		if cond != nil {
			ch.expect(summaryKeys+key, values[summaryKeys+key], errDisplaced)
		}
		var g garbage
		if old != nil {
			if g.locator, err = decode("entry", old, readLocator); err != nil {
				return err
			}
			g.due = now().Add(c.opts.Grace).UnixNano()
			g.queue(ch)
			ch.remove(locatorKeys + key)
		}
		if err := build(ch); err != nil {
			return err
		}
		switch err := c.applyMakingRoom(ctx, c.cluster, s.name, ch); {
		case !errors.Is(err, errDisplaced):
			if old != nil {
				c.chores.add(s.name, g.due)
			}
			if old != nil && err == nil {
				c.chores.displaced.Store(true)
			}
			return err
		case look:
			return errRaced
		}
		look = true
	}
}

// Update changes an object's attrs and keeps its data, or gives ErrNoObject. edit may
// also set Modified and Checksum, and may be called several times.
func (b Bucket) Update(ctx context.Context, key string, edit func(*Summary, *Attrs) error) (stored Summary, err error) {
	if err := checkKey(key); err != nil {
		return stored, err
	}
	err = b.with(ctx, func(r *bucketRecord) error {
		s := r.shardOf(key)
		o, err := b.c.object(ctx, s, key)
		if err != nil {
			return err
		}
		edited := o.Summary
		if err := edit(&edited, &o.Attrs); err != nil {
			return err
		}
		if err := o.Attrs.check(); err != nil {
			return err
		}
		stored = o.Summary
		stored.Modified, stored.Checksum = edited.Modified, edited.Checksum
		ch := s.change()
		ch.expect(summaryKeys+key, o.stored, errRaced)
		ch.set(summaryKeys+key, stored.encode())
		ch.set(detailKeys+key, detail{o.Attrs, o.data}.encode())
		return b.c.applyMakingRoom(ctx, b.c.cluster, s.name, ch)
	})
	return stored, err
}
