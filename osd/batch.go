package osd

import (
	"context"
	"sync"

	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/pg"
	"github.com/shoal-storage/shoal/rados"
)

// batch gathers the PGs' requests while the one before is on its way. A PG has
// at most one of a kind for each ballot.
type batch[T pg.Begin | pg.Proposal | monproto.Sealed | rados.PGID | *smallLoad] struct {
	mu    sync.Mutex
	items []T
	ready chan struct{}
}

func (b *batch[T]) add(items []T) {
	if len(items) > 0 {
		b.mu.Lock()
		b.items = append(b.items, items...)
		b.mu.Unlock()
		signal(b.ready)
	}
}

// take returns nil once ctx has ended.
func (b *batch[T]) take(ctx context.Context) (items []T) {
	for len(items) == 0 {
		select {
		case <-b.ready:
		case <-ctx.Done():
			return nil
		}
		b.mu.Lock()
		items, b.items = b.items, nil
		b.mu.Unlock()
	}
	return items
}
