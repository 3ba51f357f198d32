//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

const (
	defaultBudget = 512 * mib
	smallBudget   = 128 * mib
	// largestOp is the most data that one op may have.
	largestOp = 128 * mib
)

// memoryLimit adds room for the largest op in flight to the small budget only.
func memoryLimit(budget, opSize int64) int64 {
	if budget < defaultBudget {
		return budget + opSize
	}
	return budget
}

func (b *bench) checkMemory(ctx context.Context, found func(finding)) error {
	// A peak never falls, so the ops grow. Each set that is read outgrows the caches.
	stages := []struct {
		size, objects int64
		depth         int
	}{{4 * kib, 100_000, 64}, {4 * mib, 128, 64}, {largestOp, 4, 4}}

	for _, budget := range []int64{defaultBudget, smallBudget} {
		err := b.withLab(ctx, shape{osdSize: max(2*gib, 6*gib/b.shrink), wire: "secure"}, func(l *lab) error {
			if budget != defaultBudget {
				if err := l.setBudget(ctx, budget); err != nil {
					return err
				}
			}
			for _, s := range stages {
				for _, write := range []bool{true, false} {
					objects := s.objects
					if write {
						objects *= 2
					}
					ld := load{write: write, size: s.size, depth: s.depth}
					if _, err := l.measureObjects(ctx, ld, max(1, objects/b.shrink), b.duration); err != nil {
						return err
					}
				}
				peaks, err := peakMemory(l.dir, l.osds)
				if err != nil {
					return err
				}
				peak, limit := slices.Max(peaks), memoryLimit(budget, s.size)/mib
				found(finding{
					fmt.Sprintf("Peak memory of an OSD, budget %d MiB, ops of up to %s", budget/mib, sizeText(s.size)),
					fmt.Sprintf("%.1f MiB", peak), fmt.Sprintf("at most %d MiB", limit), peak <= float64(limit),
				})
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

var memorySetting = regexp.MustCompile(`(?m)^memory\s*=.*\n`)

// setBudget starts the lab again with another budget for each OSD.
func (l *lab) setBudget(ctx context.Context, budget int64) error {
	if err := l.down(); err != nil {
		return err
	}
	for id := range l.osds {
		path := filepath.Join(l.dir, osdName(id), "osd.conf")
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		text = fmt.Appendf(nil, "memory = \"%dMiB\"\n%s", budget/mib, memorySetting.ReplaceAll(text, nil))
		if err := os.WriteFile(path, text, 0o600); err != nil {
			return err
		}
	}
	if err := finish(l.shoal, "lab", "up", l.dir); err != nil {
		return err
	}
	return l.settle(ctx)
}
