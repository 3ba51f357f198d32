package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shoal-storage/shoal/internal/bench"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

type imageBenchFlags struct {
	benchFlags
	ioType, pattern string
	total           size
	yes             bool
}

func (a *app) rbdBench() *cobra.Command {
	f := &imageBenchFlags{benchFlags: benchFlags{size: 4 << 10, concurrency: 64, duration: duration(10 * time.Second)}, ioType: "write", pattern: "rand"}
	cmd := a.jsonFlag(a.onImage(&cobra.Command{
		Use:   "bench POOL[/IMAGE]",
		Short: "Measure the speed of an image",
		Long: `Measure reads or writes. Given only a pool, it works on an image of its own, of up
to 256 MiB, and removes that afterwards. Writing to a named image destroys its
data, so that asks first.`,
		Example: "  shoal rbd bench vms\n  shoal rbd bench vms/disk --io-type read --io-size 1M --io-pattern seq",
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		if spec.image == "" {
			return a.benchScratchImage(c, pool, spec, f)
		}
		if _, err := agree(c, f.yes || f.read, func() (string, string, error) {
			info, err := rbd.Stat(c.ctx, pool, spec.image)
			return info.ID, fmt.Sprintf("the data of image %v (%s), by writing over it", spec, units.Format(info.Size)), err
		}); err != nil {
			return err
		}
		return a.benchImage(c, pool, spec, f, false)
	}))
	cmd.Args = cobra.MatchAll(argsOfUse, func(*cobra.Command, []string) error {
		f.read = f.ioType == "read"
		if err := f.check(); err != nil {
			return errors.New(strings.ReplaceAll(err.Error(), "--size", "--io-size"))
		}
		return nil
	})
	choiceFlag(cmd, &f.ioType, "io-type", "what to measure", "write", "read")
	choiceFlag(cmd, &f.pattern, "io-pattern", "at random offsets, or in order", "rand", "seq")
	flags := cmd.Flags()
	flags.Var(&f.size, "io-size", "bytes in each op")
	flags.Var(&f.total, "io-total", "stop early after this many bytes")
	flags.Var(&f.concurrency, "concurrency", "ops in flight")
	flags.Var(&f.duration, "duration", "how long to measure")
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "io-threads" { // Ceph's name for it.
			return "concurrency"
		}
		return pflag.NormalizedName(name)
	})
	return yesFlag(cmd, &f.yes)
}

func (a *app) benchScratchImage(c call, pool *librados.Pool, spec imageSpec, f *imageBenchFlags) error {
	fits, err := (&benchFlags{read: true, size: rbd.ObjectSize}).config(c)
	if err != nil {
		return err
	}
	spec.image = "bench-" + strings.ToLower(rand.Text()[:12])
	if err = rbd.Create(c.ctx, pool, spec.image, max(fits.Objects*rbd.ObjectSize, int64(f.size))); err == nil {
		err = a.benchImage(c, pool, spec, f, true)
	}
	// It gets time of its own, so that it also follows Ctrl-C.
	ctx, dog, stop := watch(context.WithoutCancel(c.ctx), a.timeout)
	defer stop()
	if failed := rbd.Remove(ctx, pool, spec.image, signOfLife(call{dog: dog})); failed != nil && !errors.Is(failed, rbd.ErrNoImage) {
		err = errors.Join(err, withStep(failed, `"shoal rbd rm %s" removes what is left.`, spec.word()))
	}
	return err
}

func (a *app) benchImage(c call, pool *librados.Pool, spec imageSpec, f *imageBenchFlags, scratch bool) error {
	stopProfiles, err := serveProfiles("")
	if err != nil {
		return err
	}
	defer stopProfiles()
	mode := rbd.Owner("shoal rbd bench")
	if f.read && !scratch {
		mode = rbd.ReadOnly()
	}
	img, err := rbd.Open(c.ctx, pool, spec.image, mode, noteWait(spec))
	if err != nil {
		return err
	}
	defer img.Close()
	load := bench.DiskLoad{
		Config: bench.Config{Size: int(f.size), Concurrency: int(f.concurrency), Duration: time.Duration(f.duration), Objects: math.MaxInt64},
		Blocks: img.Size() / int64(f.size), Random: f.pattern == "rand",
	}
	if load.Blocks == 0 {
		return fmt.Errorf("%v has only %s; lower --io-size", spec, units.Format(img.Size()))
	}
	if f.total > 0 {
		load.Objects = max(1, int64(f.total/f.size))
	}
	disk := bench.NewDisk(load)
	go c.dog.follow(c.ctx, disk.Done)
	measure, write := disk.Write, func(ctx context.Context, b []byte, off int64) error { return img.Write(ctx, b, off) }
	op := write
	if f.read {
		measure, op = disk.Read, func(ctx context.Context, b []byte, off int64) error { return img.Read(ctx, b, off) }
		if scratch {
			if err := disk.Fill(c.ctx, write); err != nil {
				return err
			}
		}
	}
	result, err := measure(c.ctx, op)
	if err != nil {
		return err
	}
	return a.printBench(spec.pool, &f.benchFlags, result)
}
