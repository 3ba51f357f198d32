package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/rolling"
)

// onDaemons runs body with the means to speak to single daemons.
func (a *app) onDaemons(body func(ctx context.Context, dog *watchdog, c rolling.Cluster, args []string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		ctx, dog, stop := watch(cmd.Context(), a.timeout)
		defer stop()
		settings, err := conf.LoadClient(a.conf)
		if err != nil {
			return err
		}
		mons := monclient.New(settings.Monitors, settings.Keys, nil)
		defer mons.Close()
		if err := mons.Connect(ctx); err != nil {
			return advise(monitorError{err})
		}
		dog.progress()
		return advise(body(ctx, dog, rolling.Cluster{Mons: mons, Keys: settings.Keys}, args))
	}
}

func (a *app) clusterRestart() *cobra.Command {
	return &cobra.Command{
		Use:   "restart [HOST|DAEMON]...",
		Short: "Restart the daemons in turn, without failing a client's op",
		Long: `Have each running daemon start the program that is now installed on its host. The monitors go
first, one at a time, and then each host's OSDs, once "shoal osd ok-to-stop" agrees.
It stops at the first daemon that does not come back, and may be repeated.

It also works on a lab.`,
		Example: "  shoal cluster restart\n  shoal cluster restart node2 osd.7",
		RunE: a.onDaemons(func(ctx context.Context, dog *watchdog, c rolling.Cluster, args []string) error {
			return c.Restart(ctx, rolling.Options{Only: args, Progress: dog.progress, Restarted: func(was, now rolling.Daemon) {
				if was.Version == now.Version {
					notef("restarted %s", now.Name)
				} else {
					notef("restarted %s, from %s to %s", now.Name, was.Version, now.Version)
				}
			}})
		}),
	}
}

func (a *app) clusterVersions() *cobra.Command {
	var out jsonDoc[[]rolling.Daemon]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "versions",
		Short: "Show which version each running daemon has",
		RunE: a.onDaemons(func(ctx context.Context, _ *watchdog, c rolling.Cluster, _ []string) error {
			list := c.Versions(ctx)
			if a.json {
				return out.print(list)
			}
			table := newTable(os.Stdout)
			fmt.Fprintln(table, "DAEMON\tHOST\tVERSION")
			for _, d := range list {
				fmt.Fprintf(table, "%s\t%s\t%s\n", d.Name, display(cmp.Or(d.Host, "-")), escape(cmp.Or(d.Version, "unknown: "+d.Error)))
			}
			return table.Flush()
		}),
	})
}
