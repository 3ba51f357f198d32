package s3

import (
	"slices"
	"strings"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
)

const (
	metaHeaders = "X-Amz-Meta-"
	maxMetadata = 2 << 10 // Of names, without that prefix, and values.

	defaultContentType = "binary/octet-stream"
)

// contentHeaders are kept with an object. A read can override each by a parameter.
var contentHeaders = []struct{ name, override string }{
	{"Cache-Control", "response-cache-control"},
	{"Content-Disposition", "response-content-disposition"},
	{"Content-Encoding", "response-content-encoding"},
	{"Content-Language", "response-content-language"},
	{"Content-Type", "response-content-type"},
	{"Expires", "response-expires"},
}

// readAttrs takes a new object's headers and tags from the request. Headers have the names under
// which they are sent back: those of user metadata are in lower case, as boto3 hands them on unchanged.
func (x *exchange) readAttrs() (attrs catalog.Attrs, err error) {
	var size int
	for name := range x.in.Header {
		if rest, ok := strings.CutPrefix(name, metaHeaders); ok {
			value := x.header(name)
			size += len(rest) + len(value)
			attrs.Headers = append(attrs.Headers, catalog.Field{Name: strings.ToLower(name), Value: value})
		}
	}
	if size > maxMetadata {
		return attrs, metadataTooLarge.with("User metadata has at most %d bytes, and this has %d.", maxMetadata, size)
	}
	sortFields(attrs.Headers)
	for _, h := range contentHeaders {
		value := x.header(h.name)
		if h.name == "Content-Encoding" && value != "" {
			value = x.signed.ContentEncoding()
		}
		if value != "" {
			attrs.Headers = append(attrs.Headers, catalog.Field{Name: h.name, Value: value})
		}
	}
	attrs.Tags, err = parseTagHeader(x.header("X-Amz-Tagging"))
	return attrs, err
}

func sortFields(fields []catalog.Field) {
	slices.SortFunc(fields, func(a, b catalog.Field) int { return strings.Compare(a.Name, b.Name) })
}
