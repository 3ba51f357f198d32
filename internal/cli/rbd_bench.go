package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/bench"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

type imageBenchFlags struct {
	measureFlags
	kind        bench.Kind
	pattern     string
	size, total size
	yes         bool
}

func (f *imageBenchFlags) load() bench.Load {
	return f.measureFlags.load(f.kind, bench.Sizes{Min: int64(f.size), Max: int64(f.size)})
}

func (a *app) rbdBench() *cobra.Command {
	f := &imageBenchFlags{measureFlags: measureFlags{concurrency: 64}, size: 4 << 10, kind: bench.Writes, pattern: "rand"}
	cmd := a.jsonFlag(runJSON, a.onImage(&cobra.Command{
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
		if _, err := agree(c, f.yes || f.kind == bench.Reads, func() (string, string, error) {
			info, err := rbd.Stat(c.ctx, pool, spec.image)
			return info.ID, fmt.Sprintf("the data of image %v (%s), by writing over it", spec, units.Format(info.Size)), err
		}); err != nil {
			return err
		}
		return a.benchImage(c, pool, spec, f, false)
	}))
	cmd.Args = cobra.MatchAll(joinedTolerance, argsOfUse, func(cmd *cobra.Command, _ []string) error {
		if err := f.load().Check(); err != nil {
			return errors.New(strings.ReplaceAll(err.Error(), "--size", "--io-size"))
		}
		return f.check(cmd)
	})
	choiceFlag(cmd, &f.kind, "io-type", "what to measure", bench.Writes, bench.Reads)
	choiceFlag(cmd, &f.pattern, "io-pattern", "at random offsets, or in order", "rand", "seq")
	flags := cmd.Flags()
	flags.Var(&f.size, "io-size", "bytes in each op")
	flags.Var(&f.total, "io-total", "stop early after this many bytes")
	f.register(cmd)
	flags.VarPF(&f.concurrency, "io-threads", "", "Ceph's name for --concurrency").Hidden = true
	return yesFlag(cmd, &f.yes)
}

func (a *app) benchScratchImage(c call, pool *librados.Pool, spec imageSpec, f *imageBenchFlags) error {
	signal.Ignore(syscall.SIGPIPE) // A reader such as head must not end the process before the image is removed.
	room, err := bench.AwaitRoom(c.ctx, c.client, spec.pool)
	if err != nil {
		return err
	}
	fits := bench.Load{Kind: bench.Reads, Sizes: bench.Sizes{Min: rbd.ObjectSize, Max: rbd.ObjectSize}}
	if fits.Fit(room) != nil {
		return fmt.Errorf("pool %s has room for only %s; free some, or name an image to measure", spec.pool, units.Format(room))
	}
	spec.image = "bench-" + string(bench.NewRunID())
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
	fitClient()
	stopProfiles, err := serveProfiles("")
	if err != nil {
		return err
	}
	defer stopProfiles()
	mode := rbd.OwnerLabel("shoal rbd bench")
	if f.kind == bench.Reads && !scratch {
		mode = rbd.ReadOnly()
	}
	img, err := rbd.Open(c.ctx, pool, spec.image, mode, noteWait(spec))
	if err != nil {
		return err
	}
	defer img.Close()
	disk := &bench.Disk{
		Load: f.load(), Blocks: img.Size() / int64(f.size), Random: f.pattern == "rand", Fill: scratch && f.kind == bench.Reads,
		Read:  func(ctx context.Context, b []byte, off int64) error { return img.Read(ctx, b, off) },
		Write: func(ctx context.Context, b []byte, off int64) error { return img.Write(ctx, b, off) },
	}
	if disk.Blocks == 0 {
		return fmt.Errorf("%v has only %s; lower --io-size", spec, units.Format(img.Size()))
	}
	if disk.Load.Objects = math.MaxInt64; f.total > 0 {
		disk.Load.Objects = max(1, int64(f.total/f.size))
	}
	files, err := f.create(c)
	if err != nil {
		return err
	}
	defer files.close()
	return a.drive(c, disk, files, func(r *bench.Result) *bench.Report {
		report := bench.NewReport(bench.NewRunID(), spec.pool, f.load(), r)
		report.Image = spec.image
		return report
	})
}
