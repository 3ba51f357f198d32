package crushtext

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A reader takes the words of statements. After its first fault it sees only the
// end of the file, so its callers need no checks of their own to stop.
type reader struct {
	scanner
	last  token
	fault *fault
}

func (r *reader) failf(line int, format string, args ...any) {
	if r.fault == nil {
		r.fault = faultf(line, format, args...)
	}
	r.scanner = scanner{}
}

func (r *reader) take() token {
	r.last = r.scanner.take()
	return r.last
}

// accept takes the next token if it is word.
func (r *reader) accept(word string) bool {
	if r.next.text != word {
		return false
	}
	r.take()
	return true
}

// argument takes a word from the line of the one before. Otherwise a statement
// that lacks a word would swallow the start of the next.
func (r *reader) argument(what string) token {
	if r.next.text == "" || r.next.line != r.last.line || isBracket(rune(r.next.text[0])) {
		r.failf(r.last.line, "%s is missing after %s", what, r.last)
	}
	return r.take()
}

func (r *reader) keyword(options ...string) string {
	t := r.argument(oneOf(options))
	if !slices.Contains(options, t.text) {
		r.unexpected(t, "", options)
	}
	return t.text
}

func (r *reader) unexpected(t token, where string, options []string) {
	if strings.Contains(t.text, "\x1b") {
		r.failf(t.line, "there are a terminal's colour codes; save the map as plain text")
	}
	r.failf(t.line, "expected %s%s, and found %s%s", oneOf(options), where, t, hint(t.text, options))
}

func (r *reader) name(kind string) token {
	t := r.argument("the name of the " + kind)
	r.checkName(kind, t)
	return t
}

// shadowName also takes NAME~CLASS, which is Ceph's name for the part of a
// bucket that has one class.
func (r *reader) shadowName(kind string) (name, class token) {
	name = r.argument("the name of the " + kind)
	var shadow bool
	name.text, class.text, shadow = strings.Cut(name.text, "~")
	r.checkName(kind, name)
	if class.line = name.line; shadow {
		r.checkName("class", class)
	}
	return name, class
}

func (r *reader) checkName(kind string, t token) {
	switch i := strings.IndexFunc(t.text, func(c rune) bool { return !isNameRune(c) }); {
	case t.text == "":
		r.failf(t.line, "the name of the %s is empty", kind)
	case len(t.text) > maxName:
		r.failf(t.line, "the name of %s %s has %d bytes; the limit is %d", kind, t, len(t.text), maxName)
	case i >= 0:
		_, n := utf8.DecodeRuneInString(t.text[i:])
		r.failf(t.line, "the name of %s %s contains %q; use ASCII letters, digits, '-', '_' and '.'", kind, t, t.text[i:i+n])
	}
}

func (r *reader) integer(what string, least, most int64) int64 {
	t := r.argument(what)
	n, err := strconv.ParseInt(t.text, 10, 64)
	if err != nil || n < least || n > most {
		r.failf(t.line, "%s is %s; it must be a whole number from %d to %d", what, t, least, most)
	}
	return n
}

// decimal reads a weight. One that is too large for a float is infinite.
func (r *reader) decimal(t token) float64 {
	v, err := strconv.ParseFloat(t.text, 64)
	switch {
	case strings.Contains(t.text, ","):
		r.failf(t.line, "weight %s has a comma; write it with a decimal point and no separators, like 1.819", t)
	case err != nil && !errors.Is(err, strconv.ErrRange), strings.Trim(t.text, "0123456789.+-eE") != "":
		r.failf(t.line, "weight %s is not a number; write the size in TiB, like 1.819", t)
	}
	return v
}

// open takes the brace that begins a block.
func (r *reader) open() {
	if !r.accept("{") {
		r.failf(r.last.line, `expected "{" after %s, and found %s`, r.last, r.next)
	}
}

// inside reports whether the block that kind and name began has more statements.
func (r *reader) inside(kind string, name token) bool {
	if r.next.text == "" {
		r.failf(name.line, `%s %s has no closing "}" before the end of the file; is the file cut short?`, kind, name)
		return false
	}
	return !r.accept("}")
}

// opensBlock reports whether the statement that has just begun is NAME {.
func (r *reader) opensBlock() bool {
	ahead := r.scanner
	ahead.take()
	return ahead.next.text == "{"
}

// stray refuses a token that begins no statement of a block.
func (r *reader) stray(t token, kind string, name token, options ...string) {
	if r.opensBlock() && !slices.Contains(options, t.text) {
		r.failf(t.line, `%s %s, from line %d, has no closing "}" before %s`, kind, name, name.line, t)
	}
	r.unexpected(t, " in "+kind+" "+name.String(), options)
}
