package suggest

import (
	"strings"
	"testing"
)

func TestNearest(t *testing.T) {
	known := []string{"monitors", "key", "memory", "id", "photos", "photo2", "größe", "hdd", "ssd"}
	for typed, want := range map[string]string{
		"monitor": "monitors", "moniters": "monitors", "mointors": "monitors", "MONITORS": "monitors",
		"kye": "key", "keys": "key", "ID": "id", "photo": "photos", "photo22": "photo2", "grösse": "größe",
		"sdd": "ssd", "hsd": "hdd",
		"": "", "x": "", "videos": "", "device": "", strings.Repeat("key", 1000): "",
	} {
		if got, ok := Nearest(typed, known); got != want || ok != (want != "") {
			t.Errorf("%.20q gave %q, want %q", typed, got, want)
		}
	}
}

func TestHint(t *testing.T) {
	if got := Hint("pool", []string{"pool\n"}); got != `; did you mean "pool\n"?` {
		t.Error(got)
	}
	if got := Hint("pool", nil); got != "" {
		t.Error(got)
	}
}
