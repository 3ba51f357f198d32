//go:build linux && system

package chaos

import (
	"testing"
	"time"
)

func TestSystemSignals(t *testing.T) { inBothModes(t, time.Minute, signalEpisodes, nil) }

func TestSystemPartitions(t *testing.T) { inBothModes(t, time.Minute, partitionEpisodes, newNetwork) }
