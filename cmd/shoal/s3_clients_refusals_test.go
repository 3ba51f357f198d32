//go:build linux

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"encoding/xml"
	"fmt"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/minio/minio-go/v7"
)

// faultyPut is a PUT that no client would send. The SDK's signer signs it.
type faultyPut struct {
	name, code string
	id, secret string        // If not the site's.
	age        time.Duration // Of the signature.
	presigned  bool
	headers    map[string]string
	unsigned   map[string]string // Added after signing.
	body       []byte
	missing    int // Bytes that Content-Length promises and that never come.
}

// send returns S3's error code, or nothing for success.
func (p faultyPut) send(t *testing.T, s s3Site, path string) string {
	t.Helper()
	ctx := testContext(t)
	r, err := http.NewRequestWithContext(ctx, http.MethodPut, s.url.String()+path, nil)
	must(t, err)
	r.ContentLength = int64(len(p.body) + p.missing)
	r.Header.Set("Content-Length", strconv.FormatInt(r.ContentLength, 10))
	r.Header.Set("x-amz-content-sha256", "UNSIGNED-PAYLOAD")
	for name, value := range p.headers {
		r.Header.Set(name, value)
	}
	key := aws.Credentials{AccessKeyID: cmp.Or(p.id, s.id), SecretAccessKey: cmp.Or(p.secret, s.secret)}
	hash, at := r.Header.Get("x-amz-content-sha256"), time.Now().Add(-p.age)
	target := path
	switch {
	case p.id == "anonymous":
	case p.presigned:
		r.URL.RawQuery += "&X-Amz-Expires=600"
		signed, _, err := v4.NewSigner().PresignHTTP(ctx, key, r, hash, "s3", "us-east-1", at)
		must(t, err)
		target = strings.TrimPrefix(signed, s.url.String())
	default:
		must(t, v4.NewSigner().SignHTTP(ctx, key, r, hash, "s3", "us-east-1", at))
	}
	for name, value := range p.unsigned {
		r.Header.Set(name, value)
	}

	// net/http will not send a short body, so this is written by hand.
	conn, err := net.Dial("tcp", s.url.Host)
	must(t, err)
	if s.caFile != "" {
		conn = tls.Client(conn, s.transport(t).TLSClientConfig)
	}
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	var wire bytes.Buffer
	fmt.Fprintf(&wire, "PUT %s HTTP/1.1\r\nHost: %s\r\n", target, s.url.Host)
	must(t, r.Header.Write(&wire))
	wire.WriteString("\r\n")
	wire.Write(p.body)
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		// The gateway may refuse, and hang up, before it has read all this.
		if _, err := wire.WriteTo(conn); err == nil && p.missing > 0 {
			_ = conn.(interface{ CloseWrite() error }).CloseWrite()
		}
	}()
	defer func() {
		conn.Close()
		<-sent
	}()
	response, err := http.ReadResponse(bufio.NewReader(conn), r)
	must(t, err)
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return ""
	}
	var failure minio.ErrorResponse
	must(t, xml.NewDecoder(response.Body).Decode(&failure))
	return failure.Code
}

func faultyBodies(data []byte) []faultyPut {
	sum := minio.ChecksumCRC32.EncodeToString(data)
	chunked := func(name, code string, size int, trailer string) faultyPut {
		return faultyPut{name: name, code: code, body: fmt.Appendf(nil, "%x\r\n%s\r\n1\r\n%s\r\n0\r\n%s\r\n", len(data)-1, data[:len(data)-1], data[len(data)-1:], trailer),
			headers: map[string]string{
				"x-amz-content-sha256": "STREAMING-UNSIGNED-PAYLOAD-TRAILER", "Content-Encoding": "aws-chunked",
				"x-amz-trailer": "x-amz-checksum-crc32", "x-amz-decoded-content-length": strconv.Itoa(size),
			}}
	}
	trailer := "x-amz-checksum-crc32:" + sum + "\r\n"
	return []faultyPut{
		{name: "wrong SHA-256", code: "XAmzContentSHA256Mismatch", body: data, headers: map[string]string{"x-amz-content-sha256": fmt.Sprintf("%x", sha256.Sum256(nil))}},
		{name: "wrong MD5", code: "BadDigest", body: data, headers: map[string]string{"Content-MD5": "1B2M2Y8AsgTpgAmY7PhCfg=="}},
		{name: "wrong checksum", code: "BadDigest", body: data, headers: map[string]string{"x-amz-checksum-crc64nvme": "AAAAAAAAAAA="}},
		{name: "short body", code: "IncompleteBody", body: data, missing: 1},
		chunked("wrong trailer", "BadDigest", len(data), "x-amz-checksum-crc32:AAAAAA==\r\n"),
		chunked("no trailer", "MalformedTrailerError", len(data), ""),
		chunked("too few chunks", "IncompleteBody", len(data)+1, trailer),
		chunked("too many chunks", "IncompleteBody", len(data)-1, trailer),
	}
}

