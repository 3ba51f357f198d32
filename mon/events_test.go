package mon

import (
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/rados"
)

func TestOnlyLastingChecksAreLogged(t *testing.T) {
	checks := func(names string) (o monstate.Observed) {
		for _, name := range strings.Fields(names) {
			o.Checks = append(o.Checks, monstate.Raised{Name: name, Severity: rados.HealthWarn})
		}
		return o
	}
	for _, c := range []struct{ logged, before, now, want string }{
		{"", "", "a", ""},
		{"", "a", "", ""},
		{"", "a", "a b", "a"},
		{"a", "a", "", "a"},
		{"a", "", "a", "a"},
		{"a", "", "", ""},
		{"a", "b", "b", "b"},
		{"a", "b", "c", "a"}, // It was never ok.
	} {
		if got := confirm(checks(c.logged), checks(c.before), checks(c.now)); !sameChecks(got.Checks, checks(c.want).Checks) {
			t.Errorf("%+v: got %+v", c, got.Checks)
		}
	}
}
