//go:build linux

package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// sample is the figures of several runs. Its methods need at least one.
type sample []float64

func (s sample) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s sample) spread() string {
	low, high := whole(slices.Min(s)), whole(slices.Max(s))
	if low == high {
		return low
	}
	return low + " to " + high
}

// whole writes a figure with commas between its thousands.
func whole(x float64) string {
	text := strconv.FormatFloat(x, 'f', 0, 64)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// hundredths rounds down, so that a ratio which is short never reads as its
// target. The small addend undoes the error of a binary fraction.
func hundredths(ratio float64) float64 { return math.Floor(ratio*100 + 1e-9) }

func reaches(ratio, target float64) bool { return hundredths(ratio) >= hundredths(target) }

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**short**"
}

// bestCeph is the media setting with the higher median in a row, and its runs.
func (t *table) bestCeph(row string) (media string, runs sample) {
	for _, m := range t.media {
		if s := t.figures[cell{m, row}]; len(s) > 0 && (runs == nil || s.median() > runs.median()) {
			media, runs = m, s
		}
	}
	return media, runs
}

// markdown is empty if Shoal has no figure yet.
func (t *table) markdown() string {
	var lines [][]string
	for _, r := range t.rows {
		shoal := t.figures[cell{shoalName, r.name}]
		if len(shoal) == 0 {
			continue
		}
		media, ceph := t.bestCeph(r.name)
		if ceph == nil {
			lines = append(lines, []string{r.String(), whole(shoal.median()), shoal.spread()})
			continue
		}
		ratio := shoal.median() / ceph.median()
		lines = append(lines, []string{
			r.String(), fmt.Sprintf("%s (%s)", whole(ceph.median()), media), whole(shoal.median()),
			fmt.Sprintf("%.2f", hundredths(ratio)/100), fmt.Sprint(r.target), verdict(reaches(ratio, r.target)),
			ceph.spread(), shoal.spread(),
		})
	}
	if len(lines) == 0 {
		return ""
	}
	if len(t.memory[shoalName]) > 0 {
		lines = append(lines, t.memoryLine())
	}
	if len(t.media) == 0 {
		return markdown([]string{"Work", "Shoal", "Shoal's runs"}, lines)
	}
	return markdown([]string{"Work", "Ceph", "Shoal", "Ratio", "Target", "Verdict", "Ceph's runs", "Shoal's runs"}, lines)
}

// memoryLine has the highest peak and not a median, since a budget holds for
// every OSD in every run. Ceph's better setting is here the one that took less.
func (t *table) memoryLine() []string {
	const label = "Peak resident memory of an OSD, MiB"
	shoal := t.memory[shoalName]
	peak := slices.Max(shoal)
	if len(t.media) == 0 {
		return []string{label, whole(peak), shoal.spread()}
	}
	media := slices.MinFunc(t.media, func(a, b string) int {
		return cmp.Compare(slices.Max(t.memory[a]), slices.Max(t.memory[b]))
	})
	ceph := t.memory[media]
	return []string{
		label, fmt.Sprintf("%s (%s)", whole(slices.Max(ceph)), media), whole(peak),
		"", fmt.Sprint(defaultBudget/mib, " MiB"), verdict(peak <= defaultBudget/mib), ceph.spread(), shoal.spread(),
	}
}

// peaksMarkdown has each OSD's highest peak in any run, for every system.
func (t *table) peaksMarkdown() string {
	osds := t.shape.layout.osds()
	header := []string{"Peak resident memory, MiB"}
	for id := range osds {
		header = append(header, osdName(id))
	}
	var lines [][]string
	for _, system := range append(slices.Clone(t.media), shoalName) {
		if len(t.memory[system]) == 0 {
			continue
		}
		peaks := make(sample, osds)
		for i, peak := range t.memory[system] {
			peaks[i%osds] = max(peaks[i%osds], peak)
		}
		line := []string{system}
		if system != shoalName {
			line[0] = "Ceph (" + system + ")"
		}
		for _, peak := range peaks {
			line = append(line, whole(peak))
		}
		lines = append(lines, line)
	}
	if len(lines) == 0 {
		return ""
	}
	return markdown(header, lines)
}

// markdown pads the columns, so that the table reads on a terminal too.
func markdown(header []string, lines [][]string) string {
	widths := make([]int, len(header))
	all := append([][]string{header}, lines...)
	for _, line := range all {
		for i, text := range line {
			widths[i] = max(widths[i], len(text))
		}
	}
	var s strings.Builder
	for n, line := range all {
		for i, text := range line {
			fmt.Fprintf(&s, "| %-*s ", widths[i], text)
		}
		s.WriteString("|\n")
		if n == 0 {
			for _, width := range widths {
				s.WriteString("|" + strings.Repeat("-", width+2))
			}
			s.WriteString("|\n")
		}
	}
	return s.String()
}
