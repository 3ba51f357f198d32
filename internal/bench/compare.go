package bench

import (
	"fmt"
	"slices"
)

// Comparison sets two runs side by side.
type Comparison struct {
	Notes   []string `json:"notes"` // What makes the runs unlike, or either doubtful.
	Changes []Change `json:"changes"`
}

// Change is one figure of one op in both runs.
type Change struct {
	Op      string   `json:"op"`
	Figure  string   `json:"figure"`
	Before  float64  `json:"before"`
	After   float64  `json:"after"`
	Percent *float64 `json:"percent"` // Nil if Before is zero.

	column int // In Figures.Cells.
	cells  [2]string
}

// Compare pairs the ops that both runs have.
func Compare(before, after *Report) (*Comparison, error) {
	c := &Comparison{Notes: []string{}}
	if before.Work() != after.Work() {
		c.Notes = append(c.Notes, "the loads differ")
	}
	for i, r := range []*Report{before, after} {
		which, other := [...]string{"first", "second"}[i], []*Report{after, before}[i]
		if r.Err() != nil || r.Stop == StopInterrupted {
			c.Notes = append(c.Notes, fmt.Sprintf("the %s run had errors, lost a generator or was interrupted", which))
		}
		for _, o := range r.ByOp {
			if _, ok := other.op(o.Op); !ok {
				c.Notes = append(c.Notes, fmt.Sprintf("only the %s run has %s", which, o.Op))
			}
		}
	}
	for _, a := range before.ByOp {
		if b, ok := after.op(a.Op); ok {
			c.add(a.Op, a.Figures, b)
		}
	}
	if c.Changes == nil {
		return nil, fmt.Errorf("the runs have no op in common: one is a %s load and the other a %s load", before.Load, after.Load)
	}
	if len(before.ByOp) > 1 && len(after.ByOp) > 1 {
		c.add("all", before.Figures, after.Figures)
	}
	return c, nil
}

func (r *Report) op(name string) (Figures, bool) {
	if i := slices.IndexFunc(r.ByOp, func(o OpReport) bool { return o.Op == name }); i >= 0 {
		return r.ByOp[i].Figures, true
	}
	return Figures{}, false
}

func (c *Comparison) add(op string, before, after Figures) {
	// In the order of Cells, less the count of ops, which depends on the duration.
	values := func(f Figures) []float64 {
		l := f.Latency
		return []float64{f.OpsPerSecond, f.BytesPerSecond, float64(f.Errors), l.P50, l.P95, l.P99, l.Max}
	}
	for i, figure := range []string{"ops_per_second", "bytes_per_second", "errors", "p50_ms", "p95_ms", "p99_ms", "max_ms"} {
		change := Change{op, figure, values(before)[i], values(after)[i], nil, i + 1, [2]string{before.Cells()[i+1], after.Cells()[i+1]}}
		if change.Before != 0 {
			change.Percent = new((change.After/change.Before - 1) * 100)
		}
		if change.Before != 0 || change.After != 0 {
			c.Changes = append(c.Changes, change)
		}
	}
}

// ChangeHeads name the columns of Cells.
var ChangeHeads = []string{"op", "figure", "before", "after", "change"}

// Cells gives the change as a row of a table.
func (c Change) Cells() []string {
	percent := "-"
	if c.Percent != nil {
		percent = fmt.Sprintf("%+.1f%%", *c.Percent)
	}
	return []string{c.Op, FigureHeads[c.column], c.cells[0], c.cells[1], percent}
}
