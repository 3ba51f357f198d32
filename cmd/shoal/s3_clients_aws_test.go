//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/s3/transfermanager"
	transfer "github.com/aws/aws-sdk-go-v2/feature/s3/transfermanager/types"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// awsClient has the defaults that config.LoadDefaultConfig would give, without its look at the
// environment. It does not retry, which would hide faults.
func (s s3Site) awsClient(t *testing.T) *awss3.Client {
	return awss3.New(awss3.Options{
		BaseEndpoint: new(s.url.String()),
		Region:       "us-east-1",
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: s.id, SecretAccessKey: s.secret}, nil
		}),
		HTTPClient:                 &http.Client{Transport: s.transport(t)},
		Retryer:                    aws.NopRetryer{},
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenSupported,
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenSupported,
	})
}

type awsBucket struct {
	*awss3.Client
	t    *testing.T
	ctx  context.Context
	name *string
}

func (s s3Site) awsBucket(t *testing.T, name string) awsBucket {
	t.Helper()
	b := awsBucket{s.awsClient(t), t, testContext(t), &name}
	_, err := b.CreateBucket(b.ctx, &awss3.CreateBucketInput{Bucket: b.name})
	must(t, err)
	return b
}

// check reads an object. The SDK compares it with any checksum of the whole that comes with it.
func (b awsBucket) check(key string, want []byte) *awss3.GetObjectOutput {
	b.t.Helper()
	got, err := b.GetObject(b.ctx, &awss3.GetObjectInput{Bucket: b.name, Key: &key, ChecksumMode: types.ChecksumModeEnabled})
	must(b.t, err)
	defer got.Body.Close()
	sameObject(b.t, key, got.Body, want)
	return got
}

func (b awsBucket) keys() (keys []string) {
	b.t.Helper()
	for pages := awss3.NewListObjectsV2Paginator(b.Client, &awss3.ListObjectsV2Input{Bucket: b.name, MaxKeys: new(int32(4))}); pages.HasMorePages(); {
		page, err := pages.NextPage(b.ctx)
		must(b.t, err)
		for _, o := range page.Contents {
			keys = append(keys, *o.Key)
		}
	}
	return keys
}

// remove succeeds only if the keys are all that the bucket has.
func (b awsBucket) remove(keys ...string) {
	b.t.Helper()
	var list types.Delete
	for _, key := range keys {
		list.Objects = append(list.Objects, types.ObjectIdentifier{Key: &key})
	}
	deleted, err := b.DeleteObjects(b.ctx, &awss3.DeleteObjectsInput{Bucket: b.name, Delete: &list})
	must(b.t, err)
	if len(deleted.Deleted) != len(keys) {
		b.t.Fatalf("deleted %d of %d: %+v", len(deleted.Deleted), len(keys), deleted.Errors)
	}
	_, err = b.DeleteBucket(b.ctx, &awss3.DeleteBucketInput{Bucket: b.name})
	must(b.t, err)
}

func testAWSKeys(t *testing.T, s s3Site, bucket string) {
	b := s.awsBucket(t, bucket)
	presigner := awss3.NewPresignClient(b.Client)
	var all []string
	for _, key := range awkwardKeys {
		_, err := b.PutObject(b.ctx, &awss3.PutObjectInput{
			Bucket: b.name, Key: &key, Body: bytes.NewReader(content(key, 1000)),
			ContentType: new("text/x-test"), Metadata: map[string]string{"colour": "deep  blue"},
		})
		must(t, err)
		_, err = b.CopyObject(b.ctx, &awss3.CopyObjectInput{Bucket: b.name, Key: new("copy/" + key), CopySource: new(bucket + "/" + url.PathEscape(key))})
		must(t, err)
		put, err := presigner.PresignPutObject(b.ctx, &awss3.PutObjectInput{Bucket: b.name, Key: new("url/" + key)})
		must(t, err)
		s.fetchOK(t, put.Method, put.URL, put.SignedHeader, content(key, 10))
		all = append(all, key, "copy/"+key, "url/"+key)
	}
	sameKeys(t, b.keys(), all)
	for _, key := range awkwardKeys {
		b.check("url/"+key, content(key, 10))
		got := b.check("copy/"+key, content(key, 1000))
		if *got.ETag != fmt.Sprintf(`"%x"`, md5.Sum(content(key, 1000))) || *got.ContentType != "text/x-test" ||
			got.Metadata["colour"] != "deep  blue" || got.ContentEncoding != nil {
			t.Fatalf("%q: ETag %s, type %s, metadata %q, encoding %v", key, *got.ETag, *got.ContentType, got.Metadata, got.ContentEncoding)
		}
		get, err := presigner.PresignGetObject(b.ctx, &awss3.GetObjectInput{Bucket: b.name, Key: &key})
		must(t, err)
		if s.url.Hostname() == s3Domain && !strings.Contains(get.URL, "//"+bucket+"."+s3Domain) {
			t.Fatalf("the bucket is not the host of %s", get.URL)
		}
		sameObject(t, key, bytes.NewReader(s.fetchOK(t, get.Method, get.URL, get.SignedHeader, nil)), content(key, 1000))
	}
	b.remove(all...)
}

