//go:build soak

package sim

import "testing"

func TestSoakRandom(t *testing.T) { runSeeds(t, 100_000, "TestRandom", Random, resized) }

func TestSoakRandomCoded(t *testing.T) { runSeeds(t, 50_000, "TestRandomCoded", RandomCoded, torn) }
