package conf

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/rados"
)

// The names of the daemons' conf files, each in its daemon's folder.
const (
	MonFile = "mon.conf"
	OSDFile = "osd.conf"
)

// An OSD's memory budget.
const (
	DefaultMemory = 512 << 20
	MinMemory     = 32 << 20
)

// Other files in a monitor's folder.
const (
	MonSeedFile    = "seed"    // What mon.Format starts the store from, if not from a new cluster.
	MonRemovedFile = "removed" // The monitor has heard that it was removed, and will not start.
)

// OSDRemovedFile says, in an OSD's folder, that it has heard of its removal.
const OSDRemovedFile = MonRemovedFile

// Mon is a monitor's settings.
type Mon struct {
	Cluster  rados.UUID
	ID       rados.MonID
	Listen   string
	Monitors []clustermap.Mon // Of the new cluster, by ID, this one included.
	Wire     rados.WireMode   // Of the new cluster.
	Keys     *auth.Keys

	Host      string   // Empty in a lab.
	Advertise string   // Where the others find it. Empty leaves the map's address alone.
	Seeds     []string // Where to look for the others, besides the map's addresses.
	CA        *auth.CA // Without it, the monitor cannot make keys.

	MetricsPort *int // Zero is a free one, and nil serves no metrics.
}

// OSD is a storage daemon's settings. LoadOSD makes its paths absolute.
type OSD struct {
	Cluster  rados.UUID
	ID       rados.OSDID
	Listen   string
	Monitors []string
	Device   string
	Index    string // The folder "index" beside the conf file. It is not a setting.
	Size     int64  // Of the device when it is formatted. Zero takes all that there is.
	Host     string
	Class    string // Empty for none.
	Memory   int64  // Zero is left out of the file, and read as DefaultMemory.
	Keys     *auth.Keys

	Advertise string       // Where the others find it. Empty for the address that it listens on.
	Replaces  *rados.OSDID // Whose place it takes when it first joins.

	MetricsPort *int // Zero is a free one, and nil serves no metrics.
}

// LoadMon reads the conf file in a monitor's folder.
func LoadMon(dir string) (*Mon, error) {
	d, err := load(filepath.Join(dir, MonFile), "give the folder of a monitor, such as DIR/mon.0")
	if err != nil {
		return nil, err
	}
	return readMon(d)
}

func readMon(d *document) (*Mon, error) {
	d.expect([]string{"cluster", "id", "listen", "monitors", "key"}, "wire", "host", "advertise", "seeds", "ca", "metrics_port")
	m := &Mon{Listen: d.listen(), Monitors: d.numberedMonitors(), Wire: d.wire(), Host: d.text("host", ""), Advertise: d.advertise()}
	m.MetricsPort = d.metricsPort()
	if d.values["seeds"] != nil {
		m.Seeds = d.list("seeds")
		d.check("seeds", CheckMonitors(m.Seeds))
	}
	if m.Keys = d.daemonKeys(auth.Mon); d.err != nil {
		return nil, d.err
	}
	if d.values["ca"] != nil {
		var err error
		if m.CA, err = auth.ParseCA(auth.Credentials(d.text("ca", ""))); err == nil && !m.CA.Issued(m.Keys) {
			err = auth.ErrOtherCluster
		}
		if d.check("ca", err); d.err != nil {
			return nil, d.err
		}
	}
	m.Cluster, m.ID = m.Keys.Cluster(), rados.MonID(m.Keys.Identity().ID)
	if !slices.ContainsFunc(m.Monitors, func(other clustermap.Mon) bool { return other.ID == m.ID }) {
		d.failf("monitors", "monitors does not list this one, mon.%d", m.ID)
		return nil, d.err
	}
	return m, nil
}

// Write stores m in a monitor's folder, atomically and for its owner alone.
func (m *Mon) Write(dir string) error {
	var monitors []string
	for _, mon := range m.Monitors {
		monitors = append(monitors, fmt.Sprintf("%d=%s", mon.ID, mon.Addr))
	}
	var r render
	r.comment("A Shoal monitor. Keep this file private.")
	set(&r, "cluster", m.Cluster.String())
	set(&r, "id", int64(m.ID))
	set(&r, "listen", m.Listen)
	set(&r, "monitors", monitors)
	set(&r, "wire", string(cmp.Or(m.Wire, rados.WireSecure)))
	if m.Host != "" {
		set(&r, "host", m.Host)
	}
	if m.Advertise != "" {
		set(&r, "advertise", m.Advertise)
	}
	if len(m.Seeds) > 0 {
		set(&r, "seeds", m.Seeds)
	}
	r.metricsPort(m.MetricsPort)
	r.key(m.Keys.Credentials())
	if m.CA != nil {
		r.credentials("ca", m.CA.Credentials())
	}
	return write(&r, filepath.Join(dir, MonFile), readMon)
}

