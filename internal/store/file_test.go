package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/store/device"
	"github.com/shoal-storage/shoal/rados"
)

// fileStore is a store on a real device or file.
type fileStore struct {
	testing.TB
	*Store
	opts Options
}

func optionsIn(dir string) Options {
	return Options{IndexDir: filepath.Join(dir, "index"), Device: filepath.Join(dir, "block"), Cluster: testLabel.Cluster, OSD: testLabel.OSD}
}

func sized(size int64) Label {
	l := testLabel
	l.Size = size
	return l
}

func newFileStore(t testing.TB, size int64) *fileStore {
	return formatAndOpen(t, optionsIn(t.TempDir()), size)
}

func formatAndOpen(t testing.TB, opts Options, size int64) *fileStore {
	must(t, Format(opts.IndexDir, opts.Device, sized(size)))
	f := &fileStore{TB: t, opts: opts}
	f.reopen()
	t.Cleanup(func() {
		if f.Store != nil {
			must(t, f.Close())
		}
	})
	return f
}

func (f *fileStore) reopen() {
	f.Helper()
	if f.Store != nil {
		must(f, f.Close())
	}
	var err error
	f.Store, err = Open(f.opts)
	must(f, err)
	must(f, f.Check())
}

func wantError(t testing.TB, err error, mention string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), mention) {
		t.Fatalf("got error %v, want one that says %q", err, mention)
	}
}

func overwrite(t testing.TB, path string, off int64, b []byte) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	must(t, err)
	_, err = f.WriteAt(b, off)
	must(t, errors.Join(err, f.Close()))
}

var assortedSizes = []int{0, 1, 1024, 1025, 4095, 4096, 4097, 65536, 65537, 1<<20 + 3000, 5<<20 + 1}

func storeAssortedSizes(f *fileStore) {
	for _, n := range assortedSizes {
		put(f, f.Store, fmt.Sprint(n), noise(uint64(n), n))
	}
	f.reopen()
	for _, n := range assortedSizes {
		want := noise(uint64(n), n)
		expect(f, f.Store, fmt.Sprint(n), want)
		r := object.Range{Off: int64(n / 3), Len: int64(n / 2)}
		got, err := fill(f.PG(wholePool).Read(key(fmt.Sprint(n)), r), r.Len)
		if must(f, err); !bytes.Equal(got, want[r.Off:r.End()]) {
			f.Fatalf("%+v of %d bytes differs", r, n)
		}
	}
}

func TestFileKeepsObjects(t *testing.T) {
	f := newFileStore(t, 256<<20)
	storeAssortedSizes(f)
	if got := f.Label(); got != sized(256<<20) {
		t.Fatalf("label %+v", got)
	}
}

func TestLargestOpFitsTheSmallOSD(t *testing.T) {
	if testing.Short() {
		t.Skip("writes 256 MiB")
	}
	f := newFileStore(t, 256<<20)
	data := buf.Copy(noise(1, rados.MaxObject)).B
	put(t, f.Store, "first", data)
	// The second fits only in the blocks of the first, whose removal is not yet durable.
	change(t, f.Store, "first", nil, object.Effect{Kind: object.Remove})
	data[0]++
	put(t, f.Store, "second", data)
	f.reopen()
	expect(t, f.Store, "second", data)
}

func TestThreeQuartersHoldData(t *testing.T) {
	for _, size := range []int64{MinSize, 256 << 20, 1 << 30} {
		if room := newRig(t, size).PG(wholePool).Room(); room < size/4*3 {
			t.Errorf("an OSD of %d bytes has room for %d", size, room)
		}
	}
}

func TestPGsRunSideBySide(t *testing.T) {
	const bits, rounds = 3, 60
	f := newFileStore(t, MinSize)
	f.opts.Memory = 2 << 20
	f.reopen()
	work := func(index int) error {
		id := rados.PGAt(1, bits, index)
		d, k := f.PG(id), object.Key{Hash: id.Start, Name: "log"}
		var want []byte
		for i := range rounds {
			data := noise(uint64(index*rounds+i), []int{100, 1500, 4096, 20_000}[i%4])
			e := nextEntry(d, "", data, writeAt(int64(len(want)), data))
			e.Key, e.Prev, want = k, d.Stat(k).Version, append(want, data...)
			ticket, err := d.Append(e, false)
			if err = errors.Join(err, f.WaitRoom(t.Context()), f.awaitDurable(t.Context(), ticket)); err != nil {
				return err
			}
			d.Apply(e.Seq)
			d.Trim(e.Seq - 1)
			if got, err := fill(d.Read(k, object.Range{Len: int64(len(want))}), int64(len(want))); err != nil || !bytes.Equal(got, want) {
				return errors.Join(err, fmt.Errorf("pg %s differs after write %d", id, i))
			}
			if i%20 == index {
				if err := f.Check(); err != nil {
					return err
				}
			}
		}
		return nil
	}
	var workers sync.WaitGroup
	for index := range 1 << bits {
		workers.Go(func() {
			if err := work(index); err != nil {
				t.Error(err)
			}
		})
	}
	workers.Wait()
	f.reopen()
}

func TestOpenIsExclusive(t *testing.T) {
	t.Parallel()
	f := newFileStore(t, MinSize)
	if _, err := Open(f.opts); !errors.Is(err, device.ErrBusy) {
		t.Errorf("second Open: %v", err)
	}
	if err := Format(t.TempDir(), f.opts.Device, sized(MinSize)); !errors.Is(err, device.ErrBusy) {
		t.Errorf("Format: %v", err)
	}
}

