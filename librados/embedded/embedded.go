// Package embedded runs a whole Shoal cluster inside the calling process, with
// its data in one folder. It is the real thing: the monitors and OSDs are those
// that run as daemons, they talk over loopback sockets, and an acknowledged
// write is on disk. It needs no root.
//
// Other processes reach the cluster through the file at Cluster.ConfPath.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/lab"
	"github.com/shoal-storage/shoal/internal/provision"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// Cluster is a running cluster. It is safe for concurrent use.
type Cluster struct {
	layout *provision.Layout
	folder io.Closer // The lock on it.
	client *librados.Client
	slots  map[lab.Daemon]*slot

	closeOnce sync.Once
	closeErr  error
}

// Start runs the cluster in dir, and returns once it serves. If dir is absent or
// empty, a new cluster is made there. A folder that is in use, or that holds
// anything else, is refused. ctx covers only this call.
func Start(ctx context.Context, dir string, opts ...Option) (*Cluster, error) {
	var s settings
	for _, opt := range opts {
		opt(&s)
	}
	if err := cmp.Or(s.err, ctx.Err()); err != nil {
		return nil, err
	}
	layout, folder, err := lab.Own(dir, s.spec, defaults)
	if err != nil {
		return nil, err
	}
	c := &Cluster{layout: layout, folder: folder, slots: make(map[lab.Daemon]*slot)}
	logger := cmp.Or(s.logger, slog.New(slog.DiscardHandler))
	for _, d := range lab.Daemons(layout) {
		c.slots[d] = &slot{name: d, dir: d.Dir(layout), logger: logger.With("daemon", d.String())}
	}
	if err := c.start(ctx); err != nil {
		_ = c.Close() // It would only repeat the failure.
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	// Monitors first, so that no OSD's first call is refused and has to back off.
	for _, kind := range []lab.Kind{lab.Mon, lab.OSD} {
		if err := c.each(kind, func(s *slot) error { return s.start(ctx) }); err != nil {
			return err
		}
	}
	admin, err := c.layout.Admin()
	if err != nil {
		return err
	}
	c.client, err = librados.ConnectConfig(ctx, librados.Config{Monitors: admin.Monitors, Key: string(admin.Keys.Credentials())})
	if err != nil {
		return err
	}
	if err := c.each(lab.OSD, func(s *slot) error { return unlessRemoved(c.awaitUp(ctx, s)) }); err != nil {
		return err
	}
	return c.layout.WriteConf()
}

// unlessRemoved passes over an OSD that has stopped because an admin removed it.
func unlessRemoved(err error) error {
	if errors.Is(err, rados.Removed) {
		return nil
	}
	return err
}

func (c *Cluster) each(kind lab.Kind, do func(*slot) error) error {
	var group errgroup.Group
	for name, s := range c.slots {
		if name.Kind == kind {
			group.Go(func() error { return do(s) })
		}
	}
	return group.Wait()
}

// awaitUp waits until the map shows this run of an OSD, which it knows by its
// address. A damaged OSD is not waited for: its rebuild may need an admin's word.
func (c *Cluster) awaitUp(ctx context.Context, s *slot) error {
	d := s.current()
	if d == nil {
		return fmt.Errorf("%v was stopped while it was starting", s.name)
	}
	tick := time.NewTicker(2 * time.Millisecond)
	defer tick.Stop()
	for {
		addr := d.Addr()
		if o := clustermap.Of(c.client).OSD(rados.OSDID(s.name.ID)); addr == "" || o != nil && o.Up && o.Addr == addr {
			return nil
		}
		select {
		case <-tick.C:
		case <-d.Done():
			if errors.Is(d.Err(), rados.Removed) {
				return d.Err()
			}
			return fmt.Errorf("%v stopped while it was starting: %w", s.name, cmp.Or(d.Err(), errClosed))
		case <-ctx.Done():
			return fmt.Errorf("waiting for the monitors to mark %v up: %w", s.name, context.Cause(ctx))
		}
	}
}

// Client returns an admin's client of the cluster. Close closes it.
func (c *Cluster) Client() *librados.Client { return c.client }

// ConfPath is the conf file with which librados.Connect and the shoal command
// reach the cluster. It holds an admin's key, and stays valid across restarts.
func (c *Cluster) ConfPath() string { return c.layout.ConfPath() }

func (c *Cluster) slot(kind lab.Kind, id int) (*slot, error) {
	name := lab.Daemon{Kind: kind, ID: id}
	return c.slots[name], name.Check(c.layout)
}

// StopOSD closes an OSD, if it is running. OSDs are numbered from 0.
func (c *Cluster) StopOSD(id rados.OSDID) error {
	s, err := c.slot(lab.OSD, int(id))
	if err != nil {
		return err
	}
	return s.stop()
}

// StartOSD starts an OSD again, unless it is running, and waits until the
// monitors have marked it up. That takes a quorum of them; if ctx ends first,
// the OSD keeps trying. Client.WaitSettled waits until it has also caught up.
// If its store is damaged, StartOSD returns at once, and the OSD rebuilds itself.
func (c *Cluster) StartOSD(ctx context.Context, id rados.OSDID) error {
	s, err := c.slot(lab.OSD, int(id))
	if err != nil {
		return err
	}
	if err := s.start(ctx); err != nil {
		return err
	}
	return c.awaitUp(ctx, s)
}

// StopMonitor closes a monitor, if it is running. Monitors are numbered from 0.
func (c *Cluster) StopMonitor(id rados.MonID) error {
	s, err := c.slot(lab.Mon, int(id))
	if err != nil {
		return err
	}
	return s.stop()
}

// StartMonitor starts a monitor again, unless it is running. It does not wait
// for a quorum.
func (c *Cluster) StartMonitor(ctx context.Context, id rados.MonID) error {
	s, err := c.slot(lab.Mon, int(id))
	if err != nil {
		return err
	}
	return s.start(ctx)
}

// Close stops the cluster and keeps its data. It also reports a daemon that had
// failed. Further calls return the same result.
func (c *Cluster) Close() error {
	c.closeOnce.Do(func() {
		if c.client != nil {
			c.closeErr = c.client.Close()
		}
		// The OSDs go first, while there are monitors for them to take leave of.
		c.closeErr = errors.Join(c.closeErr, c.each(lab.OSD, (*slot).retire), c.each(lab.Mon, (*slot).retire), c.folder.Close())
	})
	return c.closeErr
}
