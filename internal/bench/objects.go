package bench

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"math"
	mathrand "math/rand/v2"
	"regexp"
	"strconv"
	"strings"
)

// Namespace holds every object that a benchmark writes, apart from the pool's own. In a bucket it is a folder.
const Namespace = "shoal-bench"

// RunID starts the name of each object of one run: RUN.GENERATOR.NUMBER.
type RunID string

const runPattern = `[a-z2-7]{12}`

var (
	runName    = regexp.MustCompile(`^` + runPattern + `$`)
	objectName = regexp.MustCompile(`^(` + runPattern + `)\.\d+\.(?:` + partMark + `)?\d+$`)
)

// NewRunID picks an id that no other run has.
func NewRunID() RunID { return RunID(strings.ToLower(rand.Text()[:12])) }

// NamedRunID is the id of all runs that share a name and sizes, and so their objects.
func NamedRunID(name string, sizes Sizes) RunID {
	hash := sha256.Sum256([]byte(sizes.String() + " " + name))
	return RunID(strings.ToLower(base32.StdEncoding.EncodeToString(hash[:])[:12]))
}

func (r RunID) prefix(generator int) string { return string(r) + "." + strconv.Itoa(generator) + "." }

// Objects are windows into one random pattern, so each is incompressible and
// unlike its neighbours, and yet costs nothing to make or to keep for checking.
const (
	windows       = 16381 // Prime, so that no stride of object numbers keeps meeting one window.
	windowStep    = 64
	versionStride = 7919
)

// objectSet gives the name and content of each object of a generator.
type objectSet struct {
	prefix  string
	sizes   Sizes
	spread  float64 // The logarithm of the ratio of the sizes.
	pattern []byte
}

func newObjectSet(prefix string, sizes Sizes) *objectSet { return newPartSet(prefix, sizes, sizes.Max) }

// newPartSet is for objects of which no more than a part is wanted at a time.
func newPartSet(prefix string, sizes Sizes, part int64) *objectSet {
	s := &objectSet{
		prefix:  prefix,
		sizes:   sizes,
		spread:  math.Log(float64(sizes.Max+1) / float64(sizes.Min)),
		pattern: make([]byte, part+windows*windowStep),
	}
	// It depends on the prefix alone, so that a later run can check these objects. The read cannot fail.
	_, _ = mathrand.NewChaCha8(sha256.Sum256([]byte(prefix))).Read(s.pattern)
	return s
}

func (s *objectSet) name(i int64) string {
	var b [48]byte
	return string(strconv.AppendInt(append(b[:0], s.prefix...), i, 10))
}

// size makes each doubling within the range equally likely, so that small objects are not lost among large ones.
func (s *objectSet) size(i int64, version uint64) int64 {
	if s.sizes.Min == s.sizes.Max {
		return s.sizes.Min
	}
	// Multiples of the golden ratio cover the unit interval evenly, however few are taken.
	const golden = 0x9e3779b97f4a7c15
	share := float64((uint64(i)+version*versionStride)*golden>>11) / (1 << 53)
	return min(s.sizes.Max, int64(float64(s.sizes.Min)*math.Exp(share*s.spread)))
}

// content must not be changed: all objects share its memory.
func (s *objectSet) content(i int64, version uint64) []byte {
	return s.window(uint64(i)+version*versionStride, s.size(i, version))
}

func (s *objectSet) window(n uint64, size int64) []byte {
	off := int64(n%windows) * windowStep
	return s.pattern[off : off+size : off+size]
}
