package s3

import (
	"encoding/xml"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
)

// blamesTheClient fails unless err, if there is one, is a refusal and not a fault of the gateway's.
func blamesTheClient(t *testing.T, err error) {
	if err != nil && explain(err).Status == http.StatusInternalServerError {
		t.Fatal(err)
	}
}

func FuzzRange(f *testing.F) {
	for _, value := range []string{"bytes=0-0", "bytes=-5", "bytes=5-", "bytes=1-99999999999999999999", "bytes=0-1,2-3", ""} {
		f.Add(value, uint32(10))
		f.Add(value, uint32(0))
	}
	f.Fuzz(func(t *testing.T, value string, n uint32) {
		size := int64(n)
		within := func(s span) bool { return s.offset >= 0 && s.length > 0 && s.length <= size-s.offset }
		s, partial, err := parseRange(value, size)
		blamesTheClient(t, err)
		if err == nil && (partial && !within(s) || !partial && s != span{0, size}) {
			t.Fatalf("%+v, %t", s, partial)
		}
		copied, err := parseCopyRange(value, size)
		blamesTheClient(t, err)
		if err == nil && value != "" && (!within(copied) || copied != s) {
			t.Fatalf("a copy takes %+v, and a read %+v", copied, s)
		}
	})
}

func FuzzAddress(f *testing.F) {
	f.Add("bkt.s3.test:80", "//a/../b")
	f.Add("[::1]:80", "/bkt/a b+%?versionId=1")
	f.Add(".s3.test", "*")
	f.Fuzz(func(t *testing.T, host, path string) {
		_, err := parseCopySource(path)
		blamesTheClient(t, err)
		a, err := parseAddress(host, path, []string{"s3.test"})
		blamesTheClient(t, err)
		if err != nil || a.key == "" {
			return
		}
		whole := "/" + a.bucket + "/" + a.key
		if a.bucket == "" || path != whole && (path != "/"+a.key || !strings.HasPrefix(strings.ToLower(host), a.bucket+".s3.test") && !strings.Contains(host, "[")) {
			t.Fatalf("%q", a)
		}
		if source, err := parseCopySource(string(appendURLEncoded(nil, whole))); !strings.Contains(a.bucket, "/") && (err != nil || source != a) {
			t.Fatalf("%q as a source is %q, %v", a, source, err)
		}
	})
}

// Nothing but the bare request may reach an operation that replaces or removes a whole object or bucket.
func FuzzRoute(f *testing.F) {
	f.Add("PUT", uint8(onObject), "partNumber=1", "X-Amz-Acl")
	f.Add("DELETE", uint8(onBucket), "policy", "If-Match")
	f.Add("DELETE", uint8(onObject), "versionId=null&x-id=1", "X-Amz-Mfa")
	f.Add("PUT", uint8(onObject), "=", "")
	f.Fuzz(func(t *testing.T, method string, on uint8, rawQuery, header string) {
		query, _ := url.ParseQuery(rawQuery)
		op, err := route(method, scope(on%3), query, http.Header{header: {"value"}})
		blamesTheClient(t, err)
		if err != nil || !slices.Contains(words("PutObject CopyObject DeleteObject DeleteBucket CreateBucket"), op.name) {
			return
		}
		for name, values := range query {
			if name != "x-id" && (name != "versionId" || values[0] != "null") {
				t.Fatalf("%s ignores %q", op.name, name)
			}
		}
		if featureOfHeader(strings.ToLower(header)) != nil && header == http.CanonicalHeaderKey(header) {
			t.Fatalf("%s ignores %q", op.name, header)
		}
	})
}

func FuzzText(f *testing.F) {
	for _, key := range awkwardKeys {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var got struct{ Text, Encoded, Key string }
		d := newDocument("Root")
		d.text("Text", text)
		d.key("Encoded", text, true)
		check(t, xml.Unmarshal(d.finish(), &got))
		if decoded, err := url.QueryUnescape(got.Encoded); err != nil || decoded != text {
			t.Fatalf("URL-encoded, it comes back as %q, %v", decoded, err)
		}
		d = newDocument("Root")
		d.key("Key", text, false)
		err := xml.Unmarshal(d.finish(), &got)
		if utf8.ValidString(text) && (err == nil && got.Key != text || err != nil && got.Text == text) {
			t.Fatalf("as a key, it comes back as %q, %v", got.Key, err)
		}
		if last, err := parseToken(makeToken(text)); err != nil || last != text {
			t.Fatalf("as a token, it comes back as %q, %v", last, err)
		}
	})
}

func FuzzHeaders(f *testing.F) {
	for _, value := range []string{"a=1&b=%20", `id="BOB", uri=` + allUsers, `W/"a", *`, "Mon, 02 Jan 2006 15:04:05 GMT"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		tags, err := parseTagHeader(value)
		blamesTheClient(t, err)
		for _, tag := range tags {
			var got catalog.Field
			d := newDocument("Tag")
			d.text("Name", tag.Name)
			d.text("Value", tag.Value)
			if err == nil && (xml.Unmarshal(d.finish(), &got) != nil || got != tag) {
				t.Fatalf("the tag %q comes back as %q", tag, got)
			}
		}
		a, _, err := aclFromHeaders(http.Header{"X-Amz-Grant-Write": {value}})
		blamesTheClient(t, err)
		if a.public {
			t.Fatal("a grant of WRITE made the bucket public")
		}
		if listsETag(value, "etag", true) && !strings.Contains(value, "etag") && !strings.Contains(value, "*") {
			t.Fatal("it matches an ETag that it does not have")
		}
	})
}

func FuzzDocuments(f *testing.F) {
	f.Add([]byte(partList("a", "b")))
	f.Add([]byte(policy("<ID>BOB</ID>", "READ")))
	f.Add(describeAccess(catalog.Access{Owner: alice, Public: true}).finish())
	f.Add([]byte("<Delete><Quiet>1</Quiet><Object><Key>a</Key><ETag/></Object></Delete>"))
	f.Add([]byte("<Tagging><TagSet><Tag><Key>a</Key></Tag></TagSet></Tagging>"))
	f.Fuzz(func(t *testing.T, body []byte) {
		_, err := decodeDocument[completeDocument](body)
		blamesTheClient(t, err)
		_, err = decodeDocument[deleteDocument](body)
		blamesTheClient(t, err)
		_, err = decodeDocument[tagDocument](body)
		blamesTheClient(t, err)
		_, err = decodeDocument[bucketConfiguration](body)
		blamesTheClient(t, err)
		a, err := aclFromXML(body)
		blamesTheClient(t, err)
		for _, g := range a.grants {
			if g.Key == "" || g.Permission == 0 {
				t.Fatalf("the grant %+v", g)
			}
		}
	})
}
