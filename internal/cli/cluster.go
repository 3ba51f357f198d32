package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/node"
	"github.com/shoal-storage/shoal/rados"
)

func (a *app) cluster() *cobra.Command {
	return about(group("cluster", "Begin a cluster, join one, move it, or restart it",
		a.clusterInit(), a.clusterJoin(), a.clusterReaddress(), a.clusterRestart(), a.clusterVersions()),
		`init, join and readdress work on the host that they run on, as docs/deploy.md explains.
restart and versions work from anywhere with an admin's key, as docs/operations.md does.`)
}

func addressFlags(cmd *cobra.Command, addr *node.Address) {
	flags := cmd.Flags()
	flags.StringVar(&addr.Advertise, "advertise", "", "the IP `ADDRESS` or name at which others reach this host (default found from its interfaces and routes)")
	flags.StringVar(&addr.Bind, "bind", "", "the `IP` address to listen on, or 0.0.0.0 for all (default the advertised one, or all if that is a name)")
	cmd.Args = cobra.MatchAll(argsOfUse, func(*cobra.Command, []string) error { return addr.Check() })
}

// newHostFlags adds the flags that describe a host that is not set up yet.
func (a *app) newHostFlags(cmd *cobra.Command, s *node.Settings) *cobra.Command {
	cmd.Flags().StringVar(&s.Host, "host", "", "this host's `NAME` in the cluster (default its host name)")
	addressFlags(cmd, &s.Address)
	return a.nodeFlag(cmd)
}

// onNewNode is onNode for a host that may be blank.
func (a *app) onNewNode(cmd *cobra.Command, s node.Settings, peers []string, body func(context.Context, *node.Node) error) error {
	ctx, dog, stop := watch(cmd.Context(), a.timeout)
	defer stop()
	s.Dir, s.Client = a.nodeDir, a.conf
	n, err := node.Create(ctx, s, peers)
	if err != nil {
		return err
	}
	n.Progress = dog.progress
	return errors.Join(body(ctx, n), n.Close())
}

// noteNext tells a new host's admin what is left to do.
func noteNext(n *node.Node) {
	if n.Node.Client != conf.SystemClientFile && n.Node.Client != os.Getenv(conf.ClientEnv) {
		notef("its client file is %s; name that in $%s", n.Node.Client, conf.ClientEnv)
	}
	if !n.Systemd() {
		notef(`systemd does not run its daemons, so run "shoal node start" after each boot`)
	}
	notef(`"shoal disk ls" lists its disks, and "shoal osd add DEVICE" gives one to the cluster`)
}

// firstHosts is how many hosts "cluster init" prepares for.
const firstHosts = 3

func (a *app) clusterInit() *cobra.Command {
	var (
		s    node.Settings
		wire rados.WireMode
	)
	cmd := a.jsonFlag(invitationJSON, &cobra.Command{
		Use:   "init",
		Short: "Make this host the first of a new cluster",
		Long: `Make this host the first of a new cluster: start a monitor, write the client file
with an admin's key, and print the commands with which two more hosts join.
If it is interrupted, repeat it.

It prints a join command for each of the first three hosts that is missing.`,
		Example: "  sudo shoal cluster init\n  sudo shoal cluster init --advertise node1.example.net",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.onNewNode(cmd, s, nil, func(ctx context.Context, n *node.Node) error {
				if err := n.Init(ctx, wire); err != nil {
					return err
				}
				return a.invite(ctx, n)
			})
		},
	})
	choiceFlag(cmd, &wire, "wire", "crc leaves data unencrypted, for speed (default secure)", rados.WireSecure, rados.WireCRC)
	return a.newHostFlags(cmd, &s)
}

type jsonInvitation struct {
	Cluster rados.UUID `json:"cluster"`
	Conf    string     `json:"conf"`
	Tokens  []string   `json:"tokens"`
}

var invitationJSON jsonDoc[jsonInvitation]

// invite prints a token for each of the first hosts that has yet to join.
func (a *app) invite(ctx context.Context, n *node.Node) error {
	c, err := n.Client()
	if err != nil {
		return err
	}
	mons := monclient.New(c.Monitors, c.Keys, nil)
	defer mons.Close()
	m, err := mons.Refresh(ctx)
	if err != nil {
		return err
	}
	wanted := firstHosts
	for _, k := range m.Keys {
		if k.Host != "" {
			wanted--
		}
	}
	tokens := []string{}
	for range wanted {
		token, _, err := mons.CreateToken(ctx, monproto.JoinAuto, monproto.DefaultTokenLife)
		if err != nil {
			return err
		}
		tokens = append(tokens, token.Text())
	}
	notef("%s is the first host of cluster %v, with mon.0 at %s", n.Host, m.Cluster, n.MonAddr())
	noteNext(n)
	if a.json {
		return invitationJSON.print(jsonInvitation{m.Cluster, c.Path, tokens})
	}
	if len(tokens) > 0 {
		notef("\nWithin an hour, run each line below as root on one more host. Keep them secret.")
	}
	for _, token := range tokens {
		if _, err := fmt.Println(joinCommand + token); err != nil {
			return err
		}
	}
	return nil
}

const joinCommand = "shoal cluster join "

