package s3

import (
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/minio/minio-go/v7/pkg/signer"

	"github.com/shoal-storage/shoal/internal/s3/checksum"
)

func sumOf(a checksum.Algorithm, data string) string { return a.Of([]byte(data)).String() }

func TestRoundTrip(t *testing.T) {
	s := newSite(t)
	for _, size := range []int{0, 1, 4096, 8193, 2<<20 + 3} {
		data := noise(size)
		s.send("PUT /bkt/key", data).is(200).has("ETag: " + etagOf(data))
		described := []string{"ETag: " + etagOf(data), fmt.Sprint("Content-Length: ", size), "Content-Type: binary/octet-stream", "Accept-Ranges: bytes"}
		s.do("GET /bkt/key?versionId=null&x-id=GetObject&v=3").holds(data).has(described...)
		s.do("HEAD /bkt/key").holds("").has(described...)
	}
	s.do("DELETE /bkt/key").is(204)
	s.do("DELETE /bkt/key").is(204)
	first := s.do("GET /bkt/key").fails(404, "NoSuchKey").says("Key", "key")
	if id := s.do("HEAD /bkt/key").is(404).header.Get("X-Amz-Request-Id"); id == "" || id == first.one("RequestId") {
		t.Errorf("request ID %q after %q", id, first.one("RequestId"))
	}
	s.do("PUT /bkt/"+strings.Repeat("k", 1025)).fails(400, "KeyTooLongError")
	s.do("PUT /bkt/a%00b").fails(400, "InvalidArgument")
}

func TestHeadersAreKept(t *testing.T) {
	s := newSite(t)
	kept := []string{
		"Content-Type: text/plain", "Cache-Control: no-cache", "Content-Disposition: attachment", "Content-Encoding: gzip",
		"Content-Language: de", "Expires: never", "X-Amz-Meta-Mixed-Case: Grüße", "X-Amz-Meta-Under_score: 1",
	}
	s.send("PUT /bkt/key", "data", append(kept, "X-Amz-Meta-Twice: a", "X-Amz-Meta-Twice: b", "X-Amz-Meta-Empty:")...).is(200)
	s.do("GET /bkt/key").has(kept...).has("X-Amz-Meta-Twice: a,b")
	head, err := io.ReadAll(s.open("HEAD /bkt/key", 0, "Connection: close"))
	check(t, err)
	for _, line := range []string{"\nx-amz-meta-mixed-case: Grüße\r", "\nx-amz-meta-empty: \r", "\nETag: "} {
		if !strings.Contains(string(head), line) {
			t.Errorf("no %q in %s", line, head)
		}
	}

	for _, h := range contentHeaders {
		s.do("GET /bkt/key?" + h.override + "=other").holds("data").has(h.name + ": other")
	}
	s.do("GET /bkt/key?response-content-type=a%0D%0Ab").fails(400, "InvalidArgument")
	s.do("PUT /bkt?acl", "X-Amz-Acl: public-read").is(200)
	s.as(anonymous).do("GET /bkt/key?response-content-type=text%2Fhtml").fails(400, "InvalidRequest")
	s.do("GET /bkt/key", "Range: bytes=9-").fails(416, "InvalidRange").has("Content-Encoding:", "Content-Type: application/xml")

	s.do("PUT /bkt/key", "X-Amz-Meta-A: "+strings.Repeat("v", 2048)).fails(400, "MetadataTooLarge")
	s.do("PUT /bkt/key", "Cache-Control: "+strings.Repeat("v", 40<<10)).fails(400, "MetadataTooLarge")
	s.do("PUT /bkt/key", "X-Amz-Meta-A: "+strings.Repeat("v", 2047)).is(200)
	s.do("HEAD /bkt/key").has("X-Amz-Meta-Twice:", "Cache-Control:")
}

