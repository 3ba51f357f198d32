package s3

import (
	"encoding/xml"
	"net/http"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/internal/s3/sigv4"
)

const maxBucketsPage = 10_000

// listBuckets shows only the caller's own, so that nobody can put a bucket on another's list by sharing it.
func listBuckets(x *exchange) error {
	limit, err := pageSize("max-buckets", x.param("max-buckets"), maxBucketsPage)
	if err != nil {
		return err
	}
	if limit == 0 {
		return invalidArgument.with("max-buckets must be at least 1.")
	}
	last, err := parseToken(x.param("continuation-token"))
	if err != nil {
		return err
	}
	d := newDocument("ListAllMyBucketsResult")
	d.person("Owner", x.caller())
	d.open("Buckets")
	var next string
	region := x.param("bucket-region")
	for b, err := range x.g.catalog.Buckets(x.ctx, x.param("prefix"), last) {
		if err != nil {
			return err
		}
		if b.Access.Owner != x.caller() || region != "" && region != x.g.region {
			continue
		}
		if limit == 0 {
			next = makeToken(last)
			break
		}
		d.open("Bucket")
		d.text("Name", b.Name)
		d.time("CreationDate", b.Created)
		d.text("BucketRegion", x.g.region)
		d.close("Bucket")
		last, limit = b.Name, limit-1
	}
	d.close("Buckets")
	d.optional("ContinuationToken", next)
	d.optional("Prefix", x.param("prefix"))
	return x.reply(d)
}

type bucketConfiguration struct {
	XMLName            xml.Name // Clients differ in what they call it.
	LocationConstraint string
	Others             others `xml:",any"`
}

func (c bucketConfiguration) unknown() others { return c.Others }

func createBucket(x *exchange) error {
	acl, _, err := aclFromHeaders(x.in.Header)
	if err != nil {
		return err
	}
	access, err := x.resolve(acl, catalog.Access{Owner: x.caller()})
	if err != nil {
		return err
	}
	body, err := x.readBody(smallDocument, sigv4.BodyOptions{})
	if err != nil {
		return err
	}
	if len(body) > 0 {
		c, err := decodeDocument[bucketConfiguration](body)
		if err != nil {
			return err
		}
		if c.LocationConstraint != "" && c.LocationConstraint != x.g.region {
			return invalidLocation.with("This gateway's region is %s, and not %.64q.", x.g.region, c.LocationConstraint)
		}
	}
	if err := x.g.catalog.CreateBucket(x.ctx, x.address.bucket, access); err != nil {
		return err
	}
	x.set("Location", "/"+x.address.bucket)
	return x.done(http.StatusOK)
}

func headBucket(x *exchange) error {
	x.set("X-Amz-Bucket-Region", x.g.region)
	if err := x.checkBucket(); err != nil {
		return err
	}
	return x.done(http.StatusOK)
}

func getBucketLocation(x *exchange) error {
	d := newDocument("LocationConstraint")
	if x.g.region != DefaultRegion { // S3 leaves that one empty.
		d.escape(x.g.region, false)
	}
	return x.replyIfAdmitted(d)
}

func deleteBucket(x *exchange) error {
	if err := x.bucket.Remove(x.ctx); err != nil {
		return err
	}
	return x.done(http.StatusNoContent)
}

func (x *exchange) replyIfAdmitted(d *document) error {
	if err := x.checkBucket(); err != nil {
		return err
	}
	return x.reply(d)
}

// emptyConfiguration and noConfiguration are S3's two ways to say that a bucket does not use a feature.
func emptyConfiguration(root string) func(*exchange) error {
	return func(x *exchange) error { return x.replyIfAdmitted(newDocument(root)) }
}

func noConfiguration(name string) func(*exchange) error {
	return func(x *exchange) error {
		if err := x.checkBucket(); err != nil {
			return err
		}
		return code{name, http.StatusNotFound}.with("The bucket has no such configuration.")
	}
}

func getRequestPayment(x *exchange) error {
	d := newDocument("RequestPaymentConfiguration")
	d.text("Payer", "BucketOwner")
	return x.replyIfAdmitted(d)
}