// readToken takes a whole join command too, as "token create" prints it.
func readToken(ctx context.Context, arg string) (auth.Token, error) {
	if arg == "-" {
		if isTerminal(os.Stdin) {
			notef("paste the token, then press Enter and Ctrl-D")
		}
		data, err := await(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(os.Stdin, 64<<10)) })
		if err != nil {
			return auth.Token{}, err
		}
		arg = string(data)
	}
	if _, rest, ok := strings.Cut(arg, joinCommand); ok {
		arg = rest
	}
	token, err := auth.ParseToken(arg)
	if err == nil {
		err = conf.CheckMonitors(token.Monitors)
	}
	return token, err
}

func (a *app) clusterJoin() *cobra.Command {
	var s node.Settings
	return a.newHostFlags(&cobra.Command{
		Use:   "join TOKEN|-",
		Short: "Join this host to a cluster",
		Long: `Join this host to the cluster that made a token, and write its client file. The first
three hosts run a monitor too, unless the token says otherwise. With -, the token is
read from stdin, where other users cannot see it. If it is interrupted, repeat it.

A host that was removed may join again.`,
		Example: "  ssh node1 sudo shoal token create | sudo shoal cluster join -",
		RunE: func(cmd *cobra.Command, args []string) error {
			token, err := readToken(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.onNewNode(cmd, s, token.Monitors, func(ctx context.Context, n *node.Node) error {
				keys, err := n.Join(ctx, token)
				if err != nil {
					return err
				}
				what := "to run OSDs at " + n.Advertise
				if keys.Identity().Role == auth.Admin {
					id, aside, err := n.AddMon(ctx)
					if noteAside(aside); err != nil {
						return fmt.Errorf("%s has joined, but has no monitor yet: %w", n.Host, err)
					}
					what = fmt.Sprintf("with mon.%d at %s", id, n.MonAddr())
				}
				notef("%s has joined cluster %v, %s", n.Host, keys.Cluster(), what)
				noteNext(n)
				return nil
			})
		},
	}, &s)
}

func noteAside(dir string) {
	if dir != "" {
		notef("the old monitor's folder is now %s; remove it once all is well", dir)
	}
}

func (a *app) monAdd() *cobra.Command {
	return a.nodeFlag(&cobra.Command{
		Use:   "add",
		Short: "Run a monitor on this host",
		Long: `Run a monitor on this host, and return once it votes. One that was removed from the
cluster is replaced. A host that joined to run only OSDs needs an admin's --conf.`,
		RunE: a.onNode(func(c call, n *node.Node) error {
			add := n.AddMon
			if a.conf != "" {
				admin, err := conf.LoadClient(a.conf)
				if err != nil {
					return err
				}
				mons := monclient.New(admin.Monitors, admin.Keys, nil)
				defer mons.Close()
				add = func(ctx context.Context) (rados.MonID, string, error) { return n.AddMonWith(ctx, mons) }
			}
			id, aside, err := add(c.ctx)
			if noteAside(aside); err == nil {
				notef("mon.%d runs at %s, and votes", id, n.MonAddr())
			}
			return err
		}),
	})
}

func (a *app) clusterReaddress() *cobra.Command {
	var (
		addr     node.Address
		monitors []string
	)
	move := a.onNode(func(c call, n *node.Node) error {
		if err := n.Readdress(c.ctx, addr, monitors); err != nil {
			return err
		}
		notef(`%s is at %s; once every host that moved has done this, "shoal status" shows the cluster`, n.Host, n.Advertise)
		return nil
	})
	cmd := &cobra.Command{
		Use:   "readdress [MONITOR]...",
		Short: "Have this host follow a change of its own or the monitors' addresses",
		Long: `Move this host's daemons to its new address, and restart them. If the monitors have
moved too, give the new address of at least one on another host. Run it once on each
host, in any order. On a machine that is only a client, it corrects the client file.

It waits for no quorum.`,
		Example: "  sudo shoal cluster readdress 10.1.0.1 10.1.0.2 10.1.0.3",
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, arg := range args {
				monitor, err := node.ParseMonitor(arg)
				if err != nil {
					return usageError{err}
				}
				monitors = append(monitors, monitor)
			}
			if monitors != nil {
				if err := conf.CheckMonitors(monitors); err != nil {
					return usageError{err}
				}
				if n, err := node.Peek(a.nodeDir); addr == (node.Address{}) && a.onlyClient(n, err) {
					return a.pointClient(monitors)
				}
			}
			return move(cmd, args)
		},
	}
	addressFlags(cmd, &addr)
	return a.nodeFlag(cmd)
}

// onlyClient reports whether a command is about a client file, given what Peek returned.
func (a *app) onlyClient(n *node.Node, err error) bool {
	if a.conf != "" && (n == nil || a.conf != n.Node.Client) {
		return true
	}
	return errors.Is(err, fs.ErrNotExist) && a.nodeDir == ""
}

func (a *app) pointClient(monitors []string) error {
	c, err := conf.LoadClient(a.conf)
	if err != nil {
		return err
	}
	if info, err := os.Lstat(c.Path); err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file; give --conf the file that it stands for", c.Path)
	}
	c.Monitors = monitors
	if err := c.Write(c.Path); err != nil {
		return err
	}
	notef("%s now looks for the monitors at %s", c.Path, strings.Join(monitors, ", "))
	return nil
}
