package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/bench"
)

func (a *app) bench() *cobra.Command {
	return about(group("bench", "Measure the speed of a pool or an S3 store",
		a.benchSpeedtest(),
		a.benchLoad(bench.Writes, "Write new objects", "stop early after this many (default: as many as fit in half of the free space, or on S3 in 8 GiB)"),
		a.benchLoad(bench.Reads, "Read objects at random, and check every byte", "objects to read from"+usualSet),
		a.benchLoad(bench.Stats, "Stat objects at random, and check their sizes", "objects to stat"+usualSet),
		a.benchLoad(bench.Lists, "List a set of objects over and over, and check each listing", "objects in a listing (default 1000, or fewer to stay within 256 MiB)"),
		a.benchLoad(bench.Deletes, "Write a set of objects, then measure deleting them", "objects to delete (default 50000, or fewer to stay within 1 GiB)"),
		a.benchLoad(bench.Mixed, "Get, stat, put and delete side by side, and check every answer", "objects to work on"+usualSet),
		a.benchLoad(bench.Multiparts, "Write new objects to S3 in parts", "stop early after this many (default: as many as fit in 8 GiB)"),
		a.benchLoad(bench.Aborts, "Start uploads to S3, send one part of each, and abort them", "stop early after this many uploads"),
		a.benchJoin(), a.benchReport(), a.benchCompare(), a.benchClean()),
		`speedtest finds the cluster's best rates, and the others measure one load each.
docs/bench.md is their manual.`)
}

const (
	usualSet      = " (default 10000, or fewer to stay within 256 MiB)"
	stableWithin  = 5 * time.Minute
	usualDuration = 10 * time.Second
)

// measureFlags are those of every measured run, on a pool or an image.
type measureFlags struct {
	concurrency number
	duration    duration
	tolerance   percent
	benchFiles
}

func (f *measureFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(&f.concurrency, "concurrency", "ops in flight")
	flags.Var(&f.duration, "duration", "how long to measure (default 10s, or at most 5m with --until-stable)")
	flags.Lookup("duration").DefValue = "0"
	flags.Var(&f.tolerance, "until-stable", "stop once each of the last 5 seconds is within this much of their mean rate")
	flags.Lookup("until-stable").NoOptDefVal = "10%"
	flags.StringVar(&f.save, "save", "", "write the JSON to `FILE`, for \"bench compare\" and \"bench report\"")
	flags.StringVar(&f.html, "html", "", "write a report with plots to `FILE`")
	flags.StringVar(&f.csv, "csv", "", "write every op to `FILE`, as CSV compressed with zstd")
}

func (f *measureFlags) load(kind bench.Kind, sizes bench.Sizes) bench.Load {
	load := bench.Load{Kind: kind, Sizes: sizes, Concurrency: int(f.concurrency), Duration: time.Duration(f.duration), Tolerance: float64(f.tolerance) / 100}
	if load.Duration == 0 {
		if load.Duration = usualDuration; f.tolerance > 0 {
			load.Duration = stableWithin
		}
	}
	return load
}

// joinedTolerance explains "--until-stable 5%": a flag whose value is optional takes it only after "=".
func joinedTolerance(cmd *cobra.Command, args []string) error {
	for _, arg := range args {
		if len(args) > 1 && cmd.Flags().Changed("until-stable") && new(percent).Set(arg) == nil {
			return fmt.Errorf("--until-stable takes its value after an equals sign: --until-stable=%s", arg)
		}
	}
	return nil
}

// poolBenchFlags describe a load on a pool or a bucket.
type poolBenchFlags struct {
	measureFlags
	teamFlags
	target              targetFlags
	partSize            size
	parallel            number
	kind                bench.Kind
	sizes               bench.Sizes
	mix                 bench.Mix
	objects, generators number
	name                string
	keep                bool
}

func (f *poolBenchFlags) load() bench.Load {
	load := f.measureFlags.load(f.kind, f.sizes)
	load.Mix, load.Objects, load.Reuse = f.mix, int64(f.objects), f.name != ""
	load.PartSize, load.Parallel = int64(f.partSize), int(f.parallel)
	return load
}

