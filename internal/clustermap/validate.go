package clustermap

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/shoal-storage/shoal/rados"
)

var errNoTopology = errors.New("there is no topology")

// Validate checks all that the map's methods and users rely on. Call it on a map
// that was decoded; Apply does so itself. Its errors match Invalid.
func (m *Map) Validate() error {
	for _, check := range []func() error{m.checkHeader, m.checkSettings, m.checkOrder, m.checkOSDs, m.checkPools, m.checkSnapshots, m.checkExceptions, m.checkFences} {
		if err := check(); err != nil {
			return rados.Errorf(rados.Invalid, "the cluster map of epoch %d is invalid: %v", m.Epoch, err)
		}
	}
	return nil
}

func (m *Map) checkHeader() error {
	switch {
	case m.Epoch == 0:
		return errors.New("epochs start at 1")
	case m.Wire != rados.WireSecure && m.Wire != rados.WireCRC:
		return fmt.Errorf("wire mode %.32q is neither %q nor %q", m.Wire, rados.WireSecure, rados.WireCRC)
	case m.Topology == nil: // One that exists has checked itself.
		return errNoTopology
	}
	return nil
}

func (m *Map) checkSettings() error {
	s := &m.Settings
	if min(s.RecoveryLimit, s.ScrubLimit, s.TrimLimit) < 0 || min(s.ScrubInterval, s.OutAfter, s.SlowPing) < 0 {
		return errors.New("a setting is negative")
	}
	return nil
}

func (m *Map) checkOrder() error {
	return errors.Join(
		ascending("monitors", m.Mons, compareMons),
		ascending("keys", m.Keys, compareKeys),
		ascending("OSDs", m.OSDs, compareOSDs),
		ascending("removed OSDs", m.RemovedOSDs, cmp.Compare),
		ascending("pools", m.Pools, comparePools),
		ascending("snapshots", m.Snapshots, compareSnapshots),
		ascending("stand-ins", m.StandIns, compareStandIns),
		ascending("replacements", m.Replacements, compareReplacements),
		ascending("leads", m.Leads, compareLeads),
		ascending("fences", m.Fences, compareFences),
	)
}

func ascending[T any](what string, list []T, compare func(a, b T) int) error {
	for i := 1; i < len(list); i++ {
		if compare(list[i-1], list[i]) >= 0 {
			return fmt.Errorf("entry %d of its %s is repeated or out of order", i, what)
		}
	}
	return nil
}

func (m *Map) checkOSDs() error {
	if len(m.OSDs) > 0 && m.OSDs[0].ID < 0 {
		return fmt.Errorf("OSD id %d is negative", m.OSDs[0].ID)
	}
	for _, id := range m.RemovedOSDs {
		if _, placed := m.Topology.Device(id); placed || m.OSD(id) != nil {
			return fmt.Errorf("it still has osd.%d, which was removed", id)
		}
	}
	return nil
}

func (m *Map) checkPools() error {
	names := make(map[string]bool, len(m.Pools))
	for i := range m.Pools {
		p := &m.Pools[i]
		if err := p.Validate(); err != nil {
			return err
		}
		switch {
		case p.ID == 0 || p.ID > m.LastPool:
			return fmt.Errorf("pool %q has id %d, which was never given out", p.Name, p.ID)
		case names[p.Name]:
			return fmt.Errorf("two pools are named %q", p.Name)
		case !m.Topology.HasRule(p.Rule):
			return fmt.Errorf("pool %q uses rule %.255q, which the topology does not have", p.Name, p.Rule)
		}
		names[p.Name] = true
	}
	return nil
}

func (m *Map) checkExceptions() error {
	for _, s := range m.StandIns {
		if !m.HasPG(s.PG) {
			return fmt.Errorf("PG %v has a stand-in but does not exist", s.PG)
		}
		if s.Primary != rados.NoOSD && m.OSD(s.Primary) == nil {
			return fmt.Errorf("the stand-in of PG %v is osd.%d, which does not exist", s.PG, s.Primary)
		}
	}
	for _, r := range m.Replacements {
		if !m.HasPG(r.PG) {
			return fmt.Errorf("PG %v has a replacement but does not exist", r.PG)
		}
		if r.From == r.To || m.OSD(r.From) == nil || m.OSD(r.To) == nil {
			return fmt.Errorf("PG %v replaces osd.%d by osd.%d, which are not two OSDs that exist", r.PG, r.From, r.To)
		}
	}
	for _, l := range m.Leads {
		if !m.HasPG(l.PG) {
			return fmt.Errorf("PG %v has a lead but does not exist", l.PG)
		}
		if m.OSD(l.OSD) == nil {
			return fmt.Errorf("the lead of PG %v is osd.%d, which does not exist", l.PG, l.OSD)
		}
	}
	return nil
}

func (m *Map) checkFences() error {
	if m.FenceFloor > m.Epoch {
		return fmt.Errorf("the fence floor, %d, is in the future", m.FenceFloor)
	}
	if len(m.Fences) > 0 && m.Fences[0].Session == 0 {
		return errors.New("it fences session 0, which stands for no session")
	}
	return nil
}
