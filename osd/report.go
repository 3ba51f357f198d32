package osd

import (
	"context"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
)

const (
	reportEvery = time.Second
	// reportLull lets a burst of changes share one report.
	reportLull = 10 * time.Millisecond
)

func (o *daemon) sendReports() {
	ticker := time.NewTicker(reportEvery)
	defer ticker.Stop()
	for {
		select {
		case <-o.ctx.Done():
			return
		case <-ticker.C:
		case <-o.changed:
			o.pause(reportLull)
		}
		if m := o.view.Load().m; m != nil {
			ctx, cancel := context.WithTimeout(o.ctx, 2*reportEvery)
			_ = o.mon.Report(ctx, o.report(m)) // The next one takes its place.
			cancel()
		}
	}
}

func (o *daemon) report(m *clustermap.Map) monproto.Report {
	r := monproto.Report{Epoch: m.Epoch, Room: o.store.Room(), Recovered: o.pgConf.Recovery.Moved(), Repaired: o.repaired.Load()}
	r.Size, r.Used = o.store.Space()
	r.Clock = time.Now().UnixMilli()
	r.SlowOps = o.unhealthyOps()
	for _, g := range o.groups.all(nil) {
		g.mu.Lock()
		if report, leads := g.pg.Report(); leads {
			r.PGs = append(r.PGs, report)
		}
		g.mu.Unlock()
	}
	return r
}
