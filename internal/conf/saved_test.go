package conf

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func replacing(old, with string) func(string) string {
	return func(s string) string { return strings.ReplaceAll(s, old, with) }
}

func utf16(order unicode.Endianness, mark unicode.BOMPolicy) func(string) string {
	return func(s string) string {
		return must(unicode.UTF16(order, mark).NewEncoder().String(strings.ReplaceAll(s, "\n", "\r\n")))
	}
}

// The ways in which people and their programs save the same settings.
var savings = map[string]func(string) string{
	"BOM":                  func(s string) string { return "\ufeff" + s },
	"CRLF":                 replacing("\n", "\r\n"),
	"CRLF twice":           replacing("\n", "\r\r\n"),
	"CR":                   replacing("\n", "\r"),
	"mixed line ends":      func(s string) string { return strings.Replace(s, "\n", "\r\n", 8) },
	"UTF-16LE":             utf16(unicode.LittleEndian, unicode.UseBOM),
	"UTF-16BE":             utf16(unicode.BigEndian, unicode.UseBOM),
	"UTF-16 without a BOM": utf16(unicode.LittleEndian, unicode.IgnoreBOM),
	"Windows-1252 comment": replacing("Shoal", "Caf\xe9"),
	"other scripts":        replacing("Shoal", "Вели 板姬 ✅"),
	"no final newline":     strings.TrimSpace,
	"trailing lines":       func(s string) string { return s + "\n  \n\n\x1a" },
	"trailing blanks":      replacing("\n", " \t\n"),
	"indented":             replacing("\n", "\n\u00a0   "),
	"inline comments":      replacing("]\n", "] # These.\n"),
	"double quotes":        replacing("'", `"`),
	"list as one text":     strings.NewReplacer("['", "'", "']", "'", "', '", ", ").Replace,
	"numbers as text":      strings.NewReplacer("id = 1", "id = '1'", "osds = 4", "osds = ' 4'").Replace,
	"sizes as typed":       strings.NewReplacer("'4GiB'", "'4 gb'", "'1GiB'", "1_073_741_824").Replace,
	"keyword in capitals":  replacing("'crc'", "'CRC'"),
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	f := newFolder(t)
	for _, file := range []string{ClientFile, MonFile, OSDFile, LabFile} {
		clean := f.text(file)
		want := must(f.load(t, file, clean))
		_, wantErr := f.load(t, file, clean+"typo = 1\n")
		for name, save := range savings {
			if got, err := f.load(t, file, save(clean)); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s, %s: %+v, %v", file, name, got, err)
			}
			if _, err := f.load(t, file, save(clean+"typo = 1\n")); err == nil || err.Error() != wantErr.Error() {
				t.Errorf("%s, %s: got %v, want %v", file, name, err, wantErr)
			}
		}
	}
}
