package bench

import (
	_ "embed" // For the page.
	"html/template"
	"io"
	"slices"
	"sync"
)

//go:embed report.html
var pageText string

// Parsed on demand, since every shoal command links this package.
var pageTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(pageText)) })

type pageRun struct {
	Role string // "before" or "after" in a comparison.
	*Report
}

type page struct {
	Runs                     []pageRun
	Comparison               *Comparison
	Plots                    []*plot
	FigureHeads, ChangeHeads []string
}

// WriteHTML writes a page that needs nothing else: no script, font or network.
func (r *Report) WriteHTML(w io.Writer) error { return page{Runs: []pageRun{{"", r}}}.write(w) }

// WriteHTML writes a page with both of the compared runs in each plot.
func (c *Comparison) WriteHTML(w io.Writer, before, after *Report) error {
	return page{Runs: []pageRun{{"before", before}, {"after", after}}, Comparison: c}.write(w)
}

const longestTitle = "Longest op, ms"

func (p page) write(w io.Writer) error {
	p.FigureHeads, p.ChangeHeads = FigureHeads, ChangeHeads
	p.overTime("Ops a second", false, func(at Point, seconds float64) float64 { return float64(at.Ops) / seconds })
	p.overTime("MiB a second", false, func(at Point, seconds float64) float64 { return float64(at.Bytes) / (1 << 20) / seconds })
	p.overTime("Mean latency, ms", true, func(at Point, _ float64) float64 { return at.Mean })
	p.overTime(longestTitle, true, func(at Point, _ float64) float64 { return at.Max })
	p.add(&plot{Title: "Latency, ms", XLabel: "percentile", logarithmic: true, categories: []string{"50", "90", "95", "99", "99.9", "max"}},
		func(_ *Report, o OpReport) (values []xy) {
			l := o.Latency
			for i, y := range []float64{l.P50, l.P90, l.P95, l.P99, l.P999, l.Max} {
				values = append(values, xy{float64(i), y})
			}
			return values
		})
	p.overTime("Errors a second", false, func(at Point, seconds float64) float64 { return float64(at.Errors) / seconds })
	return pageTemplate().Execute(w, p)
}

func (p *page) overTime(title string, logarithmic bool, value func(at Point, seconds float64) float64) {
	p.add(&plot{Title: title, XLabel: "seconds", logarithmic: logarithmic}, func(r *Report, o OpReport) (values []xy) {
		for i, at := range o.Timeline {
			from := float64(i) * r.Interval
			span := min(r.Interval, r.Seconds-from)
			if i == 0 || span >= r.Interval/2 {
				values = append(values, xy{from + span/2, value(at, span)})
			} else if title == longestTitle {
				// The ops in flight at the end land in a sliver of an interval. Its rate and
				// mean say nothing, but it may have the longest op.
				values = append(values, xy{from, value(at, span)})
			}
		}
		return values
	})
}

// add draws a line for each op that has something to show, and leaves out a plot with none.
func (p *page) add(pl *plot, valuesOf func(*Report, OpReport) []xy) {
	for _, run := range p.Runs {
		for _, o := range run.ByOp {
			values := valuesOf(run.Report, o)
			if pl.logarithmic {
				values = slices.DeleteFunc(values, func(v xy) bool { return v.y <= 0 })
			}
			if slices.ContainsFunc(values, func(v xy) bool { return v.y > 0 }) {
				colour := opColours[slices.Index(opNames[:], o.Op)]
				pl.Series = append(pl.Series, series{Name: o.Op + " " + run.Role, Colour: colour, Dashed: run.Role == "before", values: values})
			}
		}
	}
	if pl.Series != nil {
		pl.layOut()
		p.Plots = append(p.Plots, pl)
	}
}
