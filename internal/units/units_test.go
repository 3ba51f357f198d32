package units

import (
	"math"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "4096": 4096, "010": 10, "4k": 4096, "4KB": 4096, "4kb": 4096, "4KiB": 4096, "4Ki": 4096, "+4K": 4096,
		"1.5G": 3 << 29, ".5m": 1 << 19, "2.T": 2 << 40, "10 GiB": 10 << 30, "10\u00a0GiB": 10 << 30, " 1P\r\n": 1 << 50,
		"7E": 7 << 60, "512B": 512, "1 byte": 1, "2 Bytes": 2, "1_000": 1000, "4096.0": 4096, "1.1k": 1126, "010.5k": 10752,
		"9223372036854775807": math.MaxInt64,
	} {
		if got, err := Parse(text); got != want || err != nil {
			t.Errorf("%q gave %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestParseNamesTheCause(t *testing.T) {
	for cause, texts := range map[string][]string{
		"not a size":       {"", "G", ".", "4X", "4 G B", "4GG", "4iB", "1e3", "0x10", "1.2.3", "1 000", "NaN", "４k", "4\x1b"},
		"negative":         {"-1", "-4k"},
		"comma":            {"1,5G", "1,024"},
		"whole number":     {"1.5", "1.024B"},
		"less than a byte": {"0.0001k"},
		"too large":        {"8E", "9223372036854775808"},
		"too long":         {strings.Repeat("9", 1000)},
	} {
		for _, text := range texts {
			if n, err := Parse(text); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "\x1b") {
				t.Errorf("%.20q gave %d, %v; want %q", text, n, err, cause)
			}
		}
	}
}

func TestFormat(t *testing.T) {
	for n, want := range map[int64]string{
		0: "0 B", 1023: "1023 B", 1024: "1 KiB", 1536: "1.5 KiB", 1<<20 - 1: "1 MiB", 256 << 20: "256 MiB",
		-3 << 29: "-1.5 GiB", math.MaxInt64: "8 EiB", math.MinInt64: "-8 EiB",
	} {
		if got := Format(n); got != want {
			t.Errorf("%d gave %q, want %q", n, got, want)
		}
	}
}

func FuzzSizeIsExact(f *testing.F) {
	for _, seed := range []string{"0", "1025", "1.5G", "7 EiB", "1_0.k"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var s, again Size
		if s.Set(text) != nil {
			return
		}
		if err := again.UnmarshalText([]byte(s.String())); err != nil || again != s || s < 0 {
			t.Fatalf("%q is %d, prints as %v, and comes back as %d, %v", text, int64(s), s, int64(again), err)
		}
	})
}
