package osd

import (
	"math"
	"testing"
)

func TestPartsFitUnderTheHeapLimit(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct{ budget, limit, want int64 }{
		{512 * mib, math.MaxInt64, 512 * mib},
		{512 * mib, 437 * mib, 512 * mib},
		{128 * mib, 80 * mib, 84 * mib},
		{64 * mib, 80 * mib, 64 * mib},
		{512 * mib, 0, 32 * mib},
	} {
		if got := underHeapLimit(c.budget, c.limit); got != c.want {
			t.Errorf("a budget of %d under a limit of %d divides %d, want %d", c.budget, c.limit, got, c.want)
		}
	}
}