func TestPresignedURL(t *testing.T) {
	s := newSite(t)
	presign := func(line, body string) *http.Request {
		return signer.PreSignV4(*s.as(anonymous).request(line, []byte(body)), alice, "secret of "+alice, "", DefaultRegion, 60)
	}
	s.roundTrip(presign("PUT /bkt/key?x-amz-meta-a=b", "data")).is(200)
	s.roundTrip(presign("GET /bkt/key?response-content-type=a%2Fb", "")).holds("data").has("X-Amz-Meta-A: b", "Content-Type: a/b")
	s.roundTrip(presign("PUT /bkt/key?x-amz-server-side-encryption=AES256", "new")).fails(501, "NotImplemented")
	moved := presign("GET /bkt/other", "")
	moved.URL.Path = "/bkt/key"
	s.roundTrip(moved).fails(403, "SignatureDoesNotMatch")
}

func TestChecksums(t *testing.T) {
	s := newSite(t)
	const mode = "X-Amz-Checksum-Mode: ENABLED"
	for a := checksum.CRC32; a.Valid(); a++ {
		sum := a.Header() + ": " + sumOf(a, "data")
		s.send("PUT /bkt/key", "data", sum).is(200).has(sum)
		s.do("GET /bkt/key", mode).has(sum, "X-Amz-Checksum-Type: FULL_OBJECT")
		s.do("GET /bkt/key").has(a.Header() + ":")
		s.do("GET /bkt/key", mode, "Range: bytes=1-").holds("ata").has(a.Header() + ":")
		s.do("GET /bkt/key?attributes", "X-Amz-Object-Attributes: Checksum, ObjectSize,ETag,StorageClass,ObjectParts").
			says("Checksum/Checksum"+a.String(), sumOf(a, "data")).says("ObjectSize", "4").says("ETag", unquote(etagOf("data"))).
			says("StorageClass", "STANDARD").says("ObjectParts")
		s.send("PUT /bkt/key", "data", "X-Amz-Checksum-Algorithm: "+a.String()).has(sum)
	}
	s.do("GET /bkt/key?attributes").fails(400, "InvalidArgument")
	s.do("GET /bkt/key?attributes", "X-Amz-Object-Attributes: ETag", "If-Match: other").fails(412, "PreconditionFailed")

	crc := sumOf(checksum.CRC32, "chunked")
	s.send("PUT /bkt/key", "7\r\nchunked\r\n0\r\nx-amz-checksum-crc32:"+crc+"\r\n\r\n", "Content-Encoding: gzip,aws-chunked",
		"X-Amz-Content-Sha256: STREAMING-UNSIGNED-PAYLOAD-TRAILER", "X-Amz-Decoded-Content-Length: 7", "X-Amz-Trailer: x-amz-checksum-crc32").is(200)
	s.do("GET /bkt/key", mode).holds("chunked").has("Content-Encoding: gzip", "X-Amz-Checksum-Crc32: "+crc)
}

func TestADamagedBodyStoresNothing(t *testing.T) {
	s := newSite(t)
	s.send("PUT /bkt/key", "old").is(200)
	upload := s.upload("key", nil)
	wrongMD5 := md5.Sum(nil)
	for _, line := range []string{"PUT /bkt/key", "PUT /bkt/key?partNumber=1&uploadId=" + upload} {
		for _, data := range []string{"small", noise(100 << 10)} {
			for header, code := range map[string]string{
				"Content-MD5: " + base64.StdEncoding.EncodeToString(wrongMD5[:]): "BadDigest",
				"Content-MD5: short": "InvalidDigest",
				"X-Amz-Checksum-Crc32: " + sumOf(checksum.CRC32, ""):        "BadDigest",
				fmt.Sprintf("X-Amz-Content-Sha256: %x", sha256.Sum256(nil)): "XAmzContentSHA256Mismatch",
				"X-Amz-Checksum-Sha512: AAAA":                               "NotImplemented",
			} {
				s.send(line, data, header).says("Code", code)
			}
			for _, off := range []int{-1, 1} {
				s.send(line, fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(data), data), "X-Amz-Content-Sha256: STREAMING-UNSIGNED-PAYLOAD-TRAILER",
					fmt.Sprint("X-Amz-Decoded-Content-Length: ", len(data)+off)).fails(400, "IncompleteBody")
			}
			w := s.open(line, int64(len(data)+1))
			w.write(data)
			check(t, w.Conn.(interface{ CloseWrite() error }).CloseWrite())
			w.next().fails(400, "IncompleteBody")
		}
		s.open(line, 5<<30+1).next().fails(400, "EntityTooLarge")
		s.open(line, -1, "Transfer-Encoding: chunked", "Expect: 100-continue").next().fails(411, "MissingContentLength")
	}
	s.do("GET /bkt/key").holds("old")
	s.do("GET /bkt/key?uploadId=" + upload).is(200).says("Part/Size")
}

