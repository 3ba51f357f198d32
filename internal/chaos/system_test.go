//go:build linux && system

package chaos

import (
	"testing"
	"time"
)

func TestSystemSignals(t *testing.T) { inBothModes(t, time.Minute, signalEpisodes, nil) }

func TestSystemPartitions(t *testing.T) { inBothModes(t, time.Minute, partitionEpisodes, newNetwork) }

// The last episodes are those that hit monitors too.
func TestSystemSplitsAndMerges(t *testing.T) {
	inBothModes(t, 30*time.Second, reshapingDuring(signalEpisodes[len(signalEpisodes)-4:]), nil)
}
