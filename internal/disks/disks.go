// Package disks tells what a host's block devices are, and what is on them. It
// only reads, and claims none.
package disks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/store"
)

// Disk is a block device, or a file that stands for one.
type Disk struct {
	Path  string
	File  bool
	Size  int64
	Class string // "hdd" or "ssd". Empty if the system does not say.
	InUse string // Such as "mounted on /srv". Empty if the kernel has no use for it.
	store.Contents
	Err error // Why Contents or InUse is unknown.

	held  bool   // Another device is built on it.
	sys   string // Its folder in sysfs, which holds those of its partitions.
	split bool   // It has partitions.
}

// lookPatience bounds a look at a disk, so that one that hangs hides no other.
const lookPatience = 10 * time.Second

// Look examines one disk.
func Look(ctx context.Context, path string) Disk {
	d := Disk{Path: path}
	info, err := os.Stat(path)
	if d.Err = err; err != nil {
		return d
	}
	d.File, d.Size = info.Mode().IsRegular(), info.Size()
	unsure := d.describe(info)
	found := make(chan Disk, 1)
	go func(d Disk) {
		d.Contents, d.Err = store.Inspect(path)
		found <- d
	}(d)
	select {
	case d = <-found:
	case <-ctx.Done():
		d.Err = fmt.Errorf("read %s: %w", path, context.Cause(ctx))
	case <-time.After(lookPatience):
		d.Err = fmt.Errorf("%s does not answer", path)
	}
	d.Err = cmp.Or(d.Err, unsure)
	return d
}

// Memory and removable media make no OSDs. Nor does NBD, whose reads may wait for this very cluster.
var notDisks = regexp.MustCompile(`^(nbd|zram|ram|sr|fd)\d`)

// List examines every block device that has a size.
func List(ctx context.Context) ([]Disk, error) {
	entries, err := os.ReadDir("/dev")
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Type() != fs.ModeDevice || notDisks.MatchString(e.Name()) })
	looks := make([]chan Disk, len(entries))
	for i, e := range entries {
		looks[i] = make(chan Disk, 1)
		go func() { looks[i] <- Look(ctx, filepath.Join("/dev", e.Name())) }()
	}
	var all []Disk
	for _, look := range looks {
		if d := <-look; d.Size > 0 {
			all = append(all, d)
		}
	}
	return all, context.Cause(ctx)
}

// Partitions examines those of d that the kernel knows.
func (d Disk) Partitions(ctx context.Context) ([]Disk, error) {
	if !d.split {
		return nil, nil
	}
	all, err := List(ctx)
	return slices.DeleteFunc(all, func(part Disk) bool { return filepath.Dir(part.sys) != d.sys }), err
}

// Find returns the disk whose label has want's cluster and OSD. It looks at the
// others only if that is not at hint.
func Find(ctx context.Context, want store.Label, hint string) (string, error) {
	first := Look(ctx, hint)
	if first.Holds(want) && !first.held {
		return hint, nil
	}
	all, err := List(ctx)
	if err != nil {
		return "", err
	}
	var paths []string
	for _, d := range all {
		if d.Holds(want) && !d.held { // Of a multipath disk or a mirror, only the whole will do.
			paths = append(paths, d.Path)
		}
	}
	switch {
	case len(paths) == 1:
		return paths[0], nil
	case len(paths) > 1:
		return "", fmt.Errorf("%s and %s both have the label of osd.%d; detach the one that is a copy", paths[0], paths[1], want.OSD)
	}
	return "", first.Missing(want)
}

// Missing says that an OSD is not on d, where it was last.
func (d Disk) Missing(want store.Label) error {
	return fmt.Errorf(`no disk has the label of osd.%d; it was at %s, which %s; "shoal disk ls" lists the disks`, want.OSD, d.Path, d.state())
}

// Holds reports whether d's label has want's cluster and OSD.
func (d Disk) Holds(want store.Label) bool {
	return d.Label != nil && d.Label.Cluster == want.Cluster && d.Label.OSD == want.OSD
}

func (d Disk) state() string {
	switch {
	case errors.Is(d.Err, fs.ErrNotExist):
		return "is gone"
	case d.Err != nil:
		return fmt.Sprintf("cannot be read (%v)", d.Err)
	case d.What == "":
		return "is blank"
	}
	return "holds " + d.What
}
