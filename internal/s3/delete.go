package s3

import (
	"encoding/xml"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/internal/s3/sigv4"
)

const (
	maxDeletes      = 1000
	parallelDeletes = 32
)

func deleteObject(x *exchange) error {
	if err := x.bucket.Delete(x.ctx, x.address.key, writeCondition(x.in.Header)); err != nil {
		return err
	}
	return x.done(http.StatusNoContent)
}

type deleteDocument struct {
	XMLName xml.Name `xml:"Delete"`
	Quiet   bool
	Object  []deletion
	Others  others `xml:",any"`
}

type deletion struct {
	Key       string
	VersionID string `xml:"VersionId"`
	ETag      *string
	Others    others `xml:",any"`
}

func (d deleteDocument) unknown() others {
	for _, o := range d.Object {
		d.Others = append(d.Others, o.Others...)
	}
	return d.Others
}

func deleteObjects(x *exchange) error {
	doc, err := readDocument[deleteDocument](x, largeDocument, sigv4.BodyOptions{})
	if err != nil {
		return err
	}
	if len(doc.Object) == 0 || len(doc.Object) > maxDeletes {
		return malformedXML.with("One request deletes 1 to %d objects.", maxDeletes)
	}
	refusals, err := x.deleteAll(doc.Object)
	if err != nil {
		return err
	}
	d := newDocument("DeleteResult")
	for i, o := range doc.Object {
		element := "Deleted"
		if refusals[i] != nil {
			element = "Error"
		} else if doc.Quiet {
			continue
		}
		d.open(element)
		d.text("Key", o.Key)
		d.optional("VersionId", o.VersionID)
		if e := refusals[i]; e != nil {
			d.text("Code", e.Code)
			d.text("Message", e.Message)
		}
		d.close(element)
	}
	return x.reply(d)
}

// deleteAll gives up once the cluster is unavailable, rather than wait for it a thousand times.
func (x *exchange) deleteAll(objects []deletion) ([]*sigv4.Error, error) {
	bucket := x.g.catalog.Bucket(x.address.bucket, func(a catalog.Access) bool { return x.admits(a, needWrite, expectedOwner) })
	refusals := make([]*sigv4.Error, len(objects))
	group, ctx := errgroup.WithContext(x.ctx)
	group.SetLimit(parallelDeletes)
	for i, o := range objects {
		group.Go(func() error {
			var cond catalog.Condition
			if o.ETag != nil {
				cond = hasETag(*o.ETag)
			}
			err := ctx.Err()
			if err == nil && o.VersionID != "" {
				err = checkVersion(o.VersionID)
			}
			if err == nil {
				err = bucket.Delete(ctx, o.Key, cond)
			}
			if err == nil {
				return nil
			}
			if refusals[i] = explain(err); refusals[i].Status == http.StatusServiceUnavailable {
				return err
			}
			x.report(refusals[i], err)
			return nil
		})
	}
	return refusals, group.Wait()
}
