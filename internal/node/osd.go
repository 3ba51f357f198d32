package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/disks"
	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/provision"
	"github.com/shoal-storage/shoal/internal/store"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/osd"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// addingFile is in an OSD's folder until the command that adds it has finished.
// It tells a repeat of that command from a mistake.
const addingFile = "adding"

// OSDSpec describes new OSDs. Each field may be empty.
type OSDSpec struct {
	Size     int64 // Needed to make a file.
	Class    string
	NewClass bool // Class need not be a known one.
	Memory   int64
	Replaces *rados.OSDID
}

// NewOSD is an OSD that has been added.
type NewOSD struct {
	ID     rados.OSDID `json:"osd"`
	Device string      `json:"device"`
	Size   int64       `json:"size"`
	Class  string      `json:"class"`
}

// candidate is a disk that is to be an OSD.
type candidate struct {
	disks.Disk
	begun *Daemon // What an earlier attempt made of it.
}

// AddOSDs makes an OSD of each of some devices or files, and returns once they are
// up. It checks them all before it writes to any. slow brackets each formatting,
// which takes as long as the disk needs.
func (n *Node) AddOSDs(ctx context.Context, paths []string, spec OSDSpec, slow func() (done func())) (added []NewOSD, err error) {
	mons, _, err := n.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer mons.Close()
	all, err := n.candidates(ctx, mons, paths, spec)
	if err != nil {
		return nil, err
	}
	// A replacement gets the old OSD's PGs whether or not they fit.
	if spec.Replaces != nil && all[0].Label == nil {
		if _, err := n.preview(ctx, mons, all, spec); err != nil {
			return nil, fmt.Errorf("%s cannot take the place of osd.%d: %w", all[0].Path, *spec.Replaces, err)
		}
	}
	for _, c := range all {
		if c.begun == nil {
			if c.begun, err = n.enrolOSD(ctx, mons, c.Disk, spec); err != nil {
				return added, err
			}
		}
		done := slow()
		err := n.format(ctx, *c.begun, c.Disk, spec)
		if done(); err != nil {
			return added, err
		}
		o, err := n.boot(ctx, mons, *c.begun)
		if err != nil {
			return added, err
		}
		added = append(added, o)
	}
	for _, o := range added {
		err = errors.Join(err, remove(filepath.Join(n.osd(int(o.ID)).Dir, addingFile)))
	}
	return added, err
}

// PreviewOSDs makes the checks of AddOSDs, and says what it would move.
func (n *Node) PreviewOSDs(ctx context.Context, paths []string, spec OSDSpec) (*rados.Change, error) {
	mons, _, err := n.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer mons.Close()
	all, err := n.candidates(ctx, mons, paths, spec)
	if err != nil {
		return nil, err
	}
	return n.preview(ctx, mons, all, spec)
}

func (n *Node) preview(ctx context.Context, mons *monclient.Client, all []candidate, spec OSDSpec) (*rados.Change, error) {
	var req monproto.NewOSDs
	for _, c := range all {
		boot := monproto.Boot{Host: n.Host, Class: cmp.Or(spec.Class, c.Class), Size: cmp.Or(spec.Size, c.Size), Replaces: spec.Replaces}
		req.OSDs = append(req.OSDs, monproto.NewOSD{Boot: boot, Room: store.EmptyRoom(boot.Size)})
	}
	change, err := mons.PreviewOSDs(ctx, req)
	return &change, err
}

func (n *Node) candidates(ctx context.Context, mons *monclient.Client, paths []string, spec OSDSpec) ([]candidate, error) {
	m, err := mons.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	var all []candidate
	for _, path := range paths {
		c, err := n.examine(ctx, path, spec, m)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(all, func(other candidate) bool { return sameFile(other.Path, c.Path) }) {
			return nil, fmt.Errorf("%s is given twice", path)
		}
		all = append(all, c)
	}
	return all, nil
}

func sameFile(a, b string) bool {
	x, noA := os.Stat(a)
	y, noB := os.Stat(b)
	return a == b || noA == nil && noB == nil && os.SameFile(x, y)
}

