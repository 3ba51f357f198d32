package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

func parseOSD(text string) (rados.OSDID, error) {
	id, ok := hierarchy.ParseOSD(text)
	if !ok {
		return id, fmt.Errorf("%q is not an OSD; write it like osd.1 or 1", text)
	}
	return id, nil
}

// onOSDs completes a command whose arguments are OSDs, or buckets that stand for theirs.
func (a *app) onOSDs(cmd *cobra.Command, body func(c call, ids []rados.OSDID) error) *cobra.Command {
	cmd.Args = cobra.MatchAll(argsOfUse, func(_ *cobra.Command, args []string) error {
		for _, arg := range args {
			if _, err := parseOSD(arg); err != nil && (strings.HasPrefix(arg, "osd.") || strings.HasPrefix(arg, "mon.")) {
				return err
			}
		}
		return nil
	})
	cmd.RunE = a.withMap(func(c call, m *clustermap.Map) error {
		ids, err := hierarchy.Of(m.Topology).OSDs(c.args...)
		if err != nil {
			return err
		}
		return body(c, ids)
	})
	return cmd
}

// those names some OSDs as the subject of a sentence.
func those(ids []rados.OSDID) string {
	if len(ids) == 1 {
		return monstate.NameOSDs(ids) + " is"
	}
	return monstate.NameOSDs(ids) + " are"
}

func (a *app) osdOut() *cobra.Command {
	return a.changeFlags(a.onOSDs(&cobra.Command{
		Use:   "out OSD|HOST...",
		Short: "Move the data of OSDs to the others",
		Long: `Take OSDs out of placement. One that is running keeps each copy and goes on
serving it until another OSD has a complete one. "shoal wait" returns once all
has moved. It is refused if the others lack the places or the room.

It returns at once, and may be repeated. docs/pools.md#previews explains --dry-run.`,
		Example: "  shoal osd out 1 && shoal wait --timeout 12h",
	}, func(c call, ids []rados.OSDID) error {
		change, err := c.client.MarkOut(c.ctx, ids, a.changeOptions()...)
		if err != nil {
			return err
		}
		return a.printChange(change, "%s out", those(ids))
	}))
}

func (a *app) osdIn() *cobra.Command {
	return a.changeFlags(a.onOSDs(&cobra.Command{
		Use:   "in OSD|HOST...",
		Short: "Give OSDs that are out or drained their share of the data again",
		Long: `Give OSDs that are out or drained their share of the data again. It returns at once, and
may be repeated.`,
	}, func(c call, ids []rados.OSDID) error {
		change, err := c.client.MarkIn(c.ctx, ids, a.changeOptions()...)
		if err != nil {
			return err
		}
		if down := slices.DeleteFunc(slices.Clone(ids), clustermap.Of(c.client).Up); len(down) > 0 {
			change.Notes = append(change.Notes, fmt.Sprintf("warning: %s down, and will get no data until started", those(down)))
		}
		return a.printChange(change, "%s in", those(ids))
	}))
}

func (a *app) osdDrain() *cobra.Command {
	return a.changeFlags(a.onOSDs(&cobra.Command{
		Use:   "drain OSD|HOST...",
		Short: "Move all copies off OSDs, and return once they can be removed",
		Long: `Move all copies off some OSDs, which keep serving meanwhile, and return once they
are safe to destroy. If the command is interrupted the copies go on moving, and
repeating it waits again. "shoal osd in" undoes it.`,
		Example: "  shoal osd drain 1 && shoal osd rm 1",
	}, func(c call, ids []rados.OSDID) error {
		change, err := c.client.Drain(c.ctx, ids, a.changeOptions()...)
		if err != nil {
			return err
		}
		if change.DryRun {
			return a.printChange(change, "")
		}
		for _, note := range change.Notes {
			notef("%s", note)
		}
		if err := awaitDrained(c, ids); err != nil {
			return fmt.Errorf("%s not drained yet: %w", those(ids), err)
		}
		notef(`%s drained, and safe to remove with "shoal osd rm"`, those(ids))
		if a.json {
			return changeJSON.print(change)
		}
		return nil
	}))
}

// awaitDrained counts any copying as progress, since one PG may take hours.
func awaitDrained(c call, ids []rados.OSDID) error {
	var (
		last   rados.Safety
		toldAt time.Time
	)
	every := 30 * time.Second
	if isTerminal(os.Stderr) {
		every = 2 * time.Second
	}
	for patience := time.Duration(0); ; patience = time.Second {
		safety, err := c.client.SafeToDestroy(c.ctx, ids, librados.CheckPatience(patience))
		var status *rados.Status
		if err == nil && safety.Passing {
			status, err = c.client.Status(c.ctx)
		}
		switch {
		case err != nil && c.ctx.Err() != nil && last.Reason != "":
			return fmt.Errorf("%w; the drain goes on, and has %s left; \"shoal osd in\" undoes it", context.Cause(c.ctx), count(last.PGs, "PG"))
		case err != nil:
			return err
		case safety.Safe:
			return nil
		case !safety.Passing:
			return errors.New(safety.Reason)
		}
		if safety.PGs < last.PGs || status.Recovery != nil && status.Recovery.Rate > 0 {
			c.dog.progress()
		}
		if last = *safety; time.Since(toldAt) > every {
			text := fmt.Sprintf("draining: %s (%s) left", count(safety.PGs, "PG"), units.Format(safety.Bytes))
			if safety.PGs == 0 {
				text = "draining: the copies are being made again from the other OSDs"
			}
			if status.Recovery != nil {
				text += "; recovery: " + describeRecovery(status.Recovery)
			}
			notef("%s", text)
			toldAt = time.Now()
		}
	}
}

