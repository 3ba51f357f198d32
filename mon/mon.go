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

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

const (
	defaultCompactEvery = 2048

	// formattedFile lies beside the store, and outlives a store that is wiped.
	formattedFile = "formatted"
)

// Config says which monitor to run.
type Config struct {
	Dir    string       // Holds mon.conf and the store.
	Logger *slog.Logger // Nil discards.

	compactEvery uint64                           // Log entries between snapshots.
	freeBytes    func(dir string) (uint64, error) // Nil asks the file system.
}

// Monitor is a running monitor.
type Monitor struct {
	keys     *auth.Keys
	log      *slog.Logger
	node     *node
	peers    map[rados.MonID]*peer
	reports  *reports
	suspects chan rados.OSDID
	detector *detector
	mux      wire.Mux
	server   *wire.Server

	stop context.CancelFunc
	done chan struct{}
	err  error // Set before done is closed.
}

// Format creates the store of a new cluster's monitor, as dir/mon.conf describes
// it. If the monitor was formatted before, the error matches fs.ErrExist.
func Format(dir string) error {
	c, err := conf.LoadMon(dir)
	if err != nil {
		return err
	}
	if n := len(c.Monitors); n != 1 && n != 3 && n != 5 {
		return rados.Errorf(rados.Invalid, "%s lists %d monitors; a cluster has 1, 3 or 5", filepath.Join(dir, conf.MonFile), n)
	}
	marker := filepath.Join(dir, formattedFile)
	if _, err := os.Lstat(marker); err == nil {
		return rados.Errorf(rados.Exists, "mon.%d in %s was formatted before, and doing it again would lose its votes", c.ID, dir)
	}
	state, err := monstate.New(c.Cluster, c.Wire, c.Monitors).Snapshot()
	if err != nil {
		return err
	}
	// A store without a marker is left by a Format that was interrupted.
	exists := createStore(dir, c.Cluster, c.ID, firstSnapshot(state, c.Monitors))
	if exists != nil && !errors.Is(exists, rados.Exists) {
		return exists
	}
	if err := os.WriteFile(marker, nil, 0o600); err != nil {
		return err
	}
	return cmp.Or(syncDir(dir), exists)
}

// firstSnapshot is where every monitor of a new cluster starts.
func firstSnapshot(state []byte, mons []rados.Mon) *pb.Snapshot {
	group := new(pb.ConfState)
	for _, mon := range mons {
		group.Voters = append(group.Voters, raftID(mon.ID))
	}
	return &pb.Snapshot{Data: state, Metadata: &pb.SnapshotMetadata{Index: new(uint64(1)), Term: new(uint64(1)), ConfState: group}}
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
		keys: c.Keys, log: log, peers: map[rados.MonID]*peer{}, reports: newReports(),
		suspects: make(chan rados.OSDID, maxProbes), detector: newDetector(), done: make(chan struct{}),
	}
	if d.node, err = newNode(s, room, log, d.sendRaft, cmp.Or(cfg.compactEvery, defaultCompactEvery)); err != nil {
		return nil, errors.Join(fmt.Errorf("load the store in %s: %w", s.disk.dir, err), s.disk.close())
	}
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Listen)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("mon.%d cannot take its address: %w", c.ID, err), s.disk.close())
	}
	m := d.node.view.Load().m
	for _, mon := range m.Mons {
		if mon.ID != c.ID {
			d.peers[mon.ID] = &peer{Mon: mon, back: make(chan struct{}, 1)}
		}
	}
	d.routes()
	d.detectRoutes()
	d.server = wire.Serve(l, wire.ServeOptions{Keys: c.Keys, Logger: log}, d.accept)
	log.Info("monitor started", "addr", d.Addr(), "epoch", m.Epoch)

	life, stop := context.WithCancel(context.Background())
	d.stop = stop
	go d.run(life)
	return d, nil
}

func (d *Monitor) run(ctx context.Context) {
	var wg sync.WaitGroup
	for _, p := range d.peers {
		wg.Go(func() { d.keepPeer(ctx, p) })
	}
	wg.Go(func() { d.watchOSDs(ctx) })
	wg.Go(func() { d.judgeOSDs(ctx) })
	wg.Go(func() { d.doChores(ctx) })
	wg.Go(func() { d.watchSpace(ctx) })
	err := d.node.run(ctx)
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
