package rbd

import (
	"path"
	"reflect"
	"runtime"
	"testing"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
	"github.com/shoal-storage/shoal/rados"
)

// onCodedPools runs other tests on 4+2 pools, with so many of the six OSDs stopped.
func onCodedPools(t *testing.T, stopped rados.OSDID, tests ...func(*testing.T)) {
	if testing.Short() {
		t.Skip("repeats other tests")
	}
	cluster, before := ownCluster(t, embedded.OSDs(6)), ground
	t.Cleanup(func() { ground = before })
	ground.cluster = func() (*embedded.Cluster, error) { return cluster, nil }
	ground.pool = []librados.CreatePoolOption{librados.PoolErasure(4, 2), librados.PoolMinSize(4)}
	for id := range stopped {
		must(t, cluster.StopOSD(id))
	}
	for _, test := range tests {
		t.Run(path.Ext(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name())[len(".Test"):], test)
	}
}

func TestHeavyImagesOnACodedPool(t *testing.T) {
	onCodedPools(t, 0, TestAgainstModel, TestDiscardFreesSpaceAndHidesTheParent, TestConcurrentCopyUp, TestFarOffsets,
		TestImportAndExport, TestDiffsAreSmallAndReachFar, TestDiffRecordsApplyInOrder, TestOneWriterAndHandOver)
}
