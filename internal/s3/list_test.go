package s3

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
)

var awkwardKeys = []string{
	" ", "%", "%2F", "+", ".", "..", "../up", "/", "//", "/lead", "<&>\"'", "?q=1#f", "a", "a b", "a+b", "a/", "a//b", "a/../b", "a/b/c", "a/b/d",
	"back\\slash", "ctl\x01/\x7f", "line\r\nbreak\t", "z/1", "z/2", "ключ/値", "\uFFFE", "😀", strings.Repeat("k", 1024),
}

func decoded(t *testing.T, encoded []string) (names []string) {
	for _, e := range encoded {
		name, err := url.QueryUnescape(e)
		check(t, err)
		names = append(names, name)
	}
	return names
}

// expectedListing is the definition of a listing.
func expectedListing(keys []string, prefix, delimiter string) (names []string) {
	for _, key := range keys {
		rest, ok := strings.CutPrefix(key, prefix)
		if head, _, grouped := strings.Cut(rest, delimiter); ok && grouped && delimiter != "" {
			names = append(names, prefix+head+delimiter)
		} else if ok {
			names = append(names, key)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func TestListingsPageThroughAwkwardKeys(t *testing.T) {
	s := newSite(t)
	for _, key := range awkwardKeys {
		s.send("PUT "+pathOf(key), key).is(200)
		s.upload(key, nil)
	}
	for _, key := range awkwardKeys {
		s.do("GET " + pathOf(key)).holds(key)
	}
	marker := func(res *response, name string) string { return escaped(decoded(t, res.all(name))[0]) }
	for _, kind := range []struct {
		start, keys string
		next        func(*response) string
	}{
		{"max-keys=3", "Contents/Key", func(r *response) string { return "&marker=" + marker(r, "NextMarker") }},
		{"list-type=2&max-keys=3", "Contents/Key", func(r *response) string { return "&continuation-token=" + r.one("NextContinuationToken") }},
		{"uploads&max-uploads=3", "Upload/Key", func(r *response) string {
			return "&key-marker=" + marker(r, "NextKeyMarker") + "&upload-id-marker=" + r.one("NextUploadIdMarker")
		}},
	} {
		for _, q := range [][2]string{{"", ""}, {"", "/"}, {"a/", "/"}, {"a", "b/"}, {"/", "/"}, {"ctl\x01", "/"}, {"none", ""}} {
			var got []string
			for next, more := "", true; more; {
				res := s.do("GET /bkt?encoding-type=url&prefix=" + escaped(q[0]) + "&delimiter=" + escaped(q[1]) + "&" + kind.start + next).is(200)
				page := decoded(t, append(res.all(kind.keys), res.all("CommonPrefixes/Prefix")...))
				slices.Sort(page)
				got = append(got, page...)
				if more = res.one("IsTruncated") == "true"; len(page) > 3 || more && len(page) < 3 || len(got) > len(awkwardKeys) {
					t.Fatalf("%s: a page of %q", res.to, page)
				} else if more {
					next = kind.next(res)
				}
			}
			if want := expectedListing(awkwardKeys, q[0], q[1]); !slices.Equal(got, want) {
				t.Errorf("%s with %q: got %q, want %q", kind.start, q, got, want)
			}
		}
	}
	s.do("GET /bkt?prefix=line").says("Contents/Key", "line\r\nbreak\t")
	s.do("GET /bkt?prefix=%3C").says("Contents/Key", "<&>\"'")
	if res := s.do("GET /bkt?prefix=ctl"); !strings.Contains(res.body, "<Key>ctl&#x1;/\x7f</Key>") {
		t.Errorf("a key that XML cannot hold: %q", res.body)
	}
	s.do("GET /bkt/absent%01").fails(404, "NoSuchKey")
}

func TestListingFields(t *testing.T) {
	s := newSite(t)
	for _, key := range []string{"a", "b/1", "c"} {
		s.send("PUT /bkt/"+key, "data").is(200)
	}
	modified, err := http.ParseTime(s.do("HEAD /bkt/a").header.Get("Last-Modified"))
	check(t, err)
	if age := time.Since(modified); age < 0 || age > time.Hour {
		t.Errorf("modified at %v", modified)
	}
	s.do("GET /bkt/?prefix=a").says("Name", "bkt").says("MaxKeys", "1000").says("Marker", "").says("Contents/Size", "4").says("Contents/Owner/ID", alice).
		says("Contents/ETag", etagOf("data")).says("Contents/LastModified", modified.Format("2006-01-02T15:04:05.000Z")).says("EncodingType")
	s.do("GET /bkt?list-type=2&delimiter=/&start-after=a&max-keys=5000").says("KeyCount", "2").says("MaxKeys", "1000").says("StartAfter", "a").
		says("Contents/Key", "c").says("CommonPrefixes/Prefix", "b/").says("Contents/Owner/ID").says("Delimiter", "/")
	s.do("GET /bkt?list-type=2&fetch-owner=true&start-after=b&continuation-token="+makeToken("b/1")).says("Contents/Key", "c").says("Contents/Owner/ID", alice)
	s.do("GET /bkt?max-keys=0").says("Contents/Key").says("IsTruncated", "false")
	for _, bad := range []string{"max-keys=-1", "max-keys=x", "encoding-type=xml", "list-type=3", "list-type=2&continuation-token=*", "uploads&max-uploads=x"} {
		s.do("GET /bkt?"+bad).fails(400, "InvalidArgument")
	}
}
