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
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/mon"
	"github.com/shoal-storage/shoal/rados"
)

// A daemon's folder is put together under another name. Its private key is stored
// there before the monitors hear of it, so that asking again gives the same id.
const (
	newMonDir  = "mon.new"
	newOSDDir  = "osd.new"
	secretFile = "secret"
)

func keptSecret(dir string) (secret auth.Secret, err error) {
	path := filepath.Join(dir, secretFile)
	data, err := os.ReadFile(path)
	if err == nil && len(data) == len(secret) {
		return auth.Secret(data), nil
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return secret, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return secret, err
	}
	secret = auth.NewSecret()
	return secret, cmp.Or(conf.WriteFile(path, secret[:]), conf.SyncDir(filepath.Dir(dir)))
}

// InstallMon makes a monitor of c and seed in place of any old one, whose folder
// is kept aside and returned. It points the host's client file and OSDs at the
// monitors that c lists, and starts the monitor and the OSDs. It fills in c's
// Host, Listen and Advertise where they are empty, and waits for no quorum.
func (n *Node) InstallMon(ctx context.Context, c *conf.Mon, seed []byte) (aside string, err error) {
	if aside, err = n.placeMon(ctx, c, seed); err != nil {
		return aside, err
	}
	var addrs []string
	for _, m := range c.Monitors {
		addrs = append(addrs, m.Addr)
	}
	if err := n.StopAll(ctx, n.osds()); err != nil {
		return aside, err
	}
	if err := n.PointAt(ctx, addrs); err != nil {
		return aside, err
	}
	return aside, n.StartAll(ctx, n.Daemons())
}

// placeMon formats a monitor, and only then puts it in place. A nil seed begins a cluster.
func (n *Node) placeMon(ctx context.Context, c *conf.Mon, seed []byte) (aside string, err error) {
	c.Host, c.Listen, c.Advertise = cmp.Or(c.Host, n.Host), cmp.Or(c.Listen, hostPort(n.Bind, MonPort)), cmp.Or(c.Advertise, n.MonAddr())
	c.MetricsPort = new(MonPort + metricsOffset)
	dir := filepath.Join(n.Dir, newMonDir)
	// What an earlier attempt left has never run, so it has promised nothing.
	if err := emptyBut(dir, secretFile); err != nil {
		return "", err
	}
	if seed != nil {
		if err := conf.WriteFile(filepath.Join(dir, conf.MonSeedFile), seed); err != nil {
			return "", err
		}
	}
	if err := c.Write(dir); err != nil {
		return "", err
	}
	if err := mon.Format(mon.Config{Dir: dir}); err != nil {
		return "", err
	}
	n.Progress()
	if old, ok := n.Mon(); ok {
		if err := n.Stop(ctx, old); err != nil {
			return "", err
		}
		aside = filepath.Join(n.Dir, "mon.old-"+time.Now().UTC().Format("20060102-150405.000"))
		if err := rename(old.Dir, aside); err != nil {
			return "", err
		}
	}
	if err := rename(dir, n.MonDir()); err != nil {
		return aside, err
	}
	return aside, remove(filepath.Join(n.MonDir(), secretFile))
}

func emptyBut(dir, kept string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if e.Name() != kept && err == nil {
			err = os.RemoveAll(filepath.Join(dir, e.Name()))
		}
	}
	return err
}

// AddMon sees to it that this host runs a monitor, and returns once that votes.
// One that the cluster has removed is replaced, and its folder kept aside.
func (n *Node) AddMon(ctx context.Context) (id rados.MonID, aside string, err error) {
	mons, keys, err := n.connect(ctx)
	if err != nil {
		return 0, "", err
	}
	defer mons.Close()
	if keys.Identity().Role != auth.Admin {
		return 0, "", errors.New("this host joined to run only OSDs, and a monitor takes an admin's key; give one with --conf")
	}
	return n.AddMonWith(ctx, mons)
}

