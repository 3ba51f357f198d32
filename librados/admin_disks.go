package librados

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/rados"
)

func nameOSDs(ids []rados.OSDID) string {
	const shown = 8
	var names []string
	for _, id := range ids[:min(len(ids), shown)] {
		names = append(names, fmt.Sprintf("osd.%d", id))
	}
	if len(ids) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(ids)-shown)
	}
	return strings.Join(names, ", ")
}

// MarkOut has the copies of some OSDs moved to others. They keep serving them
// until they are, and stay out until MarkIn.
func (c *Client) MarkOut(ctx context.Context, ids []rados.OSDID, opts ...ChangeOption) (*rados.Change, error) {
	return c.edit(ctx, "mark "+nameOSDs(ids)+" out", monproto.Edit{Mark: &monproto.Mark{OSDs: ids}}, opts)
}

// MarkIn lets placement use some OSDs again. It undoes MarkOut and Drain.
func (c *Client) MarkIn(ctx context.Context, ids []rados.OSDID, opts ...ChangeOption) (*rados.Change, error) {
	return c.edit(ctx, "mark "+nameOSDs(ids)+" in", monproto.Edit{Mark: &monproto.Mark{OSDs: ids, In: true}}, opts)
}

// Drain is MarkOut, but is refused unless every copy has somewhere to go, even in
// a pool that was short of places before. SafeToDestroy tells how far it has come.
func (c *Client) Drain(ctx context.Context, ids []rados.OSDID, opts ...ChangeOption) (*rados.Change, error) {
	return c.edit(ctx, "drain "+nameOSDs(ids), monproto.Edit{Mark: &monproto.Mark{OSDs: ids, Drain: true}}, opts)
}

// ReplaceOSD gives heir the key, weight, class, buckets and exceptions of old,
// and so its PGs. A smaller disk gets as much less of the weight. Old, which may
// be dead, goes out.
func (c *Client) ReplaceOSD(ctx context.Context, old, heir rados.OSDID, opts ...ChangeOption) (*rados.Change, error) {
	return c.edit(ctx, fmt.Sprintf("replace osd.%d", old), monproto.Edit{Replace: &monproto.Replace{Old: old, New: heir}}, opts)
}

// RemoveOSDs removes OSDs for good. Unless SafeToDestroy agrees, the error matches
// ErrGuard. One that was removed before is no error.
func (c *Client) RemoveOSDs(ctx context.Context, ids []rados.OSDID, opts ...ChangeOption) (*rados.Change, error) {
	return c.edit(ctx, "remove "+nameOSDs(ids), monproto.Edit{RemoveOSDs: &monproto.OSDs{IDs: ids}}, opts)
}

// A CheckOption changes how SafeToDestroy and OKToStop judge.
type CheckOption func(*checkSettings)

type checkSettings struct{ patience time.Duration }

// CheckPatience has a check ask again, for at most so long, while the reason for a no
// is passing. The default is none for SafeToDestroy, and 5 s for OKToStop.
func CheckPatience(d time.Duration) CheckOption { return func(s *checkSettings) { s.patience = d } }

type safetyCall func(context.Context, []rados.OSDID) (rados.Safety, error)

func (s checkSettings) ask(ctx context.Context, call safetyCall, ids []rados.OSDID, opts []CheckOption) (*rados.Safety, error) {
	for _, opt := range opts {
		opt(&s)
	}
	for start := time.Now(); ; {
		safety, err := call(ctx, ids)
		if err == nil && (!safety.Passing || time.Since(start) >= s.patience) {
			return &safety, nil
		}
		if err == nil {
			err = sleep.For(ctx, 100*time.Millisecond)
		}
		if err != nil {
			return nil, adminError(err, "check %s", nameOSDs(ids))
		}
	}
}

// SafeToDestroy says whether the disks of some OSDs can be wiped. A yes holds for
// as long as they are out.
func (c *Client) SafeToDestroy(ctx context.Context, ids []rados.OSDID, opts ...CheckOption) (*rados.Safety, error) {
	return checkSettings{}.ask(ctx, c.mons.SafeToDestroy, ids, opts)
}

// OKToStop says whether every PG would go on serving if some OSDs stopped now.
// It reserves nothing: EnterMaintenance does.
func (c *Client) OKToStop(ctx context.Context, ids []rados.OSDID, opts ...CheckOption) (*rados.Safety, error) {
	return checkSettings{patience: 5 * time.Second}.ask(ctx, c.mons.OKToStop, ids, opts)
}

// EnterMaintenance returns once the OSDs of a host have handed over their
// primaries. They keep their copies, and are not marked out while they are away.
// Unless OKToStop agrees, the error matches ErrGuard.
func (c *Client) EnterMaintenance(ctx context.Context, host string, opts ...ChangeOption) (*rados.Change, error) {
	what := fmt.Sprintf("put host %.255q into maintenance", host)
	topology, err := c.Topology(ctx)
	if err != nil {
		return nil, err
	}
	ids, err := hierarchy.Of(topology).HostOSDs(host)
	if err != nil {
		return nil, adminError(err, "%s", what)
	}
	if _, err := c.OKToStop(ctx, ids); err != nil { // Only to let peering end. The monitors judge below.
		return nil, err
	}
	change, err := c.edit(ctx, what, monproto.Edit{Maintenance: &monproto.Maintenance{Host: host, On: true}}, opts)
	if err != nil || change.DryRun {
		return change, err
	}
	for {
		safety, err := c.mons.OKToStop(ctx, ids)
		switch {
		case err != nil:
		case !safety.Safe && !safety.Passing:
			err = rados.Errorf(rados.Guard, "%s", safety.Reason)
		case safety.Leads == 0:
			return change, nil
		default:
			err = sleep.For(ctx, 50*time.Millisecond)
		}
		if err != nil {
			return nil, adminError(err, "host %q is in maintenance, but not ready to be stopped", host)
		}
	}
}

// ExitMaintenance ends the maintenance of a host.
func (c *Client) ExitMaintenance(ctx context.Context, host string, opts ...ChangeOption) (*rados.Change, error) {
	return c.edit(ctx, fmt.Sprintf("end the maintenance of host %.255q", host), monproto.Edit{Maintenance: &monproto.Maintenance{Host: host}}, opts)
}
