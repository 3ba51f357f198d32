package volume

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

const (
	// A page doubles between these for as long as the last one was used up.
	minDirPage, maxDirPage = 128, 1024
	// keptNames is how far back a reader can seek without the directory being read anew.
	keptNames = 8192

	firstName = 2 // The offsets before it are "." and "..".
)

// Dir is an open directory. A name that is there throughout a reading comes exactly once.
type Dir struct {
	v           *Volume
	ino, parent meta.Ino
	turn        chan struct{}

	base  uint64   // The offset of names[0].
	names []string // The last that was read at each offset.
	at    int      // The reader's place among them.

	page    meta.Page // What follows that place.
	loaded  bool
	plus    bool   // It has inodes.
	commits uint64 // Of the store, before it was read.
	limit   int
}

// DirEntry is a name in a directory.
type DirEntry struct {
	Name string
	Ino  meta.Ino
	Type uint32
	Next uint64 // The offset of the entry that follows.
}

// OpenDir opens a directory. A Dir needs no closing.
func (v *Volume) OpenDir(ctx context.Context, ino meta.Ino) (*Dir, error) {
	d := &Dir{v: v, ino: ino, turn: make(chan struct{}, 1), base: firstName}
	err := v.along(func(path []meta.Link) (err error) {
		d.parent, err = v.store.Parent(ctx, ino, path)
		return err
	}, ino)
	if errors.Is(err, syscall.ESTALE) && v.editRemoved(ino, func(*meta.Inode, time.Time) {}) {
		d.parent, err = ino, nil
	}
	return d, err
}

// Read offers add the entries from an offset on, until it refuses one. If describe is not
// nil, it is called after add with the entry's attributes, which counts as a Lookup. It is
// not called for the dots, nor for a file that has just gone.
func (d *Dir) Read(ctx context.Context, offset uint64, add func(DirEntry) bool, describe func(Attr)) error {
	if err := enter(ctx, d.turn); err != nil {
		return err
	}
	defer func() { <-d.turn }()
	start := offset
	for dots := [...]DirEntry{{".", d.ino, meta.TypeDir, 1}, {"..", d.parent, meta.TypeDir, 2}}; offset < firstName; offset++ {
		if !add(dots[offset]) {
			return nil
		}
	}
	d.seek(offset, start < firstName)
	for {
		if err := d.load(ctx, describe != nil); err != nil {
			if offset > start && d.position() > firstName {
				return nil // What was added counts, and the next call meets the error.
			}
			return err
		}
		if len(d.page.Entries) == 0 {
			return nil
		}
		e := d.page.Entries[0]
		if d.position() == offset {
			if offset++; !add(DirEntry{e.Name, e.Ino, e.Type, offset}) {
				return nil
			}
			if describe != nil && e.Inode != nil {
				describe(d.v.name(meta.Link{Dir: d.ino, Name: e.Name, Ino: e.Ino}, e.Inode, d.page.Since))
			}
		}
		d.page.Entries = d.page.Entries[1:]
		d.pass(e.Name)
	}
}

func (d *Dir) pass(name string) {
	if d.at == len(d.names) {
		d.names = append(d.names, "")
	}
	d.names[d.at] = name
	if d.at++; d.at == 2*keptNames {
		d.base, d.names, d.at = d.base+keptNames, slices.Clone(d.names[keptNames:]), keptNames
	}
}

func (d *Dir) position() uint64 { return d.base + uint64(d.at) }

// seek goes to an offset. If the name before that is forgotten it goes to the start, and
// if it has never been read, as near as it can.
func (d *Dir) seek(offset uint64, afresh bool) {
	switch {
	case afresh, offset <= d.base && d.base > firstName:
		d.base, d.names, d.at, d.loaded = firstName, nil, 0, false
	case offset != d.position():
		d.at, d.loaded = int(min(offset-d.base, uint64(len(d.names)))), false
	}
	// The kernel takes what it is given for the present, so that must not be older than
	// this mount's own changes. Names and sizes would come back that it has dropped.
	if d.commits != d.v.store.Commits() && d.plus || time.Since(d.page.Since) > CacheTime/2 {
		d.loaded = d.loaded && len(d.page.Entries) == 0 && !d.page.More
	}
}

func (d *Dir) load(ctx context.Context, plus bool) (err error) {
	switch {
	case d.loaded && len(d.page.Entries) == 0 && !d.page.More, d.loaded && len(d.page.Entries) > 0 && (d.plus || !plus):
		return nil
	case d.loaded && len(d.page.Entries) == 0:
		d.limit = min(2*d.limit, maxDirPage)
	default:
		d.limit = minDirPage
	}
	after := ""
	if d.at > 0 {
		after = d.names[d.at-1]
	}
	d.commits, d.plus = d.v.store.Commits(), plus
	d.page, err = d.v.store.ReadDir(ctx, d.ino, after, d.limit, plus)
	d.loaded = err == nil
	return err
}
