package sim

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/anishathalye/porcupine"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// snapshot is the life of one, in the moments by which calls are ordered.
type snapshot struct {
	set           clustermap.SnapSet
	made, removed int64
	removedIn     rados.Epoch
}

// Snapshot takes a snapshot of a set, or with zero of the pool.
func (m *Monitors) Snapshot(set clustermap.SnapSet) rados.SnapID {
	c := m.c
	req := monproto.CreateSnapshot{Pool: c.Pool.ID, Set: set}
	if set == 0 {
		req.Name = fmt.Sprint("s", len(c.snapshots))
	}
	id := must(m.State.CreateSnapshot(req)).Snapshot.ID
	c.tracef("mon: snapshot %d of set %d", id, set)
	c.moments++
	c.snapshots = append(c.snapshots, snapshot{set: set, made: c.moments, removed: math.MaxInt64, removedIn: math.MaxUint64})
	m.publish()
	return id
}

// RemoveSnapshot removes one that exists.
func (m *Monitors) RemoveSnapshot(id rados.SnapID) {
	c := m.c
	s := &c.snapshots[id-1]
	c.tracef("mon: snapshot %d is removed", id)
	c.moments++
	s.removed, s.removedIn = c.moments, must(m.State.RemoveSnapshots(monproto.RemoveSnapshots{Pool: c.Pool.ID, Set: s.set, ID: id}))
	m.publish()
}

// GetAt reads all of an object as a snapshot shows it.
func (c *Cluster) GetAt(id rados.SnapID) osdproto.Op {
	op := Get()
	op.Set, op.Snap = c.snapshots[id-1].set, id
	return op
}

// readSnapshots reads every object in every snapshot that covers it.
func (c *Cluster) readSnapshots(reader *Client, name string) {
	for _, s := range c.Mon.State.Map().Snapshots {
		if s.Set == 0 || s.Set == c.sets[name] {
			reader.Start(name, c.GetAt(s.ID))
		}
	}
}

// snapshotHistory turns the reads of each of one object's snapshots into a single
// read of its head. That happens after the snapshot was made, and before the end
// of any call whose client had heard of it.
func (c *Cluster) snapshotHistory(calls []*Call) (history []porcupine.Operation, err error) {
	first := map[rados.SnapID]*Call{}
	for _, call := range calls {
		id := call.request.Snap
		if id == 0 {
			continue
		}
		s, same := c.snapshots[id-1], cmp.Or(first[id], call)
		switch {
		case call.Reply.Code == rados.NoSnapshot && s.removed > call.to:
			return nil, fmt.Errorf("snapshot %d was not found", id)
		case call.Reply.Code == rados.NoSnapshot:
			continue
		case call.epoch >= s.removedIn:
			return nil, fmt.Errorf("snapshot %d was read after its removal", id)
		case !seen(&call.Reply).equal(seen(&same.Reply)) || call.Reply.Info.Version != same.Reply.Info.Version:
			return nil, fmt.Errorf("snapshot %d has changed", id)
		case same != call:
			continue
		}
		first[id] = call
		op := porcupine.Operation{Input: call, Call: s.made, Return: call.to}
		for _, other := range calls {
			if other.heard < id || other.Unknown || other.Reply.Code == rados.NoSnapshot {
				continue
			}
			op.Return = min(op.Return, other.to)
			if v := other.Reply.Info.Version; other.request.Kind == osdproto.Write && other.Reply.Code == rados.OK && v != 0 && v <= call.Reply.Info.Version {
				return nil, fmt.Errorf("snapshot %d shows a write that came after it", id)
			}
		}
		history = append(history, op)
	}
	return history, nil
}

// deadClone describes a clone on the OSD that no snapshot shows, if there is one.
func (o *OSD) deadClone(index int) string {
	d := o.Disk(index)
	if d.Usage().Clones == 0 {
		return ""
	}
	for _, listed := range d.List(object.Key{}, math.MaxInt) {
		k, info := listed.Key, d.Stat(listed.Key)
		if k.Snap != 0 && !slices.ContainsFunc(o.c.Mon.State.Map().Snapshots, func(s clustermap.Snapshot) bool {
			return (s.Set == 0 || s.Set == info.Set) && info.Born < s.ID && s.ID <= k.Snap
		}) {
			return fmt.Sprintf("osd.%d keeps the dead clone %s@%d", o.ID, k.Name, k.Snap)
		}
	}
	return ""
}