// AddMonWith is AddMon through a client that has an admin's key.
func (n *Node) AddMonWith(ctx context.Context, mons *monclient.Client) (id rados.MonID, aside string, err error) {
	// The cluster may have no quorum without it. If it cannot start, the map tells what to do.
	if d, ok := n.Mon(); ok && !d.Removed() {
		_ = n.Start(ctx, d)
	}
	m, err := mons.Refresh(ctx)
	if err != nil {
		return 0, "", err
	}
	if own, err := n.Client(); err == nil && own.Keys.Cluster() != m.Cluster {
		return 0, "", fmt.Errorf("this host is in cluster %v, and %w, %v", own.Keys.Cluster(), auth.ErrOtherCluster, m.Cluster)
	}
	c, err := conf.LoadMon(n.MonDir())
	if old, _ := n.Mon(); err != nil || old.Removed() || m.MonRemoved(c.ID) {
		if c, aside, err = n.enrolMon(ctx, mons); err != nil {
			return 0, aside, err
		}
	}
	d, _ := n.Mon()
	if err := n.Start(ctx, d); err != nil {
		return 0, aside, err
	}
	err = n.await(ctx, mons, d, "get its vote", func(s *rados.Status) bool {
		return slices.ContainsFunc(s.Monitors, func(m rados.MonStatus) bool { return m.ID == c.ID && m.InQuorum && !m.Learner })
	})
	if err == nil {
		m, err = mons.Refresh(ctx)
	}
	if err != nil {
		return 0, aside, err
	}
	return c.ID, aside, n.PointAt(ctx, m.MonAddrs())
}

func (n *Node) enrolMon(ctx context.Context, mons *monclient.Client) (c *conf.Mon, aside string, err error) {
	old, _ := n.Mon()
	if pid, _ := old.PID(); pid == 0 {
		if err := n.checkFree(MonPort); err != nil {
			return nil, "", err
		}
	}
	secret, err := keptSecret(filepath.Join(n.Dir, newMonDir))
	if err != nil {
		return nil, "", err
	}
	rep, err := mons.AddMon(ctx, monproto.AddMon{Host: n.Host, Addr: n.MonAddr(), Public: secret.Public()})
	if err != nil {
		return nil, "", err
	}
	n.Progress()
	c = &conf.Mon{ID: rep.ID, Monitors: rep.Monitors, Wire: mons.Map().Wire}
	if c.Keys, err = secret.With(rep.Chain); err != nil {
		return nil, "", err
	}
	if c.CA, err = auth.ParseCA(rep.CA); err != nil {
		return nil, "", err
	}
	c.Cluster = c.Keys.Cluster()
	aside, err = n.placeMon(ctx, c, rep.Seed)
	return c, aside, err
}

// connect reaches the monitors with the host's key, or that of OtherClient.
func (n *Node) connect(ctx context.Context) (*monclient.Client, *auth.Keys, error) {
	c, err := n.Client()
	if err != nil {
		return nil, nil, err
	}
	if n.OtherClient != "" {
		own := c.Keys.Cluster()
		if c, err = conf.LoadClient(n.OtherClient); err != nil {
			return nil, nil, err
		} else if c.Keys.Cluster() != own {
			return nil, nil, fmt.Errorf("this host is in cluster %v, and %s is for cluster %v; leave --conf out", own, c.Path, c.Keys.Cluster())
		}
	}
	mons := monclient.New(c.Monitors, c.Keys, nil)
	if err := mons.Connect(ctx); err != nil {
		return nil, nil, errors.Join(err, mons.Close())
	}
	return mons, c.Keys, nil
}

// await waits until the cluster's status shows something of a running daemon.
func (n *Node) await(ctx context.Context, mons *monclient.Client, d Daemon, what string, done func(*rados.Status) bool) error {
	defer n.Progress()
	for {
		status, err := mons.Status(ctx)
		if err == nil && done(status) {
			return nil
		}
		if pid, _ := d.PID(); pid == 0 {
			return fmt.Errorf("%v has stopped; see %s", d.Daemon, n.service().logs(d))
		}
		if err == nil {
			err = sleep.ForCause(ctx, poll)
		}
		if err != nil {
			return fmt.Errorf("waiting for %v to %s: %w\nCheck that the other hosts can reach %s, see %s, and repeat this command",
				d.Daemon, what, err, n.Advertise, n.service().logs(d))
		}
	}
}
