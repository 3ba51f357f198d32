package mon

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strconv"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/metrics"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// targetGroup is an item of Prometheus's HTTP discovery.
type targetGroup struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

// metricsAddr is where the daemon at addr can be scraped by one who has reached
// this monitor's listener, or empty if it cannot.
func (d *Monitor) metricsAddr(m *clustermap.Map, addr string, port int) string {
	host, _, err := net.SplitHostPort(addr)
	if err != nil || port == 0 {
		return ""
	}
	if local := metrics.Loopback(addr); !m.Settings.RemoteMetrics && host != local {
		self := m.Mon(d.node.id)
		if self == nil {
			return ""
		}
		if own, _, _ := net.SplitHostPort(self.Addr); own != host {
			return ""
		}
		host = local
	}
	return net.JoinHostPort(host, strconv.Itoa(port))
}

// metricsPort is zero for a monitor that has not spoken since this one started.
func (d *Monitor) metricsPort(id rados.MonID) int {
	if id == d.node.id {
		return d.metrics.Port()
	}
	if p := d.roster.get(id); p != nil {
		return int(p.metricsPort.Load())
	}
	return 0
}

// serveTargets needs no quorum. All monitors give the same labels, so Prometheus
// can ask each of them and still scrapes a daemon once.
func (d *Monitor) serveTargets(w http.ResponseWriter, _ *http.Request) {
	var m *clustermap.Map
	ports := map[rados.OSDID]int{}
	d.node.read(func(s *monstate.State) {
		m = s.Map()
		for _, osd := range m.OSDs {
			ports[osd.ID] = s.MetricsPort(osd.ID)
		}
	})
	groups := []targetGroup{}
	add := func(daemon, addr string, port int) {
		if target := d.metricsAddr(m, addr, port); target != "" {
			groups = append(groups, targetGroup{[]string{target}, map[string]string{"cluster": m.Cluster.String(), "daemon": daemon}})
		}
	}
	for _, mon := range m.Mons {
		add(fmt.Sprintf("mon.%d", mon.ID), mon.Addr, d.metricsPort(mon.ID))
	}
	for _, osd := range m.OSDs {
		if osd.Up || osd.In { // One that is only down may still run, and if not, that is worth knowing.
			add(fmt.Sprintf("osd.%d", osd.ID), osd.Addr, ports[osd.ID])
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(groups) // The asker has gone.
}

func (d *Monitor) discovery(ctx context.Context, _ *wire.Conn, _ monproto.None) (rep monproto.Discovery, err error) {
	if err := d.node.barrier(ctx); err != nil {
		return rep, err
	}
	m := d.node.view.Load().m
	rep.Remote = m.Settings.RemoteMetrics
	for _, mon := range m.Mons {
		port := d.metricsPort(mon.ID)
		if port == 0 {
			rep.Unknown = append(rep.Unknown, mon.ID)
		} else if addr := d.metricsAddr(m, mon.Addr, port); addr != "" {
			rep.URLs = append(rep.URLs, "http://"+addr+metrics.TargetsPath)
		}
	}
	return rep, nil
}
