//go:build linux && soak

package chaos

import (
	"cmp"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/rados"
)

func TestSoakSignals(t *testing.T) { inBothModes(t, 30*time.Minute, signalEpisodes, nil) }

func TestSoakOverload(t *testing.T) { overload(t, 128, cmp.Or(*durationFlag, 5*time.Minute)) }

func TestSoakSplitsAndMerges(t *testing.T) {
	inBothModes(t, 15*time.Minute, reshapingDuring(signalEpisodes), nil)
}

func TestSoakPoolGrowsAndShrinks(t *testing.T) { growAndShrink(t, rados.AckAll) }

func TestSoakF5WithManyPGs(t *testing.T) { splitAndMergeThroughFaults(t, rados.AckAll, 2048) }

func TestSoakCodedSignals(t *testing.T) { runTrial(t, codedPool, 30*time.Minute, signalEpisodes, nil) }

func TestSoakCodedSplitsAndMerges(t *testing.T) {
	runTrial(t, codedPool, 15*time.Minute, reshapingDuring(signalEpisodes), nil)
}
