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

func TestSoakPoolGrowsAndShrinks(t *testing.T) {
	growAndShrink(t, PoolSpec{Ack: rados.AckAll, OSDs: 4})
}

func TestSoakF5WithManyPGs(t *testing.T) {
	splitAndMergeThroughFaults(t, PoolSpec{Ack: rados.AckAll, OSDs: 3}, 2048)
}

func TestSoakCodedSignals(t *testing.T) { runTrial(t, codedPool, 30*time.Minute, signalEpisodes, nil) }

func TestSoakCodedSplitsAndMerges(t *testing.T) {
	runTrial(t, codedPool, 15*time.Minute, reshapingDuring(signalEpisodes), nil)
}

func TestSoakCodedPoolGrowsAndShrinks(t *testing.T) { growAndShrink(t, PoolSpec{Coded: true, OSDs: 7}) }

func TestSoakF5OnACodedPool(t *testing.T) {
	splitAndMergeThroughFaults(t, PoolSpec{Coded: true, OSDs: 6}, 128)
}
