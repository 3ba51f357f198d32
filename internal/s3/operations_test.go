package s3

import (
	"os"
	"strings"
	"testing"
)

func TestWhatIsNotBuiltIsRefused(t *testing.T) {
	s := newSite(t)
	s.send("PUT /bkt/key", "old").is(200)
	s.do("PUT /empty").is(200)
	refused := func(line string, headers ...string) {
		t.Helper()
		s.send(line, "new", headers...).fails(501, "NotImplemented")
	}
	for _, f := range append([]feature{{params: words("madeUp"), headers: words("x-amz-made-up")}}, unbuilt...) {
		for i, param := range f.params {
			for _, method := range words("GET PUT POST DELETE") {
				if param != "tagging" {
					refused(method + " /bkt/key?" + param)
				}
				if method != "GET" || i > 0 || f.probe == nil {
					refused(method + " /empty?" + param)
				} else if res := s.do("GET /empty?" + param); res.status != 200 && (res.status != 404 || res.one("Code") == "") {
					t.Errorf("the probe of %s: %d %s", f.name, res.status, res.body)
				}
			}
		}
		for _, header := range f.headers {
			for _, line := range []string{"PUT /bkt/key", "GET /bkt/key", "DELETE /bkt/key", "POST /bkt/key?uploads", "PUT /new"} {
				refused(line, strings.ReplaceAll(header, "*", "mode")+": on")
			}
		}
	}
	for _, line := range []string{
		"GET /bkt/key?versionId=7", "DELETE /bkt/key?versionId=7", "DELETE /bkt/key?versionId=", "PUT /bkt/key?partNumber=1", "PUT /bkt/key?madeUp=1",
		"DELETE /bkt/key?acl", "DELETE /empty?acl", "GET /bkt/key?acl&tagging", "GET /bkt/key?uploads=1", "GET /bkt/key?torrent=1", "GET /bkt?madeUp=1",
		"POST /bkt", "OPTIONS /bkt/key",
	} {
		refused(line)
	}
	for _, header := range []string{"Content-Range: bytes 0-2/9", "If-Unmodified-Since: Mon, 02 Jan 2006 15:04:05 GMT", "X-Amz-Storage-Class: GLACIER"} {
		refused("PUT /bkt/key", header)
	}
	refused("DELETE /bkt/key", "If-None-Match: *")
	refused("DELETE /bkt/key", "X-Amz-If-Match-Size: 5")
	refused("POST /bkt/key?uploads", "If-None-Match: *")
	refused("DELETE /bkt/key?tagging", "If-Match: other")
	s.do("DELETE /bkt/key", "X-Amz-Copy-Source: bkt/key").fails(400, "InvalidRequest")
	for _, line := range []string{"PATCH /bkt/key", "POST /bkt/key", "DELETE /"} {
		s.do(line).fails(405, "MethodNotAllowed")
	}

	s.do("GET /bkt/key").holds("old")
	s.do("GET /").says("Buckets/Bucket/Name", "bkt", "empty")
	s.do("GET /bkt?uploads").says("Upload/Key")
	s.do("GET /bkt?versioning").is(200).says("Status")
	s.do("GET /bkt?policy").fails(404, "NoSuchBucketPolicy")
	s.do("GET /absent?policy").fails(404, "NoSuchBucket")
	s.do("PUT /new", "X-Amz-Bucket-Object-Lock-Enabled: False").is(200)
	s.do("PUT /bkt/key", "X-Amz-Storage-Class: STANDARD", "X-Amz-User-Agent: test").is(200)
}

// tableAfter gives the cells of the table that starts with a line.
func tableAfter(t *testing.T, page, head string) (rows [][]string) {
	_, rest, ok := strings.Cut(page, "\n"+head+"\n")
	if !ok {
		t.Fatalf("docs/s3.md has no table %q", head)
	}
	table, _, _ := strings.Cut(rest, "\n\n")
	for _, line := range strings.Split(strings.TrimSpace(table), "\n")[1:] {
		cells := strings.Split(line, "|")
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		rows = append(rows, cells[1:len(cells)-1])
	}
	return rows
}

func TestTheManualHasTheTables(t *testing.T) {
	page, err := os.ReadFile("../../docs/s3.md")
	check(t, err)
	compare := func(head string, columns int, want []string) {
		var got []string
		for _, cells := range tableAfter(t, string(page), head) {
			got = append(got, strings.Join(cells[:columns], " | "))
		}
		if got, want := strings.Join(got, "\n"), strings.Join(want, "\n"); got != want {
			t.Errorf("docs/s3.md has the rows\n%s\n\nbut the code has\n%s", got, want)
		}
	}

	needs := map[need]string{needKey: "a key", needAny: "any", needRead: "READ", needWrite: "WRITE", needReadACL: "READ_ACP", needWriteACL: "WRITE_ACP", needOwner: "the owner"}
	var rows []string
	for _, op := range operations {
		rows = append(rows, op.name+" | "+needs[op.needs])
	}
	compare("| Operation | Needs | Notes |", 2, rows)

	rows = nil
	for _, f := range unbuilt {
		asks, probe := "`?"+strings.Join(f.params, "`, `?")+"`", "no"
		for _, header := range f.headers {
			asks += ", `" + header + "`"
		}
		if f.probe != nil {
			probe = "yes"
		}
		rows = append(rows, f.name+" | "+asks+" | "+probe)
	}
	compare("| Not built | Parameters and headers | Probe |", 3, rows)
}
