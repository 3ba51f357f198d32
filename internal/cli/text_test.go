package cli

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestOrdinaryNamesAreShownAsTheyAre(t *testing.T) {
	for _, name := range []string{"a b.txt", `it's "fine"`, `back\slash`, "日本語\u3000写真", "می\u200cخواهم", "👩\u200d💻", "e\u0301"} {
		if got := display(name); got != name {
			t.Errorf("%q is shown as %s", name, got)
		}
	}
}

func TestShellWords(t *testing.T) {
	for _, c := range []struct{ s, posix, pasted string }{
		{"/a/b.json", "/a/b.json", "/a/b.json"},
		{"", "''", "''"},
		{"it's $x", `'it'\''s $x'`, `'it'\''s $x'`},
		{"a\x1b", "'a\x1b'", `$'a\033'`},
	} {
		if posix, pasted := posixWord(c.s), shellWord(c.s); posix != c.posix || pasted != c.pasted {
			t.Errorf("%q is quoted as %q and %q", c.s, posix, pasted)
		}
	}
}

func FuzzTextIsHarmlessAndLosesNothing(f *testing.F) {
	for _, seed := range []string{"", "plain", `"quoted"`, "a\nb\tc\r", "\x1b[2J\x7f", "\u009b\u202e\u2028", "\xff\xc0", "\ufffd", "\U000e0001"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		check := func(text, allowed string) {
			t.Helper()
			if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool {
				return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) && !strings.ContainsRune(allowed, r)
			}) {
				t.Fatalf("%q came out as %q", name, text)
			}
		}
		check(escape(name), "\n\t")

		shown := display(name)
		check(shown, "")
		if shown[0] == '"' {
			shown, _ = strconv.Unquote(shown)
		}
		if shown != name {
			t.Fatalf("%q is displayed as %q", name, shown)
		}

		encoded, err := marshal(nameOf(name), "")
		check(string(encoded), "")
		var back jsonName
		if err == nil {
			err = json.Unmarshal(encoded, &back)
		}
		if back.Exact != nil {
			back.Name = string(back.Exact)
		}
		if err != nil || back.Name != name {
			t.Fatalf("%q came back from %s as %q (%v)", name, encoded, back.Name, err)
		}
	})
}
