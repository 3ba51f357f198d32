package conf

import (
	"fmt"
	"math"
	"path/filepath"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/rados"
)

// LabFile is the name of the conf file of a cluster that lives in one folder.
const LabFile = "lab.conf"

// Lab is what the other conf files of such a cluster are made from.
type Lab struct {
	Monitors []string // A monitor's id is its position.
	OSDs     int      // Their ids count from 0.
	OSDSize  int64
	Wire     rados.WireMode
	CA       *auth.CA
}

// LoadLab reads the conf file in a cluster's folder.
func LoadLab(dir string) (*Lab, error) {
	d, err := load(filepath.Join(dir, LabFile), `the folder holds no cluster; make one with "shoal lab up DIR"`)
	if err != nil {
		return nil, err
	}
	return readLab(d)
}

func readLab(d *document) (*Lab, error) {
	d.expect([]string{"monitors", "osds", "osd_size", "key"}, "wire")
	l := &Lab{Monitors: d.monitors(), OSDs: int(d.number("osds", math.MaxInt16)), OSDSize: d.size("osd_size"), Wire: d.wire()}
	var err error
	l.CA, err = auth.ParseCA(auth.Credentials(d.text("key", "")))
	if d.check("key", err); d.err != nil {
		return nil, d.err
	}
	return l, nil
}

// Write stores l in a cluster's folder, atomically and for its owner alone.
func (l *Lab) Write(dir string) error {
	var r render
	r.comment(fmt.Sprintf("How Shoal cluster %v was laid out. Editing this file does not change it.", l.CA.Cluster()))
	r.comment("Keep it private: its key makes all the other keys.")
	set(&r, "monitors", l.Monitors)
	set(&r, "osds", int64(l.OSDs))
	set(&r, "osd_size", units.Size(l.OSDSize).String())
	set(&r, "wire", string(l.Wire))
	r.key(l.CA.Credentials())
	return write(&r, filepath.Join(dir, LabFile), readLab)
}