// examine refuses a disk that cannot become an OSD, or has something to lose.
func (n *Node) examine(ctx context.Context, path string, spec OSDSpec, m *clustermap.Map) (c candidate, err error) {
	if path, err = filepath.Abs(path); err != nil {
		return c, err
	}
	c.Disk = disks.Look(ctx, path)
	absent := errors.Is(c.Err, fs.ErrNotExist)
	switch c.File = c.File || absent; {
	case absent && strings.HasPrefix(path, "/dev/") && !strings.HasPrefix(path, "/dev/shm/"):
		return c, fmt.Errorf(`there is no %s; "shoal disk ls" lists the disks`, path)
	case absent && !exists(filepath.Dir(path)):
		return c, fmt.Errorf("there is no folder %s", filepath.Dir(path))
	case c.Err != nil && !absent:
		return c, asRoot(c.Err)
	}
	for _, d := range n.osds() {
		if m.Removed(rados.OSDID(d.ID)) || !exists(filepath.Join(d.Dir, addingFile)) {
			continue
		}
		if c.Holds(store.Label{Cluster: m.Cluster, OSD: rados.OSDID(d.ID)}) {
			c.begun = &d
			return c, nil
		}
		// Only at the same path: elsewhere, its label may be on another disk already.
		if old, err := conf.LoadOSD(d.Dir); err == nil && d.Unformatted() && sameFile(old.Device, path) {
			c.begun = &d
		}
	}
	if err := n.checkVacant(c.Disk, m); err != nil {
		return c, err
	}
	return c, n.checkFit(c.Disk, spec, m)
}

func (n *Node) checkVacant(d disks.Disk, m *clustermap.Map) error {
	switch {
	case d.InUse != "":
		return errInUse(d)
	case d.Label != nil && d.Label.Cluster == m.Cluster && m.Removed(d.Label.OSD):
		return fmt.Errorf(`%s holds osd.%d, which was removed from the cluster; "shoal osd wipe" empties it`, d.Path, d.Label.OSD)
	case d.Label != nil && d.Label.Cluster == m.Cluster:
		return fmt.Errorf(`%s holds osd.%d of this cluster already, which is %s; "shoal disk ls" lists the disks`, d.Path, d.Label.OSD, osdState(m, d.Label.OSD))
	case d.File && !d.Shoal && d.What != "":
		return fmt.Errorf("%s is a file that holds %s; choose another path", d.Path, d.What)
	case d.What != "":
		return fmt.Errorf(`%s holds %s; if nothing on it is needed, "shoal osd wipe" empties it`, d.Path, d.What)
	case d.Err != nil: // It is yet to be made.
		return nil
	}
	return asRoot(store.CheckIdle(d.Path))
}

func errInUse(d disks.Disk) error {
	if d.What == "" {
		return fmt.Errorf("%s is in use: it is %s", d.Path, d.InUse)
	}
	return fmt.Errorf("%s is in use: it holds %s, and is %s", d.Path, d.What, d.InUse)
}

func osdState(m *clustermap.Map, id rados.OSDID) string {
	if m.Up(id) {
		return "up"
	}
	return "down"
}

// checkFit finds what would keep an OSD out of the cluster once it is formatted.
func (n *Node) checkFit(d disks.Disk, spec OSDSpec, m *clustermap.Map) error {
	size := cmp.Or(spec.Size, d.Size)
	switch {
	case d.File && size == 0:
		return fmt.Errorf("%s is not a block device; to make a file of it, give --size", d.Path)
	case size != 0 && size < provision.MinOSDSize:
		return fmt.Errorf("an OSD needs at least %s, and %s would give it %s", units.Format(provision.MinOSDSize), d.Path, units.Format(size))
	case !d.File && d.Size != 0 && size > d.Size:
		return fmt.Errorf("%s has only %s; give a smaller --size, or none", d.Path, units.Format(d.Size))
	case d.File && n.Systemd() && !strings.HasPrefix(d.Path, n.Dir+"/"):
		return fmt.Errorf("the units let an OSD write only to disks and under %s; put the file there", n.Dir)
	}
	if spec.Replaces != nil {
		switch old := m.OSD(*spec.Replaces); {
		case old == nil:
			return fmt.Errorf(`there is no osd.%d to replace; "shoal osd tree" lists the OSDs`, *spec.Replaces)
		case old.Replaced:
			return fmt.Errorf("osd.%d has given its place to osd.%d already", old.ID, old.Successor)
		}
		// It would be placed as if it were there, and this host could get two copies of a PG.
		if host := hierarchy.Of(m.Topology).Host(*spec.Replaces); host != n.Host {
			return fmt.Errorf("osd.%d is on %s, and only a disk of that host can take its place; leave --replace out", *spec.Replaces, host)
		}
	}
	if err := hierarchy.Of(m.Topology).CheckClass(spec.Class); err != nil && !spec.NewClass {
		return err
	}
	_, err := m.Topology.WithOSD(math.MaxInt32-1, n.Host, spec.Class, placement.WeightOf(size))
	return err
}

