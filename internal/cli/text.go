package cli

import (
	"fmt"
	"io"
	"path/filepath"
	"regexp"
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

var shellSafe = regexp.MustCompile(`^[A-Za-z0-9_@+:,./-]+$`)

// posixWord quotes s for any shell to evaluate. Control characters stay as they are.
func posixWord(s string) string {
	if shellSafe.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// shellWord quotes s so that it can be pasted into a shell, and is harmless on a terminal.
// For control characters that takes $'...', which dash does not know.
func shellWord(s string) string {
	if isPlain(s) {
		return posixWord(s)
	}
	word := "$'"
	for _, c := range []byte(s) {
		if shellSafe.Match([]byte{c}) {
			word += string(c)
		} else {
			word += fmt.Sprintf(`\%03o`, c)
		}
	}
	return word + "'"
}

// pathWord also keeps a path from passing for a flag, or for one of qemu's protocols.
func pathWord(path string) string {
	if !filepath.IsAbs(path) && !strings.HasPrefix(path, "./") && (strings.HasPrefix(path, "-") || strings.Contains(path, ":")) {
		path = "./" + path
	}
	return shellWord(path)
}

func yesNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}
