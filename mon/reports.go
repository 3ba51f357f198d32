package mon

import (
	"slices"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/rados"
)

// reportLife is how long a report is believed. OSDs send one every second.
const reportLife = 5 * time.Second

// osdReport is the last word from an OSD.
type osdReport struct {
	at                  time.Time
	upFrom              rados.Epoch
	size, used, room    int64
	repaired, recovered int64
	slowOps             monproto.SlowOps
	intake              series          // Of recovered.
	gone                <-chan struct{} // Closed when the connection that carried it ends.
}

// pgReport is the last word on a PG from its primary.
type pgReport struct {
	monproto.PGReport
	at     time.Time
	from   rados.OSDID
	upFrom rados.Epoch
	epoch  rados.Epoch // Of the primary's map.
}

// damagedOSD is an OSD that was refused a rebuild after its boot at upFrom.
type damagedOSD struct {
	upFrom rados.Epoch
	cause  string
}

// reports holds what daemons have told this monitor, and what it has timed. None
// of it is stored, so nothing from before a restart can pass for news.
type reports struct {
	mu      sync.Mutex
	osds    map[rados.OSDID]osdReport
	pgs     map[rados.PGID]pgReport
	scrubs  map[rados.PGID]*monproto.ScrubResult // Reported since they were last looked at.
	damaged map[rados.OSDID]*damagedOSD
	free    map[rados.MonID]int64 // Bytes on each monitor's file system.
	absent  map[rados.OSDID]*absence
	episode episode
	scaler  scaler
	clocks  *clocks // It has its own lock.
}

func newReports() *reports {
	return &reports{
		osds: map[rados.OSDID]osdReport{}, pgs: map[rados.PGID]pgReport{}, scrubs: map[rados.PGID]*monproto.ScrubResult{},
		damaged: map[rados.OSDID]*damagedOSD{}, free: map[rados.MonID]int64{}, absent: map[rados.OSDID]*absence{},
	}
}

// newTerm drops what another leader may have overtaken meanwhile.
func (rs *reports) newTerm() {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	clear(rs.absent)
	rs.episode, rs.scaler = episode{}, scaler{}
}

// setDamaged notes that an OSD waits for a rebuild, or with nil that it does not.
func (rs *reports) setDamaged(id rados.OSDID, d *damagedOSD) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.damaged[id] = d; d == nil {
		delete(rs.damaged, id)
	}
}

func (rs *reports) setFree(id rados.MonID, bytes int64) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.free[id] = bytes
}

// forget drops the reports of PGs whose contents are gone.
func (rs *reports) forget(pgs []rados.PGID) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, pg := range pgs {
		delete(rs.pgs, pg)
		delete(rs.scrubs, pg)
	}
}

// add keeps what r says of the current boot of from, and of the PGs that it
// leads in m. So the map bounds what is kept.
func (rs *reports) add(m *clustermap.Map, from rados.OSDID, r *monproto.Report, now time.Time, gone <-chan struct{}) {
	if osd := m.OSD(from); osd == nil || osd.UpFrom != r.UpFrom {
		return
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	last := rs.osds[from]
	if last.upFrom != r.UpFrom || r.Recovered < last.recovered {
		last.intake = nil
	}
	rs.osds[from] = osdReport{
		at: now, upFrom: r.UpFrom, size: r.Size, used: r.Used, room: r.Room, gone: gone,
		slowOps: r.SlowOps, repaired: r.Repaired, recovered: r.Recovered, intake: last.intake.add(now, r.Recovered),
	}
	for _, pg := range r.PGs {
		if m.Primary(pg.PG) != from {
			continue
		}
		pg.Phase, pg.Damage = monstate.Printable(pg.Phase), boundDamage(pg.Damage)
		if pg.Scrub != nil {
			pg.Scrub.Damage = boundDamage(pg.Scrub.Damage)
			rs.scrubs[pg.PG] = pg.Scrub
		}
		rs.pgs[pg.PG] = pgReport{PGReport: pg, at: now, from: from, upFrom: r.UpFrom, epoch: r.Epoch}
	}
}

// boundDamage keeps a list within the limits that batches of results count on.
func boundDamage(list []monproto.Damage) []monproto.Damage {
	return slices.DeleteFunc(list[:min(len(list), monproto.MaxDamage)], func(d monproto.Damage) bool {
		return len(d.Name) > rados.MaxName || !namespaces.Fits(d.Namespace)
	})
}

// prune forgets the PGs that m does not have.
func (rs *reports) prune(m *clustermap.Map) {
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
func (rs *reports) heardSince(osd *clustermap.OSD, t time.Time) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.osds[osd.ID].live(osd, t)
}

func (r osdReport) live(osd *clustermap.OSD, since time.Time) bool {
	select {
	case <-r.gone:
		return false
	default:
		return osd.Up && r.upFrom == osd.UpFrom && r.at.After(since)
	}
}
