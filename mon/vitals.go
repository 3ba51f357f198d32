package mon

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// vitals are what monitors tell each other beside Raft, about once a second.
type vitals struct {
	Addr  string // Its own, if its mon.conf advertises one.
	Free  int64  // Bytes on its file system.
	Clock int64  // In Unix milliseconds.

	MetricsPort uint16

	// The monitors as its map has them, and the addresses that others have given it lately.
	Mons    []clustermap.Mon
	LastMon rados.MonID
	Heard   []clustermap.Mon
}

func (d *Monitor) sendVitals(c *wire.Conn) {
	if c == nil || c.Err() != nil || c.Queued() > maxPeerQueue {
		return
	}
	m := d.node.view.Load().m
	v := vitals{Addr: d.conf.Advertise, Free: d.node.space.free(), Clock: d.clocks.own().UnixMilli(), Mons: m.Mons, LastMon: m.LastMon}
	v.MetricsPort = uint16(d.metrics.Port())
	for _, p := range d.roster.all() {
		if addr := d.advertised(p.id); addr != "" {
			v.Heard = append(v.Heard, clustermap.Mon{ID: p.id, Addr: addr})
		}
	}
	data, err := codec.Marshal(&v)
	if err != nil {
		panic(fmt.Sprintf("mon: vitals cannot be encoded: %v", err))
	}
	c.Send(wire.Frame{Type: vitalsFrame, Data: buf.Buf{B: data}})
	c.Flush()
}

func (d *Monitor) takeVitals(from rados.MonID, v *vitals) {
	m, self := d.node.view.Load().m, d.node.id
	if from == self || m.MonRemoved(from) {
		return
	}
	// Ids are never used again, so even an old map is right about a removal.
	theirs := clustermap.Map{Mons: v.Mons, LastMon: v.LastMon}
	if theirs.MonRemoved(self) {
		d.retire()
		return
	}
	d.reports.setFree(from, v.Free)
	d.clocks.pair.Store(len(m.Mons) == 2)
	d.clocks.note(auth.MonIdentity(from), v.Clock)
	d.roster.update(from, func(p *peer) {
		p.metricsPort.Store(uint32(v.MetricsPort))
		if conf.CheckAddress(v.Addr) == nil {
			p.said, p.saidAt = v.Addr, time.Now()
			p.moveTo(v.Addr)
		} else if mon := theirs.Mon(from); p.addr == "" && mon != nil {
			p.moveTo(mon.Addr)
		}
	})
	for _, mon := range v.Heard {
		if mon.ID != self && !m.MonRemoved(mon.ID) && conf.CheckAddress(mon.Addr) == nil {
			d.roster.update(mon.ID, func(p *peer) {
				if !p.spoke() {
					p.moveTo(mon.Addr)
				}
			})
		}
	}
}

// retire stops a monitor that has been removed, for good.
func (d *Monitor) retire() {
	if d.retired.Swap(true) {
		return
	}
	if err := os.WriteFile(filepath.Join(d.dir, conf.MonRemovedFile), nil, 0o600); err != nil { // It would be told again.
		d.log.Warn("cannot note that the monitor was removed", "err", err)
	}
	d.stop()
}

func errRemoved(id rados.MonID, dir string) error {
	return rados.Errorf(rados.Removed, "mon.%d was removed from the cluster, or replaced by a recovery, and may not run again; "+
		"`shoal mon add` on this host puts a new monitor in place of the one in %s", id, dir)
}
