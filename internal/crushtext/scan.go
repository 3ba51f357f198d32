package crushtext

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A token is a word or a bracket. Its text is empty at the end of the file.
type token struct {
	text string
	line int
}

// String quotes the token for a message.
func (t token) String() string {
	const shown = 80
	switch {
	case t.text == "":
		return "the end of the file"
	case len(t.text) > shown:
		return fmt.Sprintf("%.*q...", shown, t.text)
	}
	return fmt.Sprintf("%q", t.text)
}

// A scanner is one token ahead of its reader. A copy of it looks further.
type scanner struct {
	next    token
	comment string // What ends the line of the last token, if nothing comes between.
	rest    string // After next.
}

func newScanner(text string) scanner {
	s := scanner{next: token{line: 1}, rest: text}
	s.take()
	return s
}

func (s *scanner) take() token {
	taken := s.next
	line := taken.line
	s.comment = ""
	for s.rest != "" {
		r, n := utf8.DecodeRuneInString(s.rest)
		if r == '#' {
			if n = strings.IndexAny(s.rest, "\r\n"); n < 0 {
				n = len(s.rest)
			}
			if line == taken.line {
				s.comment = s.rest[1:n]
			}
		} else if !isBlank(r) {
			break
		}
		s.rest = s.rest[n:]
		// A CR ends a line only on its own. Converting twice leaves CR CR LF.
		if r == '\n' || r == '\r' && !strings.HasPrefix(s.rest, "\n") && !strings.HasPrefix(s.rest, "\r\n") {
			line++
		}
	}
	n := strings.IndexFunc(s.rest, func(r rune) bool { return isBlank(r) || r == '#' || isBracket(r) })
	if n < 0 {
		n = len(s.rest)
	}
	if s.rest != "" {
		n = max(n, 1)
	}
	s.next, s.rest = token{s.rest[:n], line}, s.rest[n:]
	return taken
}

// isBlank includes what pasting and joining files leave unseen: the byte order
// mark, the zero-width space and DOS's end of file.
func isBlank(r rune) bool {
	return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' || r == '\x1a'
}

func isBracket(r rune) bool { return r == '{' || r == '}' || r == '[' || r == ']' }

func isNameRune(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' || r == '_' || r == '.'
}
