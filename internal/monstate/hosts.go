package monstate

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// enrolment is what the monitors know of newcomers, beyond the map.
type enrolment struct {
	Tokens  []monproto.TokenInfo
	Mons    []newMon
	OSDs    []newOSD
	NextOSD rados.OSDID
}

// newOSD is an id that was given out. The entry lapses when the OSD first boots.
type newOSD struct {
	ID     rados.OSDID
	Host   string
	Public clustermap.PublicKey
}

func (s *State) unbooted() []newOSD {
	return keep(s.enrolment.OSDs, func(o newOSD) bool { return s.m.OSD(o.ID) == nil && !s.m.Removed(o.ID) })
}

func (s *State) unbootedOn(host string) (ids []rados.OSDID) {
	for _, o := range s.unbooted() {
		if o.Host == host {
			ids = append(ids, o.ID)
		}
	}
	return ids
}

// AddOSD gives out an id that no OSD has had.
func (s *State) AddOSD(req monproto.AddOSD) (rados.OSDID, error) {
	for _, o := range s.enrolment.OSDs {
		if o.Public == req.Public && o.Host == req.Host && !s.m.Removed(o.ID) {
			return o.ID, nil
		}
	}
	if err := clustermap.CheckKeyName(req.Host); err != nil {
		return 0, err
	}
	if len(s.unbootedOn(req.Host)) >= monproto.MaxNewOSDs {
		return 0, rados.Errorf(rados.TooLarge, "host %s has added %d OSDs that never started; find out why from their logs", req.Host, monproto.MaxNewOSDs)
	}
	id := s.NextOSD()
	s.enrolment.OSDs, s.enrolment.NextOSD = append(s.unbooted(), newOSD{id, req.Host, req.Public}), id+1
	return id, nil
}

// NextOSD is the id that AddOSD would give out.
func (s *State) NextOSD() rados.OSDID {
	id := s.enrolment.NextOSD
	if n := len(s.m.OSDs); n > 0 {
		id = max(id, s.m.OSDs[n-1].ID+1)
	}
	if n := len(s.m.RemovedOSDs); n > 0 {
		id = max(id, s.m.RemovedOSDs[n-1]+1)
	}
	return id
}

// PlanRemoveHost returns what RemoveHost would remove, or refuse with.
func (s *State) PlanRemoveHost(host string) (plan monproto.HostRemoval, err error) {
	plan.Epoch = s.m.Epoch
	if mon := s.hostMon(host); mon != nil {
		if err := s.CheckRemoveMon(mon.ID); err != nil {
			return plan, err
		}
		plan.Mons = []rados.MonID{mon.ID}
	}
	if plan.Key = s.hostKey(host) != nil; plan.Key {
		if err := s.checkRevoke(s.hostKey(host)); err != nil {
			return plan, err
		}
	}
	tree := hierarchy.Of(s.m.Topology)
	if _, err := tree.Bucket(host); err == nil {
		if plan.OSDs, err = tree.HostOSDs(host); err != nil {
			return plan, err
		}
		if err := s.checkDispensable(plan.OSDs); err != nil {
			return plan, err
		}
		tree.RemoveOSDs(plan.OSDs)
		if err := tree.RemoveBucket(host); err != nil {
			return plan, err
		}
		if _, err := tree.Topology(); err != nil {
			return plan, err
		}
		plan.Bucket = true
	}
	plan.OSDs = distinctOSDs(append(plan.OSDs, s.unbootedOn(host)...))
	return plan, nil
}

// checkDispensable returns nil if every acknowledged write on some OSDs is on
// another that is up, and those of them that still run hold nothing.
func (s *State) checkDispensable(ids []rados.OSDID) error {
	if running := keep(ids, s.m.Up); running != nil {
		safety, err := s.SafeToDestroy(running)
		if err != nil {
			return err
		}
		if !safety.Safe {
			return rados.Errorf(rados.Guard, "the host is alive, and %s", safety.Reason)
		}
	}
	var needed []rados.PGID
	var holders, away []rados.OSDID
	for pg := range allPGs(s.m) {
		r := s.Record(pg)
		rest := dropOSDs(r.Members, ids)
		up := keep(rest, s.m.Up)
		if len(rest) < len(r.Members) && r.Count(among(up)) < r.PeeringQuorum() {
			needed, holders, away = append(needed, pg), append(holders, dropOSDs(r.Members, rest)...), append(away, dropOSDs(rest, up)...)
		}
	}
	switch {
	case away != nil:
		return rados.Errorf(rados.Guard, "%s cannot do without the host until more of their OSDs are up; start %s", s.NamePGs(needed), NameOSDs(distinctOSDs(away)))
	case needed != nil:
		return rados.Errorf(rados.Guard, "the host %s; `shoal osd lost %d` shows what giving it up costs", s.holdsAlone(needed), slices.Min(holders))
	}
	return nil
}

// RemoveHost removes all that the cluster has of a host. Unlike other edits it
// may leave a pool short of places: a dead host gives none either.
func (s *State) RemoveHost(req monproto.RemoveHost) (monproto.HostRemoval, error) {
	plan, err := s.PlanRemoveHost(req.Host)
	if err != nil {
		return plan, err
	}
	booted := keep(plan.OSDs, func(id rados.OSDID) bool { return s.m.OSD(id) != nil })
	for _, id := range booted {
		osd := *s.m.OSD(id)
		osd.Up, osd.Slow, osd.In, osd.Reason = false, false, false, monproto.LostReason
		s.forgetAutoOut(id)
		s.expel(osd)
	}
	if booted != nil {
		if err := s.removeOSDs(booted); err != nil {
			return plan, err
		}
	}
	inc := s.increment()
	inc.RemovedOSDs = dropOSDs(plan.OSDs, booted)
	if plan.Bucket {
		tree := hierarchy.Of(s.m.Topology)
		if err = tree.RemoveBucket(req.Host); err == nil {
			inc.Topology, err = tree.Topology()
		}
	}
	if plan.Key {
		inc.RevokedKeys = []clustermap.KeySerial{s.hostKey(req.Host).Serial}
	}
	if err == nil && (plan.Bucket || plan.Key || inc.RemovedOSDs != nil) {
		err = s.commit(inc)
	}
	if err == nil && plan.Mons != nil {
		_, err = s.RemoveMon(monproto.RemoveMon{ID: plan.Mons[0]})
	}
	plan.Epoch = s.m.Epoch
	return plan, err
}
