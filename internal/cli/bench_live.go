package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/shoal-storage/shoal/internal/bench"
	"github.com/shoal-storage/shoal/internal/units"
)

const (
	liveRefresh = 250 * time.Millisecond
	liveSamples = 5 // The rate is that of the last second.
	eraseLine   = "\r\x1b[K"
)

func showsLiveLine() bool { return isTerminal(os.Stderr) && os.Getenv("TERM") != "dumb" }

// noteAboveLine is notef while a live line may be showing.
func noteAboveLine(format string, args ...any) {
	if showsLiveLine() {
		fmt.Fprint(os.Stderr, eraseLine)
	}
	notef(format, args...)
}

// attend runs work, while its progress feeds the watchdog and, on a terminal, a live line.
func attend(c call, label string, progress func() bench.Progress, work func() error) error {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	c.dog.progress()
	helpers.Go(func() { c.dog.follow(ctx, func() int64 { return progress().Steps }) })
	if showsLiveLine() {
		helpers.Go(func() { showLive(ctx, label, progress) })
	}
	err := work()
	// After Ctrl-C it does not matter which of the run's ops was cut short.
	if cause, ok := errors.AsType[interruptError](err); ok {
		return cause
	}
	return err
}

type liveSample struct {
	at time.Time
	bench.Progress
}

func showLive(ctx context.Context, label string, progress func() bench.Progress) {
	defer fmt.Fprint(os.Stderr, eraseLine)
	ticker := time.NewTicker(liveRefresh)
	defer ticker.Stop()
	began := time.Now()
	recent := []liveSample{{began, progress()}}
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := liveSample{time.Now(), progress()}
		if last := recent[len(recent)-1]; now.Activity != last.Activity || now.Done < last.Done {
			began, recent = last.at, []liveSample{{at: last.at}}
		}
		recent = append(recent[max(0, len(recent)+1-liveSamples):], now)
		line := label + liveText(now.at.Sub(began), recent[0], now)
		// A line that wraps cannot be erased.
		if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 0 {
			line = line[:min(len(line), width-1)]
		}
		fmt.Fprint(os.Stderr, eraseLine+line)
	}
}

func liveText(elapsed time.Duration, then, now liveSample) string {
	switch {
	case now.Activity == bench.Waiting:
		return "waiting"
	case now.Activity != bench.Measuring && now.Total > 0:
		return fmt.Sprintf("%s: %d of %d", now.Activity, now.Done, now.Total)
	case now.Activity != bench.Measuring:
		return fmt.Sprintf("%s: %d", now.Activity, now.Done)
	}
	seconds := now.at.Sub(then.at).Seconds()
	return fmt.Sprintf("%.0f s: %.0f ops/s, %s/s, %s, %s", elapsed.Seconds(), float64(now.Done-then.Done)/seconds,
		units.Format(int64(float64(now.Bytes-then.Bytes)/seconds)), count(now.Done, "op"), count(now.Errors, "error"))
}
