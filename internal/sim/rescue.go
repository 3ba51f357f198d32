package sim

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/monstate"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

const recovered pg.EventKind = "monitors recovered"

// Recover replaces the monitors by a backup of theirs and what the running OSDs
// say. newest stands for the OSDs' maps if it is not nil. A refusal changes nothing.
func (m *Monitors) Recover(backup []byte, newest *rados.Map, lost ...rados.OSDID) error {
	req := monstate.Recovery{Newest: newest, Copies: map[rados.OSDID][]monproto.Copy{}, Lost: lost, Host: "rescuer", Addr: "rescuer:7400", HostKey: rados.PublicKey{1}}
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
	var round func()
	round = func() {
		if s.calm {
			return
		}
		// The checks count on changes that the admin was told of, and on epochs that rise.
		current := s.Mon.State.Map()
		if err := s.Mon.Recover(pick(r, backups...), current); err != nil && !errors.Is(err, rados.Guard) {
			panic("sim: recover the monitors: " + err.Error())
		}
		backups = append(backups, must(s.Mon.State.Snapshot()))
		s.After(time.Duration(r.Int64N(int64(time.Duration(len(backups))*2*time.Second))), round)
	}
	s.After(time.Duration(r.Int64N(int64(3*time.Second))), round)
}
