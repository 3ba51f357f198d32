// Package rolling restarts a cluster's daemons in turn, so that clients see no error.
package rolling

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/control"
	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/rados"
)

const (
	pollEvery = 100 * time.Millisecond
	// askPatience bounds one question to a daemon that may be going down.
	askPatience = 5 * time.Second
)

// Daemon is a monitor or an OSD, as it describes itself.
type Daemon struct {
	Name    string `json:"name"`
	Host    string `json:"host"`
	Version string `json:"version"`         // Empty if it does not answer.
	Error   string `json:"error,omitempty"` // Why it does not.

	id   auth.Identity
	addr string
}

// Cluster is an admin's way to the daemons.
type Cluster struct {
	Mons *monclient.Client
	Keys *auth.Keys
}

// daemons lists the monitors, and then the OSDs that are up, host by host.
func daemons(m *clustermap.Map) (list []Daemon) {
	for _, mon := range m.Mons {
		list = append(list, Daemon{Host: mon.Host, id: auth.MonIdentity(mon.ID), addr: mon.Addr})
	}
	tree := hierarchy.Of(m.Topology)
	for _, osd := range m.OSDs {
		if osd.Up {
			list = append(list, Daemon{Host: tree.Host(osd.ID), id: auth.OSDIdentity(osd.ID), addr: osd.Addr})
		}
	}
	slices.SortStableFunc(list[len(m.Mons):], func(a, b Daemon) int { return strings.Compare(a.Host, b.Host) })
	for i := range list {
		list[i].Name = list[i].id.String()
	}
	return list
}

func (c Cluster) info(ctx context.Context, d Daemon) (control.Info, error) {
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	if osd := c.Mons.Map().OSD(rados.OSDID(d.id.ID)); d.id.Role == auth.OSD && osd != nil {
		d.addr = osd.Addr // In a lab it changes with each start.
	}
	info, _, err := control.Ask(ctx, d.addr, c.Keys, d.id, control.InfoCall, control.None{})
	return info, err
}

// Versions asks every monitor, and every OSD that is up, what it runs.
func (c Cluster) Versions(ctx context.Context) []Daemon {
	list := daemons(c.Mons.Map())
	var g errgroup.Group
	g.SetLimit(64)
	for i := range list {
		g.Go(func() error {
			info, err := c.info(ctx, list[i])
			if list[i].Version = info.Version; err != nil {
				list[i].Error = err.Error()
			}
			return nil
		})
	}
	_ = g.Wait() // Each error is in the list.
	return list
}

// Options say what Restart does, and whom it tells.
type Options struct {
	Only      []string              // Names of daemons or hosts. Empty for all.
	Progress  func()                // Called whenever the cluster has come nearer to the next step.
	Restarted func(was, now Daemon) // Called for each daemon once it serves again.
}

// Restart has each daemon start its host's program anew: the monitors first,
// with the leader last, and then each host's OSDs once those are ok to stop.
func (c Cluster) Restart(ctx context.Context, o Options) error {
	status, err := c.Mons.Status(ctx)
	if err == nil {
		_, err = c.Mons.Refresh(ctx)
	}
	if err != nil {
		return err
	}
	list, err := choose(daemons(c.Mons.Map()), o.Only)
	if err != nil {
		return err
	}
	rank := func(d Daemon) int {
		const follower, leader, osd = 0, 1, 2
		switch {
		case d.id.Role != auth.Mon:
			return osd
		case slices.ContainsFunc(status.Monitors, func(m rados.MonStatus) bool { return m.Leader && auth.MonIdentity(m.ID) == d.id }):
			return leader
		}
		return follower
	}
	slices.SortStableFunc(list, func(a, b Daemon) int { return rank(a) - rank(b) })
	for len(list) > 0 {
		n := 1
		if list[0].id.Role == auth.Mon {
			err = c.awaitMonitors(ctx)
		} else {
			n, err = c.awaitOKToStop(ctx, list, o)
		}
		if err == nil {
			err = c.restart(ctx, list[:n], o)
		}
		if err != nil {
			return fmt.Errorf("restart %s: %w", list[0].Name, err)
		}
		list = list[n:]
	}
	return nil
}

