package store

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/device"
	"github.com/shoal-storage/shoal/internal/store/device/crashdev"
	"github.com/shoal-storage/shoal/internal/store/extmap"
	"github.com/shoal-storage/shoal/internal/store/index"
)

// fsck checks a rig that is off, and fails if that changes anything.
func (r *rig) fsck() *FsckReport {
	r.Helper()
	dev, before := r.dev, r.indexFiles()
	dev.SetHook(func(crashdev.Op) error { return errors.New("fsck wrote to the device") })
	defer dev.SetHook(nil)
	report, err := fsck(r.Context(), Options{IndexDir: indexDir, Cluster: testLabel.Cluster, OSD: testLabel.OSD, Memory: r.memory}, r.files, dev)
	if must(r, err); !reflect.DeepEqual(before, r.indexFiles()) {
		r.Fatal("fsck changed the index")
	}
	return report
}

func (r *rig) stopAndFsck() *FsckReport {
	r.Helper()
	settle(r, r.Store)
	r.powerOff(r.dev.CrashKeeping(loseAll))
	return r.fsck()
}

func wantProblems(t *testing.T, got []string, mentions ...string) {
	t.Helper()
	for _, mention := range mentions {
		if len(got) != len(mentions) || !slices.ContainsFunc(got, func(line string) bool { return strings.Contains(line, mention) }) {
			t.Fatalf("problems %q, want %q", got, mentions)
		}
	}
}

func TestFsckNamesEveryBadRange(t *testing.T) {
	r := newRig(t, 8<<20)
	put(t, r.Store, "a", noise(1, 2*extmap.Size+2000))
	put(t, r.Store, "sound", noise(2, 5000))
	must(t, r.Check())
	// These are in the journal alone.
	put(t, r.Store, "late\n", noise(3, 2000))
	r.delta("a", nil, object.Effect{Kind: object.Lost, Off: 2 * extmap.Size, Len: 1})
	d := r.PG(wholePool)
	mustAppend(t, d, nextEntry(d, "pending", noise(4, blockSize), writeAt(0, noise(4, blockSize))))
	settle(t, r.Store)
	d.SetStanding(object.Standing{Promised: 2})
	damages["rot"](r, 1)
	damages["EIO"](r, 2)
	r.dev.Rot(r.blockOffset("late\n", 0))
	r.dev.Rot(int64(r.pg(wholePool).pending[0].extents[0].Start) * blockSize)
	r.dev.Rot(30)

	report := r.stopAndFsck()
	wantProblems(t, report.Problems, "labels is damaged", `"a": bytes 4096-12287 fail`, `"a": bytes 524288-526287 fail`,
		`"late\n": bytes 0-1999 fail`, `"pending", data of pending entry 4: bytes 0-4095`)
	if report.PGs != 1 || report.Objects != 3 || report.Bytes != 2*extmap.Size+9000 {
		t.Fatalf("%+v", report)
	}
}

func TestFsckGoesOnPastInconsistencies(t *testing.T) {
	r := newRig(t, 8<<20)
	put(t, r.Store, "a", noise(1, blockSize))
	put(t, r.Store, "b", noise(2, blockSize))
	p := r.pg(wholePool)
	b := p.node(key("b"))
	b.inline = p.node(key("a")).inline
	p.putRow(key("b"), b)
	p.rows.Put(appendShardKey(nil, 99, 0), []byte{0})
	must(t, r.checkpointNow())
	wantProblems(t, r.stopAndFsck().Problems, "owned twice", "is leaked", `\x00c\x00\x00": nothing owns it`)
}

func TestFsckBoundsItsList(t *testing.T) {
	r := newRig(t, 8<<20)
	for i := range maxProblems + 7 {
		c := wholeCopy(fmt.Sprint(i), []byte("x"))
		c.Effects = append(c.Effects, object.Effect{Kind: object.Lost, Len: 1})
		mustCopy(t, r.PG(wholePool), c)
	}
	if got := r.stopAndFsck().Problems; len(got) != maxProblems+1 || got[maxProblems] != "and 7 more problems" {
		t.Fatalf("%d lines, ending in %q", len(got), got[max(0, len(got)-1):])
	}
}

func TestAuditInWindowsFindsTheSame(t *testing.T) {
	r := newRig(t, 8<<20)
	for i := range 20 {
		change(t, r.Store, fmt.Sprint(i), nil, setAttr)
	}
	p := r.pg(wholePool)
	p.putRow(key("3"), p.node(key("12")))
	must(t, r.checkpointNow())
	for window := 1; window <= 12; window++ {
		must(t, r.index.Read(func(rows index.Rows) error {
			a := r.newAudit(t.Context(), rows)
			a.window = window
			a.run()
			wantProblems(t, a.lines(), "id 13 is used twice", `\x04\x01k": nothing owns it`)
			return nil
		}))
	}
}

func TestFsckReportsADamagedJournal(t *testing.T) {
	r := newRig(t, 8<<20)
	slot := int64(r.tail.Load())
	put(t, r.Store, "a", []byte("x"))
	r.dev.Rot(headSize + slot*blockSize + 70)
	wantProblems(t, r.stopAndFsck().Problems, "journal is damaged")
}

func TestFsckOfAFile(t *testing.T) {
	t.Parallel()
	f := newFileStore(t, MinSize)
	storeAssortedSizes(f)
	if _, err := Fsck(t.Context(), f.opts); !errors.Is(err, device.ErrBusy) {
		t.Fatalf("while open: %v", err)
	}
	must(t, f.Close())
	report, err := Fsck(t.Context(), f.opts)
	if must(t, err); len(report.Problems) > 0 || report.Objects != int64(len(assortedSizes)) {
		t.Fatalf("%+v", report)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Fsck(cancelled, f.opts); !errors.Is(err, context.Canceled) {
		t.Fatalf("cancelled: %v", err)
	}
	o := f.opts
	o.IndexDir += "-gone"
	report, err = Fsck(t.Context(), o)
	must(t, err)
	wantProblems(t, report.Problems, "index is not in")
	o.OSD++
	_, err = Fsck(t.Context(), o)
	wantError(t, err, "not osd.8")
}
