//go:build linux

package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

type fileCell struct{ system, media, row string }

// fileTable is the figures of all runs of the file tools.
type fileTable struct {
	tools          []fileTool
	systems, media []string
	figures        map[fileCell][]pace
}

// medianPace is a bound if any run's is, since a slower run can only lower a median.
func medianPace(runs []pace) (median pace) {
	var rates sample
	for _, p := range runs {
		rates, median.bound = append(rates, p.rate), median.bound || p.bound
	}
	median.rate = rates.median()
	return median
}

// runs gives a system's paces in a row, with the setting whose median is best.
func (t *fileTable) runs(system string, r fileRow) (media string, best []pace) {
	for _, m := range append([]string{""}, t.media...) {
		if runs := t.figures[fileCell{system, m, r.label}]; len(runs) > 0 && (best == nil || medianPace(runs).rate > medianPace(best).rate) {
			media, best = m, runs
		}
	}
	return media, best
}

func (r fileRow) show(p pace) string {
	text, side := whole(p.rate), "under "
	switch {
	case math.IsInf(p.rate, 1):
		return "not measured"
	case r.amount > 0:
		text, side = fmt.Sprintf("%.2f", r.amount/p.rate), "over "
	case p.rate < 100:
		text = fmt.Sprintf("%.1f", p.rate)
	}
	if p.bound {
		return side + text
	}
	return text
}

func (t *fileTable) cell(system string, r fileRow) string {
	media, runs := t.runs(system, r)
	if runs == nil {
		return "**failed**"
	}
	var notes []string
	if media != "" {
		notes = append(notes, media)
	}
	byRate := func(a, b pace) int { return cmp.Compare(a.rate, b.rate) }
	if low, high := r.show(slices.MinFunc(runs, byRate)), r.show(slices.MaxFunc(runs, byRate)); low != high {
		if r.amount > 0 {
			low, high = high, low
		}
		notes = append(notes, low+" to "+high)
	}
	if notes == nil {
		return r.show(medianPace(runs))
	}
	return fmt.Sprintf("%s (%s)", r.show(medianPace(runs)), strings.Join(notes, "; "))
}

// judge leaves a row undecided if a figure is missing, or a bound is on the wrong side to tell.
func (t *fileTable) judge(r fileRow) (target, result string) {
	if len(r.rivals) == 0 {
		return "", ""
	}
	of := func(system string) pace {
		if _, runs := t.runs(system, r); runs != nil {
			return medianPace(runs)
		}
		return notReached
	}
	var bars []pace
	for _, rival := range r.rivals {
		bars = append(bars, of(rival))
	}
	target = "ahead of " + strings.Join(r.rivals, " and ")
	if r.within > 0 {
		target = fmt.Sprintf("under %v s, and %s", r.within.Seconds(), target)
		bars = append(bars, paceOf(r.amount, r.within, true))
	}
	shoal := of(shoalName)
	switch {
	case slices.ContainsFunc(bars, func(bar pace) bool { return !bar.bound && shoal.rate <= bar.rate }):
		return target, verdict(false)
	case shoal.bound || slices.ContainsFunc(bars, func(bar pace) bool { return shoal.rate <= bar.rate }):
		return target, "undecided"
	}
	return target, verdict(true)
}

func (t *fileTable) markdown() string {
	var lines [][]string
	for _, tool := range t.tools {
		for _, r := range tool.rows {
			line := []string{r.label}
			for _, system := range t.systems {
				line = append(line, t.cell(system, r))
			}
			target, result := t.judge(r)
			lines = append(lines, append(line, target, result))
		}
	}
	return markdown(slices.Concat([]string{"Work"}, t.systems, []string{"Target", "Verdict"}), lines)
}
