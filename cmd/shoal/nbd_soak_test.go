//go:build soak && linux

package main

import (
	"testing"
	"time"
)

func TestSoakNBDOutage(t *testing.T) { outlastOutage(startLab(t, "--mons", "1"), 3*time.Minute) }
