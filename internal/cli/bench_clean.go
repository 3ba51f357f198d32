package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/bench"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

// cleaned is what "bench clean" did.
type cleaned struct {
	Objects int64         `json:"objects"`
	Uploads int64         `json:"uploads"`
	Pools   []string      `json:"pools"`
	Running []bench.RunID `json:"running"`
}

func (a *app) benchClean() *cobra.Command {
	var (
		yes    bool
		target targetFlags
	)
	var out jsonDoc[cleaned]
	cmd := yesFlag(a.jsonFlag(out, &cobra.Command{
		Use:   "clean [POOL]",
		Short: "Remove what runs have left, after --keep or a kill",
		Long: `Remove the objects of benchmarks from POOL, or from every pool, and the pool of a
speedtest that was killed. Only that asks first. Runs that are still going are spared.`,
		ValidArgsFunction: a.completePool,
		RunE: a.onTarget(func(c call) error {
			names := c.args
			if len(names) == 0 {
				pools, err := c.client.Pools(c.ctx)
				if err != nil {
					return err
				}
				for _, p := range pools {
					names = append(names, p.Name)
				}
			}
			var done cleaned
			var failed error
			for _, name := range names {
				// A pool that nobody named may have gone since the listing.
				if err := done.clean(c, &target, name, yes); len(c.args) > 0 || !errors.Is(err, librados.ErrNoPool) {
					failed = errors.Join(failed, err)
				}
				if c.ctx.Err() != nil {
					break
				}
			}
			if a.json && failed == nil {
				return out.print(done)
			}
			for _, run := range done.Running {
				notef("run %s is still going, and keeps its objects", run)
			}
			others := count(len(done.Pools), "pool")
			if onS3(c.args) {
				others = count(done.Uploads, "unfinished upload")
			}
			if failed == nil || done.Objects+done.Uploads > 0 || len(done.Pools) > 0 {
				notef("removed %s and %s", count(done.Objects, "object"), others)
			}
			return failed
		}),
	}), &yes)
	target.register(cmd)
	return cmd
}

// completePool completes an optional POOL.
func (a *app) completePool(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	asRequired := &cobra.Command{Use: cmd.Name() + " POOL"}
	asRequired.SetContext(cmd.Context())
	return a.completeArgs(asRequired, args, typed)
}

func (done *cleaned) clean(c call, where *targetFlags, name string, yes bool) error {
	if onS3(c.args) {
		bucket, err := where.open(c)
		if err != nil {
			return err
		}
		return done.sweep(c, bucket)
	}
	pool, err := benchPool(c, name)
	if err != nil {
		return err
	}
	if run, ok := bench.RunOfPool(name); ok {
		if alive, err := pool.Alive(c.ctx, run); err != nil {
			return err
		} else if alive {
			done.Running = append(done.Running, run)
			return nil
		}
		if used, err := hasUsersData(c, name); err != nil {
			return err
		} else if !used {
			return done.removePool(c, name, yes)
		}
		notef("pool %s stays, since it has objects or images that are not a benchmark's", name)
	}
	return done.sweep(c, pool)
}

func (done *cleaned) sweep(c call, target bench.Target) error {
	var sweeper bench.Sweeper
	err := attend(c, "", sweeper.Progress, func() error { return sweeper.Clean(c.ctx, target) })
	done.Uploads += sweeper.Aborted
	done.Objects += sweeper.Removed.Load()
	done.Running = append(done.Running, sweeper.Spared...)
	return err
}

// hasUsersData looks for objects and images in a pool's default namespace.
func hasUsersData(c call, name string) (bool, error) {
	pool, err := c.client.Pool(c.ctx, name)
	if err != nil {
		return false, err
	}
	for _, err := range pool.List(c.ctx, librados.OnPage(c.dog.progress)) {
		return err == nil, err
	}
	if images, err := rbd.List(c.ctx, pool); err != nil || len(images) > 0 {
		return err == nil, err
	}
	trashed, err := rbd.ListTrash(c.ctx, pool)
	return len(trashed) > 0, err
}

func (done *cleaned) removePool(c call, name string, yes bool) error {
	_, err := agree(c, yes, func() (string, string, error) {
		id, loss, err := describePool(c, name)
		return fmt.Sprint(id), loss, err
	})
	if err == nil {
		err = c.client.RemovePool(c.ctx, name)
	}
	if err == nil {
		done.Pools = append(done.Pools, name)
	}
	return err
}
