package catalog

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	pieceSize = 1 << 20

	// Each stream has one piece's worth of its own, so that slow clients cannot starve
	// it. It goes faster with spare pieces, which all share.
	ownMemory   = 384 << 20
	sparePieces = 96
)

// memory bounds the buffers of all streams together.
type memory struct {
	own   *semaphore.Weighted
	spare chan struct{}
}

func newMemory() *memory {
	return &memory{semaphore.NewWeighted(ownMemory), make(chan struct{}, sparePieces)}
}

// allowance is one stream's claim on memory.
type allowance struct {
	memory *memory
	bytes  int64
	own    chan struct{}
}

// A ticket is the right to one piece's buffer.
type ticket chan struct{}

func (t ticket) giveBack() { <-t }

func (m *memory) admit(ctx context.Context, size int64, patience time.Duration) (*allowance, error) {
	a := &allowance{m, min(size, pieceSize), make(chan struct{}, 1)}
	if m.own.TryAcquire(a.bytes) {
		return a, nil
	}
	bounded, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if m.own.Acquire(bounded, a.bytes) == nil {
		return a, nil
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return nil, ErrBusy
}

// try returns nil if no buffer is free.
func (a *allowance) try() ticket {
	for _, t := range [...]ticket{a.own, a.memory.spare} {
		select {
		case t <- struct{}{}:
			return t
		default:
		}
	}
	return nil
}

// take waits at most until the stream's own buffer comes back.
func (a *allowance) take() ticket {
	if t := a.try(); t != nil {
		return t
	}
	select {
	case a.own <- struct{}{}:
		return a.own
	case a.memory.spare <- struct{}{}:
		return a.memory.spare
	}
}

func (a *allowance) close() { a.memory.own.Release(a.bytes) }
