package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/suggest"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

func (a *app) poolSnap() *cobra.Command {
	return about(group("snap", "Create, list and remove snapshots of a whole pool", a.poolSnapCreate(), a.poolSnapLs(), a.poolSnapRm()),
		`A snapshot's name follows the rules of a pool's. Making and removing one needs an admin's
key. get, ls and stat read from one with --snap, and "shoal rollback" brings an object
back.`)
}

// onPool runs body with the pool that the first argument names.
func (a *app) onPool(body func(call, *librados.Pool) error) runFunc {
	return a.connected(func(c call) error {
		pool, err := c.client.Pool(c.ctx, c.args[0])
		if err != nil {
			return err
		}
		return body(c, pool)
	})
}

func (a *app) poolSnapCreate() *cobra.Command {
	return &cobra.Command{
		Use:   "create POOL SNAP",
		Short: "Take a snapshot of all of a pool's objects",
		Long: `Keep every object of a pool, in all namespaces, as it is now. Nothing is copied:
the snapshot takes space only as objects are changed or removed.`,
		Example: "  shoal pool snap create photos monday\n  shoal get photos/cat.jpg old.jpg --snap monday",
		RunE: a.onPool(func(c call, pool *librados.Pool) error {
			snap, err := pool.CreateSnapshot(c.ctx, c.args[1])
			if snap.ID != 0 {
				notef("created snapshot %s of pool %s", snap.Name, pool.Name())
			}
			return err
		}),
	}
}

func (a *app) poolSnapLs() *cobra.Command {
	type row struct {
		ID      rados.SnapID `json:"id"`
		Name    string       `json:"name"`
		Created time.Time    `json:"created"`
	}
	var out jsonDoc[[]row]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "ls POOL",
		Short: "List a pool's snapshots, oldest first",
		RunE: a.onPool(func(c call, pool *librados.Pool) error {
			snaps, err := pool.Snapshots(c.ctx)
			if err != nil {
				return err
			}
			if a.json {
				rows := []row{}
				for _, s := range snaps {
					rows = append(rows, row{s.ID, s.Name, s.Created.UTC()})
				}
				return out.print(rows)
			}
			if len(snaps) == 0 {
				notef(`pool %[1]s has no snapshots; "shoal pool snap create %[1]s SNAP" takes one`, pool.Name())
				return nil
			}
			t := newTable(os.Stdout)
			fmt.Fprintln(t, "SNAPSHOT\tID\tCREATED")
			for _, s := range snaps {
				fmt.Fprintf(t, "%s\t%d\t%s\n", display(s.Name), s.ID, localTime(s.Created))
			}
			return t.Flush()
		}),
	})
}

func (a *app) poolSnapRm() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "rm POOL SNAP",
		Short: "Remove a pool's snapshot",
		Long:  `Remove a pool's snapshot. It asks first. The space returns in the background.`,
		RunE: a.onPool(func(c call, pool *librados.Pool) error {
			snap, err := findPoolSnapshot(c, pool, c.args[1])
			if err != nil {
				return err
			}
			loss := fmt.Sprintf("snapshot %s of pool %s, taken %s", display(snap.Name), pool.Name(), localTime(snap.Created))
			if err := c.confirm(yes, loss); err != nil {
				return err
			}
			if err := pool.RemoveSnapshot(c.ctx, snap.ID); err != nil {
				return err
			}
			notef("removed %s; its space returns in the background", loss)
			return nil
		}),
	}
	return yesFlag(cmd, &yes)
}

func findPoolSnapshot(c call, pool *librados.Pool, name string) (librados.Snapshot, error) {
	snaps, err := pool.Snapshots(c.ctx)
	if err != nil {
		return librados.Snapshot{}, err
	}
	var names []string
	for _, s := range snaps {
		if s.Name == name {
			return s, nil
		}
		names = append(names, s.Name)
	}
	return librados.Snapshot{}, fmt.Errorf("pool %[1]s has no snapshot %[2]s%[3]s\n\"shoal pool snap ls %[1]s\" lists its snapshots",
		pool.Name(), display(name), suggest.Hint(name, names))
}

// onSnapshot is onObject for a command that only reads, and so takes --snap.
func (a *app) onSnapshot(cmd *cobra.Command, body objectFunc) *cobra.Command {
	snapName := cmd.Flags().String("snap", "", "read from the pool's snapshot `SNAP`")
	return a.onObject(cmd, func(c call, pool *librados.Pool, name string) error {
		if *snapName != "" {
			snap, err := findPoolSnapshot(c, pool, *snapName)
			if err == nil {
				pool, err = pool.With(librados.AtSnapshot(snap.ID))
			}
			if err != nil {
				return err
			}
		}
		return body(c, pool, name)
	})
}

func (a *app) rollback() *cobra.Command {
	return a.onObject(&cobra.Command{
		Use:   "rollback POOL/NAME SNAP",
		Short: "Bring an object back from a pool's snapshot",
		Long: `Give an object the data, xattrs and omap that it has in a snapshot of its pool,
atomically. This also brings back an object that was removed. One that the
snapshot lacks is refused: "shoal rm" removes it.

It does not ask.`,
		Example: "  shoal rollback photos/cat.jpg monday",
	}, func(c call, pool *librados.Pool, name string) error {
		snap, err := findPoolSnapshot(c, pool, c.args[1])
		if err != nil {
			return err
		}
		then, err := pool.With(librados.AtSnapshot(snap.ID))
		if err != nil {
			return err
		}
		if _, err := then.Stat(c.ctx, name); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("snapshot %s has no object %s; nothing was changed\n\"shoal ls %s --snap %[1]s\" lists what it has",
				snap.Name, display(c.args[0]), pool.Name())
		} else if err != nil {
			return err
		}
		return pool.Rollback(c.ctx, name, snap.ID, librados.OnCopied(func(int64) { c.dog.progress() }))
	})
}
