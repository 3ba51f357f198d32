package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

// imageSize is a size that cannot be mistaken for Ceph's, which counts in MiB.
type imageSize int64

func (s *imageSize) Type() string   { return "size" }
func (s *imageSize) String() string { return (*size)(s).String() }

func (s *imageSize) Set(text string) error {
	bare := strings.TrimSpace(text)
	if strings.HasPrefix(bare, "+") { // To qemu-img and lvresize, that means "more".
		return fmt.Errorf("%.30q looks like a change of size; give the whole size that the image is to have", bare)
	}
	parsed, err := units.Parse(text)
	if err != nil {
		return err
	}
	if _, unit := strconv.ParseFloat(bare, 64); unit == nil && parsed < 1<<20 {
		return fmt.Errorf("%s needs a unit, since Ceph would read it as MiB; write %[1]sM, or %[1]sB for bytes", bare)
	}
	if parsed > rbd.MaxSize {
		return fmt.Errorf("an image is limited to %s", units.Format(rbd.MaxSize))
	}
	*s = imageSize(parsed)
	return nil
}

// requireSize adds --size to a command.
func requireSize(cmd *cobra.Command, s *imageSize) *cobra.Command {
	cmd.Flags().VarP(s, "size", "s", "the image's size, such as 20G")
	cmd.Args = cobra.MatchAll(argsOfUse, func(cmd *cobra.Command, _ []string) error {
		if !cmd.Flags().Changed("size") {
			return errors.New("--size is missing; write it like --size 20G")
		}
		return nil
	})
	return cmd
}

func (a *app) rbdCreate() *cobra.Command {
	var bytes imageSize
	return requireSize(a.onImage(&cobra.Command{
		Use:     "create POOL/IMAGE",
		Short:   "Create an empty image, which takes space only as it is written",
		Example: "  shoal rbd create vms/disk --size 20G",
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		return adviseTaken(a.imageWork(c, spec, func(opts ...rbd.Option) error {
			return rbd.Create(c.ctx, pool, spec.image, int64(bytes), opts...)
		}), "rm", spec)
	}), &bytes)
}

func (a *app) rbdResize() *cobra.Command {
	var (
		bytes  imageSize
		shrink bool
	)
	cmd := requireSize(a.onImage(&cobra.Command{
		Use:     "resize POOL/IMAGE",
		Short:   "Change an image's size, also while it is in use",
		Example: "  shoal rbd resize vms/disk --size 40G",
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		info, err := rbd.Stat(c.ctx, pool, spec.image)
		if err != nil {
			return err
		}
		if cut := info.Size - int64(bytes); cut > 0 && !shrink {
			return fmt.Errorf("%v has %s, so this would destroy its last %s; add --allow-shrink to go ahead", spec, units.Format(info.Size), units.Format(cut))
		}
		return a.imageWork(c, spec, func(opts ...rbd.Option) error {
			return rbd.Resize(c.ctx, pool, spec.image, int64(bytes), opts...)
		})
	}), &bytes)
	cmd.Flags().BoolVar(&shrink, "allow-shrink", false, "go ahead even if it cuts off the image's end")
	return cmd
}

func (a *app) rbdRm() *cobra.Command {
	var yes bool
	return yesFlag(a.onImage(&cobra.Command{
		Use:     "rm POOL/IMAGE",
		Aliases: []string{"remove"},
		Short:   "Remove an image and its snapshots",
		Long: `Remove an image and its snapshots for good; "shoal rbd trash mv" can be undone.
If it is interrupted, running it again finishes it.

It asks first.`,
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		loss, err := agree(c, yes, func() (string, string, error) { return describeImage(c, pool, spec) })
		if err == nil {
			err = a.imageWork(c, spec, func(opts ...rbd.Option) error { return rbd.Remove(c.ctx, pool, spec.image, opts...) })
		}
		if err == nil {
			notef("removed %s", loss)
		}
		return err
	}), &yes)
}

func describeImage(c call, pool *librados.Pool, spec imageSpec) (id, loss string, _ error) {
	info, err := rbd.Stat(c.ctx, pool, spec.image)
	if err == nil {
		return info.ID, fmt.Sprintf("image %v (%s, %s)", spec, units.Format(info.Size), count(len(info.Snapshots), "snapshot")), nil
	}
	if !errors.Is(err, rbd.ErrNoImage) {
		return "", "", err
	}
	unfinished, failed := rbd.List(c.ctx, pool, rbd.Unfinished())
	if failed != nil {
		return "", "", failed
	}
	if !slices.Contains(unfinished, spec.image) {
		return "", "", err
	}
	return "", fmt.Sprintf("what is left of the unfinished image %v", spec), nil
}

