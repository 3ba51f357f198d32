package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/shoal-storage/shoal/internal/s3client"
)

// ErrNoBucket matches the error for a bucket that does not exist.
var ErrNoBucket = errors.New("no such bucket")

var errFull = errors.New("the store is full")

// BucketRoom stands in for the free space, which S3 does not tell.
const BucketRoom = 16 << 30

// Bucket is a folder of an S3 bucket as a Target.
//
// Every endpoint gets the same requests, and the cheapest that S3 has: the headers
// are signed, and bodies are neither hashed nor chunked. The loads check what they read.
type Bucket struct {
	where s3client.Location
	root  string // Starts every key that is touched.
	// exact sends each request once, so that every failure counts. patient retries, and is only for cleaning up.
	exact, patient minio.Core
	progress       func()
	id             string // Of this process, in the names of its signals.
	beats          heartbeats
}

// OpenBucket makes sure that the bucket can be listed. progress is called while
// large bodies move, since many at once can take minutes before one op ends.
func OpenBucket(ctx context.Context, config s3client.Config, where s3client.Location, progress func()) (b *Bucket, err error) {
	b = &Bucket{where: where, root: where.Prefix + Namespace + "/", progress: progress, id: string(NewRunID())}
	config.Connections = maxConcurrency
	if b.patient.Client, err = s3client.New(config); err != nil {
		return nil, err
	}
	config.Attempts = 1
	if b.exact.Client, err = s3client.New(config); err != nil {
		return nil, err
	}
	_, err = b.signals(ctx, "")
	return b, err
}

// Report implements Target.
func (b *Bucket) Report(run RunID, load Load, r *Result) *Report {
	report := NewReport(run, b.where.String(), load, r)
	report.Endpoint = b.Endpoint()
	return report
}

// Endpoint is the store's URL.
func (b *Bucket) Endpoint() string { return b.exact.EndpointURL().String() }

// Versioned reports whether the bucket is known to keep what is deleted.
func (b *Bucket) Versioned(ctx context.Context) bool {
	versioning, err := b.exact.GetBucketVersioning(ctx, b.where.Bucket)
	return err == nil && versioning.Enabled()
}

// refusal is an error that the store has answered with.
type refusal minio.ErrorResponse

func (r refusal) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%d %.100s: %.300s", r.StatusCode, r.Code, r.Message), ": ")
}

func (r refusal) Is(target error) bool {
	switch r.Code {
	case minio.NoSuchKey, minio.NoSuchUpload:
		return target == fs.ErrNotExist
	case minio.NoSuchBucket:
		return target == ErrNoBucket
	}
	return target == errFull && (r.StatusCode == http.StatusInsufficientStorage || r.Code == "QuotaExceeded")
}

// failure names the request that an error belongs to. It is nil if err is.
func (b *Bucket) failure(ctx context.Context, op, name string, err error) error {
	if err == nil {
		return nil
	}
	if response, ok := errors.AsType[minio.ErrorResponse](err); ok {
		err = refusal(response)
	} else if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return fmt.Errorf("%s s3://%s/%s%s: %w", op, b.where.Bucket, b.root, name, err)
}

// lingerTime is how long a change may go on after its run has been interrupted.
const lingerTime = 2 * time.Second

// linger waits for the answer to a change, since one that is abandoned could take effect after the cleanup.
func linger(ctx context.Context) (context.Context, func()) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	if ctx.Err() != nil {
		cancel()
	}
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(lingerTime, cancel) })
	return longer, func() { stop(); cancel() }
}

// stride is how much of a body moves between signs of progress.
const stride = 1 << 20

// body leaves a small one as a plain reader, which net/http sends along with the headers.
func (b *Bucket) body(data []byte) io.Reader {
	if len(data) <= stride {
		return bytes.NewReader(data)
	}
	return movingBody{bytes.NewReader(data), b.progress}
}

type movingBody struct {
	r        io.Reader
	progress func()
}

