package codec

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/rados"
)

type Embedded struct{ Tiny int8 }

type sample struct {
	Embedded
	ID     rados.UUID
	Code   rados.Code
	OSD    rados.OSDID
	Big    uint64
	Small  uint16 `msgpack:"s"`
	Ratio  float64
	Text   string
	Raw    []byte
	When   time.Time
	Counts []uint64
	ByID   map[uint32][]string
	Pair   [2]int16
	Next   *sample
	Many   []sample
	Links  []*sample
}

func fullSample() sample {
	return sample{
		Embedded: Embedded{-128}, ID: rados.UUID{1, 15: 2}, Code: rados.NoPool, OSD: rados.NoOSD, Big: math.MaxUint64,
		Small: math.MaxUint16, Ratio: 0.25, Text: "\xff\x00é", Raw: []byte{0, 1}, When: time.Unix(1e9, 5),
		Counts: []uint64{0, 127, 128, 1 << 40}, ByID: map[uint32][]string{math.MaxUint32: {"a", ""}},
		Pair: [2]int16{math.MinInt16, math.MaxInt16},
	}
}

func marshal[T any](t testing.TB, v T) []byte {
	t.Helper()
	b, err := Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestMsgpackRoundTrip(t *testing.T) {
	want, inner := fullSample(), fullSample()
	want.Next, want.Many, want.Links = &inner, []sample{inner}, []*sample{&inner, nil}
	b := marshal(t, want)
	var got sample
	if err := Unmarshal(b, &got); err != nil {
		t.Fatal(err)
	}
	for n := range b {
		if err := Unmarshal(b[:n], &got); !errors.Is(err, ErrMalformed) {
			t.Fatalf("the first %d bytes: %v", n, err)
		}
	}
	clear(b)
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v\nwant %+v", got, want)
	}
}

func TestStructsCanGainAndLoseFields(t *testing.T) {
	type other struct{ Text, Added string }
	got := other{Added: "left over"}
	if err := Unmarshal(marshal(t, fullSample()), &got); err != nil || got != (other{Text: fullSample().Text}) {
		t.Fatalf("%+v, %v", got, err)
	}
}

func TestLongListsDecode(t *testing.T) {
	want := make([][]rados.OSDID, 1<<19) // One byte each, and 24 in memory.
	var got [][]rados.OSDID
	if err := Unmarshal(marshal(t, want), &got); err != nil || len(got) != len(want) {
		t.Fatal(len(got), err)
	}
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func field(name, value string) []byte {
	return append([]byte{0x81, 0xa0 | byte(len(name))}, name+value...)
}

var hostile = map[string]struct {
	input []byte
	cause error
}{
	"false list length":   {field("Counts", "\xdd\xff\xff\xff\xff"), errTruncated},
	"false bytes length":  {field("Raw", "\xc6\xff\xff\xff\xff"), errTruncated},
	"false string length": {field("Text", "\xdb\x7f\xff\xff\xff"), errTruncated},
	"false map length":    {field("ByID", "\xdf\xff\xff\xff\xff"), errTruncated},
	"false ext length":    {field("When", "\xc9\xff\xff\xff\xff\xff"), errTruncated},
	"map inside an ext":   {field("ByID", "\xc7\x05\x01\xdf\xff\xff\xff\xff"), errCode},
	"deep unknown field":  {append(field("What", ""), bytes.Repeat([]byte{0x91}, 1<<10)...), errDeep},
	"deep known field":    {bytes.Repeat(field("Next", ""), 1<<10), errDeep},
	"byte-sized structs":  {append(field("Many", "\xdc\xff\xff"), bytes.Repeat([]byte{0x80}, 0xffff)...), errSparse},
	"byte-sized pointers": {append(field("Links", "\xdc\xff\xff"), bytes.Repeat([]byte{0x80}, 0xffff)...), errSparse},
	"300 in a byte":       {field("Code", "\xcd\x01\x2c"), errRange},
	"128 in an int8":      {field("Tiny", "\xcc\x80"), errRange},
	"-129 in an int8":     {field("Tiny", "\xd1\xff\x7f"), errRange},
	"-1 unsigned":         {field("Big", "\xff"), errRange},
	"tagged field":        {field("s", "\xce\x00\x01\x00\x00"), errRange},
	"trailing byte":       {[]byte{0x80, 0}, errTrailing},
	"reserved code":       {[]byte{0xc1}, errCode},
}

func TestHostileMsgpackIsRefusedCheaply(t *testing.T) {
	for name, tc := range hostile {
		var err error
		size := allocated(func() { err = Unmarshal(tc.input, new(sample)) })
		if !errors.Is(err, ErrMalformed) || !errors.Is(err, tc.cause) || size > 1<<20 {
			t.Errorf("%s: %v, after allocating %d bytes", name, err, size)
		}
	}
}

// Random mutation rarely puts a whole value of another type into a field.
func TestEveryTypeCodeInEveryField(t *testing.T) {
	for _, f := range reflect.VisibleFields(reflect.TypeFor[sample]()) {
		for code := range 256 {
			for _, filler := range []string{"\x00", "\x01", "\x80", "\xc0", "\xff"} {
				for n := range 19 {
					var v sample
					input := field(f.Name, string([]byte{byte(code)})+strings.Repeat(filler, n))
					if err := Unmarshal(input, &v); err != nil && !errors.Is(err, ErrMalformed) {
						t.Fatalf("%x: %v", input, err)
					}
				}
			}
		}
	}
}

func FuzzUnmarshal(f *testing.F) {
	f.Add(marshal(f, fullSample()))
	f.Add(marshal(f, sample{Next: &sample{}, Many: []sample{{}}, Links: []*sample{nil}}))
	for _, tc := range hostile {
		f.Add(tc.input[:min(len(tc.input), 64)])
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var v sample
		var err error
		if size := allocated(func() { err = Unmarshal(b, &v) }); size > 4*(baseBudget+budgetPerByte*uint64(len(b))) {
			t.Fatalf("%d bytes of input took %d of memory", len(b), size)
		}
		if err == nil {
			if err := Unmarshal(marshal(t, v), &v); err != nil {
				t.Fatal(err)
			}
		}
	})
}
