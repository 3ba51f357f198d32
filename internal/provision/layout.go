package provision

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/rados"
)

const (
	runDir     = "run"
	deviceFile = "block"
)

// Layout is a cluster's folder. Its monitors and OSDs are numbered from 0.
type Layout struct {
	Spec            // As the cluster is now; no field is zero.
	Dir      string // Absolute.
	Cluster  rados.UUID
	Monitors []string // Addresses, by id.

	ca *auth.CA
}

func newLayout(dir string, lab *conf.Lab) *Layout {
	return &Layout{
		Spec: Spec{Mons: len(lab.Monitors), OSDs: lab.OSDs, OSDSize: lab.OSDSize, Wire: lab.Wire},
		Dir:  dir, Cluster: lab.CA.Cluster(), Monitors: lab.Monitors, ca: lab.CA,
	}
}

// MonDir is a monitor's folder.
func (l *Layout) MonDir(id rados.MonID) string {
	return filepath.Join(l.Dir, fmt.Sprintf("mon.%d", id))
}

// OSDDir is an OSD's folder.
func (l *Layout) OSDDir(id rados.OSDID) string {
	return filepath.Join(l.Dir, fmt.Sprintf("osd.%d", id))
}

// DevicePath is the file that holds an OSD's data once it is formatted.
func (l *Layout) DevicePath(id rados.OSDID) string { return filepath.Join(l.OSDDir(id), deviceFile) }

// RunDir is the folder for process ids, locks and logs.
func (l *Layout) RunDir() string { return filepath.Join(l.Dir, runDir) }

// ConfPath is where WriteConf puts the client's conf file.
func (l *Layout) ConfPath() string { return filepath.Join(l.Dir, conf.ClientFile) }

// Issue makes a key of this cluster.
func (l *Layout) Issue(id auth.Identity) (*auth.Keys, error) { return l.ca.Issue(id) }

// Admin gives a client's settings with a new admin key, and writes nothing.
func (l *Layout) Admin() (*conf.Client, error) {
	keys, err := l.Issue(auth.Identity{Role: auth.Admin, Name: "admin"})
	if err != nil {
		return nil, err
	}
	return &conf.Client{Monitors: l.Monitors, Keys: keys}, nil
}

// WriteConf writes an admin's conf file at ConfPath, unless a sound one for
// this cluster is there. Scripts wait for it, so call it once serving.
func (l *Layout) WriteConf() error {
	if c, err := conf.LoadClient(l.ConfPath()); err == nil && c.Keys.Cluster() == l.Cluster {
		return nil
	}
	c, err := l.Admin()
	if err != nil {
		return err
	}
	return c.Write(l.ConfPath())
}

// AddOSD lays out one more OSD, on a host of its own.
func (l *Layout) AddOSD() (rados.OSDID, error) { return l.addOSD(nil) }

// Predecessor is an OSD whose place a new one takes.
type Predecessor struct {
	ID   rados.OSDID
	Host string
}

// AddReplacement lays out one more OSD, which joins in the place of an old one.
func (l *Layout) AddReplacement(old Predecessor) (rados.OSDID, error) { return l.addOSD(&old) }

func (l *Layout) addOSD(old *Predecessor) (rados.OSDID, error) {
	if err := (Spec{OSDs: l.OSDs + 1}).Check(); err != nil {
		return rados.NoOSD, err
	}
	id := rados.OSDID(l.OSDs)
	if _, err := os.Lstat(l.OSDDir(id)); err == nil {
		return rados.NoOSD, fmt.Errorf("%s exists and is not part of the cluster; move it away", l.OSDDir(id))
	}
	lab := conf.Lab{Monitors: l.Monitors, OSDs: l.OSDs + 1, OSDSize: l.OSDSize, Wire: l.Wire, CA: l.ca}
	if err := lab.Write(l.Dir); err != nil {
		return rados.NoOSD, err
	}
	l.OSDs++
	return id, l.writeOSD(id, old)
}

func (l *Layout) agrees(s Spec) error {
	var has string
	switch {
	case s.Mons != 0 && s.Mons != l.Mons:
		has = fmt.Sprintf("%d monitors, not %d", l.Mons, s.Mons)
	case s.OSDs > l.OSDs: // Fewer is no contradiction: some may have been added since.
		has = fmt.Sprintf("%d OSDs, not %d", l.OSDs, s.OSDs)
	case s.OSDSize != 0 && s.OSDSize != l.OSDSize:
		has = fmt.Sprintf("OSDs of %v, not %v", units.Size(l.OSDSize), units.Size(s.OSDSize))
	case s.Wire != "" && s.Wire != l.Wire:
		has = fmt.Sprintf("wire mode %s, not %s", l.Wire, s.Wire)
	default:
		return nil
	}
	return fmt.Errorf("the cluster in %s has %s; leave that setting out, or give another folder", l.Dir, has)
}

// complete writes the conf files that are missing.
func (l *Layout) complete() error {
	// Once the cluster has served, a monitor without a conf file was wiped.
	// Under its old id it would vote as if it had never promised anything.
	if _, err := os.Lstat(l.ConfPath()); errors.Is(err, fs.ErrNotExist) {
		for id := range rados.MonID(l.Mons) {
			if err := l.writeMon(id); err != nil {
				return err
			}
		}
	}
	for id := range rados.OSDID(l.OSDs) {
		if err := l.writeOSD(id, nil); err != nil {
			return err
		}
	}
	return makeDir(l.RunDir())
}

func (l *Layout) writeMon(id rados.MonID) error {
	keys, err := l.prepare(l.MonDir(id), conf.MonFile, auth.MonIdentity(id))
	if keys == nil {
		return err
	}
	m := conf.Mon{Cluster: l.Cluster, ID: id, Listen: l.Monitors[id], Wire: l.Wire, Keys: keys, CA: l.ca}
	for i, addr := range l.Monitors {
		m.Monitors = append(m.Monitors, clustermap.Mon{ID: rados.MonID(i), Addr: addr})
	}
	// It is fixed, since Prometheus finds all the others through it.
	if m.MetricsPort, err = l.freeMetricsPort(); err != nil {
		return err
	}
	return m.Write(l.MonDir(id))
}

func (l *Layout) writeOSD(id rados.OSDID, old *Predecessor) error {
	keys, err := l.prepare(l.OSDDir(id), conf.OSDFile, auth.OSDIdentity(id))
	if keys == nil {
		return err
	}
	o := conf.OSD{
		Cluster: l.Cluster, ID: id, Listen: loopback + ":0", Monitors: l.Monitors,
		Device: deviceFile, Size: l.OSDSize, Host: fmt.Sprintf("host%d", id), Keys: keys, MetricsPort: new(0),
	}
	if old != nil {
		o.Replaces, o.Host = &old.ID, cmp.Or(old.Host, o.Host)
	}
	return o.Write(l.OSDDir(id))
}

// prepare makes a daemon's folder and key. It gives no key if the daemon has
// its conf file.
func (l *Layout) prepare(dir, file string, id auth.Identity) (*auth.Keys, error) {
	if _, err := os.Lstat(filepath.Join(dir, file)); !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := makeDir(dir); err != nil {
		return nil, err
	}
	return l.Issue(id)
}
