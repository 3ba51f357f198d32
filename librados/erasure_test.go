package librados_test

import (
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
	"github.com/shoal-storage/shoal/rados"
)

// onCodedPools runs other tests on pools of a code, with so many of its OSDs stopped.
func onCodedPools(t *testing.T, data, parity, stopped int, tests ...func(*testing.T)) {
	if testing.Short() {
		t.Skip("repeats other tests")
	}
	cluster, before := ownCluster(t, embedded.OSDs(data+parity)), ground
	t.Cleanup(func() { ground = before })
	ground.cluster = func() (*embedded.Cluster, error) { return cluster, nil }
	ground.pool = []librados.CreatePoolOption{librados.PoolErasure(data, parity), librados.PoolMinSize(data)}
	for id := range rados.OSDID(stopped) {
		if err := cluster.StopOSD(id); err != nil {
			t.Fatal(err)
		}
	}
	for _, test := range tests {
		name := path.Ext(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name())[1:]
		t.Run(strings.TrimPrefix(name, "Test"), test)
	}
}

// dataTests are the quick tests whose outcome depends on how shards are read and written.
var dataTests = []func(*testing.T){
	TestPlainObject, TestEffectsAndCompoundRead, TestPoolSnapshots,
	TestSparseReadsAndChangesComeInPages, TestRangesAgainstAModel, TestPipelineOnOneObject,
}

// otherTests are quick too, and cover the remaining ops.
var otherTests = []func(*testing.T){
	TestPutKeepsAttrsAndRemoveDropsThem, TestGuards, TestCompareAndSwapLosesNoUpdate, TestXattrs, TestOmap,
	TestListAndNamespaces, TestLimitsAndBadArguments, TestSnapshotSets, TestSnapshotsAgainstAModel,
	TestStripedObjectHasAttrsAndGuards, TestLocks, TestWatchAndNotify,
}

func TestHeavyCodedPool(t *testing.T) {
	onCodedPools(t, 4, 2, 0, slices.Concat(dataTests, otherTests)...)
}

func TestDegradedCodedPool(t *testing.T) { onCodedPools(t, 4, 2, 2, dataTests...) }
