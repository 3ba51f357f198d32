//go:build linux && system

package chaos

import (
	"slices"
	"time"
)

func names(daemons []*daemon) (hosts []string) {
	for _, d := range daemons {
		hosts = append(hosts, d.String())
	}
	return hosts
}

// others lists the hosts of all daemons and clients but the given ones.
func (tr *trial) others(side []string) []string {
	all := names(tr.daemons())
	for _, c := range tr.clients {
		all = append(all, c.name)
	}
	return slices.DeleteFunc(all, func(name string) bool { return slices.Contains(side, name) })
}

func (tr *trial) anyClient() string { return tr.clients[tr.rng.IntN(len(tr.clients))].name }

// partition holds a cut while something else happens, and then until it has lost
// a packet: an OSD that an earlier fault has left down may be silent for a while.
func (tr *trial) partition(c cut, meanwhile func()) {
	tr.network.apply(c)
	tr.events.Printf("cut: %+v", c)
	meanwhile()
	for began := time.Now(); !tr.network.hasBitten(c); time.Sleep(time.Second) {
		if time.Since(began) > patience {
			tr.t.Errorf("the cut %+v loses no packet", c)
			break
		}
	}
	tr.network.heal(c)
	tr.events.Print("healed")
}

// linger lasts longer than a lease and than the time between heartbeats.
func (tr *trial) linger() { time.Sleep(2*time.Second + tr.holdTime()/2) }

func (tr *trial) isolate(side ...string) (c cut) {
	c.separate(side, tr.others(side))
	return c
}

var partitionEpisodes = []episode{
	// The client goes on asking a primary that the others have replaced.
	{"an OSD and a client are cut off", func(tr *trial) {
		tr.partition(tr.isolate(tr.pick(1, tr.osds)[0].String(), tr.anyClient()), tr.linger)
	}},
	{"the cluster splits", func(tr *trial) {
		side := names(slices.Concat(tr.pick(1, tr.mons), tr.pick(2+tr.rng.IntN(2), tr.osds)))
		tr.partition(tr.isolate(append(side, tr.anyClient())...), tr.linger)
	}},
	{"an OSD and a monitor hear nobody", func(tr *trial) {
		var c cut
		side := names(slices.Concat(tr.pick(1, tr.mons), tr.pick(1, tr.osds)))
		c.block(tr.others(side), side)
		tr.partition(c, tr.linger)
	}},
	{"nobody hears an OSD and a monitor", func(tr *trial) {
		var c cut
		side := names(slices.Concat(tr.pick(1, tr.mons), tr.pick(1, tr.osds)))
		c.block(side, tr.others(side))
		tr.partition(c, tr.linger)
	}},
	{"an OSD reaches no other OSD", func(tr *trial) {
		var c cut
		osds := names(tr.pick(len(tr.osds), tr.osds))
		c.separate(osds[:1], osds[1:])
		tr.partition(c, tr.linger)
	}},
	{"an OSD loses its large packets", func(tr *trial) {
		c := tr.isolate(tr.pick(1, tr.osds)[0].String())
		c.onlyLarge = true
		tr.partition(c, tr.linger)
	}},
	{"a fifth of all directions fail", func(tr *trial) {
		var c cut
		for _, from := range tr.others(nil) {
			for _, to := range tr.others([]string{from}) {
				if tr.rng.IntN(5) == 0 {
					c.block([]string{from}, []string{to})
				}
			}
		}
		tr.partition(c, tr.linger)
	}},
	{"an OSD is cut off and two daemons are hit", func(tr *trial) {
		tr.partition(tr.isolate(tr.pick(1, tr.osds)[0].String()), func() {
			time.Sleep(2 * time.Second)
			tr.strike(tr.pick(2, tr.daemons()), time.Second, kill, freeze)
		})
	}},
}
