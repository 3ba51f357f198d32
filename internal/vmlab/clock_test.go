//go:build soak && linux && amd64

package vmlab

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// TestVMClocks has one clock wrong from before the cluster exists, so that it is
// in force while tokens and certificates are made and used.
func TestVMClocks(t *testing.T) {
	ahead := func() time.Time { return time.Now().Add(3 * time.Hour) }
	epoch := func() time.Time { return time.Unix(60, 0) }
	for _, c := range []struct {
		name  string
		vm    int
		clock func() time.Time
		says  string
	}{
		{"the first host is in 1970", 0, epoch, "node1 shows 1970-01-01"},
		{"the second is 3 hours ahead", 1, ahead, "node2 is 3h0m0s ahead"},
		{"the third is in 1970", 2, epoch, "node3 shows 1970-01-01"},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := newLab(t)
			odd, other := l.VMs[c.vm], l.VMs[(c.vm+1)%len(l.VMs)]
			odd.Clock = c.clock()
			l.form()
			works := func(name, skew string) {
				t.Helper()
				l.step(name)
				l.sh(odd, fmt.Sprintf("shoal put p/%s /usr/bin/e2fsck", name))
				l.sh(other, fmt.Sprintf("shoal get p/%s - | cmp - /usr/bin/e2fsck; shoal put p/%[1]s /bin/vm-listen", name))
				l.sh(odd, fmt.Sprintf("shoal get p/%s - | cmp - /bin/vm-listen; shoal scrub p; shoal wait", name))
				l.eventually(fmt.Sprintf("health to say %q", skew), func() bool {
					return strings.TrimPrefix(l.problem(other, "clock_skew"), "the clock of ") == skew
				})
			}
			works("wrong", c.says)

			l.sh(odd, fmt.Sprintf("date -s @%d", time.Now().Unix()))
			works("set", "")

			l.sh(odd, fmt.Sprintf("date -s @%d", time.Now().Add(-3*time.Hour).Unix()))
			works("jumped", odd.Name+" is 3h0m0s behind")
		})
	}
}
