package checksum

import (
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
)

var all = []Algorithm{CRC32, CRC32C, CRC64NVME, SHA1, SHA256}

func TestCheckValues(t *testing.T) {
	for name, want := range map[string]string{
		"crc32":     "cbf43926",
		"CRC32C":    "e3069283",
		"CRC64NVME": "ae8b14860a799888",
		"SHA1":      "f7c3bc1d808e04732adf679965ccc34ca7ae3441",
		"sha256":    "15e2b0d3c33891ebb0f1ef609ec419420c20e320ce94c65fbc8c3312448eb225",
	} {
		a, err := ParseAlgorithm(name)
		if err != nil {
			t.Fatal(err)
		}
		sum := a.Of([]byte("123456789"))
		if got := hex.EncodeToString(sum.Value); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
		h := http.Header{}
		h.Set("x-amz-checksum-"+name, sum.String())
		h.Set("x-amz-checksum-type", "FULL_OBJECT")
		if got, err := FromHeader(h); err != nil || !got.Matches(sum) || h[a.Header()] == nil {
			t.Errorf("%v: got %v, %v", h, got, err)
		}
	}
}

func TestBadHeaders(t *testing.T) {
	const name = "X-Amz-Checksum-Crc32"
	for _, h := range []http.Header{
		{name: {""}}, {name: {"AAAA"}}, {name: {"AAAAAB=="}}, {name: {"AAAA\nAA=="}},
		{name: {"AAAAAA==-0"}}, {name: {"AAAAAA==-+1"}}, {name: {"AAAAAA==--1"}}, {name: {"AAAAAA==-"}},
		{name: {"AAAAAA==", "AAAAAA=="}}, {name: {"AAAAAA=="}, name + "c": {"AAAAAA=="}},
	} {
		if sum, err := FromHeader(h); err == nil {
			t.Errorf("%q: accepted as %v", h, sum)
		}
	}
	if _, err := FromHeader(http.Header{"X-Amz-Checksum-Xxhash64": {"AAAAAAAAAAA="}}); !errors.Is(err, ErrUnsupported) {
		t.Errorf("an unknown algorithm: %v", err)
	}
}

func TestTypes(t *testing.T) {
	for _, c := range []struct {
		a    Algorithm
		name string
		want Type // Empty for an error.
	}{
		{CRC32, "", Composite}, {CRC32C, "full_object", FullObject}, {CRC64NVME, "", FullObject}, {SHA1, "COMPOSITE", Composite},
		{CRC64NVME, "COMPOSITE", ""}, {SHA256, "FULL_OBJECT", ""}, {None, "COMPOSITE", ""}, {CRC32, "WHOLE", ""}, {99, "", ""},
	} {
		if got, err := ParseType(c.a, c.name); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%v %q: got %q, %v", c.a, c.name, got, err)
		}
	}
}

func TestJoinedCRCsEqualThoseOfTheData(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	for range 200 {
		var whole []byte
		parts := map[Algorithm][]Part{}
		for range 1 + random.IntN(5) {
			data := make([]byte, random.IntN(1<<random.IntN(19)))
			_, _ = source.Read(data)
			whole = append(whole, data...)
			for a := range crcs {
				parts[a] = append(parts[a], Part{a.Of(data).Value, int64(len(data))})
			}
		}
		for a := range crcs {
			if got, err := Join(a, FullObject, parts[a]); err != nil || got.String() != a.Of(whole).String() {
				t.Fatalf("%s of %v: got %v, %v; want %v", a, parts[a], got, err, a.Of(whole))
			}
		}
	}
}

// Sizes beyond 32 bits are too slow to hash here, but any grouping of parts must agree.
func TestJoinOfHugePartsIsAssociative(t *testing.T) {
	for a := range crcs {
		parts := []Part{{a.Of([]byte("a")).Value, 1}, {a.Of([]byte("b")).Value, 3 << 30}, {a.Of([]byte("c")).Value, 2<<30 + 7}}
		flat, _ := Join(a, FullObject, parts)
		tail, _ := Join(a, FullObject, parts[1:])
		if nested, err := Join(a, FullObject, []Part{parts[0], {tail.Value, 5<<30 + 7}}); err != nil || !nested.Matches(flat) {
			t.Errorf("%s: %v, %v; want %v", a, nested, err, flat)
		}
	}
}

func TestComposite(t *testing.T) {
	one, two := SHA1.Of([]byte("one")).Value, SHA1.Of([]byte("two")).Value
	sum, err := Join(SHA1, Composite, []Part{{one, 3}, {two, 3}})
	want := SHA1.Of(slices.Concat(one, two))
	if err != nil || sum.String() != want.String()+"-2" || sum.Type() != Composite {
		t.Fatalf("got %v, %v; want %v-2", sum, err, want)
	}
	if !sum.Matches(want) || sum.Matches(Sum{SHA1, want.Value, 3}) || want.Matches(sum) {
		t.Error("a claim may omit the count of parts, but not have a wrong one")
	}
	if sum, err := Join(SHA1, Composite, []Part{{one, 3}, {nil, 3}}); err == nil {
		t.Errorf("a part without a checksum gave %v", sum)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("sOO8/Q==")
	f.Add("AAAAAAAAAAA=-10000")
	f.Fuzz(func(t *testing.T, text string) {
		for _, a := range all {
			if sum, err := Parse(a, text); err == nil && (len(sum.Value) != a.Size() || sum.Parts < 0 || sum.String() != text) {
				t.Fatalf("%s %q: %#v", a, text, sum)
			}
		}
	})
}
