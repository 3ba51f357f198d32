package store

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/alloc"
	"github.com/shoal-storage/shoal/internal/store/device/crashdev"
	"github.com/shoal-storage/shoal/internal/store/extmap"
	"github.com/shoal-storage/shoal/rados"
)

func (r *rig) firstShard(name string) *extmap.Shard {
	p := r.pg(wholePool)
	p.mu.Lock()
	defer p.mu.Unlock()
	return mergeTask{key: key(name)}.load(p)
}

func TestFailedFlushIsFinal(t *testing.T) {
	r := newRig(t, 8<<20)
	put(t, r.Store, "before", noise(1, 5000))
	settle(t, r.Store)
	failedOnce := &atomic.Bool{}
	r.dev.SetHook(func(op crashdev.Op) error {
		if op == crashdev.Flush && !failedOnce.Swap(true) {
			return syscall.EIO
		}
		return nil
	})
	d := r.PG(wholePool)
	lost := mustAppend(t, d, nextEntry(d, "lost", noise(2, 5000), writeAt(0, noise(2, 5000))))
	if err := receive(t, r.failed); !errors.Is(err, syscall.EIO) {
		t.Fatalf("failed with %v", err)
	}
	d.SetStanding(object.Standing{Promised: 9})
	d.Sync()
	r.Kick()
	for _, err := range []error{d.Err(), r.WaitRoom(t.Context()), r.Check(), r.Close()} {
		if !errors.Is(err, syscall.EIO) || errors.Is(err, rados.Corrupt) {
			t.Errorf("got %v, want the flush's error", err)
		}
	}
	if acked := r.acked.Load(); acked >= uint64(lost) {
		t.Fatalf("ticket %d was acknowledged after the flush of %d failed", acked, lost)
	}
	r.Store = nil
	r.crash()
	expect(t, r.Store, "before", noise(1, 5000))
	if s := r.PG(wholePool).State(); s.Promised != 0 || s.Last.Seq != 1 {
		t.Fatalf("a change after the failure was kept: %+v", s)
	}
}

func TestIndexErrorFailsOnlyTheStore(t *testing.T) {
	for _, c := range []struct {
		file string
		kind errorfs.OpKind
	}{{".sst", errorfs.OpFileWrite}, {"MANIFEST", errorfs.OpFileSync}, {".sst", errorfs.OpFileReadAt}} {
		t.Run(fmt.Sprint(c.file, c.kind), func(t *testing.T) {
			r, broken := formatRig(t, 8<<20), &atomic.Bool{}
			r.wrap = func(files vfs.FS) vfs.FS {
				return errorfs.Wrap(files, errorfs.InjectorFunc(func(op errorfs.Op) error {
					if broken.Load() && op.Kind == c.kind && strings.Contains(op.Path, c.file) {
						return syscall.EIO
					}
					return nil
				}))
			}
			r.boot()
			put(t, r.Store, "a", noise(1, 5000))
			settle(t, r.Store)
			broken.Store(true)
			if err := r.Check(); !errors.Is(err, syscall.EIO) && !strings.Contains(fmt.Sprint(err), syscall.EIO.Error()) {
				t.Fatalf("Check: %v", err)
			}
			wantError(t, receive(t, r.failed), "index")
			wantError(t, r.Close(), "index")
			r.Store, r.wrap = nil, nil
			r.crash()
			expect(t, r.Store, "a", noise(1, 5000))
		})
	}
}

func TestRottenIndexIsCorrupt(t *testing.T) {
	r := newRig(t, 8<<20)
	put(t, r.Store, "a", []byte("a tiny object"))
	must(t, r.Check())
	r.powerOff(r.dev.CrashKeeping(loseAll))
	names, err := r.files.List(indexDir)
	must(t, err)
	for _, name := range names {
		b, err := r.files.UnsafeGetFileDataBuffer(indexDir + "/" + name)
		must(t, err)
		if i := bytes.Index(b, []byte("a tiny object")); i >= 0 {
			b[i]++
		}
	}
	if err = r.tryBoot(); err == nil {
		_, err = get(r.PG(wholePool), "a")
	}
	if !errors.Is(err, rados.Corrupt) {
		t.Fatalf("got %v", err)
	}
}

func TestIndexFromAnotherTimeIsRefused(t *testing.T) {
	r := newRig(t, 8<<20)
	oldFiles := r.files.CrashClone(vfs.CrashCloneCfg{})
	r.powerOff(r.dev.CrashKeeping(loseAll))
	oldDevice := r.dev.Restart()
	r.dev = r.dev.Restart()
	r.boot()
	for range r.sb.ringBlocks {
		put(t, r.Store, "a", []byte("x"))
	}
	must(t, r.Check())
	r.powerOff(r.dev.CrashKeeping(loseAll))

	newFiles := r.files
	r.files = oldFiles
	wantError(t, r.tryBoot(), "index is older")
	r.files, r.dev = newFiles, oldDevice
	wantError(t, r.tryBoot(), "index is newer")
}

func TestInterruptedFormatCanBeRepeated(t *testing.T) {
	for calls := 0; ; calls++ {
		// The device keeps an old journal, as one does whose first MiB was wiped.
		r := newRig(t, 2<<20)
		put(t, r.Store, "old", []byte("x"))
		r.powerOff(r.dev.CrashKeeping(loseAll))
		for _, off := range labelOffsets {
			r.dev.Rot(off)
		}
		r.files = vfs.NewCrashableMem()
		must(t, errors.Join(r.files.MkdirAll(indexDir, 0o700), syncDir(r.files, "/")))
		attempt := func() error {
			if err := checkVacant(r.dev, false, testLabel); err != nil {
				return err
			}
			return format(r.files, indexDir, r.dev, sized(2<<20), func() error { return nil })
		}
		failAfter(r.dev, calls)
		first := attempt()
		r.powerOff(r.dev.CrashKeeping(loseAll))
		if err := attempt(); err != nil && !errors.Is(err, rados.Exists) {
			t.Fatalf("after %d calls: %v", calls, err)
		}
		if r.boot(); len(r.PGs()) > 0 {
			t.Fatal("the old journal was replayed")
		}
		if first == nil {
			return
		}
	}
}

func TestCheckFindsDamage(t *testing.T) {
	for mention, spoil := range map[string]func(*rig, *pg){
		"is leaked": func(r *rig, _ *pg) { r.free.Allocate(nil, 1, 0) },
		"free in the free map": func(r *rig, p *pg) {
			r.free.Cancel([]alloc.Extent{{Start: mergeTask{key: key("a")}.load(p).Blocks[0].Addr, Len: 1}})
		},
		"owned twice":     func(_ *rig, p *pg) { p.putRow(key("twin"), p.node(key("a"))) },
		"nothing owns it": func(_ *rig, p *pg) { p.rows.Put(appendAttrKey(nil, 99, object.Omap, "k"), []byte("v")) },
		"and counts":      func(_ *rig, p *pg) { p.putRow(key("a"), node{}) },
	} {
		r := newRig(t, 8<<20)
		put(t, r.Store, "a", noise(1, blockSize))
		spoil(r, r.pg(wholePool))
		if err := r.Check(); !errors.Is(err, rados.Corrupt) || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v, want %q", err, mention)
		}
	}
}
