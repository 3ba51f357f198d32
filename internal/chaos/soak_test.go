//go:build linux && soak

package chaos

import (
	"cmp"
	"testing"
	"time"
)

func TestSoakSignals(t *testing.T) { inBothModes(t, 30*time.Minute, signalEpisodes, nil) }

func TestSoakOverload(t *testing.T) { overload(t, 128, cmp.Or(*durationFlag, 5*time.Minute)) }
