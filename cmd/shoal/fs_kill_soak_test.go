//go:build linux && soak

package main

import (
	"fmt"
	"os"
	"testing"
)

func TestSoakFSThroughKills(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("the tests of mounts need root")
	}
	for i := range 10 {
		t.Run(fmt.Sprint(i), func(t *testing.T) { fsThroughKills(t, 30) })
	}
}
