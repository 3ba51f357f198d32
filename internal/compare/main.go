//go:build linux

// Command compare measures Shoal beside Ceph on this machine, and then against
// the targets that concern Shoal alone. It drives the real programs, and is run
// from the root of the repository. docs/performance.md describes the method.
//
// Figures go to stderr as they are measured, and Markdown tables to stdout.
// A missed target is a result: only a failure to measure gives exit status 1.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	opts, err := parseOptions(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(2)
	}
	// The signals stay caught, so that a second one cannot cut the clean-up
	// short. SIGPIPE comes when Ctrl-C has ended a reader such as tee.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err = run(ctx, opts)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, opts options) (err error) {
	b, err := newBench(ctx, opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.dir)) }()

	heading, err := b.describe(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("%s\n\n", heading)
	for _, t := range b.tables() {
		err := b.measureTable(ctx, t)
		if text := t.markdown(); text != "" {
			title := t.shape.layout.String() + "."
			if err != nil {
				title += " Incomplete: not every run was finished."
			}
			fmt.Printf("\n%s\n\n%s\n%s\n", title, text, t.peaksMarkdown())
		}
		if err != nil {
			return err
		}
	}
	if err = b.runFileTools(ctx); ctx.Err() != nil {
		return cmp.Or(err, context.Cause(ctx))
	}
	return errors.Join(err, b.runChecks(ctx))
}

var began = time.Now()

// say reports progress, with the time since the start.
func say(line string) {
	s := int(time.Since(began).Seconds())
	fmt.Fprintf(os.Stderr, "%2d:%02d %s\n", s/60, s%60, line)
}
