package backup

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/s3client"
)

// The folders of a store. Each has a folder for each image, named by its ID.
const (
	manifests = "backups/"
	drafts    = "pending/"
	pieces    = "data/"
)

const (
	// fanOut is how many small requests are in flight.
	fanOut = 16
	// readAttempts is for answers that break off. minio-go repeats only those that never begin.
	readAttempts = 3
)

// Store is a folder of a bucket that holds backups, of any number of images.
type Store struct {
	client    minio.Core
	at        s3client.Location
	alive     func()
	pieceSize int
	maxChain  int
}

// NewStore sends nothing. Any goroutine calls alive, whenever the store has answered or moved bytes.
func NewStore(client *minio.Client, at s3client.Location, alive func()) *Store {
	return &Store{client: minio.Core{Client: client}, at: at, alive: alive, pieceSize: pieceSize, maxChain: maxChain}
}

func (s *Store) String() string { return s.at.String() }

// url names an object. A key, here as everywhere in the package, lacks the store's prefix.
func (s *Store) url(key string) string { return "s3://" + s.at.Bucket + "/" + s.at.Prefix + key }

const opWrite = "write"

// RequestError is a request that the store refused or did not answer.
type RequestError struct {
	Op, URL, Host string
	Err           error
}

func (e *RequestError) Error() string {
	return fmt.Sprintf("%s %s at %s: %v", e.Op, e.URL, e.Host, e.Err)
}

func (e *RequestError) Unwrap() error { return e.Err }

// DamageError names a part of a backup that is missing or not as it was written.
type DamageError struct {
	URL     string
	Problem string
	absent  bool
}

func (e *DamageError) Error() string { return e.URL + " " + e.Problem }

func (s *Store) damage(key, format string, args ...any) *DamageError {
	return &DamageError{URL: s.url(key), Problem: fmt.Sprintf(format, args...)}
}

func (s *Store) missing(key string) error {
	return &DamageError{URL: s.url(key), Problem: "is missing", absent: true}
}

func isAbsent(err error) bool {
	damage, ok := errors.AsType[*DamageError](err)
	return ok && damage.absent
}

// outcome interprets the end of a request.
func (s *Store) outcome(ctx context.Context, op, key string, err error) error {
	answer := minio.ToErrorResponse(err)
	transport, _ := errors.AsType[*url.Error](err)
	switch {
	case err == nil:
		s.alive()
		return nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case answer.Code == minio.NoSuchKey && answer.XMLName.Local == "":
		// minio-go makes that code up for any 404, a proxy's too. What seems gone loses its data.
		err = errors.New("the answer is a 404, but not an S3 store's")
	case answer.Code == minio.NoSuchKey:
		s.alive()
		return s.missing(key)
	case answer.Code != "":
		err = fmt.Errorf("%s: %w", answer.Code, err)
	case transport != nil:
		err = transport.Err
	}
	return &RequestError{op, s.url(key), s.client.EndpointURL().Host, err}
}

// upload is a body that reports when it is read. It can seek, which lets minio-go send it again.
type upload struct {
	io.ReadSeeker
	alive func()
}

func (u upload) Read(b []byte) (int, error) {
	u.alive()
	return u.ReadSeeker.Read(b)
}

// put has the store check both sums: over TLS, minio-go sends only the MD5.
func (s *Store) put(ctx context.Context, key string, data []byte, sum, contentType string) error {
	digest := md5.Sum(data)
	_, err := s.client.PutObject(ctx, s.at.Bucket, s.at.Prefix+key, upload{bytes.NewReader(data), s.alive}, int64(len(data)),
		base64.StdEncoding.EncodeToString(digest[:]), sum, minio.PutObjectOptions{ContentType: contentType, DisableContentSha256: true})
	return s.outcome(ctx, opWrite, key, err)
}

// get reads an object into buf. One that is longer than limit is damaged.
func (s *Store) get(ctx context.Context, key string, limit int64, buf []byte) ([]byte, error) {
	for attempt := 1; ; attempt++ {
		body, _, _, err := s.client.GetObject(ctx, s.at.Bucket, s.at.Prefix+key, minio.GetObjectOptions{})
		if err != nil {
			return nil, s.outcome(ctx, "read", key, err)
		}
		out := bytes.NewBuffer(buf[:0])
		_, err = out.ReadFrom(download{io.LimitReader(body, limit+1), s.alive})
		_ = body.Close() // It has nothing to commit.
		if int64(out.Len()) > limit {
			return nil, s.damage(key, "is longer than %d bytes", limit)
		}
		if err == nil || ctx.Err() != nil || attempt == readAttempts {
			return out.Bytes(), s.outcome(ctx, "read", key, err)
		}
	}
}

type download struct {
	io.Reader
	alive func()
}

func (d download) Read(b []byte) (int, error) {
	d.alive()
	return d.Reader.Read(b)
}

func (s *Store) remove(ctx context.Context, key string) error {
	err := s.client.RemoveObject(ctx, s.at.Bucket, s.at.Prefix+key, minio.RemoveObjectOptions{})
	if answer := minio.ToErrorResponse(err); answer.StatusCode == http.StatusNotFound && answer.Code != minio.NoSuchBucket {
		err = nil
	}
	return s.outcome(ctx, "remove", key, err)
}

type object struct {
	key      string
	size     int64
	modified time.Time
}

// list yields the objects under a folder, in order. An error is the last thing yielded.
func (s *Store) list(ctx context.Context, folder string) iter.Seq2[object, error] {
	return func(yield func(object, error) bool) {
		prefix := s.at.Prefix + folder
		for o := range s.client.ListObjectsIter(ctx, s.at.Bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
			if o.Err == nil && (len(o.Key) < len(prefix) || o.Key[:len(prefix)] != prefix) {
				o.Err = fmt.Errorf("the answer has the key %.200q, which is not in that folder", o.Key)
			}
			if err := s.outcome(ctx, "list", folder, o.Err); err != nil {
				yield(object{}, err)
				return
			}
			if !yield(object{o.Key[len(s.at.Prefix):], o.Size, o.LastModified}, nil) {
				return
			}
		}
		if ctx.Err() != nil { // minio-go then ends a listing as if it were whole.
			yield(object{}, s.outcome(ctx, "list", folder, ctx.Err()))
		}
	}
}

// each calls f for all that a sequence yields, several at once, until the first error.
func each[T any](ctx context.Context, all iter.Seq2[T, error], f func(context.Context, T) error) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(fanOut)
	for v, err := range all {
		group.Go(func() error {
			if err != nil {
				return err
			}
			return f(failed, v)
		})
		if failed.Err() != nil {
			break
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return context.Cause(ctx)
}