func TestRanges(t *testing.T) {
	s := newSite(t)
	for _, size := range []int{100, 1<<20 + 100} {
		data := noise(size)
		s.send("PUT /bkt/key", data).is(200)
		for spec, want := range map[string][2]int{
			"0-0": {0, 1}, "10-": {10, size}, "-7": {size - 7, size}, "-99999999": {0, size}, "90-99999999999999999999": {90, size},
		} {
			contentRange := fmt.Sprintf("Content-Range: bytes %d-%d/%d", want[0], want[1]-1, size)
			s.do("GET /bkt/key", "Range: bytes="+spec).is(206).holds(data[want[0]:want[1]]).has(contentRange)
			s.do("HEAD /bkt/key", "Range: bytes="+spec).is(206).has(contentRange, fmt.Sprint("Content-Length: ", want[1]-want[0]))
		}
		for _, spec := range []string{"-0", fmt.Sprint(size, "-")} {
			s.do("GET /bkt/key", "Range: bytes="+spec).fails(416, "InvalidRange").has(fmt.Sprint("Content-Range: bytes */", size))
		}
		for _, ignored := range []string{"bytes=5-4", "bytes=0-1,3-4", "lines=1-2", "bytes=-", "bytes=+1-2"} {
			s.do("GET /bkt/key", "Range: "+ignored).is(200).holds(data)
		}
		s.do("GET /bkt/key", "Range: bytes=0-0", "If-Range: "+etagOf(data)).holds(data[:1])
		s.do("GET /bkt/key", "Range: bytes=0-0", "If-Range: "+s.do("HEAD /bkt/key").header.Get("Last-Modified")).holds(data[:1])
		s.do("GET /bkt/key", "Range: bytes=0-0", "If-Range: "+etagOf("")).holds(data)
		s.do("GET /bkt/key?partNumber=1").holds(data).has("X-Amz-Mp-Parts-Count:")
	}
	s.do("GET /bkt/key?partNumber=2").fails(416, "InvalidPartNumber")
	s.do("GET /bkt/key?partNumber=0").fails(400, "InvalidArgument")
	s.do("GET /bkt/key?partNumber=1", "Range: bytes=0-0").fails(400, "InvalidRequest")
	s.do("PUT /bkt/key").is(200)
	s.do("GET /bkt/key", "Range: bytes=0-").fails(416, "InvalidRange")
	s.do("GET /bkt/key?partNumber=1").is(200).holds("")
}

func TestConditionalReadsAndCopies(t *testing.T) {
	s := newSite(t)
	etag := s.send("PUT /bkt/key", "data").header.Get("ETag")
	then := s.do("HEAD /bkt/key").header.Get("Last-Modified")
	modified, err := http.ParseTime(then)
	check(t, err)
	before := modified.Add(-time.Second).Format(http.TimeFormat)
	for _, c := range []struct {
		status  int
		headers []string
	}{
		{200, []string{"If-Match: " + etag}},
		{200, []string{`If-Match: "a", ` + unquote(etag)}},
		{200, []string{"If-Match: *"}},
		{412, []string{`If-Match: "a"`}},
		{412, []string{"If-Match: W/" + etag}},
		{304, []string{"If-None-Match: W/" + etag}},
		{304, []string{"If-None-Match: *"}},
		{200, []string{`If-None-Match: "a"`}},
		{304, []string{"If-Modified-Since: " + then}},
		{200, []string{"If-Modified-Since: " + before}},
		{200, []string{"If-Modified-Since: yesterday"}},
		{200, []string{"If-Unmodified-Since: " + then}},
		{412, []string{"If-Unmodified-Since: " + before}},
		{200, []string{"If-Match: " + etag, "If-Unmodified-Since: " + before}},
		{304, []string{"If-None-Match: " + etag, "If-Modified-Since: " + before}},
		{200, []string{`If-None-Match: "a"`, "If-Modified-Since: " + then}},
	} {
		s.do("HEAD /bkt/key", c.headers...).is(c.status)
		if res := s.do("GET /bkt/key", c.headers...).is(c.status); c.status == 304 {
			res.has("ETag: " + etag)
			c.status = 412
		}
		headers := []string{"X-Amz-Copy-Source: bkt/key"}
		for _, h := range c.headers {
			headers = append(headers, "X-Amz-Copy-Source-"+h)
		}
		s.do("PUT /bkt/copy", headers...).is(c.status)
	}
}

