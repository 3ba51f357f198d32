package s3

import (
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
)

// getObject serves HEAD too. It sets no header of the object's until it can no longer answer with an error.
func getObject(x *exchange) error {
	overrides, err := x.readOverrides()
	if err != nil {
		return err
	}
	o, err := x.bucket.Get(x.ctx, x.address.key)
	if err != nil {
		return err
	}
	switch readConditions(x.in.Header).judge(o.ETag, o.Modified) {
	case fails:
		return conditionFailed("If-Match or If-Unmodified-Since")
	case unchanged:
		x.describeObject(o, overrides)
		return x.done(http.StatusNotModified)
	}
	part, err := x.selectBytes(o)
	if err != nil {
		return err
	}
	if x.in.Method == http.MethodHead {
		x.beginObject(o, part, overrides)
		return nil
	}
	data, err := o.Open(x.ctx, part.offset, part.length)
	if err != nil {
		return err
	}
	defer data.Close()
	x.beginObject(o, part, overrides)
	_, err = data.WriteTo(x)
	return err
}

func (x *exchange) readOverrides() (overrides []catalog.Field, err error) {
	for _, h := range contentHeaders {
		switch value := x.param(h.override); {
		case value == "":
		case x.caller() == "": // Or any link could have a public object shown as a page.
			return nil, invalidRequest.with("Only a signed request may have %s.", h.override)
		case !httpguts.ValidHeaderFieldValue(value):
			return nil, invalidArgument.with("%s is not fit for a header.", h.override)
		default:
			overrides = append(overrides, catalog.Field{Name: h.name, Value: value})
		}
	}
	return overrides, nil
}

// selection is the bytes that a read asks for.
type selection struct {
	span
	partial  bool
	checksum catalog.Checksum // Of exactly these bytes, if there is one.
	parts    int              // Of the object, if one of them was asked for.
}

func (x *exchange) selectBytes(o *catalog.Object) (s selection, err error) {
	ranged := x.header("Range")
	if x.signed.Query.Has("partNumber") {
		if ranged != "" {
			return s, invalidRequest.with("A request has a Range or a partNumber, and not both.")
		}
		return x.selectPart(o)
	}
	if !rangeApplies(x.header("If-Range"), o.ETag, o.Modified) {
		ranged = ""
	}
	if s.span, s.partial, err = parseRange(ranged, o.Size); err != nil {
		x.set("Content-Range", "bytes */"+strconv.FormatInt(o.Size, 10))
	}
	if s.length == o.Size {
		s.checksum = o.Checksum
	}
	return s, err
}

func (x *exchange) selectPart(o *catalog.Object) (s selection, err error) {
	number, err := x.partNumber()
	if err != nil {
		return s, err
	}
	parts, total, err := o.Parts(x.ctx, number-1, 1)
	switch {
	case err != nil:
		return s, err
	case number > max(total, 1):
		return s, invalidPartNumber.with("The object's last part is number %d.", max(total, 1))
	case total == 0:
		s = selection{span: span{0, o.Size}, checksum: o.Checksum}
	default:
		p := parts[0]
		s = selection{span: span{p.Offset, p.Size}, checksum: o.Checksum, parts: total}
		s.checksum.Value = p.Checksum
	}
	s.partial = s.length > 0 // Content-Range cannot describe an empty range.
	return s, nil
}

func (x *exchange) describeObject(o *catalog.Object, overrides []catalog.Field) {
	x.set("ETag", quote(o.ETag))
	x.set("Last-Modified", o.Modified.UTC().Format(http.TimeFormat))
	x.set("Accept-Ranges", "bytes")
	x.set("Content-Type", defaultContentType)
	for _, fields := range [...][]catalog.Field{o.Attrs.Headers, overrides} {
		for _, f := range fields {
			x.w.Header()[f.Name] = []string{f.Value} // Metadata may be empty.
		}
	}
	if n := len(o.Attrs.Tags); n > 0 {
		x.set("X-Amz-Tagging-Count", strconv.Itoa(n))
	}
}

func (x *exchange) beginObject(o *catalog.Object, s selection, overrides []catalog.Field) {
	x.describeObject(o, overrides)
	x.set("Content-Length", strconv.FormatInt(s.length, 10))
	if strings.EqualFold(x.header("X-Amz-Checksum-Mode"), "ENABLED") {
		x.setChecksum(s.checksum)
	}
	if s.parts > 0 {
		x.set("X-Amz-Mp-Parts-Count", strconv.Itoa(s.parts))
	}
	status := http.StatusOK
	if s.partial {
		status = http.StatusPartialContent
		x.set("Content-Range", s.contentRange(o.Size))
	}
	x.begin(status)
}