func awsChecksum(o *awss3.GetObjectOutput, algorithm string) string {
	return aws.ToString(map[string]*string{
		"CRC32": o.ChecksumCRC32, "CRC32C": o.ChecksumCRC32C, "CRC64NVME": o.ChecksumCRC64NVME, "SHA1": o.ChecksumSHA1, "SHA256": o.ChecksumSHA256,
	}[cmp.Or(algorithm, "CRC32")])
}

// The SDK sends checksums in a header over HTTP, and in a trailer over TLS.
func testAWSChecksums(t *testing.T, s s3Site, bucket string) {
	b := s.awsBucket(t, bucket)
	for _, algorithm := range []string{"", "CRC32", "CRC32C", "CRC64NVME", "SHA1", "SHA256"} {
		for _, size := range []int{0, 100, 300_000} {
			data := content(algorithm, size)
			_, err := b.PutObject(b.ctx, &awss3.PutObjectInput{
				Bucket: b.name, Key: new("k"), Body: bytes.NewReader(data), ChecksumAlgorithm: types.ChecksumAlgorithm(algorithm),
			})
			must(t, err)
			if awsChecksum(b.check("k", data), algorithm) == "" {
				t.Errorf("%d bytes came back without their %s checksum", size, algorithm)
			}
		}
	}
	// A range must not come with the checksum of the whole.
	got, err := b.GetObject(b.ctx, &awss3.GetObjectInput{Bucket: b.name, Key: new("k"), Range: new("bytes=7-99")})
	must(t, err)
	defer got.Body.Close()
	sameObject(t, "a range", got.Body, content("SHA256", 100)[7:])
	b.remove("k")
}

func testAWSMultipart(t *testing.T, s s3Site, bucket string) {
	b := s.awsBucket(t, bucket)
	const key, part = "big/a b+c%/../日本", 5 << 20
	manager := transfermanager.New(b.Client, func(o *transfermanager.Options) { o.PartSizeBytes, o.MultipartUploadThreshold = part, part })
	data := content(bucket, part+12345)
	first, second := md5.Sum(data[:part]), md5.Sum(data[part:])
	etag := fmt.Sprintf(`"%x-2"`, md5.Sum(slices.Concat(first[:], second[:])))
	for _, c := range []struct{ algorithm, kind string }{{"", ""}, {"CRC32C", "FULL_OBJECT"}, {"CRC64NVME", ""}, {"SHA1", ""}, {"SHA256", ""}} {
		_, err := manager.UploadObject(b.ctx, &transfermanager.UploadObjectInput{
			Bucket: b.name, Key: new(key), Body: bytes.NewReader(data),
			ChecksumAlgorithm: transfer.ChecksumAlgorithm(c.algorithm), ChecksumType: transfer.ChecksumType(c.kind),
		})
		must(t, err)
		got := b.check(key, data)
		sum, whole := awsChecksum(got, c.algorithm), c.kind != "" || c.algorithm == "CRC64NVME"
		if *got.ETag != etag || sum == "" || strings.HasSuffix(sum, "-2") == whole {
			t.Errorf("%v: ETag %s and checksum %q; want ETag %s", c, *got.ETag, sum, etag)
		}
	}
	// The manager downloads by part number.
	got, err := manager.GetObject(b.ctx, &transfermanager.GetObjectInput{Bucket: b.name, Key: new(key)})
	must(t, err)
	sameObject(t, key, io.LimitReader(got.Body, 2*part), data)
	b.remove(key)
}
