package lab

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/provision"
	"github.com/shoal-storage/shoal/rados"
)

// latestMap asks the monitors, and needs a quorum of them.
func (l *Lab) latestMap(ctx context.Context) (*clustermap.Map, error) {
	admin, err := l.Admin()
	if err != nil {
		return nil, err
	}
	mons := monclient.New(admin.Monitors, admin.Keys, nil)
	defer mons.Close()
	return mons.Refresh(ctx)
}

// Absent lists the OSDs that a lab does without.
type Absent struct {
	Lost    []Daemon // These were declared lost, and do not start.
	Removed []Daemon
}

// excuse adds daemons that have failed to a, if each is an OSD that the cluster has given up.
func (l *Lab) excuse(ctx context.Context, a *Absent, failed ...Daemon) bool {
	if slices.ContainsFunc(failed, func(d Daemon) bool { return d.Kind != OSD }) {
		return false
	}
	m, err := l.latestMap(ctx)
	if err != nil {
		return false
	}
	for _, d := range failed {
		switch osd := m.OSD(rados.OSDID(d.ID)); {
		case m.Removed(rados.OSDID(d.ID)):
			a.Removed = append(a.Removed, d)
		case osd != nil && osd.Reason == monproto.LostReason:
			a.Lost = append(a.Lost, d)
		default:
			return false
		}
	}
	return true
}

// CheckNotRemoved refuses an OSD that the monitors say was removed. If they do
// not answer at once, it is left to find that out for itself.
func (l *Lab) CheckNotRemoved(ctx context.Context, d Daemon) error {
	if d.Kind != OSD || l.checkQuorum() != nil {
		return nil //nolint:nilerr // An OSD may be started without monitors.
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if m, err := l.latestMap(ctx); err == nil && m.Removed(rados.OSDID(d.ID)) {
		return fmt.Errorf(`%v was removed from the cluster, and cannot join again; "shoal lab add" makes a new OSD`, d)
	}
	return nil
}

// predecessor checks, before anything is made, that an OSD can be replaced.
func (l *Lab) predecessor(ctx context.Context, id rados.OSDID) (*provision.Predecessor, error) {
	m, err := l.latestMap(ctx)
	if err != nil {
		return nil, err
	}
	switch old := m.OSD(id); {
	case old == nil:
		return nil, fmt.Errorf(`there is no osd.%d to replace; "shoal osd tree" lists the OSDs`, id)
	case old.Replaced:
		return nil, fmt.Errorf("osd.%d has given its place to osd.%d already", id, old.Successor)
	}
	return &provision.Predecessor{ID: id, Host: hierarchy.Of(m.Topology).Host(id)}, nil
}
