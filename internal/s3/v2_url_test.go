package s3

import (
	"strings"
	"testing"

	"github.com/minio/minio-go/v7/pkg/signer"
)

func TestAURLOfVersion2IsGoodForOneRequest(t *testing.T) {
	s := newSite(t, func(s *setup) { s.config.Domains = []string{"test"} })
	s.do("PUT /other").is(200)
	s.send("PUT /other/bkt/key", "another's").is(200)
	holder := s.as(anonymous)
	presign := func(line string, seconds int64, headers ...string) string {
		r := signer.PreSignV2(*holder.request(line, nil, headers...), alice, "secret of "+alice, seconds, false)
		return r.Method + " " + r.URL.RequestURI()
	}
	put := presign("PUT /bkt/key", 600, "Content-Type: a/b", "X-Amz-Meta-A: b")
	holder.send(put, "data", "Content-Type: a/b", "X-Amz-Meta-A: b").is(200)
	holder.send(put+"&content-type=a%2Fb&x-amz-meta-a=b", "data").is(200)
	get := presign("GET /bkt/key", 600)
	holder.do(get).holds("data").has("Content-Type: a/b", "X-Amz-Meta-A: b")
	saved := presign("GET /bkt/key?response-cache-control=a&response-content-disposition=attachment", 600)
	holder.do(saved).has("Content-Disposition: attachment")

	const mismatch, useV4 = "SignatureDoesNotMatch", "InvalidRequest"
	for _, c := range []struct {
		line    string
		headers []string
		code    string
	}{
		{put, []string{"Content-Type: text/html", "X-Amz-Meta-A: b"}, mismatch},
		{put, []string{"Content-Type: a/b"}, mismatch},
		{put, []string{"Content-Type: a/b", "X-Amz-Meta-A: b", "X-Amz-Copy-Source: other/bkt/key"}, mismatch},
		{put + "&x-amz-copy-source=other/bkt/key", []string{"Content-Type: a/b", "X-Amz-Meta-A: b"}, mismatch},
		{strings.Replace(get, "GET", "DELETE", 1), nil, mismatch},
		{strings.Replace(get, "/key", "/key2", 1), nil, mismatch},
		{strings.Replace(get, "Expires=", "Expires=1", 1), nil, mismatch},
		{strings.Replace(get, "Expires=", "Other=", 1), nil, "AccessDenied"},
		{strings.Replace(get, alice, bob, 1), nil, mismatch},
		{strings.Replace(get, alice, "NOBODY", 1), nil, "InvalidAccessKeyId"},
		{get + "&acl", nil, mismatch},
		{get + "&response-content-type=text/html", nil, mismatch},
		{get + "&attributes", nil, useV4},
		{strings.Replace(saved, "=a&response-content-disposition=", "=a%26response-content-disposition%3D", 1), nil, useV4},
		{presign("GET /bkt/", 600), nil, useV4},
		{presign("GET /bkt/key", -5), nil, "AccessDenied"},
	} {
		holder.do(c.line, c.headers...).says("Code", c.code)
	}
	s.do(get).fails(400, "InvalidArgument")

	holder.host = "other.test"
	holder.do(get).fails(403, mismatch)
	holder.host = "bkt.test"
	holder.do(strings.Replace(get, "/bkt", "", 1)).holds("data")
}
