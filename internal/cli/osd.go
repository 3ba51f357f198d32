package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/lab"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/osd"
	"github.com/shoal-storage/shoal/rados"
)

func (a *app) osd() *cobra.Command {
	return about(group("osd", "Add, show, weigh, drain, replace, remove, check or run storage daemons",
		a.osdAdd(), a.osdTree(), a.osdDF(), a.osdWeight(), a.osdClass(), a.osdMove(), a.osdOut(), a.osdIn(),
		a.osdDrain(), a.osdReplace(), a.osdRm(), a.osdWipe(), a.osdOKToStop(), a.osdSafeToDestroy(), a.osdLost(), a.osdFsck(), a.osdRun()),
		`docs/topology.md explains weights and classes, and how disks are retired, replaced and
stopped. docs/deploy.md tells how they are added.`)
}

// onOSD completes a command whose argument is an OSD of the cluster.
func (a *app) onOSD(cmd *cobra.Command, body func(c call, id rados.OSDID) error) *cobra.Command {
	var id rados.OSDID
	cmd.Args = cobra.MatchAll(argsOfUse, func(_ *cobra.Command, args []string) (err error) {
		id, err = parseOSD(args[0])
		return err
	})
	cmd.RunE = a.connected(func(c call) error { return body(c, id) })
	return cmd
}

func (a *app) osdLost() *cobra.Command {
	var yes, dryRun bool
	var out jsonDoc[*rados.Loss]
	cmd := a.jsonFlag(out, a.onOSD(&cobra.Command{
		Use:   "lost OSD",
		Short: "Give up the copies on an OSD that will not come back",
		Long: `Give up the copies on an OSD that is down for good, so that the PGs that wait for
it can serve again. This is the only command that can lose acknowledged writes. It
first says which PGs would lose what, and asks.

If no PG is down, nothing waits for the OSD, and "shoal osd out" is enough.

docs/failures.md#lost-osds tells what may be lost.`,
		Example: "  shoal osd lost 1 --dry-run",
	}, func(c call, id rados.OSDID) error {
		loss, err := c.client.PreviewLost(c.ctx, id)
		switch {
		case err != nil:
			return err
		case dryRun && a.json:
			return out.print(loss)
		case dryRun:
			_, err := os.Stdout.WriteString(escape(describeLoss(loss)))
			return err
		}
		fmt.Fprint(os.Stderr, escape(describeLoss(loss)))
		if err := c.confirm(yes, fmt.Sprintf("the copies on osd.%d from the cluster", id)); err != nil {
			return err
		}
		// The monitors refuse if the loss has grown since it was shown.
		if err := c.client.MarkLost(c.ctx, loss); err != nil {
			return err
		}
		notef(`osd.%d is lost; "shoal status" shows the recovery`, id)
		if a.json {
			return out.print(loss)
		}
		return nil
	}))
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only say what would be lost")
	return yesFlag(cmd, &yes)
}

func describeLoss(loss *rados.Loss) string {
	var b strings.Builder
	if len(loss.Unsure)+len(loss.Writes)+len(loss.Objects) == 0 {
		fmt.Fprintf(&b, "Giving up osd.%d loses no data.\n", loss.OSD)
	} else {
		fmt.Fprintf(&b, "Giving up osd.%d can lose data. If it can be started at all, do that instead: its copies are never used again.\n", loss.OSD)
	}
	describeEither(&b, loss.Objects, "every object is lost, since no other OSD has a current, intact copy",
		"every object is lost, since too few shards remain to rebuild any, and those are deleted")
	describeLossPGs(&b, loss.Writes, "the latest acknowledged writes may be lost, since the other copies may lack them")
	if doomed := slices.Concat(loss.Objects, loss.Writes); len(doomed) > 0 {
		b.WriteString("Any older copies of those PGs, on OSDs that are no longer members, are not used and will be deleted")
		if stale := osdsOf(doomed, func(pg rados.LossPG) []rados.OSDID { return pg.Stale }); len(stale) > 0 {
			fmt.Fprintf(&b, "; there may be some on %s", strings.Join(stale, ", "))
		}
		b.WriteString(".\n")
	}
	awaited := osdsOf(loss.Unsure, func(pg rados.LossPG) []rados.OSDID { return pg.Awaited })
	who := strings.Join(awaited, ", ") + " returns with its data"
	if len(awaited) > 1 {
		who = "enough of " + strings.Join(awaited, ", ") + " return with their data"
	}
	describeEither(&b, loss.Unsure, "the data is safe only if "+who+"; otherwise this gives up what may be the last copy",
		"the data is safe only if "+who+"; otherwise too few shards remain, and every object is lost")
	describeEither(&b, loss.Safe, "nothing is lost, since other copies have every acknowledged write",
		"nothing is lost, since the other shards are enough to rebuild this one")
	return b.String()
}

// describeEither gives the PGs of replicated pools one fate, and those of erasure-coded pools another.
func describeEither(b *strings.Builder, pgs []rados.LossPG, replicated, coded string) {
	describeLossPGs(b, slices.DeleteFunc(slices.Clone(pgs), func(pg rados.LossPG) bool { return pg.EC != "" }), replicated)
	describeLossPGs(b, slices.DeleteFunc(slices.Clone(pgs), func(pg rados.LossPG) bool { return pg.EC == "" }), coded)
}