// LoadOSD reads the conf file in an OSD's folder.
func LoadOSD(dir string) (*OSD, error) {
	d, err := load(filepath.Join(dir, OSDFile), "give the folder of an OSD, such as DIR/osd.0")
	if err != nil {
		return nil, err
	}
	o, err := readOSD(d)
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if o.Index = filepath.Join(dir, "index"); !filepath.IsAbs(o.Device) {
		o.Device = filepath.Join(dir, o.Device)
	}
	return o, nil
}

func readOSD(d *document) (*OSD, error) {
	d.expect([]string{"cluster", "id", "listen", "monitors", "device", "host", "key"}, "size", "class", "memory", "replaces", "advertise", "metrics_port")
	o := &OSD{
		Listen: d.listen(), Monitors: d.monitors(), Device: d.text("device", ""), Size: d.size("size"),
		Host: d.text("host", ""), Class: d.text("class", ""), Memory: cmp.Or(d.size("memory"), DefaultMemory),
		Advertise: d.advertise(), MetricsPort: d.metricsPort(),
	}
	if d.values["replaces"] != nil {
		o.Replaces = new(rados.OSDID(d.number("replaces", math.MaxInt32)))
	}
	if o.Memory < MinMemory {
		d.failf("memory", `memory is %s, and an OSD needs at least %s; write it with a unit, as in "512MiB"`,
			units.Format(o.Memory), units.Format(MinMemory))
	}
	if o.Keys = d.daemonKeys(auth.OSD); d.err != nil {
		return nil, d.err
	}
	o.Cluster, o.ID = o.Keys.Cluster(), rados.OSDID(o.Keys.Identity().ID)
	return o, nil
}

// Write stores o in an OSD's folder, atomically and for its owner alone.
func (o *OSD) Write(dir string) error {
	var r render
	r.comment("A Shoal OSD. Keep this file private. A relative path starts at this file's folder.")
	set(&r, "cluster", o.Cluster.String())
	set(&r, "id", int64(o.ID))
	set(&r, "listen", o.Listen)
	if o.Advertise != "" {
		set(&r, "advertise", o.Advertise)
	}
	set(&r, "monitors", o.Monitors)
	set(&r, "device", o.Device)
	if o.Size != 0 {
		set(&r, "size", units.Size(o.Size).String())
	}
	set(&r, "host", o.Host)
	if o.Class != "" {
		set(&r, "class", o.Class)
	}
	if o.Replaces != nil {
		set(&r, "replaces", int64(*o.Replaces))
	}
	if o.Memory != 0 {
		set(&r, "memory", units.Size(o.Memory).String())
	}
	r.metricsPort(o.MetricsPort)
	r.key(o.Keys.Credentials())
	return write(&r, filepath.Join(dir, OSDFile), readOSD)
}

// daemonKeys gives the key, which must agree with the settings cluster and id.
func (d *document) daemonKeys(role auth.Role) *auth.Keys {
	cluster, id := d.cluster(), d.number("id", math.MaxInt32)
	switch keys := d.keys(role); {
	case d.err != nil:
	case keys.Cluster() != cluster:
		d.failf("cluster", "cluster is %v, but %w, %v", cluster, auth.ErrOtherCluster, keys.Cluster())
	case int64(keys.Identity().ID) != id:
		d.failf("id", "id is %d, but the key is that of %v; a daemon cannot be renumbered", id, keys.Identity())
	default:
		return keys
	}
	return nil
}

func (d *document) cluster() (id rados.UUID) {
	if id.UnmarshalText([]byte(d.text("cluster", ""))) != nil {
		d.failf("cluster", "cluster must be 32 hexadecimal digits")
	}
	return id
}

// ParseWire reads the name of a wire mode.
func ParseWire(text string) (rados.WireMode, error) {
	mode := rados.WireMode(strings.ToLower(strings.TrimSpace(text)))
	if mode != rados.WireSecure && mode != rados.WireCRC {
		return "", fmt.Errorf("wire mode %.40q is unknown; use %s or %s", text, rados.WireSecure, rados.WireCRC)
	}
	return mode, nil
}

func (d *document) wire() rados.WireMode {
	mode, err := ParseWire(d.text("wire", string(rados.WireSecure)))
	d.check("wire", err)
	return mode
}

// numberedMonitors reads a list of ID=HOST:PORT.
func (d *document) numberedMonitors() (mons []clustermap.Mon) {
	var addrs []string
	for _, item := range d.list("monitors") {
		number, addr, _ := strings.Cut(item, "=")
		id, err := strconv.ParseUint(number, 10, 31)
		if err != nil {
			d.failf("monitors", `monitor %.80q is not ID=HOST:PORT, as in "0=10.0.0.1:7400"`, item)
		}
		mons, addrs = append(mons, clustermap.Mon{ID: rados.MonID(id), Addr: addr}), append(addrs, addr)
	}
	d.check("monitors", CheckMonitors(addrs))
	slices.SortFunc(mons, func(a, b clustermap.Mon) int { return cmp.Compare(a.ID, b.ID) })
	for i := 1; i < len(mons) && d.err == nil; i++ {
		if mons[i].ID == mons[i-1].ID {
			d.failf("monitors", "mon.%d is listed twice", mons[i].ID)
		}
	}
	return mons
}
