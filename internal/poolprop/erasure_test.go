package poolprop

import (
	"errors"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/rados"
)

var badCodes = map[string]string{
	"": "as in 4+2", "4": "as in 4+2", "4-2": "as in 4+2", "4+": "as in 4+2", "+2": "as in 4+2", "4+2+1": "as in 4+2",
	"4++2": "as in 4+2", "-4+2": "as in 4+2", "4 2": "as in 4+2", "4.0+2": "as in 4+2", "\x1b+2": `"\x1b+2"`,
	"4+0": "1 parity shard", "1+2": "replicated pool of size 3", "0+2": "2 data shards",
	"31+2": "limit is 32", "99999999999999999999+2": "limit is 32", "2+9223372036854775807": "limit is 32",
}

func TestParseErasure(t *testing.T) {
	for text, want := range map[string]string{"4+2": "4+2", " 4 + 2\r\n": "4+2", "2+1": "2+1", "30+2": "30+2", "2+4": "2+4"} {
		if e, err := ParseErasure(text); err != nil || e.String() != want {
			t.Errorf("%q gave %v, %v", text, e, err)
		}
	}
	for text, want := range badCodes {
		if _, err := ParseErasure(text); !errors.Is(err, rados.Invalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

// FuzzParseErasure checks that what is accepted is a valid code, and reads back.
func FuzzParseErasure(f *testing.F) {
	f.Add("4 +2")
	for text := range badCodes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		e, err := ParseErasure(text)
		if err != nil {
			return
		}
		again, err := ParseErasure(e.String())
		if valid := (rados.Erasure{Data: e.Data, Parity: e.Parity, Unit: 1}).Validate(); err != nil || again != e || valid != nil {
			t.Fatalf("%v reads back as %v, %v, %v", e, again, err, valid)
		}
	})
}