func (a *app) osdReplace() *cobra.Command {
	var heir rados.OSDID
	cmd := a.changeFlags(a.onOSD(&cobra.Command{
		Use:   "replace OLD NEW",
		Short: "Give a new OSD the place, and so the PGs, of an old one",
		Long: `Give a new OSD the host, weight, class and placement key of an old one, which may
be dead, and mark that out. The new one gets its PGs; a smaller disk gets as much
less of the weight, and so fewer.

An OSD starts to take data when it joins. So that data moves only once, have it join
as the replacement: use "shoal osd add DEVICE --replace OLD", or "shoal lab add DIR --replace OLD".`,
		Example: "  shoal osd replace 1 7 && shoal osd drain 1 && shoal osd rm 1",
	}, func(c call, old rados.OSDID) error {
		change, err := c.client.ReplaceOSD(c.ctx, old, heir, a.changeOptions()...)
		if err != nil {
			return err
		}
		return a.printChange(change, `osd.%d has the place of osd.%d, which "shoal osd rm %[2]d" removes once its copies have moved`, heir, old)
	}))
	cmd.Args = cobra.MatchAll(cmd.Args, func(_ *cobra.Command, args []string) (err error) {
		heir, err = parseOSD(args[1])
		return err
	})
	return cmd
}

func (a *app) osdRm() *cobra.Command {
	var yes bool
	cmd := a.changeFlags(a.onOSDs(&cobra.Command{
		Use:   "rm OSD|HOST...",
		Short: "Remove OSDs that are safe to destroy, for good",
		Long: `Remove OSDs from the cluster for good, if they are safe to destroy. They may be dead.
One that runs stops, and none can join again under its id. Their disks are left as they are.

It asks first.`,
	}, func(c call, ids []rados.OSDID) error {
		change, err := c.client.RemoveOSDs(c.ctx, ids, librados.DryRun())
		if err != nil {
			return err
		}
		left := slices.DeleteFunc(slices.Clone(ids), clustermap.Of(c.client).Removed)
		if !a.dryRun && len(left) > 0 {
			err = c.confirm(yes, monstate.NameOSDs(left)+" from the cluster; no data depends on that")
		}
		if err == nil && !a.dryRun {
			change, err = c.client.RemoveOSDs(c.ctx, ids)
		}
		if err != nil {
			return err
		}
		return a.printChange(change, "%s removed", those(ids))
	}))
	return yesFlag(cmd, &yes)
}

type safetyCheck = func(*librados.Client, context.Context, []rados.OSDID, ...librados.CheckOption) (*rados.Safety, error)

// onSafety completes a command that exits with 1 unless some OSDs are what it says.
func (a *app) onSafety(cmd *cobra.Command, check safetyCheck, what string) *cobra.Command {
	var out jsonDoc[*rados.Safety]
	return a.jsonFlag(out, a.onOSDs(cmd, func(c call, ids []rados.OSDID) error {
		safety, err := check(c.client, c.ctx, ids)
		if err != nil {
			return err
		}
		var verdict error
		if !safety.Safe {
			verdict = fmt.Errorf("%s not %s: %s", those(ids), what, safety.Reason)
		}
		if a.json {
			err = out.print(safety)
		} else if safety.Safe {
			_, err = fmt.Println(those(ids), what)
		}
		return cmp.Or(err, verdict)
	}))
}

func (a *app) osdOKToStop() *cobra.Command {
	return a.onSafety(&cobra.Command{
		Use:   "ok-to-stop OSD|HOST...",
		Short: "Tell whether every PG would go on serving without some OSDs",
		Long:  "Tell whether every PG would go on serving if some OSDs stopped now. If not, the exit\nstatus is 1. It reserves nothing: \"shoal host maintenance enter\" does.",
	}, (*librados.Client).OKToStop, "ok to stop")
}

func (a *app) osdSafeToDestroy() *cobra.Command {
	return a.onSafety(&cobra.Command{
		Use:   "safe-to-destroy OSD|HOST...",
		Short: "Tell whether the disks of some OSDs can be wiped",
		Long:  "Tell whether the disks of some OSDs can be wiped. If not, the exit status is 1.\nA yes holds for as long as they are out.",
	}, (*librados.Client).SafeToDestroy, "safe to destroy")
}
