//go:build linux && soak

package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// soakFiles is the top folder of a file system. A change counts once it is synced.
type soakFiles struct {
	dir     string
	beneath string // The file behind its loop device, if it has one.
}

// backingFile is the file that a loop device is on.
func (l *testLab) backingFile(device string) string {
	path, err := os.ReadFile(filepath.Join("/sys/block", filepath.Base(device), "loop/backing_file"))
	must(l.t, err)
	return strings.TrimSpace(string(path))
}

func withFile(path string, flags int, do func(*os.File) error) error {
	f, err := os.OpenFile(path, flags, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(do(f), f.Close())
}

func dropPages(f *os.File) error { return unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED) }

// get reads from the cluster, and not from the kernel's memory.
func (s *soakFiles) get(name string) (data []byte, err error) {
	if s.beneath != "" {
		if err := withFile(s.beneath, os.O_RDONLY, dropPages); err != nil {
			return nil, errors.New(err.Error()) // It must not pass for an absent name.
		}
	}
	err = withFile(filepath.Join(s.dir, name), os.O_RDONLY, func(f *os.File) (err error) {
		if err = dropPages(f); err == nil {
			data, err = io.ReadAll(f)
		}
		return err
	})
	return data, err
}

func (s *soakFiles) list() (names []string, _ error) {
	entries, err := os.ReadDir(s.dir)
	for _, e := range entries {
		if s.beneath == "" || e.Name() != "lost+found" {
			names = append(names, e.Name())
		}
	}
	return names, err
}

func (s *soakFiles) syncDir() error { return withFile(s.dir, os.O_RDONLY, (*os.File).Sync) }

func (s *soakFiles) remove(name string) error {
	return errors.Join(os.Remove(filepath.Join(s.dir, name)), s.syncDir())
}

func (s *soakFiles) edit(name string, do func(*os.File) error) error {
	return withFile(filepath.Join(s.dir, name), os.O_RDWR|os.O_CREATE, func(f *os.File) error { return errors.Join(do(f), f.Sync()) })
}

func (s *soakFiles) changes() []soakChange {
	return []soakChange{
		{"rewrite", 8, func(l *soakLoad, name string) ([]byte, error) {
			data := l.fresh(1 << 20)
			return data, writeSynced(filepath.Join(s.dir, name), os.O_TRUNC, data)
		}},
		{"rename over", 8, func(l *soakLoad, name string) ([]byte, error) {
			data, next := l.fresh(256<<10), filepath.Join(s.dir, "next")
			return data, errors.Join(writeSynced(next, os.O_EXCL, data), os.Rename(next, filepath.Join(s.dir, name)), s.syncDir())
		}},
		{"append", 8, func(l *soakLoad, name string) ([]byte, error) {
			data := l.fresh(64 << 10)
			return slices.Concat(l.model[name], data), writeSynced(filepath.Join(s.dir, name), os.O_APPEND, data)
		}},
		{"overwrite", 8, func(l *soakLoad, name string) ([]byte, error) {
			data, off, after := l.patch(name, 5<<20, 256<<10)
			return after, s.edit(name, func(f *os.File) error {
				_, err := f.WriteAt(data, int64(off))
				return err
			})
		}},
		// Some files so come to span two of a mount's objects, with holes.
		{"truncate", 3, func(l *soakLoad, name string) ([]byte, error) {
			size := 1 + l.random.IntN(6<<20>>l.random.IntN(6))
			return resized(l.model[name], size), s.edit(name, func(f *os.File) error { return f.Truncate(int64(size)) })
		}},
	}
}
