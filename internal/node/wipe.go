package node

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/disks"
	"github.com/shoal-storage/shoal/internal/store"
)

// Wipe empties a disk so that it can be added, and returns what it held. It refuses
// one that is in use, and an OSD that this host's cluster still counts on. confirm
// may refuse the rest. n is nil on a host that is in no cluster.
func Wipe(ctx context.Context, n *Node, path string, confirm func(what string) error) (what string, err error) {
	d := disks.Look(ctx, path)
	switch {
	case d.Err != nil:
		return "", asRoot(d.Err)
	case d.InUse != "":
		return "", errInUse(d)
	case d.What == "":
		return "", nil
	case d.File && !d.Shoal:
		return "", fmt.Errorf("%s is a file that holds %s, and no OSD; if it is not needed, remove it", path, d.What)
	}
	parts, err := d.Partitions(ctx)
	if err != nil {
		return "", err
	}
	if what, err = withPartitions(d, parts); err != nil {
		return "", err
	}
	own, err := n.release(ctx, d)
	if err == nil && own == nil {
		err = asRoot(store.CheckIdle(path))
	}
	if err == nil {
		err = confirm(what)
	}
	if err != nil {
		return "", err
	}
	if again := disks.Look(ctx, path); again.What != d.What {
		return "", fmt.Errorf("%s has changed meanwhile, and was left as it is", path)
	}
	// The folder goes first, since only the label tells a repeat which one it is.
	if own != nil {
		if err := n.drop(ctx, *own); err != nil {
			return "", err
		}
	}
	return what, asRoot(store.Erase(path))
}

// withPartitions says all that goes with a disk's partition table. An OSD must
// be wiped by its own name, which is checked with the cluster.
func withPartitions(d disks.Disk, parts []disks.Disk) (what string, err error) {
	what = d.What
	for _, part := range parts {
		switch {
		case d.Shoal: // The kernel's partitions are from before the disk was formatted.
		case part.Err != nil:
			return "", fmt.Errorf("%s has the partition %s, which may hold an OSD: %w", d.Path, part.Path, part.Err)
		case part.Shoal:
			return "", fmt.Errorf("%s has the partition %s, which holds %s; first wipe that", d.Path, part.Path, part.What)
		case part.What != "":
			what += fmt.Sprintf(", and %s in %s", part.What, part.Path)
		}
	}
	return what, nil
}

// release checks that the cluster can do without a disk, and returns the OSD of
// this host that goes with it, if any.
func (n *Node) release(ctx context.Context, disk disks.Disk) (*Daemon, error) {
	if n == nil || disk.Label == nil {
		return nil, nil
	}
	id := disk.Label.OSD
	d := n.osd(int(id))
	c, err := conf.LoadOSD(d.Dir)
	own := err == nil && c.Cluster == disk.Label.Cluster
	if own && d.Removed() { // Its word needs no monitor, and no key that was revoked with the host.
		return &d, nil
	}
	if !own {
		switch client, err := n.Client(); {
		case errors.Is(err, conf.ErrNoClient), err == nil && client.Keys.Cluster() != disk.Label.Cluster:
			return nil, nil // Nobody can be asked about another cluster's disk.
		case err != nil:
			return nil, fmt.Errorf("%s holds osd.%d, which may be of this host's cluster: %w", disk.Path, id, err)
		}
	}
	m, err := n.latestMap(ctx)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s holds osd.%d, and only the monitors can tell whether that is needed: %w", disk.Path, id, err)
	case m.OSD(id) != nil:
		return nil, fmt.Errorf(`%s holds osd.%d, which is %s and part of the cluster; first run "shoal osd drain %[2]d" and "shoal osd rm %[2]d"`,
			disk.Path, id, osdState(m, id))
	case !own:
		return nil, nil
	case m.Removed(id):
		return &d, nil
	}
	if pid, _ := d.PID(); pid != 0 { // It could be given data at any moment.
		return nil, fmt.Errorf(`%s holds osd.%d, which is trying to join the cluster; first run "shoal node stop osd.%[2]d"`, disk.Path, id)
	}
	return &d, nil
}

func (n *Node) latestMap(ctx context.Context) (*clustermap.Map, error) {
	mons, _, err := n.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer mons.Close()
	return mons.Refresh(ctx)
}

// drop removes an OSD from the host.
func (n *Node) drop(ctx context.Context, d Daemon) error {
	if err := n.Stop(ctx, d); err != nil {
		return err
	}
	if err := n.service().forget(ctx, d); err != nil {
		return err
	}
	trash := filepath.Join(n.Dir, "osd.wiped") // Half a folder must not pass for an OSD.
	if err := remove(trash); err != nil {
		return err
	}
	if err := rename(d.Dir, trash); err != nil {
		return err
	}
	return remove(trash)
}
