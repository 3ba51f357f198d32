package metrics

import "github.com/prometheus/client_golang/prometheus"

// Collect is a prometheus.Collector that reads its figures at each scrape, so that
// keeping them costs a daemon nothing in between.
type Collect func(*Batch)

// Describe names nothing, since the series come and go with leadership.
func (Collect) Describe(chan<- *prometheus.Desc) {}

// Collect runs c.
func (c Collect) Collect(out chan<- prometheus.Metric) {
	var b Batch
	c(&b)
	for _, m := range b.Metrics {
		out <- m
	}
}

// Batch gathers the series of one scrape.
type Batch struct {
	Metrics []prometheus.Metric
	Fixed   prometheus.Labels // For the families that are made from here on.
}

// Family adds series of one name.
type Family struct {
	batch *Batch
	desc  *prometheus.Desc
	kind  prometheus.ValueType
}

func (b *Batch) family(kind prometheus.ValueType, name, help string, labels []string) Family {
	return Family{b, prometheus.NewDesc(name, help, labels, b.Fixed), kind}
}

// Gauge begins a family of values that rise and fall.
func (b *Batch) Gauge(name, help string, labels ...string) Family {
	return b.family(prometheus.GaugeValue, name, help, labels)
}

// Counter begins a family of values that only rise.
func (b *Batch) Counter(name, help string, labels ...string) Family {
	return b.family(prometheus.CounterValue, name, help, labels)
}

// Histogram begins a family for PutBuckets.
func (b *Batch) Histogram(name, help string, labels ...string) Family {
	return b.family(prometheus.UntypedValue, name, help, labels)
}

// Put adds a series.
func (f Family) Put(value float64, labels ...string) {
	f.add(prometheus.NewConstMetric(f.desc, f.kind, value, labels...))
}

// PutBuckets adds a histogram. Each bucket counts all that is up to its bound.
func (f Family) PutBuckets(count uint64, sum float64, buckets map[float64]uint64, labels ...string) {
	f.add(prometheus.NewConstHistogram(f.desc, count, sum, buckets, labels...))
}

// add has a bad series fail the scrape, and not the daemon.
func (f Family) add(m prometheus.Metric, err error) {
	if err != nil {
		m = prometheus.NewInvalidMetric(f.desc, err)
	}
	f.batch.Metrics = append(f.batch.Metrics, m)
}

// Bool is 1 or 0.
func Bool(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
