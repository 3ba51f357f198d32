package s3

import (
	"fmt"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"
)

const (
	xmlDeclaration = `<?xml version="1.0" encoding="UTF-8"?>` + "\n"
	xmlNamespace   = "http://s3.amazonaws.com/doc/2006-03-01/"
)

// document builds a response. It stands in for encoding/xml, which replaces the characters
// that XML cannot hold, so that a listing would name another key than the one stored.
type document struct {
	buf  []byte
	root string
}

func newDocument(root string) *document {
	d := &document{buf: make([]byte, 0, 512), root: root}
	d.raw(xmlDeclaration, "<", root)
	// Clients do not recognise an error that has a namespace.
	if root != "Error" {
		d.raw(` xmlns="`, xmlNamespace, `"`)
	}
	d.raw(">")
	return d
}

// finish closes the root and returns the bytes.
func (d *document) finish() []byte {
	d.close(d.root)
	return d.buf
}

// expect makes room for the entries of a listing.
func (d *document) expect(entries int) { d.buf = slices.Grow(d.buf, entries*384) }

func (d *document) raw(markup ...string) {
	for _, s := range markup {
		d.buf = append(d.buf, s...)
	}
}

func (d *document) open(name string)  { d.raw("<", name, ">") }
func (d *document) close(name string) { d.raw("</", name, ">") }

// text adds an element that always parses: U+FFFD stands for what XML cannot hold.
func (d *document) text(name, value string) {
	d.open(name)
	d.escape(value, false)
	d.close(name)
}

// optional is text, unless the value is empty.
func (d *document) optional(name, value string) {
	if value != "" {
		d.text(name, value)
	}
}

// key adds an element that a client will use as a key. Unless it is URL-encoded, a character that XML 1.0
// cannot hold becomes a character reference, as in S3: a parser then gets the true key, or fails.
func (d *document) key(name, value string, urlEncoded bool) {
	d.open(name)
	if urlEncoded {
		d.buf = appendURLEncoded(d.buf, value)
	} else {
		d.escape(value, true)
	}
	d.close(name)
}

func (d *document) number(name string, n int64) {
	d.open(name)
	d.buf = strconv.AppendInt(d.buf, n, 10)
	d.close(name)
}

func (d *document) flag(name string, b bool) { d.text(name, strconv.FormatBool(b)) }

// time gives whole seconds, so that a listing agrees with Last-Modified.
func (d *document) time(name string, t time.Time) {
	d.open(name)
	d.buf = t.UTC().Truncate(time.Second).AppendFormat(d.buf, "2006-01-02T15:04:05.000Z")
	d.close(name)
}

// person adds an owner or an initiator.
func (d *document) person(name, accessKeyID string) {
	d.open(name)
	d.text("ID", accessKeyID)
	d.text("DisplayName", accessKeyID)
	d.close(name)
}

func (d *document) escape(s string, exact bool) {
	for _, c := range s {
		legal := c >= ' ' && c != 0xFFFE && c != 0xFFFF
		switch {
		case c == '&':
			d.raw("&amp;")
		case c == '<':
			d.raw("&lt;")
		case c == '>':
			d.raw("&gt;")
		case c == '"':
			d.raw("&quot;")
		case legal:
			d.buf = utf8.AppendRune(d.buf, c)
		case exact || c == '\t' || c == '\n' || c == '\r':
			d.buf = fmt.Appendf(d.buf, "&#x%X;", c)
		default:
			d.buf = utf8.AppendRune(d.buf, utf8.RuneError)
		}
	}
}

// appendURLEncoded escapes both space and plus, so it does not matter whether the client decodes a path or a form.
func appendURLEncoded(buf []byte, s string) []byte {
	const digits = "0123456789ABCDEF"
	for i := range len(s) {
		switch c := s[i]; {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9', c == '-', c == '_', c == '.', c == '~', c == '/':
			buf = append(buf, c)
		default:
			buf = append(buf, '%', digits[c>>4], digits[c&15])
		}
	}
	return buf
}
