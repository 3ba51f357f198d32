package s3

import (
	"encoding/xml"
	"net/http"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/internal/s3/sigv4"
)

// S3's limits. The lengths are in characters.
const maxTags, maxTagKey, maxTagValue = 10, 128, 256

func parseTagHeader(value string) (tags []catalog.Field, err error) {
	for pair := range strings.SplitSeq(value, "&") {
		if pair == "" {
			continue
		}
		var tag catalog.Field
		name, value, _ := strings.Cut(pair, "=")
		if tag.Name, err = url.QueryUnescape(name); err == nil {
			tag.Value, err = url.QueryUnescape(value)
		}
		if err != nil {
			return nil, invalidArgument.with("x-amz-tagging must be encoded as a URL's query is.")
		}
		tags = append(tags, tag)
	}
	return tags, checkTags(tags)
}

// checkTags also sorts them.
func checkTags(tags []catalog.Field) error {
	if len(tags) > maxTags {
		return invalidTag.with("An object has at most %d tags.", maxTags)
	}
	sortFields(tags)
	for i, tag := range tags {
		switch {
		case tag.Name == "" || !isTagText(tag.Name, maxTagKey):
			return invalidTag.with("A tag's key has 1 to %d characters, and no control characters.", maxTagKey)
		case !isTagText(tag.Value, maxTagValue):
			return invalidTag.with("A tag's value has at most %d characters, and no control characters.", maxTagValue)
		case i > 0 && tags[i-1].Name == tag.Name:
			return invalidTag.with("Two tags have the key %q.", tag.Name)
		}
	}
	return nil
}

// isTagText keeps to what XML can give back.
func isTagText(s string, limit int) bool {
	return utf8.ValidString(s) && utf8.RuneCountInString(s) <= limit &&
		!strings.ContainsFunc(s, func(c rune) bool { return unicode.IsControl(c) || c == 0xFFFE || c == 0xFFFF })
}

type tagDocument struct {
	XMLName xml.Name `xml:"Tagging"`
	TagSet  struct {
		Tag    []struct{ Key, Value string }
		Others others `xml:",any"`
	}
	Others others `xml:",any"`
}

func (d tagDocument) unknown() others { return append(d.Others, d.TagSet.Others...) }

func getObjectTagging(x *exchange) error {
	o, err := x.bucket.Get(x.ctx, x.address.key)
	if err != nil {
		return err
	}
	d := newDocument("Tagging")
	d.open("TagSet")
	for _, tag := range o.Attrs.Tags {
		d.open("Tag")
		d.text("Key", tag.Name)
		d.text("Value", tag.Value)
		d.close("Tag")
	}
	d.close("TagSet")
	return x.reply(d)
}

func putObjectTagging(x *exchange) error {
	doc, err := readDocument[tagDocument](x, smallDocument, sigv4.BodyOptions{})
	if err != nil {
		return err
	}
	var tags []catalog.Field
	for _, tag := range doc.TagSet.Tag {
		tags = append(tags, catalog.Field{Name: tag.Key, Value: tag.Value})
	}
	if err := checkTags(tags); err != nil {
		return err
	}
	return x.setTags(tags, http.StatusOK)
}

func deleteObjectTagging(x *exchange) error { return x.setTags(nil, http.StatusNoContent) }

func (x *exchange) setTags(tags []catalog.Field, status int) error {
	_, err := x.bucket.Update(x.ctx, x.address.key, func(_ *catalog.Summary, attrs *catalog.Attrs) error {
		attrs.Tags = tags
		return nil
	})
	if err != nil {
		return err
	}
	return x.done(status)
}
