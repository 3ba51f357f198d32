package osd

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/gossip"
	"github.com/shoal-storage/shoal/internal/heartbeat"
	"github.com/shoal-storage/shoal/rados"
)

// detector is an OSD's part in failure detection. None of it takes a PG's lock,
// which a stuck disk may hold.
type detector struct {
	faults
	beats *heartbeat.Service
	stuck atomic.Bool
}

// faults let tests stand between an OSD and its peers or its disk.
type faults struct {
	route   func(to rados.OSDID, addr string) string
	stalled func() time.Duration
}

// prepareDetector comes before the OSD serves, and returns the loops to run.
func (o *daemon) prepareDetector() []func() {
	d := &o.detector
	d.beats = heartbeat.New(heartbeat.Options{Keys: o.conf.Keys, Maps: o.mon, Route: d.route})
	if d.stalled == nil {
		d.stalled = o.store.Stalled
	}
	return []func(){func() { d.beats.Run(o.ctx) }, o.testify, o.watchDisk, o.gossip}
}

// testify sends the heartbeats' findings when they change, and again before
// they expire.
func (o *daemon) testify() {
	beats := o.detector.beats
	var again <-chan time.Time
	for {
		select {
		case <-o.ctx.Done():
			return
		case <-beats.Changed():
		case <-again:
		}
		found := beats.Findings()
		if again = nil; len(found.Suspects) > 0 {
			again = time.After(reportEvery)
		}
		// Old findings must not wait for absent monitors. Those that are lost are
		// repeated, and a lost all-clear is made up for by expiry.
		ctx, cancel := context.WithTimeout(o.ctx, reportEvery)
		_ = o.mon.Witness(ctx, found)
		cancel()
	}
}

const (
	diskCheckEvery = 500 * time.Millisecond
	stuckAfter     = 5 * time.Second
	stuckReason    = "its disk is stuck"
)

// diskWatch tells a stuck disk from a process that was paused during a write.
type diskWatch struct {
	checks int // In a row that found the disk behind.
}

// stuck takes, at each check, the age of the disk's oldest unfinished request.
func (w *diskWatch) stuck(stalled time.Duration) bool {
	if w.checks++; stalled < diskCheckEvery {
		w.checks = 0
	}
	return stalled >= stuckAfter && w.checks > 2
}

func (o *daemon) watchDisk() {
	d := &o.detector
	var watch diskWatch
	for o.pause(diskCheckEvery) {
		stalled := d.stalled()
		stuck := watch.stuck(stalled)
		if d.stuck.Swap(stuck) != stuck && stuck {
			o.log.Error("the disk is stuck; staying down until it answers", "for", stalled.Round(time.Second))
		}
		if m := o.mon.Map(); stuck && m != nil && m.Up(o.conf.ID) {
			o.markDown(stuckReason)
		}
	}
}

// rejoinEvery is how often an OSD makes sure that it gossips with each monitor.
const rejoinEvery = 5 * time.Second

func (o *daemon) gossip() {
	if o.mon.Connect(o.ctx) != nil && !o.pause(rejoinEvery) {
		return
	}
	var node *gossip.Node
	for running := true; running; running = o.pause(rejoinEvery) {
		ctx, cancel := context.WithTimeout(o.ctx, time.Second)
		monitors := o.mon.Gossip(ctx)
		cancel()
		if node == nil && len(monitors) > 0 {
			var err error
			if node, err = o.startGossip(monitors[0].Key); err != nil {
				o.log.Warn("going on without gossip", "cause", err)
				return
			}
			defer node.Close()
		}
		for _, mon := range monitors {
			if mon.Addr == "" || o.ctx.Err() != nil {
				continue
			}
			if err := node.Join(mon.Name, mon.Addr); err != nil {
				o.log.Debug("cannot gossip with a monitor", "cause", err)
			}
		}
	}
}

// startGossip turns every hint into heartbeats, so that an OSD reports only what
// it has seen itself. A monitor has answered, so there is a map.
func (o *daemon) startGossip(key []byte) (*gossip.Node, error) {
	beats := o.detector.beats
	return gossip.Start(gossip.Options{
		Self: o.conf.Keys.Identity(), Cluster: o.conf.Cluster, Key: key, Listen: o.Addr(), Advertise: o.conf.Advertise,
		Epoch:  func() rados.Epoch { return o.mon.Map().Epoch },
		Silent: beats.Watch,
		Heard: func(id rados.OSDID, epoch rados.Epoch) {
			if epoch != o.mon.Map().Epoch {
				beats.Watch(id)
			}
		},
	})
}
