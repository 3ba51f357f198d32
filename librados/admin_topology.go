package librados

import (
	"context"
	"fmt"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// AllowNewName lets AddBucket bring in a type, or SetClass a class, that is neither
// usual nor in use. Without it, such a name is taken for a typo.
func AllowNewName() ChangeOption { return func(s *changeSettings) { s.newName = true } }

func (c *Client) edit(ctx context.Context, what string, req monproto.Edit, opts []ChangeOption) (*rados.Change, error) {
	req.DryRun = changeSettingsOf(opts).dryRun
	change, err := c.mons.Edit(ctx, req)
	return change, adminError(err, "%s", what)
}

// Topology returns the buckets, devices and rules as they are now.
func (c *Client) Topology(ctx context.Context, _ ...AdminOption) (*placement.Topology, error) {
	m, err := c.mons.Refresh(ctx)
	if err != nil {
		return nil, adminError(err, "read the topology")
	}
	return m.Topology, nil
}

// ApplyTopology replaces base, which Topology gave, by next. If the cluster's is
// no longer base, the error matches ErrStale. Next must have the same OSDs,
// which keep their placement keys, and every rule that a pool uses.
func (c *Client) ApplyTopology(ctx context.Context, base, next *placement.Topology, opts ...ChangeOption) (*rados.Change, error) {
	const what = "apply the topology"
	if ids := devicesOnlyIn(next, base); ids != nil {
		return nil, adminError(rados.Errorf(rados.Invalid, "it has %s, which the cluster does not; an OSD is added by starting it", nameOSDs(ids)), what)
	}
	if ids := devicesOnlyIn(base, next); ids != nil {
		return nil, adminError(rados.Errorf(rados.Invalid, "it leaves out %s; keep every OSD, and retire one with `shoal osd drain` and `shoal osd rm`", nameOSDs(ids)), what)
	}
	if ids := unhoused(base, next); ids != nil {
		return nil, adminError(rados.Errorf(rados.Invalid, "it puts %s in no bucket; keep every OSD in its host, and retire one with `shoal osd drain` and `shoal osd rm`", nameOSDs(ids)), what)
	}
	return c.edit(ctx, what, monproto.Edit{Patch: monproto.Diff(base, next)}, opts)
}

func devicesOnlyIn(t, other *placement.Topology) (ids []rados.OSDID) {
	for _, d := range t.Spec().Devices {
		if _, ok := other.Device(d.ID); !ok {
			ids = append(ids, d.ID)
		}
	}
	return ids
}

// unhoused lists the OSDs that are in some bucket of base, and in none of next.
func unhoused(base, next *placement.Topology) (ids []rados.OSDID) {
	seen := map[rados.OSDID]bool{}
	for _, t := range []*placement.Topology{next, base} {
		for _, b := range t.Spec().Buckets {
			for _, id := range b.OSDs {
				if t != next && !seen[id] {
					ids = append(ids, id)
				}
				seen[id] = true
			}
		}
	}
	return ids
}

// AddBucket makes an empty bucket of a type such as "rack". An empty parent
// stands for the topology's MainRoot, or for none if the type is "root".
func (c *Client) AddBucket(ctx context.Context, name, typ, parent string, opts ...ChangeOption) (*rados.Change, error) {
	req := &monproto.AddBucket{Name: name, Type: typ, Parent: parent, NewType: changeSettingsOf(opts).newName}
	return c.edit(ctx, fmt.Sprintf("add bucket %.255q", name), monproto.Edit{AddBucket: req}, opts)
}

// MoveItem moves a bucket, or an OSD named like "osd.1", into another bucket.
func (c *Client) MoveItem(ctx context.Context, item, parent string, opts ...ChangeOption) (*rados.Change, error) {
	return c.edit(ctx, fmt.Sprintf("move %.255q", item), monproto.Edit{Move: &monproto.Link{Item: item, Parent: parent}}, opts)
}

// LinkItem puts a bucket or an OSD into one more bucket, under another root.
func (c *Client) LinkItem(ctx context.Context, item, parent string, opts ...ChangeOption) (*rados.Change, error) {
	return c.edit(ctx, fmt.Sprintf("link %.255q", item), monproto.Edit{Link: &monproto.Link{Item: item, Parent: parent}}, opts)
}

// UnlinkItem takes a bucket or an OSD out of one of several buckets that hold it.
func (c *Client) UnlinkItem(ctx context.Context, item, parent string, opts ...ChangeOption) (*rados.Change, error) {
	return c.edit(ctx, fmt.Sprintf("unlink %.255q", item), monproto.Edit{Unlink: &monproto.Link{Item: item, Parent: parent}}, opts)
}

// RenameBucket renames a bucket, in the rules too.
func (c *Client) RenameBucket(ctx context.Context, name, to string, opts ...ChangeOption) (*rados.Change, error) {
	return c.edit(ctx, fmt.Sprintf("rename bucket %.255q", name), monproto.Edit{RenameBucket: &monproto.RenameBucket{From: name, To: to}}, opts)
}

// RemoveBucket removes a bucket that is empty, and that no rule takes.
func (c *Client) RemoveBucket(ctx context.Context, name string, opts ...ChangeOption) (*rados.Change, error) {
	return c.edit(ctx, fmt.Sprintf("remove bucket %.255q", name), monproto.Edit{RemoveBucket: &name}, opts)
}

// SetWeight sets an OSD's share of the data.
func (c *Client) SetWeight(ctx context.Context, id rados.OSDID, weight placement.Weight, opts ...ChangeOption) (*rados.Change, error) {
	return c.edit(ctx, fmt.Sprintf("set the weight of osd.%d", id), monproto.Edit{SetWeight: &monproto.SetWeight{OSD: id, Weight: weight}}, opts)
}

// SetClass sets the device class of some OSDs. An empty one stands for none.
func (c *Client) SetClass(ctx context.Context, ids []rados.OSDID, class string, opts ...ChangeOption) (*rados.Change, error) {
	req := &monproto.SetClass{OSDs: ids, Class: class, NewClass: changeSettingsOf(opts).newName}
	return c.edit(ctx, "set the class of "+nameOSDs(ids), monproto.Edit{SetClass: req}, opts)
}

// CreateRule adds a rule. The buckets, types and classes that it names must exist.
func (c *Client) CreateRule(ctx context.Context, rule placement.Rule, opts ...ChangeOption) (*rados.Change, error) {
	return c.edit(ctx, "create a rule", monproto.Edit{AddRule: &rule}, opts)
}

// RemoveRule removes a rule that no pool uses.
func (c *Client) RemoveRule(ctx context.Context, name string, opts ...ChangeOption) (*rados.Change, error) {
	return c.edit(ctx, fmt.Sprintf("remove rule %.255q", name), monproto.Edit{RemoveRule: &name}, opts)
}
