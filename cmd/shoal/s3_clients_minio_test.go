//go:build linux

package main

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

type minioBucket struct {
	*minio.Client
	t    *testing.T
	ctx  context.Context
	name string
}

// minioBucket names no region, so the client has to ask for it.
func (s s3Site) minioBucket(t *testing.T, name string, trailers bool) minioBucket {
	t.Helper()
	client, err := minio.New(s.url.Host, &minio.Options{
		Creds: credentials.NewStaticV4(s.id, s.secret, ""), Secure: s.caFile != "",
		Transport: s.transport(t), TrailingHeaders: trailers, MaxRetries: 1,
	})
	must(t, err)
	b := minioBucket{client, t, testContext(t), name}
	must(t, b.MakeBucket(b.ctx, name, minio.MakeBucketOptions{}))
	return b
}

func (b minioBucket) check(key string, want []byte) {
	b.t.Helper()
	got, err := b.GetObject(b.ctx, b.name, key, minio.GetObjectOptions{Checksum: true})
	must(b.t, err)
	defer got.Close()
	sameObject(b.t, key, got, want)
}

func (b minioBucket) keys(opts minio.ListObjectsOptions) (keys []string) {
	b.t.Helper()
	for o := range b.ListObjects(b.ctx, b.name, opts) {
		must(b.t, o.Err)
		keys = append(keys, o.Key)
	}
	return keys
}

func (b minioBucket) remove() {
	b.t.Helper()
	for failure := range b.RemoveObjects(b.ctx, b.name, b.ListObjects(b.ctx, b.name, minio.ListObjectsOptions{Recursive: true}), minio.RemoveObjectsOptions{}) {
		b.t.Errorf("remove %q: %v", failure.ObjectName, failure.Err)
	}
	must(b.t, b.RemoveBucket(b.ctx, b.name))
}

func testMinioKeys(t *testing.T, s s3Site, bucket string) {
	b := s.minioBucket(t, bucket, false)
	var all []string
	for _, key := range awkwardKeys {
		_, err := b.PutObject(b.ctx, bucket, key, bytes.NewReader(content(key, 1000)), 1000, minio.PutObjectOptions{})
		must(t, err)
		_, err = b.CopyObject(b.ctx, minio.CopyDestOptions{Bucket: bucket, Object: "copy/" + key}, minio.CopySrcOptions{Bucket: bucket, Object: key})
		must(t, err)
		all = append(all, key, "copy/"+key)
	}
	for _, v1 := range []bool{false, true} {
		sameKeys(t, b.keys(minio.ListObjectsOptions{Recursive: true, MaxKeys: 3, UseV1: v1}), all)
		folder := b.keys(minio.ListObjectsOptions{Prefix: "dir/", MaxKeys: 2, UseV1: v1})
		slices.Sort(folder)
		sameKeys(t, folder, []string{"dir/", "dir/../", "dir/./", "dir//", "dir/b", "dir/two  spaces/"})
	}
	for _, key := range awkwardKeys {
		b.check("copy/"+key, content(key, 1000))
		get, err := b.PresignedGetObject(b.ctx, bucket, key, 7*24*time.Hour, nil)
		must(t, err)
		sameObject(t, key, bytes.NewReader(s.fetchOK(t, http.MethodGet, get.String(), nil, nil)), content(key, 1000))
	}
	b.remove()
}

// Over HTTP, minio-go signs each chunk and the trailer. Over TLS it signs neither.
func testMinioUploads(t *testing.T, s s3Site, bucket string) {
	const key, part = "a b+c", 5 << 20
	data := content(bucket, part+12345)
	put := func(b minioBucket, body io.Reader, size int, opts minio.PutObjectOptions) {
		t.Helper()
		opts.PartSize = part
		if _, err := b.PutObject(b.ctx, b.name, key, body, int64(size), opts); err != nil {
			t.Fatalf("%d bytes with checksum %q: %v", size, opts.Checksum, err)
		}
	}

	b := s.minioBucket(t, bucket+"-trailers", true)
	for _, sum := range []minio.ChecksumType{minio.ChecksumNone, minio.ChecksumCRC32, minio.ChecksumCRC32C, minio.ChecksumCRC64NVME, minio.ChecksumSHA1, minio.ChecksumSHA256} {
		for _, size := range []int{0, 200_000} {
			put(b, bytes.NewReader(data[:size]), size, minio.PutObjectOptions{Checksum: sum})
			b.check(key, data[:size])
		}
	}
	for _, sum := range []minio.ChecksumType{minio.ChecksumNone, minio.ChecksumFullObjectCRC32, minio.ChecksumSHA256} {
		put(b, bytes.NewReader(data), len(data), minio.PutObjectOptions{Checksum: sum})
		b.check(key, data)
	}
	b.remove()

	b = s.minioBucket(t, bucket, false)
	put(b, bytes.NewReader(data), len(data), minio.PutObjectOptions{})
	b.check(key, data)
	put(b, bytes.NewBuffer(data), -1, minio.PutObjectOptions{})
	_, err := b.ComposeObject(b.ctx, minio.CopyDestOptions{Bucket: bucket, Object: "joined"},
		minio.CopySrcOptions{Bucket: bucket, Object: key}, minio.CopySrcOptions{Bucket: bucket, Object: key, MatchRange: true, Start: part - 5, End: part + 4})
	must(t, err)
	b.check("joined", slices.Concat(data, data[part-5:part+5]))
	b.remove()
}
