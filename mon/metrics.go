package mon

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/metrics"
)

// scrapePatience bounds a scrape's waits for the Raft loop and for reports. What
// does not come in time is left out.
const scrapePatience = 3 * time.Second

func (d *Monitor) newMetrics() *metrics.Server {
	cluster := new(clusterMetrics)
	return metrics.New(metrics.Config{
		Listen: d.conf.Listen, Port: d.conf.MetricsPort, Log: d.log, Health: d.health, Targets: http.HandlerFunc(d.serveTargets),
		Collector: metrics.Collect(func(b *metrics.Batch) {
			ctx, cancel := context.WithTimeout(context.Background(), scrapePatience)
			defer cancel()
			d.collectOwn(b)
			if r, err := d.node.raftStats(ctx); err == nil {
				r.collect(b)
				b.Metrics = append(b.Metrics, cluster.collect(ctx, d, r.ledAt)...)
			}
		}),
	})
}

func (d *Monitor) serveMetrics(ctx context.Context) {
	d.metrics.Run(ctx, func() (*clustermap.Map, <-chan struct{}) {
		v := d.node.view.Load()
		return v.m, v.changed
	})
}

func (d *Monitor) health() error {
	if s := d.node.view.Load().standing; !s.HasLeader {
		return errors.New(s.String())
	}
	return nil
}

func newFlushTimes() prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "shoal_mon_raft_flush_seconds", Help: "Time to make Raft's entries and votes durable.",
		Buckets: prometheus.ExponentialBuckets(0.00025, 2, 16),
	})
}

func (d *Monitor) collectOwn(b *metrics.Batch) {
	v := d.node.view.Load()
	b.Gauge("shoal_map_epoch", "The epoch of the daemon's cluster map.").Put(float64(v.m.Epoch))
	b.Gauge("shoal_mon_raft_has_leader", "1 if this monitor is in touch with a leader.").Put(metrics.Bool(v.standing.HasLeader))
	b.Gauge("shoal_mon_raft_leading", "1 if this monitor leads.").Put(metrics.Bool(v.standing.Leading))
	b.Gauge("shoal_mon_raft_term", "Raft's term, which rises with each election.").Put(float64(v.standing.Term))
	if free := d.node.space.free(); free >= 0 {
		b.Gauge("shoal_mon_free_bytes", "Free bytes on the file system under the monitor's folder.").Put(float64(free))
	}
	b.Metrics = append(b.Metrics, d.node.flushTimes)
}

// raftStats is what only the loop may read.
type raftStats struct {
	committed, applied uint64
	waiting            int
	ledAt              time.Time
}

func (n *node) raftStats(ctx context.Context) (raftStats, error) {
	return fromLoop(ctx, n, func() (raftStats, error) {
		return raftStats{n.raft.BasicStatus().GetCommit(), n.applied, len(n.waiters), time.Now().Add(-time.Duration(n.ticks-n.ledAt) * tick)}, nil
	})
}

func (r raftStats) collect(b *metrics.Batch) {
	b.Gauge("shoal_mon_raft_committed_index", "The last entry known to be committed.").Put(float64(r.committed))
	b.Gauge("shoal_mon_raft_applied_index", "The last entry applied.").Put(float64(r.applied))
	b.Gauge("shoal_mon_raft_waiting_requests", "Changes and reads that wait for the quorum.").Put(float64(r.waiting))
}
