package catalog

import (
	"context"
	"errors"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/librados"
)

// Object is an object as it was at one moment. It is for one goroutine.
type Object struct {
	Summary
	Attrs Attrs

	c       *Catalog
	shard   string
	stored  []byte // The summary.
	data    []byte
	locator *locator
	near    stretch // Where Parts last looked, which spares a read of that part the list.
}

// Get finds an object, or gives ErrNoObject. It reads no data, but for that of a tiny one.
func (b Bucket) Get(ctx context.Context, key string) (o *Object, err error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	err = b.with(ctx, func(r *bucketRecord) (err error) {
		o, err = b.c.object(ctx, r.shardOf(key), key)
		return err
	})
	return o, err
}

func (c *Catalog) object(ctx context.Context, s shard, key string) (*Object, error) {
	var values map[string][]byte
	keys := []string{summaryKeys + key, detailKeys + key, locatorKeys + key}
	if err := c.cluster.readShard(ctx, s, librados.ReadOmapKeys(&values, keys...)); err != nil {
		return nil, err
	}
	stored, ok := values[keys[0]]
	if !ok {
		return nil, ErrNoObject
	}
	summary, err1 := decodeSummary(key, stored)
	d, err2 := decode("entry", values[keys[1]], readDetail)
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	o := &Object{Summary: summary, Attrs: d.attrs, c: c, shard: s.name, stored: stored, data: d.data}
	if where, ok := values[keys[2]]; ok {
		l, err := decode("entry", where, readLocator)
		o.locator = &l
		return o, err
	}
	if int64(len(o.data)) != o.Size {
		return nil, damaged("entry", codec.ErrMalformed)
	}
	return o, nil
}

// Multipart reports whether the object was made by completing an upload.
func (o *Object) Multipart() bool { return o.locator != nil && o.locator.upload }

// explainLoss tells data that was collected from data that should be there.
func (o *Object) explainLoss(ctx context.Context, what string) error {
	values, err := o.c.cluster.get(ctx, o.shard, locatorKeys+o.Key)
	switch {
	case err != nil:
		return err
	case string(values[locatorKeys+o.Key]) != string(o.locator.encode()):
		return ErrChanged
	}
	return damaged("object", errors.New(what+" is missing or short"))
}
