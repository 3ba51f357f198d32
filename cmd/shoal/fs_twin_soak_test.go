//go:build soak && linux

package main

import (
	"fmt"
	"os"
	"testing"
)

func TestSoakFSMatchesExt4(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("mounting needs root")
	}
	for i := range uint64(100) {
		seed := *twinSeed + i
		t.Run(fmt.Sprint(seed), func(t *testing.T) { runTwins(startLab(t, "--mons", "1"), seed) })
	}
}
