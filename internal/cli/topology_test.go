package cli

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/shoal-storage/shoal/placement"
)

func TestBaseIsFoundHoweverTheExportWasSaved(t *testing.T) {
	const digest = "41db82ce226085fe"
	line := fmt.Sprintf(baseLine, digest)
	for _, text := range []string{line, "\ufeff" + line, "# mine\r\n" + line, strings.ReplaceAll(line, " ", "\t"), strings.ReplaceAll(line, " ", "\u00a0")} {
		wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(text)))
		if err != nil {
			t.Fatal(err)
		}
		if narrow, wide := baseOf([]byte(text)), baseOf(wide); narrow != digest || wide != digest {
			t.Errorf("%q gave %q, and in UTF-16 %q", text, narrow, wide)
		}
	}
	if got := baseOf([]byte("host shoal-base {\n")); got != "" {
		t.Errorf("a file without a base gave %q", got)
	}
}

func TestParseWeight(t *testing.T) {
	for text, want := range map[string]placement.Weight{"0": 0, "1M": 1, "1.5G": 1536, "2 TiB": 2 << 20} {
		if got, err := parseWeight(text); err != nil || got != want {
			t.Errorf("%q gave %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"3.64", "4096", "1k", "4096T", "-1G", "heavy"} {
		if got, err := parseWeight(text); err == nil {
			t.Errorf("%q gave %d", text, got)
		}
	}
}
