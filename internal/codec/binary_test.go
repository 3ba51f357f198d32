package codec

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"
)

func FuzzBinaryRoundTrip(f *testing.F) {
	f.Add(uint64(0), false, "")
	f.Add(uint64(math.MaxUint64), true, "\xff\x00text")
	f.Fuzz(func(t *testing.T, n uint64, flag bool, text string) {
		b := Bytes(Bool(Fixed(Uint(nil, n), n), flag), text)
		r := NewReader(b)
		if r.Uint() != n || r.Fixed() != n || r.Bool() != flag || r.String(len(text)) != text || r.End() != nil {
			t.Fatalf("%x does not read back", b)
		}
		for cut := range b {
			r := NewReader(b[:cut])
			_, _, _, _ = r.Uint(), r.Fixed(), r.Bool(), r.View(len(text))
			if !errors.Is(r.Err(), ErrMalformed) {
				t.Fatalf("the first %d bytes of %x passed", cut, b)
			}
		}
	})
}

func TestReaderLimits(t *testing.T) {
	for name, tc := range map[string]struct {
		most uint64
		read func(r *Reader) uint64
	}{
		"Byte":           {math.MaxUint8, func(r *Reader) uint64 { return uint64(r.Byte()) }},
		"Uint32":         {math.MaxUint32, func(r *Reader) uint64 { return uint64(r.Uint32()) }},
		"Int":            {math.MaxInt64 / 2, func(r *Reader) uint64 { return uint64(r.Int()) }},
		"UpTo":           {7, func(r *Reader) uint64 { return r.UpTo(7) }},
		"View by limit":  {5, func(r *Reader) uint64 { return uint64(len(r.View(5))) }},
		"View by input":  {11, func(r *Reader) uint64 { return uint64(len(r.View(99))) }},
		"Count by limit": {2, func(r *Reader) uint64 { return uint64(r.Count(2, 1)) }},
		"Count by input": {3, func(r *Reader) uint64 { return uint64(r.Count(99, 3)) }},
	} {
		rest := make([]byte, 11)
		r := NewReader(append(Uint(nil, tc.most), rest...))
		if got := tc.read(&r); got != tc.most || r.Err() != nil {
			t.Errorf("%s at its limit: %d, %v", name, got, r.Err())
		}
		r = NewReader(append(Uint(nil, tc.most+1), rest...))
		if got := tc.read(&r); got != 0 || r.Err() == nil || r.Len() != 0 {
			t.Errorf("%s past its limit: %d, %v", name, got, r.Err())
		}
	}
}

func TestReaderRefusesMalformedInput(t *testing.T) {
	r := NewReader([]byte{2, 1})
	if r.Bool() || r.Uint() != 0 || r.Err() == nil {
		t.Error("2 passed for a bool, or reading went on after it")
	}
	r = NewReader(bytes.Repeat([]byte{0xff}, 11))
	if r.Uint() != 0 || r.Err() == nil {
		t.Error("a varint of more than 64 bits passed")
	}
	r = NewReader([]byte{1, 2})
	if r.Uint(); r.Err() != nil || r.End() == nil {
		t.Error("only End should refuse a byte that is left over")
	}
}

func TestAppendingToAViewSparesTheInput(t *testing.T) {
	r := NewReader(Uint(Bytes(nil, "ab"), 7))
	if grown := append(r.View(2), 9); string(grown) != "ab\x09" || r.Uint() != 7 {
		t.Fatal("the input was overwritten")
	}
}

func TestReadList(t *testing.T) {
	r := NewReader([]byte{3, 7, 8, 9, 0})
	if got := ReadList(&r, 3, 1, (*Reader).Byte); !slices.Equal(got, []byte{7, 8, 9}) {
		t.Fatal(got)
	}
	if got := ReadList(&r, 3, 1, (*Reader).Byte); got != nil || r.End() != nil {
		t.Fatal(got, r.Err())
	}

	const claimed = 1 << 20
	r = NewReader(append(Uint(nil, claimed), make([]byte, claimed)...))
	size := allocated(func() {
		ReadList(&r, claimed, 1, func(r *Reader) (item [256]byte) { r.Fail(); return item })
	})
	if size > claimed {
		t.Fatalf("a false count took %d bytes", size)
	}
}
