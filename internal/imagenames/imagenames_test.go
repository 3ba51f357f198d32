package imagenames

import (
	"regexp"
	"testing"
)

func TestDataLeadsBackToItsImage(t *testing.T) {
	id := NewID()
	if !regexp.MustCompile(`^` + IDPattern + `$`).MatchString(id) {
		t.Errorf("%q does not match %s", id, IDPattern)
	}
	if got, ok := OwnerOfData(DataPrefix(id) + "1f"); !ok || got != id {
		t.Errorf("the data of %s belongs to %q, %v", id, got, ok)
	}
	for _, name := range []string{"", Directory, "header." + id, "data." + id, DataPrefix(id+"00") + "0", DataPrefix(id[1:]) + "00"} {
		if got, ok := OwnerOfData(name); ok {
			t.Errorf("%q passes for data of %s", name, got)
		}
	}
}
