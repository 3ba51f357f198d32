package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/placement"
)

// makeDir refuses a folder with strangers' files, all of which Own would give away.
func (n *Node) makeDir() error {
	entries, err := os.ReadDir(n.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) || exists(filepath.Join(n.Dir, conf.NodeFile)) {
		return err
	}
	for _, e := range entries {
		if name := e.Name(); name != runDir && name != logDir && name != "lost+found" && name[0] != '.' {
			return fmt.Errorf("%s holds %q and has no %s, so it is not a host's folder; give a new or empty one with --node-dir", n.Dir, name, conf.NodeFile)
		}
	}
	if err := os.MkdirAll(n.Dir, 0o700); err != nil {
		return err
	}
	if n.Dir == DefaultDir {
		if err := giveToServiceUser(n.Dir); err != nil {
			return err
		}
	}
	return conf.SyncDir(filepath.Dir(n.Dir))
}

// settle stores the host's settings. Until it has a key or a daemon, a new
// attempt may change them, so that a mistyped flag costs nothing.
func (n *Node) settle(ctx context.Context, s Settings, peers []string) error {
	old, err := conf.LoadNode(n.Dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		n.Secret = auth.NewSecret()
	case err != nil:
		return err
	case exists(old.Client) || exists(n.MonDir()) || len(n.osds()) > 0:
		n.Node = *old
		if s.Host != "" && s.Host != n.Host && n.expelled(ctx, peers) {
			if n.Host, err = hostName(s.Host); err != nil {
				return err
			}
			if err := n.agrees(s); err != nil {
				return err
			}
			return n.Write(n.Dir)
		}
		return n.agrees(s)
	default:
		n.Secret = old.Secret // The monitors may have certified it already.
	}
	if n.Host, err = hostName(s.Host); err != nil {
		return err
	}
	if n.Node.Client, err = n.clientPath(s.Client); err != nil {
		return err
	}
	if exists(n.Node.Client) {
		return fmt.Errorf("%s exists, and would be replaced by this host's own key; move it away, or give another path with --conf", n.Node.Client)
	}
	a, err := s.complete(ctx, peers)
	if err != nil {
		return err
	}
	n.Bind, n.Advertise = a.Bind, a.Advertise
	return n.Write(n.Dir)
}

// expelled reports whether the monitors at peers have removed this host, whose name is then its to change.
func (n *Node) expelled(ctx context.Context, peers []string) bool {
	if peers == nil {
		return false
	}
	c, err := n.Client()
	if err != nil {
		return errors.Is(err, conf.ErrNoClient) && n.allRemoved() // It was joining again.
	}
	gone, _ := revoked(ctx, c.Keys, peers)
	return gone
}

func (n *Node) allRemoved() bool {
	return !slices.ContainsFunc(n.Daemons(), func(d Daemon) bool { return !d.Removed() })
}

func (n *Node) agrees(s Settings) error {
	a, err := s.clean()
	switch {
	case err != nil:
		return err
	case s.Host != "" && s.Host != n.Host:
		return fmt.Errorf("this host is set up as %s, and cannot be renamed; leave --host out", n.Host)
	case a.Bind != "" && a.Bind != n.Bind, a.Advertise != "" && a.Advertise != n.Advertise:
		return fmt.Errorf(`this host is set up to bind %s and advertise %s; "shoal cluster readdress" changes that`, n.Bind, n.Advertise)
	}
	if path, err := filepath.Abs(s.Client); s.Client != "" && (err != nil || path != n.Node.Client) {
		return fmt.Errorf("this host's client file is %s; leave --conf out", n.Node.Client)
	}
	return nil
}

func hostName(given string) (string, error) {
	name := given
	if name == "" {
		system, _ := os.Hostname() // An empty name is refused below.
		name, _, _ = strings.Cut(system, ".")
	}
	err := clustermap.CheckKeyName(name)
	if err == nil { // It will name a bucket too.
		var empty *placement.Topology
		if empty, err = placement.New(placement.Spec{}); err == nil {
			_, err = empty.WithOSD(0, name, "", 1)
		}
	}
	if err != nil {
		return "", fmt.Errorf("this host needs another name, which --host gives: %w", err)
	}
	return name, nil
}

func (n *Node) clientPath(given string) (string, error) {
	path := cmp.Or(given, os.Getenv(conf.ClientEnv))
	if path == "" && n.Dir == DefaultDir {
		return conf.SystemClientFile, nil
	}
	path = cmp.Or(path, n.Dir)
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, conf.ClientFile)
	}
	return filepath.Abs(path)
}
