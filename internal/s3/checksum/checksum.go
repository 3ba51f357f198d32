// Package checksum holds the checksums that S3 clients send beside MD5: their names, their
// encoding, and how the checksum of a multipart object follows from those of its parts.
package checksum

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"net/http"
	"strconv"
	"strings"

	"github.com/minio/crc64nvme"
)

// Algorithm names a checksum. The numbers may be stored, so they never change.
type Algorithm uint8

// The algorithms.
const (
	None Algorithm = iota
	CRC32
	CRC32C
	CRC64NVME
	SHA1
	SHA256
)

// ErrUnsupported marks the name of an algorithm that this package lacks.
var ErrUnsupported = errors.New("the checksum algorithms are CRC32, CRC32C, CRC64NVME, SHA1 and SHA256")

const headerPrefix = "X-Amz-Checksum-"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

var algorithms = [...]struct {
	name, header string
	size         int
	new          func() hash.Hash
}{
	CRC32:     {"CRC32", headerPrefix + "Crc32", 4, func() hash.Hash { return crc32.NewIEEE() }},
	CRC32C:    {"CRC32C", headerPrefix + "Crc32c", 4, func() hash.Hash { return crc32.New(castagnoli) }},
	CRC64NVME: {"CRC64NVME", headerPrefix + "Crc64nvme", 8, func() hash.Hash { return crc64nvme.New() }},
	SHA1:      {"SHA1", headerPrefix + "Sha1", sha1.Size, sha1.New},
	SHA256:    {"SHA256", headerPrefix + "Sha256", sha256.Size, sha256.New},
}

// ParseAlgorithm reads a name such as "CRC32C", in either case. The empty name is None.
func ParseAlgorithm(name string) (Algorithm, error) {
	for a := range algorithms {
		if strings.EqualFold(name, algorithms[a].name) {
			return Algorithm(a), nil
		}
	}
	return None, fmt.Errorf("%.40q: %w", name, ErrUnsupported)
}

// ForHeader returns the algorithm whose value a header or trailer of this name carries, and None
// if it carries no checksum. An unknown x-amz-checksum-* is ErrUnsupported: a client that sends
// one believes its data checked.
func ForHeader(name string) (Algorithm, error) {
	if len(name) <= len(headerPrefix) || !strings.EqualFold(name[:len(headerPrefix)], headerPrefix) {
		return None, nil
	}
	name = name[len(headerPrefix):]
	if strings.EqualFold(name, "mode") || strings.EqualFold(name, "type") || strings.EqualFold(name, "algorithm") {
		return None, nil
	}
	return ParseAlgorithm(name)
}

// Valid reports whether a is one of the five algorithms.
func (a Algorithm) Valid() bool { return a != None && int(a) < len(algorithms) }

// String is S3's name for a, and empty for None.
func (a Algorithm) String() string {
	if int(a) >= len(algorithms) {
		return "algorithm " + strconv.Itoa(int(a))
	}
	return algorithms[a].name
}

// Header is the name, in net/http's canonical form, of the header that carries a's value.
func (a Algorithm) Header() string { return algorithms[a].header }

// Size is the length of a value in bytes.
func (a Algorithm) Size() int { return algorithms[a].size }

// New returns a hash whose Sum is a value of a, which must be valid.
func (a Algorithm) New() hash.Hash { return algorithms[a].new() }

// Of returns the checksum of data.
func (a Algorithm) Of(data []byte) Sum {
	h := a.New()
	h.Write(data)
	return Sum{Algorithm: a, Value: h.Sum(nil)}
}

// Sum is a checksum. The zero Sum means that there is none.
type Sum struct {
	Algorithm Algorithm
	Value     []byte // Big-endian, for a CRC.
	Parts     int    // Above zero for a composite checksum, which covers the parts' checksums.
}

// Parse reads a value as S3 writes it: base64, followed by "-PARTS" if it is composite.
func Parse(a Algorithm, text string) (Sum, error) {
	if !a.Valid() {
		return Sum{}, ErrUnsupported
	}
	encoded, count, composite := strings.Cut(text, "-")
	value, err := base64.StdEncoding.DecodeString(encoded)
	sum := Sum{Algorithm: a, Value: value}
	if composite && err == nil {
		sum.Parts, err = strconv.Atoi(count)
	}
	// Writing it back finds what the decoders forgive: newlines, spare bits, signs and zeros.
	if err != nil || len(value) != a.Size() || sum.String() != text {
		return Sum{}, fmt.Errorf("%.60q is not a %s checksum in base64", text, a)
	}
	return sum, nil
}

// FromHeader returns the checksum among the headers, or the zero Sum. Two are an error.
func FromHeader(h http.Header) (Sum, error) {
	var sum Sum
	for name, values := range h {
		a, err := ForHeader(name)
		if err != nil {
			return Sum{}, err
		}
		if a == None {
			continue
		}
		if sum.Algorithm != None || len(values) != 1 {
			return Sum{}, errors.New("a request may have only one x-amz-checksum header")
		}
		if sum, err = Parse(a, values[0]); err != nil {
			return Sum{}, err
		}
	}
	return sum, nil
}

// String is the form that Parse reads, and empty for the zero Sum.
func (s Sum) String() string {
	text := base64.StdEncoding.EncodeToString(s.Value)
	if s.Parts > 0 {
		text += "-" + strconv.Itoa(s.Parts)
	}
	return text
}

// Matches reports whether a client's claim describes s. Clients may leave out the count of parts.
func (s Sum) Matches(claim Sum) bool {
	return s.Algorithm == claim.Algorithm && bytes.Equal(s.Value, claim.Value) &&
		(claim.Parts == 0 || claim.Parts == s.Parts)
}
