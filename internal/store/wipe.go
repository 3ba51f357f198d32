package store

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/store/device"
	"github.com/shoal-storage/shoal/internal/store/index"
	"github.com/shoal-storage/shoal/internal/store/journal"
	"github.com/shoal-storage/shoal/rados"
)

// Wipe empties a closed store, however damaged, whose label names the given OSD.
// The label stays as it is. A Wipe that is interrupted once it has changed
// anything leaves a store that is empty or reports rados.Corrupt, and can be repeated.
func Wipe(indexDir, path string, cluster rados.UUID, osd rados.OSDID) error {
	dev, err := device.Open(path)
	if err != nil {
		return err
	}
	err = wipe(vfs.Default, indexDir, dev, Label{Cluster: cluster, OSD: osd}, func(size int64) error {
		if !dev.Regular() {
			return fmt.Errorf("it has shrunk from %d to %d bytes: give it its size back, or replace this OSD", size, dev.Size())
		}
		return dev.Preallocate(size)
	})
	if err = errors.Join(err, dev.Close()); err != nil {
		return fmt.Errorf("wipe %s: %w", path, err)
	}
	return nil
}

// wipe removes the index before it touches the journal: beside a part of its
// journal, the index could pass for whole and yet lack acknowledged changes.
func wipe(files vfs.FS, indexDir string, dev device.Device, want Label, grow func(size int64) error) error {
	sb, both, err := readOwnLabels(dev, want)
	if err != nil {
		return err
	}
	if err := files.MkdirAll(indexDir, 0o700); err != nil {
		return err
	}
	if err := checkIndexIsOwn(files, indexDir, sb); err != nil {
		return err
	}
	if !both {
		if err := repairLabels(dev, sb); err != nil {
			return err
		}
	}
	if err := index.Remove(files, indexDir); err != nil {
		return err
	}
	if dev.Size() < sb.Size {
		if err := grow(sb.Size); err != nil {
			return err
		}
	}
	head, err := journal.Restart(sb.ring(dev))
	if err != nil {
		return err
	}
	db, err := createIndex(files, indexDir)
	if err != nil {
		return err
	}
	if err := errors.Join(commitRoot(db, root{salt: sb.salt, at: head}), db.Close()); err != nil {
		return err
	}
	return syncDir(files, files.PathDir(indexDir))
}

// checkIndexIsOwn refuses an index that is in use, or can be seen to be another disk's.
func checkIndexIsOwn(files vfs.FS, dir string, sb superblock) error {
	failed := make(chan error, 1)
	db, err := index.Open(index.Options{
		FS: files, Dir: dir, ReadOnly: true, Logger: slog.New(slog.DiscardHandler), Fail: func(err error) { failed <- err },
	})
	if err == nil {
		r, bad := decodeRoot(db.Get(rootKey))
		if err = db.Close(); bad == nil && r.salt != sb.salt {
			return foreignIndex(dir)
		}
	}
	if len(failed) > 0 {
		err = <-failed
	}
	if err != nil && !errors.Is(err, rados.Corrupt) {
		return fmt.Errorf("index %s: %w", dir, err)
	}
	return nil
}

// Erase zeroes the first and the last MiB of a device that nobody has claimed,
// whatever they hold. The start goes last, so a repeat sees what the first try did.
func Erase(path string) (err error) {
	dev, err := device.Open(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()
	size := dev.Size() &^ (blockSize - 1)
	zeros := buf.Aligned(int(min(size, headSize)))
	for _, off := range []int64{size - int64(len(zeros)), 0} {
		if err := dev.Write([]device.Write{{Off: off, Bufs: [][]byte{zeros}}}); err != nil {
			return err
		}
		if err := dev.Flush(); err != nil {
			return err
		}
	}
	return nil
}
