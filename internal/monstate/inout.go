package monstate

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/coding"
	"github.com/shoal-storage/shoal/rados"
)

// AutoOut marks an OSD out that has been down for too long, if it has not
// booted since UpFrom.
type AutoOut struct {
	OSD    rados.OSDID
	UpFrom rados.Epoch
}

// osd returns a copy of an OSD's entry, for an increment.
func (s *State) osd(id rados.OSDID) (clustermap.OSD, error) {
	if osd := s.m.OSD(id); osd != nil {
		return *osd, nil
	}
	return clustermap.OSD{}, rados.Errorf(rados.Invalid, "there is no osd.%d; `shoal status` lists the OSDs", id)
}

// SetIn marks an OSD in or out as an admin's Edit does, even if a pool then lacks places.
func (s *State) SetIn(id rados.OSDID, in bool) (rados.Epoch, error) {
	osd, err := s.osd(id)
	if err != nil {
		return 0, err
	}
	s.forgetAutoOut(id)
	if osd.In != in {
		osd.In = in
		s.commitOSD(osd)
	}
	return s.m.Epoch, nil
}

// AutoOut marks an OSD out until it boots. It refuses where MapWithout does.
func (s *State) AutoOut(req AutoOut) (rados.Epoch, error) {
	osd, err := s.osd(req.OSD)
	if err != nil || osd.Up || !osd.In || osd.Maintenance || osd.UpFrom != req.UpFrom {
		return s.m.Epoch, err
	}
	if _, err := MapWithout(s.m, req.OSD); err != nil {
		return 0, err
	}
	osd.In = false
	s.commitOSD(osd)
	s.autoOut = append(s.autoOut, req.OSD)
	return s.m.Epoch, nil
}

// MapWithout returns what m would be with one of its OSDs out, unless a pool
// that uses the OSD would have too few places for its copies.
func MapWithout(m *clustermap.Map, id rados.OSDID) (*clustermap.Map, error) {
	osd := *m.OSD(id)
	osd.In = false
	next := mustApply(m, &clustermap.Increment{Epoch: m.Epoch + 1, OSDs: []clustermap.OSD{osd}})
	for _, pool := range m.Pools {
		if next.CheckPlaceable(pool.Rule, pool.Size) == nil {
			continue
		}
		for i := range pool.PGs() {
			if slices.Contains(m.Placement(pool.PG(i)), id) {
				return nil, rados.Errorf(rados.Guard, "pool %q has no other place for its %s", pool.Name, coding.Pieces(&pool))
			}
		}
	}
	return next, nil
}

func (s *State) forgetAutoOut(id rados.OSDID) {
	if s.autoOut = slices.DeleteFunc(s.autoOut, func(o rados.OSDID) bool { return o == id }); len(s.autoOut) == 0 {
		s.autoOut = nil // As a restored state has it.
	}
}

// commitOSD makes an epoch that changes an OSD which exists.
func (s *State) commitOSD(osd clustermap.OSD) {
	inc := s.increment()
	inc.OSDs = []clustermap.OSD{osd}
	if err := s.commit(inc); err != nil {
		panic("monstate: a change of one OSD made the map invalid: " + err.Error())
	}
}
