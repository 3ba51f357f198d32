//go:build linux

package main

import (
	"context"
	"fmt"
	"time"
)

// windows turns running totals into the rate between each two of them.
type windows struct {
	length time.Duration
	last   work
	rates  sample
}

// add reports whether total ends a window. fio's final report may follow the one
// before it at once, and so short a span says nothing.
func (w *windows) add(total work) bool {
	span := total.since(w.last)
	if span.Seconds < w.length.Seconds()/2 {
		return false
	}
	w.last, w.rates = total, append(w.rates, span.rate())
	return true
}

// checkOverwrite is one unbroken job, which leaves the OSDs no pause to tidy up in.
func (b *bench) checkOverwrite(ctx context.Context, found func(finding)) error {
	const count = 10
	osdSize := max(512*mib, 2*gib/b.shrink)
	return b.withLab(ctx, shape{osdSize: osdSize, wire: "crc"}, func(l *lab) error {
		// Every OSD has a copy of the whole image.
		size := (osdSize*8/10 + fillBlock - 1) / fillBlock * fillBlock
		images, err := filledImages(ctx, l, 1, size)
		if err != nil {
			return err
		}
		w := windows{length: b.shrunk(time.Minute)}
		seconds := int(w.length.Seconds())
		err = fio(ctx, l, images, load{write: true, size: 4 * kib, depth: 128}, func(total work) {
			if w.add(total) {
				say(fmt.Sprintf("overwrites up to %.0f s: %s writes/s", total.Seconds, whole(w.rates[len(w.rates)-1])))
			}
		}, append(lasting(count*w.length), fmt.Sprint("--status-interval=", seconds))...)
		if err != nil {
			return err
		}
		if len(w.rates) < 2 || w.rates[0] == 0 {
			return fmt.Errorf("fio gave no first and last rate, but %v", w.rates)
		}
		what := fmt.Sprintf("4 KiB overwrites/s on disks 80%% full: the last %d s of %d against the first", seconds, count*seconds)
		found(keeps(what, w.rates[len(w.rates)-1], w.rates[0]))
		return nil
	})
}
