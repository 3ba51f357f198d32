package s3

import (
	"slices"
	"strings"
	"testing"
)

const (
	grantees     = "AccessControlList/Grant/Grantee/ID"
	grantedRight = "AccessControlList/Grant/Permission"
)

func policy(grantee, permission string) string {
	return "<AccessControlPolicy><AccessControlList><Grant><Grantee>" + grantee + "</Grantee><Permission>" + permission +
		"</Permission></Grant></AccessControlList></AccessControlPolicy>"
}

// sample is a request that succeeds for the owner of a bucket that has the object "key" and an upload to it.
type sample struct {
	line, body string
	headers    []string
	allowed    string // The permissions of which any one will do.
}

func samples(upload string) map[string]sample {
	const each, source = "READ WRITE READ_ACP WRITE_ACP", "X-Amz-Copy-Source: /open/key"
	upload = "/bkt/key?uploadId=" + upload
	return map[string]sample{
		"HeadBucket":              {"HEAD /bkt", "", nil, each},
		"GetBucketLocation":       {"GET /bkt?location", "", nil, each},
		"DeleteBucket":            {"DELETE /bkt", "", nil, ""},
		"GetBucketAcl":            {"GET /bkt?acl", "", nil, "READ_ACP"},
		"PutBucketAcl":            {"PUT /bkt?acl", "", []string{"X-Amz-Acl: private"}, "WRITE_ACP"},
		"ListObjects":             {"GET /bkt", "", nil, "READ"},
		"ListObjectsV2":           {"GET /bkt?list-type=2", "", nil, "READ"},
		"PutObject":               {"PUT /bkt/key", "new", nil, "WRITE"},
		"CopyObject":              {"PUT /bkt/key", "", []string{source}, "WRITE"},
		"GetObject":               {"GET /bkt/key", "", nil, "READ"},
		"HeadObject":              {"HEAD /bkt/key", "", nil, "READ"},
		"GetObjectAttributes":     {"GET /bkt/key?attributes", "", []string{"X-Amz-Object-Attributes: ETag"}, "READ"},
		"DeleteObject":            {"DELETE /bkt/key", "", nil, "WRITE"},
		"DeleteObjects":           {"POST /bkt?delete", "<Delete><Object><Key>key</Key></Object></Delete>", nil, "WRITE"},
		"GetObjectTagging":        {"GET /bkt/key?tagging", "", nil, "READ"},
		"PutObjectTagging":        {"PUT /bkt/key?tagging", "<Tagging><TagSet/></Tagging>", nil, "WRITE"},
		"DeleteObjectTagging":     {"DELETE /bkt/key?tagging", "", nil, "WRITE"},
		"GetObjectAcl":            {"GET /bkt/key?acl", "", nil, "READ"},
		"PutObjectAcl":            {"PUT /bkt/key?acl", "", []string{"X-Amz-Grant-Write: id=BOB"}, "WRITE"},
		"CreateMultipartUpload":   {"POST /bkt/key?uploads", "", nil, "WRITE"},
		"UploadPart":              {"PUT " + upload + "&partNumber=1", "new", nil, "WRITE"},
		"UploadPartCopy":          {"PUT " + upload + "&partNumber=1", "", []string{source}, "WRITE"},
		"CompleteMultipartUpload": {"POST " + upload, partList("part"), nil, "WRITE"},
		"AbortMultipartUpload":    {"DELETE " + upload, "", nil, "WRITE"},
		"ListParts":               {"GET " + upload, "", nil, "WRITE"},
		"ListMultipartUploads":    {"GET /bkt?uploads", "", nil, "WRITE"},
	}
}

