package mon

import (
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// reportLife is how long a report is believed. OSDs send one every second.
const reportLife = 5 * time.Second

// osdReport is the last word from an OSD.
type osdReport struct {
	at         time.Time
	upFrom     rados.Epoch
	size, used int64
	gone       <-chan struct{} // Closed when the connection that carried it ends.
}

// pgReport is the last word on a PG from its primary.
type pgReport struct {
	monproto.PGReport
	at     time.Time
	from   rados.OSDID
	upFrom rados.Epoch
	epoch  rados.Epoch // Of the primary's map.
}

// reports holds what OSDs have told this monitor. None of it is stored, so
// nothing from before a restart can pass for news.
type reports struct {
	mu   sync.Mutex
	osds map[rados.OSDID]osdReport
	pgs  map[rados.PGID]pgReport
}

func newReports() *reports {
	return &reports{osds: map[rados.OSDID]osdReport{}, pgs: map[rados.PGID]pgReport{}}
}

// add keeps what r says of the current boot of from, and of the PGs that it
// leads in m. So the map bounds what is kept.
func (rs *reports) add(m *rados.Map, from rados.OSDID, r *monproto.Report, now time.Time, gone <-chan struct{}) {
	if osd := m.OSD(from); osd == nil || osd.UpFrom != r.UpFrom {
		return
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.osds[from] = osdReport{at: now, upFrom: r.UpFrom, size: r.Size, used: r.Used, gone: gone}
	for _, pg := range r.PGs {
		if m.Primary(pg.PG) == from {
			rs.pgs[pg.PG] = pgReport{PGReport: pg, at: now, from: from, upFrom: r.UpFrom, epoch: r.Epoch}
		}
	}
}

// prune forgets the PGs that m does not have.
func (rs *reports) prune(m *rados.Map) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for pg := range rs.pgs {
		if !m.HasPG(pg) {
			delete(rs.pgs, pg)
		}
	}
}

// heardSince reports whether the current boot of osd has reported after t, on a
// connection that is still open.
func (rs *reports) heardSince(osd *rados.OSD, t time.Time) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.osds[osd.ID].live(osd, t)
}

func (r osdReport) live(osd *rados.OSD, since time.Time) bool {
	select {
	case <-r.gone:
		return false
	default:
		return osd.Up && r.upFrom == osd.UpFrom && r.at.After(since)
	}
}
