package monstate

import (
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// MaxMons bounds the monitors, learners included.
const MaxMons = 7

// RaftID is a monitor's number in Raft, which reserves zero.
func RaftID(id rados.MonID) uint64 { return uint64(id) + 1 }

// PromoteMon gives a vote to a learner that has caught up.
type PromoteMon struct{ ID rados.MonID }

// MoveMon records the address that a monitor gives for itself.
type MoveMon struct {
	ID   rados.MonID
	Addr string
}

// newMon ties a learner to the key that asked for it.
type newMon struct {
	ID     rados.MonID
	Public clustermap.PublicKey
}

// ChangesMembers reports whether c may change who takes part in Raft. Such a
// command changes at most one monitor, and only one may be under way.
func (c Command) ChangesMembers() bool {
	return c.AddMon != nil || c.PromoteMon != nil || c.RemoveMon != nil || c.RemoveHost != nil
}

// hostMon returns the monitor of a host, or nil.
func (s *State) hostMon(host string) *clustermap.Mon {
	if i := slices.IndexFunc(s.m.Mons, func(m clustermap.Mon) bool { return m.Host == host }); i >= 0 && host != "" {
		return &s.m.Mons[i]
	}
	return nil
}

// AddMon adds a learner under a new id. A repeat is answered only until that
// one votes, since a voter must never start from an empty store again.
func (s *State) AddMon(req monproto.AddMon) (rados.MonID, error) {
	for _, m := range s.enrolment.Mons {
		if m.Public == req.Public {
			return m.ID, nil
		}
	}
	if err := clustermap.CheckKeyName(req.Host); err != nil {
		return 0, err
	}
	if err := checkMonAddr(req.Addr); err != nil {
		return 0, err
	}
	if old := s.hostMon(req.Host); old != nil {
		return 0, rados.Errorf(rados.Exists, "host %s has mon.%d already; if that has lost its store, first run `shoal mon rm %[2]d`", req.Host, old.ID)
	}
	if i := slices.IndexFunc(s.m.Mons, func(m clustermap.Mon) bool { return m.Addr == req.Addr }); i >= 0 {
		return 0, rados.Errorf(rados.Exists, "mon.%d has the address %s; if it is gone for good, first run `shoal mon rm %[1]d`", s.m.Mons[i].ID, req.Addr)
	}
	if len(s.m.Mons) >= MaxMons {
		return 0, rados.Errorf(rados.TooLarge, "the cluster has %d monitors, which is the limit; three or five are enough", MaxMons)
	}
	id := s.m.LastMon + 1
	s.enrolment.Mons = append(s.enrolment.Mons, newMon{id, req.Public})
	s.commitMons(append(slices.Clone(s.m.Mons), clustermap.Mon{ID: id, Addr: req.Addr, Host: req.Host, Learner: true}))
	return id, nil
}

func checkMonAddr(addr string) error {
	if addr == "" || len(addr) > maxText || Printable(addr) != addr {
		return rados.Errorf(rados.Invalid, "a monitor's address is HOST:PORT, not %.64q", addr)
	}
	return nil
}

func (s *State) commitMons(mons []clustermap.Mon) {
	inc := s.increment()
	inc.Mons = mons
	s.advance(inc)
	s.enrolment.Mons = keep(s.enrolment.Mons, func(n newMon) bool { m := s.m.Mon(n.ID); return m != nil && m.Learner })
}

// editMon does nothing for a monitor that is gone, or that edit leaves as it is.
func (s *State) editMon(id rados.MonID, edit func(*clustermap.Mon)) rados.Epoch {
	mons := slices.Clone(s.m.Mons)
	for i := range mons {
		if mons[i].ID == id {
			edit(&mons[i])
		}
	}
	if !slices.Equal(mons, s.m.Mons) {
		s.commitMons(mons)
	}
	return s.m.Epoch
}

func (s *State) promoteMon(req PromoteMon) rados.Epoch {
	return s.editMon(req.ID, func(m *clustermap.Mon) { m.Learner = false })
}

func (s *State) moveMon(req MoveMon) (rados.Epoch, error) {
	if err := checkMonAddr(req.Addr); err != nil {
		return 0, err
	}
	return s.editMon(req.ID, func(m *clustermap.Mon) { m.Addr = req.Addr }), nil
}

// CheckRemoveMon returns what RemoveMon would refuse with.
func (s *State) CheckRemoveMon(id rados.MonID) error {
	switch {
	case s.m.Mon(id) == nil && !s.m.MonRemoved(id):
		return rados.Errorf(rados.Invalid, "there is no mon.%d; `shoal mon ls` lists the monitors", id)
	case !slices.ContainsFunc(s.m.Mons, func(m clustermap.Mon) bool { return m.ID != id && !m.Learner }):
		return rados.Errorf(rados.Guard, "mon.%d is the last monitor with a vote; first run `shoal mon add` on another host", id)
	}
	return nil
}

// RemoveMon removes a monitor for good.
func (s *State) RemoveMon(req monproto.RemoveMon) (rados.Epoch, error) {
	if err := s.CheckRemoveMon(req.ID); err != nil {
		return 0, err
	}
	if s.m.Mon(req.ID) != nil {
		s.commitMons(keep(s.m.Mons, func(m clustermap.Mon) bool { return m.ID != req.ID }))
	}
	return s.m.Epoch, nil
}