// Each operation is tried by strangers, by anyone on a public bucket, and by a key with each single permission.
func TestEveryOperationChecksItsCaller(t *testing.T) {
	s := newSite(t)
	s.as(carol).do("PUT /open", "X-Amz-Acl: public-read").is(200)
	s.as(carol).send("PUT /open/key", "new").is(200)
	for _, op := range operations {
		t.Run(op.name, func(t *testing.T) {
			s := s.in(t)
			if op.needs == needKey {
				s.as(anonymous).do(op.method+" /"+strings.Repeat("new", int(op.on))).fails(403, "AccessDenied")
				return
			}
			s.send("PUT /bkt/key", "old", "X-Amz-Tagging: a=b").is(200)
			upload := s.upload("key", nil, "part")
			r, ok := samples(upload)[op.name]
			if !ok {
				t.Fatal("no sample")
			}
			try := func(caller string, more ...string) *response {
				return s.as(caller).send(r.line, r.body, slices.Concat(r.headers, more)...)
			}
			grant := func(p string) { s.send("PUT /bkt?acl", policy("<ID>BOB</ID>", p)).is(200) }
			allowed := strings.Fields(r.allowed)

			grant("FULL_CONTROL")
			try(carol).fails(403, "AccessDenied")
			try(anonymous).fails(403, "AccessDenied")
			try("NOBODY").fails(403, "InvalidAccessKeyId")
			try(alice, "X-Amz-Expected-Bucket-Owner: BOB").fails(403, "AccessDenied")
			if len(allowed) == 0 {
				try(bob).fails(403, "AccessDenied")
			}
			for _, p := range []string{"READ", "WRITE", "READ_ACP", "WRITE_ACP"} {
				if !slices.Contains(allowed, p) {
					grant(p)
					try(bob).fails(403, "AccessDenied")
				}
			}
			s.do("PUT /bkt?acl", "X-Amz-Acl: public-read").is(200)
			for _, caller := range []string{anonymous, carol} {
				if slices.Contains(allowed, "READ") {
					try(caller).is(200)
				} else {
					try(caller).fails(403, "AccessDenied")
				}
			}
			s.do("GET /bkt/key").holds("old").has("X-Amz-Tagging-Count: 1")
			s.do("GET /bkt/key?uploadId="+upload).says("Part/ETag", etagOf("part"))

			for _, p := range allowed {
				grant(p)
				if res := try(bob, "X-Amz-Expected-Bucket-Owner: ALICE"); res.status/100 != 2 {
					t.Errorf("with %s: %d %s", p, res.status, res.body)
				}
			}
		})
	}
}

func TestAStrangerCannotTellWhatExists(t *testing.T) {
	s := newSite(t).as(bob)
	for _, line := range []string{"GET /bkt/absent", "DELETE /bkt/absent", "GET /bkt/absent?uploadId=1", "GET /bkt?policy", "GET /bkt?versioning", "GET /bkt?max-keys=0"} {
		s.do(line).fails(403, "AccessDenied")
	}
}

func TestBucketACL(t *testing.T) {
	s := newSite(t)
	s.do("GET /bkt?acl").says("Owner/ID", alice).says(grantees, alice).says(grantedRight, "FULL_CONTROL")
	s.do("PUT /bkt?acl", `X-Amz-Grant-Read: id="CAROL", id=bob, uri="`+allUsers+`"`, "X-Amz-Grant-Write: id=BOB, id=ALICE").is(200)
	shared := s.do("GET /bkt?acl").says(grantees, alice, bob, bob, carol).says(grantedRight, "FULL_CONTROL", "READ", "WRITE", "READ", "READ").
		says("AccessControlList/Grant/Grantee/URI", allUsers)

	for header, code := range map[string]string{
		"X-Amz-Acl: public-read-write":       "NotImplemented",
		"X-Amz-Acl: authenticated-read":      "NotImplemented",
		"X-Amz-Grant-Write: uri=" + allUsers: "NotImplemented",
		"X-Amz-Grant-Read: emailAddress=a@b": "NotImplemented",
		"X-Amz-Acl: secret":                  "InvalidArgument",
		"X-Amz-Grant-Read: id=NOBODY":        "InvalidArgument",
		"X-Amz-Grant-Read: BOB":              "InvalidArgument",
		"X-Amz-Grant-Read: id=UNREACHABLE":   "ServiceUnavailable",
		"Accept: no ACL":                     "InvalidRequest",
	} {
		s.do("PUT /bkt?acl", header).says("Code", code)
	}
	s.do("PUT /bkt?acl", "X-Amz-Acl: private", "X-Amz-Grant-Read: id=BOB").fails(400, "InvalidRequest")
	s.do("PUT /bkt?acl", "X-Amz-Grant-Read: id=BOB"+strings.Repeat(",id=BOB", 1000)).fails(400, "MalformedACLError")
	s.send("PUT /bkt?acl", shared.body, "X-Amz-Acl: private").fails(400, "InvalidRequest")
	s.send("PUT /bkt?acl", policy("<ID>BOB</ID>", "ALL")).fails(400, "MalformedACLError")
	s.send("PUT /bkt?acl", policy("<URI>"+allUsers+"</URI>", "FULL_CONTROL")).fails(501, "NotImplemented")
	s.send("PUT /bkt?acl", "<AccessControlPolicy><Owner><ID>BOB</ID></Owner></AccessControlPolicy>").fails(400, "InvalidArgument")
	s.do("GET /bkt?acl").holds(shared.body)

	s.do("PUT /bkt?acl", "X-Amz-Acl: private").is(200)
	s.do("GET /bkt?acl").says(grantedRight, "FULL_CONTROL")
	s.send("PUT /bkt?acl", shared.body).is(200)
	s.do("GET /bkt?acl").holds(shared.body)
}

