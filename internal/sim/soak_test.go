//go:build soak

package sim

import "testing"

func TestSoakRandom(t *testing.T) { runSeeds(t, 100_000) }
