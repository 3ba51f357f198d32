//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/shoal-storage/shoal/internal/sleep"
)

// check measures Shoal against a target of its own.
type check struct {
	name   string
	fio    bool
	mounts bool
	run    func(b *bench, ctx context.Context, found func(finding)) error
}

var allChecks = []check{
	{name: "memory", run: (*bench).checkMemory},
	{name: "idle", run: (*bench).checkIdle},
	{name: "wire", run: (*bench).checkWire},
	{name: "growth", run: (*bench).checkGrowth},
	{name: "overwrite", run: (*bench).checkOverwrite, fio: true},
	{name: "s3-multipart", run: (*bench).checkMultipart},
	{name: "s3-list", run: (*bench).checkListing},
	crowd{90, 10 * mib}.check(),
	crowd{60, 60 * mib}.check(),
	crowd{60, 100 * mib}.check(),
	{name: "fs-write", run: (*bench).checkFileWrite, mounts: true},
	{name: csvCheck, run: (*bench).checkRewrites, mounts: true},
	{name: "fs-ceiling", run: (*bench).checkCeiling},
}

// group keeps the file system apart, so that all else can be selected without root.
func (c check) group() string {
	if strings.HasPrefix(c.name, "fs-") {
		return "fs-checks"
	}
	return "checks"
}

// finding without a target is only reported.
type finding struct {
	what, measured, target string
	met                    bool
}

// keeps judges a rate under a burden against the rate without it.
func keeps(what string, burdened, base float64) finding { return ratioOf(what, burdened, base, 0.7) }

// ratioOf judges a rate by the least share of another that it has to reach.
func ratioOf(what string, rate, base, least float64) finding {
	return finding{
		what:     what,
		measured: fmt.Sprintf("%.0f%%: %s against %s", hundredths(rate/base), whole(rate), whole(base)),
		target:   fmt.Sprintf("at least %.0f%%", hundredths(least)),
		met:      reaches(rate/base, least),
	}
}

// runChecks goes on after a check that fails, since each has a lab of its own.
func (b *bench) runChecks(ctx context.Context) error {
	var (
		lines    [][]string
		failures []error
	)
	for _, c := range b.checks {
		err := c.run(b, ctx, func(f finding) {
			if f.target == "" {
				say(f.what + ": " + f.measured)
				lines = append(lines, []string{f.what, f.measured, "", ""})
				return
			}
			say(fmt.Sprintf("%s: %s; target %s: %s", f.what, f.measured, f.target, verdict(f.met)))
			lines = append(lines, []string{f.what, f.measured, f.target, verdict(f.met)})
		})
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", c.name, err))
			if ctx.Err() != nil {
				break
			}
			reason, _, _ := strings.Cut(err.Error(), "\n")
			say(c.name + " failed: " + reason)
			lines = append(lines, []string{c.name, "", "", "**failed**"})
		}
	}
	if len(lines) > 0 {
		fmt.Printf("\n%s\n", markdown([]string{"Check", "Measured", "Target", "Verdict"}, lines))
	}
	return errors.Join(failures...)
}

// shrunk divides a long wait, and keeps it in whole seconds.
func (o options) shrunk(d time.Duration) time.Duration {
	return max(time.Second, (d / time.Duration(o.shrink)).Truncate(time.Second))
}

func (b *bench) checkIdle(ctx context.Context, found func(finding)) error {
	return b.withLab(ctx, shape{osdSize: defaultOSDSize}, func(l *lab) error {
		if err := sleep.ForCause(ctx, b.shrunk(3*time.Second)); err != nil {
			return err
		}
		before, err := l.cpuTime()
		if err != nil {
			return err
		}
		start := time.Now()
		if err := sleep.ForCause(ctx, b.shrunk(30*time.Second)); err != nil {
			return err
		}
		after, err := l.cpuTime()
		if err != nil {
			return err
		}
		const limit = 5
		percent := 100 * (after - before).Seconds() / time.Since(start).Seconds()
		found(finding{"CPU of an idle lab", fmt.Sprintf("%.2f%% of one core", percent), fmt.Sprintf("under %d%%", limit), percent < limit})
		return nil
	})
}

// cpuTime is what all of the lab's daemons have used.
func (l *lab) cpuTime() (time.Duration, error) {
	files, err := filepath.Glob(filepath.Join(l.dir, "run", "*.pid"))
	if err != nil || len(files) <= l.osds {
		return 0, errors.Join(err, fmt.Errorf("found only %d daemons in %s", len(files), l.dir))
	}
	var total time.Duration
	for _, file := range files {
		daemon := strings.TrimSuffix(filepath.Base(file), ".pid")
		pid, err := daemonPID(l.dir, daemon)
		if err != nil {
			return 0, err
		}
		used, err := cpuTime(pid)
		if err != nil {
			return 0, fmt.Errorf("%s has died: %w", daemon, err)
		}
		total += used
	}
	return total, nil
}

func (b *bench) checkWire(ctx context.Context, found func(finding)) error {
	rates := map[string]sample{}
	for run := 1; run <= b.runs; run++ {
		for _, wire := range []string{"crc", "secure"} {
			s := shape{osdSize: b.osdSize, wire: wire}
			err := b.withLab(ctx, s, func(l *lab) error {
				done, err := l.measureObjects(ctx, smallWrites, b.objects(s, smallWrites), b.duration)
				if err != nil {
					return err
				}
				rates[wire] = append(rates[wire], done.rate())
				say(fmt.Sprintf("run %d, wire %s: %s writes/s", run, wire, whole(done.rate())))
				return nil
			})
			if err != nil {
				return err
			}
		}
	}
	found(keeps("4 KiB writes/s, encrypted against `--wire crc`", rates["secure"].median(), rates["crc"].median()))
	return nil
}
