package catalog

import (
	"context"
	"crypto/md5" //nolint:gosec // S3 defines ETags by it.
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/shoal-storage/shoal/librados"
)

// PartRef names a part to complete an upload with.
type PartRef struct {
	Number int
	ETag   string // With or without quotes.
}

func (p PartRef) etag() string { return strings.ToLower(strings.Trim(p.ETag, `"`)) }

// Complete makes an object of some parts of an upload, and drops the others. It copies
// no data. sum, unless it is nil, gets the chosen parts and gives the object's
// checksum, or refuses them; it may be called several times.
//
// Repeating a call that succeeded succeeds too, for as long as the object lasts.
func (b Bucket) Complete(ctx context.Context, key, uploadID string, refs []PartRef,
	sum func(Upload, []Part) (Checksum, error), cond Condition,
) (stored Summary, err error) {
	err = b.with(ctx, func(r *bucketRecord) error {
		u, err := b.c.findUpload(ctx, r, key, uploadID, nil)
		if errors.Is(err, ErrNoUpload) {
			stored, err = b.c.completed(ctx, r.shardOf(key), key, uploadID, refs)
			return err
		} else if err != nil {
			return err
		}
		all, err := b.c.parts(ctx, u.shard.name, u.id)
		if err != nil {
			return err
		}
		chosen, unused, err := choose(all, refs)
		if err != nil { // The parts may have gone as they were read, to a twin of this call.
			if again, err := b.c.findUpload(ctx, r, key, uploadID, nil); err != nil || string(again.activity) != string(u.activity) {
				return raceUnless(ignoring(ErrNoUpload, err))
			}
			return err
		}
		stored = Summary{Key: key, ETag: multipartETag(refs), Modified: now()}
		described, segments := make([]Part, len(chosen)), make([]segment, len(chosen))
		for i, p := range chosen {
			described[i], segments[i] = p.describe(), segment{p.blob, p.digest.Checksum.Value}
			stored.Size += p.blob.size
		}
		if stored.Size > MaxObject {
			return ErrTooLarge
		}
		if sum != nil {
			if stored.Checksum, err = sum(u.Upload, described); err != nil {
				return err
			}
		}
		err = b.c.displace(ctx, u.shard, key, cond, func(ch *change) error {
			ch.expect(u.id.in(activityKeys), u.activity, errRaced)
			ch.remove(uploadKey(key, u.id), u.id.in(activityKeys))
			dropParts(ch, u.id, all)
			for _, p := range unused {
				garbage{0, locator{blob: p.blob}}.queue(ch)
			}
			ch.set(u.id.in(manifestKeys), encodeManifest(segments))
			ch.set(summaryKeys+key, stored.encode())
			ch.set(detailKeys+key, detail{attrs: u.Attrs}.encode())
			ch.set(locatorKeys+key, uploadLocator(u.id).encode())
			return nil
		})
		if len(unused) > 0 {
			b.c.chores.add(u.shard.name, 0)
		}
		return err
	})
	return stored, err
}

func raceUnless(err error) error {
	if err == nil {
		return errRaced
	}
	return err
}

// dropParts removes the records of all of an upload's parts. A range costs the index
// more than a few keys do, but always fits a full disk's reserve.
func dropParts(ch *change, upload id, parts []part) {
	if len(parts) > 100 {
		ch.add(librados.RemoveOmapRange(upload.in(partKeys), past(upload.in(partKeys))))
		return
	}
	for _, p := range parts {
		ch.remove(partKey(upload, p.number))
	}
}

// completed finds the object that an earlier call made of the same parts.
func (c *Catalog) completed(ctx context.Context, s shard, key, uploadID string, refs []PartRef) (Summary, error) {
	o, err := c.object(ctx, s, key)
	switch {
	case err != nil && !errors.Is(err, ErrNoObject):
		return Summary{}, err
	case err != nil || !o.Multipart() || o.locator.blob.id.String() != uploadID || o.ETag != multipartETag(refs):
		return Summary{}, ErrNoUpload
	}
	return o.Summary, nil
}

func choose(all []part, refs []PartRef) (chosen, unused []part, err error) {
	if len(refs) == 0 {
		return nil, nil, ErrPartOrder
	}
	for i := 1; i < len(refs); i++ {
		if refs[i].Number <= refs[i-1].Number {
			return nil, nil, ErrPartOrder
		}
	}
	for _, ref := range refs {
		for len(all) > 0 && all[0].number < ref.Number {
			unused, all = append(unused, all[0]), all[1:]
		}
		if len(all) == 0 || all[0].number != ref.Number || all[0].describe().ETag != ref.etag() {
			return nil, nil, fmt.Errorf("part %d: %w", ref.Number, ErrBadPart)
		}
		chosen, all = append(chosen, all[0]), all[1:]
	}
	for _, p := range chosen[:len(chosen)-1] {
		if p.blob.size < MinPart {
			return nil, nil, fmt.Errorf("part %d has %d bytes: %w", p.number, p.blob.size, ErrPartTooSmall)
		}
	}
	return chosen, append(unused, all...), nil
}

// multipartETag is the MD5 of the parts' MD5s, and their number.
func multipartETag(refs []PartRef) string {
	var sums []byte
	for _, ref := range refs {
		sums, _ = hex.AppendDecode(sums, []byte(ref.etag())) // What is not hex matches no object.
	}
	return fmt.Sprintf("%x-%d", md5.Sum(sums), len(refs)) //nolint:gosec // As above.
}
