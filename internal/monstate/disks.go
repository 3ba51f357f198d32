package monstate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// join commits the first boot of an OSD.
func (s *State) join(osd clustermap.OSD, req monproto.Boot) error {
	topology, err := s.m.Topology.WithOSD(osd.ID, req.Host, req.Class, placement.WeightOf(req.Size))
	if err != nil {
		return rados.Errorf(rados.Invalid, "osd.%d cannot join: %v", osd.ID, err)
	}
	if slices.ContainsFunc(s.m.OSDs, func(o clustermap.OSD) bool { return o.Maintenance }) {
		neighbours, _ := hierarchy.Of(s.m.Topology).HostOSDs(req.Host) // A new host has none.
		osd.Maintenance = slices.ContainsFunc(neighbours, func(id rados.OSDID) bool { return s.m.OSD(id).Maintenance })
	}
	if req.Replaces != nil {
		if err := s.succeed(topology, *req.Replaces, osd, req.Size); err != nil {
			return rados.Errorf(rados.Invalid, "osd.%d cannot replace osd.%d: %v; to join as a further OSD, take `replaces` out of its osd.conf",
				osd.ID, *req.Replaces, err)
		}
		return nil
	}
	inc := s.increment()
	inc.Topology, inc.OSDs = topology, []clustermap.OSD{osd}
	return s.commit(inc)
}

func (s *State) replace(req monproto.Replace) (notes []string, _ error) {
	old, noOld := s.osd(req.Old)
	heir, noHeir := s.osd(req.New)
	switch err := cmp.Or(noOld, noHeir); {
	case err != nil:
		return nil, err
	case req.Old == req.New:
		return nil, rados.Errorf(rados.Invalid, "osd.%d cannot replace itself; name the old OSD, then the new one", req.Old)
	case old.Replaced && old.Successor == req.New: // Doing it again would swap the keys back.
		return nil, nil
	case !heir.Up:
		return nil, rados.Errorf(rados.Guard, "osd.%d is down, so it could take no copies; start it first, or name the old OSD before the new one", req.New)
	}
	from, size := hierarchy.Of(s.m.Topology).Host(req.New), s.diskSize(req.New)
	if err := s.succeed(s.m.Topology, req.Old, heir, size); err != nil {
		return nil, err
	}
	if device, _ := s.m.Topology.Device(req.New); device.Weight != placement.WeightOf(size) {
		notes = append(notes, fmt.Sprintf(`osd.%d counts as %s, going by osd.%d; to use its own size, run "shoal osd weight %[1]d %[4]dM"`,
			req.New, units.Format(int64(device.Weight)<<20), req.Old, placement.WeightOf(size)))
	}
	if to := hierarchy.Of(s.m.Topology).Host(req.New); from != "" && to != from {
		notes = append(notes, fmt.Sprintf(`warning: osd.%d leaves host %q for %q; if its disk stays in %[2]s, run "shoal osd move %[1]d %[2]s" `+
			"before that host gets another or is stopped", req.New, from, to))
	}
	return notes, nil
}

// succeed gives heir, which topology has, all that makes an OSD draw its PGs, and
// marks that one out. A disk that is smaller gets as much less of the weight.
func (s *State) succeed(topology *placement.Topology, id rados.OSDID, heir clustermap.OSD, size int64) error {
	old, err := s.osd(id)
	if err != nil {
		return err
	}
	if old.Replaced {
		return rados.Errorf(rados.Guard, "osd.%d has given its place to osd.%d already", id, old.Successor)
	}
	own, _ := topology.Device(heir.ID)
	was, _ := topology.Device(id)
	weight := cmp.Or(was.Weight, own.Weight)
	if small, large := placement.WeightOf(size), placement.WeightOf(s.diskSize(id)); was.Weight != 0 && small < large {
		weight = placement.Weight(max(1, uint64(weight)*uint64(small)/uint64(large)))
	}
	tree := hierarchy.Of(topology)
	if err := tree.Replace(monproto.Replace{Old: id, New: heir.ID}, weight); err != nil {
		return err
	}
	inc := s.increment()
	if inc.Topology, err = tree.Topology(); err != nil {
		return err
	}
	wasIn := old.In
	old.In, old.Replaced, old.Successor = false, true, heir.ID
	heir.In, heir.Replaced, heir.Successor, heir.Maintenance = true, false, 0, old.Maintenance
	inc.OSDs = []clustermap.OSD{old, heir}
	s.m.SwapExceptions(inc, id, heir.ID)
	next, err := s.placeable(inc)
	if err != nil {
		return err
	}
	// The balancer starts from the swap, unless the old one's copies have other places
	// by now. Then the heir takes them back, as that one would.
	start := next
	if !wasIn {
		start = s.m
		s.bequeathHomes(id, heir.ID)
	}
	s.finishBalanced(inc, start, next)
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
	tree := hierarchy.Of(s.m.Topology)
	if b, err := tree.Bucket(req.Host); err == nil && !req.On && b.Type == hierarchy.TypeHost && len(b.OSDs)+len(b.Buckets) == 0 {
		return nil // Its last OSD was removed meanwhile.
	}
	ids, err := tree.HostOSDs(req.Host)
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
