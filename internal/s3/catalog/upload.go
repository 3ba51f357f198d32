package catalog

import (
	"context"
	"errors"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/librados"
)

// CreateUpload starts a multipart upload. It fills in u's ID and Started.
func (b Bucket) CreateUpload(ctx context.Context, u Upload) (Upload, error) {
	if err := errors.Join(checkKey(u.Key), u.Attrs.check()); err != nil {
		return u, err
	}
	u.Started = now()
	upload := newUploadID(u.Started)
	u.ID = upload.String()
	return u, b.with(ctx, func(r *bucketRecord) error {
		s := r.shardOf(u.Key)
		ch := s.change()
		ch.set(uploadKey(u.Key, upload), u.encode())
		ch.set(upload.in(activityKeys), activity{u.Key, u.Started}.encode())
		return b.c.applyMakingRoom(ctx, b.c.cluster, s.name, ch)
	})
}

// openUpload is an upload as it was read.
type openUpload struct {
	Upload
	id       id
	shard    shard
	stored   []byte
	activity []byte
}

// findUpload reads an upload, and answers more queries at the same moment.
func (c *Catalog) findUpload(ctx context.Context, r *bucketRecord, key, uploadID string, more func(id) librados.Query) (*openUpload, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	upload, ok := parseID(uploadID)
	var values map[string][]byte
	queries := []librados.ReadOption{librados.ReadOmapKeys(&values, uploadKey(key, upload), upload.in(activityKeys))}
	if more != nil {
		queries = append(queries, more(upload))
	}
	u := &openUpload{id: upload, shard: r.shardOf(key)}
	err := c.cluster.readShard(ctx, u.shard, queries...)
	if err != nil {
		return nil, err
	}
	u.stored, u.activity = values[uploadKey(key, upload)], values[upload.in(activityKeys)]
	if !ok || u.stored == nil {
		return nil, ErrNoUpload
	}
	u.Upload, err = decodeUpload(key, upload, u.stored)
	return u, err
}

// Upload describes an upload, or gives ErrNoUpload.
func (b Bucket) Upload(ctx context.Context, key, uploadID string) (found Upload, err error) {
	err = b.with(ctx, func(r *bucketRecord) error {
		u, err := b.c.findUpload(ctx, r, key, uploadID, nil)
		if err == nil {
			found = u.Upload
		}
		return err
	})
	return found, err
}

// PutPart stores a part, in place of any that has its number. Once the upload is
// found, body is called with it, and tells what to store.
func (b Bucket) PutPart(ctx context.Context, key, uploadID string, number int, body func(Upload) (Body, error)) (Part, error) {
	if number < 1 || number > MaxParts {
		return Part{}, ErrPartNumber
	}
	var u *openUpload
	var old map[string][]byte
	find := func(r *bucketRecord) (err error) {
		u, err = b.c.findUpload(ctx, r, key, uploadID, func(upload id) librados.Query {
			return librados.ReadOmapKeys(&old, partKey(upload, number))
		})
		return err
	}
	if err := b.with(ctx, find); err != nil {
		return Part{}, err
	}
	data, err := body(u.Upload)
	if err == nil {
		err = checkSize(data)
	}
	if err != nil {
		return Part{}, err
	}
	slot := partKey(u.id, number)
	stillOpen := func(ch *change) { ch.expect(uploadKey(key, u.id), u.stored, ErrNoUpload) }
	var p part
	err = b.stage(ctx, key, data, stillOpen, func(st *staged) error {
		return b.with(ctx, func(r *bucketRecord) error {
			s := r.shardOf(key)
			ch := s.change()
			stillOpen(ch)
			if err := st.claim(r, ch); err != nil {
				return err
			}
			ch.expect(slot, old[slot], errRaced)
			if old[slot] != nil {
				displaced, err := decode("part", old[slot], readPart)
				if err != nil {
					return err
				}
				garbage{0, locator{blob: displaced.blob}}.queue(ch)
				defer b.c.chores.add(s.name, 0)
			}
			p = part{number, st.blob, st.digest, now()}
			ch.set(slot, p.encode())
			ch.set(u.id.in(activityKeys), activity{key, p.modified}.encode())
			err := b.c.applyMakingRoom(ctx, b.c.cluster, s.name, ch)
			if errors.Is(err, errRaced) {
				if err := b.c.cluster.readShard(ctx, s, librados.ReadOmapKeys(&old, slot)); err != nil {
					return err
				}
			}
			return err
		})
	})
	return p.describe(), err
}

