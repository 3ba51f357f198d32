package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

func (a *app) audit() *cobra.Command {
	var last number
	var out jsonDoc[[]rados.AuditEntry]
	cmd := a.jsonFlag(out, &cobra.Command{
		Use:   "audit",
		Short: "Show who changed the cluster, and when",
		Long: `Show the latest 4,096 changes that admins and hosts have asked for, oldest first.
Each monitor also writes them to its log. Reads and writes of objects are not listed.`,
		RunE: a.connected(func(c call) error {
			var opts []librados.AuditOption
			if last > 0 {
				opts = append(opts, librados.AuditLast(int(last)))
			}
			entries, err := c.client.Audit(c.ctx, opts...)
			if err != nil {
				return err
			}
			if !a.json {
				return printAudit(entries)
			}
			return out.print(entries)
		}),
	})
	cmd.Flags().VarP(&last, "last", "n", "show only this many of the latest")
	return cmd
}

func printAudit(entries []rados.AuditEntry) error {
	if len(entries) == 0 {
		notef("nobody has changed the cluster yet")
		return nil
	}
	t := newTable(os.Stdout)
	fmt.Fprintln(t, "TIME\tBY\tCHANGE AND RESULT")
	for _, e := range entries {
		result := e.Result
		if !e.OK {
			result = "refused: " + result
		}
		if e.Count > 1 {
			result += fmt.Sprintf(" (%d times)", e.Count)
		}
		fmt.Fprintf(t, "%s\t%s\t%s -> %s\n", localTime(e.Time), display(e.By), escape(e.Change), escape(result))
	}
	return t.Flush()
}
