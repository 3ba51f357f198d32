package monstate

import (
	"cmp"
	"slices"

	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// join commits the first boot of an OSD.
func (s *State) join(osd rados.OSD, req monproto.Boot) error {
	topology, err := s.m.Topology.WithOSD(osd.ID, req.Host, req.Class, placement.WeightOf(req.Size))
	if err != nil {
		return rados.Errorf(rados.Invalid, "osd.%d cannot join: %v", osd.ID, err)
	}
	if slices.ContainsFunc(s.m.OSDs, func(o rados.OSD) bool { return o.Maintenance }) {
		neighbours, _ := hierarchy.Of(s.m.Topology).HostOSDs(req.Host) // A new host has none.
		osd.Maintenance = slices.ContainsFunc(neighbours, func(id rados.OSDID) bool { return s.m.OSD(id).Maintenance })
	}
	if req.Replaces != nil {
		if err := s.succeed(topology, *req.Replaces, osd); err != nil {
			return rados.Errorf(rados.Invalid, "osd.%d cannot replace osd.%d: %v; to join as a further OSD, take `replaces` out of its osd.conf",
				osd.ID, *req.Replaces, err)
		}
		return nil
	}
	inc := s.increment()
	inc.Topology, inc.OSDs = topology, []rados.OSD{osd}
	return s.commit(inc)
}

func (s *State) replace(req monproto.Replace) error {
	old, noOld := s.osd(req.Old)
	heir, noHeir := s.osd(req.New)
	switch err := cmp.Or(noOld, noHeir); {
	case err != nil:
		return err
	case req.Old == req.New:
		return rados.Errorf(rados.Invalid, "osd.%d cannot replace itself; name the old OSD, then the new one", req.Old)
	case old.Replaced && old.Successor == req.New: // Doing it again would swap the keys back.
		return nil
	case !heir.Up:
		return rados.Errorf(rados.Guard, "osd.%d is down, so it could take no copies; start it first, or name the old OSD before the new one", req.New)
	}
	return s.succeed(s.m.Topology, req.Old, heir)
}

// succeed gives heir, which topology has, all that makes an OSD draw its PGs,
// and marks that one out. The epoch is not balanced, so nothing else moves.
func (s *State) succeed(topology *placement.Topology, id rados.OSDID, heir rados.OSD) error {
	old, err := s.osd(id)
	if err != nil {
		return err
	}
	if old.Replaced {
		return rados.Errorf(rados.Guard, "osd.%d has given its place to osd.%d already", id, old.Successor)
	}
	tree := hierarchy.Of(topology)
	if err := tree.Replace(monproto.Replace{Old: id, New: heir.ID}); err != nil {
		return err
	}
	inc := s.increment()
	if inc.Topology, err = tree.Topology(); err != nil {
		return err
	}
	old.In, old.Replaced, old.Successor = false, true, heir.ID
	heir.In, heir.Replaced, heir.Successor, heir.Maintenance = true, false, 0, old.Maintenance
	inc.OSDs = []rados.OSD{old, heir}
	s.m.SwapExceptions(inc, id, heir.ID)
	if _, err := s.placeable(inc); err != nil {
		return err
	}
	if err := s.commitAsIs(inc); err != nil {
		return err
	}
	s.forgetAutoOut(id)
	s.forgetAutoOut(heir.ID)
	return nil
}

// removeOSDs removes OSDs that are safe to destroy, and all that names them.
func (s *State) removeOSDs(ids []rados.OSDID) error {
	safety, err := s.SafeToDestroy(ids)
	if err != nil {
		return err
	}
	if !safety.Safe {
		return rados.Errorf(rados.Guard, "%s", safety.Reason)
	}
	if ids = slices.DeleteFunc(safety.OSDs, s.m.Removed); len(ids) == 0 {
		return nil
	}
	tree, inc := hierarchy.Of(s.m.Topology), s.increment()
	tree.RemoveOSDs(ids)
	if inc.Topology, err = tree.Topology(); err != nil {
		return err
	}
	inc.RemovedOSDs = ids
	if err := s.commitAsIs(inc); err != nil {
		return err
	}
	for _, id := range ids {
		delete(s.boots, id)
		s.forgetAutoOut(id)
	}
	var votes []vote
	for _, v := range s.liveness.Votes {
		if v.Witnesses = dropOSDs(v.Witnesses, ids); !slices.Contains(ids, v.OSD) {
			votes = append(votes, v)
		}
	}
	s.liveness.Votes = votes
	s.forgetFormer(ids)
	return nil
}

// CheckMaintenance returns nil if the OSDs of a host may enter maintenance, or have.
func (s *State) CheckMaintenance(ids []rados.OSDID, alive func(rados.OSDID) bool) error {
	if !slices.ContainsFunc(ids, func(id rados.OSDID) bool { return !s.m.OSD(id).Maintenance }) {
		return nil
	}
	safety, err := s.OKToStop(ids, alive)
	if err == nil && !safety.Safe {
		return rados.Errorf(rados.Guard, "%s", safety.Reason)
	}
	return err
}

// maintain checks in the commit itself, so that two hosts which need each other
// cannot both enter.
func (s *State) maintain(req monproto.Maintenance) error {
	ids, err := hierarchy.Of(s.m.Topology).HostOSDs(req.Host)
	if err == nil && req.On {
		err = s.CheckMaintenance(ids, s.m.Up)
	}
	if err != nil {
		return err
	}
	inc := s.increment()
	for _, id := range ids {
		if osd := *s.m.OSD(id); osd.Maintenance != req.On {
			osd.Maintenance = req.On
			inc.OSDs = append(inc.OSDs, osd)
		}
	}
	if len(inc.OSDs) == 0 {
		return nil
	}
	return s.commitAsIs(inc)
}
