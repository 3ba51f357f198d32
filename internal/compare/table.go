//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/sleep"
)

// cluster is either system.
type cluster interface {
	folder() string
	// environment leads a tool to this cluster, and to no other.
	environment() []string
	// measureObjects writes up to so many new objects, or reads among so many.
	measureObjects(ctx context.Context, l load, objects int64, d time.Duration) (work, error)
	createImage(ctx context.Context, name string, size int64) (image, error)
}

// shoalName stands beside Ceph's media settings as the name of a system.
const shoalName = "Shoal"

type cell struct{ system, row string }

// table is the figures of all runs of one layout.
type table struct {
	shape   shape
	rows    []row
	media   []string
	figures map[cell]sample
	memory  map[string]sample // Each OSD's peak in each run, by system: run after run, in the order of their ids.
}

// tables has an empty table for each layout of which a row is selected.
func (o options) tables() []*table {
	var tables []*table
	for _, l := range []layout{threeCopies, erasureCoded, behindGateway} {
		rows := slices.DeleteFunc(slices.Clone(o.rows), func(r row) bool { return r.layout != l })
		if len(rows) > 0 {
			tables = append(tables, &table{
				shape: o.tableShape(l), rows: rows, media: o.media, figures: map[cell]sample{}, memory: map[string]sample{},
			})
		}
	}
	return tables
}

// measureTable lets the systems take turns, each time in a new cluster, so that
// no system's deferred work runs during another's rows. After an error the
// table has what was measured until then.
func (b *bench) measureTable(ctx context.Context, t *table) error {
	for run := 1; run <= b.runs; run++ {
		for _, media := range b.media {
			err := b.withCeph(ctx, t.shape, media, func(c *ceph) error {
				return b.measureRows(ctx, t, c, media, fmt.Sprintf("run %d, Ceph (%s)", run, media))
			})
			if err != nil {
				return err
			}
		}
		err := b.withLab(ctx, t.shape, func(l *lab) error {
			return b.measureRows(ctx, t, l, shoalName, fmt.Sprintf("run %d, Shoal", run))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) measureRows(ctx context.Context, t *table, c cluster, system, label string) error {
	c, err := b.front(ctx, t.shape.layout, c)
	if err != nil {
		return fmt.Errorf("%s: %w", label, err)
	}
	// New daemons, such as Ceph's manager, are busy for some seconds.
	if err := sleep.For(ctx, 5*time.Second/time.Duration(b.shrink)); err != nil {
		return err
	}
	var images []image
	measure := func(l load) (_ work, err error) {
		if l.images == 0 {
			return c.measureObjects(ctx, l, b.objects(t.shape, l), b.duration)
		}
		if len(images) != l.images {
			if images, err = filledImages(ctx, c, l.images, b.imageSize(l.images)); err != nil {
				return work{}, err
			}
		}
		return measureImages(ctx, c, images, l, b.duration)
	}
	for _, r := range t.rows {
		done, err := measure(r.load)
		if err != nil {
			return fmt.Errorf("%s, %s: %w", label, r.name, err)
		}
		figure, at := r.figure(done.rate()), cell{system, r.name}
		t.figures[at] = append(t.figures[at], figure)
		say(fmt.Sprintf("%s: %-17s %8s  %v", label, r.name, whole(figure), r.load))
	}
	peaks, err := peakMemory(c.folder(), t.shape.layout.osds())
	if err != nil {
		return err
	}
	t.memory[system] = append(t.memory[system], peaks...)
	say(fmt.Sprintf("%s: the OSDs peaked at %s MiB", label, peaks.spread()))
	return nil
}
