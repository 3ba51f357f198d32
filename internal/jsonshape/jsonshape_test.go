package jsonshape

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"
)

type base struct {
	Hidden int `json:"shadowed"`
	Kept   uint8
}

type extra struct {
	More float64 `json:"more"`
}

type sample struct {
	base
	*extra
	Shadowed bool            `json:"shadowed"`
	Skipped  int             `json:"-"`
	Quoted   int             `json:"quoted,string"`
	When     time.Time       `json:"when,omitzero"`
	Addr     netip.Addr      `json:"addr"`
	Bytes    []byte          `json:"bytes,omitempty"`
	Pointer  *int            `json:"pointer"`
	Items    []sample        `json:"items"`
	Counts   map[string]int  `json:"counts"`
	Raw      json.RawMessage `json:"raw"`
	_        int
}

func TestShapesAreThoseOfTheEncoder(t *testing.T) {
	var got, always, all []string
	for _, f := range Of(reflect.TypeFor[*sample]()).Fields {
		text := fmt.Sprint(f.Key, " ", f.Kind)
		if f.Elem != nil {
			text += " of " + string(f.Elem.Kind)
		}
		if f.Nullable {
			text += " or null"
		}
		if got, all = append(got, text), append(all, f.Key); !f.Optional {
			always = append(always, f.Key)
		}
	}
	want := []string{
		"Kept integer", "more number", "shadowed boolean", "quoted string", "when time", "addr string", "bytes base64",
		"pointer integer or null", "items array of nested", "counts map of integer", "raw any",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for value, keys := range map[*sample][]string{{}: always, {extra: &extra{}, When: time.Unix(1, 0), Bytes: []byte{1}}: all} {
		var printed map[string]json.RawMessage
		text, err := json.Marshal(value)
		if err == nil {
			err = json.Unmarshal(text, &printed)
		}
		if slices.Sort(keys); err != nil || !slices.Equal(slices.Sorted(maps.Keys(printed)), keys) {
			t.Errorf("the encoder prints %s, %v; the shape has %q", text, err, keys)
		}
	}
}
