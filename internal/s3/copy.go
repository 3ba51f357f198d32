package s3

import (
	"cmp"
	"context"
	"crypto/md5"
	"hash"
	"time"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/internal/s3/checksum"
)

// source finds the object to copy, which the caller must be allowed to read.
func (x *exchange) source() (address, *catalog.Object, error) {
	from, err := parseCopySource(x.header("X-Amz-Copy-Source"))
	if err != nil {
		return from, nil, err
	}
	o, err := x.g.catalog.Bucket(from.bucket, func(a catalog.Access) bool {
		return x.admits(a, needRead, "X-Amz-Source-Expected-Bucket-Owner")
	}).Get(x.ctx, from.key)
	if err != nil {
		return from, nil, err
	}
	return from, o, x.checkSource(&o.Summary)
}

func (x *exchange) checkSource(s *catalog.Summary) error {
	if sourceConditions(x.in.Header).judge(s.ETag, s.Modified) != holds {
		return conditionFailed("x-amz-copy-source-if-*")
	}
	return nil
}

// directives say which of a copy's attrs come from the request, and not from the source.
type directives struct {
	headers, tags bool
	given         catalog.Attrs
}

func (x *exchange) readDirectives() (d directives, err error) {
	for name, replace := range map[string]*bool{"X-Amz-Metadata-Directive": &d.headers, "X-Amz-Tagging-Directive": &d.tags} {
		value := x.header(name)
		if *replace = value == "REPLACE"; !*replace && value != "COPY" && value != "" {
			return d, invalidArgument.with("%s is COPY or REPLACE.", name)
		}
	}
	d.given, err = x.readAttrs()
	return d, err
}

func (d directives) apply(attrs catalog.Attrs) catalog.Attrs {
	if d.headers {
		attrs.Headers = d.given.Headers
	}
	if d.tags {
		attrs.Tags = d.given.Tags
	}
	return attrs
}

func copyObject(x *exchange) error {
	if x.header("X-Amz-Copy-Source-Range") != "" {
		return invalidArgument.with("Only a part can be copied from a range.")
	}
	directives, err := x.readDirectives()
	if err != nil {
		return err
	}
	requested, err := x.requestedAlgorithm()
	if err != nil {
		return err
	}
	from, source, err := x.source()
	if err != nil {
		return err
	}
	inherited, err := checksum.ParseAlgorithm(source.Checksum.Algorithm)
	if err != nil {
		return err
	}
	var stored catalog.Summary
	switch algorithm := cmp.Or(requested, inherited); {
	case from == x.address && !directives.headers && !directives.tags && requested == checksum.None && x.header("X-Amz-Storage-Class") == "":
		return invalidRequest.with("A copy of an object to itself must change its metadata, tags or checksum.")
	case from == x.address && algorithm == inherited:
		stored, err = x.copyInPlace(directives)
	case source.Size > catalog.MaxBody:
		return invalidRequest.with("One request copies at most 5 GiB. Copy a larger object in parts.")
	default:
		err = x.runCopy(source.Size, func() (err error) {
			body := newCopyBody(x.ctx, source, span{0, source.Size}, algorithm)
			defer body.close()
			stored, err = x.bucket.Put(x.ctx, x.address.key, body, directives.apply(source.Attrs), writeCondition(x.in.Header))
			return err
		})
	}
	if err != nil {
		return err
	}
	return x.reply(copyResult("CopyObjectResult", stored.ETag, stored.Modified, stored.Checksum))
}

// runCopy waits for its turn before the answer can begin, so that a refusal is a plain SlowDown.
func (x *exchange) runCopy(size int64, work func() error) error {
	done, err := x.g.catalog.AdmitCopy(x.ctx, size)
	if err != nil {
		return err
	}
	defer done()
	return x.keepWaiting(work)
}

// copyInPlace keeps the data, and so the ETag and the parts, whatever the size.
func (x *exchange) copyInPlace(d directives) (catalog.Summary, error) {
	cond := writeCondition(x.in.Header)
	return x.bucket.Update(x.ctx, x.address.key, func(s *catalog.Summary, attrs *catalog.Attrs) error {
		err := x.checkSource(s)
		if err == nil && cond != nil {
			err = cond(s)
		}
		s.Modified, *attrs = time.Now(), d.apply(*attrs)
		return err
	})
}

func uploadPartCopy(x *exchange) error {
	number, err := x.partNumber()
	if err != nil {
		return err
	}
	_, source, err := x.source()
	if err != nil {
		return err
	}
	bytes, err := parseCopyRange(x.header("X-Amz-Copy-Source-Range"), source.Size)
	if err != nil {
		return err
	}
	var part catalog.Part
	err = x.runCopy(bytes.length, func() (err error) {
		var body *copyBody
		defer func() { body.close() }()
		part, err = x.bucket.PutPart(x.ctx, x.address.key, x.param("uploadId"), number, func(u catalog.Upload) (catalog.Body, error) {
			algorithm, err := checksum.ParseAlgorithm(u.Checksum.Algorithm)
			body = newCopyBody(x.ctx, source, bytes, algorithm)
			return body, err
		})
		return err
	})
	if err != nil {
		return err
	}
	return x.reply(copyResult("CopyPartResult", part.ETag, part.Modified, ofPart(part.Checksum.Algorithm, part.Checksum.Value)))
}

func copyResult(root, etag string, modified time.Time, c catalog.Checksum) *document {
	d := newDocument(root)
	d.time("LastModified", modified)
	d.text("ETag", quote(etag))
	d.checksum(c)
	return d
}

// copyBody is some of an object as a catalog.Body. It opens the source at the first read, by when
// the destination has admitted the caller.
type copyBody struct {
	ctx    context.Context
	source *catalog.Object
	bytes  span
	reader *catalog.Reader

	algorithm     checksum.Algorithm
	md5, checksum hash.Hash // The second may be nil.
}

func newCopyBody(ctx context.Context, source *catalog.Object, bytes span, algorithm checksum.Algorithm) *copyBody {
	b := &copyBody{ctx: ctx, source: source, bytes: bytes, algorithm: algorithm, md5: md5.New()}
	if algorithm != checksum.None {
		b.checksum = algorithm.New()
	}
	return b
}

func (b *copyBody) Size() int64 { return b.bytes.length }

func (b *copyBody) Read(p []byte) (n int, err error) {
	if b.reader == nil {
		if b.reader, err = b.source.Open(b.ctx, b.bytes.offset, b.bytes.length); err != nil {
			return 0, err
		}
	}
	n, err = b.reader.Read(p)
	b.md5.Write(p[:n])
	if b.checksum != nil {
		b.checksum.Write(p[:n])
	}
	return n, err
}

func (b *copyBody) Finish() (d catalog.Digest, err error) {
	b.md5.Sum(d.MD5[:0])
	if b.checksum != nil {
		d.Checksum = storedChecksum(checksum.Sum{Algorithm: b.algorithm, Value: b.checksum.Sum(nil)})
	}
	return d, nil
}

func (b *copyBody) close() {
	if b != nil && b.reader != nil {
		_ = b.reader.Close() // It never fails.
	}
}
