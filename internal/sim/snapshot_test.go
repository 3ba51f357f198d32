package sim

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

func (s *stage) snapshot(set clustermap.SnapSet) rados.SnapID {
	id := s.Mon.Snapshot(set)
	s.client.CatchUp()
	return id
}

const absent = "(absent)"

func (s *stage) expectAt(name string, id rados.SnapID, want string) {
	s.t.Helper()
	r := s.await(s.client.Start(name, s.GetAt(id))).Reply
	got := string(r.Data.B)
	if r.Code == rados.NoObject {
		got = absent
	} else if r.Code != rados.OK {
		got = r.Code.Error()
	}
	if got != want {
		s.t.Fatalf("%s@%d holds %q, want %q", name, id, got, want)
	}
}

func inSet(set clustermap.SnapSet, op osdproto.Op) osdproto.Op {
	op.Set = set
	return op
}

// unchecked runs an op that the model of histories does not know.
func (s *stage) unchecked(name string, op osdproto.Op) osdproto.Reply {
	s.t.Helper()
	op.Key = object.NewKey("", name)
	return s.await(s.client.start(op)).Reply
}

func (s *stage) overflowLog() {
	for i := range 12 {
		s.do("filler", Put(fmt.Sprint(i)))
	}
}

func TestSnapshotsOfASetLeaveOthersAlone(t *testing.T) {
	s := newStage(t, rados.AckAll, nil)
	s.do("in", inSet(7, Put("1")))
	s.do("out", Put("1"))
	own := s.snapshot(7)
	s.do("in", Put("2")) // It remembers its set.
	s.do("out", Put("2"))
	if n := s.a.Disk(0).Usage().Clones; n != 1 {
		t.Fatalf("%d clones, want 1", n)
	}
	all := s.snapshot(0)
	s.do("in", Remove())
	s.do("out", Put("3"))
	s.expectAt("in", own, "1")
	s.expectAt("in", all, "2")
	s.expectAt("out", all, "2")

	s.do("in", inSet(7, Put("4")))
	if r := s.unchecked("in", inSet(8, Put("5"))); r.Code != rados.Invalid {
		t.Fatalf("a write in another set gave %v", r.Code)
	}
	s.Mon.RemoveSnapshot(own)
	s.client.CatchUp()
	s.expectAt("in", own, rados.NoSnapshot.Error())
}

func TestBackdatedObjectShowsSinceItLastExisted(t *testing.T) {
	s := newStage(t, rados.AckAll, nil)
	before := s.snapshot(0)
	s.do("x", Put("old"))
	during := s.snapshot(0)
	s.do("x", Remove())
	after := s.snapshot(0)
	op := Put("filled")
	op.Backdate = true
	s.do("x", op)
	s.do("x", Put("new"))
	s.expectAt("x", before, absent)
	s.expectAt("x", during, "old")
	s.expectAt("x", after, "filled")
	s.calls = nil // The model knows no snapshot that changes.
}

func TestListingAndChangesAtASnapshot(t *testing.T) {
	s := newStage(t, rados.AckAll, nil)
	for _, name := range []string{"kept", "changed", "removed"} {
		s.do(name, Put("abcdef"))
	}
	id := s.snapshot(0)
	s.do("changed", WriteAt(1, "X"))
	s.do("changed", Write("", object.Effect{Kind: object.Truncate, Off: 4}))
	s.do("removed", Remove())
	s.do("added", WriteAt(2, "new"))

	for snap, want := range map[rados.SnapID][]string{0: {"added", "changed", "kept"}, id: {"changed", "kept", "removed"}} {
		call := s.client.start(osdproto.Op{Kind: osdproto.List, Snap: snap})
		if got := slices.Sorted(slices.Values(s.await(call).Reply.Names)); !slices.Equal(got, want) {
			t.Errorf("snapshot %d lists %q, want %q", snap, got, want)
		}
	}
	all := object.Range{Len: 100}
	for name, want := range map[string][]object.Range{"kept": nil, "changed": {{Off: 1, Len: 1}, {Off: 4, Len: 2}}, "added": {{Off: 2, Len: 3}}} {
		r := s.unchecked(name, osdproto.Op{Kind: osdproto.Read, Queries: []osdproto.Query{{Kind: osdproto.GetChanges, Range: all, Since: id}}})
		if a := r.Answers[0]; !slices.Equal(a.Extents, want) || a.Was.Exists() == (name == "added") {
			t.Errorf("%s: changes %v since %+v, want %v", name, a.Extents, a.Was, want)
		}
	}
	r := s.unchecked("added", osdproto.Op{Kind: osdproto.Read, Queries: []osdproto.Query{{Kind: osdproto.GetSparse, Range: all}}})
	if string(r.Data.B) != "new" || !slices.Equal(r.Answers[0].Extents, []object.Range{{Off: 2, Len: 3}}) {
		t.Errorf("a sparse read gave %q in %v", r.Data.B, r.Answers[0].Extents)
	}
}

