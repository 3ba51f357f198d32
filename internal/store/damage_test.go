package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/device"
	"github.com/shoal-storage/shoal/internal/store/device/crashdev"
	"github.com/shoal-storage/shoal/rados"
)

const stocked = 12

func stockData(i int) []byte { return noise(uint64(i), 500+i%2*blockSize) }

// stockedRig is off, with objects in several files of the index and in the journal.
func stockedRig(t *testing.T) *rig {
	r := newRig(t, 2<<20)
	for i := range stocked {
		if put(t, r.Store, fmt.Sprint(i), stockData(i)); i%5 == 4 {
			must(t, r.Check())
		}
	}
	settle(t, r.Store)
	r.powerOff(r.dev.CrashKeeping(loseAll))
	return r
}

// twin returns a copy of a rig that is off.
func (r *rig) twin() *rig {
	return &rig{TB: r.TB, dev: r.dev.Clone(), files: r.files.CrashClone(vfs.CrashCloneCfg{}), memory: 1 << 20}
}

// readStock boots and reads everything. Without an error, all of it was right.
func (r *rig) readStock() error {
	r.Helper()
	if err := r.tryBoot(); err != nil {
		return err
	}
	defer r.kill()
	for i := range stocked {
		if got, err := get(r.PG(wholePool), fmt.Sprint(i)); err != nil {
			return err
		} else if !bytes.Equal(got, stockData(i)) {
			r.Fatalf("object %d differs, and there was no error", i)
		}
	}
	return r.Check()
}

func (r *rig) tryWipe() error {
	var files vfs.FS = r.files
	if r.wrap != nil {
		files = r.wrap(files)
	}
	return wipe(files, indexDir, r.dev, testLabel, nil)
}

func (r *rig) expectEmpty() {
	r.Helper()
	if r.boot(); len(r.PGs()) > 0 || usedBytes(r.Store) > 0 || r.Label() != sized(r.dev.Size()) {
		r.Fatalf("after a wipe: PGs %v, %d bytes, label %+v", r.PGs(), usedBytes(r.Store), r.Label())
	}
	r.kill()
}

func (r *rig) indexFiles() map[string][]byte {
	names, err := r.files.List(indexDir)
	must(r, err)
	all := map[string][]byte{}
	for _, name := range names {
		f, err := r.files.Open(indexDir + "/" + name)
		must(r, err)
		all[name], err = io.ReadAll(f)
		must(r, errors.Join(err, f.Close()))
	}
	delete(all, "LOCK")
	return all
}

// replaceFile removes the file if content is nil.
func (r *rig) replaceFile(name string, content []byte) {
	if must(r, r.files.Remove(indexDir+"/"+name)); content != nil {
		f, err := r.files.Create(indexDir+"/"+name, vfs.WriteCategoryUnspecified)
		must(r, err)
		_, err = f.Write(content)
		must(r, errors.Join(err, f.Close()))
	}
}

func TestDamagedIndexIsCorruptOrHarmless(t *testing.T) {
	samples := scale(shorter(12, 2), 200)
	base, corrupt := stockedRig(t), 0
	for name, whole := range base.indexFiles() {
		versions := map[string][]byte{"removed": nil, "emptied": {}, "halved": whole[:len(whole)/2], "zeroed": make([]byte, len(whole))}
		for i := range min(samples, len(whole)) {
			// Every other one is in the last bytes, where a table has its footer.
			at := []int{i * len(whole) / samples, max(0, len(whole)-1-i*60/samples)}[i%2]
			rotten := bytes.Clone(whole)
			rotten[at] ^= 1 << (i % 8)
			versions[fmt.Sprint("rotten at ", at)] = rotten
		}
		for how, content := range versions {
			r := base.twin()
			r.replaceFile(name, bytes.Clone(content))
			found := r.fsck().Problems
			err := r.readStock()
			if err == nil {
				continue
			}
			if corrupt++; !errors.Is(err, rados.Corrupt) || len(found) == 0 {
				t.Fatalf("%s %s: %v; fsck found %q", name, how, err, found)
			}
			must(t, r.tryWipe())
			r.expectEmpty()
		}
	}
	if corrupt < samples {
		t.Fatalf("only %d kinds of damage were noticed", corrupt)
	}
}

