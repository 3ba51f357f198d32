package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

func (a *app) rbdTrash() *cobra.Command {
	return group("trash", "Set images aside, and restore or remove them later",
		a.rbdTrashMv(), a.rbdTrashLs(), a.rbdTrashRestore(), a.rbdTrashRm())
}

type jsonTrashed struct {
	ID   string    `json:"id"`
	Name string    `json:"name"`
	Size int64     `json:"size"`
	When time.Time `json:"trashed"`
}

func (a *app) rbdTrashMv() *cobra.Command {
	type moved struct {
		ID string `json:"id"`
	}
	var out jsonDoc[moved]
	return a.jsonFlag(out, a.onImage(&cobra.Command{
		Use:     "mv POOL/IMAGE",
		Aliases: []string{"move"},
		Short:   "Move an image to the trash, which frees its name but not its space, and print its id",
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		var id string
		err := a.imageWork(c, spec, func(opts ...rbd.Option) (err error) {
			id, err = rbd.Trash(c.ctx, pool, spec.image, opts...)
			return err
		})
		switch {
		case err != nil:
		case a.json:
			err = out.print(moved{id})
		default:
			_, err = fmt.Println(display(id))
		}
		return err
	}))
}

func (a *app) rbdTrashLs() *cobra.Command {
	var out jsonDoc[[]jsonTrashed]
	return a.jsonFlag(out, a.onImage(&cobra.Command{
		Use:     "ls POOL",
		Aliases: []string{"list"},
		Short:   "List the images in a pool's trash",
	}, func(c call, pool *librados.Pool, _ imageSpec) error {
		trashed, err := rbd.ListTrash(c.ctx, pool, signOfLife(c))
		switch {
		case err != nil:
			return err
		case a.json:
			images := []jsonTrashed{}
			for _, t := range trashed {
				images = append(images, jsonTrashed{t.ID, t.Name, t.Size, t.When.UTC()})
			}
			return out.print(images)
		case len(trashed) == 0:
			notef("the trash is empty")
			return nil
		}
		table := newTable(os.Stdout)
		fmt.Fprintln(table, "ID\tIMAGE\tSIZE\tTRASHED")
		for _, t := range trashed {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", display(t.ID), display(t.Name), units.Format(t.Size), localTime(t.When))
		}
		return table.Flush()
	}))
}

// findTrashed takes an id, or a name that only one image in the trash has.
func findTrashed(c call, pool *librados.Pool, spec imageSpec) (rbd.Trashed, error) {
	trashed, err := rbd.ListTrash(c.ctx, pool, signOfLife(c))
	if err != nil {
		return rbd.Trashed{}, err
	}
	if i := slices.IndexFunc(trashed, func(t rbd.Trashed) bool { return t.ID == spec.image }); i >= 0 {
		return trashed[i], nil
	}
	switch named := slices.DeleteFunc(trashed, func(t rbd.Trashed) bool { return t.Name != spec.image }); len(named) {
	case 0:
		err = fmt.Errorf("%v is not in the trash", spec)
	case 1:
		return named[0], nil
	default:
		err = fmt.Errorf("the trash has %d images that were called %v; give the id of one", len(named), spec)
	}
	return rbd.Trashed{}, withStep(err, `"shoal rbd trash ls %s" lists what is there.`, shellWord(spec.pool))
}

func (a *app) rbdTrashRestore() *cobra.Command {
	var name string
	cmd := a.onImage(&cobra.Command{
		Use:   "restore POOL/IMAGE|ID",
		Short: "Take an image out of the trash",
		Long:  `Take an image out of the trash. Its old name serves as ID if only one image had it.`,
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		t, err := findTrashed(c, pool, spec)
		if err != nil {
			return err
		}
		if err = rbd.Restore(c.ctx, pool, t.ID, name); errors.Is(err, fs.ErrExist) {
			return withStep(err, "Give it another name with --image.")
		}
		return err
	})
	cmd.Flags().StringVar(&name, "image", "", "restore it under this `NAME` (default: the one it had)")
	return cmd
}

func (a *app) rbdTrashRm() *cobra.Command {
	var yes bool
	return yesFlag(a.onImage(&cobra.Command{
		Use:     "rm POOL/IMAGE|ID",
		Aliases: []string{"remove"},
		Short:   "Remove an image in the trash for good",
		Long: `Remove an image in the trash for good. It asks first. Its old name serves as ID if only
one image had it.`,
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		var t rbd.Trashed
		loss, err := agree(c, yes, func() (_, _ string, err error) {
			t, err = findTrashed(c, pool, spec)
			return t.ID, fmt.Sprintf("image %v (%s, in the trash since %s) and its snapshots",
				imageSpec{pool: spec.pool, image: t.Name}, units.Format(t.Size), localTime(t.When)), err
		})
		if err == nil {
			err = a.imageWork(c, spec, func(opts ...rbd.Option) error { return rbd.Purge(c.ctx, pool, t.ID, opts...) })
		}
		if err == nil {
			notef("removed %s", loss)
		}
		return err
	}), &yes)
}
