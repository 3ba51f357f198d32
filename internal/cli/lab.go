package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/lab"
	"github.com/shoal-storage/shoal/internal/provision"
	"github.com/shoal-storage/shoal/librados/embedded"
	"github.com/shoal-storage/shoal/rados"
)

// specFlags adds the flags that describe a new cluster. Those not given stay
// zero, so that an existing folder keeps its own settings.
func specFlags(cmd *cobra.Command, spec *provision.Spec, mons int) {
	flags := cmd.Flags()
	flags.Var((*number)(&spec.Mons), "mons", fmt.Sprintf("monitors: 1, 3 or 5 (default %d)", mons))
	flags.Var((*number)(&spec.OSDs), "osds", fmt.Sprintf("OSDs, each on a host of its own (default %d)", provision.DefaultOSDs))
	flags.Var((*size)(&spec.OSDSize), "osd-size", fmt.Sprintf("disk space that each OSD takes (default %v)", new(size(provision.DefaultOSDSize))))
	choiceFlag(cmd, &spec.Wire, "wire", "crc leaves data unencrypted, for speed (default secure)", rados.WireSecure, rados.WireCRC)
	cmd.Args = cobra.MatchAll(argsOfUse, func(*cobra.Command, []string) error { return spec.Check() })
}

type jsonConf struct {
	Conf string `json:"conf"`
}

var confJSON jsonDoc[jsonConf]

// printConf gives the conf file's path in a form that a shell can evaluate.
func (a *app) printConf(path string) error {
	if a.json {
		return confJSON.print(jsonConf{path})
	}
	word := posixWord
	if isTerminal(os.Stdout) {
		word = shellWord
	}
	_, err := fmt.Printf("export SHOAL_CONF=%s\n", word(path))
	return err
}

