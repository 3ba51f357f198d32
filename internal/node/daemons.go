package node

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/lab"
)

// Daemon is a monitor or an OSD of this host.
type Daemon struct {
	lab.Daemon
	Dir string
}

// Removed reports whether the daemon has heard that the cluster removed it.
func (d Daemon) Removed() bool {
	if d.Kind == lab.Mon {
		return exists(filepath.Join(d.Dir, conf.MonRemovedFile))
	}
	return exists(filepath.Join(d.Dir, conf.OSDRemovedFile))
}

// Unformatted reports whether adding an OSD was cut short before it had a store.
func (d Daemon) Unformatted() bool {
	return d.Kind == lab.OSD && exists(filepath.Join(d.Dir, secretFile))
}

// PID is the daemon's process, or 0 if it is not running.
func (d Daemon) PID() (int, error) {
	pid, _, err := lab.Claimant(d.Dir)
	return pid, err
}

// MonDir is the folder of the host's monitor, if it has one.
func (n *Node) MonDir() string { return filepath.Join(n.Dir, "mon") }

// Mon returns the host's monitor. Its id is 0 if its conf file is unreadable.
func (n *Node) Mon() (d Daemon, ok bool) {
	d = Daemon{lab.Daemon{Kind: lab.Mon}, n.MonDir()}
	if c, err := conf.LoadMon(d.Dir); err == nil {
		d.ID = int(c.ID)
	}
	return d, exists(d.Dir)
}

func (n *Node) osd(id int) Daemon {
	d := lab.Daemon{Kind: lab.OSD, ID: id}
	return Daemon{d, filepath.Join(n.Dir, d.String())}
}

func (n *Node) osds() (all []Daemon) {
	entries, _ := os.ReadDir(n.Dir) // Its node.conf was read a moment ago.
	for _, e := range entries {
		if d, err := lab.ParseDaemon(e.Name()); err == nil && d.Kind == lab.OSD && d.String() == e.Name() {
			all = append(all, n.osd(d.ID))
		}
	}
	slices.SortFunc(all, func(a, b Daemon) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// Daemons lists the host's monitor, if it has one, and then its OSDs.
func (n *Node) Daemons() []Daemon {
	if d, ok := n.Mon(); ok {
		return append([]Daemon{d}, n.osds()...)
	}
	return n.osds()
}

// service runs daemons.
type service interface {
	start(context.Context, Daemon) error
	stop(context.Context, Daemon) error
	// forget keeps a daemon from being started at boot.
	forget(context.Context, Daemon) error
	// logs says where to read a daemon's log.
	logs(Daemon) string
}

func (n *Node) service() service {
	if n.Systemd() {
		return systemd{}
	}
	return detached{n}
}

// Start returns once a daemon listens, whether or not it had to be started.
func (n *Node) Start(ctx context.Context, d Daemon) error {
	defer n.Progress()
	if d.Kind == lab.OSD {
		// A disk that is missing is for the OSD to report, and for systemd to wait for.
		if path, err := n.FindDisk(ctx, d); err == nil {
			if err := n.ownDisk(path); err != nil {
				return err
			}
		}
	}
	if err := n.Own(); err != nil {
		return err
	}
	return n.service().start(ctx, d)
}

// Stop returns once a daemon has exited.
func (n *Node) Stop(ctx context.Context, d Daemon) error {
	defer n.Progress()
	return n.service().stop(ctx, d)
}

// StartAll starts those of some daemons that may run. One's failure does not hold up the rest.
func (n *Node) StartAll(ctx context.Context, daemons []Daemon) (err error) {
	for _, d := range daemons {
		if !d.Removed() && !d.Unformatted() && ctx.Err() == nil {
			err = errors.Join(err, n.Start(ctx, d))
		}
	}
	return cmp.Or(err, context.Cause(ctx))
}

// StopAll goes backwards, so that OSDs can take leave of the host's monitor.
func (n *Node) StopAll(ctx context.Context, daemons []Daemon) error {
	for _, d := range slices.Backward(daemons) {
		if err := n.Stop(ctx, d); err != nil {
			return err
		}
	}
	return nil
}

// stopGrace is how long a daemon has to close before it is killed.
const stopGrace = 20 * time.Second

// detached is the service where there is no other. Nothing restarts its daemons.
type detached struct{ n *Node }

func (s detached) process(d Daemon) (lab.Detached, error) {
	return lab.NewDetached(d.Daemon, d.Dir, s.n.Dir, s.n.runAsOwner)
}

func (s detached) start(ctx context.Context, d Daemon) error {
	p, err := s.process(d)
	if err != nil {
		return err
	}
	return p.Start(ctx)
}

func (s detached) stop(ctx context.Context, d Daemon) error {
	p, err := s.process(d)
	if err != nil {
		return err
	}
	return p.Stop(ctx, stopGrace)
}

func (detached) forget(context.Context, Daemon) error { return nil }

func (s detached) logs(d Daemon) string {
	p, _ := s.process(d) // The path does not depend on what may fail.
	return p.Log()
}
