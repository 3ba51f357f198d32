//go:build linux

package main

import (
	"context"
	_ "embed"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/shoal-storage/shoal/internal/units"
)

// checkFileWrite stores one file with shoal put and on a mount, each time in a new lab.
func (b *bench) checkFileWrite(ctx context.Context, found func(finding)) error {
	return b.withLargeFile(func(f largeFile) error {
		var puts, writes sample
		write := func(dir string) error {
			path := filepath.Join(dir, "upload")
			err := f.timed(ctx, &writes, "dd to a mount", func() error {
				_, err := output(ctx, "dd", "if="+f.file.Name(), "of="+path, "bs=1M") // It fails if close does.
				return err
			})
			if err != nil {
				return err
			}
			info, err := os.Stat(path)
			if err == nil && info.Size() != f.size {
				err = fmt.Errorf("the file has %d bytes of %d", info.Size(), f.size)
			}
			return err
		}
		for range b.runs {
			if err := f.timePut(ctx, &puts); err != nil {
				return err
			}
			if err := b.withLab(ctx, f.shape, func(l *lab) error { return b.withMount(ctx, l.mountDaemon, toolLimit, write) }); err != nil {
				return err
			}
		}
		what := fmt.Sprintf("Writing %s to a mount, against `shoal put`", units.Format(f.size))
		found(takesAtMost(what, float64(f.size)/mib/writes.median(), float64(f.size)/mib/puts.median(), 1.1))
		return nil
	})
}

// takesAtMost judges a time by the largest multiple of another that it may be. The ratio is rounded up.
func takesAtMost(what string, seconds, base, most float64) finding {
	percent := math.Ceil(seconds/base*100 - 1e-9)
	return finding{
		what:     what,
		measured: fmt.Sprintf("%.2f times as long: %.3g s against %.3g s", percent/100, seconds, base),
		target:   fmt.Sprint("at most ", most),
		met:      percent <= hundredths(most),
	}
}

const csvCheck = "fs-csv"

//go:embed rewrite_csv.py
var rewriteCSV string

// checkRewrites lets a mount and boto3 take turns in one lab. A turn is short, so there are more than of other runs.
func (b *bench) checkRewrites(ctx context.Context, found func(finding)) error {
	const rewrites, turns = 100, 5
	python, err := findBoto3(ctx)
	if err != nil {
		return err
	}
	return b.withGateway(ctx, gib, func(l *lab, g *gateway) error {
		script := filepath.Join(l.dir, "rewrite_csv.py")
		if err := os.WriteFile(script, []byte(rewriteCSV), 0o600); err != nil {
			return err
		}
		turn := func(times *sample, where ...string) error {
			args := g.isolated(append([]string{python, "-I", script, fmt.Sprint(rewrites)}, where...)...)
			out, err := output(ctx, args[0], args[1:]...)
			if err != nil {
				return err
			}
			seconds, err := parseSeconds(out)
			*times = append(*times, seconds)
			return err
		}
		return b.withMount(ctx, l.mountDaemon, startLimit, func(dir string) error {
			var mounted, direct sample
			for range turns {
				if err := turn(&mounted, "file", filepath.Join(dir, "table.csv")); err != nil {
					return err
				}
				if err := turn(&direct, "s3", g.url, region, bucket, g.keyFile()); err != nil {
					return err
				}
			}
			what := fmt.Sprintf("Rewriting a small CSV file %d times on a mount, against boto3", rewrites)
			found(takesAtMost(what, mounted.median(), direct.median(), 1))
			return nil
		})
	})
}
