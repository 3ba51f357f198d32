package s3

import (
	"strings"
	"testing"
)

func TestBucketLifetime(t *testing.T) {
	s := startSite(t)
	s.do("HEAD /bkt").is(404)
	s.do("PUT /bkt").is(200).has("Location: /bkt")
	s.do("PUT /bkt/").fails(409, "BucketAlreadyOwnedByYou")
	s.as(bob).do("PUT /bkt").fails(409, "BucketAlreadyExists")
	s.do("HEAD /bkt").is(200).has("X-Amz-Bucket-Region: us-east-1")
	s.do("GET /bkt?location").is(200).says("", "")
	s.send("PUT /bkt/key", "data").is(200)
	s.do("DELETE /bkt").fails(409, "BucketNotEmpty")
	s.do("DELETE /bkt/key").is(204)
	s.do("DELETE /bkt").is(204)
	s.do("DELETE /bkt").fails(404, "NoSuchBucket").says("BucketName", "bkt")
	s.send("PUT /bkt/key", "data").fails(404, "NoSuchBucket")
	s.as(bob).do("PUT /bkt").is(200)
	s.do("GET /bkt").fails(403, "AccessDenied")
	for _, name := range []string{"ab", "Upper", "a_b", "a..b", "-ab", "127.0.0.1", strings.Repeat("a", 64)} {
		s.do("PUT /"+name).fails(400, "InvalidBucketName")
	}
}

func TestRegion(t *testing.T) {
	s := startSite(t, func(s *setup) { s.config.Region = "moon" })
	in := func(region string) string {
		return "<CreateBucketConfiguration><LocationConstraint>" + region + "</LocationConstraint></CreateBucketConfiguration>"
	}
	s.send("PUT /bkt", in("mars")).fails(400, "IllegalLocationConstraintException")
	s.send("PUT /bkt", "<CreateBucketConfiguration><Tags/></CreateBucketConfiguration>").fails(501, "NotImplemented")
	s.send("PUT /bkt", "moon").fails(400, "MalformedXML")
	s.send("PUT /bkt", in("moon")).is(200)
	s.do("GET /bkt?location").says("", "moon")
	s.region = DefaultRegion
	s.do("GET /bkt").fails(400, "AuthorizationHeaderMalformed").says("Region", "moon").has("X-Amz-Bucket-Region: moon")
}

func TestListBuckets(t *testing.T) {
	s := newSite(t)
	s.do("PUT /aaa").is(200)
	s.do("PUT /bkt2").is(200)
	s.as(bob).do("PUT /bkt1", "X-Amz-Grant-Full-Control: id=ALICE").is(200)
	s.as(bob).do("PUT /zzz", "X-Amz-Acl: public-read").is(200)
	const names = "Buckets/Bucket/Name"
	s.do("GET /").says(names, "aaa", "bkt", "bkt2").says("Owner/ID", alice).says("ContinuationToken")
	s.do("GET /?prefix=bk").says(names, "bkt", "bkt2").says("Prefix", "bk")
	token := s.do("GET /?max-buckets=2").says(names, "aaa", "bkt").one("ContinuationToken")
	s.do("GET /?max-buckets=1&continuation-token="+token).says(names, "bkt2").says("ContinuationToken")
	s.do("GET /?bucket-region=mars").is(200).says(names)
	s.as(carol).do("GET /").is(200).says(names)
	s.do("GET /?max-buckets=0").fails(400, "InvalidArgument")
	s.do("GET /?continuation-token=*").fails(400, "InvalidArgument")
}

func TestVirtualHosts(t *testing.T) {
	s := startSite(t, func(s *setup) { s.config.Domains = []string{"test", "S3.Test."} })
	hosted := s.as(alice)
	hosted.host = "my.bkt.s3.test:9000"
	hosted.do("PUT /").is(200)
	hosted.send("PUT //a/../b", "data").is(200)
	hosted.do("GET /").says("Contents/Key", "/a/../b")
	for _, host := range []string{"", "s3.test", "test:80", "nottest"} {
		s.host = host
		s.do("GET /my.bkt//a/../b").holds("data")
	}
	s.do("GET //key").fails(400, "InvalidURI")
}
