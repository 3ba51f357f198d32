package rules

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

var record = flag.Bool("record", false, "add what is new to the files in api/")

// holdToRecord fails unless a file has just the lines that are present. Each line is
// a promise, so -record adds lines and never removes one.
func holdToRecord(t *testing.T, file string, present []string) {
	t.Helper()
	text, err := os.ReadFile(root + "/" + file)
	if err != nil {
		t.Fatal(err)
	}
	present = slices.Compact(slices.Sorted(slices.Values(present)))
	recorded := lines(text)
	if lost := without(recorded, present); len(lost) > 0 {
		t.Errorf("removed or changed, which breaks programs that use it:\n%s", strings.Join(lost, "\n"))
	}
	switch added := without(present, recorded); {
	case len(added) == 0:
	case *record && !t.Failed():
		if err := os.WriteFile(root+"/"+file, []byte(strings.Join(present, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	default:
		t.Errorf("not in %s:\n%s\nTake it back, or promise it for good with: go test ./internal/rules -record", file, strings.Join(added, "\n"))
	}
}

func without(list, others []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(line string) bool { return slices.Contains(others, line) })
}
