// Package provision lays out a cluster in one folder: its keys, and the conf
// files of its daemons, which all listen on loopback. It formats and starts
// nothing. Only one process at a time may change a folder.
package provision

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/rados"
)

// The defaults and limits of a Spec.
const (
	DefaultMons    = 3
	DefaultOSDs    = 3
	DefaultOSDSize = 4 << 30
	MaxOSDs        = 256
	MinOSDSize     = 256 << 20
)

// Spec describes a cluster. A zero field stands for the default, or for
// whatever an existing cluster has.
type Spec struct {
	Mons    int // 1, 3 or 5.
	OSDs    int
	OSDSize int64
	Wire    rados.WireMode
}

// Check refuses a Spec that Create would, whatever the folder.
func (s Spec) Check() error {
	switch {
	case s.Mons != 0 && s.Mons != 1 && s.Mons != 3 && s.Mons != 5:
		return fmt.Errorf("a cluster has 1, 3 or 5 monitors, not %d", s.Mons)
	case s.OSDs < 0 || s.OSDs > MaxOSDs:
		return fmt.Errorf("a cluster in one folder has 1 to %d OSDs, not %d", MaxOSDs, s.OSDs)
	case s.OSDSize != 0 && s.OSDSize < MinOSDSize:
		return fmt.Errorf("an OSD needs at least %s, not %s; give a size such as 4G", units.Format(MinOSDSize), units.Format(s.OSDSize))
	case s.Wire != "" && s.Wire != rados.WireSecure && s.Wire != rados.WireCRC:
		return fmt.Errorf("wire mode %q is unknown; use %s or %s", s.Wire, rados.WireSecure, rados.WireCRC)
	}
	return nil
}

// Create lays out a new cluster in dir, which must be absent or empty but for
// a folder "run". If dir has a cluster already, perhaps half laid out, Create
// completes and returns that one, provided that s does not contradict it.
func Create(dir string, s Spec) (*Layout, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	l, err := Load(dir)
	if errors.Is(err, fs.ErrNotExist) {
		l, err = begin(dir, s)
	}
	if err != nil {
		return nil, err
	}
	if err := l.agrees(s); err != nil {
		return nil, err
	}
	if err := l.complete(); err != nil {
		return nil, err
	}
	return l, nil
}

// Load reads the layout of the cluster in dir, and changes nothing. If there
// is none, the error matches fs.ErrNotExist.
func Load(dir string) (*Layout, error) {
	dir, err := absolute(dir)
	if err != nil {
		return nil, err
	}
	lab, err := conf.LoadLab(dir)
	if err != nil {
		return nil, err
	}
	return newLayout(dir, lab), nil
}

func absolute(dir string) (string, error) {
	if dir == "" {
		return "", errors.New("the cluster's folder has no name")
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return "", fmt.Errorf("%s is a file; a cluster needs a folder", dir)
	}
	return filepath.Abs(dir)
}

// begin makes every choice and stores them in one file, before any other.
// Whatever is interrupted afterwards can be completed from that.
func begin(dir string, s Spec) (*Layout, error) {
	dir, err := absolute(dir)
	if err != nil {
		return nil, err
	}
	if err := CheckEmpty(dir); err != nil {
		return nil, err
	}
	lab := &conf.Lab{
		OSDs:    cmp.Or(s.OSDs, DefaultOSDs),
		OSDSize: cmp.Or(s.OSDSize, DefaultOSDSize),
		Wire:    cmp.Or(s.Wire, rados.WireSecure),
	}
	if lab.Monitors, err = freeAddresses(cmp.Or(s.Mons, DefaultMons)); err != nil {
		return nil, err
	}
	if lab.CA, err = auth.NewCA(rados.NewUUID()); err != nil {
		return nil, err
	}
	if err := makeDir(dir); err != nil {
		return nil, err
	}
	if err := lab.Write(dir); err != nil {
		return nil, err
	}
	return newLayout(dir, lab), nil
}

// CheckEmpty refuses a folder in which Create would not begin a new cluster.
// It lets pass "run", where a caller may hold its lock meanwhile, and what
// systems put into empty folders.
func CheckEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, e := range entries {
		switch name := e.Name(); {
		case name == runDir && e.IsDir(), name == "lost+found", name == ".DS_Store", strings.HasPrefix(name, conf.TempPrefix):
		default:
			return fmt.Errorf("%s holds %q and has no %s, so it is not a cluster's folder; give a new or empty one", dir, name, conf.LabFile)
		}
	}
	return nil
}

func makeDir(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return conf.SyncDir(filepath.Dir(dir))
}
