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

// teamFlags bound the waits of generators for each other.
type teamFlags struct{ wait, lostAfter duration }

func (f *teamFlags) register(cmd *cobra.Command, whom string) {
	f.wait, f.lostAfter = duration(10*time.Minute), duration(15*time.Second)
	cmd.Flags().Var(&f.wait, "wait", "how long to wait for "+whom+" to turn up")
	cmd.Flags().Var(&f.lostAfter, "lost-after", "how long "+whom+" may then be silent")
}

// meet runs a wait for other people's commands, which --wait bounds in place of --timeout.
func (f *teamFlags) meet(c call, wait func(context.Context) error) (expired bool, err error) {
	c.dog.pause()
	defer c.dog.resume()
	late := fmt.Errorf("gave up after %v", time.Duration(f.wait))
	ctx, cancel := context.WithTimeoutCause(c.ctx, time.Duration(f.wait), late)
	defer cancel()
	err = wait(ctx)
	return errors.Is(err, late), err
}

func gatherTeam(c call, team *bench.Team, f *poolBenchFlags) error {
	notef(`waiting for %s; start each with "shoal bench join %s"`, count(int(f.generators)-1, "more generator"), c.args[0])
	var have int
	expired, err := f.meet(c, func(ctx context.Context) (err error) {
		have, err = team.Gather(ctx)
		return err
	})
	if expired {
		return withStep(err, "There were %d of %d, counting this one. Start the others, or allow more time with --wait.", have, f.generators)
	}
	return err
}

func (a *app) benchJoin() *cobra.Command {
	var (
		f      teamFlags
		target targetFlags
	)
	cmd := a.jsonFlag(runJSON, &cobra.Command{
		Use:   "join POOL",
		Short: "Be one of the generators of a run that is started elsewhere",
		Long: `Wait for a run on POOL that was given --generators, do a share of it, and exit.
The generators talk through the cluster or the bucket, and open no port.`,
		Example: "  shoal bench join photos                   # on two hosts\n  shoal bench mixed photos --generators 3   # on a third",
		RunE:    a.generating(func(c call) error { return a.runHelper(c, &f, &target) }),
	})
	f.register(cmd, "the coordinator")
	target.register(cmd)
	return cmd
}

func (a *app) runHelper(c call, f *teamFlags, where *targetFlags) error {
	target, err := where.open(c)
	if err != nil {
		return err
	}
	h, err := bench.NewHelper(c.ctx, target, time.Duration(f.lostAfter))
	if err != nil {
		return err
	}
	notef(`waiting for a run such as "shoal bench mixed %s --generators 2"`, c.args[0])
	var (
		run    bench.RunID
		load   bench.Load
		keep   bool
		result *bench.Result
	)
	expired, err := f.meet(c, func(ctx context.Context) (err error) {
		run, load, keep, err = h.Join(ctx)
		return err
	})
	if expired {
		err = withStep(fmt.Errorf("%w while waiting for a run to start", err), "Start one with --generators, or allow more time with --wait.")
	}
	if err == nil {
		err = attend(c, "", h.Progress, func() (err error) {
			result, err = h.Work(c.ctx, run)
			return err
		})
	}
	left := a.tidy(c, h.Progress, func(ctx context.Context) error { return h.Cleanup(ctx, err) })
	if keep {
		noteKept(c, run)
	}
	if err != nil {
		return errors.Join(err, left)
	}
	report := target.Report(run, load, result)
	return errors.Join(a.printRun(os.Stdout, report), report.Err(), left)
}
