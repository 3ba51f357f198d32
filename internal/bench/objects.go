package bench

import (
	"crypto/rand"
	"strconv"
	"strings"
)

// Objects are windows into one random pattern, so each is incompressible and
// unlike its neighbours, and yet costs nothing to make or to keep for checking.
const (
	windows    = 16381 // Prime, so that no stride of object numbers keeps meeting one window.
	windowStep = 64
)

// objectSet gives the name and content of each object of a run.
type objectSet struct {
	prefix  string
	size    int
	pattern []byte
}

func newObjectSet(size int) *objectSet {
	s := &objectSet{
		prefix:  "bench-" + strings.ToLower(rand.Text()[:12]) + "-",
		size:    size,
		pattern: make([]byte, size+windows*windowStep),
	}
	_, _ = rand.Read(s.pattern) // Documented never to fail.
	return s
}

func (s *objectSet) name(i int64) string {
	var b [48]byte
	return string(strconv.AppendInt(append(b[:0], s.prefix...), i, 10))
}

// content must not be changed: all objects share its memory.
func (s *objectSet) content(i int64) []byte {
	off := int(i%windows) * windowStep
	return s.pattern[off : off+s.size : off+s.size]
}