func TestAnotherGatewayObeysAtOnce(t *testing.T) {
	s := newSite(t)
	other := startSite(t, func(o *setup) { o.pool = s.pool }).as(bob)
	s.do("PUT /bkt?acl", "X-Amz-Grant-Full-Control: id=BOB").is(200)
	other.send("PUT /bkt/key", "data").is(200)
	s.do("GET /bkt").says("Contents/Key", "key")
	s.do("PUT /bkt?acl", "X-Amz-Acl: public-read").is(200)
	other.send("PUT /bkt/key", "more").fails(403, "AccessDenied")
	other.do("GET /bkt/key").holds("data")
	s.do("PUT /bkt?acl", "X-Amz-Acl: private").is(200)
	other.do("GET /bkt/key").fails(403, "AccessDenied")
	other.as(alice).send("PUT /bkt/key", "a", "X-Amz-Acl: private").is(200)
	s.do("PUT /bkt?acl", "X-Amz-Acl: public-read").is(200)
	other.as(alice).send("PUT /bkt/key", "b", "X-Amz-Acl: private").fails(501, "NotImplemented")
}

// A tool has one ACL setting for all that it makes.
func TestTheACLThatARefusalAdvisesMakesNoBucketPublic(t *testing.T) {
	s := newSite(t)
	s.do("PUT /bkt?acl", "X-Amz-Acl: public-read").is(200)
	_, advice, _ := strings.Cut(s.do("PUT /bkt/key", "X-Amz-Acl: private").is(501).one("Message"), "Send the ACL ")
	canned, _, _ := strings.Cut(advice, ",")
	if canned == "" {
		t.Fatal("the refusal advises no ACL")
	}
	s.do("PUT /bkt/key", "X-Amz-Acl: "+canned).is(200)
	s.do("PUT /new", "X-Amz-Acl: "+canned).is(200)
	s.as(anonymous).do("GET /new").fails(403, "AccessDenied")
}

func TestObjectsFollowTheBucketsACL(t *testing.T) {
	s := newSite(t)
	s.send("PUT /bkt/source", "data").is(200)
	for _, c := range []struct{ bucket, accepted, refused string }{
		{"X-Amz-Acl: private", "private", "public-read"},
		{"X-Amz-Acl: public-read", "public-read", "private"},
		{"X-Amz-Acl: public-read", "bucket-owner-full-control", "authenticated-read"},
		{"X-Amz-Grant-Read: id=BOB,id=CAROL", "private", "public-read"},
	} {
		s.do("PUT /bkt?acl", c.bucket).is(200)
		for _, r := range [][]string{{"PUT /bkt/key"}, {"POST /bkt/key?uploads"}, {"PUT /bkt/key", "X-Amz-Copy-Source: bkt/source"}} {
			s.do("DELETE /bkt/key").is(204)
			s.do(r[0], append(r[1:], "X-Amz-Acl: "+c.refused)...).fails(501, "NotImplemented")
			s.do(r[0], append(r[1:], "X-Amz-Grant-Read: id=BOB")...).fails(501, "NotImplemented")
			s.do("HEAD /bkt/key").is(404)
			s.do(r[0], append(r[1:], "X-Amz-Acl: "+c.accepted)...).is(200)
		}
		acl := s.do("GET /bkt/key?acl").holds(s.do("GET /bkt?acl").body)
		s.send("PUT /bkt/key?acl", acl.body).is(200)
		s.do("PUT /bkt/key?acl", "X-Amz-Acl: "+c.refused).fails(501, "NotImplemented")
	}
	s.do("PUT /bkt/key?acl", "X-Amz-Acl: private").fails(501, "NotImplemented") // It would have to end the sharing.
	s.as(bob).do("GET /bkt/key?acl").says(grantees, alice, bob)
	s.do("GET /bkt/absent?acl").fails(404, "NoSuchKey")
	s.do("PUT /bkt/absent?acl", "X-Amz-Acl: private").fails(404, "NoSuchKey")
}
