// Package mon is the monitor daemon. The monitors of a cluster form one Raft
// group, which keeps the cluster map and decides who may serve each placement
// group. They are never on the data path.
package mon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/control"
	"github.com/shoal-storage/shoal/internal/metrics"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

const defaultCompactEvery = 2048

// Config says which monitor to format or start.
type Config struct {
	Dir    string       // Holds mon.conf and the store.
	Logger *slog.Logger // Nil discards.

	compactEvery uint64                           // Log entries between snapshots.
	freeBytes    func(dir string) (uint64, error) // Nil asks the file system.
	clock        func() time.Time                 // Nil for the wall clock.
}

// Monitor is a running monitor.
type Monitor struct {
	dir      string
	conf     *conf.Mon
	keys     *auth.Keys
	log      *slog.Logger
	node     *node
	roster   roster
	clocks   *clocks
	reports  *reports
	gateways gateways
	suspects chan rados.OSDID
	detector *detector
	mux      wire.Mux
	control  *control.Service
	server   *wire.Server
	metrics  *metrics.Server

	retired atomic.Bool
	stop    context.CancelFunc
	done    chan struct{}
	err     error // Set before done is closed.
}

// Start runs the monitor in cfg.Dir, and returns once it listens, with or
// without a quorum. It never formats. The context covers only this call.
func Start(ctx context.Context, cfg Config) (*Monitor, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c, err := conf.LoadMon(cfg.Dir)
	if err != nil {
		return nil, err
	}
	if _, err := os.Lstat(filepath.Join(cfg.Dir, conf.MonRemovedFile)); err == nil {
		return nil, errRemoved(c.ID, cfg.Dir)
	}
	log := cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)).With("mon", c.ID)
	room := &space{dir: cfg.Dir, measure: freeBytes, log: log}
	if cfg.freeBytes != nil {
		room.measure = cfg.freeBytes
	}
	room.enough() // This may free the reserve. If that is too little, openStore says so.
	s, err := openStore(cfg.Dir, c.Cluster, c.ID, log)
	if err != nil {
		return nil, err
	}
	d := &Monitor{
		dir: cfg.Dir, conf: c, keys: c.Keys, log: log, reports: newReports(), clocks: newClocks(c.Keys.Identity(), time.Now),
		roster:   roster{peers: map[rados.MonID]*peer{}, news: make(chan struct{}, 1)},
		suspects: make(chan rados.OSDID, maxProbes), detector: newDetector(), done: make(chan struct{}),
	}
	if d.reports.clocks = d.clocks; cfg.clock != nil {
		d.clocks.own = cfg.clock
	}
	if d.node, err = newNode(s, room, d.clocks.now, log, d.sendRaft, cmp.Or(cfg.compactEvery, defaultCompactEvery)); err != nil {
		return nil, errors.Join(fmt.Errorf("load the store in %s: %w", s.disk.dir, err), s.disk.close())
	}
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Listen)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("mon.%d cannot take its address: %w", c.ID, err), s.disk.close())
	}
	d.routes()
	d.detectRoutes()
	d.enrolRoutes()
	d.accessKeyRoutes()
	d.memberRoutes()
	d.control, d.metrics = d.newControl(), d.newMetrics()
	life, stop := context.WithCancel(context.Background())
	d.stop = stop
	d.server = wire.Serve(l, wire.ServeOptions{Keys: c.Keys, Logger: log, Guests: true}, d.accept)
	log.Info("monitor started", "addr", d.Addr(), "epoch", d.node.view.Load().m.Epoch)
	go d.run(life)
	return d, nil
}

func (d *Monitor) run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { d.keepPeers(ctx) })
	for _, addr := range d.conf.Seeds {
		wg.Go(func() { d.keepSeed(ctx, addr) })
	}
	wg.Go(func() { d.dropBanned(ctx) })
	wg.Go(func() { d.watchOSDs(ctx) })
	wg.Go(func() { d.judgeOSDs(ctx) })
	wg.Go(func() { d.doChores(ctx) })
	wg.Go(func() { d.watchSpace(ctx) })
	wg.Go(func() { d.serveMetrics(ctx) })
	err := d.node.run(ctx)
	if err == nil && d.retired.Load() {
		err = errRemoved(d.node.id, d.dir)
	}
	if err != nil {
		d.log.Error("monitor failed", "err", err)
	}
	d.stop()
	d.server.Close()
	d.detector.close()
	wg.Wait()
	d.err = errors.Join(err, d.node.store.disk.close())
	close(d.done)
}

// Addr is the address on which the monitor listens.
func (d *Monitor) Addr() string { return d.server.Addr() }

// Monitors lists the monitors' addresses. It is nil while none leads, since the
// map may then be old.
func (d *Monitor) Monitors() []string {
	if v := d.node.view.Load(); v.standing.HasLeader {
		return v.m.MonAddrs()
	}
	return nil
}

// Done is closed once the monitor has stopped, by Close or by a fault.
func (d *Monitor) Done() <-chan struct{} { return d.done }

// Err is the fault that stopped the monitor, or nil.
func (d *Monitor) Err() error {
	select {
	case <-d.done:
		return d.err
	default:
		return nil
	}
}

// Close stops the monitor, waits for that, and returns Err. It may be repeated.
func (d *Monitor) Close() error {
	d.stop()
	<-d.done
	return d.err
}
