package mon

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

const (
	maxGateways = 4096 // Any more get the keys just as soon, but nobody waits for them.
	// A gateway that runs asks again at least every monproto.Hold.
	gatewayMemory = monproto.Hold + monproto.GatewayWait
)

// gateways is what the leader knows of those who hold the access keys. It only
// lets a change wait until it is in force, so it is not replicated.
type gateways struct {
	mu   sync.Mutex
	seen map[rados.UUID]*gateway
}

type gateway struct {
	version uint64
	at      time.Time
	gone    <-chan struct{} // Its connection.
	moved   chan struct{}   // Closed when it is heard again.
}

func (g *gateways) note(id rados.UUID, version uint64, gone <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if old := g.seen[id]; old != nil {
		version = max(version, old.version) // Its calls may overtake each other.
		close(old.moved)
	} else if g.prune(); len(g.seen) >= maxGateways {
		return
	}
	if g.seen == nil {
		g.seen = map[rados.UUID]*gateway{}
	}
	g.seen[id] = &gateway{version, time.Now(), gone, make(chan struct{})}
}

func (g *gateways) prune() {
	maps.DeleteFunc(g.seen, func(_ rados.UUID, o *gateway) bool {
		select {
		case <-o.gone:
			return true
		default:
			return time.Since(o.at) > gatewayMemory
		}
	})
}

// behind returns some gateway that lacks a version, or nil.
func (g *gateways) behind(version uint64) *gateway {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.prune()
	for _, o := range g.seen {
		if o.version < version {
			return o
		}
	}
	return nil
}

// await returns once every gateway has a version, or after monproto.GatewayWait.
func (g *gateways) await(ctx context.Context, version uint64) {
	ctx, cancel := context.WithTimeout(ctx, monproto.GatewayWait)
	defer cancel()
	for o := g.behind(version); o != nil; o = g.behind(version) {
		select {
		case <-o.moved:
		case <-o.gone:
		case <-ctx.Done():
			return
		}
	}
}
