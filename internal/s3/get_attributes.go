package s3

import (
	"net/http"
	"strings"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
)

func getObjectAttributes(x *exchange) error {
	wanted := map[string]bool{}
	for name := range strings.SplitSeq(x.header("X-Amz-Object-Attributes"), ",") {
		switch name = strings.TrimSpace(name); name {
		case "ETag", "Checksum", "ObjectParts", "StorageClass", "ObjectSize":
			wanted[name] = true
		default:
			return invalidArgument.with("x-amz-object-attributes lists one or more of ETag, Checksum, ObjectParts, StorageClass and ObjectSize.")
		}
	}
	o, err := x.bucket.Get(x.ctx, x.address.key)
	if err != nil {
		return err
	}
	switch readConditions(x.in.Header).judge(o.ETag, o.Modified) {
	case fails:
		return conditionFailed("If-Match or If-Unmodified-Since")
	case unchanged:
		return x.done(http.StatusNotModified)
	}
	d := newDocument("GetObjectAttributesResponse")
	if wanted["ETag"] {
		d.text("ETag", o.ETag)
	}
	if c := o.Checksum; wanted["Checksum"] && c.Value != "" {
		c.Value, _, _ = strings.Cut(c.Value, "-") // Here S3 gives no count of parts.
		d.open("Checksum")
		d.checksum(c)
		d.close("Checksum")
	}
	if wanted["ObjectParts"] && o.Multipart() {
		if err := x.describeParts(d, o); err != nil {
			return err
		}
	}
	if wanted["StorageClass"] {
		d.text("StorageClass", storageClass)
	}
	if wanted["ObjectSize"] {
		d.number("ObjectSize", o.Size)
	}
	x.set("Last-Modified", o.Modified.UTC().Format(http.TimeFormat))
	return x.reply(d)
}

func (x *exchange) describeParts(d *document, o *catalog.Object) error {
	after, limit, err := partsPage(x.header("X-Amz-Part-Number-Marker"), x.header("X-Amz-Max-Parts"))
	if err != nil {
		return err
	}
	parts, total, err := o.Parts(x.ctx, after, limit)
	if err != nil {
		return err
	}
	end := min(after+limit, total)
	d.open("ObjectParts")
	d.number("PartsCount", int64(total))
	d.number("PartNumberMarker", int64(after))
	d.number("NextPartNumberMarker", int64(end))
	d.number("MaxParts", int64(limit))
	d.flag("IsTruncated", limit > 0 && end < total)
	for i, p := range parts {
		d.open("Part")
		d.number("PartNumber", int64(after+i+1))
		d.number("Size", p.Size)
		d.checksum(ofPart(o.Checksum.Algorithm, p.Checksum))
		d.close("Part")
	}
	d.close("ObjectParts")
	return nil
}