func (a *app) rbdRename() *cobra.Command {
	cmd := a.onImage(&cobra.Command{
		Use:     "rename POOL/IMAGE POOL/NEW",
		Aliases: []string{"mv"},
		Short:   "Give an image another name in its pool",
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		to := splitImage(c.args[1])
		return adviseTaken(rbd.Rename(c.ctx, pool, spec.image, to.image), "rm", to)
	})
	cmd.Args = cobra.MatchAll(argsOfUse, func(_ *cobra.Command, args []string) error {
		if splitImage(args[0]).pool != splitImage(args[1]).pool {
			return errors.New(`an image cannot be renamed into another pool; "shoal rbd cp" copies it there`)
		}
		return nil
	})
	return cmd
}

// deriving completes a command whose second argument is an image to make from the first.
func (a *app) deriving(cmd *cobra.Command, derive func(c call, pool, dst *librados.Pool, from, to imageSpec, opts []rbd.Option) error) *cobra.Command {
	return a.onImage(cmd, func(c call, pool *librados.Pool, from imageSpec) error {
		to := splitImage(c.args[1])
		dst, err := c.client.Pool(c.ctx, to.pool, librados.InNamespace(a.namespace))
		if err != nil {
			return err
		}
		return adviseTaken(a.imageWork(c, to, func(opts ...rbd.Option) error { return derive(c, pool, dst, from, to, opts) }), "rm", to)
	})
}

func (a *app) rbdCp() *cobra.Command {
	return a.deriving(&cobra.Command{
		Use:     "cp POOL/IMAGE[@SNAP] POOL/NEW",
		Aliases: []string{"copy"},
		Short:   "Copy an image or a snapshot into a new, independent image",
		Long:    `Copy an image or a snapshot into a new, independent image. It has no snapshots.`,
	}, func(c call, pool, dst *librados.Pool, from, to imageSpec, opts []rbd.Option) error {
		return rbd.Copy(c.ctx, pool, from.image, dst, to.image, append(opts, rbd.AtSnapshot(from.snap))...)
	})
}

func (a *app) rbdClone() *cobra.Command {
	return a.deriving(&cobra.Command{
		Use:     "clone POOL/IMAGE@SNAP POOL/CHILD",
		Short:   "Make a new image from a snapshot at once, sharing its data",
		Example: "  shoal rbd snap create vms/debian@base\n  shoal rbd clone vms/debian@base vms/web1",
	}, func(c call, pool, dst *librados.Pool, from, to imageSpec, opts []rbd.Option) error {
		return rbd.Clone(c.ctx, pool, from.image, from.snap, dst, to.image, opts...)
	})
}

func (a *app) rbdFlatten() *cobra.Command {
	return a.onImage(&cobra.Command{
		Use:   "flatten POOL/IMAGE",
		Short: "Copy into a clone what it shares with its parent, and end the tie",
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		return a.imageWork(c, spec, func(opts ...rbd.Option) error { return rbd.Flatten(c.ctx, pool, spec.image, opts...) })
	})
}

func (a *app) rbdRelease() *cobra.Command {
	return a.onImage(&cobra.Command{
		Use:     "release POOL/IMAGE",
		Aliases: []string{"hand-over"},
		Short:   "Have an image's owner finish its writes and let go",
		Long: `Have the process that writes to an image finish what it has begun and let go. Its
users lose the disk. An owner that does not answer is fenced, so that it can never
write again.`,
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		info, err := rbd.Stat(c.ctx, pool, spec.image)
		if err != nil {
			return err
		}
		err = a.imageWork(c, spec, func(opts ...rbd.Option) error {
			img, err := rbd.Open(c.ctx, pool, spec.image, append(opts, rbd.RequestHandOver(), rbd.OwnerLabel("shoal rbd release"))...)
			if err != nil {
				return err
			}
			return img.Close()
		})
		switch {
		case errors.Is(err, rbd.ErrBusy):
			return withStep(err, "It cannot let go during what it is doing; try again when that has ended.")
		case err != nil:
			return err
		case info.Owner == nil:
			notef("%v had no owner", spec)
		default:
			notef("%v is no longer held by %v", spec, info.Owner)
		}
		return nil
	})
}
