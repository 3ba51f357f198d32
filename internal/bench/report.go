package bench

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/internal/units"
)

// Figures sum up some ops. Failed ops count only in Errors, and Mismatches are among those.
type Figures struct {
	Ops            int64   `json:"ops"`
	OpsPerSecond   float64 `json:"ops_per_second"`
	BytesPerSecond float64 `json:"bytes_per_second"`
	Errors         int64   `json:"errors"`
	Mismatches     int64   `json:"mismatches"`
	Latency        Latency `json:"latency_ms"`
}

func newFigures(all sum, counts buckets, mismatches int64, elapsed time.Duration) Figures {
	seconds := max(elapsed, 1).Seconds()
	return Figures{all.Ops, float64(all.Ops) / seconds, math.Round(float64(all.Bytes) / seconds), all.Errors, mismatches, counts.latency(all)}
}

// Report is a run as it is printed and saved.
type Report struct {
	Format      int       `json:"shoal_bench"`
	Run         RunID     `json:"run"`
	Started     time.Time `json:"started"`
	Load        Kind      `json:"load"`
	Mix         string    `json:"mix,omitempty"`
	Pool        string    `json:"pool"`               // Or s3://BUCKET/PREFIX.
	Endpoint    string    `json:"endpoint,omitempty"` // Of S3.
	Image       string    `json:"image,omitempty"`
	Size        int64     `json:"size"`
	MaxSize     int64     `json:"max_size"`
	PartSize    int64     `json:"part_size,omitempty"`
	Parallel    int       `json:"parallel,omitempty"`
	Objects     int64     `json:"objects,omitempty"` // For each generator, as is Concurrency.
	Concurrency int       `json:"concurrency"`
	Stop        Stop      `json:"stop"`
	Seconds     float64   `json:"seconds"`
	Figures
	Generators []Generator `json:"generators,omitempty"`
	Interval   float64     `json:"interval_seconds"` // Of the timelines.
	ByOp       []OpReport  `json:"by_op"`
}

const reportFormat = formats.BenchReport

// OpReport is one kind of op in a run.
type OpReport struct {
	Op string `json:"op"`
	Figures
	Messages []string `json:"messages,omitempty"` // Of the first errors.
	Timeline []Point  `json:"timeline,omitempty"`
}

// Point has the ops that ended in one interval.
type Point struct {
	Ops    int64   `json:"done"`
	Bytes  int64   `json:"bytes"`
	Errors int64   `json:"failed"`
	Mean   float64 `json:"mean_ms"`
	Max    float64 `json:"max_ms"`
}

// Generator is one process's part in a run.
type Generator struct {
	Name string `json:"name"`
	Lost string `json:"lost,omitempty"` // Why its figures are missing.
	Figures
}

// NewReport describes a result that has just been measured.
func NewReport(run RunID, pool string, load Load, r *Result) *Report {
	report := &Report{
		Format: reportFormat, Run: run, Started: time.Now().Add(-r.Elapsed).UTC().Truncate(time.Second),
		Load: load.Kind, Pool: pool, Size: load.Sizes.Min, MaxSize: load.Sizes.Max, Objects: load.Objects, Concurrency: load.Concurrency,
		PartSize: load.PartSize, Parallel: load.Parallel,
		Stop: r.Stop, Seconds: r.Elapsed.Seconds(), Figures: r.figures(), Generators: r.Generators, ByOp: []OpReport{},
	}
	if load.Kind == Mixed {
		report.Mix = load.Mix.String()
	}
	var whole timeline // Every op's timeline gets the resolution and the length of this one.
	whole.add(int64(r.Elapsed/tick), sum{})
	for _, o := range r.Ops {
		whole.merge(o.Timeline)
	}
	report.Interval = (tick << whole.Shift).Seconds()
	for op, o := range r.Ops {
		all := o.Timeline.total()
		if all == (sum{}) {
			continue
		}
		line := timeline{whole.Shift, make([]sum, len(whole.Points))}
		line.merge(o.Timeline)
		by := OpReport{Op: Op(op).String(), Figures: newFigures(all, o.Buckets, o.Mismatches, r.Elapsed), Messages: o.Messages}
		for _, s := range line.Points {
			by.Timeline = append(by.Timeline, Point{s.Ops, s.Bytes, s.Errors, s.mean(), millis(s.Longest)})
		}
		report.ByOp = append(report.ByOp, by)
	}
	return report
}

