// Package osd runs a storage daemon: one disk, and the placement groups on it.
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
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/internal/store"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// Config says which OSD to start.
type Config struct {
	Dir    string       // Holds osd.conf and the index.
	Logger *slog.Logger // Nil discards.
}

// OSD is a running storage daemon.
type OSD struct {
	conf   *conf.OSD
	log    *slog.Logger
	store  *store.Store
	mon    *monclient.Client
	server *wire.Server
	pgConf *pg.Config

	// view is the map that PGs act on. It is empty until this OSD has booted,
	// since older maps may show an earlier run of it as up.
	view   atomic.Pointer[view]
	upFrom atomic.Uint64

	groups    groups
	wakeups   wakeups
	peers     peers
	begins    batch[pg.Begin]
	proposals batch[pg.Proposal]
	strays    batch[rados.PGID]
	repaired  atomic.Int64
	changed   chan struct{} // Asks for a report.

	ops, replies, copies *budget

	ctx     context.Context
	cancel  context.CancelFunc
	tasks   tasks
	leaving atomic.Bool
	stop    sync.Once
	done    chan struct{}
	err     error // Set before done is closed.
}

// Format prepares the device that dir's osd.conf names. It refuses one that
// holds anything. If that is this very OSD, the error matches fs.ErrExist.
func Format(dir string) error {
	c, err := conf.LoadOSD(dir)
	if err != nil {
		return err
	}
	return store.Format(c.Index, c.Device, store.Label{Cluster: c.Cluster, OSD: c.ID, Disk: rados.NewUUID(), Size: c.Size})
}

// Start opens a formatted OSD and returns once it listens. It joins the cluster
// as soon as it reaches the monitors. The context covers only this call.
func Start(ctx context.Context, config Config) (*OSD, error) {
	c, err := conf.LoadOSD(config.Dir)
	if err != nil {
		return nil, err
	}
	o := &OSD{
		conf: c, log: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)), pgConf: pg.NewConfig(c.ID, now()),
		changed: make(chan struct{}, 1), done: make(chan struct{}),
		// Half of the memory is the store's.
		ops: newBudget(c.Memory / 4), replies: newBudget(c.Memory / 8), copies: newBudget(c.Memory / 32),
	}
	o.ctx, o.cancel = context.WithCancel(context.Background())
	o.view.Store(&view{next: make(chan struct{})})
	o.begins.ready, o.proposals.ready = make(chan struct{}, 1), make(chan struct{}, 1)
	o.strays.ready = make(chan struct{}, 1)
	o.wakeups.worker = worker{o: o}
	if err := o.open(ctx); err != nil {
		o.cancel()
		return nil, fmt.Errorf("osd.%d: %w", c.ID, err)
	}
	return o, nil
}

func (o *OSD) open(ctx context.Context) (err error) {
	c := o.conf
	opened := make(chan bool, 1)
	defer func() { opened <- err == nil }()
	o.store, err = store.Open(store.Options{
		IndexDir: c.Index, Device: c.Device, Cluster: c.Cluster, OSD: c.ID, Memory: c.Memory / 2, Logger: o.log,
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
		o.group(id)
	}
	o.mon = monclient.New(c.Monitors, c.Keys, o.log)
	o.server = wire.Serve(listener, wire.ServeOptions{Keys: c.Keys, AllowCRC: o.allowCRC, Logger: o.log}, o.accept)
	for _, loop := range []func(){o.followMaps, o.sendBegins, o.sendProposals, o.askRecords, o.sendReports, o.tick} {
		o.tasks.start(loop)
	}
	o.log.Info("listening", "addr", o.Addr())
	return nil
}

func (o *OSD) allowCRC() bool {
	m := o.mon.Map()
	return m != nil && m.Wire == rados.WireCRC
}

func (o *OSD) accept(c *wire.Conn) (wire.Handler, error) {
	switch who := c.Peer(); who.Role {
	case auth.OSD:
		return o.acceptPeer(c, rados.OSDID(who.ID))
	case auth.Admin, auth.Client:
		return newClient(o, c), nil
	default:
		return new(wire.Mux).Accept(c) // A monitor only looks whether anyone is there.
	}
}

// Addr is the address on which the OSD listens.
func (o *OSD) Addr() string { return o.server.Addr() }

// Done is closed once the OSD has stopped, by Close or because its disk failed.
func (o *OSD) Done() <-chan struct{} { return o.done }

// Err says, after Done, what went wrong. It is nil after a clean stop.
func (o *OSD) Err() error {
	select {
	case <-o.done:
		return o.err
	default:
		return nil
	}
}

// Close stops the OSD and returns Err. It tells the monitors first, so that
// others take over its PGs at once.
func (o *OSD) Close() error {
	o.shutDown(nil)
	return o.err
}

// farewell bounds the wait for monitors that may be gone.
const farewell = 500 * time.Millisecond

func (o *OSD) shutDown(cause error) {
	o.stop.Do(func() {
		reason := "stopped"
		if cause != nil {
			o.log.Error("stopping", "cause", cause)
			reason = "its disk failed"
		}
		o.leaving.Store(true)
		o.markDown(reason)
		o.cancel()
		o.server.Close()
		o.tasks.finish()
		o.err = cmp.Or(cause, errors.Join(o.store.Close(), o.mon.Close()))
		close(o.done)
	})
}

// tasks are the goroutines that Close waits for.
type tasks struct {
	mu     sync.Mutex
	closed bool
	wg     sync.WaitGroup
}

// start reports false, and does not run f, once the OSD is closing.
func (t *tasks) start(f func()) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed {
		t.wg.Go(f)
	}
	return !t.closed
}

func (t *tasks) finish() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	t.wg.Wait()
}
