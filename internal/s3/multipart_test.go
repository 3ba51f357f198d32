package s3

import (
	"crypto/md5"
	"fmt"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/internal/s3/checksum"
)

// upload starts an upload, sends some parts, and returns its ID.
func (s *site) upload(key string, headers []string, parts ...string) string {
	s.t.Helper()
	id := s.do("POST "+pathOf(key)+"?uploads", headers...).is(200).one("UploadId")
	for i, data := range parts {
		s.send(fmt.Sprintf("PUT %s?uploadId=%s&partNumber=%d", pathOf(key), id, i+1), data).is(200).has("ETag: " + etagOf(data))
	}
	return id
}

// partList names the parts that hold this data, and skips the number of each empty one.
func partList(parts ...string) string {
	list := "<CompleteMultipartUpload>"
	for i, data := range parts {
		if data != "" {
			list += fmt.Sprintf("<Part><PartNumber>%d</PartNumber><ETag>%s</ETag></Part>", i+1, etagOf(data))
		}
	}
	return list + "</CompleteMultipartUpload>"
}

func TestMultipart(t *testing.T) {
	s := newSite(t)
	first, last := noise(catalog.MinPart), "234"
	s.send("PUT /bkt/source", "0123456").is(200)
	id := s.upload("key", []string{"Content-Type: a/b", "X-Amz-Meta-A: 1", "X-Amz-Tagging: t=1"}, first, "unused", "replaced")
	at := "/bkt/key?uploadId=" + id
	copyPart := func(spec string) *response {
		return s.do("PUT "+at+"&partNumber=3", "X-Amz-Copy-Source: bkt/source", "X-Amz-Copy-Source-Range: "+spec)
	}
	copyPart("").says("ETag", etagOf("0123456"))
	copyPart("bytes=2-4").says("ETag", etagOf(last))
	for _, bad := range []string{"bytes=2-7", "bytes=2-", "bytes=-2", "bytes=3-2", "2-4"} {
		copyPart(bad).fails(400, "InvalidArgument")
	}
	for _, bad := range []string{"", "&partNumber=0", "&partNumber=10001", "&partNumber=x"} {
		s.send("PUT "+at+bad, "data").fails(400, "InvalidArgument")
	}
	s.do("GET "+at+"&max-parts=2").says("Part/Size", "5242880", "6").says("IsTruncated", "true").says("NextPartNumberMarker", "2").says("Initiator/ID", alice)
	s.do("GET "+at+"&part-number-marker=2").says("Part/ETag", etagOf(last)).says("IsTruncated", "false")
	s.do("GET /bkt?uploads").says("Upload/UploadId", id).says("Upload/Owner/ID", alice)

	list := partList(first, "", last)
	s.send("POST "+at, partList(first, "unused", last)).fails(400, "EntityTooSmall")
	s.send("POST "+at, partList(first, "", "replaced")).fails(400, "InvalidPart")
	s.send("POST "+at, partList(first, "", "", last)).fails(400, "InvalidPart")
	s.send("POST "+at, strings.Replace(list, ">1<", ">4<", 1)).fails(400, "InvalidPartOrder")
	s.send("POST "+at, partList()).fails(400, "MalformedXML")
	s.send("POST "+at, list, "X-Amz-Mp-Object-Size: 5").fails(400, "InvalidRequest")
	s.send("POST "+at, list, "X-Amz-Checksum-Crc32: AAAAAA==").fails(400, "InvalidRequest")
	s.do("HEAD /bkt/key").is(404)

	a, b := md5.Sum([]byte(first)), md5.Sum([]byte(last))
	etag := fmt.Sprintf(`"%x-2"`, md5.Sum(append(a[:], b[:]...)))
	for range 2 { // A client whose answer was lost asks again.
		s.send("POST "+at, list, "X-Amz-Mp-Object-Size: 5242883").says("ETag", etag).says("Location", "http://"+s.addr+"/bkt/key")
	}
	s.do("GET /bkt/key").holds(first+last).has("ETag: "+etag, "Content-Type: a/b", "X-Amz-Meta-A: 1", "X-Amz-Tagging-Count: 1")
	s.do("GET /bkt/key", "Range: bytes=-5").holds(first[len(first)-2:] + last)
	s.do("GET /bkt/key?partNumber=2").is(206).holds(last).has("X-Amz-Mp-Parts-Count: 2", "Content-Range: bytes 5242880-5242882/5242883")
	s.do("GET /bkt/key?partNumber=3").fails(416, "InvalidPartNumber")
	s.do("GET /bkt/key?attributes", "X-Amz-Object-Attributes: ObjectParts", "X-Amz-Max-Parts: 1").
		says("ObjectParts/PartsCount", "2").says("ObjectParts/Part/Size", "5242880").says("ObjectParts/IsTruncated", "true")
	s.do("GET /bkt/key?attributes", "X-Amz-Object-Attributes: ObjectParts", "X-Amz-Part-Number-Marker: 1").says("ObjectParts/Part/Size", "3")
	s.do("GET /bkt?uploads").says("Upload/UploadId")
	s.do("DELETE "+at).fails(404, "NoSuchUpload")
}