func (a *app) dev() *cobra.Command {
	var spec provision.Spec
	cmd := a.jsonFlag(confJSON, &cobra.Command{
		Use:   "dev DIR",
		Short: "Run a whole cluster in this process",
		Long: `Run a whole cluster in this process, on loopback, until Ctrl-C. Its data stays in
DIR, and a later run carries on with it. DIR/shoal.conf is written once it serves.

It then prints "export SHOAL_CONF=...". Only warnings are logged. Go programs get the same
from the package librados/embedded.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := provision.Load(args[0]); errors.Is(err, fs.ErrNotExist) && spec.OSDSize == 0 {
				spec.OSDSize = provision.DefaultOSDSize
			}
			stopProfiles, err := serveProfiles("")
			if err != nil {
				return err
			}
			defer stopProfiles()
			ctx, _, stop := watch(cmd.Context(), a.timeout)
			defer stop()
			cluster, err := embedded.Start(ctx, args[0], embeddedOptions(spec)...)
			if err != nil {
				return err
			}
			if err = a.printConf(cluster.ConfPath()); err == nil {
				notef("serving; Ctrl-C stops the cluster and keeps its data")
				<-cmd.Context().Done()
			}
			return errors.Join(err, cluster.Close())
		},
	})
	specFlags(cmd, &spec, 1)
	return cmd
}

func embeddedOptions(spec provision.Spec) []embedded.Option {
	opts := []embedded.Option{embedded.Wire(spec.Wire), embedded.WithLogger(newLogger(slog.LevelWarn))}
	if spec.Mons != 0 {
		opts = append(opts, embedded.Monitors(spec.Mons))
	}
	if spec.OSDs != 0 {
		opts = append(opts, embedded.OSDs(spec.OSDs))
	}
	if spec.OSDSize != 0 {
		opts = append(opts, embedded.OSDSize(spec.OSDSize))
	}
	return opts
}

func (a *app) lab() *cobra.Command {
	return about(group("lab", "Run a cluster on this machine, with a process for each daemon",
		a.labUp(), a.labStart(), a.labStop(), a.labAdd(), a.labDown()),
		`A lab is on free loopback ports, counts each OSD as a host, and needs no root.
docs/cli.md#labs describes its folder.`)
}

func (a *app) labUp() *cobra.Command {
	var spec provision.Spec
	cmd := a.jsonFlag(confJSON, &cobra.Command{
		Use:   "up DIR",
		Short: "Make a lab, or start an existing one again",
		Long: `Start a process for each daemon, on loopback, and return once the cluster serves.
An existing lab keeps its settings, and only the daemons that are not running are
started. Process ids are in DIR/run, and logs in DIR/log.

It returns when every daemon has joined and every PG has peered, and prints "export
SHOAL_CONF=...". DIR must be new, empty or a lab, and flags that contradict a lab's
settings are refused. Each OSD preallocates its size, which is at least 256 MiB. --wire
crc keeps the TLS handshake, then sends data to and between OSDs in plain, with checksums.`,
		Example: `  eval "$(shoal lab up ~/lab)"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, dog, stop := watch(cmd.Context(), a.timeout)
			defer stop()
			dog.pause() // Formatting takes as long as the disk needs.
			l, err := lab.Create(ctx, args[0], spec)
			dog.resume()
			if err != nil {
				return err
			}
			defer l.Close()
			absent, err := l.Up(ctx, dog.progress)
			if err != nil {
				return err
			}
			for _, d := range absent.Lost {
				notef(`%v was declared lost, and does not start; "shoal lab add" makes a new OSD`, d)
			}
			noteDamaged(l, lab.Daemons(l.Layout)...)
			notef("the lab is serving, with %s and %s", count(l.Mons, "monitor"), count(l.OSDs-len(absent.Lost)-len(absent.Removed), "OSD"))
			return a.printConf(l.ConfPath())
		},
	})
	specFlags(cmd, &spec, provision.DefaultMons)
	return cmd
}

// inLab runs body on the lab in the first argument, and the daemon in the second, if any.
func inLab(body func(ctx context.Context, l *lab.Lab, d lab.Daemon) error) runFunc {
	return func(cmd *cobra.Command, args []string) (err error) {
		var d lab.Daemon
		if len(args) > 1 {
			if d, err = lab.ParseDaemon(args[1]); err != nil {
				return usageError{err}
			}
		}
		l, err := lab.Open(args[0])
		if err != nil {
			return err
		}
		defer l.Close()
		return body(cmd.Context(), l, d)
	}
}

func (a *app) labStart() *cobra.Command {
	return &cobra.Command{
		Use:   "start DIR DAEMON",
		Short: "Start one daemon, and return once it listens",
		Long: `Start one daemon, and return once it listens, or has found its store damaged and says so.
Starting one that runs succeeds.`,
		Example: "  shoal lab start ~/lab osd.1",
		RunE: inLab(func(ctx context.Context, l *lab.Lab, d lab.Daemon) error {
			ctx, _, stop := watch(ctx, a.timeout)
			defer stop()
			if err := l.CheckNotRemoved(ctx, d); err != nil {
				return err
			}
			started, err := l.Start(ctx, d)
			if err == nil && !started {
				notef("%v is already running", d)
			}
			if err == nil {
				noteDamaged(l, d)
			}
			return err
		}),
	}
}

func noteDamaged(l *lab.Lab, daemons ...lab.Daemon) {
	for _, d := range daemons {
		if l.Damaged(d) {
			notef(`the store of %v is damaged, and is rebuilt as soon as its data is safe elsewhere; see "shoal status"`, d)
		}
	}
}

func (a *app) labStop() *cobra.Command {
	return &cobra.Command{
		Use:   "stop DIR DAEMON",
		Short: "Stop one daemon, and return once it has exited",
		Long: `Send a daemon SIGTERM, and return once it has exited. After --timeout it gets SIGKILL.
Stopping one that does not run succeeds.`,
		Example: "  shoal lab stop ~/lab mon.0",
		RunE: inLab(func(ctx context.Context, l *lab.Lab, d lab.Daemon) error {
			how, err := l.Stop(ctx, d, a.timeout)
			if how == lab.Killed {
				a.noteKilled(d)
			} else if how == lab.NotRunning && err == nil {
				notef("%v is not running", d)
			}
			return err
		}),
	}
}

func (a *app) noteKilled(d lab.Daemon) {
	notef("%v did not close within %v, and was killed", d, a.timeout)
}

func (a *app) labAdd() *cobra.Command {
	type added struct {
		OSD int `json:"osd"`
	}
	replaces := rados.NoOSD
	var out jsonDoc[added]
	cmd := a.jsonFlag(out, &cobra.Command{
		Use:   "add DIR",
		Short: "Add an OSD on a new host or in an old one's place, and print its name once it is up",
		Long: `Add an OSD on a new host or in an old one's place, and print its name once it is up.
"shoal wait" returns once it has its share of the data. See
docs/topology.md#replacing-a-disk.`,
		RunE: inLab(func(ctx context.Context, l *lab.Lab, _ lab.Daemon) error {
			ctx, dog, stop := watch(ctx, a.timeout)
			defer stop()
			d, err := l.Add(ctx, replaces, dog.progress)
			if err != nil {
				return err
			}
			if a.json {
				return out.print(added{d.ID})
			}
			_, err = fmt.Println(d)
			return err
		}),
	})
	cmd.Flags().Func("replace", "take the place and the PGs of this `OSD`, which goes out", func(text string) (err error) {
		replaces, err = parseOSD(text)
		return err
	})
	return cmd
}

func (a *app) labDown() *cobra.Command {
	return &cobra.Command{
		Use:   "down DIR",
		Short: "Stop every daemon, and keep the data",
		Long: `Stop every daemon, and return once all have exited. The data stays; remove DIR to be rid
of it.`,
		RunE: inLab(func(ctx context.Context, l *lab.Lab, _ lab.Daemon) error {
			killed, err := l.Down(ctx, a.timeout)
			for _, d := range killed {
				a.noteKilled(d)
			}
			return err
		}),
	}
}
