package mon

import (
	"cmp"
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shoal-storage/shoal/internal/metrics"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/rados"
)

// clusterLabels take the place of the target's, in a job with honor_labels. The
// cluster's series are then the same whichever monitor leads, and none is ever there twice.
var clusterLabels = prometheus.Labels{"instance": "cluster", "daemon": "cluster"}

// scrapeRest is how many times as long as a survey took its figures are used again.
// Whoever can reach the port must not be able to keep the state locked.
const scrapeRest = 50

// clusterMetrics makes the series of the whole cluster, which only the leader serves.
type clusterMetrics struct {
	mu    sync.Mutex
	made  []prometheus.Metric
	until time.Time
}

func (c *clusterMetrics) collect(ctx context.Context, d *Monitor, ledAt time.Time) []prometheus.Metric {
	if _, err := d.leading(); err != nil {
		return nil
	}
	// A new leader would say that the OSDs are empty and every PG is unknown.
	for informed := false; !informed; {
		if d.survey(func(s *survey) { informed = s.informed(ledAt) }); !informed && !sleep.Whole(ctx, 50*time.Millisecond) {
			return nil
		}
	}
	if d.node.barrier(ctx) != nil { // It may have been deposed.
		return nil
	}
	quorum, err := d.node.quorum(ctx)
	if err != nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().Before(c.until) {
		return c.made
	}
	var status rados.Status
	var counts *census
	b := &metrics.Batch{Fixed: clusterLabels}
	d.survey(func(s *survey) {
		status, counts = s.summarize(d.node.id, quorum), s.census()
		s.collectScrubs(b)
		c.until = s.now.Add(scrapeRest * time.Since(s.now))
	})
	usage := counts.usage()
	collectHealth(b, &status)
	collectOSDs(b, &status, &usage)
	collectPools(b, &status, &usage)
	c.made = b.Metrics
	return c.made
}

func collectHealth(b *metrics.Batch, st *rados.Status) {
	b.Gauge("shoal_cluster_health", "0 for ok, 1 for warn, 2 for error.").Put(float64(rank(st.Health)))
	checks := b.Gauge("shoal_cluster_health_check", "For each check that fails, 1 for warn and 2 for error.", "check")
	for _, c := range observed(*st).Checks {
		checks.Put(float64(rank(c.Severity)), c.Name)
	}
	mons := b.Gauge("shoal_cluster_mon_in_quorum", "1 if a monitor is in the quorum.", "mon")
	for _, mon := range st.Monitors {
		mons.Put(metrics.Bool(mon.InQuorum), strconv.Itoa(int(mon.ID)))
	}
	pgs := b.Gauge("shoal_cluster_pgs", "PGs in each state.", "state")
	pgs.Put(float64(st.PGs[rados.PGClean]), string(rados.PGClean))
	for _, c := range pgChecks {
		pgs.Put(float64(st.PGs[c.state]), string(c.state))
	}
	var r rados.Recovery
	if st.Recovery != nil {
		r = *st.Recovery
	}
	b.Gauge("shoal_cluster_recovery_objects_left", "Copies of objects to fetch or compare.").Put(float64(r.ObjectsLeft))
	b.Gauge("shoal_cluster_recovery_left_seconds", "An estimate of the time that this takes, or 0.").Put(float64(r.SecondsLeft))
	b.Gauge("shoal_cluster_recovery_stuck_pgs", "PGs whose new copy has no room.").Put(float64(r.Stuck))
}

func collectOSDs(b *metrics.Batch, st *rados.Status, u *rados.Usage) {
	b.Gauge("shoal_cluster_size_bytes", "Bytes of the OSDs that are in.").Put(float64(u.Size))
	b.Gauge("shoal_cluster_used_bytes", "Bytes that are taken on them.").Put(float64(u.Used))
	b.Gauge("shoal_cluster_room_bytes", "Bytes that they still take.").Put(float64(u.Room))
	up := b.Gauge("shoal_cluster_osd_up", "1 if an OSD is up.", "osd")
	in := b.Gauge("shoal_cluster_osd_in", "1 if an OSD is in.", "osd")
	slow := b.Gauge("shoal_cluster_osd_slow", "1 if an OSD is marked slow.", "osd")
	maintained := b.Gauge("shoal_cluster_osd_maintenance", "1 if an OSD's host is in maintenance.", "osd")
	pgs := b.Gauge("shoal_cluster_osd_pgs", "PGs that are placed on an OSD.", "osd")
	fill := b.Gauge("shoal_cluster_osd_fill_ratio", "What an OSD holds, as a share of all that it can take.", "osd")
	for i, osd := range u.OSDs {
		id := strconv.Itoa(int(osd.ID))
		up.Put(metrics.Bool(osd.Up), id)
		in.Put(metrics.Bool(osd.In), id)
		slow.Put(metrics.Bool(st.OSDs[i].Slow), id)
		maintained.Put(metrics.Bool(osd.Maintenance), id)
		pgs.Put(float64(osd.PGs), id)
		if all := osd.Used + osd.Room; all > 0 {
			fill.Put(float64(osd.Used)/float64(all), id)
		}
	}
}

func collectPools(b *metrics.Batch, st *rados.Status, u *rados.Usage) {
	objects := b.Gauge("shoal_cluster_pool_objects", "Objects in a pool.", "pool")
	stored := b.Gauge("shoal_cluster_pool_stored_bytes", "Bytes in a pool, counting one copy.", "pool")
	raw := b.Gauge("shoal_cluster_pool_raw_bytes", "Bytes in a pool, counting every copy or shard.", "pool")
	size := b.Gauge("shoal_cluster_pool_size", "Copies or shards of each object. ec is the erasure code, or none.", "pool", "ec")
	usable := b.Gauge("shoal_cluster_pool_usable_bytes", "Bytes that a pool can still take, before an OSD is full or its quota is reached.", "pool")
	pgs := b.Gauge("shoal_cluster_pool_pgs", "PGs of a pool.", "pool")
	clean := b.Gauge("shoal_cluster_pool_clean_pgs", "Those that are clean.", "pool")
	scrubbing := b.Gauge("shoal_cluster_pool_scrubbing_pgs", "Those that have yet to finish the latest round of scrub.", "pool")
	damaged := b.Gauge("shoal_cluster_pool_damaged_objects", "Objects that no copy holds intact.", "pool")
	for i, pool := range st.Pools {
		objects.Put(float64(u.Pools[i].Objects), pool.Name)
		stored.Put(float64(u.Pools[i].Bytes), pool.Name)
		raw.Put(float64(u.Pools[i].Raw), pool.Name)
		size.Put(float64(pool.Size), pool.Name, cmp.Or(pool.EC, "none"))
		usable.Put(float64(u.Pools[i].Usable), pool.Name)
		pgs.Put(float64(pool.PGs), pool.Name)
		clean.Put(float64(pool.Clean), pool.Name)
		scrubbing.Put(float64(pool.Scrubbing), pool.Name)
		damaged.Put(float64(pool.Damaged), pool.Name)
	}
}

func (s *survey) collectScrubs(b *metrics.Batch) {
	b.Gauge("shoal_cluster_scrub_interval_seconds", "The setting scrub_interval, or 0 for never.").Put(s.m.Settings.ScrubInterval.Seconds())
	began := b.Gauge("shoal_cluster_pool_scrub_began_timestamp_seconds", "When a pool's latest round of scrub began, or else when it was created.", "pool")
	for _, pool := range s.m.Pools {
		began.Put(float64(s.state.ScrubBegan(pool.ID))/1000, pool.Name)
	}
}
