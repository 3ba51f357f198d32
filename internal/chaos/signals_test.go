//go:build linux

package chaos

import (
	"slices"
	"sync"
	"syscall"
	"time"
)

// A blow takes a daemon away for a while, and then brings it back.
type blow func(d *daemon, hold time.Duration)

func kill(d *daemon, hold time.Duration) {
	d.end(syscall.SIGKILL)
	time.Sleep(hold)
	d.start()
}

func restart(d *daemon, hold time.Duration) {
	d.end(syscall.SIGTERM)
	time.Sleep(hold)
	d.start()
}

func freeze(d *daemon, hold time.Duration) {
	d.signal(syscall.SIGSTOP)
	time.Sleep(hold)
	d.signal(syscall.SIGCONT)
}

// freezeAndKill loses whatever the daemon was sent while it was frozen.
func freezeAndKill(d *daemon, hold time.Duration) {
	d.signal(syscall.SIGSTOP)
	time.Sleep(hold)
	kill(d, 0)
}

// crashLoop kills a daemon again while it replays its journal, boots or peers.
func crashLoop(d *daemon, hold time.Duration) {
	for _, part := range []time.Duration{32, 8, 2} {
		kill(d, 0)
		time.Sleep(hold / part)
	}
}

var blows = []blow{kill, restart, freeze, freezeAndKill, crashLoop}

// strike hits each victim with one of the blows, all within the spread.
func (tr *trial) strike(victims []*daemon, spread time.Duration, choices ...blow) {
	var all sync.WaitGroup
	for _, d := range victims {
		hit, delay, hold := choices[tr.rng.IntN(len(choices))], tr.upTo(spread), tr.holdTime()
		all.Go(func() {
			time.Sleep(delay)
			hit(d, hold)
		})
	}
	all.Wait()
}

const atOnce = time.Millisecond

var signalEpisodes = []episode{
	{"kill an OSD", func(tr *trial) { tr.strike(tr.pick(1, tr.osds), atOnce, kill, crashLoop) }},
	{"freeze an OSD", func(tr *trial) { tr.strike(tr.pick(1, tr.osds), atOnce, freeze) }},
	{"restart an OSD and a monitor", func(tr *trial) {
		tr.strike(slices.Concat(tr.pick(1, tr.osds), tr.pick(1, tr.mons)), time.Second, restart)
	}},
	{"kill two OSDs at once", func(tr *trial) { tr.strike(tr.pick(2, tr.osds), atOnce, kill) }},
	{"hit three OSDs in turn", func(tr *trial) { tr.strike(tr.pick(3, tr.osds), 2*time.Second, blows...) }},
	{"freeze an OSD and a monitor", func(tr *trial) {
		tr.strike(slices.Concat(tr.pick(1, tr.osds), tr.pick(1, tr.mons)), time.Second, freeze, freezeAndKill)
	}},
	{"hit two monitors and an OSD", func(tr *trial) {
		tr.strike(slices.Concat(tr.pick(1, tr.osds), tr.pick(2, tr.mons)), time.Second, blows...)
	}},
	{"hit any daemons", func(tr *trial) { tr.strike(tr.pick(2+tr.rng.IntN(5), tr.daemons()), time.Second, blows...) }},
	{"kill everything", func(tr *trial) { tr.strike(tr.daemons(), atOnce, kill) }},
}
