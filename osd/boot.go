package osd

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/heartbeat"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

func (o *daemon) boot() bool {
	label := o.store.Label()
	req := monproto.Boot{
		Disk: label.Disk, Nonce: rand.Uint64(), Addr: o.advertised(), Host: o.conf.Host, Class: o.conf.Class, Size: label.Size, Replaces: o.conf.Replaces,
		MetricsPort: uint16(o.metrics.Port()),
	}
	forgetful := false
	return o.insist("take this OSD", func() error {
		if err := o.mon.Connect(o.ctx); err != nil {
			return err
		}
		if err := o.checkHistory(&forgetful); err != nil {
			return err
		}
		if err := o.awaitAdmission(); err != nil {
			return err
		}
		upFrom, err := o.mon.Boot(o.ctx, req)
		if err == nil {
			o.upFrom.Store(uint64(upFrom))
			o.log.Info("up", "epoch", upFrom)
		}
		return err
	})
}

// checkHistory refuses monitors that know less than the stored map, as a lone one does after its
// disk has gone back in time. They would give out the ids of pools and snapshots a second time.
// Their epochs go on rising, so forgetful holds the verdict until a recovery has replaced them.
func (o *daemon) checkHistory(forgetful *bool) error {
	stored := o.stored.Load()
	if stored == nil || !*forgetful && !o.mon.Map().Predates(stored) {
		return nil
	}
	m, err := o.mon.Refresh(o.ctx) // The map at hand may be a follower's, and merely late.
	if err != nil {
		return err
	}
	if *forgetful = m.SharesMonitor(stored) && (*forgetful || m.Predates(stored)); !*forgetful {
		return nil
	}
	return fmt.Errorf("they have lost changes that this OSD has seen, up to epoch %d, as when their store is restored from a copy; "+
		"it stays down until `shoal mon recover` has replaced them (docs/operations.md#a-lone-monitor-is-damaged)", stored.Epoch)
}

// admitEvery is how often an OSD that has to stay down looks again.
const admitEvery = 250 * time.Millisecond

// awaitAdmission keeps the OSD down for as long as it would only be marked down
// again, and has the map say why.
func (o *daemon) awaitAdmission() error {
	req := monproto.Admit{Running: o.upFrom.Load() != 0}
	if o.detector.stuck.Load() {
		req.Obstacle = stuckReason
	}
	for {
		admission, err := o.mon.Admit(o.ctx, req)
		if err != nil {
			return err
		}
		obstacle := o.obstacle(admission)
		if obstacle == "" && !admission.Hold && !o.leaving.Load() {
			return nil
		}
		if obstacle != "" && obstacle != req.Obstacle && o.ctx.Err() == nil {
			o.log.Warn("staying down", "reason", obstacle)
		}
		if req.Obstacle = obstacle; !o.pause(admitEvery) {
			return o.ctx.Err()
		}
	}
}

var obstacles = map[heartbeat.Reach]string{
	heartbeat.Unreached: "it runs, but cannot reach %s; check the network between them",
	heartbeat.SmallOnly: "it runs, but large packets between it and %s are lost; check the MTU along the way",
	heartbeat.OneWay:    "it runs, but %s cannot connect to it; check its listen address and the firewall",
}

// obstacle is empty if nothing keeps the OSD from serving.
func (o *daemon) obstacle(a monproto.Admission) string {
	if o.detector.stuck.Load() {
		return stuckReason
	}
	reach := make([]heartbeat.Reach, len(a.Witnesses))
	var wg sync.WaitGroup
	for i, peer := range a.Witnesses {
		wg.Go(func() { reach[i] = o.detector.beats.Check(o.ctx, peer, o.advertised()) })
	}
	wg.Wait()
	if len(reach) == 0 || slices.Min(reach) == heartbeat.Reached || a.Needed && slices.Max(reach) == heartbeat.Reached {
		return ""
	}
	worst := slices.Min(reach)
	var names []string
	for i, peer := range a.Witnesses {
		if reach[i] == worst {
			names = append(names, fmt.Sprintf("osd.%d", peer.ID))
		}
	}
	return fmt.Sprintf(obstacles[worst], strings.Join(names, ", "))
}

func (o *daemon) markDown(reason string) {
	upFrom := rados.Epoch(o.upFrom.Load())
	if upFrom == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(o.ctx, farewell)
	defer cancel()
	if err := o.mon.Down(ctx, monproto.Down{OSD: o.conf.ID, UpFrom: upFrom, Reason: reason}); err != nil {
		o.log.Info("stopping without telling the monitors", "cause", err)
	}
}
