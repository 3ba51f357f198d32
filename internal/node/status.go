package node

import (
	"context"
	"slices"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/disks"
	"github.com/shoal-storage/shoal/internal/lab"
	"github.com/shoal-storage/shoal/internal/store"
	"github.com/shoal-storage/shoal/rados"
)

// State is what a daemon is doing, as far as its host can tell.
type State string

// The states.
const (
	Running     State = "running"
	Stopped     State = "stopped"
	Removed     State = "removed"
	Unformatted State = "unformatted" // Repeating "osd add" finishes it.
)

// DaemonStatus describes one daemon of the host.
type DaemonStatus struct {
	Name   string `json:"name"`
	State  State  `json:"state"`
	PID    int    `json:"pid,omitempty"`
	Addr   string `json:"addr"`
	Device string `json:"device,omitempty"`
	Dir    string `json:"dir"`
	Error  string `json:"error,omitempty"` // What is wrong with its conf file.
}

// Status needs no monitor.
func (d Daemon) Status() (s DaemonStatus, err error) {
	s = DaemonStatus{Name: d.String(), State: Stopped, Dir: d.Dir}
	switch s.PID, err = d.PID(); {
	case s.PID != 0:
		s.State = Running
	case d.Removed():
		s.State = Removed
	case d.Unformatted():
		s.State = Unformatted
	}
	if d.Kind == lab.Mon {
		if c, err := conf.LoadMon(d.Dir); err == nil {
			s.Addr = c.Advertise
		} else { // Only that file has its id, and a wrong one could get another monitor removed.
			s.Name, s.Error = "mon", err.Error()
		}
	} else if c, err := conf.LoadOSD(d.Dir); err == nil {
		s.Addr, s.Device = c.Advertise, c.Device
	} else {
		s.Error = err.Error()
	}
	return s, asRoot(err)
}

// DiskStatus describes one disk of the host.
type DiskStatus struct {
	Device   string       `json:"device"`
	Size     int64        `json:"size"`
	Class    string       `json:"class"`
	OSD      *rados.OSDID `json:"osd,omitempty"` // If this host has it.
	State    State        `json:"state,omitempty"`
	Missing  bool         `json:"missing"` // The OSD was last at Device, and no disk has its label now.
	Contents string       `json:"contents,omitempty"`
	InUse    string       `json:"in_use,omitempty"`
	Error    string       `json:"error,omitempty"`
	Free     bool         `json:"free"`
}

// Disks lists the block devices, and the OSDs that are in files or have no disk.
// n is nil on a host that is in no cluster.
func Disks(ctx context.Context, n *Node) ([]DiskStatus, error) {
	found, err := disks.List(ctx)
	if err != nil {
		return nil, err
	}
	all := []DiskStatus{}
	for _, d := range found {
		all = append(all, diskStatus(d))
	}
	if n == nil {
		return all, nil
	}
	for _, d := range n.osds() {
		c, err := conf.LoadOSD(d.Dir)
		if err != nil {
			return nil, asRoot(err)
		}
		daemon, err := d.Status()
		if err != nil {
			return nil, err
		}
		want := store.Label{Cluster: c.Cluster, OSD: c.ID}
		i := slices.IndexFunc(found, func(d disks.Disk) bool { return d.Holds(want) })
		if i < 0 {
			row := DiskStatus{Device: c.Device, Missing: true}
			if file := disks.Look(ctx, c.Device); file.Holds(want) {
				row = diskStatus(file)
			}
			i, all = len(all), append(all, row)
		}
		all[i].OSD, all[i].State = &c.ID, daemon.State
	}
	return all, nil
}

func diskStatus(d disks.Disk) DiskStatus {
	s := DiskStatus{Device: d.Path, Size: d.Size, Class: d.Class, Contents: d.What, InUse: d.InUse, Free: d.What == "" && d.InUse == "" && d.Err == nil}
	if d.Err != nil {
		s.Error = d.Err.Error()
	}
	return s
}
