package sigv4

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/shoal-storage/shoal/internal/s3/checksum"
)

// upload is an anonymous request. Headers are "name: value", and later ones replace earlier ones.
func upload(body io.Reader, headers ...string) *http.Request {
	r := httptest.NewRequest(http.MethodPut, "/b/k", body)
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		r.Header.Set(name, value)
	}
	return r
}

func inChunks(more ...string) []string {
	return append([]string{"x-amz-content-sha256: " + unsignedChunksTrailer, "x-amz-decoded-content-length: 5", "x-amz-trailer: x-amz-checksum-crc32"}, more...)
}

const (
	helloTrailer = "0\r\nx-amz-checksum-crc32:NhCmhg==\r\n\r\n"
	helloChunks  = "2\r\nhe\r\n3\r\nllo\r\n" + helloTrailer
)

func TestBodies(t *testing.T) {
	for _, c := range []struct {
		body    string
		headers []string
		want    string
	}{
		{"hello", []string{"Content-MD5: XUFAKrxLKna5cZ2REBfFkg==", "x-amz-checksum-crc32: NhCmhg=="}, ""},
		{"hellO", []string{"Content-MD5: XUFAKrxLKna5cZ2REBfFkg=="}, "BadDigest"},
		{"hello", []string{"Content-MD5: "}, "InvalidDigest"},
		{"hellO", []string{"x-amz-checksum-crc32: NhCmhg=="}, "BadDigest"},
		{"hello", []string{"x-amz-checksum-crc32: NhCmhg==-1"}, "BadDigest"},
		{"hello", []string{"x-amz-checksum-crc32: 3610a686"}, "InvalidRequest"},
		{"hello", []string{"x-amz-checksum-sha512: AAAA"}, "NotImplemented"},
		{"", []string{"x-amz-content-sha256: " + emptyHash, "x-amz-checksum-sha256: " + checksum.SHA256.Of([]byte("x")).String()}, "BadDigest"},
		{"hello", []string{"x-amz-sdk-checksum-algorithm: CRC32"}, "InvalidRequest"},
		{"hello", []string{"x-amz-trailer: x-amz-checksum-crc32"}, "InvalidRequest"},
		{"hello", []string{"x-amz-content-sha256: 00"}, "InvalidArgument"},
		{helloChunks, []string{"x-amz-decoded-content-length: 5"}, "InvalidRequest"},
		{helloChunks, inChunks(), ""},
		{helloChunks, inChunks("x-amz-decoded-content-length: 4"), "IncompleteBody"},
		{helloChunks, inChunks("x-amz-decoded-content-length: 2"), "IncompleteBody"},
		{helloChunks, inChunks("x-amz-decoded-content-length: 6"), "IncompleteBody"},
		{helloChunks, inChunks("x-amz-decoded-content-length: -5"), "InvalidArgument"},
		{helloChunks, inChunks("x-amz-decoded-content-length: "), "MissingContentLength"},
		{helloChunks, inChunks("x-amz-checksum-crc32: NhCmhg=="), "InvalidRequest"},
		{helloChunks, inChunks("x-amz-trailer: x-amz-meta-a"), "InvalidRequest"},
		{helloChunks, inChunks("x-amz-trailer: x-amz-checksum-crc32c"), "MalformedTrailerError"},
		{helloChunks, inChunks("x-amz-trailer: "), "MalformedTrailerError"},
		{helloChunks, inChunks("x-amz-content-sha256: " + signedChunksTrailer), "InvalidRequest"},
		{helloChunks + "more", inChunks(), "MalformedTrailerError"},
		{helloChunks + strings.Repeat("\r\n", 300), inChunks(), "MalformedTrailerError"},
		{"5\r\nhello\r\n0\r\n\r\n", inChunks(), "MalformedTrailerError"},
		{"5\r\nhellO\r\n" + helloTrailer, inChunks(), "BadDigest"},
		{"5\r\nhello!\r\n" + helloTrailer, inChunks(), "IncompleteBody"},
		{"+5\r\nhello\r\n" + helloTrailer, inChunks(), "IncompleteBody"},
		{"ffffffffffffffff\r\nhello\r\n" + helloTrailer, inChunks(), "IncompleteBody"},
		{strings.Repeat("0", 600) + helloChunks, inChunks(), "IncompleteBody"},
	} {
		got, err := receive(upload(strings.NewReader(c.body), c.headers...), exampleTime)
		if code(err) != c.want || err == nil && got.data != "hello" {
			t.Errorf("%.60q with %q: got %q, %v; want %q", c.body, c.headers, got.data, err, c.want)
		}
	}
}

func open(t *testing.T, r *http.Request) *Request {
	t.Helper()
	req, err := newVerifier().Verify(r, exampleTime)
	if err != nil {
		t.Fatal(err)
	}
	return req
}

