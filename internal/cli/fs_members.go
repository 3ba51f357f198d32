package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/fs/meta"
	"github.com/shoal-storage/shoal/internal/fs/volume"
	"github.com/shoal-storage/shoal/librados"
)

func (a *app) fsMounts() *cobra.Command {
	type row struct {
		ID       string  `json:"id"`
		Alive    bool    `json:"alive"`
		Takeover float64 `json:"takeover_seconds"`
		Label    string  `json:"label"`
		Exact    []byte  `json:"label_base64,omitempty"`
	}
	var out jsonDoc[[]row]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "mounts POOL",
		Short: "List the mounts of a file system",
		Long: `List the mounts of a file system. One that has died is listed until another mount, or
"shoal fs gc", has taken over from it. Those whose key may only read are not known.`,
		RunE: a.onFiles(func(c call, _ *librados.Pool, store *meta.Store) error {
			mounts, err := store.Survey(c.ctx)
			if err != nil {
				return err
			}
			if a.json {
				rows := []row{}
				for _, m := range mounts {
					rows = append(rows, row{hexID(m.ID), m.Alive, m.TTL.Seconds(), m.Label, exact(m.Label)})
				}
				return out.print(rows)
			}
			if len(mounts) == 0 {
				notef("the file system is not mounted")
				return nil
			}
			t := newTable(os.Stdout)
			fmt.Fprintln(t, "MOUNT\tANSWERS\tTAKEOVER\tWHERE")
			for _, m := range mounts {
				fmt.Fprintf(t, "%s\t%s\t%v\t%s\n", hexID(m.ID), yesNo(m.Alive), m.TTL, display(m.Label))
			}
			return t.Flush()
		}),
	})
}

func (a *app) fsEvict() *cobra.Command {
	var id uint64
	return &cobra.Command{
		Use:   "evict POOL MOUNT",
		Short: "Take a mount's files and locks from it, now",
		Long: `Fence a mount, and free its files and locks without waiting for its takeover time. If it
is alive, it loses the writes that it has not saved, and then goes on as a new mount.
"shoal key revoke" keeps one out.`,
		Args: cobra.MatchAll(argsOfUse, func(_ *cobra.Command, args []string) (err error) {
			if id, err = strconv.ParseUint(args[1], 16, 64); err != nil {
				return fmt.Errorf(`%q is not a mount; "shoal fs mounts" shows them`, args[1])
			}
			return nil
		}),
		RunE: a.onFiles(func(c call, pool *librados.Pool, store *meta.Store) error {
			mounts, err := store.Mounts(c.ctx)
			if err != nil {
				return err
			}
			i := slices.IndexFunc(mounts, func(m meta.Mount) bool { return uint64(m.ID) == id })
			if i < 0 {
				return withStep(fmt.Errorf("the file system has no mount %s", hexID(id)), `"shoal fs mounts %s" lists them.`, filesWords(pool))
			}
			if err = store.Evict(c.ctx, mounts[i].ID); err == nil {
				notef("evicted %s", display(mounts[i].Label))
			}
			return err
		}),
	}
}

func (a *app) fsGC() *cobra.Command {
	type result struct {
		Evicted int `json:"evicted"`
		Freed   int `json:"freed"`
		Left    int `json:"left"`
	}
	var out jsonDoc[result]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "gc POOL",
		Short: "Free the space of removed files, now",
		Long: `Take over from dead mounts, and free the removed files that no mount has open. Mounts do
that by themselves; this is for a file system that none may write. It waits out the
takeover time of each mount that does not answer.`,
		RunE: a.onFiles(func(c call, pool *librados.Pool, store *meta.Store) error {
			if err := errors.Join(pool.CheckWrite(), store.Check(c.ctx)); err != nil {
				return err
			}
			mounts, err := store.Survey(c.ctx)
			if err == nil {
				mounts, err = store.EvictDead(c.ctx, mounts, c.dog.progress)
			}
			if err != nil {
				return err
			}
			r := result{Evicted: len(slices.DeleteFunc(mounts, func(m meta.Sighting) bool { return m.Alive }))}
			before, err := store.Removed(c.ctx)
			if err == nil {
				err = collectFiles(c, pool, store)
			}
			if err == nil {
				r.Left, err = store.Removed(c.ctx)
			}
			switch r.Freed = max(before-r.Left, 0); {
			case err != nil:
				return err
			case a.json:
				return out.print(r)
			}
			_, err = fmt.Printf("evicted %s, and freed %s; %d still open\n", count(r.Evicted, "dead mount"), count(r.Freed, "removed file"), r.Left)
			return err
		}),
	})
}

// collectFiles joins the mounts for as long as a collection takes.
func collectFiles(c call, pool *librados.Pool, store *meta.Store) error {
	v, err := volume.Open(c.ctx, pool, volume.Options{Where: "shoal fs gc", Logger: newLogger(slog.LevelWarn)})
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- errors.Join(v.Collect(c.ctx), v.Close(c.ctx)) }()
	for { // A collection counts nothing as it goes, so a tree that answers stands for progress.
		select {
		case err := <-done:
			return err
		case <-time.After(200 * time.Millisecond):
			if store.Check(c.ctx) == nil {
				c.dog.progress()
			}
		}
	}
}
