package rescue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/control"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/node"
)

var rescuer = auth.Identity{Role: auth.Admin, Name: "recovery"}

// FindSurvivor returns the newest state among the monitors that a host knows of.
func FindSurvivor(ctx context.Context, host *node.Node) (Survivor, error) {
	own, err := host.Client()
	if err != nil {
		return Survivor{}, err
	}
	keys := own.Keys
	if c, err := conf.LoadMon(host.MonDir()); err == nil && c.CA != nil {
		if keys, err = c.CA.Issue(rescuer); err != nil {
			return Survivor{}, err
		}
	}
	var unstarted error
	if d, ok := host.Mon(); ok && !d.Removed() {
		unstarted = host.Start(ctx, d)
	}
	s, err := Fetch(ctx, slices.Compact(slices.Sorted(slices.Values(append(own.Monitors, host.MonAddr())))), keys, false)
	if host.Progress(); err != nil {
		return s, fmt.Errorf("%w\nRun this on the host of a monitor that has survived, or give a backup with --from", errors.Join(err, unstarted))
	}
	return s, nil
}

// PrepareOn is Prepare for a new monitor on a host.
func PrepareOn(ctx context.Context, host *node.Node, req Request) (*Plan, error) {
	ca, err := auth.ParseCA(req.Backup.CA)
	if err != nil {
		return nil, fmt.Errorf("the backup's CA: %w", err)
	}
	switch own, err := host.Client(); {
	case errors.Is(err, conf.ErrNoClient):
	case err != nil:
		return nil, err
	case !ca.Issued(own.Keys):
		return nil, fmt.Errorf("the backup is of cluster %v, and this host is in cluster %v", ca.Cluster(), own.Keys.Cluster())
	default:
		req.HostSerial, req.Monitors = own.Keys.Identity().Serial(), own.Monitors
	}
	req.Host, req.Addr, req.OSDs = host.Host, host.MonAddr(), slices.Clone(req.OSDs)
	for _, d := range host.Daemons() { // The backup may be older than they are.
		if c, err := conf.LoadOSD(d.Dir); err == nil {
			req.OSDs = append(req.OSDs, c.Advertise)
		}
	}
	return Prepare(ctx, req)
}

// Install starts the new monitor on a host, and returns once it leads. It also
// returns where the host's old monitor was put, if it had one.
func (p *Plan) Install(ctx context.Context, host *node.Node) (aside string, err error) {
	if err := p.pledgeOSDs(ctx, host); err != nil {
		return "", fmt.Errorf("nothing was changed: %w", err)
	}
	// The key comes first: until the monitor runs, all this can be done again.
	if p.HostKeys != nil {
		if err := host.WriteClient(p.HostKeys, p.Map.MonAddrs()); err != nil {
			return "", err
		}
	}
	c := &conf.Mon{Cluster: p.Map.Cluster, ID: p.Mon, Monitors: p.Map.Mons, Wire: p.Map.Wire, Keys: p.keys, CA: p.ca, Seeds: p.seeds}
	if aside, err = host.InstallMon(ctx, c, p.Seed); err != nil {
		return aside, err
	}
	mon := monclient.Resume(nil, p.Map, p.admin, nil)
	defer mon.Close()
	_, err = mon.Refresh(ctx)
	return aside, err
}

// pledgeOSDs goes by id, so that of several recoveries at once the first OSD lets one through.
func (p *Plan) pledgeOSDs(ctx context.Context, host *node.Node) error {
	for _, id := range slices.Sorted(maps.Keys(p.osds)) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		_, _, err := control.Ask(ctx, p.osds[id], p.admin, auth.OSDIdentity(id), control.PledgeCall, control.Pledge{Mon: p.Mon, Addr: host.MonAddr()})
		if cancel(); err != nil {
			return fmt.Errorf("osd.%d: %w", id, err)
		}
		host.Progress()
	}
	return nil
}
