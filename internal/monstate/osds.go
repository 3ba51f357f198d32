package monstate

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

const keptBoots = 4 // Per OSD, so that a late copy of an earlier Boot is known for one.

type boot struct {
	Nonce       uint64
	UpFrom      rados.Epoch
	Size        int64
	MetricsPort uint16 `msgpack:",omitempty"`
}

// MetricsPort is the port that an OSD gave at its last boot, or zero.
func (s *State) MetricsPort(id rados.OSDID) int {
	if boots := s.boots[id]; len(boots) > 0 {
		return int(boots[len(boots)-1].MetricsPort)
	}
	return 0
}

// Boot marks an OSD up and returns its UpFrom. A new nonce always makes a new
// epoch. A repeated one gets the first answer and changes nothing, even if the
// OSD has been marked down since.
func (s *State) Boot(id rados.OSDID, req monproto.Boot) (rados.Epoch, error) {
	if err := checkBoot(id, req); err != nil {
		return 0, err
	}
	if s.m.Removed(id) {
		return 0, rados.Errorf(rados.Removed, "osd.%d was removed from the cluster; to use its disk again, format it as a new OSD", id)
	}
	inc := s.increment()
	osd := clustermap.OSD{ID: id, Disk: req.Disk, In: true}
	old := s.m.OSD(id)
	if old != nil {
		osd = *old
	}
	if osd.Disk != req.Disk {
		return 0, rados.Errorf(rados.Permission, "osd.%d belongs to disk %s, but this is disk %s: "+
			"a wiped or replaced disk must join as a new OSD", id, osd.Disk, req.Disk)
	}
	boots := s.boots[id]
	if i := slices.IndexFunc(boots, func(b boot) bool { return b.Nonce == req.Nonce }); i >= 0 {
		return boots[i].UpFrom, nil
	}
	osd.Addr, osd.Up, osd.UpFrom, osd.Slow, osd.Reason = req.Addr, true, inc.Epoch, false, ""
	osd.In = osd.In || slices.Contains(s.autoOut, id)
	inc.OSDs = []clustermap.OSD{osd}
	var err error
	if old == nil {
		err = s.join(osd, req)
	} else {
		err = s.commit(inc)
	}
	if err != nil {
		return 0, err
	}
	s.forgetAutoOut(id)
	s.boots[id] = append(boots[max(0, len(boots)-keptBoots+1):], boot{req.Nonce, inc.Epoch, req.Size, req.MetricsPort})
	return inc.Epoch, nil
}

// diskSize is what an OSD gave at its last boot.
func (s *State) diskSize(id rados.OSDID) int64 {
	if boots := s.boots[id]; len(boots) > 0 {
		return boots[len(boots)-1].Size
	}
	return 0
}

func checkBoot(id rados.OSDID, req monproto.Boot) error {
	switch {
	case id < 0:
		return rados.Errorf(rados.Invalid, "%d is not an OSD's number", id)
	case req.Disk == rados.UUID{}:
		return rados.Errorf(rados.Invalid, "osd.%d names no disk", id)
	case req.Size <= 0:
		return rados.Errorf(rados.Invalid, "osd.%d has a size of %d bytes", id, req.Size)
	case req.Addr == "" || len(req.Addr) > maxText || Printable(req.Addr) != req.Addr:
		return rados.Errorf(rados.Invalid, "osd.%d gives the address %.64q; it must be HOST:PORT", id, req.Addr)
	}
	if a, err := netip.ParseAddrPort(req.Addr); err == nil && (a.Port() == 0 || a.Addr().IsUnspecified()) {
		return rados.Errorf(rados.Invalid, "osd.%d gives the address %s, which nobody can dial; have it listen on one of its host's addresses", id, req.Addr)
	}
	return nil
}

// Down marks an OSD down, unless it is down or has booted since req.UpFrom. It
// returns an epoch in which that boot is over.
func (s *State) Down(req monproto.Down) (rados.Epoch, error) {
	old := s.m.OSD(req.OSD)
	if old == nil {
		return 0, rados.Errorf(rados.Invalid, "there is no osd.%d; `shoal status` lists the OSDs", req.OSD)
	}
	if !old.Up || old.UpFrom != req.UpFrom {
		return s.m.Epoch, nil
	}
	osd := *old
	osd.Up, osd.Slow, osd.Reason = false, false, cmp.Or(Printable(req.Reason), "marked down")
	inc := s.increment()
	inc.OSDs = []clustermap.OSD{osd}
	if err := s.commit(inc); err != nil {
		return 0, err
	}
	return inc.Epoch, nil
}
