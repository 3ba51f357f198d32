// Package crushtext reads and writes a topology in the text form of Ceph's
// CRUSH maps, as "crushtool -d" writes it.
package crushtext

import (
	"bytes"
	"fmt"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/shoal-storage/shoal/internal/suggest"
	"github.com/shoal-storage/shoal/placement"
)

// MaxSize is the largest file that Parse takes. Reading one byte more is enough
// to have a larger one refused.
const MaxSize = 64 << 20

// The limits of placement.New, checked here too so that an error has a line.
const (
	maxOSDs    = 100_000
	maxBuckets = 200_000
	maxRules   = 1024
	maxSteps   = 16
	maxName    = 255
)

// maxEntries bounds the memory of a parse. No valid topology needs as many.
const maxEntries = 3_000_000

// Map is what a file holds.
type Map struct {
	Topology *placement.Topology

	// Note is one line on all that was accepted and has no effect, or is empty.
	Note string

	// Keyed holds the OSDs whose placement key the file gave. The others have
	// their id as their key, which need not be the one in a running cluster.
	Keyed map[placement.OSD]bool
}

// Parse reads a file. Errors and the note begin with name and, if there is one,
// the line.
func Parse(name string, data []byte) (*Map, error) {
	return parse(name, data, func(string) bool { return true })
}

// ParseForRule is Parse for a caller that uses only one rule. Another that Ceph
// accepts and placement cannot honour is left out, and named in the note.
func ParseForRule(name string, data []byte, rule string) (*Map, error) {
	return parse(name, data, func(r string) bool { return r == rule })
}

func parse(name string, data []byte, needed func(rule string) bool) (*Map, error) {
	text, bad := decode(data)
	if bad != nil {
		return nil, bad.in(name)
	}
	f, bad := read(text)
	if bad != nil {
		return nil, bad.in(name)
	}
	m, bad := f.resolve(needed)
	if bad != nil {
		return nil, bad.in(name)
	}
	if note := f.notes.String(); note != "" {
		m.Note = name + ": " + note
	}
	return m, nil
}

// compiledMagic begins a binary CRUSH map.
const compiledMagic = "\x00\x00\x01\x00"

const howToGetText = `"ceph osd getcrushmap -o map.bin" and "crushtool -d map.bin -o map.txt" give the text form`

func decode(data []byte) (string, *fault) {
	if len(data) > MaxSize {
		return "", faultf(0, "it is larger than 64 MiB, the limit for a topology file")
	}
	if bytes.HasPrefix(data, []byte(compiledMagic)) {
		return "", faultf(0, `it is a compiled CRUSH map; turn it into text with "crushtool -d FILE -o map.txt"`)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", faultf(0, "it cannot be decoded: %v; save it as UTF-8", err)
	}
	if before, _, found := bytes.Cut(data, []byte{0}); found {
		return "", faultf(1+bytes.Count(before, []byte("\n")),
			"there is a NUL byte, so the file is damaged, binary, or UTF-16 without a byte order mark; save it as UTF-8 text")
	}
	return string(data), nil
}

// A fault is why a file is refused.
type fault struct {
	line int // Zero for the file as a whole.
	text string
}

func faultf(line int, format string, args ...any) *fault {
	return &fault{line, fmt.Sprintf(format, args...)}
}

func (f *fault) in(name string) error {
	if f.line == 0 {
		return fmt.Errorf("%s: %s", name, f.text)
	}
	return fmt.Errorf("%s: line %d: %s", name, f.line, f.text)
}

// hint suggests one of the known names, unless comparing them all would take long.
func hint(name string, known []string) string {
	work := 0
	for _, k := range known {
		work += len(k) * len(name)
	}
	if work > 1<<27 {
		return ""
	}
	return suggest.Hint(name, known)
}

// oneOf gives `a, b or c`.
func oneOf(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