func TestConditionalWrites(t *testing.T) {
	s := newSite(t)
	s.send("PUT /bkt/source", "new").is(200)
	large := noise(20 << 10)
	for name, write := range map[string]func(condition string) *response{
		"put":   func(c string) *response { return s.send("PUT /bkt/key", "new", c) },
		"large": func(c string) *response { return s.send("PUT /bkt/key", large, c) },
		"copy":  func(c string) *response { return s.do("PUT /bkt/key", "X-Amz-Copy-Source: bkt/source", c) },
		"complete": func(c string) *response {
			return s.send("POST /bkt/key?uploadId="+s.upload("key", nil, "new"), partList("new"), c)
		},
	} {
		t.Log(name)
		s.do("DELETE /bkt/key").is(204)
		write("If-Match: *").fails(404, "NoSuchKey")
		write("If-None-Match: *").is(200)
		s.send("PUT /bkt/key", "old").is(200)
		write("If-None-Match: *").fails(412, "PreconditionFailed")
		write("If-Match: "+etagOf("other")).fails(412, "PreconditionFailed")
		write("If-Match:").fails(412, "PreconditionFailed")
		write("If-None-Match: "+etagOf("other")).fails(501, "NotImplemented")
		s.do("GET /bkt/key").holds("old")
		write("If-Match: " + etagOf("old")).is(200)
		s.do("GET /bkt/key", "If-Match: "+etagOf("old")).is(412)
	}
	s.do("DELETE /bkt/source", "If-Match: "+etagOf("old")).fails(412, "PreconditionFailed")
	s.do("DELETE /bkt/source", "If-Match: "+etagOf("new")).is(204)
	s.do("DELETE /bkt/source", "If-Match: "+etagOf("new")).fails(404, "NoSuchKey")
}

func TestOneOfManyCreatorsWins(t *testing.T) {
	s := newSite(t)
	results := make([]*response, 8)
	var all sync.WaitGroup
	for i := range results {
		all.Go(func() { results[i] = s.send("PUT /bkt/lock", fmt.Sprint(i), "If-None-Match: *") })
	}
	all.Wait()
	winner := s.do("GET /bkt/lock").is(200).body
	for i, res := range results {
		if fmt.Sprint(i) == winner {
			res.is(200)
		} else {
			res.fails(412, "PreconditionFailed")
		}
	}
}

