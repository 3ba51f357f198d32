package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/hierarchy"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

type hostEdit = func(*librados.Client, context.Context, string, ...librados.ChangeOption) (*rados.Change, error)

func (a *app) host() *cobra.Command {
	onHost := func(cmd *cobra.Command, edit hostEdit, done string) *cobra.Command {
		cmd.RunE = a.connected(func(c call) error {
			change, err := edit(c.client, c.ctx, c.args[0], a.changeOptions()...)
			if err != nil {
				return err
			}
			return a.printChange(change, done, c.args[0])
		})
		return a.changeFlags(cmd)
	}
	return group("host", "Take a host away, for maintenance or for good", a.hostRm(),
		group("maintenance", "Let a host be stopped without a stall, and without moving its data",
			onHost(&cobra.Command{
				Use:   "enter HOST",
				Short: "Have a host hand over its primaries, and keep it from being marked out",
				Long: `Have a host's OSDs hand over their primaries, and return once they can be stopped.
They are not marked out while they are away. It is refused unless they are ok to stop.`,
			}, (*librados.Client).EnterMaintenance, "%s is in maintenance, and can be stopped"),
			onHost(&cobra.Command{
				Use:   "exit HOST",
				Short: "End a host's maintenance",
			}, (*librados.Client).ExitMaintenance, "the maintenance of %s is over")))
}

// describeRemoval is empty if nothing goes.
func describeRemoval(r *rados.HostRemoval) string {
	var parts []string
	for _, id := range r.Mons {
		parts = append(parts, fmt.Sprintf("mon.%d", id))
	}
	if len(r.OSDs) > 0 {
		parts = append(parts, monstate.NameOSDs(r.OSDs))
	}
	if r.Key {
		parts = append(parts, "its key")
	}
	if r.Bucket {
		parts = append(parts, "its place in the topology")
	}
	return strings.Join(parts, ", ")
}

func (a *app) hostRm() *cobra.Command {
	var yes bool
	var out jsonDoc[*rados.HostRemoval]
	cmd := a.jsonFlag(out, &cobra.Command{
		Use:   "rm HOST",
		Short: "Remove a dead or drained host, with its monitor, OSDs and key",
		Long: `Remove all that the cluster has of a host. It needs no word from the host, and may be repeated.
It is refused if the host may hold the only copy of a write, or runs OSDs that are not drained.
A blank host can then join under the same name, and inherits nothing.

It asks first, and works from anywhere with an admin's key. See docs/operations.md.`,
		RunE: a.connected(func(c call) error {
			host := c.args[0]
			removal, err := c.client.RemoveHost(c.ctx, host, librados.DryRun())
			if err != nil {
				return err
			}
			what := describeRemoval(removal)
			switch {
			case what == "":
				notef("the cluster has nothing of a host named %s; it has %s", display(host),
					monstate.NameSome(hierarchy.Of(clustermap.Of(c.client).Topology).Names(hierarchy.TypeHost)))
			case a.dryRun && !a.json:
				_, err = fmt.Printf("would remove host %s: %s\n", display(host), what)
			case !a.dryRun:
				removal, err = removeHost(c, host, what, yes)
			}
			if err == nil && a.json {
				err = out.print(removal)
			}
			return err
		}),
	})
	cmd.Flags().BoolVar(&a.dryRun, "dry-run", false, "only show what would go")
	return yesFlag(cmd, &yes)
}

func removeHost(c call, host, what string, yes bool) (*rados.HostRemoval, error) {
	if err := c.confirm(yes, fmt.Sprintf("host %s from the cluster: %s; the other OSDs have every write", display(host), what)); err != nil {
		return nil, err
	}
	removal, err := c.client.RemoveHost(c.ctx, host)
	if err == nil {
		notef("removed host %s: %s", display(host), what)
	}
	return removal, err
}
