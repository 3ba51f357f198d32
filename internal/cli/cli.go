// Package cli is the shoal command.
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
	"github.com/shoal-storage/shoal/rados"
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
	fmt.Fprintln(os.Stderr, "shoal:", strings.ReplaceAll(escape(err.Error()), "\n", "\n  "))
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

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "shoal",
		Short: "Shoal is an object cluster that keeps copies or erasure-coded shards",
		Long: `Shoal is an object cluster that keeps copies or erasure-coded shards. A command finds its
cluster through a conf file, prints results on stdout and all else on stderr, and exits
with 0 for success, 1 for a failure and 2 for wrong usage. docs/cli.md has the
conventions. The package installs the manual under /usr/share/doc/shoal.`,
		Example: `  shoal lab up ~/lab
  export SHOAL_CONF=~/lab/shoal.conf
  shoal pool create photos
  shoal put photos/cat.jpg cat.jpg
  shoal get photos/cat.jpg copy.jpg`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("shoal {{.Version}}\n")
	flags := root.PersistentFlags()
	flags.StringVar(&a.conf, "conf", "", "the client's conf `FILE` (default $SHOAL_CONF, the user's config folder, /etc/shoal/shoal.conf)")
	flags.Var((*duration)(&a.timeout), "timeout", "give up after this long without progress")

	cobra.EnableCommandSorting = false
	section(root, "Objects", a.progressFlag(a.put()), a.progressFlag(a.get()), a.ls(), a.stat(), a.rm(), a.locate(), a.xattr(), a.omap(),
		a.rollback(), a.watchNotices(), a.notify(), a.lock())
	section(root, "Block images", a.rbd())
	section(root, "S3", a.s3())
	section(root, "Files", a.fs())
	section(root, "The cluster", a.status(), a.top(), a.slowOps(), a.log(), a.metrics(), a.wait(), a.df(), a.pool(), a.osd(), a.pg(), a.placement(), a.progressFlag(a.scrub()), a.config(), a.bench(), a.dashboard())
	section(root, "Topology", a.bucket(), a.rule(), a.topology(), a.host())
	section(root, "Access", a.key(), a.audit())
	section(root, "Running a cluster", a.cluster(), a.token(), a.node(), a.disk(), a.mon(), a.dev(), a.lab())
	root.AddCommand(a.version())
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"}) // It has just been added.
	completion.Short, completion.Long = "Print a script that completes commands in a shell", completionHelp
	a.finish(root)
	root.SetHelpCommand(helpCommand())
	root.SetFlagErrorFunc(flagError)
	return root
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

// advise adds the next step to errors that only the command line can give one for.
func advise(err error) error {
	var next string
	_, stalled := errors.AsType[stalledError](err)
	_, noMonitor := errors.AsType[monitorError](err)
	_, advised := errors.AsType[advisedError](err)
	switch {
	case errors.Is(err, librados.ErrNoPool) && !advised:
		next = `"shoal pool ls" lists the pools, and "shoal pool create" makes one.`
	case errors.Is(err, librados.ErrOverQuota):
		next = `"shoal df" shows what the pool holds.`
	case errors.Is(err, librados.ErrNoSpace):
		next = `"shoal status" shows how full each OSD is.`
	case errors.Is(err, librados.ErrCorrupt):
		next = `If no OSD has it intact, restore the object from a backup, or remove it. "shoal scrub" lists all that is damaged in a pool.`
	case errors.Is(err, librados.ErrChanged):
		next = "Run the command again to read its new content."
	case stalled && (noMonitor || errors.Is(err, rados.NoQuorum)):
		next = "To wait longer, give --timeout."
	case stalled:
		next = `Check that the cluster is running ("shoal status"), or allow more time with --timeout.`
	default:
		return err
	}
	return fmt.Errorf("%w\n%s", err, next)
}

// notef tells the user what was done. It is not a result, so it goes to stderr.
func notef(format string, args ...any) {
	fmt.Fprintln(os.Stderr, escape(fmt.Sprintf(format, args...)))
}