func TestAnUploadThatIsNotThere(t *testing.T) {
	s := newSite(t)
	s.send("PUT /bkt/key", "old").is(200)
	aborted := s.upload("key", nil, "data")
	s.do("DELETE /bkt/key?uploadId=" + aborted).is(204)
	for _, id := range []string{aborted, s.upload("other", nil, "data"), "nonsense", ""} {
		at := "/bkt/key?uploadId=" + id
		s.send("PUT "+at+"&partNumber=1", "data").fails(404, "NoSuchUpload")
		s.do("PUT "+at+"&partNumber=1", "X-Amz-Copy-Source: bkt/key").fails(404, "NoSuchUpload")
		s.send("POST "+at, partList("data")).fails(404, "NoSuchUpload")
		s.do("GET "+at).fails(404, "NoSuchUpload")
		s.do("DELETE "+at).fails(404, "NoSuchUpload")
	}
	s.do("GET /bkt/key").holds("old")
}

func TestMultipartChecksums(t *testing.T) {
	s := newSite(t)
	first, last := noise(catalog.MinPart), "last"
	s.send("PUT /bkt/source", last).is(200)
	for _, c := range []struct {
		algorithm   checksum.Algorithm
		asked, kind string
	}{{checksum.SHA256, "", "COMPOSITE"}, {checksum.CRC32, "FULL_OBJECT", "FULL_OBJECT"}, {checksum.CRC64NVME, "", "FULL_OBJECT"}} {
		a := c.algorithm
		header, element := a.Header()+": ", "Checksum"+a.String()
		want := sumOf(a, first+last)
		if c.kind == "COMPOSITE" {
			want = sumOf(a, string(a.Of([]byte(first)).Value)+string(a.Of([]byte(last)).Value)) + "-2"
		}
		at := "/bkt/key?uploadId=" + s.upload("key", []string{"X-Amz-Checksum-Algorithm: " + a.String(), "X-Amz-Checksum-Type: " + c.asked}, first)
		s.send("PUT "+at+"&partNumber=2", last, "X-Amz-Checksum-Sha1: "+sumOf(checksum.SHA1, last)).fails(400, "InvalidRequest")
		s.send("PUT "+at+"&partNumber=2", last, header+sumOf(a, last)).is(200).has(header + sumOf(a, last))
		s.do("PUT "+at+"&partNumber=2", "X-Amz-Copy-Source: bkt/source").says(element, sumOf(a, last))
		s.do("GET "+at).says("Part/"+element, sumOf(a, first), sumOf(a, last)).says("ChecksumType", c.kind)

		claiming := func(data string) string {
			return strings.Replace(partList(first, last), "</Part>", "<"+element+">"+sumOf(a, data)+"</"+element+"></Part>", 1)
		}
		s.send("POST "+at, claiming("other")).fails(400, "InvalidPart")
		s.send("POST "+at, claiming(first), header+sumOf(a, "other")).fails(400, "BadDigest")
		s.send("POST "+at, claiming(first), "X-Amz-Checksum-Type: OTHER").fails(400, "InvalidRequest")
		s.send("POST "+at, claiming(first), header+want, "X-Amz-Checksum-Type: "+c.kind).says(element, want).says("ChecksumType", c.kind)
		s.do("HEAD /bkt/key", "X-Amz-Checksum-Mode: ENABLED").has(header+want, "X-Amz-Checksum-Type: "+c.kind)
		s.do("GET /bkt/key?partNumber=2", "X-Amz-Checksum-Mode: ENABLED").has(header + sumOf(a, last))
		s.do("GET /bkt/key?attributes", "X-Amz-Object-Attributes: ObjectParts,Checksum").
			says("ObjectParts/Part/"+element, sumOf(a, first), sumOf(a, last)).says("Checksum/"+element, strings.TrimSuffix(want, "-2"))
	}
	s.do("POST /bkt/key?uploads", "X-Amz-Checksum-Algorithm: SHA1", "X-Amz-Checksum-Type: FULL_OBJECT").fails(400, "InvalidRequest")
	s.do("POST /bkt/key?uploads", "X-Amz-Checksum-Algorithm: XXHASH3").fails(501, "NotImplemented")

	// An upload that names no algorithm has its parts checked, and no checksum of its own.
	at := "/bkt/key?uploadId=" + s.upload("key", nil)
	s.send("PUT "+at+"&partNumber=1", last, "X-Amz-Checksum-Crc32: "+sumOf(checksum.CRC32, last)).is(200)
	s.send("POST "+at, partList(last)).is(200).says("ChecksumCRC32")
}
