package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/osd"
	"github.com/shoal-storage/shoal/rbd"
)

func TestImageAdvice(t *testing.T) {
	for _, c := range []struct {
		err       error
		want, not string
	}{
		{librados.ErrNoSpace, "shoal rbd snap rm", "objects"},
		{rbd.ErrBadDiff, "diff again", "Nothing was changed"},
		{fmt.Errorf("its parent: %w", librados.ErrNoPool), "backup", "pool create"},
		{&librados.OpError{Op: "open pool", Pool: "q", Err: librados.ErrNoPool}, "pool create", "backup"},
	} {
		got := advise(adviseImage(c.err, imageSpec{pool: "p", image: "vm"})).Error()
		if !strings.Contains(got, c.want) || strings.Contains(got, c.not) {
			t.Errorf("got %q, want %q and not %q", got, c.want, c.not)
		}
	}
}

func TestDescribeLostParent(t *testing.T) {
	if got, want := describeParent(&rbd.Parent{Pool: "base", Gone: true}), "lost: its pool base has been removed"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDescribeCheckCountsClones(t *testing.T) {
	got := describeCheck(1, &osd.CheckReport{PGs: 8, Objects: 28, Bytes: 100 << 20, Clones: 25})
	if want := "osd.1: checked 8 PGs, 28 objects, 100 MiB, and 25 clones that snapshots keep: 0 problems"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
