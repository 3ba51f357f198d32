package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/shoal-storage/shoal/internal/trial"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

type jsonTrial struct {
	Rule     string          `json:"rule"`
	Size     int             `json:"size"`
	PGs      int             `json:"pgs"`
	Balanced bool            `json:"balanced"`
	Replaced int             `json:"replaced"`
	Moved    *jsonTrialMoves `json:"moved,omitempty"`
	OSDs     []jsonTrialOSD  `json:"osds"`
	Mappings [][]rados.OSDID `json:"mappings"` // It must come last.
}

type jsonTrialMoves struct {
	PGs    int `json:"pgs"`
	Copies int `json:"copies"`
	Least  int `json:"least"`
}

type jsonTrialOSD struct {
	ID        placement.OSD `json:"id"`
	Class     string        `json:"class"`
	Weight    int64         `json:"weight"` // In bytes, as in "osd tree".
	PGs       int           `json:"pgs"`
	Share     float64       `json:"share"`
	Primaries int           `json:"primaries"`
	In        *int          `json:"in,omitempty"`
	Out       *int          `json:"out,omitempty"`
}

// writeTrialJSON puts each mapping on one line, so that two runs can be compared with diff.
func writeTrialJSON(w io.Writer, pool trial.Pool, r *trial.Result) error {
	report := jsonTrial{
		Rule: pool.Rule, Size: pool.Size, PGs: len(r.Mappings), Balanced: pool.Balance,
		Replaced: r.Replaced, Moved: (*jsonTrialMoves)(r.Moves),
	}
	for _, o := range r.OSDs {
		entry := jsonTrialOSD{ID: o.ID, Class: o.Class, Weight: int64(o.Weight) * weightUnit, PGs: o.PGs, Share: o.Share, Primaries: o.Primaries}
		if r.Moves != nil {
			entry.In, entry.Out = &o.In, &o.Out
		}
		report.OSDs = append(report.OSDs, entry)
	}
	head, err := marshal(report, "  ")
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "%s", bytes.TrimSuffix(head, []byte("]\n}")))
	separator := ""
	for _, osds := range r.Mappings {
		fmt.Fprintf(out, "%s\n    [%s]", separator, osdNumbers(osds...))
		separator = ","
	}
	fmt.Fprint(out, "\n  ]\n}\n")
	return out.Flush()
}

const (
	histogramWidth = 30
	maxTrialRows   = 200 // Beyond so many OSDs, the histogram counts them in bands.
	trialBands     = 12
)

// ofShare is how full an OSD gets, in percent of what its weight would give it.
func ofShare(o trial.Load) float64 { return 100 * float64(o.PGs) / o.Share }

func histogramBar(n, most int) string {
	return strings.Repeat("#", (n*histogramWidth+most-1)/max(most, 1))
}

func printTrial(w io.Writer, pool trial.Pool, r *trial.Result) error {
	used := slices.DeleteFunc(slices.Clone(r.OSDs), func(o trial.Load) bool { return o.Share == 0 })
	byFill := func(a, b trial.Load) int { return cmp.Compare(ofShare(a), ofShare(b)) }
	emptiest, fullest := slices.MinFunc(used, byFill), slices.MaxFunc(used, byFill)

	t := newTable(w)
	if len(r.OSDs) <= maxTrialRows {
		printTrialOSDs(t, r)
	} else {
		printTrialBands(t, used, ofShare(emptiest), ofShare(fullest))
	}
	fmt.Fprintf(t, "\nrule\t%s: %s of size %d on %s, all complete\n", pool.Rule, count(len(r.Mappings), "PG"), pool.Size, count(len(used), "OSD"))
	describe := func(o trial.Load) string {
		return fmt.Sprintf("osd.%d has %s, %.0f%% of its share by weight", o.ID, count(o.PGs, "PG"), ofShare(o))
	}
	fmt.Fprintf(t, "fullest\t%s\nemptiest\t%s\n", describe(fullest), describe(emptiest))
	usable, first := usableSpace(used)
	fmt.Fprintf(t, "usable\t%.0f%% of these OSDs' space; then osd.%d is full\n", 100*usable, first)
	total := len(r.Mappings) * pool.Size
	if pool.Balance {
		fmt.Fprintf(t, "balancer\toverrides the draw for %d of %d copies\n", r.Replaced, total)
	} else {
		fmt.Fprintln(t, "balancer\tnot run; --balance shows what a cluster would do")
	}
	if m := r.Moves; m != nil {
		fmt.Fprintf(t, "would move\t%d of %d copies (%.1f%%), in %s\n", m.Copies, total, 100*float64(m.Copies)/float64(total), count(m.PGs, "PG"))
		fmt.Fprintf(t, "least possible\t%d, to end with as many PGs on each OSD\n", m.Least)
	}
	return t.Flush()
}

// usableSpace returns the part of the OSDs' space that is in use when the first
// of them is full, if their weights are their sizes.
func usableSpace(osds []trial.Load) (part float64, first placement.OSD) {
	var copies, space, densest float64
	for _, o := range osds {
		copies, space = copies+float64(o.PGs), space+float64(o.Weight)
		if density := float64(o.PGs) / float64(o.Weight); density > densest {
			densest, first = density, o.ID
		}
	}
	return copies / densest / space, first
}

func printTrialOSDs(t io.Writer, r *trial.Result) {
	most := slices.MaxFunc(r.OSDs, func(a, b trial.Load) int { return a.PGs - b.PGs }).PGs
	moves := ""
	if r.Moves != nil {
		moves = "IN\tOUT\t"
	}
	fmt.Fprintf(t, "OSD\tCLASS\tWEIGHT\tPRIMARY\t%sSHARE\tPGS\tOF SHARE\tHISTOGRAM\n", moves)
	for _, o := range r.OSDs {
		if r.Moves != nil {
			moves = fmt.Sprintf("%d\t%d\t", o.In, o.Out)
		}
		fill := "-"
		if o.Share > 0 {
			fill = fmt.Sprintf("%.0f%%", ofShare(o))
		}
		fmt.Fprintf(t, "osd.%d\t%s\t%s\t%d\t%s%.1f\t%d\t%s\t|%s\n",
			o.ID, cmp.Or(o.Class, "-"), units.Format(int64(o.Weight)*weightUnit), o.Primaries, moves, o.Share, o.PGs, fill, histogramBar(o.PGs, most))
	}
}

func printTrialBands(t io.Writer, osds []trial.Load, least, most float64) {
	first := int(least)
	width := (int(most)-first)/trialBands + 1
	bands := make([]int, (int(most)-first)/width+1)
	for _, o := range osds {
		bands[(int(ofShare(o))-first)/width]++
	}
	fmt.Fprintln(t, "OF SHARE\tOSDS\tHISTOGRAM")
	for i, n := range bands {
		fmt.Fprintf(t, "%d%% to %d%%\t%d\t|%s\n", first+i*width, first+(i+1)*width, n, histogramBar(n, slices.Max(bands)))
	}
}