// PartListing is a page of an upload's parts.
type PartListing struct {
	Upload    Upload
	Parts     []Part
	Truncated bool
}

// ListParts lists at most limit parts, and at most MaxListPage, whose numbers are above after.
func (b Bucket) ListParts(ctx context.Context, key, uploadID string, after, limit int) (list PartListing, err error) {
	after, limit = min(max(after, 0), MaxParts), min(max(limit, 0), MaxListPage)
	err = b.with(ctx, func(r *bucketRecord) error {
		var page librados.Page
		u, err := b.c.findUpload(ctx, r, key, uploadID, func(upload id) librados.Query {
			return librados.ReadOmapRange(&page, partKey(upload, after+1), past(upload.in(partKeys)), limit+1)
		})
		if err != nil {
			return err
		}
		list = PartListing{Upload: u.Upload, Truncated: limit > 0 && len(page.Entries) > limit}
		for _, e := range page.Entries[:min(limit, len(page.Entries))] {
			p, err := decode("part", e.Value, readPart)
			if err != nil {
				return err
			}
			list.Parts = append(list.Parts, p.describe())
		}
		return nil
	})
	return list, err
}

// parts reads the parts of an upload, in order, but not at one moment.
func (c *Catalog) parts(ctx context.Context, shard string, upload id) (parts []part, err error) {
	for e, err := range c.cluster.scan(ctx, shard, upload.in(partKeys), past(upload.in(partKeys))) {
		if err != nil {
			return nil, err
		}
		p, err := decode("part", e.Value, readPart)
		if err != nil {
			return nil, err
		}
		parts = append(parts, p)
	}
	return parts, nil
}

// UploadListing is a page of uploads, by key and then by age.
type UploadListing struct {
	Uploads   []Upload
	Prefixes  []string
	Truncated bool
	// The After and afterID of the next page. LastID is empty after a common prefix.
	Last, LastID string
}

// ListUploads lists the uploads in progress. With afterID, those of the key q.After
// that come after that one are included.
func (b Bucket) ListUploads(ctx context.Context, q ListQuery, afterID string) (page UploadListing, err error) {
	resume := "\x01"
	if upload, ok := parseID(afterID); ok {
		resume = upload.in("\x00") + "\x00"
	}
	err = b.with(ctx, func(r *bucketRecord) (err error) {
		var uploads []Upload
		page.Prefixes, page.Last, page.Truncated, err = b.c.walk(ctx, r, uploadKeys, q, resume, func(key, suffix string, value []byte) error {
			if len(suffix) != len(id{}) {
				return damaged("upload", codec.ErrMalformed)
			}
			u, err := decodeUpload(key, id([]byte(suffix)), value)
			uploads = append(uploads, u)
			return err
		})
		page.Uploads = uploads
		return err
	})
	if n := len(page.Uploads); n > 0 && page.Uploads[n-1].Key == page.Last {
		page.LastID = page.Uploads[n-1].ID
	}
	return page, err
}

// Abort ends an upload and frees its parts, as a rule before it returns. It works on a
// full cluster.
func (b Bucket) Abort(ctx context.Context, key, uploadID string) error {
	return b.with(ctx, func(r *bucketRecord) error {
		u, err := b.c.findUpload(ctx, r, key, uploadID, nil)
		if err != nil {
			return err
		}
		ch := u.shard.change()
		ch.expect(uploadKey(key, u.id), u.stored, ErrNoUpload)
		g := abandon(ch, key, u.id)
		if err := b.c.cluster.apply(ctx, u.shard.name, ch); err != nil {
			return err
		}
		b.c.freeSoon(context.WithoutCancel(ctx), u.shard.name, g)
		return nil
	})
}

// abandon adds the end of an upload to ch. The parts' records stay where they are,
// as the garbage's contents.
func abandon(ch *change, key string, upload id) garbage {
	g := garbage{0, uploadLocator(upload)}
	ch.remove(uploadKey(key, upload), upload.in(activityKeys))
	g.queue(ch)
	ch.add(librados.UseReserve())
	return g
}
