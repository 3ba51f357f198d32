package s3

import (
	"encoding/base64"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
)

// listing is what the three listings of a bucket have in common.
type listing struct {
	catalog.ListQuery
	urlEncoded bool
}

func (x *exchange) readListing(limitParam, afterParam string) (l listing, err error) {
	l.Prefix, l.Delimiter, l.After = x.param("prefix"), x.param("delimiter"), x.param(afterParam)
	if l.urlEncoded, err = x.urlEncoded(); err != nil {
		return l, err
	}
	l.Limit, err = pageSize(limitParam, x.param(limitParam), catalog.MaxListPage)
	return l, err
}

func (x *exchange) urlEncoded() (bool, error) {
	encoding := x.param("encoding-type")
	if encoding != "" && encoding != "url" {
		return false, invalidArgument.with("The only encoding-type is url.")
	}
	return encoding == "url", nil
}

func (l listing) describe(d *document, limitElement string, truncated bool) {
	d.key("Prefix", l.Prefix, l.urlEncoded)
	if l.Delimiter != "" {
		d.key("Delimiter", l.Delimiter, l.urlEncoded)
	}
	if l.urlEncoded {
		d.text("EncodingType", "url")
	}
	d.number(limitElement, int64(l.Limit))
	d.flag("IsTruncated", truncated)
}

func (l listing) addPrefixes(d *document, prefixes []string) {
	for _, prefix := range prefixes {
		d.open("CommonPrefixes")
		d.key("Prefix", prefix, l.urlEncoded)
		d.close("CommonPrefixes")
	}
}

// addPage leaves the owner out if that is empty.
func (l listing) addPage(d *document, page catalog.Listing, owner string) {
	d.expect(len(page.Objects))
	for _, o := range page.Objects {
		d.open("Contents")
		d.key("Key", o.Key, l.urlEncoded)
		d.time("LastModified", o.Modified)
		d.text("ETag", quote(o.ETag))
		d.optional("ChecksumAlgorithm", o.Checksum.Algorithm)
		d.optional("ChecksumType", o.Checksum.Type)
		d.number("Size", o.Size)
		if owner != "" {
			d.person("Owner", owner)
		}
		d.text("StorageClass", storageClass)
		d.close("Contents")
	}
	l.addPrefixes(d, page.Prefixes)
}

func listObjects(x *exchange) error {
	l, err := x.readListing("max-keys", "marker")
	if err != nil {
		return err
	}
	page, err := x.bucket.List(x.ctx, l.ListQuery)
	if err != nil {
		return err
	}
	d := newDocument("ListBucketResult")
	d.text("Name", x.address.bucket)
	d.key("Marker", l.After, l.urlEncoded)
	if page.Truncated {
		d.key("NextMarker", page.Last, l.urlEncoded)
	}
	l.describe(d, "MaxKeys", page.Truncated)
	l.addPage(d, page, x.access.Owner)
	return x.reply(d)
}

func listObjectsV2(x *exchange) error {
	if x.param("list-type") != "2" {
		return invalidArgument.with("The only list-type is 2.")
	}
	l, err := x.readListing("max-keys", "start-after")
	if err != nil {
		return err
	}
	token := x.param("continuation-token")
	if token != "" {
		if l.After, err = parseToken(token); err != nil {
			return err
		}
	}
	page, err := x.bucket.List(x.ctx, l.ListQuery)
	if err != nil {
		return err
	}
	d := newDocument("ListBucketResult")
	d.text("Name", x.address.bucket)
	if after := x.param("start-after"); after != "" {
		d.key("StartAfter", after, l.urlEncoded)
	}
	if x.signed.Query.Has("continuation-token") {
		d.text("ContinuationToken", token)
	}
	if page.Truncated {
		d.text("NextContinuationToken", makeToken(page.Last))
	}
	d.number("KeyCount", int64(len(page.Objects)+len(page.Prefixes)))
	l.describe(d, "MaxKeys", page.Truncated)
	var owner string
	if x.param("fetch-owner") == "true" {
		owner = x.access.Owner
	}
	l.addPage(d, page, owner)
	return x.reply(d)
}

func listUploads(x *exchange) error {
	l, err := x.readListing("max-uploads", "key-marker")
	if err != nil {
		return err
	}
	page, err := x.bucket.ListUploads(x.ctx, l.ListQuery, x.param("upload-id-marker"))
	if err != nil {
		return err
	}
	d := newDocument("ListMultipartUploadsResult")
	d.text("Bucket", x.address.bucket)
	d.key("KeyMarker", l.After, l.urlEncoded)
	d.text("UploadIdMarker", x.param("upload-id-marker"))
	d.key("NextKeyMarker", page.Last, l.urlEncoded)
	d.text("NextUploadIdMarker", page.LastID)
	l.describe(d, "MaxUploads", page.Truncated)
	d.expect(len(page.Uploads))
	for _, u := range page.Uploads {
		d.open("Upload")
		d.key("Key", u.Key, l.urlEncoded)
		x.describeUpload(d, u)
		d.time("Initiated", u.Started)
		d.close("Upload")
	}
	l.addPrefixes(d, page.Prefixes)
	return x.reply(d)
}

// A token is the last name of a page, so any gateway can continue any listing.
func makeToken(last string) string { return base64.RawURLEncoding.EncodeToString([]byte(last)) }

func parseToken(token string) (string, error) {
	last, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil {
		return "", invalidArgument.with("The continuation token is not one that a listing gave.")
	}
	return string(last), nil
}
