package catalog

import (
	"context"

	"github.com/shoal-storage/shoal/internal/codec"
)

// stretchParts bounds the parts that a request keeps in mind, which take 8 KiB and hold at
// least 1.25 GiB. A whole list can take 1 MB, so a longer download reads it again.
const stretchParts = 256

// stretch is some consecutive blobs of an object.
type stretch struct {
	start int64 // Of the first, in the object.
	blobs []blob
}

// from drops the blobs that end by off. None is left unless the first then holds that byte.
func (s stretch) from(off int64) stretch {
	if off < s.start {
		return stretch{}
	}
	for len(s.blobs) > 0 && s.start+s.blobs[0].size <= off {
		s.start, s.blobs = s.start+s.blobs[0].size, s.blobs[1:]
	}
	return s
}

func stretchOf(segments []segment, off int64) (s stretch) {
	for len(segments) > 0 && s.start+segments[0].blob.size <= off {
		s.start, segments = s.start+segments[0].blob.size, segments[1:]
	}
	s.blobs = make([]blob, min(len(segments), stretchParts))
	for i := range s.blobs {
		s.blobs[i] = segments[i].blob
	}
	return s
}

// stretchAt returns blobs of which the first holds the byte at off.
func (o *Object) stretchAt(ctx context.Context, off int64) (s stretch, err error) {
	if s = o.near.from(off); len(s.blobs) == 0 {
		err = o.withSegments(ctx, func(all []segment) { s = stretchOf(all, off) })
	}
	return s, err
}

// Parts describes up to limit parts of a multipart object, after the first few, and counts all.
// Any other object has none.
func (o *Object) Parts(ctx context.Context, after, limit int) (parts []ObjectPart, total int, err error) {
	if !o.Multipart() {
		return nil, 0, nil
	}
	err = o.withSegments(ctx, func(all []segment) {
		var offset int64
		for i, s := range all {
			if i >= after && len(parts) < limit {
				parts = append(parts, ObjectPart{offset, s.blob.size, s.checksum})
			}
			offset += s.blob.size
		}
		if total = len(all); len(parts) > 0 {
			o.near = stretchOf(all, parts[0].Offset)
		}
	})
	return parts, total, err
}

// withSegments lends use the list of all the object's blobs, which counts as memory meanwhile.
func (o *Object) withSegments(ctx context.Context, use func([]segment)) (err error) {
	segments := []segment{{blob: o.locator.blob}}
	if o.locator.upload {
		most := min(o.Size/MinPart+1, MaxParts)
		if err := acquire(ctx, o.c.memory.listed, most, o.c.opts.Patience); err != nil {
			return err
		}
		defer o.c.memory.listed.Release(most)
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
	use(segments)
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
