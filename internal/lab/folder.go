package lab

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/provision"
	"github.com/shoal-storage/shoal/internal/units"
)

const (
	runDir = "run"
	logDir = "log"

	// formattedDir has a file for each daemon that has been formatted. It lies
	// outside the daemons' folders so that a wiped daemon is not formatted again:
	// under its old id it would break the promises that it has forgotten.
	formattedDir = "formatted"

	// inUseFile is locked by a process that runs the whole cluster, or shared by
	// a lab's commands and daemons.
	inUseFile = "in-use.lock"
)

// Own takes a cluster's folder for this process alone, laying it out and
// formatting it if need be. Zero fields of spec are, for a new cluster, taken
// from defaults. Closing the lock gives the folder back.
func Own(dir string, spec, defaults provision.Spec) (*provision.Layout, *flock.Flock, error) {
	dir, err := makeRunDir(dir, spec, defaults)
	if err != nil {
		return nil, nil, err
	}
	lock := flock.New(filepath.Join(dir, runDir, inUseFile))
	if ok, err := lock.TryLock(); err != nil {
		return nil, nil, err
	} else if !ok {
		return nil, nil, fmt.Errorf(`%s is in use by a running cluster; stop that (a lab: "shoal lab down"), or give another folder`, dir)
	}
	layout, err := prepare(dir, spec, defaults)
	if err != nil {
		return nil, nil, errors.Join(err, lock.Close())
	}
	return layout, lock, nil
}

// makeRunDir makes room for the locks, but not in a folder that will be refused.
func makeRunDir(dir string, spec, defaults provision.Spec) (abs string, err error) {
	if err := spec.Check(); err != nil {
		return "", err
	}
	if _, err = provision.Load(dir); errors.Is(err, fs.ErrNotExist) {
		spec = withDefaults(spec, defaults)
		if err = cmp.Or(provision.CheckEmpty(dir), checkRoom(dir, spec.OSDs, spec.OSDSize)); err != nil {
			// Another command may have begun the cluster since the first look.
			if _, again := provision.Load(dir); again == nil {
				err = nil
			}
		}
	}
	if err != nil {
		return "", err
	}
	if abs, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	return abs, os.MkdirAll(filepath.Join(abs, runDir), 0o700)
}

// prepare lays out and formats whatever is not yet. The caller keeps others out.
func prepare(dir string, spec, defaults provision.Spec) (*provision.Layout, error) {
	if _, err := provision.Load(dir); errors.Is(err, fs.ErrNotExist) {
		spec = withDefaults(spec, defaults)
	}
	layout, err := provision.Create(dir, spec)
	if err != nil {
		return nil, err
	}
	return layout, formatNew(layout)
}

func withDefaults(spec, defaults provision.Spec) provision.Spec {
	return provision.Spec{
		Mons:    cmp.Or(spec.Mons, defaults.Mons, provision.DefaultMons),
		OSDs:    cmp.Or(spec.OSDs, defaults.OSDs, provision.DefaultOSDs),
		OSDSize: cmp.Or(spec.OSDSize, defaults.OSDSize, provision.DefaultOSDSize),
		Wire:    cmp.Or(spec.Wire, defaults.Wire),
	}
}

// checkRoom refuses OSDs that do not fit, before their files fill the disk.
func checkRoom(dir string, osds int, size int64) error {
	if free, known := freeSpace(nearestExisting(dir)); known && size > free/int64(osds) {
		return fmt.Errorf("%d × %s of OSD space does not fit in %s, which has %s free; choose smaller OSDs or another disk",
			osds, units.Format(size), dir, units.Format(free))
	}
	return nil
}

// nearestExisting returns dir, or the folder in which it would be made.
func nearestExisting(dir string) string {
	for {
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
			return dir
		}
		dir = filepath.Dir(dir)
	}
}

func formatNew(layout *provision.Layout) error {
	marks := filepath.Join(layout.Dir, formattedDir)
	fresh := slices.DeleteFunc(Daemons(layout), func(d Daemon) bool {
		_, err := os.Stat(filepath.Join(marks, d.String()))
		return err == nil
	})
	if len(fresh) == 0 {
		return nil
	}
	if err := os.MkdirAll(marks, 0o700); err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(8)
	for _, d := range fresh {
		group.Go(func() error {
			// An earlier attempt may have ended between formatting and the mark.
			if err := d.Kind.format(d.Dir(layout)); err != nil && !errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("format %v: %w", d, err)
			}
			return os.WriteFile(filepath.Join(marks, d.String()), nil, 0o600)
		})
	}
	return errors.Join(group.Wait(), conf.SyncDir(marks), conf.SyncDir(layout.Dir))
}
