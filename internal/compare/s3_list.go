//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/md5"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/internal/sleep"
)

const (
	pageKeys  = 1000
	smallKeys = 2 * pageKeys
)

// checkListing takes pages of a large and a small bucket in turn, so that whatever else goes on slows both alike.
func (b *bench) checkListing(ctx context.Context, found func(finding)) error {
	const pages = 100
	largeKeys := 1_000_000 / b.shrink
	return b.withGateway(ctx, 2*gib, func(l *lab, g *gateway) error {
		for _, set := range []struct {
			name string
			keys int64
		}{{"large", largeKeys}, {"small", smallKeys}} {
			if err := g.client.MakeBucket(ctx, set.name, minio.MakeBucketOptions{}); err != nil {
				return err
			}
			if err := l.fillBucket(ctx, set.name, set.keys); err != nil {
				return err
			}
		}
		if err := sleep.ForCause(ctx, b.shrunk(10*time.Second)); err != nil { // For the indexes' compactions.
			return err
		}
		// Each tenth is gone through once, so no page of the large bucket is warm from the turn before.
		tenth, last := largeKeys/10, largeKeys-pageKeys
		for _, place := range []struct {
			name string
			from int64
		}{{"first", 0}, {"middle", (last - tenth) / 2}, {"last", last - tenth}} {
			var large, small sample
			for i := range int64(pages) {
				fromLarge, err := g.timePage(ctx, "large", place.from+i*tenth/pages)
				if err != nil {
					return err
				}
				fromSmall, err := g.timePage(ctx, "small", i*(smallKeys-pageKeys)/pages)
				if err != nil {
					return err
				}
				large, small = append(large, fromLarge), append(small, fromSmall)
			}
			what := fmt.Sprintf("S3 listing, keys/s, in the %s tenth of %s keys (%.1f ms a page) against %s keys (%.1f ms)",
				place.name, whole(float64(largeKeys)), 1000*large.median(), whole(smallKeys), 1000*small.median())
			found(ratioOf(what, pageKeys/large.median(), pageKeys/small.median(), 1))
		}
		return nil
	})
}

func listedKey(i int64) string { return fmt.Sprintf("photos/%09d", i) }

// timePage gives the seconds until a page has arrived. Parsing it would add the
// same to both buckets, and hide a difference.
func (g *gateway) timePage(ctx context.Context, name string, first int64) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	query := url.Values{"list-type": {"2"}, "max-keys": {fmt.Sprint(pageKeys)}}
	if first > 0 {
		query.Set("start-after", listedKey(first-1))
	}
	signed, err := g.client.Presign(ctx, http.MethodGet, name, "", time.Hour, query)
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, signed.String(), nil)
	if err != nil {
		return 0, err
	}
	page := bytes.NewBuffer(make([]byte, 0, mib))
	start := time.Now()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if _, err := page.ReadFrom(io.LimitReader(response.Body, 16*mib)); err != nil {
		return 0, err
	}
	took := time.Since(start)
	return took.Seconds(), checkPage(page.Bytes(), first)
}

// checkPage wants a full page, with the right keys in order.
func checkPage(page []byte, first int64) error {
	keys := bytes.Split(page, []byte("<Key>"))[1:]
	if len(keys) != pageKeys {
		return fmt.Errorf("the page from %s has %d keys: %.300q", listedKey(first), len(keys), page)
	}
	for i, key := range keys {
		if want := listedKey(first + int64(i)); !bytes.HasPrefix(key, []byte(want+"<")) {
			return fmt.Errorf("a page has %.30q in place of %s", key, want)
		}
	}
	return nil
}

// fillBucket puts empty objects by the gateway's own calls, without HTTP and signatures.
func (l *lab) fillBucket(ctx context.Context, name string, keys int64) error {
	const writers, sayEvery = 256, 100_000
	ctx, cancel := context.WithTimeout(ctx, toolLimit)
	defer cancel()
	client, err := l.connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	p, err := client.Pool(ctx, pool)
	if err != nil {
		return err
	}
	buckets, err := catalog.Open(p, catalog.Options{Passive: true})
	if err != nil {
		return err
	}
	defer buckets.Close()
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range writers {
		group.Go(func() error {
			for n := next.Add(1); n <= keys; n = next.Add(1) {
				if _, err := buckets.Bucket(name, nil).Put(ctx, listedKey(n-1), emptyBody{}, catalog.Attrs{}, nil); err != nil {
					return err
				}
				if n%sayEvery == 0 || n == keys {
					say(fmt.Sprintf("bucket %s has %s keys", name, whole(float64(n))))
				}
			}
			return nil
		})
	}
	return group.Wait()
}

type emptyBody struct{}

func (emptyBody) Read([]byte) (int, error)        { return 0, io.EOF }
func (emptyBody) Size() int64                     { return 0 }
func (emptyBody) Finish() (catalog.Digest, error) { return catalog.Digest{MD5: md5.Sum(nil)}, nil }
