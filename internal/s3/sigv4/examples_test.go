package sigv4

import (
	"bufio"
	"context"
	"crypto/md5"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

// The credentials, requests and signatures in this file are the examples of the Amazon S3 API
// Reference, "Authenticating Requests (AWS Signature Version 4)". They are parsed and never sent.
const (
	exampleID     = "AKIAIOSFODNN7EXAMPLE"
	exampleSecret = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"
	emptyHash     = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
)

var exampleTime = time.Date(2013, 5, 24, 0, 0, 0, 0, time.UTC)

func example(line, host, hash, signed, signature string, headers ...string) string {
	return strings.Join(append([]string{
		line + " HTTP/1.1", "Host: " + host, "x-amz-date: 20130524T000000Z", "x-amz-content-sha256: " + hash,
		"Authorization: AWS4-HMAC-SHA256 Credential=" + exampleID + "/20130524/us-east-1/s3/aws4_request,SignedHeaders=" + signed + ",Signature=" + signature,
	}, headers...), "\r\n") + "\r\n\r\n"
}

const bucketHost = "examplebucket.s3.amazonaws.com"

var (
	exampleGet = example("GET /test.txt", bucketHost, emptyHash, "host;range;x-amz-content-sha256;x-amz-date",
		"f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41", "Range: bytes=0-9")
	examplePut = example("PUT /test$file.text", bucketHost, "44ce7dd67c959e0d3524ffac1771dfbba87d2b6b4b4e99e42034a8b803f8b072",
		"date;host;x-amz-content-sha256;x-amz-date;x-amz-storage-class", "98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd",
		"Date: Fri, 24 May 2013 00:00:00 GMT", "x-amz-storage-class: REDUCED_REDUNDANCY", "Content-Length: 21") + "Welcome to Amazon S3."
	exampleLifecycle = example("GET /?lifecycle", bucketHost, emptyHash, "host;x-amz-content-sha256;x-amz-date",
		"fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543")
	exampleList = example("GET /?prefix=J&max-keys=2", bucketHost, emptyHash, "host;x-amz-content-sha256;x-amz-date",
		"34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7")
	examplePresigned = "GET /test.txt?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=" + exampleID +
		"%2F20130524%2Fus-east-1%2Fs3%2Faws4_request&X-Amz-Date=20130524T000000Z&X-Amz-Expires=86400&X-Amz-SignedHeaders=host" +
		"&X-Amz-Signature=aeeed9bbccd4d02ee5c0109b86d86835f995330da4c265957d157751f604d404 HTTP/1.1\r\nHost: " + bucketHost + "\r\n\r\n"

	exampleData   = strings.Repeat("a", 66560)
	exampleChunks = example("PUT /examplebucket/chunkObject.txt", "s3.amazonaws.com", signedChunks,
		"content-encoding;content-length;host;x-amz-content-sha256;x-amz-date;x-amz-decoded-content-length;x-amz-storage-class",
		"4f232c4386841ef735655705268965c44a0e4690baa4adea153f7db9fa80a0a9",
		"x-amz-storage-class: REDUCED_REDUNDANCY", "Content-Encoding: aws-chunked", "x-amz-decoded-content-length: 66560", "Content-Length: 66824") +
		"10000;chunk-signature=ad80c730a21e5b8d04586a2213dd63b9a0e99e0e2307b0ade35a65485a288648\r\n" + exampleData[:65536] + "\r\n" +
		"400;chunk-signature=0055627c9e194cb4542bae2aa5492e3c1575bbb81b612b7d234b86a503ef5497\r\n" + exampleData[65536:] + "\r\n" +
		"0;chunk-signature=b6c6ea8a5354eaf15b3cb7646744f4275b71ea724fed81ceb9323e279d449df9\r\n\r\n"
	exampleTrailer = example("PUT /examplebucket/chunkObject.txt", "s3.amazonaws.com", signedChunksTrailer,
		"content-encoding;host;x-amz-content-sha256;x-amz-date;x-amz-decoded-content-length;x-amz-storage-class;x-amz-trailer",
		"106e2a8a18243abcf37539882f36619c00e2dfc72633413f02d3b74544bfeb8e",
		"x-amz-storage-class: REDUCED_REDUNDANCY", "Content-Encoding: aws-chunked", "x-amz-decoded-content-length: 66560",
		"x-amz-trailer: x-amz-checksum-crc32c", "Content-Length: 66946") +
		"10000;chunk-signature=b474d8862b1487a5145d686f57f013e54db672cee1c953b3010fb58501ef5aa2\r\n" + exampleData[:65536] + "\r\n" +
		"400;chunk-signature=1c1344b170168f8e65b41376b44b20fe354e373826ccbbe2c1d40a8cae51e5c7\r\n" + exampleData[65536:] + "\r\n" +
		"0;chunk-signature=2ca2aba2005185cf7159c6277faf83795951dd77a3a99e6e65d5c9f85863f992\r\n" +
		"x-amz-checksum-crc32c:sOO8/Q==\r\n" +
		"x-amz-trailer-signature:d81f82fc3505edab99d459891051a732e8730629a2e4a59689829ca17fe2e435\r\n\r\n"
)

func newVerifier() *Verifier {
	return NewVerifier("us-east-1", func(_ context.Context, id string) (string, error) {
		if id != exampleID {
			return "", fs.ErrNotExist
		}
		return exampleSecret, nil
	})
}

func parse(t testing.TB, wire string) *http.Request {
	t.Helper()
	r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(wire)))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

type received struct {
	*Request
	Digests
	data string
}

// receive does as a store would: it reads exactly Size bytes, and leaves the rest to Finish.
func receive(r *http.Request, now time.Time) (got received, err error) {
	if got.Request, err = newVerifier().Verify(r, now); err != nil {
		return got, err
	}
	p, err := got.Payload(BodyOptions{})
	if err != nil {
		return got, err
	}
	data, _ := io.ReadAll(io.LimitReader(p, p.Size())) // Finish must repeat any error.
	got.data = string(data)
	got.Digests, err = p.Finish()
	return got, err
}

// code is S3's code for err, and empty for success.
func code(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	} else if err != nil {
		return "not an *Error: " + err.Error()
	}
	return ""
}

func TestPublishedExamples(t *testing.T) {
	for _, c := range []struct{ name, wire, data, checksum string }{
		{"get", exampleGet, "", ""},
		{"put", examplePut, "Welcome to Amazon S3.", ""},
		{"lifecycle", exampleLifecycle, "", ""},
		{"list", exampleList, "", ""},
		{"presigned", examplePresigned, "", ""},
		{"chunks", exampleChunks, exampleData, ""},
		{"trailer", exampleTrailer, exampleData, "sOO8/Q=="},
	} {
		for _, pace := range []func(io.Reader) io.Reader{iotest.HalfReader, iotest.OneByteReader, iotest.DataErrReader} {
			r := parse(t, c.wire)
			_, body, _ := strings.Cut(c.wire, "\r\n\r\n")
			r.Body = io.NopCloser(pace(strings.NewReader(body)))
			got, err := receive(r, exampleTime)
			if err != nil {
				t.Fatalf("%s: %v", c.name, err)
			}
			if got.AccessKeyID != exampleID || got.data != c.data || got.MD5 != md5.Sum([]byte(c.data)) ||
				got.Checksum.String() != c.checksum || got.ContentEncoding() != "" {
				t.Errorf("%s: got %d bytes from %q with %v", c.name, len(got.data), got.AccessKeyID, got.Digests)
			}
		}
	}
}
