package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/bench"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

const (
	maxConcurrency = 4096
	maxInFlight    = 4 << 30 // Bytes.
	maxReadObjects = 10_000_000
)

// benchFlags describe a run of "bench write" or "bench read".
type benchFlags struct {
	read                 bool
	size                 size
	concurrency, objects number
	duration             duration
	keep                 bool
}

func (a *app) bench() *cobra.Command {
	return group("bench", "Measure a pool's speed",
		a.benchCommand(false, "write POOL", "Write new objects for a time",
			"stop early after this many (default: as many as fit in half of the free space)"),
		a.benchCommand(true, "read POOL", "Write a set of objects, then read them at random and check every byte",
			"objects to read from (default 10000, or fewer to stay within 256 MiB)"))
}

func (a *app) benchCommand(read bool, use, short, objectsUsage string) *cobra.Command {
	f := &benchFlags{read: read, size: 4 << 10, concurrency: 64, duration: duration(10 * time.Second)}
	cmd := a.jsonFlag(&cobra.Command{
		Use: use, Short: short,
		Args: cobra.MatchAll(argsOfUse, func(*cobra.Command, []string) error { return f.check() }),
		RunE: a.connected(func(c call) error { return a.runBench(c, f) }),
	})
	flags := cmd.Flags()
	flags.Var(&f.size, "size", "bytes in each object")
	flags.Var(&f.concurrency, "concurrency", "ops in flight")
	flags.Var(&f.duration, "duration", "how long to measure")
	flags.Var(&f.objects, "objects", objectsUsage)
	flags.BoolVar(&f.keep, "keep", false, "leave the objects in the pool")
	return cmd
}

func (f *benchFlags) check() error {
	switch {
	case f.size > rados.MaxObject:
		return fmt.Errorf("--size is limited to %s, the size of a plain object", units.Format(rados.MaxObject))
	case f.concurrency > maxConcurrency:
		return fmt.Errorf("--concurrency is limited to %d", maxConcurrency)
	case int64(f.size)*int64(f.concurrency) > maxInFlight:
		return fmt.Errorf("--size times --concurrency is limited to %s; lower one of them", units.Format(maxInFlight))
	case f.read && f.objects > maxReadObjects:
		return fmt.Errorf("--objects is limited to %d", maxReadObjects)
	}
	return nil
}

// config fills in the number of objects, so that a run without flags cannot fill the cluster.
func (f *benchFlags) config(c call) (bench.Config, error) {
	config := bench.Config{Size: int(f.size), Concurrency: int(f.concurrency), Duration: time.Duration(f.duration), Objects: int64(f.objects)}
	if config.Objects != 0 {
		return config, nil
	}
	status, err := c.client.Status(c.ctx)
	if err != nil {
		return config, err
	}
	var free, copies int64 = 0, 1
	for _, o := range status.OSDs {
		free += o.Size - o.Used
	}
	for _, p := range status.Pools {
		if p.Name == c.args[0] {
			copies = int64(p.Size)
		}
	}
	config.Objects = free / 2 / copies / max(int64(f.size), 4096)
	if f.read {
		config.Objects = min(config.Objects, 10_000, 256<<20/int64(f.size))
	}
	config.Objects = max(1, config.Objects)
	return config, nil
}

// benchPool fits a Pool to what the benchmark needs.
type benchPool struct{ pool *librados.Pool }

func (p benchPool) Put(ctx context.Context, name string, data []byte) error {
	return p.pool.Put(ctx, name, data)
}

func (p benchPool) ReadAt(ctx context.Context, name string, buf []byte, off int64) (int, error) {
	return p.pool.ReadAt(ctx, name, buf, off)
}

func (p benchPool) Remove(ctx context.Context, name string) error { return p.pool.Remove(ctx, name) }

func (a *app) runBench(c call, f *benchFlags) error {
	stopProfiles, err := serveProfiles("")
	if err != nil {
		return err
	}
	defer stopProfiles()
	pool, err := c.client.Pool(c.ctx, c.args[0])
	if err != nil {
		return err
	}
	config, err := f.config(c)
	if err != nil {
		return err
	}
	b := bench.New(benchPool{pool}, config)
	result, err := measure(c, b, f.read)
	if err == nil {
		err = a.printBench(c.args[0], f, result)
	}
	if f.keep {
		notef("the objects' names start with %s", b.Prefix())
		return err
	}
	// It gets time of its own, so that it also follows Ctrl-C.
	ctx, dog, stop := watch(context.WithoutCancel(c.ctx), a.timeout)
	defer stop()
	go dog.follow(ctx, b.Done)
	if failed := b.Cleanup(ctx); failed != nil {
		err = errors.Join(err, fmt.Errorf("objects whose names start with %s are left in the pool: %w", b.Prefix(), failed))
	}
	return err
}

func measure(c call, b *bench.Bench, read bool) (bench.Result, error) {
	go c.dog.follow(c.ctx, b.Done)
	if !read {
		return b.Write(c.ctx)
	}
	if err := b.Fill(c.ctx); err != nil {
		return bench.Result{}, err
	}
	return b.Read(c.ctx)
}

func (a *app) printBench(pool string, f *benchFlags, r bench.Result) error {
	kind := "write"
	if f.read {
		kind = "read"
	}
	rate := float64(r.Ops) / r.Elapsed.Seconds()
	ms := func(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
	l := r.Latency
	if a.json {
		return writeJSON(os.Stdout, struct {
			Op             string             `json:"op"`
			Pool           string             `json:"pool"`
			Size           size               `json:"size"`
			Concurrency    number             `json:"concurrency"`
			Ops            int64              `json:"ops"`
			Seconds        float64            `json:"seconds"`
			OpsPerSecond   float64            `json:"ops_per_second"`
			BytesPerSecond float64            `json:"bytes_per_second"`
			Latency        map[string]float64 `json:"latency_ms"`
		}{kind, pool, f.size, f.concurrency, r.Ops, r.Elapsed.Seconds(), rate, math.Round(rate * float64(f.size)), map[string]float64{
			"mean": ms(l.Mean), "p50": ms(l.P50), "p90": ms(l.P90), "p99": ms(l.P99), "p999": ms(l.P999), "max": ms(l.Max),
		}})
	}
	t := newTable(os.Stdout)
	fmt.Fprintf(t, "work\t%s of %s, %d in flight, in %.1f s\n", count(r.Ops, kind), units.Format(int64(f.size)), f.concurrency, r.Elapsed.Seconds())
	fmt.Fprintf(t, "rate\t%.0f ops/s, %s/s\n", rate, units.Format(int64(rate*float64(f.size))))
	fmt.Fprintf(t, "latency\tmean %.2f ms, p50 %.2f, p90 %.2f, p99 %.2f, p99.9 %.2f, max %.2f\n", ms(l.Mean), ms(l.P50), ms(l.P90), ms(l.P99), ms(l.P999), ms(l.Max))
	return t.Flush()
}
