// Package osd runs a storage daemon: one disk, and the placement groups on it.
package osd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/internal/store"
	"github.com/shoal-storage/shoal/rados"
)

// Config says which OSD to format, start or check.
type Config struct {
	Dir    string       // Holds osd.conf and the index.
	Logger *slog.Logger // Nil discards.

	faults faults
}

// OSD is a running storage daemon.
//
// If its journal or index is damaged, it stays down until the monitors confirm
// that all its data has other copies. Then it empties its store and is refilled.
type OSD struct {
	conf   *conf.OSD
	log    *slog.Logger
	faults faults
	daemon atomic.Pointer[daemon] // Nil while it waits to be rebuilt.
	cancel context.CancelFunc
	done   chan struct{}
	err    error // Set before done is closed.
}

// Format prepares the device that config.Dir's osd.conf names. It refuses one that
// holds anything. If that is this very OSD, the error matches fs.ErrExist.
func Format(config Config) error {
	c, err := conf.LoadOSD(config.Dir)
	if err != nil {
		return err
	}
	return store.Format(c.Index, c.Device, store.Label{Cluster: c.Cluster, OSD: c.ID, Disk: rados.NewUUID(), Size: c.Size})
}

// Start opens a formatted OSD and returns once it listens, or has found its store
// damaged. It joins the cluster as soon as it reaches the monitors. The context
// covers only this call.
func Start(ctx context.Context, config Config) (*OSD, error) {
	c, err := conf.LoadOSD(config.Dir)
	if err != nil {
		return nil, err
	}
	o := &OSD{conf: c, log: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)), faults: config.faults, done: make(chan struct{})}
	d, damage := startDaemon(ctx, c, o.log, o.faults)
	if damage != nil && !errors.Is(damage, rados.Corrupt) {
		return nil, damage
	}
	o.daemon.Store(d)
	ctx, o.cancel = context.WithCancel(context.Background())
	go func() {
		o.err = o.run(ctx, d, damage)
		close(o.done)
	}()
	return o, nil
}

// maxRebuilds stops an OSD whose disk damages every new store too.
const maxRebuilds = 3

func (o *OSD) run(ctx context.Context, d *daemon, err error) error {
	for rebuilds := 0; ; rebuilds++ {
		if d != nil {
			select {
			case <-ctx.Done():
				d.shutDown(nil)
			case <-d.done:
			}
			err = d.err
		}
		if !errors.Is(err, rados.Corrupt) || rebuilds == maxRebuilds {
			return err
		}
		o.daemon.Store(nil)
		if err := o.rebuild(ctx, err); err != nil || ctx.Err() != nil {
			return err
		}
		d, err = startDaemon(context.WithoutCancel(ctx), o.conf, o.log, o.faults)
		o.daemon.Store(d)
	}
}

// rebuild empties the store once the monitors allow it, unless ctx ends first.
// They go first: an OSD that has forgotten its promises must have no vote left.
func (o *OSD) rebuild(ctx context.Context, damage error) error {
	c := o.conf
	label, err := store.ReadLabel(c.Device)
	if err != nil {
		return errors.Join(damage, err)
	}
	o.log.Error("the store is damaged; it will be rebuilt once its data is safe elsewhere", "cause", damage)
	known, _ := readMap(mapPath(c), c.Cluster) // Without it, the conf's monitors must do.
	mon := monclient.Resume(c.Monitors, known, c.Keys, o.log)
	defer mon.Close()
	for told := ""; ctx.Err() == nil; {
		err := mon.Rebuild(ctx, monproto.Rebuild{Disk: label.Disk, Cause: damage.Error()})
		if err == nil {
			o.log.Warn("emptying the damaged store")
			if err := store.Wipe(c.Index, c.Device, c.Cluster, c.ID); err != nil {
				return fmt.Errorf("osd.%d: %w", c.ID, err)
			}
			return nil
		}
		if errors.Is(err, rados.Removed) {
			return err
		}
		if ctx.Err() == nil && err.Error() != told {
			told = err.Error()
			o.log.Warn("keeping the damaged store", "cause", err)
		}
		sleep.Whole(ctx, time.Second)
	}
	return nil
}

// Addr is the address on which the OSD listens. It is empty while the OSD waits
// to be rebuilt.
func (o *OSD) Addr() string {
	if d := o.daemon.Load(); d != nil {
		return d.Addr()
	}
	return ""
}

// Monitors lists the monitors' addresses. It is nil until the OSD has booted.
func (o *OSD) Monitors() []string {
	if d := o.daemon.Load(); d != nil {
		if m := d.view.Load().m; m != nil {
			return m.MonAddrs()
		}
	}
	return nil
}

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
	o.cancel()
	<-o.done
	return o.err
}