func TestRecoveryMovesWhatVersionsShareOnlyOnce(t *testing.T) {
	for name, tune := range map[string]func(*pg.Config){"from the log": nil, "by backfill": shortLog} {
		t.Run(name, func(t *testing.T) {
			const size, versions = 10_000, 20
			s := newStage(t, rados.AckQuorum, tune)
			s.kill(s.c)
			s.do("x", Put(strings.Repeat("a", size)))
			for i := range versions {
				s.snapshot(0)
				s.do("x", WriteAt(int64(i), "b"))
				s.do("x", Write("", object.Effect{Kind: object.SetAttr, Space: object.Omap, Key: fmt.Sprint(i % 3), Value: fmt.Sprint(i)}))
			}
			s.overflowLog()
			pulled := listen[*pg.Pulled](s, true, nil)
			s.c.Restart()
			s.serves(s.a, s.b, s.c)
			moved := int64(0)
			for _, m := range pulled.msgs {
				for _, piece := range m.Pieces {
					moved += object.DataLen(piece.Copy.Effects)
				}
			}
			if clones := s.c.Disk(0).Usage().Clones; clones != versions || moved < size || moved > size+10*versions {
				t.Errorf("%d clones arrived in %d bytes", clones, moved)
			}
		})
	}
}

// A learner that has nothing of a name must not take a new head for the whole family.
func TestLearnerDoesNotStartAFamilyInTheMiddle(t *testing.T) {
	s := newStage(t, rados.AckQuorum, shortLog)
	s.kill(s.c)
	s.do("x", Put("first"))
	s.snapshot(0)
	s.do("x", Remove())
	s.overflowLog()
	pulls := listen[*pg.Pull](s, false, nil)
	s.c.Restart()
	pulls.await(1)
	s.do("x", Put("second"))
	s.snapshot(0)
	s.do("x", Put("third"))
	pulls.release()
	s.serves(s.a, s.b, s.c)
}

// The cursor is past the head when the last clone arrives, which leaves the head at that clone's version.
func TestBackfillThatCrashesInsideAFamily(t *testing.T) {
	s := newStage(t, rados.AckQuorum, shortLog)
	live := func(data string) {
		s.do("x", Put(data))
		s.snapshot(0)
		s.do("x", Remove())
	}
	live("first")
	s.Run(2 * time.Second)
	s.kill(s.c)
	live("second")
	s.overflowLog()
	s.c.Restart()
	s.until("the clone has arrived", func() bool { return s.c.Disk(0).Usage().Clones == 2 })
	s.c.Journal.Flush(s.c.Journal.Last())
	s.kill(s.c)
	s.c.Restart()
	s.serves(s.a, s.b, s.c)
}

func TestScrubRepairsClones(t *testing.T) {
	for name, harm := range map[string]object.Effect{
		"rot": {Kind: object.Lost, Off: 1, Len: 2}, "other bytes": {Kind: object.Zero, Len: 2}, "missing": {Kind: object.Remove},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, rados.AckAll, nil)
			var ids []rados.SnapID
			for i := range 3 {
				s.do("x", Put(fmt.Sprint("version ", i)))
				ids = append(ids, s.snapshot(0))
			}
			s.a.tamper(object.NewKey("", "x").At(ids[0]), "", harm)
			if found, err := s.Scrub(); err != nil || found.Repaired != 1 || found.Damaged != 0 || found.Objects != 1 {
				t.Fatalf("the scrub found %+v, %v", found, err)
			}
			s.expectAt("x", ids[0], "version 0")
		})
	}
}

// F15. Half of the objects have a clone for each snapshot, and the others one for all.
func TestTrimmingIsLinearAndResumes(t *testing.T) {
	const snapshots, objects = 128, 4
	for _, order := range []string{"oldest first", "newest first"} {
		t.Run(order, func(t *testing.T) {
			s := newStage(t, rados.AckAll, nil)
			write := func(count int, data string) {
				for i := range count {
					s.do(fmt.Sprint(i), Put(data))
				}
			}
			var ids []rados.SnapID
			write(objects, "first")
			for i := range snapshots {
				ids = append(ids, s.snapshot(0))
				write(objects/2, fmt.Sprint(i))
			}
			write(objects, "last")
			if order == "newest first" {
				slices.Reverse(ids)
			}
			clones, before := s.b.Disk(0).Usage().Clones, s.b.Journal.Last()
			for i, id := range ids {
				if i == snapshots/2 {
					s.c.Crash()
				}
				s.Mon.RemoveSnapshot(id)
				s.Run(200 * ms)
			}
			s.c.Restart()
			s.until("all clones are gone", func() bool {
				return !slices.ContainsFunc(s.OSDs, func(o *OSD) bool { return o.Disk(0).Usage().Clones > 0 })
			})
			if changes := int64(s.b.Journal.Last() - before); changes > clones+objects*8 {
				t.Errorf("dropping %d clones took %d changes", clones, changes)
			}
		})
	}
}