func testFaultyPuts(l *testLab, s s3Site, bucket string) {
	t, other := l.t, l.accessKey("create", bucket)
	_, pool := l.connect("p")
	b := s.awsBucket(t, bucket)
	old := []byte("the old data")
	for _, presigned := range []bool{false, true} {
		if code := (faultyPut{body: old, presigned: presigned}).send(t, s, "/"+bucket+"/old"); code != "" {
			t.Fatalf("a put without a fault: %s", code)
		}
	}
	upload, err := b.CreateMultipartUpload(b.ctx, &awss3.CreateMultipartUploadInput{Bucket: b.name, Key: new("parts")})
	must(t, err)

	before := l.bucketObjects(pool, "data.")
	data := content(bucket, 100)
	faults := append(faultyBodies(data), []faultyPut{
		{name: "wrong secret", code: "SignatureDoesNotMatch", body: data, secret: other.Secret},
		{name: "wrong secret in a URL", code: "SignatureDoesNotMatch", body: data, secret: other.Secret, presigned: true},
		{name: "unknown key", code: "InvalidAccessKeyId", body: data, id: "AAAAAAAAAAAAAAAAAAAA"},
		{name: "another's bucket", code: "AccessDenied", body: data, id: other.ID, secret: other.Secret},
		{name: "no signature", code: "AccessDenied", body: data, id: "anonymous"},
		{name: "old signature", code: "RequestTimeTooSkewed", body: data, age: time.Hour},
		{name: "expired URL", code: "AccessDenied", body: data, age: 11 * time.Minute, presigned: true},
		{name: "URL turned into a copy", code: "AccessDenied", presigned: true, unsigned: map[string]string{"x-amz-copy-source": bucket + "/old"}},
		{name: "too large", code: "EntityTooLarge", missing: 5<<30 + 1},
	}...)
	for _, p := range faults {
		for _, key := range []string{"old", "new", "parts?partNumber=1&uploadId=" + *upload.UploadId} {
			if code := p.send(t, s, "/"+bucket+"/"+key); code != p.code {
				t.Errorf("%s, to %s: got %q, want %s", p.name, key, code, p.code)
			}
		}
	}
	// Most of a large body is in the pool by the time that its fault shows.
	for _, p := range faultyBodies(content(bucket, 5<<20)) {
		if code := p.send(t, s, "/"+bucket+"/old"); code != p.code {
			t.Errorf("%s, of 5 MiB: got %q, want %s", p.name, code, p.code)
		}
	}

	eventually(t, "the refused data to leave the pool", func() bool {
		left := l.bucketObjects(pool, "data.")
		maps.DeleteFunc(left, func(name string, _ bool) bool { return before[name] })
		return len(left) == 0
	})
	sameKeys(t, b.keys(), []string{"old"})
	b.check("old", old)
	parts, err := b.ListParts(b.ctx, &awss3.ListPartsInput{Bucket: b.name, Key: upload.Key, UploadId: upload.UploadId})
	must(t, err)
	if len(parts.Parts) > 0 {
		t.Errorf("%d parts were kept", len(parts.Parts))
	}
	_, err = b.AbortMultipartUpload(b.ctx, &awss3.AbortMultipartUploadInput{Bucket: b.name, Key: upload.Key, UploadId: upload.UploadId})
	must(t, err)
	b.remove("old")
}
