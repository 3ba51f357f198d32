package s3

import (
	"net/http"
	"strings"
	"time"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
)

// conditions are what a request asks of the object that it reads.
type conditions struct{ match, noneMatch, modifiedSince, unmodifiedSince string }

func readConditions(h http.Header) conditions {
	return conditions{joined(h, "If-Match"), joined(h, "If-None-Match"), joined(h, "If-Modified-Since"), joined(h, "If-Unmodified-Since")}
}

func sourceConditions(h http.Header) conditions {
	const prefix = "X-Amz-Copy-Source-If-"
	return conditions{joined(h, prefix+"Match"), joined(h, prefix+"None-Match"), joined(h, prefix+"Modified-Since"), joined(h, prefix+"Unmodified-Since")}
}

// joined gives all values of a header, as a signature sees them. The name is in canonical form.
func joined(h http.Header, name string) string { return strings.Join(h[name], ",") }

type verdict uint8

const (
	holds verdict = iota
	fails
	unchanged // A GET answers 304, and a copy fails.
)

// judge follows RFC 9110, section 13.2.2: an ETag overrules the date of the same sense, and a malformed date is no condition.
func (c conditions) judge(etag string, modified time.Time) verdict {
	modified = modified.Truncate(time.Second)
	if c.match != "" {
		if !listsETag(c.match, etag, false) {
			return fails
		}
	} else if since, ok := parseDate(c.unmodifiedSince); ok && modified.After(since) {
		return fails
	}
	if c.noneMatch != "" {
		if listsETag(c.noneMatch, etag, true) {
			return unchanged
		}
	} else if since, ok := parseDate(c.modifiedSince); ok && !modified.After(since) {
		return unchanged
	}
	return holds
}

// writeCondition is nil for a write that has none. Routing has made sure that any If-None-Match is a star.
func writeCondition(h http.Header) catalog.Condition {
	_, mustMatch := h["If-Match"]
	_, mustBeNew := h["If-None-Match"]
	switch {
	case mustBeNew && mustMatch:
		return func(*catalog.Summary) error { return conditionFailed("If-Match with If-None-Match") }
	case mustMatch:
		return hasETag(joined(h, "If-Match"))
	case mustBeNew:
		return func(current *catalog.Summary) error {
			if current != nil {
				return conditionFailed("If-None-Match")
			}
			return nil
		}
	}
	return nil
}

func hasETag(list string) catalog.Condition {
	return func(current *catalog.Summary) error {
		switch {
		case current == nil:
			return catalog.ErrNoObject
		case !listsETag(list, current.ETag, false):
			return conditionFailed("If-Match")
		}
		return nil
	}
}

func conditionFailed(which string) error {
	return preconditionFailed.with("The object does not meet the condition: %s.", which)
}

// rangeApplies judges If-Range, without which a resumed download could join the halves of two objects.
func rangeApplies(ifRange, etag string, modified time.Time) bool {
	if date, ok := parseDate(ifRange); ok {
		return date.Equal(modified.Truncate(time.Second))
	}
	return ifRange == "" || unquote(ifRange) == etag
}

func parseDate(value string) (time.Time, bool) {
	if value == "" {
		return time.Time{}, false
	}
	t, err := http.ParseTime(value)
	return t, err == nil
}

// listsETag reports whether a list of ETags, with or without quotes, has the given bare one or a star.
func listsETag(list, etag string, weakToo bool) bool {
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		if weakToo {
			item = strings.TrimPrefix(item, "W/")
		}
		// minio-go quotes the star.
		if item = unquote(item); item == "*" || item == etag {
			return true
		}
	}
	return false
}

func quote(etag string) string   { return `"` + etag + `"` }
func unquote(etag string) string { return strings.Trim(strings.TrimSpace(etag), `"`) }
