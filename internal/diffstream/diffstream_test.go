package diffstream

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
)

func u64(n uint64) string  { return string(le.AppendUint64(nil, n)) }
func name(s string) string { return string(le.AppendUint32(nil, uint32(len(s)))) + s }

func v2(tag, body string) string { return tag + u64(uint64(len(body))) + body }

var (
	sized    = bannerV1 + "s" + u64(100)
	sampleV1 = bannerV1 + "f" + name("a") + "t" + name("bc") + "s" + u64(100) + "w" + u64(7) + u64(3) + "xyz" + "z" + u64(90) + u64(10) + "e"
	sampleV2 = bannerV2 + v2("s", u64(100)) + v2("t", name("bc")) + v2("p", "\x01") + v2("f", name("a")) +
		v2("w", u64(7)+u64(3)+"xyz") + v2("?", "anything") + v2("z", u64(90)+u64(10)) + "e"
	sample = parsed{Header{"a", "bc", 100}, []change{{Record{7, 3, false}, "xyz"}, {Record{90, 10, true}, ""}}}
)

type change struct {
	Record
	data string
}

type parsed struct {
	Header
	changes []change
}

func parse(src io.Reader) (p parsed, _ error) {
	r, err := NewReader(src)
	if err != nil {
		return p, err
	}
	for p.Header = r.Header; ; {
		rec, err := r.Next()
		if err == io.EOF {
			return p, nil
		} else if err != nil {
			return p, err
		}
		var data []byte
		for !rec.Zero && int64(len(data)) < rec.Length {
			b := make([]byte, min(1000, rec.Length-int64(len(data))))
			if err := r.ReadData(b); err != nil {
				return p, err
			}
			data = append(data, b...)
		}
		p.changes = append(p.changes, change{rec, string(data)})
	}
}

func (p parsed) encode(t *testing.T) string {
	var out strings.Builder
	w := NewWriter(&out, p.Header)
	var err error
	for _, c := range p.changes {
		if c.Zero {
			err = errors.Join(err, w.Zero(c.Offset, c.Length))
		} else {
			err = errors.Join(err, w.Data(c.Offset, []byte(c.data)))
		}
	}
	if err := errors.Join(err, w.End()); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestBothVersions(t *testing.T) {
	overstated := strings.Replace(sampleV2, v2("p", "\x01"), "p"+u64(8)+"\x01", 1)
	for _, stream := range []string{sampleV1, sampleV2, overstated} {
		got, err := parse(iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(stream))))
		if err != nil || !reflect.DeepEqual(got, sample) {
			t.Errorf("%q gives %+v, %v", stream, got, err)
		}
	}
	if got := sample.encode(t); got != sampleV1 {
		t.Errorf("wrote %q, want %q", got, sampleV1)
	}
}

func TestLongZeroRangesAreSplit(t *testing.T) {
	long := parsed{Header{Size: 1 << 40}, []change{{Record{5, 2<<30 + 1, true}, ""}}}
	got, err := parse(strings.NewReader(long.encode(t)))
	want := []change{{Record{5, 1 << 30, true}, ""}, {Record{5 + 1<<30, 1 << 30, true}, ""}, {Record{5 + 2<<30, 1, true}, ""}}
	if err != nil || !reflect.DeepEqual(got.changes, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func refused(t *testing.T, stream, message string) {
	t.Helper()
	_, err := parse(strings.NewReader(stream))
	for _, err := range []error{err, Check(strings.NewReader(stream))} {
		if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), message) {
			t.Errorf("%.80q gives %v, want %q", stream, err, message)
		}
	}
}

func TestEveryTruncationIsFound(t *testing.T) {
	for _, stream := range []string{sampleV1, sampleV2} {
		for n := 1; n < len(stream); n++ {
			refused(t, stream[:n], fmt.Sprintf("stops after %d bytes", n))
		}
	}
	data := strings.Repeat("x", 3*bufferSize)
	long := parsed{Header{Size: 1 << 20}, []change{{Record{}, data}, {Record{}, data}}}.encode(t)
	for _, n := range []int{bufferSize, 2 * bufferSize, 5 * bufferSize, len(long) - 2, len(long) - 1} {
		refused(t, long[:n], fmt.Sprintf("stops after %d bytes", n))
	}
	if err := Check(strings.NewReader(long)); err != nil {
		t.Error(err)
	}
}

var malformed = [][2]string{
	{"", "is empty"},
	{"QFI\xfb and so on", "not a diff"},
	{"rbd diff v3\ne", "only versions 1 and 2"},
	{"rbd diff v1\r\ne", "as if it were text"},
	{"\xff\xfer\x00b\x00d\x00 \x00d\x00i\x00", "as if it were text"},
	{bannerV1 + "e", "size has not been given"},
	{bannerV1 + "s" + u64(1<<63) + "e", "too large"},
	{bannerV1 + "f\xff\xff\xff\xff", "name has 4294967295 bytes"},
	{bannerV1 + "t" + name(""), "name has 0 bytes"},
	{sized + "s" + u64(1) + "e", "second 's'"},
	{sized + "q", "at byte 21: 0x71 is not the tag"},
	{sized + "w" + u64(99) + u64(2) + "xye", "not within"},
	{sized + "z" + u64(101) + u64(0) + "e", "not within"},
	{sized + "z" + u64(1) + u64(1<<64-1) + "e", "too large"},
	{sized + "z" + u64(0) + u64(1) + "f" + name("a") + "e", "follows the first change"},
	{sampleV1 + sampleV1, "one at a time"},
	{bannerV2 + v2("s", u64(100)+"x") + "e", "claims to have 9"},
	{bannerV2 + v2("s", u64(100)) + v2("w", u64(0)+u64(1)+"xy") + "e", "claims to have 18"},
	{bannerV2 + v2("s", u64(100)) + "?" + u64(1<<60), "truncated"},
}

func TestMalformed(t *testing.T) {
	for _, c := range malformed {
		refused(t, c[0], c[1])
	}
}

func TestAFailingSourceIsNotTheStreamsFault(t *testing.T) {
	for n := range len(sampleV2) + 1 {
		_, err := parse(io.MultiReader(strings.NewReader(sampleV2[:n]), iotest.ErrReader(io.ErrUnexpectedEOF)))
		if !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("after %d bytes: %v", n, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add([]byte(sampleV1))
	f.Add([]byte(sampleV2))
	for _, c := range malformed {
		f.Add([]byte(c[0]))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		p, err := parse(bytes.NewReader(stream))
		if checked := Check(bytes.NewReader(stream)); fmt.Sprint(checked) != fmt.Sprint(err) {
			t.Fatalf("reading gives %v, and checking %v", err, checked)
		}
		if err != nil {
			if !errors.Is(err, ErrInvalid) {
				t.Fatal(err)
			}
			return
		}
		rewritable := true
		for _, c := range p.changes {
			if c.Offset < 0 || c.Length < 0 || c.Offset+c.Length > p.Size {
				t.Fatalf("%+v is outside %d", c.Record, p.Size)
			}
			rewritable = rewritable && (!c.Zero || 0 < c.Length && c.Length <= 1<<30)
		}
		if !rewritable {
			return
		}
		if again, err := parse(strings.NewReader(p.encode(t))); err != nil || !reflect.DeepEqual(again, p) {
			t.Fatalf("%+v came back as %+v, %v", p, again, err)
		}
	})
}
