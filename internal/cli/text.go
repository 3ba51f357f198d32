package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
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

// newTable aligns tab-separated columns when it is flushed.
func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

// count gives "1 object" or "2 objects".
func count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func localTime(t time.Time) string { return t.Local().Format(time.RFC3339) }