// osdsOf names, in order and once each, the OSDs that pick finds in some PGs.
func osdsOf(pgs []rados.LossPG, pick func(rados.LossPG) []rados.OSDID) (names []string) {
	var ids []rados.OSDID
	for _, pg := range pgs {
		ids = append(ids, pick(pg)...)
	}
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		names = append(names, fmt.Sprintf("osd.%d", id))
	}
	return names
}

// describeLossPGs gives a line for each pool. The PGs of a pool are adjacent.
func describeLossPGs(b *strings.Builder, pgs []rados.LossPG, fate string) {
	const named = 8
	if len(pgs) > 0 {
		fmt.Fprintf(b, "In %s %s:\n", count(len(pgs), "PG"), fate)
	}
	for len(pgs) > 0 {
		var (
			pool, code     = pgs[0].Pool, pgs[0].EC
			fewest         = pgs[0].ShardsLeft
			ids            []string
			objects, bytes int64
			uncounted      int
		)
		for ; len(pgs) > 0 && pgs[0].Pool == pool; pgs = pgs[1:] {
			ids, objects, bytes = append(ids, pgs[0].ID), objects+pgs[0].Objects, bytes+pgs[0].Bytes
			fewest = min(fewest, pgs[0].ShardsLeft)
			if !pgs[0].Counted {
				uncounted++
			}
		}
		list := strings.Join(ids[:min(len(ids), named)], " ")
		if len(ids) > named {
			list += fmt.Sprintf(" and %d more", len(ids)-named)
		}
		held := fmt.Sprintf("last counted: %s, %s", count(objects, "object"), units.Format(bytes))
		if uncounted == len(ids) {
			held = "content unknown"
		} else if uncounted > 0 {
			held += fmt.Sprintf(", and %s of unknown content", count(uncounted, "PG"))
		}
		if code != "" {
			held += fmt.Sprintf("; as few as %s of %s left", count(fewest, "shard"), display(code))
		}
		fmt.Fprintf(b, "  pool %s: %s (%s)\n", display(pool), list, held)
	}
}

func (a *app) osdFsck() *cobra.Command {
	return a.jsonFlag(checkJSON, &cobra.Command{
		Use:   "fsck DIR",
		Short: "Check a stopped OSD's journal, index and data",
		Long: `Check the stopped OSD that DIR/osd.conf describes: its journal, its index, and the
checksum of every block. It needs no cluster, and repairs nothing. The exit status
is 1 if there are problems.

It ignores --timeout. In JSON, "needs_rebuild" says that starting the OSD would empty its
store.`,
		Example: "  shoal osd fsck ~/lab/osd.1",
		RunE: func(cmd *cobra.Command, args []string) error {
			settings, err := conf.LoadOSD(args[0])
			if err != nil {
				return err
			}
			// The claim names a daemon that still runs, and has "lab start" wait its turn.
			if _, err := lab.ClaimDir(args[0]); err != nil {
				return err
			}
			var report *osd.CheckReport
			err = besideHost(cmd.Context(), args[0], func() (err error) {
				report, err = osd.Check(cmd.Context(), osd.Config{Dir: args[0]})
				return err
			})
			if err != nil {
				return err
			}
			var verdict error
			if n := len(report.Problems); n > 0 {
				next := `Start it and run "shoal scrub" on each pool: that restores what is damaged from the other OSDs, and names the objects for which it cannot`
				if report.NeedsRebuild {
					next = "Its journal or index is damaged. If you start it, it empties its whole store and is filled again from the other OSDs, " +
						`once the monitors find that those have all its data. If they do not, it keeps the store, and "shoal status" says why`
				}
				verdict = fmt.Errorf("osd.%d has %s\n%s", settings.ID, count(n, "problem"), next)
			}
			return cmp.Or(a.printCheck(settings.ID, report), verdict)
		},
	})
}

type jsonCheck struct {
	OSD      rados.OSDID `json:"osd"`
	PGs      int64       `json:"pgs"`
	Objects  int64       `json:"objects"`
	Clones   int64       `json:"clones"`
	Bytes    int64       `json:"bytes"`
	Problems []string    `json:"problems"`
	Rebuild  bool        `json:"needs_rebuild"`
}

var checkJSON jsonDoc[jsonCheck]

func (a *app) printCheck(id rados.OSDID, r *osd.CheckReport) error {
	if a.json {
		return checkJSON.print(jsonCheck{id, r.PGs, r.Objects, r.Clones, r.Bytes, r.Problems, r.NeedsRebuild})
	}
	var b strings.Builder
	for _, problem := range r.Problems {
		fmt.Fprintln(&b, display(problem))
	}
	fmt.Fprintln(&b, describeCheck(id, r))
	_, err := os.Stdout.WriteString(b.String())
	return err
}

func describeCheck(id rados.OSDID, r *osd.CheckReport) string {
	var clones string
	if r.Clones > 0 {
		clones = fmt.Sprintf(", and %s that snapshots keep", count(r.Clones, "clone"))
	}
	return fmt.Sprintf("osd.%d: checked %s, %s, %s%s: %s",
		id, count(r.PGs, "PG"), count(r.Objects, "object"), units.Format(r.Bytes), clones, count(len(r.Problems), "problem"))
}
