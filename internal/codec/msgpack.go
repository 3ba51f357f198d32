package codec

import (
	"bytes"
	"fmt"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"
)

// Marshal encodes v as msgpack. Structs are maps keyed by field name, so a
// later version may add fields. Go maps are written in random order.
func Marshal[T any](v T) ([]byte, error) {
	var out bytes.Buffer
	enc := msgpack.GetEncoder()
	defer msgpack.PutEncoder(enc)
	enc.Reset(&out)
	enc.UseCompactInts(true)
	if err := enc.Encode(&v); err != nil {
		return nil, fmt.Errorf("encode %T: %w", v, err)
	}
	return out.Bytes(), nil
}

// Unmarshal replaces *v with the one msgpack value that b holds, and leaves it
// alone on an error. It skips unknown fields, and keeps no reference to b.
// The memory that it takes is bounded by a small multiple of len(b).
func Unmarshal[T any](b []byte, v *T) error {
	// The library trusts lengths, recurses without limit and narrows integers
	// silently, so it only sees input that has been checked.
	if err := check(b, shapeOf(reflect.TypeFor[T]())); err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	var fresh T
	if err := decode(b, &fresh); err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	*v = fresh
	return nil
}

func decode[T any](b []byte, v *T) (err error) {
	dec := msgpack.GetDecoder()
	defer msgpack.PutDecoder(dec)
	// The library panics on a nil where a value with its own decoder belongs,
	// such as a UUID. Bad input must not end the daemon.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a value does not fit its field: %v", cause)
		}
	}()
	dec.Reset(bytes.NewReader(b))
	return dec.Decode(v)
}
