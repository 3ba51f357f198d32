package codec

import (
	"cmp"
	"errors"
	"math"
	"reflect"
	"strings"
	"sync"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

const (
	maxDepth = 100

	// One byte of input can stand for a large struct, so the items of lists
	// and maps are paid for out of a budget.
	baseBudget    = 4 << 20
	budgetPerByte = 32
)

var (
	errTruncated = errors.New("a length reaches past the end")
	errTrailing  = errors.New("bytes follow the value")
	errDeep      = errors.New("nested too deeply")
	errSparse    = errors.New("too many items for its length")
	errRange     = errors.New("a number is out of range")
	errCode      = errors.New("unsupported type code")
)

// shape is what the check needs to know of the Go type that a value goes into.
type shape struct {
	size      uint64 // Including what pointers lead to.
	min       int64  // The range of an integer.
	max       uint64
	key, elem *shape
	named     map[string]*shape // A struct's fields.
	fields    []*shape          // The same in order, for a struct sent as an array.
}

// unknown is the shape of values that are skipped or go into an interface.
var unknown = &shape{size: 16, min: math.MinInt64, max: math.MaxUint64}

var shapes sync.Map // From reflect.Type to *shape.

func shapeOf(t reflect.Type) *shape {
	s, ok := shapes.Load(t)
	if !ok {
		s, _ = shapes.LoadOrStore(t, buildShape(t, map[reflect.Type]*shape{}))
	}
	return s.(*shape)
}

func buildShape(t reflect.Type, seen map[reflect.Type]*shape) *shape {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if s := seen[t]; s != nil {
		return s
	}
	s := &shape{size: uint64(t.Size()), min: math.MinInt64, max: math.MaxUint64}
	seen[t] = s
	switch t.Kind() {
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		s.min >>= 64 - t.Bits()
		s.max >>= 65 - t.Bits()
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		s.min = 0
		s.max >>= 64 - t.Bits()
	case reflect.Slice, reflect.Array:
		s.elem = buildShape(t.Elem(), seen)
	case reflect.Map:
		s.key, s.elem = buildShape(t.Key(), seen), buildShape(t.Elem(), seen)
	case reflect.Struct:
		s.named = map[string]*shape{}
		for _, f := range reflect.VisibleFields(t) {
			name, _, _ := strings.Cut(f.Tag.Get("msgpack"), ",")
			if !f.IsExported() || name == "-" {
				continue
			}
			field := buildShape(f.Type, seen)
			s.named[cmp.Or(name, f.Name)] = field
			if !f.Anonymous || f.Type.Kind() != reflect.Struct {
				s.fields = append(s.fields, field)
			}
		}
	}
	return s
}

// checker walks msgpack without allocating. After its first error it has no
// input left.
type checker struct {
	b      []byte
	budget uint64
	err    error
}

func check(b []byte, s *shape) error {
	c := checker{b: b, budget: baseBudget + budgetPerByte*uint64(len(b))}
	c.value(s, 0)
	if len(c.b) > 0 {
		c.fail(errTrailing)
	}
	return c.err
}

func (c *checker) fail(err error) {
	if c.err == nil {
		c.b, c.err = nil, err
	}
}

func (c *checker) take(n uint64) []byte {
	if n > uint64(len(c.b)) {
		c.fail(errTruncated)
		return nil
	}
	v := c.b[:n]
	c.b = c.b[n:]
	return v
}

// number reads a big-endian number of 1<<width bytes.
func (c *checker) number(width byte) (v uint64) {
	for _, b := range c.take(1 << width) {
		v = v<<8 | uint64(b)
	}
	return v
}

// value checks one value, and returns its bytes if it is a string.
func (c *checker) value(s *shape, depth int) []byte {
	if depth > maxDepth {
		c.fail(errDeep)
	}
	switch code := byte(c.number(0)); {
	case code == msgpcode.Nil, code == msgpcode.False, code == msgpcode.True:
	case msgpcode.IsFixedNum(code):
		c.signed(s, int64(int8(code)))
	case msgpcode.Uint8 <= code && code <= msgpcode.Uint64:
		if c.number(code-msgpcode.Uint8) > s.max {
			c.fail(errRange)
		}
	case msgpcode.Int8 <= code && code <= msgpcode.Int64:
		width := code - msgpcode.Int8
		unused := 64 - 8<<width
		c.signed(s, int64(c.number(width))<<unused>>unused)
	case code == msgpcode.Float, code == msgpcode.Double:
		c.take(4 << (code - msgpcode.Float))
	case msgpcode.IsFixedString(code):
		return c.take(uint64(code & msgpcode.FixedStrMask))
	case msgpcode.IsString(code):
		return c.take(c.number(code - msgpcode.Str8))
	case msgpcode.IsBin(code):
		return c.take(c.number(code - msgpcode.Bin8))
	case msgpcode.IsFixedArray(code):
		c.list(s, uint64(code&msgpcode.FixedArrayMask), depth+1)
	case code == msgpcode.Array16, code == msgpcode.Array32:
		c.list(s, c.number(1+code-msgpcode.Array16), depth+1)
	case msgpcode.IsFixedMap(code):
		c.pairs(s, uint64(code&msgpcode.FixedMapMask), depth+1)
	case code == msgpcode.Map16, code == msgpcode.Map32:
		c.pairs(s, c.number(1+code-msgpcode.Map16), depth+1)
	case msgpcode.IsExt(code) && s.key == nil:
		// The library would take an extension's payload for a map, unchecked.
		if msgpcode.IsFixedExt(code) {
			c.take(1 + 1<<(code-msgpcode.FixExt1))
		} else {
			c.take(1 + c.number(code-msgpcode.Ext8))
		}
	default:
		c.fail(errCode)
	}
	return nil
}

func (c *checker) signed(s *shape, v int64) {
	if v < s.min || v > 0 && uint64(v) > s.max {
		c.fail(errRange)
	}
}

// spend pays for n items of the given size.
func (c *checker) spend(n, size uint64) {
	switch {
	case n > uint64(len(c.b)):
		c.fail(errTruncated)
	case n*size > c.budget:
		c.fail(errSparse)
	default:
		c.budget -= n * size
	}
}

func (c *checker) list(s *shape, n uint64, depth int) {
	if n == uint64(len(s.fields)) {
		for _, field := range s.fields {
			c.value(field, depth)
		}
		return
	}
	elem := cmp.Or(s.elem, unknown)
	for c.spend(n, elem.size); n > 0 && c.err == nil; n-- {
		c.value(elem, depth)
	}
}

func (c *checker) pairs(s *shape, n uint64, depth int) {
	key, elem := cmp.Or(s.key, unknown), cmp.Or(s.elem, unknown)
	if s.named == nil {
		c.spend(n, key.size+elem.size)
	}
	for ; n > 0 && c.err == nil; n-- {
		name := c.value(key, depth)
		c.value(cmp.Or(s.named[string(name)], elem), depth)
	}
}
