package cli

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

const (
	barDelay   = 300 * time.Millisecond // A quicker transfer shows no bar.
	barRefresh = 100 * time.Millisecond
)

func (a *app) progressFlag(cmd *cobra.Command) *cobra.Command {
	cmd.PersistentFlags().BoolVar(&a.noProgress, "no-progress", false, "show no progress bar on a terminal")
	return cmd
}

// showProgress draws a transfer's progress on stderr, if that is a terminal,
// until stop is called. The size may be unknownSize.
func (a *app) showProgress(label string, size int64, moved func() int64) (stop func()) {
	return a.showBar(moved, func(bars *mpb.Progress, start time.Time) *mpb.Bar { return addBar(bars, label, size, start) })
}

// showSteps is showProgress for work that is counted in some other unit.
func (a *app) showSteps(label, unit string, total int64, done func() int64) (stop func()) {
	return a.showBar(done, func(bars *mpb.Progress, start time.Time) *mpb.Bar {
		bar := bars.AddBar(0, barName(label), mpb.AppendDecorators(
			decor.CountersNoUnit("%d / %d "+unit), decor.NewElapsed(decor.ET_STYLE_GO, start, decor.WCSyncSpace)))
		bar.SetTotal(total, false)
		return bar
	})
}

func (a *app) showBar(current func() int64, add func(bars *mpb.Progress, start time.Time) *mpb.Bar) (stop func()) {
	if a.noProgress || !isTerminal(os.Stderr) || os.Getenv("TERM") == "dumb" {
		return func() {}
	}
	start := time.Now()
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		select {
		case <-quit:
			return
		case <-time.After(barDelay):
		}
		bars := mpb.New(mpb.WithOutput(os.Stderr), mpb.WithRefreshRate(barRefresh))
		bar := add(bars, start)
		for {
			bar.SetCurrent(current())
			select {
			case <-time.After(barRefresh):
			case <-quit:
				bar.Abort(true)
				bars.Wait()
				return
			}
		}
	}()
	return func() { close(quit); <-done }
}

func barName(label string) mpb.BarOption {
	const widest = 28
	if runes := []rune(label); len(runes) > widest {
		label = "…" + string(runes[len(runes)-widest+1:])
	}
	return mpb.PrependDecorators(decor.Name(label))
}

func addBar(bars *mpb.Progress, label string, size int64, start time.Time) *mpb.Bar {
	name := barName(label)
	speed := decor.NewAverageSpeed(decor.SizeB1024(0), "% .1f", start, decor.WCSyncSpace)
	if size <= 0 {
		return bars.New(0, mpb.SpinnerStyle(), name, mpb.BarWidth(1), mpb.AppendDecorators(decor.CurrentKibiByte("% .1f"), speed))
	}
	// A bar made without a total stays until it is aborted, also while the last bytes are committed.
	bar := bars.AddBar(0, name, mpb.AppendDecorators(
		decor.CountersKibiByte("% .1f / % .1f"), speed, decor.NewAverageETA(decor.ET_STYLE_GO, start, nil, decor.WCSyncSpace)))
	bar.SetTotal(size, false)
	return bar
}

// copyOut is io.Copy that returns when ctx ends, even if dst is a full pipe.
func copyOut(ctx context.Context, dst io.Writer, src io.Reader) error {
	done := make(chan error, 1)
	go func() {
		_, err := io.CopyBuffer(dst, src, make([]byte, 1<<20))
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done: // It says what it was waiting for.
		return err
	case <-time.After(time.Second):
		return context.Cause(ctx)
	}
}