func TestLengths(t *testing.T) {
	for length, want := range map[int64]string{-1: "MissingContentLength", 0: "IncompleteBody", 4: "IncompleteBody", 5: "", 6: "IncompleteBody"} {
		r := upload(strings.NewReader("hello"))
		r.ContentLength = length
		if _, err := receive(r, exampleTime); code(err) != want {
			t.Errorf("5 bytes declared as %d: got %v, want %q", length, err, want)
		}
	}

	p, _ := open(t, upload(strings.NewReader("hello"))).Payload(BodyOptions{})
	if _, err := p.Finish(); err == nil {
		t.Error("finished a body that was not read")
	}
	stalled := upload(io.MultiReader(strings.NewReader("2\r\nh"), iotest.ErrReader(os.ErrDeadlineExceeded)), inChunks()...)
	if _, err := receive(stalled, exampleTime); code(err) != "RequestTimeout" {
		t.Errorf("a stalled body: %v", err)
	}
}

func TestReadAll(t *testing.T) {
	for _, length := range []int64{5, -1} {
		for _, c := range []struct {
			limit  int64
			header string
			opts   BodyOptions
			want   string
		}{
			{5, "x-amz-checksum-crc32: NhCmhg==", BodyOptions{}, ""},
			{4, "x-amz-checksum-crc32: NhCmhg==", BodyOptions{}, "MaxMessageLengthExceeded"},
			{5, "x-amz-checksum-crc32: AAAAAA==", BodyOptions{}, "BadDigest"},
			{5, "x-amz-checksum-crc32: AAAAAA==", BodyOptions{IgnoreChecksumHeader: true}, ""},
			{5, "x-amz-content-sha256: " + emptyHash, BodyOptions{IgnoreChecksumHeader: true}, "XAmzContentSHA256Mismatch"},
		} {
			r := upload(strings.NewReader("hello"), c.header)
			r.ContentLength = length
			if data, err := open(t, r).ReadAll(c.limit, c.opts); code(err) != c.want || (err == nil) != (string(data) == "hello") {
				t.Errorf("%+v of length %d: got %q, %v", c, length, data, err)
			}
		}
	}
}

// A body that breaks off where HTTP cannot tell must still be refused.
func TestEveryTruncationIsRefused(t *testing.T) {
	for _, wire := range []string{exampleChunks, exampleTrailer} {
		body, _ := io.ReadAll(parse(t, wire).Body)
		// The blank line after a trailer carries nothing, and not every client sends it.
		whole := len(body)
		if wire == exampleTrailer {
			whole -= 2
		}
		for n := range whole {
			if n > 0 && bytes.HasPrefix(body[n-1:], []byte("aaaa")) {
				continue
			}
			r := parse(t, wire)
			r.Body = io.NopCloser(bytes.NewReader(body[:n]))
			if _, err := receive(r, exampleTime); err == nil {
				t.Fatalf("accepted %d of %d bytes", n, len(body))
			}
		}
	}
}

func TestMemoryDoesNotGrowWithAChunk(t *testing.T) {
	const size = 32 << 20
	body := io.MultiReader(strings.NewReader(fmt.Sprintf("%x\r\n", size)),
		io.LimitReader(rand.NewChaCha8([32]byte{}), size), strings.NewReader("\r\n0\r\n\r\n"))
	req := open(t, upload(body, inChunks("x-amz-trailer: ", fmt.Sprint("x-amz-decoded-content-length: ", size))...))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	p, err := req.Payload(BodyOptions{Algorithm: checksum.CRC32})
	if err != nil {
		t.Fatal(err)
	}
	n, err := io.Copy(io.Discard, p)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; err != nil || n != size || used > 1<<20 {
		t.Fatalf("read %d bytes and allocated %d: %v", n, used, err)
	}
	if digests, err := p.Finish(); err != nil || digests.Checksum.Algorithm != checksum.CRC32 {
		t.Fatalf("got %v, %v", digests, err)
	}
}

func FuzzChunks(f *testing.F) {
	signed, _ := io.ReadAll(parse(f, exampleTrailer).Body)
	f.Add([]byte(helloChunks), []byte{})
	f.Add([]byte("0\r\n\r\n"), signed[len(signed)-210:])
	f.Fuzz(func(t *testing.T, body, ending []byte) {
		got, err := receive(upload(bytes.NewReader(body), inChunks()...), exampleTime)
		if err == nil && (len(got.data) != 5 || got.MD5 != md5.Sum([]byte(got.data)) ||
			!bytes.Contains(body, []byte(checksum.CRC32.Of([]byte(got.data)).String()))) {
			t.Fatalf("%q gave %q", body, got.data)
		}

		r := parse(t, exampleTrailer)
		r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(signed[:len(signed)-210]), bytes.NewReader(ending)))
		if got, err = receive(r, exampleTime); err == nil && (got.data != exampleData || !bytes.Contains(bytes.ToLower(ending), []byte("d81f82fc3505"))) {
			t.Fatalf("accepted the ending %q", ending)
		}
	})
}
