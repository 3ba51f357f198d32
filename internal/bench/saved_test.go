package bench

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func savedRun(t testing.TB) string {
	r, _, _ := measureCalls(t, Load{Kind: Mixed, Mix: Mix{Get: 1, Put: 1}, Sizes: Sizes{1, 9}, Concurrency: 2, Objects: 4}, 200, func(*memStore) {})
	r.Generators = []Generator{{Name: "hôte:1", Figures: r.Figures}, {Name: "b:2", Lost: "silent"}}
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestSavedRunsAsPeopleSaveThem(t *testing.T) {
	text := savedRun(t)
	want, err := ReadReport(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	windows := strings.ReplaceAll(text, "\n", " \r\n") + "\r\n\r\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for _, again := range []string{windows, "\xef\xbb\xbf" + windows, wide} {
		if got, err := ReadReport(strings.NewReader(again)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%.20q: %v", again, err)
		}
	}
	bad := map[string]string{
		"": "empty", "OP OPS": "not a saved run", `{"health": "ok"}`: "JSON, but not", `{"shoal_bench": 2}`: "format 2",
		`{"shoal_bench": 1}`: "missing", opLogHeader: "CSV", zstdMagic + "x": "CSV", text + text: "damaged",
		strings.Replace(text, `"ops": `, `"ops": 1`, 1):         "add up",
		strings.Replace(text, `"seconds": `, `"seconds": -`, 1): "out of range",
		strings.Replace(text, `"op": "get"`, `"op": "<b>"`, 1):  "unknown",
		text + strings.Repeat(" ", maxSaved):                    "too large",
	}
	for n := 1; n < len(text); n++ {
		bad[text[:n]] = "cut short"
	}
	for text, cause := range bad {
		if _, err := ReadReport(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.40q of %d bytes: got %v, want %q", text, len(text), err, cause)
		}
	}
}

// Whatever is accepted can be compared and plotted.
func FuzzReadReport(f *testing.F) {
	f.Add([]byte(savedRun(f)))
	f.Add([]byte(`{"shoal_bench":1,"load":"read","seconds":1e-9,"interval_seconds":1e18,"ops":1,` +
		`"by_op":[{"op":"get","ops":1,"latency_ms":{"p50":1e-18,"max":1e18},"timeline":[{"done":1,"max_ms":1},{"done":9}]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := ReadReport(bytes.NewReader(data))
		if err != nil {
			return
		}
		var page strings.Builder
		if c, unlike := Compare(r, r); unlike != nil {
			err = r.WriteHTML(&page)
		} else if _, err = json.Marshal(c); err == nil {
			err = c.WriteHTML(&page, r, r)
		}
		if text := page.String(); err != nil || strings.Contains(text, "<script") || !bytes.Contains(data, []byte("NaN")) && strings.Contains(text, "NaN") {
			t.Errorf("%v: %s", err, text)
		}
	})
}
