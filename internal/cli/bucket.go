package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

func (a *app) bucket() *cobra.Command {
	return about(group("bucket", "Arrange hosts in racks, rooms and roots",
		a.bucketAdd(),
		a.onPair(&cobra.Command{
			Use:     "move ITEM BUCKET",
			Short:   "Move a bucket or an OSD into another bucket",
			Long:    "Move a bucket or an OSD into another bucket. To make several moves at once, so that\nno data moves twice, use \"shoal topology apply\".",
			Example: "  shoal bucket move host3 rack1 --dry-run",
		}, (*librados.Client).MoveItem, "%s is in %s"),
		a.onPair(&cobra.Command{
			Use:   "link ITEM BUCKET",
			Short: "Hang a bucket or an OSD under one more root",
		}, (*librados.Client).LinkItem, "%s is also in %s"),
		a.onPair(&cobra.Command{
			Use:   "unlink ITEM BUCKET",
			Short: "Undo a link",
		}, (*librados.Client).UnlinkItem, "%s is no longer in %s"),
		a.onPair(&cobra.Command{
			Use:   "rename BUCKET NAME",
			Short: "Rename a bucket, in the rules too",
			Long:  "Rename a bucket, in the rules too. A new OSD joins the host that its osd.conf names,\nso give later disks of a renamed host the new name.",
		}, (*librados.Client).RenameBucket, "%s is now %s"),
		a.bucketRm()),
		`See docs/topology.md#buckets-weights-and-classes.`)
}

type pairEdit = func(c *librados.Client, ctx context.Context, first, second string, opts ...librados.ChangeOption) (*rados.Change, error)

// onPair completes a command that passes its two arguments to an edit.
func (a *app) onPair(cmd *cobra.Command, edit pairEdit, done string) *cobra.Command {
	cmd.RunE = a.connected(func(c call) error {
		change, err := edit(c.client, c.ctx, c.args[0], c.args[1], a.changeOptions()...)
		if err != nil {
			return err
		}
		return a.printChange(change, done, c.args[0], c.args[1])
	})
	return a.changeFlags(cmd)
}

// nameOptions passes --new on, along with --dry-run.
func (a *app) nameOptions(isNew bool) []librados.ChangeOption {
	if isNew {
		return append(a.changeOptions(), librados.AllowNewName())
	}
	return a.changeOptions()
}

func (a *app) bucketAdd() *cobra.Command {
	var (
		parent  string
		newType bool
	)
	cmd := a.changeFlags(&cobra.Command{
		Use:     "add NAME TYPE",
		Short:   "Make an empty host, rack, root or other bucket",
		Example: "  shoal bucket add rack1 rack\n  shoal bucket add host7 host --in rack1",
		RunE: a.connected(func(c call) error {
			change, err := c.client.AddBucket(c.ctx, c.args[0], c.args[1], parent, a.nameOptions(newType)...)
			if err != nil {
				return err
			}
			return a.printChange(change, "added %s %s", c.args[1], c.args[0])
		}),
	})
	cmd.Flags().StringVar(&parent, "in", "", "the `BUCKET` that holds it (default \"default\", or else the only root; none for a root)")
	cmd.Flags().BoolVar(&newType, "new", false, "TYPE is a new one, and no typo")
	return cmd
}

func (a *app) bucketRm() *cobra.Command {
	return a.changeFlags(&cobra.Command{
		Use:   "rm BUCKET",
		Short: "Remove an empty bucket",
		RunE: a.connected(func(c call) error {
			change, err := c.client.RemoveBucket(c.ctx, c.args[0], a.changeOptions()...)
			if err != nil {
				return err
			}
			return a.printChange(change, "removed bucket %s", c.args[0])
		}),
	})
}
