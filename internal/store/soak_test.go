//go:build soak

package store

import "testing"

func TestSoakCrashesLeaveAPrefix(t *testing.T) { runSeeds(t, 100, 400) }
