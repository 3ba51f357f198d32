package store

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/device/crashdev"
	"github.com/shoal-storage/shoal/rados"
)

func mustCopy(t testing.TB, d object.Disk, c *object.Copy) object.Ticket {
	t.Helper()
	ticket, err := d.Copy(c, false)
	must(t, err)
	return ticket
}

// inOneGroup makes its changes while the committer is held in an earlier flush.
func (r *rig) inOneGroup(entered chan struct{}, verdict chan error, changes func()) {
	r.allPGs()[0].Sync()
	receive(r, entered)
	changes()
	verdict <- nil
}

// S1: one group allocates and frees an extent, and a later one that reuses it is torn.
func TestS1ReusedExtentDoesNotCondemnItsFirstGroup(t *testing.T) {
	for _, afterFlush := range []bool{false, true} {
		t.Run(fmt.Sprint("reused after the flush=", afterFlush), func(t *testing.T) {
			r := newRig(t, 2<<20)
			d := r.PG(wholePool)
			entered, verdict := r.stallFlushes()
			// Two of these do not fit the device together.
			size := int(d.Room()/blockSize-4) * blockSize
			reuse := func() { mustCopy(t, d, wholeCopy("second", noise(2, size))) }
			var first object.Ticket
			r.inOneGroup(entered, verdict, func() {
				mustCopy(t, d, wholeCopy("first", noise(1, size)))
				mustCopy(t, d, &object.Copy{Key: key("first"), Mode: object.CopyAbsent})
				first = mustCopy(t, d, wholeCopy("witness", []byte("kept")))
				if !afterFlush {
					reuse()
				}
			})
			receive(t, entered)
			verdict <- nil
			eventually(t, "the first group is acknowledged", func() bool { return r.acked.Load() >= uint64(first) })
			if afterFlush {
				reuse()
			}
			// Flushes go through until one has the second object's data before it.
			for receive(t, entered); r.dev.Unflushed() < size; receive(t, entered) {
				verdict <- nil
			}
			r.powerOff(r.dev.CrashKeeping(func(b crashdev.Block) uint8 {
				if r.inJournal(b) {
					return 0
				}
				return 0xff
			}))
			r.boot()
			expect(t, r.Store, "witness", []byte("kept"))
			if n := r.PG(wholePool).Usage().Objects; n != 1 {
				t.Fatalf("%d objects, want only the witness", n)
			}
		})
	}
}

// S2: crash, replay, write less than before, crash.
func TestS2DroppedTailStaysDropped(t *testing.T) {
	r := newRig(t, 8<<20)
	data := noise(1, 2*blockSize)
	// tear crashes during the flush of the changes, and keeps the journal's or the data's blocks.
	tear := func(keepJournal bool, changes func(d object.Disk)) {
		entered, _ := r.stallFlushes()
		changes(r.PG(wholePool))
		receive(t, entered)
		r.powerOff(r.dev.CrashKeeping(func(b crashdev.Block) uint8 {
			if r.inJournal(b) == keepJournal {
				return 0xff
			}
			return 0
		}))
	}
	tear(true, func(d object.Disk) {
		long := object.Effect{Kind: object.SetAttr, Key: "pad", Value: string(noise(2, 3*blockSize))}
		mustAppend(t, d, nextEntry(d, "dropped", data, writeAt(0, data), long))
	})
	// Without an audit, whose checkpoint would hide the tail by itself.
	must(t, r.tryBoot())
	if last := r.PG(wholePool).State().Last; last.Seq != 0 {
		t.Fatalf("an entry without its data was kept: %+v", last)
	}
	// The same bytes go to the same blocks, which is all that the dropped group lacked.
	tear(false, func(d object.Disk) { mustAppend(t, d, nextEntry(d, "short", data, writeAt(0, data))) })
	r.boot()
	if last := r.PG(wholePool).State().Last; last.Seq != 0 {
		t.Fatalf("the dropped entry came back: %+v", last)
	}
	put(t, r.Store, "short", []byte("x"))
	settle(t, r.Store)
	r.crash()
	if got := r.PG(wholePool).List(object.Key{}, 10); len(got) != 1 || got[0].Key.Name != "short" {
		t.Fatalf("objects: %+v", got)
	}
}

// S3: two pipelined 512-byte writes hit one block.
func TestS3PipelinedWritesToOneBlockBothSurvive(t *testing.T) {
	r := newRig(t, 8<<20)
	want := noise(1, 2*blockSize)
	put(t, r.Store, "disk", want)
	d := r.PG(wholePool)
	want = bytes.Clone(want)
	for i := range int64(2) {
		sector := noise(uint64(2+i), 512)
		copy(want[512*(i+1):], sector)
		e := nextEntry(d, "disk", sector, writeAt(512*(i+1), sector))
		e.Prev = e.Seq - 1
		mustAppend(t, d, e)
	}
	settle(t, r.Store)
	r.crash()
	r.PG(wholePool).Apply(3)
	expect(t, r.Store, "disk", want)
	settle(t, r.Store)
	r.crash()
	expect(t, r.Store, "disk", want)
}

// S4: Pebble flushes while an acknowledged entry is pending, then a crash.
func TestS4PendingEntrySurvivesCheckpoints(t *testing.T) {
	r := newRig(t, 8<<20)
	data := noise(1, 3*blockSize+100)
	d := r.PG(wholePool)
	mustAppend(t, d, nextEntry(d, "pending", data, writeAt(0, data)))
	settle(t, r.Store)
	// Another PG takes the ring round twice, so only the index can have the entry.
	for range 2 * r.sb.ringBlocks {
		r.PG(rados.PGID{Pool: 2}).SetStanding(object.Standing{Promised: 1})
		settle(t, r.Store)
	}
	r.crash()
	d = r.PG(wholePool)
	if got, err := fill(d.PendingData(1), int64(len(data))); err != nil || !bytes.Equal(got, data) {
		t.Fatalf("pending data differs: %v", err)
	}
	d.Apply(1)
	expect(t, r.Store, "pending", data)
}

// S5: a group in the middle of the journal rots.
func TestS5RottenGroupIsNotATornTail(t *testing.T) {
	for _, c := range []struct {
		name   string
		within int64
		later  int
	}{{"header", 20, 2}, {"record", 70, 2}, {"last group, sealed by idling", 70, 0}} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, 8<<20)
			d, slot := r.PG(wholePool), r.tail.Load()
			for i := range 1 + c.later {
				d.SetStanding(object.Standing{Promised: rados.Ballot(i + 1)})
				settle(t, r.Store)
			}
			if c.later == 0 {
				eventually(t, "the seal is durable", func() bool { return r.dev.Durable(headSize + int64(slot+1)*blockSize) })
			}
			r.powerOff(r.dev.CrashKeeping(loseAll))
			r.dev.Rot(headSize + int64(slot)*blockSize + c.within)
			err := r.tryBoot()
			if wantError(t, err, "journal is damaged"); !errors.Is(err, rados.Corrupt) {
				t.Fatalf("%v does not match Corrupt", err)
			}
		})
	}
}