func (a *app) benchLoad(kind bench.Kind, short, objectsUsage string) *cobra.Command {
	f := &poolBenchFlags{kind: kind, sizes: bench.Sizes{Min: 4 << 10, Max: 4 << 10}, generators: 1}
	operand, sizeUsage := "POOL", "bytes in each object"
	switch f.concurrency = 64; kind {
	case bench.Lists:
		f.concurrency = 4 // Each listing asks many PGs at once.
	case bench.Multiparts:
		operand, f.concurrency, f.sizes = bucketOperand, 1, bench.Sizes{Min: 256 << 20, Max: 256 << 20}
		f.partSize, f.parallel = 16<<20, 4
	case bench.Aborts:
		operand, sizeUsage, f.concurrency, f.sizes = bucketOperand, "bytes in each part", 16, bench.Sizes{Min: 16 << 20, Max: 16 << 20}
	}
	cmd := a.jsonFlag(runJSON, &cobra.Command{
		Use: string(kind) + " " + operand, Short: short,
		Args: cobra.MatchAll(joinedTolerance, argsOfUse, func(cmd *cobra.Command, args []string) error {
			if kind.InParts() && !onS3(args) {
				return fmt.Errorf("only S3 has multipart uploads, and %q is not s3://BUCKET; \"bench write\" measures a pool", args[0])
			}
			if f.generators > bench.MaxGenerators {
				return fmt.Errorf("--generators is limited to %d", bench.MaxGenerators)
			}
			return errors.Join(f.load().Check(), f.check(cmd))
		}),
		RunE: a.generating(func(c call) error { return a.runLoad(c, f) }),
	})
	flags := cmd.Flags()
	flags.Var(&f.sizes, "size", sizeUsage+", or a range such as 4k-1M")
	flags.Var(&f.objects, "objects", objectsUsage)
	if kind != bench.Aborts {
		flags.BoolVar(&f.keep, "keep", false, "leave the objects, for \"bench clean\" to remove")
	}
	if kind == bench.Multiparts {
		flags.Var(&f.partSize, "part-size", "bytes in each part but the last")
		flags.Var(&f.parallel, "parallel", "parts in flight for each upload")
	}
	flags.Var(&f.generators, "generators", "run this load from so many processes: this one, and others that run \"bench join\"")
	if kind == bench.Mixed {
		f.mix = bench.DefaultMix
		flags.Var(&f.mix, "mix", "the weights of get, stat, put, delete and list")
	}
	if kind != bench.Mixed && kind != bench.Deletes && !kind.InParts() {
		flags.StringVar(&f.name, "name", "", "keep the objects, and share them with other runs of this `NAME` and size")
	}
	f.measureFlags.register(cmd)
	f.teamFlags.register(cmd, "the other generators")
	f.target.register(cmd)
	return cmd
}

func (a *app) runLoad(c call, f *poolBenchFlags) error {
	target, err := f.target.open(c)
	if err != nil {
		return err
	}
	load, run := f.load(), bench.NewRunID()
	if load.Reuse {
		run, f.keep = bench.NamedRunID(f.name, load.Sizes), true
	}
	if load.Objects == 0 {
		room, err := benchRoom(c, c.args[0])
		if err != nil {
			return err
		}
		if err := load.Fit(room / int64(f.generators)); err != nil {
			return advisedRoom(c, err)
		}
	}
	files, err := f.create(c)
	if err != nil {
		return err
	}
	defer files.close()
	leave, err := target.Announce(c.ctx, run)
	if err != nil {
		return err
	}
	defer leave()
	describe := func(r *bench.Result) *bench.Report { return target.Report(run, load, r) }

	if f.generators > 1 {
		team := bench.NewTeam(target, bench.TeamConfig{
			Run: run, Load: load, Generators: int(f.generators), Keep: f.keep, Log: f.csv != "",
			LostAfter: time.Duration(f.lostAfter), Note: noteAboveLine,
		})
		if err = gatherTeam(c, team, f); err == nil {
			err = a.drive(c, team, files, describe)
		}
		err = errors.Join(err, a.tidy(c, team.Progress, team.Cleanup))
	} else {
		b := bench.New(target, run, load)
		if err = a.drive(c, b, files, describe); !f.keep {
			err = errors.Join(err, a.tidy(c, b.Progress, b.Cleanup))
		}
	}
	if f.keep {
		noteKept(c, run)
	}
	return err
}

// drive measures a load and reports it. A run that is cut short prints what it
// has, and writes no file.
func (a *app) drive(c call, d bench.Driver, files *benchOutputs, describe func(*bench.Result) *bench.Report) error {
	var result *bench.Result
	err := attend(c, "", d.Progress, func() (err error) {
		if err = d.Prepare(c.ctx); err == nil {
			result, err = d.Measure(c.ctx, files.log)
		}
		return err
	})
	if result == nil {
		return err
	}
	c.dog.pause() // The rest is the command's own output.
	report := describe(result)
	if err == nil {
		err = files.commit(report)
	}
	table := os.Stdout
	if files.takeStdout() {
		table = os.Stderr
	}
	return errors.Join(a.printRun(table, report), err, report.Err())
}

// tidy gives a cleanup time of its own, so that it also follows Ctrl-C.
func (a *app) tidy(c call, progress func() bench.Progress, cleanup func(context.Context) error) error {
	ctx, dog, stop := watch(context.WithoutCancel(c.ctx), a.timeout)
	defer stop()
	if err := attend(call{ctx: ctx, dog: dog}, "", progress, func() error { return cleanup(ctx) }); err != nil {
		return withStep(fmt.Errorf("cannot clean up: %w", err), `"shoal bench clean" removes what is left.`)
	}
	return nil
}
