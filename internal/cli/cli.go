// Package cli is the shoal command: its tree of commands, their flags, and what they
// print. A file is named after its command. The work is left to librados, rbd and
// the packages that run daemons.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/librados"
)

// The exit statuses.
const (
	exitOK      = 0
	exitFailure = 1
	exitUsage   = 2
)

const defaultTimeout = 30 * time.Second

// app holds the flags that several commands share.
type app struct {
	conf       string
	nodeDir    string
	timeout    time.Duration
	json       bool
	dryRun     bool
	namespace  string
	noProgress bool

	parsed bool // The command line has been accepted; errors from here on are failures.
}

// Main runs the command line in os.Args, and returns the exit status.
func Main() int {
	ctx, stop := untilSignal()
	defer stop()
	if filepath.Base(os.Args[0]) == mountHelper {
		return runMountHelper(ctx, os.Args[1:])
	}
	a := &app{timeout: defaultTimeout}
	cmd, err := a.root().ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	printError("shoal", err)
	if _, wrong := errors.AsType[usageError](err); wrong || !a.parsed {
		fmt.Fprintf(os.Stderr, "Usage: %s\nSee \"%s --help\".\n", usageLine(cmd), cmd.CommandPath())
		return exitUsage
	}
	return exitFailure
}

type interruptError struct{}

func (interruptError) Error() string { return "interrupted" }
func (interruptError) Unwrap() error { return context.Canceled }

// untilSignal ends a context on the first signal, so that the command can tidy
// up. A second Ctrl-C ends the process.
func untilSignal() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // Catching it would undo nohup.
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		select {
		case <-signals:
			signal.Reset(os.Interrupt)
			cancel(interruptError{})
		case <-ctx.Done():
		}
	}()
	return ctx, func() { signal.Stop(signals); cancel(nil) }
}

// call is the body of a command that runs under --timeout.
type call struct {
	ctx    context.Context
	dog    *watchdog
	client *librados.Client
	args   []string
}

type runFunc = func(*cobra.Command, []string) error

// connected runs body with a client of the cluster.
func (a *app) connected(body func(call) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		ctx, dog, stop := watch(cmd.Context(), a.timeout)
		defer stop()
		client, err := a.connect(ctx)
		if err != nil {
			return advise(err)
		}
		defer client.Close()
		dog.progress()
		return advise(body(call{ctx, dog, client, args}))
	}
}

// notef tells the user what was done. It is not a result, so it goes to stderr.
func notef(format string, args ...any) {
	fmt.Fprintln(os.Stderr, escape(fmt.Sprintf(format, args...)))
}

func printError(program string, err error) {
	fmt.Fprintln(os.Stderr, program+":", strings.ReplaceAll(escape(err.Error()), "\n", "\n  "))
}
