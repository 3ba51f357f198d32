package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/lab"
	"github.com/shoal-storage/shoal/internal/node"
	"github.com/shoal-storage/shoal/rados"
)

// nodeFlag marks a command that works on this host's folder.
func (a *app) nodeFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&a.nodeDir, "node-dir", "", "this host's folder `DIR` (default $"+node.DirEnv+", "+node.DefaultDir+")")
	return cmd
}

// onNode runs body with this host's folder to itself. The call has no client.
func (a *app) onNode(body func(call, *node.Node) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		ctx, dog, stop := watch(cmd.Context(), a.timeout)
		defer stop()
		n, err := node.Open(ctx, a.nodeDir)
		if err != nil {
			return err
		}
		n.Progress, n.OtherClient = dog.progress, a.conf
		return errors.Join(body(call{ctx: ctx, dog: dog, args: args}, n), n.Close())
	}
}

func (a *app) node() *cobra.Command {
	return about(group("node", "Start, stop or list this host's daemons", a.nodeStart(), a.nodeStop(), a.nodeStatus()),
		`A DAEMON is written like osd.1, and "mon" is the host's monitor. See docs/deploy.md.`)
}

// pickDaemons returns the named daemons of a host in their usual order, or else all.
func pickDaemons(n *node.Node, names []string) ([]node.Daemon, error) {
	all := n.Daemons()
	var picked []lab.Daemon
	for _, name := range names {
		want, err := lab.ParseDaemon(name)
		if own, ok := n.Mon(); name == string(lab.Mon) && ok {
			want, err = own.Daemon, nil
		}
		if err != nil {
			return nil, usageError{err}
		}
		if !slices.ContainsFunc(all, func(d node.Daemon) bool { return d.Daemon == want }) {
			return nil, fmt.Errorf(`%s has no %v; "shoal node status" lists its daemons`, n.Host, want)
		}
		picked = append(picked, want)
	}
	return slices.DeleteFunc(all, func(d node.Daemon) bool { return picked != nil && !slices.Contains(picked, d.Daemon) }), nil
}

func (a *app) nodeStart() *cobra.Command {
	return a.nodeFlag(&cobra.Command{
		Use:   "start [DAEMON]...",
		Short: "Start this host's daemons, and return once they listen",
		Long: `Start all or some of this host's daemons, and return once they listen. Under systemd
they start at boot by themselves; elsewhere, run this at boot.`,
		Example: "  sudo shoal node start\n  sudo shoal node start osd.3",
		RunE: a.onNode(func(c call, n *node.Node) error {
			daemons, err := pickDaemons(n, c.args)
			if err != nil {
				return err
			}
			for _, d := range daemons {
				obstacle := whyNotStarted(d)
				if obstacle != "" && len(c.args) > 0 {
					return errors.New(obstacle)
				} else if obstacle != "" {
					notef("%s", obstacle)
				}
			}
			return n.StartAll(c.ctx, daemons)
		}),
	})
}

func whyNotStarted(d node.Daemon) string {
	switch {
	case d.Removed() && d.Kind == lab.Mon:
		return fmt.Sprintf(`%v was removed from the cluster, and does not start; "shoal mon add" makes a new monitor`, d)
	case d.Removed():
		return fmt.Sprintf(`%v was removed from the cluster, and does not start; "shoal osd wipe" frees its disk`, d)
	case d.Unformatted():
		return fmt.Sprintf(`%v is not formatted, and does not start; repeat "shoal osd add"`, d)
	}
	return ""
}

func (a *app) nodeStop() *cobra.Command {
	return a.nodeFlag(&cobra.Command{
		Use:   "stop [DAEMON]...",
		Short: "Stop this host's daemons, and return once they have exited",
		Long:  "Stop all or some of this host's daemons. It does not ask whether the cluster can do\nwithout them: \"shoal host maintenance enter\" does.",
		RunE: a.onNode(func(c call, n *node.Node) error {
			daemons, err := pickDaemons(n, c.args)
			if err != nil {
				return err
			}
			return n.StopAll(c.ctx, daemons)
		}),
	})
}

type jsonNode struct {
	Host      string              `json:"host"`
	Bind      string              `json:"bind"`
	Advertise string              `json:"advertise"`
	Systemd   bool                `json:"systemd"`
	Daemons   []node.DaemonStatus `json:"daemons"`
}

func (a *app) nodeStatus() *cobra.Command {
	var out jsonDoc[jsonNode]
	return a.jsonFlag(out, a.nodeFlag(&cobra.Command{
		Use:   "status",
		Short: "List this host's daemons, without asking the monitors",
		RunE: func(*cobra.Command, []string) error {
			n, err := node.Peek(a.nodeDir)
			if err != nil {
				return err
			}
			daemons := []node.DaemonStatus{}
			for _, d := range n.Daemons() {
				s, err := d.Status()
				if err != nil {
					return err
				}
				if daemons = append(daemons, s); s.Error != "" {
					notef("%s cannot start: %s", s.Name, s.Error)
				}
			}
			if a.json {
				return out.print(jsonNode{n.Host, n.Bind, n.Advertise, n.Systemd(), daemons})
			}
			t := newTable(os.Stdout)
			fmt.Fprintln(t, "DAEMON\tSTATE\tPID\tADDRESS\tDEVICE")
			for _, d := range daemons {
				pid := "-"
				if d.PID != 0 {
					pid = strconv.Itoa(d.PID)
				}
				fmt.Fprintf(t, "%s\t%s\t%s\t%s\t%s\n", d.Name, d.State, pid, display(cmp.Or(d.Addr, "-")), display(cmp.Or(d.Device, "-")))
			}
			return t.Flush()
		},
	}))
}

// besideHost runs work on a stopped OSD. If its folder is in a host's, it first
// finds the disk, and afterwards gives that host's user what root has made.
func besideHost(ctx context.Context, dir string, work func() error) error {
	n, d, err := node.Of(dir)
	if err != nil {
		return err
	} else if n == nil {
		return work()
	}
	if _, err = n.FindDisk(ctx, d); err == nil {
		err = work()
	}
	return errors.Join(err, n.Own())
}

// startOnHost starts a daemon and, if its folder is in a host's, does what that
// host needs of it. finish takes what the daemon ended with.
func startOnHost(ctx context.Context, kind lab.Kind, dir string, logger *slog.Logger) (server lab.Server, finish func(error) error, err error) {
	n, d, err := node.Of(dir)
	if err == nil && n != nil && kind == lab.OSD {
		_, err = n.FindDisk(ctx, d)
	}
	if err == nil {
		server, err = kind.Start(ctx, dir, logger)
	}
	if err != nil || n == nil {
		return server, func(err error) error { return err }, err
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		n.Follow(ctx, server.Monitors, logger)
	}()
	return server, func(err error) error {
		cancel()
		<-done
		if errors.Is(err, rados.Removed) {
			return errors.Join(err, d.NoteRemoved())
		}
		return err
	}, nil
}