// Work says in a few words what load was run.
func (r *Report) Work() string {
	work := string(r.Load) + ", " + units.Format(r.Size)
	if r.MaxSize != r.Size {
		work += " to " + units.Format(r.MaxSize)
	}
	if r.PartSize > 0 {
		work += fmt.Sprintf(" in parts of %s, %d at a time", units.Format(r.PartSize), r.Parallel)
	}
	if r.Mix != "" {
		work += ", " + r.Mix
	}
	if !r.Load.makesObjects() && r.Objects > 0 {
		work += fmt.Sprintf(", %d objects", r.Objects)
	}
	work += fmt.Sprintf(", %d in flight", r.Concurrency)
	if n := len(r.Generators); n > 0 {
		work += fmt.Sprintf(" from each of %d generators", n)
	}
	return work
}

// Target names the pool, bucket or image.
func (r *Report) Target() string {
	if r.Endpoint != "" {
		return r.Pool + " at " + r.Endpoint
	}
	if r.Image != "" {
		return r.Pool + "/" + r.Image
	}
	return r.Pool
}

// Ending says how long the run took, and why it ended.
func (r *Report) Ending() string {
	return fmt.Sprintf("%.1f s", r.Seconds) + map[Stop]string{
		StopStable:      ", until the rate was stable",
		StopObjects:     ", until the work ran out",
		StopErrors:      ", until errors ended it",
		StopInterrupted: ", until it was interrupted",
	}[r.Stop]
}

// Rows gives the figures of each op and, if there are several, of all.
func (r *Report) Rows() []OpReport {
	if len(r.ByOp) == 1 {
		return r.ByOp
	}
	return append(r.ByOp[:len(r.ByOp):len(r.ByOp)], OpReport{Op: "all", Figures: r.Figures})
}

// Err says what went wrong in a run that was measured to its end.
func (r *Report) Err() error {
	var faults []string
	culprit, health := `the cluster is at fault, and "shoal scrub" checks its copies`, `, and "shoal status" the cluster's health`
	if r.Endpoint != "" {
		culprit, health = "the store is at fault", ""
	}
	if r.Mismatches > 0 {
		faults = append(faults, fmt.Sprintf(`%d of the ops found data other than what was written; unless another program changed `+
			`it, %s`, r.Mismatches, culprit))
	}
	if n := r.Errors - r.Mismatches; n > 0 {
		faults = append(faults, fmt.Sprintf(`%d of the ops failed; the report has the first messages%s`, n, health))
	}
	for _, g := range r.Generators {
		if g.Lost != "" {
			faults = append(faults, fmt.Sprintf("generator %s is missing from the figures: %s", g.Name, g.Lost))
		}
	}
	if faults == nil {
		return nil
	}
	return errors.New(strings.Join(faults, "\n"))
}

// FigureHeads name the columns of Cells.
var FigureHeads = []string{"ops", "ops/s", "bytes/s", "errors", "p50 ms", "p95 ms", "p99 ms", "max ms"}

// Cells gives the figures as a row of a table.
func (f Figures) Cells() []string {
	l := f.Latency
	return []string{
		fmt.Sprint(f.Ops), Decimal(f.OpsPerSecond), byteRate(f.BytesPerSecond), fmt.Sprint(f.Errors),
		Decimal(l.P50), Decimal(l.P95), Decimal(l.P99), Decimal(l.Max),
	}
}

// Decimal gives a figure with three digits or more, and no exponent.
func Decimal(x float64) string {
	places := 0
	for limit := 100.0; x != 0 && x < limit && places < 3; limit /= 10 {
		places++
	}
	return fmt.Sprintf("%.*f", places, x)
}

func byteRate(x float64) string {
	if x == 0 {
		return "-"
	}
	return units.Format(int64(x))
}
