//go:build soak

package librados_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/rados"
)

func TestSoakAThousandSnapshotsAreRemovedUnderLoad(t *testing.T) { removeUnderLoad(t, 1000) }

func TestSoakEveryTwoLostAreRebuiltOntoSpares(t *testing.T) { rebuildOntoSpares(t, pairsOfSix()) }

func TestSoakEveryOpOnCodedPools(t *testing.T) {
	tests := append(slices.Concat(dataTests, otherTests),
		TestSnapshotIsAConsistentCut, TestStripedObjectsInSnapshots, TestRollbackWritesOnlyDifferences, TestRollbackIsAtomicAmongWriters,
		TestStripingAgainstAModel, TestRacingWritersReadersAndCollectors, TestFencing, TestLockExcludes, TestHowWatchesEnd)
	for _, stopped := range []int{0, 2} {
		t.Run(fmt.Sprint("without ", stopped), func(t *testing.T) { onCodedPools(t, 4, 2, stopped, tests...) })
	}
}

func TestSoakCodedPipelinesWhileOSDsRestart(t *testing.T) {
	onCodedPools(t, 4, 2, 0, pipelinesThroughRestarts)
}

func pipelinesThroughRestarts(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			e, rnd := newEnv(t), rand.New(noise(seed))
			var stop atomic.Bool
			var g errgroup.Group
			g.Go(func() (err error) {
				for err == nil && !stop.Load() {
					ids := rnd.Perm(6)[:1+rnd.IntN(3)]
					for _, id := range ids {
						time.Sleep(time.Duration(rnd.IntN(300)) * time.Millisecond)
						err = errors.Join(err, e.cluster.StopOSD(rados.OSDID(id)))
					}
					for _, id := range ids {
						time.Sleep(time.Duration(rnd.IntN(300)) * time.Millisecond)
						err = errors.Join(err, e.cluster.StartOSD(e.ctx, rados.OSDID(id)))
					}
				}
				return err
			})
			defer func() {
				stop.Store(true)
				e.ok(g.Wait())
				e.ok(e.client.WaitSettled(e.ctx))
				e.scrubRepairs(0)
			}()
			e.pipeline(seed, 50_000<<seed, 4000>>(seed/2))
		})
	}
}

func TestSoakRangesOnCodedPools(t *testing.T) {
	for _, c := range []struct{ data, parity, stopped int }{{4, 2, 0}, {4, 2, 2}, {2, 1, 0}, {2, 1, 1}, {3, 2, 1}} {
		t.Run(fmt.Sprintf("%d+%d without %d", c.data, c.parity, c.stopped), func(t *testing.T) {
			onCodedPools(t, c.data, c.parity, c.stopped, manyRanges, deepPipelines)
		})
	}
}

func TestSoakTheLargestCodedObject(t *testing.T) {
	for _, stopped := range []int{0, 2} {
		t.Run(fmt.Sprint("without ", stopped), func(t *testing.T) { onCodedPools(t, 4, 2, stopped, largestObject) })
	}
}

func manyRanges(t *testing.T) {
	rangesAgainstAModel(t, 3, 70_000, 1000)
	rangesAgainstAModel(t, 4, 20<<20, 60)
}

func deepPipelines(t *testing.T) {
	pipelineOnOneObject(t, 3, 50_000, 5000)
	pipelineOnOneObject(t, 4, 8<<20, 300)
}

func largestObject(t *testing.T) {
	t.Run("model", func(t *testing.T) { rangesAgainstAModel(t, 5, rados.MaxObject, 15) })
	e, data := newEnv(t), random(1, rados.MaxObject)
	e.ok(e.pool.Put(e.ctx, "o", data))
	copy(data[1:], random(2, rados.MaxObject-2))
	e.ok(e.pool.WriteAt(e.ctx, "o", data[1:rados.MaxObject-1], 1))
	e.holds("o", data)
}
