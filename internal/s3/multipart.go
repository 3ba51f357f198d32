package s3

import (
	"cmp"
	"net/http"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/internal/s3/checksum"
)

func createUpload(x *exchange) error {
	attrs, err := x.readAttrs()
	if err != nil {
		return err
	}
	algorithm, err := x.requestedAlgorithm()
	if err != nil {
		return err
	}
	kind, err := checksum.ParseType(algorithm, x.header("X-Amz-Checksum-Type"))
	if err != nil {
		return badChecksum(err)
	}
	u, err := x.bucket.CreateUpload(x.ctx, catalog.Upload{
		Key: x.address.key, Initiator: x.caller(), Attrs: attrs,
		Checksum: catalog.Checksum{Algorithm: algorithm.String(), Type: string(kind)},
	})
	if err != nil {
		return err
	}
	x.set("X-Amz-Checksum-Algorithm", u.Checksum.Algorithm)
	x.set("X-Amz-Checksum-Type", u.Checksum.Type)
	d := newDocument("InitiateMultipartUploadResult")
	d.text("Bucket", x.address.bucket)
	d.text("Key", u.Key)
	d.text("UploadId", u.ID)
	return x.reply(d)
}

func (x *exchange) partNumber() (int, error) {
	n, ok := parseCount(x.param("partNumber"))
	if !ok || n < 1 || n > catalog.MaxParts {
		return 0, catalog.ErrPartNumber
	}
	return int(n), nil
}

func uploadPart(x *exchange) error {
	number, err := x.partNumber()
	if err != nil {
		return err
	}
	part, err := x.bucket.PutPart(x.ctx, x.address.key, x.param("uploadId"), number, func(u catalog.Upload) (catalog.Body, error) {
		algorithm, err := checksum.ParseAlgorithm(u.Checksum.Algorithm)
		if err != nil {
			return nil, err
		}
		return x.openPayload(algorithm)
	})
	if err != nil {
		return err
	}
	x.set("ETag", quote(part.ETag))
	x.setChecksum(ofPart(part.Checksum.Algorithm, part.Checksum.Value))
	return x.done(http.StatusOK)
}

func abortUpload(x *exchange) error {
	if err := x.bucket.Abort(x.ctx, x.address.key, x.param("uploadId")); err != nil {
		return err
	}
	return x.done(http.StatusNoContent)
}

func partsPage(marker, maxParts string) (after, limit int, err error) {
	if after, err = pageSize("part-number-marker", cmp.Or(marker, "0"), catalog.MaxParts); err != nil {
		return 0, 0, err
	}
	limit, err = pageSize("max-parts", maxParts, catalog.MaxListPage)
	return after, limit, err
}

func listParts(x *exchange) error {
	after, limit, err := partsPage(x.param("part-number-marker"), x.param("max-parts"))
	if err != nil {
		return err
	}
	urlEncoded, err := x.urlEncoded()
	if err != nil {
		return err
	}
	page, err := x.bucket.ListParts(x.ctx, x.address.key, x.param("uploadId"), after, limit)
	if err != nil {
		return err
	}
	d := newDocument("ListPartsResult")
	d.text("Bucket", x.address.bucket)
	if urlEncoded {
		d.key("Key", x.address.key, true)
		d.text("EncodingType", "url")
	} else {
		d.text("Key", x.address.key) // The client knows it, and needs the parts whatever it holds.
	}
	x.describeUpload(d, page.Upload)
	d.number("PartNumberMarker", int64(after))
	if n := len(page.Parts); n > 0 {
		after = page.Parts[n-1].Number
	}
	d.number("NextPartNumberMarker", int64(after))
	d.number("MaxParts", int64(limit))
	d.flag("IsTruncated", page.Truncated)
	d.expect(len(page.Parts))
	for _, p := range page.Parts {
		d.open("Part")
		d.number("PartNumber", int64(p.Number))
		d.time("LastModified", p.Modified)
		d.text("ETag", quote(p.ETag))
		d.number("Size", p.Size)
		d.checksum(ofPart(p.Checksum.Algorithm, p.Checksum.Value))
		d.close("Part")
	}
	return x.reply(d)
}

func (x *exchange) describeUpload(d *document, u catalog.Upload) {
	d.text("UploadId", u.ID)
	d.person("Initiator", u.Initiator)
	d.person("Owner", x.access.Owner)
	d.text("StorageClass", storageClass)
	d.optional("ChecksumAlgorithm", u.Checksum.Algorithm)
	d.optional("ChecksumType", u.Checksum.Type)
}
