package store

import (
	"bytes"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/device/crashdev"
)

// newRigWithStuckIndex returns a store whose checkpoints hang, and a function
// that crashes it and boots a sound one.
func newRigWithStuckIndex(t *testing.T) (r *rig, crash func()) {
	r = formatRig(t, 8<<20)
	stuck, released := &atomic.Bool{}, make(chan struct{})
	r.wrap = func(files vfs.FS) vfs.FS {
		return errorfs.Wrap(files, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if stuck.Load() && op.Kind == errorfs.OpCreate && strings.HasSuffix(op.Path, ".sst") {
				select {
				case <-released:
				case <-t.Context().Done():
				}
			}
			return nil
		}))
	}
	r.boot()
	stuck.Store(true)
	return r, func() {
		dev, files := r.dev.CrashKeeping(loseAll), r.files.CrashClone(vfs.CrashCloneCfg{})
		close(released)
		r.kill()
		r.dev, r.files, r.wrap = dev, files, nil
		r.boot()
	}
}

func TestSpilledRecordLastsUntilItsCheckpoint(t *testing.T) {
	r, crash := newRigWithStuckIndex(t)
	d, w := r.PG(wholePool), &object.Rewrite{}
	for seq := range object.Seq(1000) {
		w.History = append(w.History, object.Change{Pos: object.Pos{Ballot: 1, Seq: seq + 1}, Key: key(strings.Repeat("n", 1000))})
	}
	room := d.Room()
	if len(encodeChanges(w.History)) < 2*int(r.sb.ringBlocks)*blockSize {
		t.Fatal("the record must exceed the ring")
	}
	_, err := d.Rewrite(w)
	must(t, err)
	settle(t, r.Store)
	put(t, r.Store, "filler", noise(1, int(d.Room())))
	change(t, r.Store, "filler", nil, object.Effect{Kind: object.Remove})
	settle(t, r.Store)
	crash()
	d = r.PG(wholePool)
	if !bytes.Equal(encodeChanges(d.History(0, 1000)), encodeChanges(w.History)) || d.Room() != room {
		t.Fatalf("the history differs, or room went from %d to %d", room, d.Room())
	}
}

func TestFullRingWaitsForTheIndex(t *testing.T) {
	r, crash := newRigWithStuckIndex(t)
	d := r.PG(wholePool)
	before := r.flushSoon()
	var last object.Ticket
	for i := range 1000 {
		last = mustCopy(t, d, wholeCopy(fmt.Sprint(i), noise(1, 1000)))
	}
	eventually(t, "the committer waits", func() bool {
		started := r.acked.Load() > uint64(before)
		r.mu.Lock()
		defer r.mu.Unlock()
		return started && r.progress != nil || r.isDurable(last)
	})
	acked := object.Ticket(r.acked.Load())
	crash()
	if n := r.PG(wholePool).Usage().Objects; acked <= before || acked == last || n < int64(acked-before) {
		t.Fatalf("%d of 1000 objects were acknowledged, and %d survived", acked-before, n)
	}
}

// A killed process leaves a group that shows but is not durable. If the replay's
// seal could outlast that group, the next replay would take it for rot.
func TestReplayFlushesWhatItFinds(t *testing.T) {
	r := newRig(t, 8<<20)
	entered, _ := r.stallFlushes()
	r.PG(wholePool).SetStanding(object.Standing{Promised: 1})
	receive(t, entered)
	seal := headSize + int64(r.tail.Load()+1)*blockSize
	dev := r.dev.Restart()
	r.kill()

	r.dev = dev
	written := false
	dev.SetHook(func(op crashdev.Op) error {
		if written {
			return crashdev.ErrPowerLost
		}
		written = op == crashdev.Write
		return nil
	})
	wantError(t, r.tryBoot(), "lost power")
	r.powerOff(dev.CrashKeeping(func(b crashdev.Block) uint8 {
		if b.Off == seal {
			return 0xff
		}
		return 0
	}))
	if r.boot(); r.PG(wholePool).State().Promised != 1 {
		t.Fatal("a record that a replay had marked is gone")
	}
}
