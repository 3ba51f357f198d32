package monstate

import (
	"fmt"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/coding"
	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// Edit changes the topology or its OSDs, and returns an epoch that shows it. The notes are for the admin.
func (s *State) Edit(req monproto.Edit) (_ rados.Epoch, notes []string, err error) {
	if reply, ok := s.answered(req.Request); ok {
		return reply.Epoch, nil, nil
	}
	switch {
	case req.Mark != nil:
		err = s.mark(*req.Mark)
	case req.Replace != nil:
		notes, err = s.replace(*req.Replace)
	case req.RemoveOSDs != nil:
		err = s.removeOSDs(req.RemoveOSDs.IDs)
	case req.Maintenance != nil:
		err = s.maintain(*req.Maintenance)
	default:
		err = s.editTopology(req)
	}
	if err != nil {
		return 0, nil, err
	}
	s.remember(req.Request, monproto.PoolReply{Epoch: s.m.Epoch})
	return s.m.Epoch, notes, nil
}

func (s *State) editTopology(req monproto.Edit) (err error) {
	tree, digest := hierarchy.Of(s.m.Topology), monproto.Digest(s.m.Topology)
	switch {
	case req.AddBucket != nil:
		err = tree.AddBucket(*req.AddBucket)
	case req.Move != nil:
		err = tree.Move(*req.Move)
	case req.Link != nil:
		err = tree.Link(*req.Link)
	case req.Unlink != nil:
		err = tree.Unlink(*req.Unlink)
	case req.RenameBucket != nil:
		err = tree.RenameBucket(*req.RenameBucket)
	case req.RemoveBucket != nil:
		err = tree.RemoveBucket(*req.RemoveBucket)
	case req.SetWeight != nil:
		err = tree.SetWeight(*req.SetWeight)
	case req.SetClass != nil:
		err = tree.SetClass(*req.SetClass)
	case req.AddRule != nil:
		err = tree.AddRule(*req.AddRule)
	case req.RemoveRule != nil:
		err = tree.RemoveRule(*req.RemoveRule)
	case req.Patch != nil && req.Patch.Base != digest:
		err = rados.Errorf(rados.Stale, "the topology has changed meanwhile; export it again, and repeat the edit")
	case req.Patch != nil:
		err = tree.Patch(req.Patch)
	default:
		err = rados.Errorf(rados.Unsupported, "the monitor does not know this change of the topology")
	}
	if err != nil {
		return err
	}
	inc := s.increment()
	if inc.Topology, err = tree.Topology(); err != nil || monproto.Digest(inc.Topology) == digest {
		return err
	}
	for _, pool := range s.m.Pools {
		if !inc.Topology.HasRule(pool.Rule) {
			return rados.Errorf(rados.Guard, "pool %q uses rule %q; keep the rule, or first give the pool another with `shoal pool set %[1]s rule RULE`",
				pool.Name, pool.Rule)
		}
	}
	if _, err := s.placeable(inc); err != nil {
		return err
	}
	return s.commit(inc)
}

// placeable returns the map that inc would give, unless a pool would lack places in it.
func (s *State) placeable(inc *clustermap.Increment) (*clustermap.Map, error) {
	next, err := s.m.Apply(inc)
	if err != nil {
		return nil, err
	}
	return next, s.checkPlaceable(next)
}

// mark takes OSDs in or out in one epoch, so that no copy moves twice.
func (s *State) mark(req monproto.Mark) error {
	inc := s.increment()
	for _, id := range distinctOSDs(req.OSDs) {
		osd, err := s.osd(id)
		if err != nil {
			return err
		}
		if osd.In != req.In {
			osd.In, osd.Replaced, osd.Successor = req.In, false, 0
			inc.OSDs = append(inc.OSDs, osd)
		}
	}
	next, err := s.placeable(inc)
	if err == nil && req.Drain {
		err = s.checkDrain(next, req.OSDs)
	}
	if err != nil {
		if len(inc.OSDs) == 1 && !inc.OSDs[0].Up {
			err = fmt.Errorf("%w; if osd.%d will not return, a new disk can take its place with `shoal osd replace`", err, inc.OSDs[0].ID)
		}
		return err
	}
	if len(inc.OSDs) > 0 {
		if err := s.commit(inc); err != nil {
			return err
		}
	}
	for _, id := range req.OSDs {
		s.forgetAutoOut(id)
	}
	return nil
}

// checkDrain returns nil if, in next, every copy on some OSDs has another place.
func (s *State) checkDrain(next *clustermap.Map, ids []rados.OSDID) error {
	for _, pool := range next.Pools {
		err := coding.CheckPlaceable(next, &pool)
		if err != nil && slices.ContainsFunc(s.pgs[pool.ID], func(pg pgState) bool { return overlap(pg.Record.Members, ids) }) {
			return rados.Errorf(rados.Guard, "the %s of pool %q have nowhere to go: %v", coding.Pieces(&pool), pool.Name, err)
		}
	}
	return nil
}
