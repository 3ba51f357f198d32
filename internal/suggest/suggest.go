// Package suggest finds the name that somebody probably meant to type.
package suggest

import (
	"fmt"
	"strings"
)

// Longer names are not typed by hand, and would make the search slow.
const maxLength = 256

// Nearest returns the known name that is closest to name, if one is close
// enough to be a slip. Case does not count. Of equals, the one that begins
// most like name wins, since slips are rare there, and then the first.
func Nearest(name string, known []string) (nearest string, ok bool) {
	typed := []rune(strings.ToLower(name))
	if len(typed) == 0 || len(typed) > maxLength {
		return "", false
	}
	best, bestStart := min((len(typed)+1)/3, 3), -1
	for _, k := range known {
		meant := []rune(strings.ToLower(k))
		if d, start := distance(typed, meant), commonStart(typed, meant); d < best || d == best && start > bestStart {
			nearest, best, bestStart, ok = k, d, start, true
		}
	}
	return nearest, ok
}

func commonStart(a, b []rune) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// Hint gives `; did you mean "x"?` for the end of a message, or nothing.
func Hint(name string, known []string) string {
	if nearest, ok := Nearest(name, known); ok {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}

// distance counts insertions, deletions, replacements and swaps of neighbours.
func distance(a, b []rune) int {
	older, prev, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range prev {
		prev[j] = j
	}
	for i := range a {
		row[0] = i + 1
		for j := range b {
			replace := prev[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, prev[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
		older, prev, row = prev, row, older
	}
	return prev[len(b)]
}
