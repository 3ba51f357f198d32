package s3

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"io"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/internal/s3/sigv4"
)

const (
	smallDocument = 64 << 10 // Every connection may hold one.
	largeDocument = 4 << 20  // A list of parts or keys.

	// documentMemory is shared by all documents above smallDocument. Decoding takes a few times as much.
	documentMemory = 32 << 20

	// maxMarkup bounds the tags of a document, each of which may take far more memory than text.
	maxMarkup = 16 * catalog.MaxParts
)

// readBody returns a body of at most limit bytes that has passed its checks.
func (x *exchange) readBody(limit int64, opts sigv4.BodyOptions) ([]byte, error) {
	size := x.in.ContentLength
	if size < 0 || size > limit {
		size = limit
	}
	if size > smallDocument {
		ctx, cancel := context.WithTimeout(x.ctx, x.g.limits.wait)
		defer cancel()
		if x.g.documents.Acquire(ctx, size) != nil {
			return nil, catalog.ErrBusy
		}
		x.reserved += size
	}
	return x.signed.ReadAll(limit, opts)
}

// readDocument decodes the body of a caller that the bucket admits.
func readDocument[T strict](x *exchange, limit int64, opts sigv4.BodyOptions) (doc T, err error) {
	if err := x.checkBucket(); err != nil {
		return doc, err
	}
	body, err := x.readBody(limit, opts)
	if err != nil {
		return doc, err
	}
	return decodeDocument[T](body)
}

// strict is a document that tells which of its elements it has no field for.
type strict interface{ unknown() others }

// others collects elements under the tag `xml:",any"`.
type others []struct{ XMLName xml.Name }

func decodeDocument[T strict](body []byte) (doc T, err error) {
	if bytes.Count(body, []byte("<"))+bytes.Count(body, []byte("=")) > maxMarkup {
		return doc, malformedXML.with("The document has too many elements.")
	}
	decoder := xml.NewDecoder(bytes.NewReader(body))
	if err := decoder.Decode(&doc); err != nil {
		return doc, malformedXML.with("The body is not the XML that this operation takes: %.200v", err)
	}
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			break
		}
		if _, element := token.(xml.StartElement); element || err != nil {
			return doc, malformedXML.with("The body goes on after the end of the document.")
		}
	}
	if unknown := doc.unknown(); len(unknown) > 0 {
		return doc, notImplemented.with("The element %.64q is not implemented.", unknown[0].XMLName.Local)
	}
	return doc, nil
}
