package node

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/disks"
	"github.com/shoal-storage/shoal/internal/lab"
	"github.com/shoal-storage/shoal/internal/store"
)

// Of returns the host and the daemon that a daemon's folder belongs to. The host
// is nil if there is none, as in a lab.
func Of(dir string) (*Node, Daemon, error) {
	dir, err := filepath.Abs(dir)
	if err != nil || !exists(filepath.Join(filepath.Dir(dir), conf.NodeFile)) {
		return nil, Daemon{}, err
	}
	n, err := Peek(filepath.Dir(dir))
	if err != nil {
		return nil, Daemon{}, err
	}
	for _, d := range n.Daemons() {
		if d.Dir == dir {
			return n, d, nil
		}
	}
	return nil, Daemon{}, nil
}

// FindDisk returns where an OSD's disk is now, and notes that in its conf file.
func (n *Node) FindDisk(ctx context.Context, d Daemon) (string, error) {
	c, err := conf.LoadOSD(d.Dir)
	if err != nil {
		return "", err
	}
	path, err := findDisk(ctx, c)
	if err != nil || path == c.Device {
		return path, err
	}
	return path, n.editOSD(ctx, d, func(c *conf.OSD) { c.Device = path })
}

func findDisk(ctx context.Context, c *conf.OSD) (string, error) {
	want := store.Label{Cluster: c.Cluster, OSD: c.ID}
	if strings.HasPrefix(c.Device, "/dev/") {
		return disks.Find(ctx, want, c.Device)
	}
	if d := disks.Look(ctx, c.Device); !d.Holds(want) {
		return "", d.Missing(want)
	}
	return c.Device, nil
}

func (n *Node) editOSD(ctx context.Context, d Daemon, edit func(*conf.OSD)) error {
	lock, err := n.lock(ctx, filesLock)
	if err != nil {
		return err
	}
	defer lock.Close()
	c, err := conf.LoadOSD(d.Dir)
	if err != nil {
		return err
	}
	edit(c)
	return c.Write(d.Dir)
}

// NoteRemoved keeps an OSD from being started again. A monitor sees to that itself.
func (d Daemon) NoteRemoved() error {
	if d.Kind != lab.OSD {
		return nil
	}
	return conf.WriteFile(filepath.Join(d.Dir, conf.OSDRemovedFile), nil)
}
