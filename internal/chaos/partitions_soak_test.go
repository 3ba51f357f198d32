//go:build linux && system && soak

package chaos

import (
	"testing"
	"time"
)

func TestSoakCodedPartitions(t *testing.T) {
	runTrial(t, codedPool, 15*time.Minute, partitionEpisodes, newNetwork)
}