func (m movingBody) Read(p []byte) (int, error) {
	m.progress()
	return m.r.Read(p)
}

func (b *Bucket) put(ctx context.Context, name string, data []byte) error {
	longer, done := linger(ctx)
	defer done()
	_, err := b.exact.PutObject(longer, b.where.Bucket, b.root+name, b.body(data), int64(len(data)), "", "", minio.PutObjectOptions{DisableContentSha256: true})
	return b.failure(ctx, "put", name, err)
}

// maxHandover is more than any result or page of a log.
const maxHandover = 4 * partSize

func (b *Bucket) get(ctx context.Context, name string) ([]byte, error) {
	body, _, _, err := b.exact.GetObject(ctx, b.where.Bucket, b.root+name, minio.GetObjectOptions{})
	if err != nil {
		return nil, b.failure(ctx, "get", name, err)
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, maxHandover+1))
	if len(data) > maxHandover {
		err = errors.New("it is larger than any that a generator writes")
	}
	return data, b.failure(ctx, "get", name, err)
}

func (b *Bucket) read(ctx context.Context, name string, buf []byte) (n int, err error) {
	body, _, _, err := b.exact.GetObject(ctx, b.where.Bucket, b.root+name, minio.GetObjectOptions{})
	if err != nil {
		return 0, b.failure(ctx, "get", name, err)
	}
	defer body.Close()
	r := movingBody{body, b.progress}
	for err == nil && n < len(buf) {
		var got int
		got, err = r.Read(buf[n:])
		n += got
	}
	if err == nil {
		var more int
		if more, err = io.ReadFull(body, make([]byte, 1)); more > 0 {
			return n, mismatch(name, "it is longer than any object that was written")
		}
	}
	if err == io.EOF {
		return n, nil
	}
	return n, b.failure(ctx, "get", name, err)
}

func (b *Bucket) size(ctx context.Context, name string) (int64, error) {
	info, err := b.exact.StatObject(ctx, b.where.Bucket, b.root+name, minio.StatObjectOptions{})
	return info.Size, b.failure(ctx, "stat", name, err)
}

// entries gives keys without the root.
func (b *Bucket) entries(ctx context.Context, prefix string) iter.Seq2[minio.ObjectInfo, error] {
	return func(yield func(minio.ObjectInfo, error) bool) {
		options := minio.ListObjectsOptions{Prefix: b.root + prefix, Recursive: true, FetchOwner: new(false)}
		for entry := range b.exact.ListObjectsIter(ctx, b.where.Bucket, options) {
			var inside bool
			if entry.Key, inside = strings.CutPrefix(entry.Key, b.root); !inside && entry.Err == nil {
				entry.Err = fmt.Errorf("the store has listed %.200q, which lacks that prefix", entry.Key)
			}
			if !yield(entry, b.failure(ctx, "list", prefix, entry.Err)) || entry.Err != nil {
				return
			}
		}
		if ctx.Err() != nil { // minio-go then ends as if the listing were whole.
			yield(minio.ObjectInfo{}, b.failure(ctx, "list", prefix, ctx.Err()))
		}
	}
}

func (b *Bucket) list(ctx context.Context, prefix string, progress func()) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for entry, err := range b.entries(ctx, prefix) {
			if progress(); !yield(entry.Key, err) {
				return
			}
		}
	}
}

// remove cannot tell whether the object was there.
func (b *Bucket) remove(ctx context.Context, name string) error {
	return b.failure(ctx, "delete", name, b.exact.RemoveObject(ctx, b.where.Bucket, b.root+name, minio.RemoveObjectOptions{}))
}

func (b *Bucket) discard(ctx context.Context, name string) error {
	return unlessGone(b.failure(ctx, "delete", name, b.patient.RemoveObject(ctx, b.where.Bucket, b.root+name, minio.RemoveObjectOptions{})))
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrNoBucket) {
		return nil
	}
	return err
}
