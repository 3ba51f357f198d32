package sim

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

// leaderless is how long the command makes sure that there is no quorum.
const leaderless = 3 * time.Second

const recovered pg.EventKind = "monitors recovered"

// Recover replaces the monitors by a backup of theirs and what the running OSDs
// say. newest stands for the OSDs' maps if it is not nil. A refusal changes nothing.
func (m *Monitors) Recover(backup []byte, newest *clustermap.Map, lost ...rados.OSDID) error {
	req := monstate.Recovery{Newest: newest, Copies: map[rados.OSDID][]monproto.Copy{}, Lost: lost, Host: "rescuer", Addr: "rescuer:7400", HostKey: clustermap.PublicKey{1}}
	for _, o := range m.c.OSDs {
		if !o.running || o.paused {
			continue
		}
		req.Copies[o.ID] = nil
		for _, g := range o.pgs {
			req.Copies[o.ID] = append(req.Copies[o.ID], g.Inventory())
		}
		if o.stored != nil && (req.Newest == nil || o.stored.Epoch > req.Newest.Epoch) {
			req.Newest = o.stored
		}
	}
	state := must(monstate.Restore(backup))
	if _, err := state.Recover(req); err != nil {
		return err
	}
	m.c.tracef("mon: recovered from %+v", req.Copies)
	m.c.Events[recovered]++
	m.State = state
	m.publish()
	return nil
}

// loseMonitors recovers the monitors every few seconds, from a backup of any age.
func (s *storm) loseMonitors(r *rand.Rand) {
	backups := [][]byte{must(s.Mon.State.Snapshot())}
	var lose func()
	again := func() { s.After(time.Duration(r.Int64N(int64(len(backups))*int64(2*time.Second))), lose) }
	rescue := func() {
		if s.calm {
			return
		}
		// The checks count on the changes that an admin was told of, and on epochs
		// that rise. Where neither is at stake, the OSDs' own maps have to do.
		newest := s.Mon.State.Map()
		if s.admin == 0 && slices.ContainsFunc(s.OSDs, func(o *OSD) bool {
			return o.running && !o.paused && o.stored != nil && o.stored.GapTo == newest.GapTo && o.stored.Topology == newest.Topology
		}) {
			newest = nil
		}
		if err := s.Mon.Recover(pick(r, backups...), newest); err != nil && !errors.Is(err, rados.Guard) {
			panic("sim: recover the monitors: " + err.Error())
		}
		backups = append(backups, must(s.Mon.State.Snapshot()))
		again()
	}
	lose = func() {
		if !s.calm {
			s.Mon.Away(leaderless + ms)
			s.After(leaderless, rescue)
		}
	}
	again()
}
