package monstate

import (
	"testing"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

func TestSnapshotsAndTheirRetries(t *testing.T) {
	s := cluster(t, 3)
	pool := firstPG(t, s).Pool
	create := Command{Now: 55, CreateSnapshot: &monproto.CreateSnapshot{Request: rados.UUID{1}, Pool: pool, Name: "a"}}
	first := apply(t, s, create).Snapshot
	if p := s.Map().Pool(pool); first.Snapshot != (clustermap.Snapshot{Pool: pool, ID: 1, Name: "a", Created: 55}) || p.LastSnap != 1 || p.SnapEpoch != first.Epoch {
		t.Fatalf("got %+v in %+v", first, p)
	}
	for range 2 * keptAnswers {
		ok(s.CreateSnapshot(monproto.CreateSnapshot{Request: rados.NewUUID(), Pool: pool, Set: 7}))(t)
	}
	for code, c := range map[rados.Code]Command{
		rados.Exists:     {CreateSnapshot: &monproto.CreateSnapshot{Pool: pool, Name: "a"}},
		rados.Invalid:    {CreateSnapshot: &monproto.CreateSnapshot{Pool: pool, Name: "a\n"}},
		rados.NoPool:     {CreateSnapshot: &monproto.CreateSnapshot{Pool: 9, Name: "b"}},
		rados.NoSnapshot: {RemoveSnapshots: &monproto.RemoveSnapshots{Pool: pool, Set: 7, ID: 1}},
	} {
		refuses(t, s, code, "", c)
	}
	refuses(t, s, rados.Invalid, "empty", Command{CreateSnapshot: &monproto.CreateSnapshot{Pool: pool}})
	refuses(t, s, rados.Invalid, "has no name", Command{CreateSnapshot: &monproto.CreateSnapshot{Pool: pool, Set: 7, Name: "b"}})

	remove := Command{RemoveSnapshots: &monproto.RemoveSnapshots{Request: rados.UUID{2}, Pool: pool, Set: 7}}
	before := s.Map().Epoch
	if epoch := apply(t, s, remove).Epoch; epoch != before+1 || len(s.Map().Snapshots) != 1 || s.Map().Pool(pool).SnapEpoch != epoch {
		t.Fatalf("removing a set led from epoch %d to %d, and left %d snapshots", before, epoch, len(s.Map().Snapshots))
	}
	later := ok(s.CreateSnapshot(monproto.CreateSnapshot{Pool: pool, Set: 7}))(t)
	s = restarted(t, s)
	if apply(t, s, create).Snapshot != first || apply(t, s, remove).Epoch != before+1 {
		t.Error("a retry got another answer")
	}
	ok(s.RemoveSnapshots(monproto.RemoveSnapshots{Pool: pool, Set: 8}))(t)
	if s.Map().Epoch != later.Epoch {
		t.Error("a retry, or the removal of an empty set, changed the map")
	}
}

func TestSnapshotsAreBounded(t *testing.T) {
	s := cluster(t, 3)
	inc := ok(s.snapIncrement(firstPG(t, s).Pool))(t)
	pool := &inc.Pools[0]
	for ; pool.LastSnap < rados.MaxSnapshots; pool.LastSnap++ {
		inc.Snapshots = append(inc.Snapshots, clustermap.Snapshot{Pool: pool.ID, Set: 7, ID: pool.LastSnap + 1})
	}
	s.advance(inc)
	refuses(t, s, rados.TooLarge, "remove some", Command{CreateSnapshot: &monproto.CreateSnapshot{Pool: pool.ID, Set: 8}})
	s = restarted(t, s)
	ok(s.RemoveSnapshots(monproto.RemoveSnapshots{Pool: pool.ID, Set: 7, ID: 5}))(t)
	ok(s.CreateSnapshot(monproto.CreateSnapshot{Pool: pool.ID, Set: 8}))(t)
}
