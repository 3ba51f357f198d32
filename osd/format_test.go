package osd_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/provision"
	"github.com/shoal-storage/shoal/internal/store/index"
	"github.com/shoal-storage/shoal/internal/store/journal"
	"github.com/shoal-storage/shoal/osd"
	"github.com/shoal-storage/shoal/rados"
)

// digests has an entry for each file under dir.
func (r *rig) digests(dir string) map[string]string {
	sums := map[string]string{}
	r.check(filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
		_, err = io.Copy(sum, f)
		sums[path] = string(sum.Sum(nil))
		return err
	}))
	return sums
}

func TestNewerFormatsAreRefusedUntouched(t *testing.T) {
	r := newRig(t, 1)
	r.check(r.pool.Put(r.ctx, "o", []byte("the only copy")))
	r.check(r.StopOSD(0))
	layout, err := provision.Load(r.dir)
	r.check(err)
	dir := layout.OSDDir(0)
	c, err := conf.LoadOSD(dir)
	r.check(err)
	refused := func(what string) {
		t.Helper()
		before := r.digests(dir)
		_, checkErr := osd.Check(r.ctx, osd.Config{Dir: dir})
		for _, err := range []error{r.StartOSD(r.ctx, 0), checkErr} {
			if !errors.Is(err, rados.Unsupported) || !strings.Contains(err.Error(), "run the release that wrote it") {
				t.Errorf("a newer %s gives %v", what, err)
			}
		}
		if err := osd.Format(osd.Config{Dir: dir}); err == nil {
			t.Errorf("a newer %s was formatted over", what)
		}
		after := r.digests(dir)
		if what == "journal" || what == "root row" { // Pebble has been opened by then, and renews its own files.
			maps.DeleteFunc(before, func(path, _ string) bool { return filepath.Dir(path) == c.Index })
			maps.DeleteFunc(after, func(path, _ string) bool { return filepath.Dir(path) == c.Index })
		}
		if !maps.Equal(after, before) {
			t.Errorf("refusing a newer %s changed its files", what)
		}
	}

	device, err := os.OpenFile(c.Device, os.O_RDWR, 0)
	r.check(err)
	defer device.Close()
	setVersion := func(version uint32, offsets ...int64) {
		for _, off := range offsets {
			label := make([]byte, 80)
			_, err := device.ReadAt(label, off)
			r.check(err)
			binary.LittleEndian.PutUint32(label[16:], version)
			binary.LittleEndian.PutUint32(label[76:], journal.Checksum(label[:76]))
			_, err = device.WriteAt(label, off)
			r.check(err)
		}
	}
	const second = 1<<20 - 4096
	setVersion(99, second) // As after an upgrade that was cut short.
	refused("second label")
	setVersion(99, 0)
	refused("label")
	setVersion(1, 0, second)

	markers, err := filepath.Glob(filepath.Join(c.Index, "marker.format-version.*"))
	if r.check(err); len(markers) != 1 {
		t.Fatalf("the index has the markers %q", markers)
	}
	newer := strings.TrimSuffix(markers[0], filepath.Ext(markers[0])) + ".999"
	r.check(os.Rename(markers[0], newer))
	refused("index")
	r.check(os.Rename(newer, markers[0]))

	// The last group is one that a crash could have torn.
	ring := make([]byte, 1<<20)
	_, err = device.ReadAt(ring, 1<<20)
	r.check(err)
	last := bytes.LastIndex(ring, ring[:8])
	for _, version := range []uint32{99, 1} {
		header := ring[last:][:64]
		binary.LittleEndian.PutUint32(header[40:], version)
		binary.LittleEndian.PutUint32(header[60:], journal.Checksum(header[:60]))
		_, err = device.WriteAt(header, 1<<20+int64(last))
		if r.check(err); version != 1 {
			refused("journal")
		}
	}

	for _, version := range []byte{99, 1} {
		db, err := index.Open(index.Options{FS: vfs.Default, Dir: c.Index, Logger: slog.New(slog.DiscardHandler), Fail: func(error) {}})
		r.check(err)
		root := append([]byte{version}, db.Get([]byte("z"))[1:]...)
		rows := db.Cut()
		rows.Put([]byte("z"), root)
		if r.check(errors.Join(db.Commit(rows), db.Close())); version != 1 {
			refused("root row")
		}
	}

	r.check(r.StartOSD(r.ctx, 0))
	if data, err := r.pool.Get(r.ctx, "o"); err != nil || string(data) != "the only copy" {
		t.Errorf("afterwards the object is %q, %v", data, err)
	}
}
