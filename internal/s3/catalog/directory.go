package catalog

import (
	"context"
	"errors"
	"io/fs"
	"iter"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/librados"
)

// CreateBucket makes an empty bucket. A name that is taken gives ErrBucketOwned if
// its owner is access's, and otherwise ErrBucketExists.
func (c *Catalog) CreateBucket(ctx context.Context, name string, access Access) error {
	switch {
	case !validBucketName(name):
		return ErrBucketName
	case len(access.Grants) > MaxGrants:
		return ErrTooManyGrants
	}
	return c.cluster.untilSettled(func() error {
		switch r, err := c.Bucket(name, nil).load(ctx); {
		case errors.Is(err, ErrNoBucket):
			return c.create(ctx, name, access)
		case err != nil:
			return err
		case r.Access.Owner == access.Owner:
			return ErrBucketOwned
		}
		return ErrBucketExists
	})
}

// create makes the shards as a remnant, which the last step turns into the bucket.
func (c *Catalog) create(ctx context.Context, name string, access Access) (err error) {
	r := &bucketRecord{Format: formats.Bucket, ID: newID(), Shards: newShards, Generation: 1, Created: now(), Access: access}
	if r.stored, err = codec.Marshal(r); err != nil {
		return err
	}
	// The writer's session keeps a shard from arriving after a sweep has cleared them away.
	w, err := c.joinWriter(ctx)
	if err != nil {
		return err
	}
	defer func() { c.leaveWriter(w, err == nil) }()
	var draft change
	draft.set(r.ID.in(remnantKeys), remnant{r.ID, r.Shards, w.id, w.session()}.encode())
	if err := c.applyMakingRoom(ctx, w.cluster, directory, &draft); err != nil {
		return err
	}
	err = r.eachShard(func(s shard) error {
		var ch change
		ch.add(librados.SetXattr(generationXattr, s.generation))
		return c.applyMakingRoom(ctx, w.cluster, s.name, &ch)
	})
	if err != nil {
		return err
	}
	var ch change
	ch.expect(bucketKeys+name, nil, errRaced)
	ch.set(bucketKeys+name, r.stored)
	ch.remove(r.ID.in(remnantKeys))
	return c.applyMakingRoom(ctx, w.cluster, directory, &ch)
}

// Buckets yields the buckets whose names start with prefix and sort after a name,
// whoever owns them. An error is the last thing yielded.
func (c *Catalog) Buckets(ctx context.Context, prefix, after string) iter.Seq2[BucketInfo, error] {
	prefix, after = bucketKeys+clip(prefix), bucketKeys+clip(after)
	return func(yield func(BucketInfo, error) bool) {
		for e, err := range c.cluster.scan(ctx, directory, max(prefix, after+"\x00"), past(prefix)) {
			var r *bucketRecord
			if err == nil {
				r, err = decodeBucket(e.Value)
			}
			if err != nil {
				yield(BucketInfo{}, err)
				return
			}
			if !yield(r.describe(e.Key[len(bucketKeys):]), nil) {
				return
			}
		}
	}
}

// Info describes the bucket as it is now.
func (b Bucket) Info(ctx context.Context) (BucketInfo, error) {
	r, err := b.load(ctx)
	if err != nil {
		return BucketInfo{}, err
	}
	return r.describe(b.name), nil
}

// SetAccess changes who may use the bucket. Once it has returned, every gateway
// obeys. edit may be called several times.
func (b Bucket) SetAccess(ctx context.Context, edit func(*Access) error) error {
	return b.c.cluster.untilSettled(func() error {
		r, err := b.load(ctx)
		if err != nil {
			return err
		}
		access := r.Access.clone()
		if err := edit(&access); err != nil {
			return err
		}
		if len(access.Grants) > MaxGrants {
			return ErrTooManyGrants
		}
		if r, err = b.advance(ctx, r, access, false); err != nil {
			return err
		}
		// A shard that is gone belongs to a bucket that was deleted since.
		return ignoring(fs.ErrNotExist, b.c.raise(context.WithoutCancel(ctx), r))
	})
}

// advance stores the generation that follows r.
func (b Bucket) advance(ctx context.Context, r *bucketRecord, access Access, sealing bool) (_ *bucketRecord, err error) {
	next := *r
	next.Generation, next.Access, next.Sealing = r.Generation+1, access, sealing
	if next.stored, err = codec.Marshal(&next); err != nil {
		return nil, err
	}
	var ch change
	ch.expect(bucketKeys+b.name, r.stored, errRaced)
	ch.set(bucketKeys+b.name, next.stored)
	ch.add(librados.UseReserve())
	return &next, b.c.cluster.apply(ctx, directory, &ch)
}

// unseal calls a deletion off, unless it is over.
func (b Bucket) unseal(ctx context.Context, r *bucketRecord) error {
	_, err := b.advance(ctx, r, r.Access, false)
	return ignoring(errRaced, err)
}

// Remove deletes the bucket, or gives ErrNotEmpty. Its unfinished uploads are aborted.
func (b Bucket) Remove(ctx context.Context) error {
	return b.with(ctx, func(r *bucketRecord) error {
		// Looking first spares a bucket that is in use the pause.
		switch page, err := b.c.list(ctx, r, ListQuery{Limit: 1}); {
		case err != nil:
			return err
		case len(page.Objects) > 0:
			return ErrNotEmpty
		}
		r, err := b.advance(ctx, r, r.Access, true)
		if err == nil {
			err = b.finishRemoval(context.WithoutCancel(ctx), r)
		}
		if errors.Is(err, errRaced) {
			return errStale
		}
		return err
	})
}

// finishRemoval seals every shard. None is unsealed before the directory has a later
// generation, so if the last step finds this one, all are empty for good.
func (b Bucket) finishRemoval(ctx context.Context, r *bucketRecord) error {
	if err := b.c.raise(ctx, r); errors.Is(err, fs.ErrNotExist) {
		return errRaced
	} else if err != nil {
		_ = b.unseal(ctx, r) // Otherwise the next to come by does.
		return err
	}
	left := remnant{bucket: r.ID, shards: r.Shards}
	var ch change
	ch.expect(bucketKeys+b.name, r.stored, errRaced)
	ch.remove(bucketKeys + b.name)
	ch.set(r.ID.in(remnantKeys), left.encode())
	ch.add(librados.UseReserve())
	return b.c.cluster.apply(ctx, directory, &ch)
}
