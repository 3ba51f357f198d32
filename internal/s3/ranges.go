package s3

import (
	"math"
	"strconv"
	"strings"
)

// span is a run of an object's bytes.
type span struct{ offset, length int64 }

func (s span) contentRange(size int64) string {
	return "bytes " + strconv.FormatInt(s.offset, 10) + "-" + strconv.FormatInt(s.offset+s.length-1, 10) + "/" + strconv.FormatInt(size, 10)
}

// parseRange applies a Range header to an object. As in S3, and as HTTP allows, a header that is
// malformed or has several ranges gives the whole object, and partial is false.
func parseRange(value string, size int64) (s span, partial bool, err error) {
	whole := span{0, size}
	spec, ok := strings.CutPrefix(value, "bytes=")
	from, to, dashed := strings.Cut(strings.TrimSpace(spec), "-")
	if !ok || !dashed {
		return whole, false, nil
	}
	first, hasFirst := parseCount(from)
	last, hasLast := parseCount(to)
	switch {
	case from == "" && hasLast:
		first, last = max(0, size-last), size-1
	case hasFirst && to == "":
		last = size - 1
	case hasFirst && hasLast && first <= last:
		last = min(last, size-1)
	default:
		return whole, false, nil
	}
	if first >= size {
		return span{}, false, invalidRange.with("The range lies outside the object, which has %d bytes.", size)
	}
	return span{first, last - first + 1}, true, nil
}

// parseCopyRange reads x-amz-copy-source-range, which must give both ends and lie within the source.
func parseCopyRange(value string, size int64) (span, error) {
	if value == "" {
		return span{0, size}, nil
	}
	spec, ok := strings.CutPrefix(value, "bytes=")
	from, to, _ := strings.Cut(spec, "-")
	first, hasFirst := parseCount(from)
	last, hasLast := parseCount(to)
	switch {
	case !ok || !hasFirst || !hasLast || first > last:
		return span{}, invalidArgument.with("x-amz-copy-source-range must have the form bytes=first-last.")
	case last >= size:
		return span{}, invalidArgument.with("x-amz-copy-source-range goes past the source, which has %d bytes.", size)
	}
	return span{first, last - first + 1}, nil
}

// parseCount reads digits, with no sign. A number too large for an int64 gives the largest.
func parseCount(s string) (int64, bool) {
	if s == "" || strings.Trim(s, "0123456789") != "" {
		return 0, false
	}
	n, err := strconv.ParseInt(s, 10, 64)
	if err != nil {
		return math.MaxInt64, true
	}
	return n, true
}

// pageSize reads a parameter such as max-keys. One that is absent or above limit gives limit.
func pageSize(name, value string, limit int) (int, error) {
	if value == "" {
		return limit, nil
	}
	n, ok := parseCount(value)
	if !ok {
		return 0, invalidArgument.with("%s must be a whole number, and not negative.", name)
	}
	return int(min(n, int64(limit))), nil
}
