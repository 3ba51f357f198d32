package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/coding"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
	"github.com/shoal-storage/shoal/rbd"
)

func (a *app) pool() *cobra.Command {
	return about(group("pool", "Create, list, change, remove and snapshot pools",
		a.poolCreate(), a.poolLs(), a.poolGet(), a.poolSet(), a.poolRename(), a.poolRm(), a.poolSnap()),
		`docs/pools.md explains erasure codes, quotas and the number of PGs, and how a pool is
changed.`)
}

func (a *app) poolCreate() *cobra.Command {
	var (
		copies, minSize, pgs number
		maxObjects           number
		maxBytes             size
		ack                  = rados.AckQuorum
		rule                 string
		code                 erasure
	)
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a pool",
		Long: `Create a pool. Its name has up to 128 bytes of letters, digits, "-", "_" and ".". A size
that the rule cannot place is refused. Below --min-size, data is neither read nor written.

With --ack quorum a write waits for a majority and at least min-size, so one slow OSD
delays nobody. With --ack all it waits for every member, so any one survivor has it.

--ec sets the size to K+M and the ack mode to all. "shoal pool ls", status and df show the
code under SIZE, and as "ec" in JSON. See docs/pools.md#erasure-codes,
docs/pools.md#quotas, docs/pools.md#the-number-of-pgs, and for rules docs/placement.md.`,
		Example: "  shoal pool create photos\n  shoal pool create ledger --size 3 --ack all\n  shoal pool create archive --ec 4+2",
		Args: cobra.MatchAll(argsOfUse, func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("ack") {
				ack = "" // The default depends on the kind of pool.
			}
			return code.checkBeside(int(copies), int(minSize), ack)
		}),
		RunE: a.connected(func(c call) error {
			_, err := c.client.CreatePool(c.ctx, c.args[0], librados.PoolSize(int(copies)), librados.PoolMinSize(int(minSize)),
				librados.PoolPGs(int(pgs)), librados.PoolAck(ack), librados.PoolRule(rule), librados.PoolErasure(code.Data, code.Parity),
				librados.PoolMaxBytes(int64(maxBytes)), librados.PoolMaxObjects(int64(maxObjects)))
			if err != nil {
				return err
			}
			switch p := clustermap.Of(c.client).PoolNamed(c.args[0]); {
			case p == nil:
			case p.Coded():
				notef("created pool %s: erasure code %v, min-size %d, %s", p.Name, p.Erasure, p.MinSize, count(p.PGs(), "PG"))
				for _, warning := range coding.Warnings(clustermap.Of(c.client), nil, p) {
					notef("%s", warning)
				}
			default:
				notef("created pool %s: size %d, min-size %d, %s, ack %s", p.Name, p.Size, p.MinSize, count(p.PGs(), "PG"), p.Ack)
			}
			return nil
		}),
	}
	flags := cmd.Flags()
	flags.Var(&copies, "size", "copies of each object (default 3)")
	flags.Var(&code, "ec", "an erasure code in place of copies: K data and M parity shards, such as 4+2")
	flags.Var(&minSize, "min-size", "copies or shards below which data is not served (default size/2+1, or K+1)")
	flags.Var(&pgs, "pgs", "placement groups, a power of two (default: the autoscaler chooses, and keeps choosing)")
	choiceFlag(cmd, &ack, "ack", "copies that a write waits for", rados.AckQuorum, rados.AckAll)
	flags.StringVar(&rule, "rule", "", "the placement `RULE` (default: each copy or shard on another host)")
	flags.Var(&maxBytes, "max-bytes", "a quota on the bytes, counting one copy")
	flags.Var(&maxObjects, "max-objects", "a quota on the number of objects")
	return cmd
}

func (a *app) poolLs() *cobra.Command {
	var out jsonDoc[[]rados.PoolStatus]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "ls",
		Short: "List the pools",
		Long: `List the pools. The counts of objects and bytes are as the OSDs last reported them, and
count each part of a striped object.`,
		RunE: a.connected(func(c call) error {
			status, err := c.client.Status(c.ctx)
			if err != nil {
				return err
			}
			if a.json {
				return out.print(status.Pools)
			}
			if len(status.Pools) == 0 {
				notef(`there are no pools; "shoal pool create NAME" makes one`)
				return nil
			}
			return printPools(os.Stdout, status.Pools)
		}),
	})
}

func printPools(w io.Writer, pools []rados.PoolStatus) error {
	t := newTable(w)
	fmt.Fprintln(t, "POOL\tSIZE\tMIN\tACK\tRULE\tCLEAN PGS\tTARGET\tOBJECTS\tSTORED")
	for _, p := range pools {
		target := fmt.Sprint(p.TargetPGs)
		if p.Autoscale {
			target += " (auto)"
		}
		fmt.Fprintf(t, "%s\t%s\t%d\t%s\t%s\t%d/%d\t%s\t%d\t%s\n",
			display(p.Name), sizeOrCode(p.Size, p.EC), p.MinSize, p.Ack, display(p.Rule), p.Clean, p.PGs, target, p.Objects, units.Format(p.Bytes))
	}
	return t.Flush()
}

