package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/bench"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

type speedtestFlags struct {
	size   size
	step   duration
	target targetFlags
}

func (f *speedtestFlags) sizes() []int64 {
	if f.size != 0 {
		return []int64{int64(f.size)}
	}
	return []int64{4 << 10, 4 << 20}
}

// poolTraits are what a bucket does not tell.
type poolTraits struct {
	Copies int           `json:"copies"`
	Ack    rados.AckMode `json:"ack"`
}

type speedtestReport struct {
	Pool     string `json:"pool"`
	Endpoint string `json:"endpoint,omitempty"`
	*poolTraits
	Results []*bench.Peak `json:"results"`
}

func (a *app) benchSpeedtest() *cobra.Command {
	f := &speedtestFlags{step: duration(2 * time.Second)}
	cmd := a.jsonFlag(speedtestJSON, &cobra.Command{
		Use:   "speedtest [POOL]",
		Short: "Find the cluster's best rates, and each OSD's share",
		Long: `Put and get small and large objects, doubling the ops in flight until the rate
stops growing. Without POOL it makes a pool of its own, and removes that afterwards.`,
		ValidArgsFunction: a.completePool,
		Args: cobra.MatchAll(argsOfUse, func(*cobra.Command, []string) error {
			size := f.sizes()[0]
			return bench.Load{Kind: bench.Reads, Sizes: bench.Sizes{Min: size, Max: size}, Concurrency: 1, Duration: time.Duration(f.step)}.Check()
		}),
		RunE: a.generating(func(c call) error {
			run := bench.NewRunID()
			if len(c.args) > 0 {
				target, err := f.target.open(c)
				if err != nil {
					return err
				}
				return a.speedtest(c, f, run, target, c.args[0])
			}
			name := run.ScratchPool()
			err := bench.CreateScratchPool(c.ctx, c.client, name)
			if errors.Is(err, fs.ErrPermission) {
				return withStep(err, `Making a pool needs an admin's key. Name one to use: "shoal bench speedtest POOL".`)
			}
			var pool bench.Pool
			if err == nil {
				pool, err = benchPool(c, name)
			}
			if err == nil {
				err = a.speedtest(c, f, run, pool, name)
			}
			// Even a creation that failed may have taken effect.
			return errors.Join(err, a.tidy(c, func() bench.Progress { return bench.Progress{} }, func(ctx context.Context) error {
				if err := c.client.RemovePool(ctx, name); !errors.Is(err, librados.ErrNoPool) {
					return err
				}
				return nil
			}))
		}),
	})
	cmd.Flags().Var(&f.size, "size", "try only objects of this size (default 4KiB and 4MiB)")
	cmd.Flags().Var(&f.step, "step", "how long to measure each concurrency")
	f.target.register(cmd)
	return cmd
}

var speedtestJSON jsonDoc[speedtestReport]

func (a *app) speedtest(c call, f *speedtestFlags, run bench.RunID, target bench.Target, name string) error {
	leave, err := target.Announce(c.ctx, run)
	if err != nil {
		return err
	}
	defer leave()
	room, err := benchRoom(c, name)
	if err != nil {
		return err
	}
	report := speedtestReport{Pool: name}
	if bucket, ok := target.(*bench.Bucket); ok {
		report.Endpoint = bucket.Endpoint()
	} else if p := clustermap.Of(c.client).PoolNamed(name); p != nil {
		report.poolTraits = &poolTraits{p.Size, p.Ack}
	}
	for i, size := range f.sizes() {
		test, err := bench.NewSpeedtest(target, run, i, size, time.Duration(f.step), room)
		if err != nil {
			return err
		}
		err = attend(c, "", test.Progress, func() error { return test.Prepare(c.ctx) })
		for _, op := range []bench.Op{bench.Put, bench.Get} {
			if label := fmt.Sprintf("%v %s", op, units.Format(size)); err == nil {
				err = attend(c, label+", ", test.Progress, func() error {
					peak, err := test.Climb(c.ctx, op, func(l bench.Level) {
						noteAboveLine("%s, %d in flight: %s ops/s", label, l.Concurrency, bench.Decimal(l.OpsPerSecond))
					})
					report.Results = append(report.Results, peak)
					return err
				})
			}
		}
		// In a pool of its own too, so that the next size finds the same room.
		c.dog.pause()
		err = errors.Join(err, a.tidy(c, test.Progress, test.Cleanup))
		c.dog.resume()
		if err != nil {
			return err
		}
	}
	if a.json {
		return speedtestJSON.print(report)
	}
	return report.print()
}

func (r speedtestReport) print() error {
	t := newTable(os.Stdout)
	if r.poolTraits != nil {
		fmt.Fprintf(t, "the best rates from this host, with size %d and ack %s\n\n", r.Copies, r.Ack)
	} else {
		fmt.Fprintf(t, "the best rates from this host, on %s\n\n", display(r.Pool))
	}
	printHeads(t, append([]string{"work", "in flight"}, bench.FigureHeads...)...)
	work := func(p *bench.Peak) string { return p.Op + " " + units.Format(p.Size) }
	for _, p := range r.Results {
		printRow(t, fmt.Sprintf("%s\t%d", work(p), p.Concurrency), p.Cells())
	}
	if r.Endpoint == "" {
		fmt.Fprintln(t)
		printHeads(t, "work", "primary", "share", "ops/s", "bytes/s", "mean ms")
	}
	for _, p := range r.Results {
		for _, o := range p.OSDs {
			fmt.Fprintf(t, "%s\tosd.%d\t%.1f%%\t%s\t%s\t%s\n", work(p), o.OSD, 100*o.Share,
				bench.Decimal(o.OpsPerSecond), units.Format(int64(o.BytesPerSecond)), bench.Decimal(o.MeanLatency))
		}
	}
	if err := t.Flush(); err != nil {
		return err
	}
	for _, p := range r.Results {
		if p.Limited {
			notef("%s was still growing with %d in flight, the most that fit; the cluster may do more", work(p), p.Concurrency)
		}
	}
	return nil
}
