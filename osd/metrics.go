package osd

import (
	"errors"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/meter"
	"github.com/shoal-storage/shoal/internal/metrics"
)

func (o *daemon) newMetrics() *metrics.Server {
	return metrics.New(metrics.Config{
		Listen: o.conf.Listen, Port: o.conf.MetricsPort, Log: o.log, Health: o.health,
		Collector: metrics.Collect(func(b *metrics.Batch) {
			o.collectOps(b)
			o.collectUpkeep(b)
			o.collectStore(b)
		}),
	})
}

func (o *daemon) serveMetrics() {
	o.metrics.Run(o.ctx, func() (*clustermap.Map, <-chan struct{}) {
		changed := o.mon.Changed()
		if m := o.mon.Map(); m != nil {
			return m, changed
		}
		return o.stored.Load(), changed // It is wanted most when no monitor answers.
	})
}

// health does not ask for the monitors, without which an OSD goes on serving.
func (o *daemon) health() error {
	m := o.view.Load().m
	switch {
	case o.store.Err() != nil:
		return errors.New("its store has failed")
	case o.detector.stuck.Load():
		return errors.New(stuckReason)
	case m == nil:
		return errors.New("it has yet to join the cluster")
	case !m.Up(o.conf.ID):
		return errors.New("it is marked down")
	}
	return nil
}

func (o *daemon) collectOps(b *metrics.Batch) {
	totals := o.meter.Totals()
	ops := b.Counter("shoal_osd_ops_total", "Clients' ops that this OSD has answered as a primary.", "op")
	bytes := b.Counter("shoal_osd_op_bytes_total", "The data of those ops.", "op")
	whole := b.Histogram("shoal_osd_op_seconds", "Time from an op's arrival to its answer.", "op")
	parts := b.Histogram("shoal_osd_op_stage_seconds", "The parts of that time: in the queue, at the disk, and waiting for replicas.", "op", "stage")
	for kind := range meter.Kinds {
		k := &totals.Kinds[kind]
		ops.Put(float64(k.Ops), kind.String())
		bytes.Put(float64(k.Bytes), kind.String())
		putHistogram(whole, &k.Latency[meter.Total], kind.String())
		for stage := range meter.Total {
			putHistogram(parts, &k.Latency[stage], kind.String(), stage.String())
		}
	}
	b.Counter("shoal_osd_capped_ops_total", "Ops that have waited for a cap.").Put(float64(totals.Capped))
}

func putHistogram(f metrics.Family, h *meter.Histogram, labels ...string) {
	var count uint64
	buckets := make(map[float64]uint64, meter.Buckets)
	for i, n := range h.Counts {
		if count += n; i < meter.Buckets {
			buckets[float64(meter.Bound(i))/1e9] = count
		}
	}
	f.PutBuckets(count, h.Seconds, buckets, labels...)
}

func (o *daemon) collectUpkeep(b *metrics.Batch) {
	b.Counter("shoal_osd_recovered_bytes_total", "Bytes taken in to catch up.").Put(float64(o.pgConf.Recovery.Moved()))
	b.Counter("shoal_osd_scrubbed_bytes_total", "Bytes verified by scrubs of the PGs that this OSD leads.").Put(float64(o.pgConf.Scrubs.Moved()))
	b.Counter("shoal_osd_repairs_total", "Times that this OSD was given good data for bad.").Put(float64(o.repaired.Load()))
	if m := o.view.Load().m; m != nil {
		b.Gauge("shoal_map_epoch", "The epoch of the daemon's cluster map.").Put(float64(m.Epoch))
	}
}

func (o *daemon) collectStore(b *metrics.Batch) {
	size, used := o.store.Space()
	b.Gauge("shoal_osd_size_bytes", "Bytes of the device that can hold data.").Put(float64(size))
	b.Gauge("shoal_osd_used_bytes", "Bytes of the device that are taken.").Put(float64(used))
	b.Gauge("shoal_osd_disk_stalled_seconds", "Age of the oldest request that the device has not finished.").Put(o.store.Stalled().Seconds())
	index, err := o.store.IndexStats()
	if err != nil { // The OSD is stopping.
		return
	}
	b.Counter("shoal_osd_pebble_stalls_total", "Checkpoints of the index that waited for compactions.").Put(float64(index.Stalls))
	b.Counter("shoal_osd_pebble_stalled_seconds_total", "Time that they waited.").Put(index.Stalled.Seconds())
	b.Counter("shoal_osd_pebble_compactions_total", "Compactions of the index.").Put(float64(index.Compactions))
	b.Gauge("shoal_osd_pebble_sublevels", "Sublevels of the index's level 0. Checkpoints wait while there are over 16.").Put(float64(index.Sublevels))
	b.Gauge("shoal_osd_pebble_debt_bytes", "Bytes that compactions have yet to rewrite.").Put(float64(index.Debt))
	b.Gauge("shoal_osd_pebble_size_bytes", "Bytes of the index's files.").Put(float64(index.Bytes))
}
