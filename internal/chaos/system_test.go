//go:build linux && system

package chaos

import (
	"slices"
	"testing"
	"time"
)

func TestSystemSignals(t *testing.T) { inBothModes(t, time.Minute, signalEpisodes, nil) }

func TestSystemPartitions(t *testing.T) { inBothModes(t, time.Minute, partitionEpisodes, newNetwork) }

// The last episodes are those that hit monitors too.
func TestSystemSplitsAndMerges(t *testing.T) {
	inBothModes(t, 30*time.Second, reshapingDuring(signalEpisodes[len(signalEpisodes)-4:]), nil)
}

func TestSystemCodedPool(t *testing.T) {
	deck := slices.Concat(signalEpisodes[3:5], reshapingDuring(signalEpisodes[len(signalEpisodes)-1:]), partitionEpisodes[:1])
	runTrial(t, codedPool, 0, deck, newNetwork)
}