func TestTrimmingHoldsItsLimit(t *testing.T) {
	const objects, perSecond = 100, 10
	s := newStage(t, rados.AckAll, func(c *pg.Config) { c.PageItems = 2 })
	settings := s.Mon.State.Map().Settings
	settings.TrimLimit = perSecond * 256 << 10
	must(s.Mon.State.SetSettings(settings))
	var id rados.SnapID
	for round := range 2 {
		for i := range objects {
			s.do(fmt.Sprint(i), Put("x"))
		}
		if round == 0 {
			id = s.snapshot(0)
		}
	}
	s.Mon.RemoveSnapshot(id)
	s.Run(5 * time.Second)
	if gone := objects - s.a.Disk(0).Usage().Clones; gone < 45 || gone > 55 {
		t.Errorf("%d clones went in 5 s, at a limit of %d a second", gone, perSecond)
	}
}

func TestWatches(t *testing.T) {
	s := newStage(t, rados.AckQuorum, nil)
	w, mute := s.NewClient().Watch("x"), s.NewClient().Watch("x")
	mute.Silent = true
	spells := func(n int) {
		t.Helper()
		s.until("the watchers are registered", func() bool { return len(w.Spells) >= n && len(mute.Spells) >= n })
		if len(w.Spells) != n {
			t.Fatalf("the watcher has had %d tokens, want %d", len(w.Spells), n)
		}
	}
	notify := func(silent ...*Watcher) {
		t.Helper()
		call := s.await(s.client.Notify("x", time.Second))
		want := []osdproto.Note{{ID: w.id, Payload: "re " + call.request.Talk.Payload}}
		for _, other := range silent {
			want = append(want, osdproto.Note{ID: other.id, Silent: true})
		}
		if !reflect.DeepEqual(call.Reply.Notes, want) {
			t.Fatalf("responses %+v, want %+v", call.Reply.Notes, want)
		}
	}
	spells(1)
	notify(mute)

	s.kill(s.c) // The same primary leads the next ballot, so nothing is lost.
	s.serves(s.a, s.b)
	s.Run(3 * osdproto.WatchLife)
	notify(mute)
	spells(1)

	s.c.Restart()
	s.serves(s.a, s.b, s.c)
	s.kill(s.a)
	spells(2)
	notify(mute)

	mute.Idle = true
	s.Run(osdproto.PollTime + osdproto.WatchLife + 3*time.Second)
	notify()
}

func TestRangeOfSharedKeysIsLimited(t *testing.T) {
	s := newStage(t, rados.AckAll, nil)
	value := strings.Repeat("v", rados.MaxOmapValue)
	const keys = osdproto.MaxSharedKeys * osdproto.SharedKeyBytes / rados.MaxOmapValue
	set := func() {
		for i := range keys {
			s.unchecked("x", Write("", object.Effect{Kind: object.SetAttr, Space: object.Omap, Key: fmt.Sprintf("k%02d", i), Value: value}))
		}
	}
	remove := func(from, to string, want rados.Code) {
		t.Helper()
		if r := s.unchecked("x", Write("", object.Effect{Kind: object.DeleteAttrs, Space: object.Omap, Key: from, Value: to})); r.Code != want {
			t.Fatalf("removing from %q to %q gave %v, want %v", from, to, r.Code, want)
		}
	}
	s.snapshot(0)
	set()
	remove("k", "", rados.OK) // No snapshot shows them.
	set()
	id := s.snapshot(0)
	remove("k", "", rados.TooLarge)
	remove("k01", "", rados.OK)
	set()
	remove("k", "", rados.TooLarge)
	remove("", "", rados.OK)
	s.Mon.RemoveSnapshot(id)
}

func TestRepairOfACloneHoldsBackItsHead(t *testing.T) {
	s := newStage(t, rados.AckAll, nil)
	s.do("x", Put("first"))
	id := s.snapshot(0)
	s.do("x", Put("second"))
	s.a.tamper(object.NewKey("", "x").At(id), "", object.Effect{Kind: object.Lost, Len: 2})
	pulls := listen[*pg.Pull](s, false, nil)
	read := s.client.Start("x", s.GetAt(id))
	pulls.await(1)
	write := s.client.Start("x", Append("!"))
	if s.Run(time.Second); write.Done {
		t.Fatal("the head was written during the repair")
	}
	pulls.release()
	if s.await(write); string(s.await(read).Reply.Data.B) != "first" {
		t.Fatalf("the snapshot holds %q", read.Reply.Data.B)
	}
}