func (a *app) poolRm() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "rm POOL",
		Short: "Remove a pool and all its objects",
		Long: `Remove a pool and all its objects. It says what would go, S3 buckets and a file system
included, and asks. Its counts are those of "shoal pool ls".

It refuses while images in any namespace of the pool have clones in other pools
(docs/images.md#snapshots-and-clones). If that check gets no answer for 10 s, as when PGs
are down, it warns and goes on.`,
		RunE: a.connected(func(c call) error {
			name := c.args[0]
			id, loss, err := describePool(c, name)
			if err != nil {
				return err
			}
			if err := a.spareClones(c, name); err != nil {
				return err
			}
			loss += contentLoss(c, name)
			if !yes {
				if err := c.confirm(false, loss); err != nil {
					return err
				}
				// The question may have been open for hours.
				if now, _, err := describePool(c, name); err != nil {
					return err
				} else if now != id {
					return fmt.Errorf("pool %s has been replaced by another of that name; nothing was removed", display(name))
				}
				if err := a.spareClones(c, name); err != nil {
					return err
				}
			}
			if err := c.client.RemovePool(c.ctx, name); err != nil {
				return err
			}
			notef("removed %s", loss)
			return nil
		}),
	}
	return yesFlag(cmd, &yes)
}

// spareClones refuses to remove a pool on whose images clones in other pools depend.
// It only warns if it cannot tell, so that a pool that does not answer can be removed.
func (a *app) spareClones(c call, name string) error {
	c.dog.pause()
	defer c.dog.resume()
	ctx, dog, stop := watch(c.ctx, min(a.timeout, 10*time.Second))
	defer stop()
	switch err := checkClones(call{ctx: ctx, dog: dog, client: c.client}, name); {
	case errors.Is(err, rbd.ErrHasChildren):
		return withStep(err, `Nothing was removed. "shoal rbd flatten" makes a clone independent, and "shoal rbd rm" removes one.`)
	case err != nil && c.ctx.Err() == nil:
		notef("warning: cannot tell whether images in pool %s have clones in other pools, which would lose their data: %v", display(name), err)
	}
	return context.Cause(c.ctx)
}

// checkClones looks into each namespace that has images with snapshots. Those are in
// the map, and an image without one is nobody's parent.
func checkClones(c call, name string) error {
	if _, err := c.client.Pools(c.ctx); err != nil { // It brings the map up to date.
		return err
	}
	m, owners := clustermap.Of(c.client), []string{""}
	if p := m.PoolNamed(name); p != nil {
		for _, s := range m.Snapshots {
			if s.Pool == p.ID {
				owners = append(owners, namespaces.PlaceOf(p.ID, s.Owner).Namespace)
			}
		}
	}
	var unsure error
	for _, namespace := range distinct(owners) {
		pool, err := c.client.Pool(c.ctx, name, librados.InNamespace(namespace))
		if err == nil {
			err = rbd.CheckPoolRemoval(c.ctx, pool, signOfLife(c))
		}
		if errors.Is(err, rbd.ErrHasChildren) {
			return err
		}
		c.dog.progress()
		unsure = cmp.Or(unsure, err)
	}
	return unsure
}

func contentLoss(c call, name string) string {
	c.dog.pause()
	defer c.dog.resume()
	if pool, err := c.client.Pool(c.ctx, name); err == nil {
		parts := []string{describeBuckets(c.ctx, pool), fileSystemLoss(c.ctx, pool)}
		if parts = slices.DeleteFunc(parts, func(s string) bool { return s == "" }); len(parts) > 0 {
			return ", with " + strings.Join(parts, " and ")
		}
	}
	return ""
}

// describePool says what removing a pool would destroy.
func describePool(c call, name string) (rados.PoolID, string, error) {
	if _, err := c.client.Pool(c.ctx, name); err != nil {
		return 0, "", err
	}
	status, err := c.client.Status(c.ctx)
	if err != nil {
		return 0, "", err
	}
	i := slices.IndexFunc(status.Pools, func(p rados.PoolStatus) bool { return p.Name == name })
	if i < 0 {
		return 0, "", fmt.Errorf("%s: %w", display(name), librados.ErrNoPool)
	}
	p := status.Pools[i]
	// The figures trail the writes, and leave out PGs that are down.
	return p.ID, fmt.Sprintf("pool %s and everything in it (last counted: %s, %s)", display(name), count(p.Objects, "object"), units.Format(p.Bytes)), nil
}
