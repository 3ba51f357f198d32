package cli

import (
	"testing"
	"time"
)

func TestListsAreNeverNullAndTimesAreUTC(t *testing.T) {
	type hidden struct{ List []int }
	type row struct {
		*hidden
		Map     map[string]int
		At      time.Time
		Pointer *int
		Twin    []byte `json:",omitempty"`
	}
	got, err := marshal([]row{{hidden: &hidden{}, At: time.Unix(0, 0).In(time.FixedZone("east", 3600))}}, "")
	if want := `[{"List":[],"Map":{},"At":"1970-01-01T00:00:00Z","Pointer":null}]`; err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	if got, err := marshal([]row(nil), ""); err != nil || string(got) != "[]" {
		t.Errorf("no rows are %s, %v", got, err)
	}
}
