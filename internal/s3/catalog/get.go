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

	c        *Catalog
	shard    string
	stored   []byte // The summary.
	data     []byte
	locator  *locator
	segments []segment // Once they are loaded.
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

// Parts describes the parts of a multipart object. Any other has none.
func (o *Object) Parts(ctx context.Context) ([]ObjectPart, error) {
	if !o.Multipart() {
		return nil, nil
	}
	if err := o.loadSegments(ctx); err != nil {
		return nil, err
	}
	parts := make([]ObjectPart, len(o.segments))
	var offset int64
	for i, s := range o.segments {
		parts[i] = ObjectPart{offset, s.blob.size, s.checksum}
		offset += s.blob.size
	}
	return parts, nil
}

func (o *Object) loadSegments(ctx context.Context) (err error) {
	if o.segments != nil {
		return nil
	}
	segments := []segment{{blob: o.locator.blob}}
	if o.locator.upload {
		if segments, err = o.c.manifest(ctx, o.shard, o.locator.blob.id); err != nil {
			return err
		}
		if segments == nil {
			return o.explainLoss(ctx, "its list of parts")
		}
	}
	var size int64
	for _, s := range segments {
		size += s.blob.size
	}
	if size != o.Size {
		return damaged("list of parts", codec.ErrMalformed)
	}
	o.segments = segments
	return nil
}

// manifest returns nil if there is none.
func (c *Catalog) manifest(ctx context.Context, shard string, upload id) ([]segment, error) {
	values, err := c.cluster.get(ctx, shard, upload.in(manifestKeys))
	if err != nil || len(values) == 0 {
		return nil, err
	}
	return decode("list of parts", values[upload.in(manifestKeys)], readManifest)
}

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