func TestCopy(t *testing.T) {
	s := newSite(t)
	const key, sha = "a b+c%?/ü", "X-Amz-Checksum-Algorithm: SHA256"
	source := "X-Amz-Copy-Source: " + pathOf(key)
	for _, data := range []string{"", "small", noise(2<<20 + 1)} {
		crc := sumOf(checksum.CRC32, data)
		s.send("PUT "+pathOf(key), data, "Content-Type: a/b", "X-Amz-Meta-A: 1", "X-Amz-Tagging: t=1", "X-Amz-Checksum-Crc32: "+crc).is(200)
		s.do("PUT /bkt/copy", source+"?versionId=null", "X-Amz-Meta-A: 2").is(200).says("ETag", etagOf(data)).says("ChecksumCRC32", crc)
		s.do("GET /bkt/copy").holds(data).has("Content-Type: a/b", "X-Amz-Meta-A: 1", "X-Amz-Tagging-Count: 1")
		s.do("PUT /bkt/copy", source, sha, "X-Amz-Metadata-Directive: REPLACE", "X-Amz-Meta-B: 2").says("ChecksumSHA256", sumOf(checksum.SHA256, data))
		s.do("GET /bkt/copy").holds(data).has("Content-Type: binary/octet-stream", "X-Amz-Meta-A:", "X-Amz-Meta-B: 2", "X-Amz-Tagging-Count: 1")
		s.do("PUT /bkt/copy", source, "X-Amz-Tagging-Directive: REPLACE").is(200)
		s.do("HEAD /bkt/copy").has("X-Amz-Meta-A: 1", "X-Amz-Tagging-Count:")
		s.do("PUT "+pathOf(key), source, sha).says("ChecksumSHA256", sumOf(checksum.SHA256, data))
		s.do("GET " + pathOf(key)).holds(data).has("X-Amz-Meta-A: 1")
	}
	s.do("PUT /bkt/copy", source, "X-Amz-Metadata-Directive: MERGE").fails(400, "InvalidArgument")
	s.do("PUT /bkt/copy", source, "X-Amz-Copy-Source-Range: bytes=0-1").fails(400, "InvalidArgument")
	s.do("PUT /bkt/copy", source+"?versionId=7").fails(501, "NotImplemented")
	s.do("PUT /bkt/copy", source, "X-Amz-Source-Expected-Bucket-Owner: BOB").fails(403, "AccessDenied")
	for value, code := range map[string]string{"": "InvalidArgument", "bkt": "InvalidArgument", "bkt/%zz": "InvalidArgument", "bkt/absent": "NoSuchKey", "absent/key": "NoSuchBucket"} {
		s.do("PUT /bkt/copy", "X-Amz-Copy-Source: "+value).says("Code", code)
	}

	b := s.as(bob)
	b.do("PUT /bobs").is(200)
	part := "PUT /bobs/key?partNumber=1&uploadId=" + b.do("POST /bobs/key?uploads").one("UploadId")
	for _, c := range []struct {
		grant  string
		status int
	}{{"Write", 403}, {"Read", 200}} {
		s.do("PUT /bkt?acl", "X-Amz-Grant-"+c.grant+": id=BOB").is(200)
		b.do("PUT /bobs/key", source).is(c.status)
		b.do(part, source).is(c.status)
		b.do("PUT "+pathOf(key), source, "X-Amz-Metadata-Directive: REPLACE").fails(403, "AccessDenied")
	}
}

// Each copy holds a buffer for its destination while it waits for one for its source.
func TestCopiesDoNotStarveEachOther(t *testing.T) {
	s := newSite(t, func(c *setup) { c.catalog.Streams = 2 })
	data := noise(1 << 20)
	s.send("PUT /bkt/source", data).is(200)
	id := s.do("POST /bkt/parts?uploads").one("UploadId")
	var copies []*wire
	for n := 1; n <= 4; n++ {
		for _, line := range []string{fmt.Sprint("PUT /bkt/", n), fmt.Sprintf("PUT /bkt/parts?partNumber=%d&uploadId=%s", n, id)} {
			copies = append(copies, s.open(line, 0, "X-Amz-Copy-Source: bkt/source"))
		}
	}
	for _, w := range copies {
		w.next().is(200).says("ETag", etagOf(data))
	}
}

func TestCopyInPlace(t *testing.T) {
	s := newSite(t)
	etag := s.send("POST /bkt/key?uploadId="+s.upload("key", []string{"X-Amz-Tagging: t=1"}, "data"), partList("data")).is(200).one("ETag")
	const source, replace = "X-Amz-Copy-Source: bkt/key", "X-Amz-Metadata-Directive: REPLACE"
	s.do("PUT /bkt/key", source).fails(400, "InvalidRequest")
	s.do("PUT /bkt/key", source, replace, "If-Match: other").fails(412, "PreconditionFailed")
	s.do("PUT /bkt/key", source, replace, "X-Amz-Meta-Mtime: 5", "If-Match: "+etag).says("ETag", etag)
	s.do("GET /bkt/key?partNumber=1").holds("data").has("ETag: "+etag, "X-Amz-Meta-Mtime: 5", "X-Amz-Tagging-Count: 1", "X-Amz-Mp-Parts-Count: 1")
}

