package sigv4

import (
	"bufio"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestAlteredRequests(t *testing.T) {
	const (
		mismatched = "SignatureDoesNotMatch"
		badHeader  = "AuthorizationHeaderMalformed"
		badURL     = "AuthorizationQueryParametersError"
	)
	for _, c := range []struct{ wire, old, new, want string }{
		{exampleGet, "GET", "DELETE", mismatched},
		{exampleGet, "/test.txt", "//test.txt", mismatched},
		{exampleGet, "/test.txt", "/a/../test.txt", mismatched},
		{exampleGet, "/test.txt", "/%74est.txt", ""},
		{exampleGet, "/test.txt", "/test.txt?acl", mismatched},
		{exampleGet, "Host: example", "Host: other", mismatched},
		{exampleGet, "bytes=0-9", "bytes=0-10", mismatched},
		{exampleGet, "Range: bytes=0-9\r\n", "", mismatched},
		{exampleGet, "Range:", "Range: bytes=1-2\r\nRange:", mismatched},
		{exampleGet, emptyHash, unsignedPayload, mismatched},
		{exampleGet, "Signature=f0", "Signature=f1", mismatched},
		{exampleGet, "Signature=f0", "Signature=", mismatched},
		{exampleGet, ",Sig", ", Sig", ""},
		{exampleGet, "Range:", "x-amz-copy-source: b/k\r\nRange:", "AccessDenied"},
		{exampleGet, "=host;", "=", "AccessDenied"},
		{exampleGet, "=host;", "=host;host;", badHeader},
		{exampleGet, "x-amz-date: 2013", "x-amz-date: 13", "AccessDenied"},
		{exampleGet, "x-amz-content-sha256: ", "other: ", "InvalidRequest"},
		{exampleGet, exampleID, "OTHER", "InvalidAccessKeyId"},
		{exampleGet, "/20130524/", "/20130523/", badHeader},
		{exampleGet, "/s3/", "/sts/", badHeader},
		{exampleGet, "/us-east-1/", "/eu-west-1/", badHeader},
		{exampleGet, "AWS4-HMAC-SHA256 ", "AWS ", "InvalidRequest"},
		{exampleGet, "AWS4-HMAC-SHA256 ", "AWS4-ECDSA-P256-SHA256 ", "NotImplemented"},
		{exampleGet, "AWS4-HMAC-SHA256 ", "Bearer ", "InvalidArgument"},
		{exampleGet, "/test.txt", "/test.txt?X-Amz-Signature=0", "InvalidArgument"},
		{exampleList, "prefix=J", "prefix=J&prefix=K", "InvalidArgument"},
		{exampleList, "prefix=J", "prefix=J&a;b", mismatched},
		{exampleList, "prefix=J", "prefix=J&a=%zz", "InvalidURI"},
		{examplePresigned, "Expires=86400", "Expires=604800", mismatched},
		{examplePresigned, "Expires=86400", "Expires=604801", badURL},
		{examplePresigned, "Expires=86400", "Expires=-1", badURL},
		{examplePresigned, "&X-Amz-Signature", "&Other", badURL},
		{examplePresigned, "us-east-1", "eu-west-1", badURL},
		{examplePresigned, "?", "?x-amz-copy-source=b/k&", mismatched},
		{examplePresigned, "Host:", "x-amz-copy-source: b/k\r\nHost:", "AccessDenied"},
		{examplePresigned, "?", "?AWSAccessKeyId=A&Signature=B&", "InvalidArgument"},
		{examplePut, "Welcome", "welcome", "XAmzContentSHA256Mismatch"},
		{examplePut, "S3.", "S3", "IncompleteBody"},
		{exampleChunks, "\r\naaa", "\r\naab", mismatched},
		{exampleChunks, "=b6c6", "=b6c7", mismatched},
		{exampleTrailer, "sOO8/Q==", "AAAAAA==", mismatched},
		{exampleTrailer, ":d81f", ":d810", mismatched},
	} {
		if !strings.Contains(c.wire, c.old) {
			t.Fatalf("no %q in the request", c.old)
		}
		if _, err := receive(parse(t, strings.Replace(c.wire, c.old, c.new, 1)), exampleTime); code(err) != c.want {
			t.Errorf("%q for %q: got %v, want %q", c.new, c.old, err, c.want)
		}
	}
}

func TestTime(t *testing.T) {
	for _, c := range []struct {
		wire  string
		after time.Duration
		want  string
	}{
		{exampleGet, maxSkew, ""},
		{exampleGet, -maxSkew, ""},
		{exampleGet, maxSkew + time.Second, "RequestTimeTooSkewed"},
		{exampleGet, -maxSkew - time.Second, "RequestTimeTooSkewed"},
		{examplePresigned, 24 * time.Hour, ""},
		{examplePresigned, 24*time.Hour + time.Second, "AccessDenied"},
		{examplePresigned, -maxSkew, ""},
		{examplePresigned, -maxSkew - time.Second, "AccessDenied"},
	} {
		if _, err := receive(parse(t, c.wire), exampleTime.Add(c.after)); code(err) != c.want {
			t.Errorf("%.20q after %v: got %v, want %q", c.wire, c.after, err, c.want)
		}
	}
}

func TestWrongRegionNamesTheRightOne(t *testing.T) {
	_, err := NewVerifier("north", nil).Verify(parse(t, exampleGet), exampleTime)
	if e, ok := errors.AsType[*Error](err); !ok || e.Region != "north" || e.Status != http.StatusBadRequest {
		t.Fatalf("got %#v", err)
	}
}

func TestCachedKeyDoesNotOutliveItsSecret(t *testing.T) {
	secret, failure := exampleSecret, error(nil)
	v := NewVerifier("us-east-1", func(context.Context, string) (string, error) { return secret, failure })
	if _, err := v.Verify(parse(t, exampleGet), exampleTime); err != nil {
		t.Fatal(err)
	}
	secret = "replaced"
	if _, err := v.Verify(parse(t, exampleGet), exampleTime); code(err) != "SignatureDoesNotMatch" || len(v.keys.keys) != 1 {
		t.Fatalf("got %v, with %d keys cached", err, len(v.keys.keys))
	}
	failure = errors.New("no monitor answers")
	if _, err := v.Verify(parse(t, exampleGet), exampleTime); !errors.Is(err, failure) {
		t.Fatalf("got %v", err)
	}
	for i := range 2 * maxCachedKeys {
		if v.keys.put(strconv.Itoa(i), "", nil); len(v.keys.keys) > maxCachedKeys {
			t.Fatal("the cache is unbounded")
		}
	}
}

func TestAnonymous(t *testing.T) {
	r := parse(t, "GET /b?prefix=a+b%2B;c&x-amz-meta-a=1 HTTP/1.1\r\nHost: h\r\nContent-Encoding: aws-chunked, gzip\r\n\r\n")
	got, err := receive(r, exampleTime)
	if err != nil || got.AccessKeyID != "" || got.Query.Encode() != "prefix=a+b%2B%3Bc" ||
		r.Header.Get("x-amz-meta-a") != "1" || got.ContentEncoding() != "gzip" {
		t.Fatalf("got %+v, %v", got.Request, err)
	}
	for query, want := range map[string]string{
		"x-amz-meta-a=1%0d%0aSet-Cookie:a": "InvalidArgument",
		"x-amz-meta-a%20b=1":               "InvalidArgument",
		"x-amz-meta-a=1&X-Amz-Meta-A=2":    "InvalidArgument",
		"X-Amz-Security-Token=t":           "InvalidToken",
	} {
		if _, err := receive(parse(t, "GET /b?"+query+" HTTP/1.1\r\nHost: h\r\n\r\n"), exampleTime); code(err) != want {
			t.Errorf("%s: got %v, want %s", query, err, want)
		}
	}
}

// No change to a signed request may keep its signer and change its meaning.
func FuzzVerify(f *testing.F) {
	meaning := func(r *http.Request, req *Request) string {
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(r.Header)), func(name string) bool {
			return !isAmz(name) || name == "X-Amz-Content-Sha256"
		})
		return strings.Join([]string{r.Method, r.Host, "/" + strings.TrimPrefix(r.URL.Path, "/"), req.Query.Encode(), req.payloadHash, strings.Join(names, ";")}, "\n")
	}
	v, signed := newVerifier(), map[string]bool{}
	for _, wire := range []string{exampleGet, examplePut, exampleList, exampleLifecycle, examplePresigned} {
		f.Add(wire)
		r := parse(f, wire)
		req, err := v.Verify(r, exampleTime)
		if err != nil {
			f.Fatal(err)
		}
		signed[meaning(r, req)] = true
	}
	f.Fuzz(func(t *testing.T, wire string) {
		r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(wire)))
		if err != nil {
			return
		}
		req, err := v.Verify(r, exampleTime)
		if _, ok := errors.AsType[*Error](err); err != nil && !ok {
			t.Fatalf("%v has no code", err)
		}
		if err == nil && req.AccessKeyID != "" && !signed[meaning(r, req)] {
			t.Fatalf("accepted %q", meaning(r, req))
		}
	})
}

func TestVerifyAllocatesLittle(t *testing.T) {
	v, r := newVerifier(), parse(t, exampleGet)
	allocations := testing.AllocsPerRun(1000, func() {
		if _, err := v.Verify(r, exampleTime); err != nil {
			t.Fatal(err)
		}
	})
	t.Log(allocations, "allocations")
	// The race detector makes pools forget, which costs a few more.
	if allocations > 8 {
		t.Errorf("%v allocations", allocations)
	}
}
