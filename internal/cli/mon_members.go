package cli

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

func (a *app) monLs() *cobra.Command {
	var out jsonDoc[[]rados.MonStatus]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "ls",
		Short: "List the monitors",
		RunE: a.connected(func(c call) error {
			status, err := c.client.Status(c.ctx)
			if err != nil {
				return err
			}
			if a.json {
				return out.print(status.Monitors)
			}
			table := newTable(os.Stdout)
			fmt.Fprintln(table, "MONITOR\tHOST\tADDRESS\tSTATE")
			for _, mon := range status.Monitors {
				fmt.Fprintf(table, "mon.%d\t%s\t%s\t%s\n", mon.ID, display(cmp.Or(mon.Host, "-")), display(mon.Addr), monState(mon))
			}
			return table.Flush()
		}),
	})
}

func monState(mon rados.MonStatus) string {
	switch {
	case mon.Leader:
		return "leader"
	case mon.Learner:
		return "new, no vote yet"
	case mon.InQuorum:
		return "in quorum"
	}
	return "out of quorum"
}

// findMon reads "mon.1", "1", or the name of a monitor's host.
func findMon(m *clustermap.Map, text string) (rados.MonID, error) {
	if id, err := strconv.ParseUint(strings.TrimPrefix(text, "mon."), 10, 31); err == nil {
		return rados.MonID(id), nil
	}
	for _, mon := range m.Mons {
		if mon.Host != "" && mon.Host == text {
			return mon.ID, nil
		}
	}
	return 0, fmt.Errorf(`%q is no monitor, and no host of one; write it like mon.1 or 1, as "shoal mon ls" lists them`, text)
}

func (a *app) monRm() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "rm MONITOR|HOST",
		Short: "Remove a monitor for good, dead or alive",
		Long: `Remove a monitor. One that runs stops, and it can never start again under its id.
It is refused if the others would have no quorum.

It asks first.`,
		RunE: a.connected(func(c call) error {
			id, err := findMon(clustermap.Of(c.client), c.args[0])
			if err == nil {
				err = c.client.RemoveMonitor(c.ctx, id, librados.DryRun())
			}
			if err != nil {
				return err
			}
			m := clustermap.Of(c.client)
			if m.MonRemoved(id) {
				notef("mon.%d was removed before", id)
				return nil
			}
			if err := c.confirm(yes, fmt.Sprintf("mon.%d, and leaves %s", id, count(len(m.Mons)-1, "monitor"))); err != nil {
				return err
			}
			if err := c.client.RemoveMonitor(c.ctx, id); err != nil {
				return err
			}
			notef("removed mon.%d", id)
			if left := len(clustermap.Of(c.client).Mons); left < 3 {
				notef(`with %s, the loss of one stops every change; "shoal mon add" on another host adds one`, count(left, "monitor"))
			}
			return nil
		}),
	}
	return yesFlag(cmd, &yes)
}
