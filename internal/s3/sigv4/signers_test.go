package sigv4

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"hash"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"
	"github.com/minio/minio-go/v7/pkg/signer"

	"github.com/shoal-storage/shoal/internal/s3/checksum"
)

// echo is what a handler saw.
type echo struct{ Error, Signer, Path, Query, Meta, Data, Checksum string }

// servers has one for each version of HTTP, since they move different headers.
func servers(t *testing.T) []*httptest.Server {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var e echo
		if got, err := receive(r, time.Now()); err != nil {
			e.Error = err.Error()
		} else {
			e = echo{"", got.AccessKeyID, r.URL.Path, got.Query.Encode(), r.Header.Get("x-amz-meta-a"), got.data, got.Checksum.String()}
		}
		_ = json.NewEncoder(w).Encode(e)
	})
	one, two := httptest.NewServer(handler), httptest.NewUnstartedServer(handler)
	two.EnableHTTP2 = true
	two.StartTLS()
	t.Cleanup(one.Close)
	t.Cleanup(two.Close)
	return []*httptest.Server{one, two}
}

func exchange(t *testing.T, s *httptest.Server, r *http.Request, want echo) {
	t.Helper()
	response, err := s.Client().Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	var got echo
	want.Signer = exampleID
	if err := json.NewDecoder(response.Body).Decode(&got); err != nil || got != want {
		t.Fatalf("%s %s %v:\n got %.200q, %v\nwant %.200q", response.Proto, r.URL, r.Header, got, err, want)
	}
}

func put(t *testing.T, target, body string) *http.Request {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPut, target, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

var (
	awsSigner      = v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	awsCredentials = aws.Credentials{AccessKeyID: exampleID, SecretAccessKey: exampleSecret}
)

func awsSign(t *testing.T, r *http.Request) *http.Request {
	t.Helper()
	r.Header.Set("x-amz-content-sha256", unsignedPayload)
	if err := awsSigner.SignHTTP(t.Context(), awsCredentials, r, unsignedPayload, "s3", "us-east-1", time.Now()); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestRealSigners(t *testing.T) {
	signers := []func(*http.Request) *http.Request{
		func(r *http.Request) *http.Request { return awsSign(t, r) },
		func(r *http.Request) *http.Request {
			r.URL.RawQuery += "&X-Amz-Expires=60"
			r.Header.Set("x-amz-tagging", "a=b")
			r.Header.Set("x-amz-expected-bucket-owner", "moved to the query")
			target, header, err := awsSigner.PresignHTTP(t.Context(), awsCredentials, r, unsignedPayload, "s3", "us-east-1", time.Now())
			if err != nil {
				t.Fatal(err)
			}
			r = put(t, target, "data")
			r.Header = header
			return r
		},
		func(r *http.Request) *http.Request {
			r.Header.Set("x-amz-content-sha256", unsignedPayload)
			return signer.SignV4(*r, exampleID, exampleSecret, "", "us-east-1")
		},
		func(r *http.Request) *http.Request {
			return signer.PreSignV4(*r, exampleID, exampleSecret, "", "us-east-1", 60)
		},
	}
	pieces := []string{"a", "Z", "/", "//", "..", "/../", "/./", " ", "+", "%", "%2F", "%20", "?", "#", "&", "=", ";", "~", "*", "'", "é", "日本", "🐟", "\n", "\\"}
	random := rand.New(rand.NewPCG(1, 2))
	text := func() (s string) {
		for range random.IntN(6) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	for _, s := range servers(t) {
		for range 50 {
			path, query := "/b/"+text(), url.Values{"prefix": {text()}, "a": {text()}, "a-b": {""}}
			for _, sign := range signers {
				r := put(t, s.URL+httpbinding.EscapePath(path, false)+"?"+query.Encode(), "data")
				r.Header["X-Amz-Meta-A"] = []string{"one   two", "three"}
				r.Header.Set("Expect", "100-continue")
				exchange(t, s, sign(r), echo{Path: path, Query: query.Encode(), Meta: "one   two,three", Data: "data"})
			}
		}
		// A path that is signed as it is spelled, and not in the canonical way.
		exchange(t, s, awsSign(t, put(t, s.URL+"/b/a+b(1)%2f", "")), echo{Path: "/b/a+b(1)/"})
	}
}

func TestHeadersThatHTTPMoves(t *testing.T) {
	r := upload(strings.NewReader(helloChunks), inChunks("Trailer: x-amz-checksum-crc32", "Transfer-Encoding: chunked", "Expect: 100-continue")...)
	r.ContentLength, r.URL.Host = -1, r.Host
	r = signer.SignV4(*r, exampleID, exampleSecret, "", "us-east-1")
	if !strings.Contains(r.Header.Get("Authorization"), "expect;host;trailer;transfer-encoding") {
		t.Fatalf("the signer left them out: %v", r.Header)
	}
	var wire bytes.Buffer
	wire.WriteString("PUT /b/k HTTP/1.1\r\nHost: " + r.Host + "\r\n")
	_ = r.Header.WriteSubset(&wire, map[string]bool{"Expect": true})
	wire.WriteString("\r\n33\r\n" + helloChunks + "\r\n0\r\n\r\n")
	if got, err := receive(parse(t, wire.String()), time.Now()); err != nil || got.data != "hello" || got.AccessKeyID != exampleID {
		t.Fatalf("got %q, %v", got.data, err)
	}
}

type closingHash struct{ hash.Hash }

func (closingHash) Close() {}

func TestMinioChunks(t *testing.T) {
	for _, s := range servers(t) {
		for _, size := range []int{1, 65535, 65536, 200_000} {
			data := strings.Repeat("0\r\n\r\n", size)[:size]
			for a := checksum.None; a <= checksum.SHA256; a++ {
				want := echo{Path: "/b/k", Data: data}
				request := func() *http.Request {
					r := put(t, s.URL+"/b/k", data)
					r.Body = io.NopCloser(strings.NewReader(data))
					if a != checksum.None {
						want.Checksum = a.Of([]byte(data)).String()
						r.Trailer = http.Header{a.Header(): {want.Checksum}}
					}
					return r
				}
				r := signer.StreamingSignV4(request(), exampleID, exampleSecret, "", "us-east-1", int64(size), time.Now().UTC(), closingHash{sha256.New()})
				exchange(t, s, r, want)
				if a != checksum.None {
					r = request()
					r.Header.Set("x-amz-content-sha256", unsignedChunksTrailer)
					exchange(t, s, signer.SignV4Trailer(*r, exampleID, exampleSecret, "", "us-east-1", r.Trailer), want)
				}
			}
		}
	}
}
