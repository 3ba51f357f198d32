package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf16"
	"unicode/utf8"
)

// harmless reports whether a terminal shows r and does nothing else. The two
// joiners are part of ordinary Persian and Indic words, and of emoji.
func harmless(r rune) bool { return strconv.IsGraphic(r) || r == '\u200c' || r == '\u200d' }

func isPlain(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !harmless(r) })
}

// display gives a user's text as one harmless line: as it is, or else quoted in
// Go's syntax. A result that starts with a quote is always the quoted form.
func display(s string) string {
	if s == "" || s[0] == '"' || !isPlain(s) {
		return strconv.QuoteToGraphic(s)
	}
	return s
}

// escape makes text harmless in place, keeping its lines and tabs.
func escape(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		_, n := utf8.DecodeRuneInString(s)
		if c := s[:n]; c == "\n" || c == "\t" || isPlain(c) {
			b.WriteString(c)
		} else {
			b.WriteString(strings.Trim(strconv.Quote(c), `"`))
		}
		s = s[n:]
	}
	return b.String()
}

// exact returns the bytes of s if a JSON string cannot carry them, and else nil.
// It fills the "_base64" twin of a field.
func exact(s string) []byte {
	if utf8.ValidString(s) {
		return nil
	}
	return []byte(s)
}

// marshal encodes v, and escapes the characters that JSON allows bare but that
// terminals act on.
func marshal[T any](v T, indent string) ([]byte, error) {
	var raw bytes.Buffer
	enc := json.NewEncoder(&raw)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", indent)
	if err := enc.Encode(v); err != nil {
		return nil, err
	}
	out := make([]byte, 0, raw.Len())
	for _, r := range strings.TrimSuffix(raw.String(), "\n") {
		if r == '\n' || harmless(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out, nil
}

func writeJSON[T any](w io.Writer, v T) error {
	b, err := marshal(v, "  ")
	if err != nil {
		return err
	}
	_, err = w.Write(append(b, '\n'))
	return err
}

// jsonArray writes an array of any length, an element to a line. An array that
// is not ended is not valid JSON, so a failed listing cannot pass for a short one.
type jsonArray[T any] struct {
	w       io.Writer
	started bool
}

func (a *jsonArray[T]) add(v T) error {
	b, err := marshal(v, "")
	if err != nil {
		return err
	}
	lead := ",\n  "
	if !a.started {
		lead, a.started = "[\n  ", true
	}
	_, err = fmt.Fprintf(a.w, "%s%s", lead, b)
	return err
}

func (a *jsonArray[T]) end() error {
	tail := "\n]\n"
	if !a.started {
		tail = "[]\n"
	}
	_, err := io.WriteString(a.w, tail)
	return err
}

// newTable aligns tab-separated columns when it is flushed.
func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

// count gives "1 object" or "2 objects".
func count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
