//go:build soak

package rbd

import "testing"

func TestSoakImagesOnACodedPool(t *testing.T) {
	onCodedPools(t, 0, TestInterruptedAtEveryStep, TestDiffsReplayAHistory, TestBadDiffsLeaveTheImageAsItWas, TestTakeOverRefusesLateWrites)
}

func TestSoakImagesOnADegradedCodedPool(t *testing.T) {
	onCodedPools(t, 2, TestAgainstModel, TestDiffsReplayAHistory, TestConcurrentCopyUp, TestImportAndExport)
}
