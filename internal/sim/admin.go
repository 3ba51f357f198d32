package sim

import (
	"fmt"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// What an admin's changes add to a Cluster's Events, if the monitors agree to them.
const (
	resized   pg.EventKind = "resized"
	moved     pg.EventKind = "moved"
	replaced  pg.EventKind = "replaced"
	destroyed pg.EventKind = "destroyed"
)

// change is an admin's, at any moment. The monitors may refuse it.
func (s *storm) change() {
	if s.calm {
		return
	}
	r := s.rand
	o := pick(r, s.OSDs...)
	switch r.IntN(14) {
	case 0, 1:
		s.count(resized, s.Mon.SetPool(monproto.SetPool{Size: new(max(1, min(5, s.Pool.Size+pick(r, -2, -1, 1, 1, 2))))}))
	case 2:
		_ = s.Mon.SetPool(monproto.SetPool{MinSize: new(1 + r.IntN(s.Pool.Size))})
	case 3:
		_ = s.Mon.SetPool(monproto.SetPool{Ack: new(pick(r, rados.AckQuorum, rados.AckAll))})
	case 4:
		weight := placement.WeightOf(pick[int64](r, 1<<36, 1<<40, 1<<44))
		_ = s.Mon.Edit(monproto.Edit{SetWeight: &monproto.SetWeight{OSD: o.ID, Weight: weight}})
	case 5:
		link := monproto.Link{Item: fmt.Sprint("osd.", o.ID), Parent: pick(r, s.OSDs...).host()}
		s.count(moved, s.Mon.Edit(monproto.Edit{Move: &link}))
	case 6:
		s.replace(o)
	case 7:
		if s.Mon.Edit(monproto.Edit{Mark: &monproto.Mark{OSDs: []rados.OSDID{o.ID}, Drain: true}}) == nil {
			s.retire(o)
		}
	default:
		s.Mon.SetPGs(pick(r, 1, 1, 2, 4, 8))
	}
	if s.chance(0.3) {
		s.ambush()
	}
}

func (s *storm) count(kind pg.EventKind, err error) {
	if err == nil {
		s.Cluster.Events[kind]++
	}
}

// replace boots a new OSD, and soon after gives it the place of old.
func (s *storm) replace(old *OSD) {
	if len(s.OSDs) > s.maxOSDs {
		return
	}
	heir := s.AddOSD()
	s.After(s.upTo(300*ms), func() {
		if s.calm {
			return
		}
		err := s.Mon.Edit(monproto.Edit{Replace: &monproto.Replace{Old: old.ID, New: heir.ID}})
		if s.count(replaced, err); err == nil {
			s.retire(old)
		}
	})
}

// retire destroys an OSD at the first moment when the monitors call that safe.
func (s *storm) retire(o *OSD) {
	if s.calm || o.destroyed {
		return
	}
	if safety, err := s.Mon.State.SafeToDestroy([]rados.OSDID{o.ID}); err != nil || !safety.Safe {
		s.After(s.upTo(time.Second/10), func() { s.retire(o) })
		return
	}
	if err := s.Mon.Edit(monproto.Edit{RemoveOSDs: &monproto.OSDs{IDs: []rados.OSDID{o.ID}}}); err != nil {
		panic(err)
	}
	s.Cluster.Events[destroyed]++
	o.Destroy()
}