func choose(all []Daemon, only []string) ([]Daemon, error) {
	var names []string
	for _, d := range all {
		names = append(names, d.Name, d.Host)
	}
	for _, name := range only {
		if name == "" || !slices.Contains(names, name) {
			return nil, rados.Errorf(rados.Invalid, "%q is no running daemon, and no host of one; `shoal cluster versions` lists them", name)
		}
	}
	return slices.DeleteFunc(all, func(d Daemon) bool {
		return len(only) > 0 && !slices.Contains(only, d.Name) && !slices.Contains(only, d.Host)
	}), nil
}

// await polls until lack gives "". Its error says what was lacking last.
func await(ctx context.Context, lack func() (string, error)) error {
	for last := ""; ; {
		reason, err := lack()
		if ctx.Err() != nil && last != "" {
			return fmt.Errorf("%w: %s", context.Cause(ctx), last)
		}
		if err != nil || reason == "" {
			return err
		}
		last = reason
		sleep.Whole(ctx, pollEvery)
	}
}

// awaitMonitors wants all of them, so that a restart never takes the last one to spare.
func (c Cluster) awaitMonitors(ctx context.Context) error {
	return await(ctx, func() (string, error) {
		status, err := c.Mons.Status(ctx)
		if err != nil {
			return "", err
		}
		for _, mon := range status.Monitors {
			if !mon.InQuorum {
				return fmt.Sprintf("mon.%d is out of the quorum; start it, or remove it with `shoal mon rm %[1]d`", mon.ID), nil
			}
		}
		return "", nil
	})
}

// awaitOKToStop returns how many OSDs from the head of list may stop together:
// all of one host, or failing that one.
func (c Cluster) awaitOKToStop(ctx context.Context, list []Daemon, o Options) (n int, err error) {
	var host []rados.OSDID
	for _, d := range list {
		if d.Host == list[0].Host {
			host = append(host, rados.OSDID(d.id.ID))
		}
	}
	var moved int64
	err = await(ctx, func() (reason string, err error) {
		for _, n = range slices.Compact([]int{len(host), 1}) {
			safety, err := c.Mons.OKToStop(ctx, host[:n])
			if err != nil || safety.Safe {
				return "", err
			}
			if reason = "it is not ok to stop: " + safety.Reason; safety.Passing {
				break
			}
		}
		status, err := c.Mons.Status(ctx)
		if err != nil {
			return "", err
		}
		var sum int64
		for _, osd := range status.OSDs {
			sum += osd.Recovered
		}
		if sum != moved { // Those that were restarted before are catching up.
			moved = sum
			o.Progress()
		}
		return reason, nil
	})
	return n, err
}

func (c Cluster) restart(ctx context.Context, list []Daemon, o Options) error {
	before, runs := c.Mons.Map(), make([]uint64, len(list))
	for i, d := range list {
		info, err := c.info(ctx, d)
		if err != nil {
			return err
		}
		list[i].Version, runs[i] = info.Version, info.Run
		if osd := before.OSD(rados.OSDID(d.id.ID)); d.id.Role == auth.OSD && osd != nil {
			d.addr = osd.Addr
		}
		// The answer may be lost as the daemon goes down. Its next run shows whether it did.
		_, _, err = control.Ask(ctx, d.addr, c.Keys, d.id, control.RestartCall, control.Restart{Run: info.Run})
		if code, refused := errors.AsType[*rados.Error](err); refused && !errors.Is(code, rados.Again) {
			return err
		}
	}
	for i, was := range list {
		now := was
		err := await(ctx, func() (string, error) {
			info, err := c.info(ctx, was)
			if now.Version = info.Version; err != nil || info.Run == runs[i] {
				return was.Name + " has not come back; see its log", nil //nolint:nilerr // It is on its way.
			}
			id := rados.OSDID(was.id.ID)
			if m := c.Mons.Map(); was.id.Role == auth.OSD && (!m.Up(id) || m.OSD(id).UpFrom <= before.Epoch) {
				return was.Name + " runs again, but is not up; `shoal status` says why", nil
			}
			return "", nil
		})
		if err == nil && was.id.Role == auth.Mon {
			err = c.awaitMonitors(ctx)
		}
		if err != nil {
			return err
		}
		o.Progress()
		o.Restarted(was, now)
	}
	return nil
}
