//go:build soak

package librados_test

import "testing"

func TestSoakAThousandSnapshotsAreRemovedUnderLoad(t *testing.T) { removeUnderLoad(t, 1000) }