// An error that matches Corrupt has the OSD wiped.
func TestFailingFileSystemIsNotDamage(t *testing.T) {
	base := stockedRig(t)
	for calls, reached := int32(0), true; reached; calls += int32(shorter(1, 3)) {
		r, left := base.twin(), &atomic.Int32{}
		left.Store(calls)
		r.wrap = func(files vfs.FS) vfs.FS {
			return errorfs.Wrap(files, errorfs.InjectorFunc(func(op errorfs.Op) error {
				if op.Kind != errorfs.OpFileClose && left.Add(-1) == -1 {
					return []error{syscall.EIO, syscall.EMFILE}[calls%2]
				}
				return nil
			}))
		}
		if err := r.readStock(); errors.Is(err, rados.Corrupt) {
			t.Fatalf("failing call %d: %v", calls, err)
		}
		reached, r.wrap = left.Load() < 0, nil
		if err := r.readStock(); err != nil {
			t.Fatalf("after failing call %d: %v", calls, err)
		}
	}
}

func TestIndexDamagedWhileRunning(t *testing.T) {
	tables := func(damage func(path string) error) func(string) error {
		return func(dir string) error {
			paths, err := filepath.Glob(dir + "/*.sst")
			for _, path := range paths {
				if failed := damage(path); !errors.Is(failed, os.ErrNotExist) { // Obsolete ones are deleted in the background.
					err = errors.Join(err, failed)
				}
			}
			return err
		}
	}
	for name, damage := range map[string]func(dir string) error{
		"folder removed": os.RemoveAll,
		"tables emptied": tables(func(path string) error { return os.Truncate(path, 0) }),
		"tables rotten": tables(func(path string) error { // All of each, since Open reads only some blocks.
			info, err := os.Stat(path)
			if err == nil {
				overwrite(t, path, 0, noise(1, int(info.Size())))
			}
			return err
		}),
	} {
		t.Run(name, func(t *testing.T) {
			opts, failed := optionsIn(t.TempDir()), make(chan error, 1)
			opts.Memory, opts.OnFail = 1<<20, func(err error) { failed <- err }
			f := formatAndOpen(t, opts, MinSize)
			for i := range 500 {
				mustCopy(t, f.PG(wholePool), wholeCopy(fmt.Sprint(i), noise(1, 1000)))
			}
			f.reopen()
			// A compaction that is due would replace the tables while they are being damaged.
			if !f.index.Shrink(t.Context()) {
				t.Fatal("the index was not compacted")
			}
			must(t, damage(opts.IndexDir))
			for _, err := range []error{f.Check(), receive(t, failed), f.Close()} {
				if !errors.Is(err, rados.Corrupt) {
					t.Errorf("got %v", err)
				}
			}
			f.Store = nil
			if _, err := Open(opts); !errors.Is(err, rados.Corrupt) {
				t.Fatalf("Open: %v", err)
			}
			must(t, Wipe(opts.IndexDir, opts.Device, opts.Cluster, opts.OSD))
			f.reopen()
			put(t, f.Store, "new", noise(2, 9000))
			f.reopen()
			if expect(t, f.Store, "new", noise(2, 9000)); f.PG(wholePool).Usage().Objects != 1 {
				t.Fatal("old objects came back")
			}
		})
	}
}

func TestUnreadableJournalBlockMattersOnlyWhereNeeded(t *testing.T) {
	r := newRig(t, 8<<20)
	r.PG(wholePool).SetStanding(object.Standing{Promised: 1})
	settle(t, r.Store)
	slot := int64(r.tail.Load())
	r.powerOff(r.dev.CrashKeeping(loseAll))
	needed := r.twin()
	r.dev.Spoil(headSize + (slot+20)*blockSize)
	if r.boot(); r.PG(wholePool).State().Promised != 1 {
		t.Fatal("the promise was lost")
	}
	// No mark covers the group, and yet it was acknowledged.
	needed.dev.Spoil(headSize + slot*blockSize)
	if err := needed.tryBoot(); !errors.Is(err, rados.Corrupt) {
		t.Fatalf("got %v", err)
	}
	must(t, needed.tryWipe())
	needed.expectEmpty()
}

