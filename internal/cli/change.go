package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// maxChangedOSDs bounds the rows of a preview for people. JSON has them all.
const maxChangedOSDs = 40

// changeFlags gives --dry-run and --json to a command that may move data.
func (a *app) changeFlags(cmd *cobra.Command) *cobra.Command {
	return a.jsonFlag(changeJSON, a.dryRunFlag(cmd))
}

// previewFlags is changeFlags for a command that reports something else once it is done.
func (a *app) previewFlags(done printer, cmd *cobra.Command) *cobra.Command {
	return a.jsonFlag(either{done, "--dry-run", changeJSON}, a.dryRunFlag(cmd))
}

func (a *app) dryRunFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.dryRun, "dry-run", false, "only show what would move, and the fill afterwards")
	return cmd
}

// changeOptions passes --dry-run on.
func (a *app) changeOptions() []librados.ChangeOption {
	if a.dryRun {
		return []librados.ChangeOption{librados.DryRun()}
	}
	return nil
}

var changeJSON jsonDoc[*rados.Change]

// printChange shows a dry run as the result. Of a real change it notes what was
// done, as the format says, and how much moves.
func (a *app) printChange(change *rados.Change, format string, args ...any) error {
	if !change.DryRun {
		notef(format, args...)
		if change.Copies > 0 {
			notef(`%s to move; "shoal wait" returns once that is done`, describeMoves(change))
		}
	}
	for _, note := range change.Notes {
		notef("%s", note)
	}
	switch {
	case a.json:
		return changeJSON.print(change)
	case change.DryRun:
		return printPreview(os.Stdout, change)
	}
	return nil
}

func describeMoves(change *rados.Change) string {
	copies := fmt.Sprintf("%d copies", change.Copies)
	switch {
	case change.Shards > 0 && change.Shards == change.Copies:
		copies = count(change.Shards, "shard")
	case change.Shards > 0:
		copies += " and shards"
	case change.Copies == 1:
		copies = "1 copy"
	}
	return fmt.Sprintf("%s (%s, %s)", count(change.PGs, "PG"), copies, units.Format(change.Bytes))
}

func printPreview(w io.Writer, change *rados.Change) error {
	t := newTable(w)
	if change.Copies == 0 {
		fmt.Fprintln(t, "No data would move.")
	} else {
		fmt.Fprintln(t, describeMoves(change), "would move.")
	}
	changed := slices.DeleteFunc(slices.Clone(change.OSDs), func(o rados.OSDChange) bool {
		return o.PGsBefore == o.PGsAfter && (change.Copies == 0 || o.UsedBefore == o.UsedAfter)
	})
	more := len(changed) - maxChangedOSDs
	if more > 0 {
		slices.SortStableFunc(changed, func(a, b rados.OSDChange) int {
			return cmp.Compare(fraction(b.UsedAfter, b.Capacity), fraction(a.UsedAfter, a.Capacity))
		})
		changed = changed[:maxChangedOSDs]
	}
	if len(changed) > 0 {
		fmt.Fprintln(t, "OSD\tPGS\tUSED\tFILL")
	}
	for _, o := range changed {
		fmt.Fprintf(t, "osd.%d\t%d -> %d\t%s -> %s\t%s -> %s\n", o.ID, o.PGsBefore, o.PGsAfter,
			units.Format(o.UsedBefore), units.Format(o.UsedAfter), fillOf(o.UsedBefore, o.Capacity), fillOf(o.UsedAfter, o.Capacity))
	}
	if more > 0 {
		fmt.Fprintf(t, "and %d more that end up less full; --json lists all\n", more)
	}
	fmt.Fprintln(t, "This was a dry run: nothing has changed.")
	return t.Flush()
}

func fraction(used, capacity int64) float64 { return float64(used) / float64(max(capacity, 1)) }

func fillOf(used, capacity int64) string {
	if capacity == 0 {
		return "?"
	}
	return fmt.Sprintf("%.1f%%", 100*fraction(used, capacity))
}
