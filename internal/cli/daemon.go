package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/control"
	"github.com/shoal-storage/shoal/internal/lab"
)

func newLogger(level slog.Level) *slog.Logger {
	if os.Getenv("SHOAL_DEBUG") != "" {
		level = slog.LevelDebug
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}

func (a *app) mon() *cobra.Command {
	return about(group("mon", "List, add, remove, back up and recover monitors",
		a.monLs(), a.monAdd(), a.monRm(), a.monBackup(), a.monRecover(), a.monRun()),
		`docs/operations.md explains these. ls, rm and backup work from anywhere with an admin's
key, and the others on the host that they run on.`)
}

func (a *app) monRun() *cobra.Command {
	return &cobra.Command{
		Use:   "run DIR",
		Short: "Run the monitor that DIR/mon.conf describes, until SIGTERM or Ctrl-C",
		Long: `Run the monitor that DIR/mon.conf describes, until SIGTERM or Ctrl-C. It stays in the
foreground, logs to stderr, and prints tcp://ADDRESS once it listens. It closes cleanly on
a signal, and never formats a store.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := conf.LoadMon(args[0]); err != nil {
				return err
			}
			return serve(cmd.Context(), lab.Mon, args[0])
		},
	}
}

func (a *app) osdRun() *cobra.Command {
	return &cobra.Command{
		Use:   "run DIR",
		Short: "Run the OSD that DIR/osd.conf describes, until SIGTERM or Ctrl-C",
		Long: `Run the OSD that DIR/osd.conf describes, until SIGTERM or Ctrl-C. It stays in the
foreground, logs to stderr, and prints tcp://ADDRESS once it listens. An OSD that is
rebuilt prints its new address. It closes cleanly on a signal, and never formats a device.
docs/cli.md#daemons has its settings.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			settings, err := conf.LoadOSD(args[0])
			if err != nil {
				return err
			}
			fitCollector(settings.Memory)
			return serve(cmd.Context(), lab.OSD, args[0])
		},
	}
}

var errRestart = errors.New("an admin asked for a restart")

// serve runs a daemon until a signal comes or the daemon fails.
func serve(signalled context.Context, kind lab.Kind, dir string) error {
	claim, err := lab.ClaimDir(dir)
	if err != nil {
		return err
	}
	stopProfiles, err := serveProfiles(dir)
	if err != nil {
		return err
	}
	defer stopProfiles()

	logger := newLogger(slog.LevelInfo)
	restarter, err := control.AllowRestart()
	if err != nil {
		return err
	}
	ctx, restart := context.WithCancelCause(signalled)
	defer restart(nil)
	go func() {
		select {
		case by := <-restarter.Requests:
			logger.Info("restarting", "by", by.String())
			restart(errRestart)
		case <-ctx.Done():
		}
	}()
	server, finish, err := startOnHost(ctx, kind, dir, logger)
	if err != nil {
		return err
	}
	if err = announce(ctx, server, claim); err == nil {
		err = claim.Closing()
	}
	again := errors.Is(context.Cause(ctx), errRestart)
	if ctx.Err() != nil && !again {
		logger.Info("closing on a signal")
	}
	if err = finish(cmp.Or(server.Err(), server.Close(), err)); err != nil || !again || signalled.Err() != nil {
		return err
	}
	return execAgain(restarter.Program)
}

// announce tells the lab and stdout where a server listens, until it or ctx ends.
// An OSD has no address while it waits to be rebuilt, and a new one afterwards.
func announce(ctx context.Context, server lab.Server, claim *lab.Claim) error {
	tick := time.NewTicker(250 * time.Millisecond)
	defer tick.Stop()
	// Whoever started the daemon may have read the first line and gone.
	signal.Ignore(syscall.SIGPIPE)
	for last, first := "", true; ; first = false {
		if addr := server.Addr(); first || addr != last {
			if err := claim.Serving(addr); err != nil {
				return err
			}
			if last = addr; addr != "" {
				fmt.Printf("tcp://%s\n", addr)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-server.Done():
			return nil
		case <-tick.C:
		}
	}
}
