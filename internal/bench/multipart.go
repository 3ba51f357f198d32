package bench

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strings"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/units"
)

const (
	minPart  = 5 << 20 // S3's limits, as is maxParts.
	maxParts = 10_000
	maxPart  = 1 << 30 // The generator holds one in memory, which all uploads share.
)

// largestBody is the most that one request carries.
func (l Load) largestBody() int64 {
	if l.Kind == Multiparts {
		return min(l.PartSize, l.Sizes.Max)
	}
	return l.Sizes.Max
}

func (l Load) checkParts() error {
	switch {
	case l.Kind == Aborts && l.Sizes.Max > maxPart:
		return fmt.Errorf("--size is limited to %s", units.Format(maxPart))
	case l.Kind == Aborts:
		return nil
	case l.PartSize < minPart || l.PartSize > maxPart:
		return fmt.Errorf("--part-size goes from %s, the least that S3 takes, to %s", units.Format(minPart), units.Format(maxPart))
	case l.Sizes.Max > l.PartSize*maxParts:
		return fmt.Errorf("S3 takes at most %d parts; raise --part-size or lower --size", maxParts)
	case l.Parallel < 1 || l.Parallel > maxConcurrency/l.Concurrency:
		return fmt.Errorf("--parallel times --concurrency is limited to %d", maxConcurrency)
	}
	return nil
}

// upload makes an object in parts, and checks its size.
func (b *Bench) upload(ctx context.Context, i int64) outcome {
	name, size := b.objects.name(i), b.objects.size(i, firstVersion)
	u, err := b.store.(*Bucket).startUpload(ctx, name)
	if err != nil {
		return outcome{Upload, i, 0, err}
	}
	parts := make([]minio.CompletePart, (size+b.load.PartSize-1)/b.load.PartSize)
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(b.load.Parallel)
	for n := range parts {
		group.Go(func() (err error) {
			data := b.objects.window(uint64(i)*maxParts+uint64(n), min(b.load.PartSize, size-int64(n)*b.load.PartSize))
			parts[n], err = u.send(sending, n+1, data)
			return err
		})
	}
	if err = group.Wait(); err == nil {
		err = u.complete(ctx, parts)
	}
	if err != nil {
		_ = u.abort(ctx, u.exact) // Cleanup tries again.
		return outcome{Upload, i, 0, err}
	}
	stored, err := b.store.size(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		err = mismatch(name, goneText)
	} else if err == nil && stored != size {
		err = mismatch(name, "its size is %d, and %d bytes were written", stored, size)
	}
	return outcome{Upload, i, int(size), err}
}

// uploadAndAbort gives an upload up after its first part.
func (b *Bench) uploadAndAbort(ctx context.Context, i int64) outcome {
	data := b.objects.content(i, firstVersion)
	u, err := b.store.(*Bucket).startUpload(ctx, b.objects.name(i))
	if err == nil {
		_, err = u.send(ctx, 1, data)
		if aborted := u.abort(ctx, u.exact); err == nil {
			err = aborted
		}
	}
	return outcome{Upload, i, len(data), err}
}

// multipart is an unfinished upload.
type multipart struct {
	*Bucket
	name, id string
}

func (b *Bucket) startUpload(ctx context.Context, name string) (multipart, error) {
	longer, done := linger(ctx)
	defer done()
	id, err := b.exact.NewMultipartUpload(longer, b.where.Bucket, b.root+name, minio.PutObjectOptions{})
	return multipart{b, name, id}, b.failure(ctx, "start the upload of", name, err)
}

func (u multipart) send(ctx context.Context, number int, data []byte) (minio.CompletePart, error) {
	longer, done := linger(ctx)
	defer done()
	part, err := u.exact.PutObjectPart(longer, u.where.Bucket, u.root+u.name, u.id, number, u.body(data), int64(len(data)),
		minio.PutObjectPartOptions{DisableContentSha256: true})
	return minio.CompletePart{PartNumber: number, ETag: part.ETag}, u.failure(ctx, "upload a part of", u.name, err)
}

func (u multipart) complete(ctx context.Context, parts []minio.CompletePart) error {
	longer, done := linger(ctx)
	defer done()
	_, err := u.exact.CompleteMultipartUpload(longer, u.where.Bucket, u.root+u.name, u.id, parts, minio.PutObjectOptions{})
	return u.failure(ctx, "complete the upload of", u.name, err)
}

func (u multipart) abort(ctx context.Context, client minio.Core) error {
	return u.failure(ctx, "abort the upload of", u.name, client.AbortMultipartUpload(ctx, u.where.Bucket, u.root+u.name, u.id))
}

// abortAll aborts the unfinished uploads under a prefix that doomed agrees to.
func (b *Bucket) abortAll(ctx context.Context, prefix string, doomed func(ctx context.Context, name string) (bool, error)) error {
	const pageSize = 1000
	for key, id := "", ""; ; {
		page, err := b.patient.ListMultipartUploads(ctx, b.where.Bucket, b.root+prefix, key, id, "", pageSize)
		if err != nil {
			return unlessGone(b.failure(ctx, "list the uploads in", prefix, err))
		}
		for _, u := range page.Uploads {
			name, inside := strings.CutPrefix(u.Key, b.root)
			if decoded, err := url.PathUnescape(u.Key); !inside && err == nil { // Ceph 16 encodes the keys, and does not say so.
				name, inside = strings.CutPrefix(decoded, b.root)
			}
			if !inside || !strings.HasPrefix(name, prefix) {
				return b.failure(ctx, "list the uploads in", prefix, fmt.Errorf("the store has listed %.200q, which lacks that prefix", u.Key))
			}
			abort, err := doomed(ctx, name)
			if abort {
				err = unlessGone(multipart{b, name, u.UploadID}.abort(ctx, b.patient))
			}
			if err != nil {
				return err
			}
		}
		if !page.IsTruncated {
			return nil
		}
		if page.NextKeyMarker == key && page.NextUploadIDMarker == id {
			return b.failure(ctx, "list the uploads in", prefix, errors.New("the store gives the same page again"))
		}
		key, id = page.NextKeyMarker, page.NextUploadIDMarker
	}
}
