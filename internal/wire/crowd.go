package wire

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/rados"
)

// ErrIdle ends a connection that is not used. Its dialler makes another when it needs one.
var ErrIdle = errors.New("the connection was idle")

// quota bounds the connections of some kind of peer.
type quota struct{ each, all int } // For one key, and for the kind.

// kind sorts peers so that no crowd keeps out the daemons, or the admin who would revoke it.
type kind uint8

const (
	daemons kind = iota
	admins
	clients
	guests
	kinds
)

var kindNames = [kinds]string{"daemons", "admins", "clients", "join tokens"}

func kindOf(id auth.Identity) kind {
	switch id.Role {
	case auth.Mon, auth.OSD:
		return daemons
	case auth.Admin:
		return admins
	case auth.Guest:
		return guests
	default:
		return clients
	}
}

// crowd is the peers of a server that have proved a key.
type crowd struct {
	mu     sync.Mutex
	conns  map[*Conn]struct{}
	byKey  map[auth.Identity]int
	byKind [kinds]int
}

// enter refuses with rados.Again, since others may leave.
func (w *crowd) enter(c *Conn, quotas *[kinds]quota) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	k := kindOf(c.peer)
	switch q := quotas[k]; {
	case w.byKey[c.peer] >= q.each:
		return rados.Errorf(rados.Again, "the daemon has %d connections of %v, which is the limit for one key", q.each, c.peer)
	case w.byKind[k] >= q.all:
		return rados.Errorf(rados.Again, "the daemon has %d connections of %s, which is the limit", q.all, kindNames[k])
	}
	if w.conns == nil {
		w.conns, w.byKey = map[*Conn]struct{}{}, map[auth.Identity]int{}
	}
	w.conns[c] = struct{}{}
	w.byKey[c.peer]++
	w.byKind[k]++
	return nil
}

// leave does nothing for a connection that did not enter.
func (w *crowd) leave(c *Conn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, in := w.conns[c]; !in {
		return
	}
	delete(w.conns, c)
	w.byKind[kindOf(c.peer)]--
	if w.byKey[c.peer]--; w.byKey[c.peer] == 0 {
		delete(w.byKey, c.peer)
	}
}

// drop closes each connection for which judge returns an error. That includes
// those still in accept, so none slips between a change of mind and this call.
func (s *Server) drop(judge func(*Conn) error) {
	s.crowd.mu.Lock()
	conns := slices.Collect(maps.Keys(s.crowd.conns))
	s.crowd.mu.Unlock()
	for _, c := range conns {
		if err := judge(c); err != nil {
			c.fail(err)
		}
	}
}

// DropBanned closes the connections of the keys that m revokes, and of the OSDs that it removes.
func (s *Server) DropBanned(m *clustermap.Map) {
	s.drop(func(c *Conn) error {
		if refusal := Ban(auth.Vet(m, c.peer, c.PeerKey())); refusal != nil {
			return refusal
		}
		return nil
	})
}

// minTraffic is what must arrive between two looks if no frame is completed, so
// that a trickle cannot hold a frame's memory for ever.
const minTraffic = 1 << 20

// dropIdle spares daemons, which must find their connections ready, and peers
// with something left to read, which the stall limit looks after.
func (s *Server) dropIdle() {
	looks := time.NewTicker(s.limits.idle)
	defer looks.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-looks.C:
		}
		s.drop(func(c *Conn) error {
			if c.link.in.traffic.Swap(0) >= minTraffic || kindOf(c.peer) == daemons || c.Queued() > 0 {
				return nil
			}
			return fmt.Errorf("%w for %v", ErrIdle, s.limits.idle)
		})
	}
}