// crashAt counts r's changes to its device and files down in left. The rig that
// it returns becomes what a loss of power at the last one would leave.
func (r *rig) crashAt(left *atomic.Int32, unsyncedPercent int) *rig {
	after, rng := &rig{TB: r.TB, memory: r.memory}, rand.New(rand.NewPCG(uint64(left.Load()), 0))
	count := func() error {
		if left.Add(-1) == -1 {
			after.files = r.files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: unsyncedPercent, RNG: rng})
			after.dev = r.dev.Clone().Crash(rng)
		}
		return nil
	}
	r.dev.SetHook(func(crashdev.Op) error { return count() })
	r.wrap = func(files vfs.FS) vfs.FS {
		return errorfs.Wrap(files, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind.ReadOrWrite() == errorfs.OpIsRead {
				return nil
			}
			return count()
		}))
	}
	return after
}

func TestInterruptedWipe(t *testing.T) {
	base := stockedRig(t)
	for calls, done := int32(0), false; !done; calls++ {
		for _, unsynced := range []int{0, 50, 100} {
			r, left := base.twin(), &atomic.Int32{}
			left.Store(calls)
			after := r.crashAt(left, unsynced)
			must(t, r.tryWipe())
			if done = left.Load() >= 0; done {
				r.wrap = nil
				r.powerOff(r.dev.CrashKeeping(loseAll))
				r.expectEmpty()
				break
			}
			switch err := after.twin().emptyOrWhole(); {
			case err != nil && !errors.Is(err, rados.Corrupt):
				t.Fatalf("after %d calls: %v", calls, err)
			case unsynced == 50:
				must(t, after.tryWipe())
				after.expectEmpty()
			}
		}
	}
}

func (r *rig) emptyOrWhole() error {
	if err := r.tryBoot(); err != nil {
		return err
	}
	empty, err := len(r.PGs()) == 0, r.Check()
	if r.kill(); empty {
		return err
	}
	return r.readStock()
}

func TestWipeShutsOutTheOldIndex(t *testing.T) {
	r := stockedRig(t)
	old := r.files
	r.files = vfs.NewCrashableMem()
	must(t, r.tryWipe())
	r.expectEmpty()
	r.files = old
	if err := r.tryBoot(); !errors.Is(err, rados.Corrupt) {
		t.Fatalf("got %v", err)
	}
}

func TestWipeTakesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	f, other := newFileStore(t, MinSize), newFileStore(t, MinSize)
	o := f.opts
	put(t, f.Store, "kept", noise(1, 9000))
	if err := Wipe(o.IndexDir, o.Device, o.Cluster, o.OSD); !errors.Is(err, device.ErrBusy) {
		t.Fatalf("while open: %v", err)
	}
	must(t, f.Close())
	wantError(t, Wipe(o.IndexDir, o.Device, o.Cluster, o.OSD+1), "not osd.8")
	wantError(t, Wipe(other.opts.IndexDir, o.Device, o.Cluster, o.OSD), "in use")
	must(t, other.Close())
	wantError(t, Wipe(other.opts.IndexDir, o.Device, o.Cluster, o.OSD), "another disk")
	other.reopen()
	f.reopen()
	expect(t, f.Store, "kept", noise(1, 9000))

	must(t, f.Close())
	overwrite(t, filepath.Join(o.IndexDir, "notes.txt"), 0, []byte("mine"))
	must(t, os.Truncate(o.Device, MinSize/2))
	must(t, Wipe(o.IndexDir, o.Device, o.Cluster, o.OSD))
	l, err := ReadLabel(o.Device)
	must(t, err)
	_, err = os.Stat(filepath.Join(o.IndexDir, "notes.txt"))
	if f.reopen(); err != nil || l != sized(MinSize) || len(f.PGs()) > 0 {
		t.Fatalf("label %+v, PGs %v, the other file: %v", l, f.PGs(), err)
	}
}

func TestLaterIndexFormatIsNotDamage(t *testing.T) {
	r := stockedRig(t)
	names, err := r.files.List(indexDir)
	must(t, err)
	marker := indexDir + "/" + names[slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, "marker.format") })]
	must(t, r.files.Rename(marker, strings.TrimSuffix(marker, filepath.Ext(marker))+".999"))
	if err := r.tryBoot(); !errors.Is(err, rados.Unsupported) || errors.Is(err, rados.Corrupt) {
		t.Fatalf("got %v", err)
	}
}
