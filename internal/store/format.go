package store

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/store/device"
	"github.com/shoal-storage/shoal/internal/store/index"
	"github.com/shoal-storage/shoal/internal/store/journal"
	"github.com/shoal-storage/shoal/rados"
)

// MinSize is the smallest device that Format takes.
const MinSize = 64 << 20

// Format makes an empty store of a block device or file, with its index in
// indexDir. A file is created or grown to l.Size; a zero Size is all of the
// device, and a zero Disk a random one.
//
// It refuses a device or an index that holds something. If that is this very
// OSD, the error matches fs.ErrExist. The labels are written last, so a Format
// that was interrupted can be repeated.
func Format(indexDir, path string, l Label) error {
	if err := formatPath(indexDir, path, l); err != nil {
		return fmt.Errorf("format %s: %w", path, err)
	}
	return nil
}

func formatPath(indexDir, path string, l Label) (err error) {
	created := false
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		if err := checkSize(l.Size); err != nil {
			return err
		}
		f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
		if err != nil {
			return err
		}
		if err := f.Close(); err != nil {
			return err
		}
		created = true
	}
	dev, err := device.Open(path)
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, dev.Close()); err != nil && created && !errors.Is(err, fs.ErrExist) {
			err = errors.Join(err, os.Remove(path))
		}
	}()
	if err := checkVacant(dev, dev.Regular(), l); err != nil {
		return err
	}
	if l.Size == 0 {
		l.Size = dev.Size()
	}
	if err := checkSize(l.Size); err != nil {
		return err
	}
	if !dev.Regular() && l.Size > dev.Size() {
		return rados.Errorf(rados.Invalid, "it has %d bytes, not the %d asked for: give a smaller size, or none", dev.Size(), l.Size)
	}
	// The index holds object names and small objects, so it is as private as the device.
	if err := os.MkdirAll(indexDir, 0o700); err != nil {
		return err
	}
	return format(vfs.Default, indexDir, dev, l, func() error {
		if !dev.Regular() {
			return nil
		}
		if err := dev.Preallocate(l.Size); err != nil {
			return err
		}
		return syncDir(vfs.Default, filepath.Dir(path))
	})
}

func checkSize(size int64) error {
	if size < MinSize {
		return rados.Errorf(rados.Invalid, "%d bytes is too small for an OSD: give it at least %d MiB", size, MinSize>>20)
	}
	return nil
}

// checkVacant refuses a device whose content someone may want. A file is held
// to more than a block device, which often comes with leftovers of no format.
func checkVacant(dev device.Device, regular bool, l Label) error {
	const advice = "choose another, or wipe its first MiB if nothing on it is needed"
	head := buf.Aligned(int(min(headSize, dev.Size()&^(blockSize-1))))
	if len(head) > 0 {
		if err := dev.ReadAt(head, 0); err != nil {
			return err
		}
	}
	if what := device.Probe(head); what != "" {
		return fmt.Errorf("it holds %s: %s", what, advice)
	}
	switch sb, _, err := readLabels(dev); {
	case err == nil && sb.Cluster == l.Cluster && sb.OSD == l.OSD:
		return rados.Errorf(rados.Exists, "it already holds %s", sb.owner())
	case err == nil:
		return fmt.Errorf("it holds %s: %s", sb.owner(), advice)
	case err != errNoLabel:
		return fmt.Errorf("it holds a Shoal OSD (%w): %s", err, advice)
	}
	tooShortToRead := len(head) == 0 && dev.Size() > 0
	if regular && (tooShortToRead || slices.ContainsFunc(head, func(b byte) bool { return b != 0 })) {
		return errors.New("it is a file that holds other data: choose another path, or remove the file")
	}
	what, err := device.ProbeEnd(dev.Size(), dev.ReadAt)
	if what != "" {
		return fmt.Errorf("it holds %s: choose another, or wipe its last MiB if nothing on it is needed", what)
	}
	return err
}

// format calls prepare once nothing is left that could refuse.
func format(files vfs.FS, indexDir string, dev device.Device, l Label, prepare func() error) error {
	db, err := createIndex(files, indexDir)
	if err != nil {
		return err
	}
	sb, err := formatBehindLabels(db, indexDir, dev, l, prepare)
	if err = errors.Join(err, db.Close()); err != nil {
		return err
	}
	if err := syncDir(files, files.PathDir(indexDir)); err != nil {
		return err
	}
	return writeLabels(dev, sb)
}

func formatBehindLabels(db *index.DB, indexDir string, dev device.Device, l Label, prepare func() error) (sb superblock, err error) {
	// An index that has taken no record is what an interrupted Format leaves.
	if row := db.Get(rootKey); row != nil {
		if old, err := decodeRoot(row); err != nil || old.at.Records > 0 {
			return sb, fmt.Errorf("%s holds the index of another disk: choose another folder, or remove it if that disk is gone", indexDir)
		}
	}
	if err := prepare(); err != nil {
		return sb, err
	}
	if l.Size &^= blockSize - 1; l.Disk == (rados.UUID{}) {
		l.Disk = rados.NewUUID()
	}
	var salt [8]byte
	_, _ = rand.Read(salt[:]) // Documented never to fail.
	sb = superblock{Label: l, salt: binary.LittleEndian.Uint64(salt[:]), ringBlocks: ringBlocksFor(l.Size)}

	// Zeroing spares a file system the work of allocating under every commit.
	ring := device.Write{Bufs: slices.Repeat([][]byte{buf.Aligned(blockSize)}, int(sb.area().Start))}
	if err := dev.Write([]device.Write{ring}); err != nil {
		return sb, err
	}
	w := journal.NewWriter(sb.ring(dev), journal.Position{})
	if err := w.Commit(&journal.Group{}, nil); err != nil {
		return sb, err
	}
	return sb, commitRoot(db, root{salt: sb.salt, at: w.Head()})
}

func createIndex(files vfs.FS, dir string) (*index.DB, error) {
	db, err := index.Open(index.Options{
		FS: files, Dir: dir, Create: true, Logger: slog.New(slog.DiscardHandler), Fail: func(error) {},
	})
	if err != nil {
		return nil, fmt.Errorf("create the index in %s: %w", dir, err)
	}
	return db, nil
}

func commitRoot(db *index.DB, r root) error {
	g := db.Cut()
	g.Put(rootKey, r.append(nil))
	return db.Commit(g)
}

func syncDir(files vfs.FS, path string) error {
	dir, err := files.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