func TestFormatRefusesWhatHoldsSomething(t *testing.T) {
	for _, c := range []struct {
		off         int64
		magic, name string
	}{
		{1080, "\x53\xef", "ext4"}, {0, "XFSB", "XFS"}, {512, "EFI PART", "GPT"}, {510, "\x55\xaa", "MBR"},
		{512, "LABELONE", "LVM"}, {0, "bluestore block device", "Ceph"}, {20_000, "a thesis", "other data"},
	} {
		o := optionsIn(t.TempDir())
		content := make([]byte, 2<<20)
		copy(content[c.off:], c.magic)
		overwrite(t, o.Device, 0, content)
		wantError(t, Format(o.IndexDir, o.Device, sized(MinSize)), c.name)
		after, err := os.ReadFile(o.Device)
		must(t, err)
		if _, err := os.Stat(o.IndexDir); err == nil || !bytes.Equal(after, content) {
			t.Errorf("refusing %s changed something", c.name)
		}
	}
}

func TestFormatRefusesBadArguments(t *testing.T) {
	o := optionsIn(t.TempDir())
	wantError(t, Format(o.IndexDir, o.Device, sized(1<<20)), "at least 64 MiB")
	wantError(t, Format(o.IndexDir, filepath.Dir(o.Device), sized(MinSize)), "neither a block device nor")
	if _, err := os.Stat(o.Device); err == nil {
		t.Error("a refused Format left its file")
	}
	overwrite(t, o.Device, 0, []byte("a short note"))
	wantError(t, Format(o.IndexDir, o.Device, sized(MinSize)), "other data")
}

func TestFormatRefusesAnOSD(t *testing.T) {
	f := newFileStore(t, MinSize)
	put(t, f.Store, "kept", noise(1, 9000))
	must(t, f.Close())
	if err := Format(f.opts.IndexDir, f.opts.Device, sized(MinSize)); !errors.Is(err, fs.ErrExist) {
		t.Errorf("as the same OSD: %v", err)
	}
	err := Format(t.TempDir(), f.opts.Device, Label{OSD: 1, Size: MinSize})
	if wantError(t, err, "osd.7"); errors.Is(err, fs.ErrExist) {
		t.Error("another OSD's disk passes for formatted")
	}
	wantError(t, Format(f.opts.IndexDir, f.opts.Device+"2", sized(MinSize)), "index of another disk")
	f.reopen()
	expect(t, f.Store, "kept", noise(1, 9000))
}

func TestOpenRefusesTheWrongDisk(t *testing.T) {
	f, other := newFileStore(t, MinSize), newFileStore(t, MinSize)
	must(t, errors.Join(f.Close(), other.Close()))
	blank := filepath.Join(t.TempDir(), "blank")
	overwrite(t, blank, MinSize-1, []byte{0})
	for _, c := range []struct {
		mention string
		spoil   func(*Options)
	}{
		{"not osd.8", func(o *Options) { o.OSD++ }},
		{"not osd.7 of cluster 09", func(o *Options) { o.Cluster[0] = 9 }},
		{"belongs to another disk", func(o *Options) { o.IndexDir = other.opts.IndexDir }},
		{"index is not in", func(o *Options) { o.IndexDir += "-unmounted" }},
		{"index is not in", func(o *Options) { o.IndexDir = t.TempDir() }},
		{"never formatted", func(o *Options) { o.Device = blank }},
	} {
		o := f.opts
		c.spoil(&o)
		_, err := Open(o)
		if wantError(t, err, c.mention); errors.Is(err, rados.Corrupt) != (c.mention == "index is not in") {
			t.Errorf("only a missing index is damage: %v", err)
		}
	}
	f.reopen()
}

func TestEitherLabelIsEnough(t *testing.T) {
	f := newFileStore(t, MinSize)
	// Each round depends on the repair in the one before.
	for _, off := range []int64{labelOffsets[0], labelOffsets[1], labelOffsets[0]} {
		must(t, f.Close())
		overwrite(t, f.opts.Device, off+30, []byte("rot"))
		f.reopen()
	}
	must(t, f.Close())
	overwrite(t, f.opts.Device, 0, []byte("XFSB"))
	_, err := Open(f.opts)
	wantError(t, err, "now holds an XFS")
}

func TestDisksOutliveClose(t *testing.T) {
	f := newFileStore(t, MinSize)
	put(t, f.Store, "a", noise(1, 9000))
	d := f.PG(wholePool)
	held := d.Read(key("a"), object.Range{Len: 9000})
	must(t, f.Close())
	if _, err := fill(held, 9000); !errors.Is(err, ErrClosed) || !errors.Is(d.Err(), ErrClosed) || !errors.Is(f.WaitRoom(t.Context()), ErrClosed) {
		t.Fatalf("read %v, disk %v", err, d.Err())
	}
	e := nextEntry(d, "late", []byte("x"), writeAt(0, []byte("x")))
	mustAppend(t, d, e)
	d.Apply(e.Seq)
	d.List(object.Key{}, 10)
	f.reopen()
	if f.PG(wholePool).Stat(key("late")).Exists() {
		t.Fatal("a change after Close was kept")
	}
}
