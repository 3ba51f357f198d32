package catalog

import (
	"cmp"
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

	// Larger pieces cost the cluster less. A few large bodies at a time get them, and
	// then enough buffers of their own to need no spare ones.
	widePieceSize, wideBuffers, wideStreams = 4 << 20, 4, 6

	// listedParts bounds the parts in the lists that reads are loading, at some 200 bytes each.
	listedParts = 16 * MaxParts
)

// memory bounds the buffers of all streams together.
type memory struct {
	own, copies *semaphore.Weighted
	listed      *semaphore.Weighted // Never held while a client or a buffer is waited for.
	spare, wide chan struct{}
}

func newMemory(own int64) *memory {
	return &memory{
		own: semaphore.NewWeighted(own), copies: semaphore.NewWeighted(own / 2), listed: semaphore.NewWeighted(listedParts),
		spare: make(chan struct{}, sparePieces), wide: make(chan struct{}, wideStreams),
	}
}

// AdmitCopy waits for the turn of a Put or PutPart whose Body opens a Reader of that size, or gives
// ErrBusy. Such a call holds one buffer while it waits for another, so if copies could take all
// the first ones, none would go on. Call done once the copy has ended.
func (c *Catalog) AdmitCopy(ctx context.Context, size int64) (done func(), err error) {
	n := min(size, pieceSize)
	if err := acquire(ctx, c.memory.copies, n, c.opts.Patience); err != nil {
		return nil, err
	}
	return func() { c.memory.copies.Release(n) }, nil
}

func acquire(ctx context.Context, s *semaphore.Weighted, n int64, patience time.Duration) error {
	if s.TryAcquire(n) {
		return nil
	}
	bounded, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if s.Acquire(bounded, n) == nil {
		return nil
	}
	return cmp.Or(ctx.Err(), ErrBusy)
}

// allowance is one stream's claim on memory.
type allowance struct {
	memory     *memory
	bytes      int64
	own, spare chan struct{}
	pieceSize  int64
}

// A ticket is the right to one piece's buffer.
type ticket chan struct{}

func (t ticket) giveBack() { <-t }

func (m *memory) admit(ctx context.Context, size int64, patience time.Duration) (*allowance, error) {
	a := &allowance{m, min(size, pieceSize), make(chan struct{}, 1), m.spare, pieceSize}
	if err := acquire(ctx, m.own, a.bytes, patience); err != nil {
		return nil, err
	}
	return a, nil
}

// widen changes to wide pieces if it can. No ticket may be out.
func (a *allowance) widen() {
	select {
	case a.memory.wide <- struct{}{}:
		a.own, a.spare, a.pieceSize = make(chan struct{}, wideBuffers), nil, widePieceSize
	default:
	}
}

// try returns nil if no buffer is free.
func (a *allowance) try() ticket {
	for _, t := range [...]ticket{a.own, a.spare} {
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
	case a.spare <- struct{}{}:
		return a.spare
	}
}

func (a *allowance) close() {
	if a.pieceSize == widePieceSize {
		<-a.memory.wide
	}
	a.memory.own.Release(a.bytes)
}