// enrolOSD gets an id and a key, and makes the OSD's folder.
func (n *Node) enrolOSD(ctx context.Context, mons *monclient.Client, disk disks.Disk, spec OSDSpec) (*Daemon, error) {
	port, err := n.freePort()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(n.Dir, newOSDDir)
	secret, err := keptSecret(dir)
	if err != nil {
		return nil, err
	}
	keys, err := mons.AddOSD(ctx, n.Host, secret)
	if err != nil {
		return nil, err
	}
	c := &conf.OSD{
		Cluster: keys.Cluster(), ID: rados.OSDID(keys.Identity().ID), Keys: keys, Host: n.Host, Monitors: mons.Map().MonAddrs(),
		Listen: hostPort(n.Bind, port), Advertise: hostPort(n.Advertise, port), MetricsPort: new(port + metricsOffset),
	}
	spec.apply(c, disk)
	if err := c.Write(dir); err != nil {
		return nil, err
	}
	if err := conf.WriteFile(filepath.Join(dir, addingFile), nil); err != nil {
		return nil, err
	}
	d := n.osd(int(c.ID))
	return &d, rename(dir, d.Dir)
}

func (s OSDSpec) apply(c *conf.OSD, disk disks.Disk) {
	c.Device, c.Size, c.Class, c.Memory, c.Replaces = disk.Path, s.Size, cmp.Or(s.Class, disk.Class), s.Memory, s.Replaces
}

// freePort is the lowest that no OSD of the host has, running or not.
func (n *Node) freePort() (port int, err error) {
	var taken []int
	for _, d := range n.osds() {
		if c, err := conf.LoadOSD(d.Dir); err == nil && !d.Removed() {
			taken = append(taken, portOf(c))
		}
	}
	for port = firstOSDPort; port <= lastOSDPort; port += 2 {
		if slices.Contains(taken, port) {
			continue
		}
		if err = n.checkFree(port); err == nil {
			return port, nil
		}
	}
	return 0, cmp.Or(err, fmt.Errorf("this host has %d OSDs, which is the limit", len(taken)))
}

func (n *Node) format(ctx context.Context, d Daemon, disk disks.Disk, spec OSDSpec) error {
	if !d.Unformatted() {
		return nil
	}
	if disk.Label == nil { // A repeat may come with a flag put right.
		if err := n.editOSD(ctx, d, func(c *conf.OSD) { spec.apply(c, disk) }); err != nil {
			return err
		}
		if err := osd.Format(osd.Config{Dir: d.Dir}); err != nil {
			return asRoot(err)
		}
	}
	if disk.File && disk.Class == "" && spec.Class == "" { // It did not exist when it was looked at.
		if err := n.editOSD(ctx, d, func(c *conf.OSD) { c.Class = disks.Look(ctx, disk.Path).Class }); err != nil {
			return err
		}
	}
	return remove(filepath.Join(d.Dir, secretFile))
}

func (n *Node) boot(ctx context.Context, mons *monclient.Client, d Daemon) (o NewOSD, err error) {
	if err := n.Start(ctx, d); err != nil {
		return o, err
	}
	c, err := conf.LoadOSD(d.Dir)
	if err != nil {
		return o, err
	}
	o = NewOSD{ID: c.ID, Device: c.Device, Class: c.Class}
	err = n.await(ctx, mons, d, "come up", func(s *rados.Status) bool {
		return slices.ContainsFunc(s.OSDs, func(s rados.OSDStatus) bool { return s.ID == c.ID && s.Reporting })
	})
	if label := disks.Look(ctx, c.Device).Label; label != nil {
		o.Size = label.Size
	}
	if err != nil || c.Replaces == nil {
		return o, err
	}
	m, err := mons.Refresh(ctx) // It has inherited its class.
	if err != nil {
		return o, err
	}
	device, _ := m.Topology.Device(c.ID)
	o.Class = device.Class
	return o, nil
}
