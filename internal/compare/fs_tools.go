//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/shoal-storage/shoal/internal/units"
)

// fileTool is a program that is run alike on every file system, each time on a new mount.
type fileTool struct {
	name, program string
	rows          []fileRow
	files         int64 // That its folder has at the start.
	// measure runs it in an own folder, and gives a pace for each row.
	measure func(ctx context.Context, b *bench, dir string) ([]pace, error)
}

// fileRow is one figure of a tool.
type fileRow struct {
	label  string
	rivals []string // Shoal has to be ahead of these.
	// With an amount, the row shows the seconds that so much took, and Shoal has to be within some.
	amount float64
	within time.Duration
}

func (o options) allFileTools() []fileTool {
	return []fileTool{
		postmark("fs-postmark-small", 500, 5000/o.shrink, 1),
		postmark("fs-postmark-large", max(500/o.shrink, 20), max(500/o.shrink, 10), 100), // Fewer transactions crash it.
		listing(10_000 / o.shrink),
		bonnieData(max(256/o.shrink, 16)),
		bonnieBytes(max(3/o.shrink, 1)),
		bonnieFiles(max(o.bonnieFiles/o.shrink, 1)),
	}
}

// postmark scales the default sizes of its files.
func postmark(name string, files, transactions, scale int64) fileTool {
	low, high := 500*scale, 10_000*scale
	label := fmt.Sprintf("postmark, %d files of up to %s, %s transactions, a second", files, units.Format(high), whole(float64(transactions)))
	return fileTool{
		name: name, program: "postmark", rows: []fileRow{{label: label, rivals: []string{s3fsName, cephFSName}}},
		measure: func(ctx context.Context, b *bench, dir string) ([]pace, error) {
			script := filepath.Join(b.dir, "postmark")
			text := fmt.Appendf(nil, "set number %d\nset transactions %d\nset size %d %d\nrun\nquit\n", files, transactions, low, high)
			if err := os.WriteFile(script, text, 0o600); err != nil {
				return nil, err
			}
			t, err := record(ctx, b.limit, dir, "postmark", script)
			if err != nil {
				return nil, err
			}
			p, err := parsePostmark(t, files, transactions)
			return []pace{p}, err
		},
	}
}

func listedFile(i int64) string { return fmt.Sprintf("file-%05d", i) }

func listing(files int64) fileTool {
	label := fmt.Sprintf("`ls -l` of %s files on a cold mount, seconds", whole(float64(files)))
	return fileTool{
		name: "fs-ls", program: "ls", files: files,
		rows: []fileRow{{label: label, rivals: []string{s3fsName}, amount: float64(files), within: time.Second}},
		measure: func(ctx context.Context, b *bench, dir string) ([]pace, error) {
			t, err := record(ctx, b.limit, dir, "ls", "-l")
			if err != nil {
				return nil, err
			}
			p, err := parseListing(t, files)
			return []pace{p}, err
		},
	}
}

// bonnie is a part of a run of bonnie++, so that a slow part does not cost the others' figures.
func bonnie(name string, rows []fileRow, phases []bonniePhase, flags ...string) fileTool {
	return fileTool{
		name: name, program: "bonnie++", rows: rows,
		measure: func(ctx context.Context, b *bench, dir string) ([]pace, error) {
			t, err := record(ctx, b.limit, dir, append([]string{"bonnie++", "-u", "root", "-m", "bench"}, flags...)...)
			if err != nil {
				return nil, err
			}
			paces := make([]pace, len(phases))
			for i, phase := range phases {
				if paces[i], err = parseBonnie(t, phase); err != nil {
					return nil, err
				}
			}
			return paces, nil
		},
	}
}

func bonnieDataPhases(mebibytes float64) []bonniePhase {
	return []bonniePhase{
		{11, kib, "Writing intelligently...", "done", mebibytes},
		{13, kib, "Rewriting...", "done", mebibytes},
		{17, kib, "Reading intelligently...", "done", mebibytes},
		{19, 1, "start 'em...", "\n", 8192},
	}
}

func bonnieData(mebibytes int64) fileTool {
	var rows []fileRow
	for _, what := range []string{"block writes, MiB/s", "rewrites, MiB/s", "block reads, MiB/s", "seeks/s"} {
		rows = append(rows, fileRow{label: fmt.Sprintf("bonnie++, %d MiB, %s", mebibytes, what)})
	}
	return bonnie("fs-bonnie-data", rows, bonnieDataPhases(float64(mebibytes)), "-r", fmt.Sprint(mebibytes/2), "-s", fmt.Sprint(mebibytes), "-n", "0", "-f")
}

// bonnieBytes makes a system call for each byte. The block phases cannot be left out, so they are short.
func bonnieBytes(mebibytes int64) fileTool {
	label := fmt.Sprintf("bonnie++, %d MiB a byte at a time, ", mebibytes)
	return bonnie("fs-bonnie-bytes", []fileRow{{label: label + "writes, KiB/s"}, {label: label + "reads, KiB/s"}}, []bonniePhase{
		{9, 1, "Writing a byte at a time...", "done", float64(mebibytes * kib)},
		{15, 1, "Reading a byte at a time...", "done", float64(mebibytes * kib)},
	}, "-r", "0", "-s", "16", "-n", "0", fmt.Sprint("-f", mebibytes))
}

// bonnieFiles counts files in 1,024s, as bonnie++ does.
func bonnieFiles(count int64) fileTool {
	var (
		rows   []fileRow
		phases []bonniePhase
	)
	files := float64(count * 1024)
	for _, order := range []string{"sequential", "random"} {
		for _, step := range []struct {
			verb, what string
			rivals     []string
		}{{"Create", "creates", []string{s3fsName}}, {"Stat", "stats", nil}, {"Delete", "deletes", []string{s3fsName}}} {
			rows = append(rows, fileRow{label: fmt.Sprintf("bonnie++, %s files, %s %s/s", whole(files), order, step.what), rivals: step.rivals})
			phases = append(phases, bonniePhase{26 + 2*len(phases), 1, step.verb + " files in " + order + " order...", "done", files})
		}
	}
	return bonnie("fs-bonnie-files", rows, phases, "-r", "128", "-s", "0", "-n", fmt.Sprint(count))
}
