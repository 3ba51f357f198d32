package osd

import (
	"testing"
	"time"
)

// SetCapPatience is for a test that is not parallel, before it starts an OSD.
func SetCapPatience(t *testing.T, d time.Duration) {
	old := capPatience
	capPatience = d
	t.Cleanup(func() { capPatience = old })
}