func TestDeleteObjects(t *testing.T) {
	s := newSite(t)
	for _, key := range []string{" a&b\r", "kept", "matched", "versioned"} {
		s.send("PUT "+pathOf(key), "data").is(200)
	}
	list := func(objects ...string) string {
		return "<Delete><Object>" + strings.Join(objects, "</Object><Object>") + "</Object></Delete>"
	}
	s.send("POST /bkt?delete", list("<Key>kept</Key><Size>3</Size>")).fails(501, "NotImplemented")
	s.send("POST /bkt?delete", list("<Key>kept</Key>"), "X-Amz-Checksum-Crc32: AAAAAA==").fails(400, "BadDigest")
	for _, body := range []string{"", "<Delete/>", "<Other/>", list("<Key>kept</Key>") + "<Delete/>", list("<Key>kept</Key>")[:40], list(make([]string, 1001)...), list(make([]string, 100_000)...)} {
		s.send("POST /bkt?delete", body).fails(400, "MalformedXML")
	}
	s.open("POST /bkt?delete", largeDocument+1).next().fails(400, "MaxMessageLengthExceeded")

	s.send("POST /bkt?delete", list("<Key> a&amp;b&#13;</Key>", "<Key>absent</Key><VersionId>null</VersionId>", "<Key>kept</Key><ETag>other</ETag>",
		"<Key>matched</Key><ETag>"+etagOf("data")+"</ETag>", "<Key>versioned</Key><VersionId>7</VersionId>", "")).is(200).
		says("Deleted/Key", " a&b\r", "absent", "matched").
		says("Error/Key", "kept", "versioned", "").says("Error/Code", "PreconditionFailed", "NotImplemented", "InvalidArgument")
	s.do("GET /bkt").says("Contents/Key", "kept", "versioned")

	quiet := "<Delete><Quiet>true</Quiet><Object><Key>kept</Key></Object>" + strings.Repeat("<Object><Key>"+strings.Repeat("k", 100)+"</Key></Object>", 999) + "</Delete>"
	s.send("POST /bkt?delete", quiet).is(200).says("Deleted/Key").says("Error/Key")
	s.do("GET /bkt").says("Contents/Key", "versioned")
}

func TestTags(t *testing.T) {
	s := newSite(t)
	const keys, values = "TagSet/Tag/Key", "TagSet/Tag/Value"
	s.send("PUT /bkt/key", "data", "X-Amz-Tagging: z=a+b%26&empty").is(200)
	tags := s.do("GET /bkt/key?tagging").says(keys, "empty", "z").says(values, "", "a b&").body
	s.do("DELETE /bkt/key?tagging").is(204)
	s.do("GET /bkt/key?tagging").says("TagSet", "")
	s.send("PUT /bkt/key?tagging", tags).is(200)
	for _, bad := range []string{"a=1&a=2", "=1", "a=%01", "a=%FF", strings.Repeat("k", 129), "a=" + strings.Repeat("v", 257), "a&b&c&d&e&f&g&h&i&j&k"} {
		s.do("PUT /bkt/key", "X-Amz-Tagging: "+bad).fails(400, "InvalidTag")
	}
	s.do("PUT /bkt/key", "X-Amz-Tagging: a=%").fails(400, "InvalidArgument")
	s.send("PUT /bkt/key?tagging", "<Tagging><TagSet><Tag/></TagSet></Tagging>").fails(400, "InvalidTag")
	s.do("GET /bkt/key?tagging").holds(tags)
	s.do("GET /bkt/key").holds("data").has("X-Amz-Tagging-Count: 2", "ETag: "+etagOf("data"))
	for _, method := range []string{"GET", "PUT", "DELETE"} {
		s.send(method+" /bkt/absent?tagging", tags).fails(404, "NoSuchKey")
	}
}
