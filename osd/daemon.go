package osd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/control"
	"github.com/shoal-storage/shoal/internal/heartbeat"
	"github.com/shoal-storage/shoal/internal/meter"
	"github.com/shoal-storage/shoal/internal/metrics"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/internal/store"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// daemon is an OSD for as long as its store is open.
type daemon struct {
	conf    *conf.OSD
	log     *slog.Logger
	store   *store.Store
	mon     *monclient.Client
	server  *wire.Server
	pgConf  *pg.Config
	control *control.Service
	pledges control.Pledges
	metrics *metrics.Server

	// view is the map that PGs act on. It is empty until this OSD has booted,
	// since older maps may show an earlier run of it as up.
	view   atomic.Pointer[view]
	upFrom atomic.Uint64
	stored atomic.Pointer[clustermap.Map] // See mapFile.

	groups    groups
	wakeups   wakeups
	peers     peers
	detector  detector
	begins    batch[pg.Begin]
	proposals batch[pg.Proposal]
	strays    batch[rados.PGID]
	seals     batch[monproto.Sealed]
	loaded    batch[*smallLoad]
	early     early
	meter     meter.Meter // Of clients' ops.
	clients   clients
	claims    claims
	bank      bank
	repaired  atomic.Int64
	changed   chan struct{} // Asks for a report.

	ops, replies, copies, entries *budget

	ctx     context.Context
	cancel  context.CancelFunc
	tasks   tasks
	leaving atomic.Bool
	stop    sync.Once
	done    chan struct{}
	err     error // Set before done is closed.
}

func startDaemon(ctx context.Context, c *conf.OSD, log *slog.Logger, f faults) (*daemon, error) {
	memory := memoryToDivide(c)
	o := &daemon{
		conf: c, log: log, pgConf: pg.NewConfig(c.ID, now()), detector: detector{faults: f},
		changed: make(chan struct{}, 1), done: make(chan struct{}),
		// Half of the memory is the store's.
		ops: newBudget(memory / 4), replies: newBudget(memory / 8), copies: newBudget(memory / 32),
		entries: newBudget(memory / 16),
	}
	o.ctx, o.cancel = context.WithCancel(context.Background())
	o.view.Store(&view{next: make(chan struct{})})
	o.begins.ready, o.proposals.ready = make(chan struct{}, 1), make(chan struct{}, 1)
	o.strays.ready, o.groups.stirred = make(chan struct{}, 1), make(chan struct{}, 1)
	o.seals.ready, o.loaded.ready = make(chan struct{}, 1), make(chan struct{}, 1)
	o.pgConf.Gathered.Limit = memory / 16
	o.wakeups.worker = worker{o: o}
	o.clients.all, o.bank.buckets, o.bank.asked = map[*client]struct{}{}, map[account]*bucket{}, map[uint64]chan time.Duration{}
	if err := o.open(ctx); err != nil {
		o.cancel()
		return nil, fmt.Errorf("osd.%d: %w", c.ID, err)
	}
	return o, nil
}

func (o *daemon) open(ctx context.Context) (err error) {
	c := o.conf
	opened := make(chan bool, 1)
	defer func() { opened <- err == nil }()
	o.store, err = store.Open(store.Options{
		IndexDir: c.Index, Device: c.Device, Cluster: c.Cluster, OSD: c.ID, Memory: memoryToDivide(c) / 2, Logger: o.log,
		OnDurable: o.onDurable,
		OnFail: func(cause error) {
			go func() {
				if <-opened {
					o.shutDown(fmt.Errorf("osd.%d: %w", c.ID, cause))
				}
			}()
		},
	})
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Listen)
	if err != nil {
		return errors.Join(err, o.store.Close())
	}
	for _, id := range o.store.PGs() {
		o.openGroup(id)
	}
	o.loadMap()
	o.mon, o.control = monclient.Resume(c.Monitors, o.stored.Load(), c.Keys, o.log), o.newControl()
	o.metrics = o.newMetrics()
	watches := o.prepareDetector()
	o.server = wire.Serve(listener, wire.ServeOptions{Keys: c.Keys, AllowCRC: o.allowCRC, Logger: o.log}, o.accept)
	for _, loop := range append(watches, o.followMaps, o.dropBanned, o.sendBegins, o.sendProposals, o.sendSeals, o.askRecords, o.sendReports, o.keepAccounts, o.handOverLoads, o.tick) {
		o.tasks.start(loop)
	}
	o.tasks.start(o.serveMetrics)
	o.log.Info("listening", "addr", o.Addr())
	return nil
}

func (o *daemon) allowCRC() bool {
	m := o.mon.Map()
	return m != nil && m.Wire == rados.WireCRC
}

func (o *daemon) accept(c *wire.Conn) (wire.Handler, error) {
	if c.Lane() == control.Lane {
		return o.control.Accept(c)
	}
	if err := o.vet(c); err != nil {
		return nil, err
	}
	switch who := c.Peer(); who.Role {
	case auth.OSD:
		if c.Lane() == heartbeat.Lane {
			return o.detector.beats.Accept(), nil
		}
		return o.acceptPeer(c, rados.OSDID(who.ID))
	case auth.Admin, auth.Client, auth.Node:
		return newClient(o, c), nil
	default:
		return new(wire.Mux).Accept(c) // A monitor only looks whether anyone is there.
	}
}

// Addr is the address on which the OSD listens.
func (o *daemon) Addr() string { return o.server.Addr() }

// advertised is the address at which others find the OSD.
func (o *daemon) advertised() string { return cmp.Or(o.conf.Advertise, o.Addr()) }

// farewell bounds the wait for monitors that may be gone.
const farewell = 500 * time.Millisecond

func (o *daemon) shutDown(cause error) {
	o.stop.Do(func() {
		reason := "stopped"
		if cause != nil {
			o.log.Error("stopping", "cause", cause)
			reason = "its disk failed"
		}
		if errors.Is(cause, rados.Corrupt) {
			reason = "its store is damaged"
		}
		o.leaving.Store(true)
		o.markDown(reason)
		if cause == nil {
			o.handOver()
		}
		o.cancel()
		o.server.Close()
		o.tasks.finish()
		o.err = cmp.Or(cause, errors.Join(o.store.Close(), o.mon.Close()))
		close(o.done)
	})
}

// handOver lets the PGs see the map in which this OSD is down. They then tell
// their members that no lease is left, and send their clients on.
func (o *daemon) handOver() {
	ctx, cancel := context.WithTimeout(o.ctx, farewell)
	defer cancel()
	m := o.mon.Map()
	if o.view.Load().m == nil || m.Up(o.conf.ID) {
		return
	}
	for v := o.view.Load(); !v.has(m.Epoch); v = o.view.Load() {
		select {
		case <-v.next:
		case <-ctx.Done():
			return
		}
	}
	w := worker{o: o}
	for _, g := range o.groups.all(nil) {
		if w.enter(g) {
			w.leave(g)
		}
	}
	w.flush()
	o.peers.drain(ctx)
}

// pause reports false if the OSD stops first.
func (o *daemon) pause(d time.Duration) bool { return sleep.Whole(o.ctx, d) }
