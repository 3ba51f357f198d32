// Package units reads and writes sizes as people do. Every unit is a power of 1024.
package units

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

const prefixes = "KMGTPE"

var (
	sizePattern = regexp.MustCompile(`^\+?(\d+(?:_\d+)*\.?\d*|\.\d+)[\s\pZ]*(?:([KMGTPE])I?)?(?:B|BYTES?)?$`)
	anyComma    = regexp.MustCompile(`^\d+,\d`)
)

// Parse reads a size such as 4096, 4k, 4KB, 4KiB, 1.5G or "10 GiB". A fraction
// of a unit is rounded down to whole bytes.
func Parse(text string) (int64, error) {
	s := strings.ToUpper(strings.TrimSpace(text))
	m := sizePattern.FindStringSubmatch(s)
	switch {
	case len(s) > 64:
		return 0, fmt.Errorf("size %.20q... is too long", text)
	case strings.HasPrefix(s, "-"):
		return 0, fmt.Errorf("size %q is negative", text)
	case anyComma.MatchString(s):
		return 0, fmt.Errorf("size %q has a comma, which could mean decimals or thousands; write 1.5G or 1500M", text)
	case m == nil:
		return 0, fmt.Errorf("%q is not a size; write a number and perhaps a unit, as in 4096, 4k, 1.5G or 10GiB", text)
	}
	size, _ := new(big.Rat).SetString(strings.ReplaceAll(m[1], "_", "")) // The pattern admits only decimals.
	if m[2] != "" {
		size.Mul(size, big.NewRat(1<<(10*(1+strings.Index(prefixes, m[2]))), 1))
	} else if !size.IsInt() {
		return 0, fmt.Errorf("size %q is not a whole number of bytes; add a unit, as in 1.5G", text)
	}
	n := new(big.Int).Quo(size.Num(), size.Denom())
	switch {
	case !n.IsInt64():
		return 0, fmt.Errorf("size %q is too large: it must be below 8 EiB", text)
	case n.Sign() == 0 && size.Sign() != 0:
		return 0, fmt.Errorf("size %q is less than a byte", text)
	}
	return n.Int64(), nil
}

// Format gives n for a reader, rounded to one decimal: "512 B", "1.5 GiB".
func Format(n int64) string {
	if -1024 < n && n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	v, i := float64(n)/1024, 0
	for ; v >= 1023.95 || v <= -1023.95; i++ {
		v /= 1024
	}
	return fmt.Sprintf("%s %ciB", strings.TrimSuffix(strconv.FormatFloat(v, 'f', 1, 64), ".0"), prefixes[i])
}

// Size is a number of bytes that can stand as a flag or in a conf file.
type Size int64

// String is exact: it uses the largest unit that divides s.
func (s Size) String() string {
	unit := ""
	for i := 0; s != 0 && s%1024 == 0; i++ {
		s, unit = s/1024, prefixes[i:i+1]+"iB"
	}
	return strconv.FormatInt(int64(s), 10) + unit
}

// Set parses text into s.
func (s *Size) Set(text string) error {
	n, err := Parse(text)
	if err == nil {
		*s = Size(n)
	}
	return err
}

// Type names the value in a command's help.
func (*Size) Type() string { return "size" }

// MarshalText is String.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText is Set.
func (s *Size) UnmarshalText(text []byte) error { return s.Set(string(text)) }
