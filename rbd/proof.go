package rbd

import (
	"context"
	"errors"
	"io/fs"
	"sync"

	"github.com/shoal-storage/shoal/librados"
)

// prover vouches for an owner's copy of the object map. A successor may have written
// an object that the copy lacks, and no fence stops a call that asks no OSD.
//
// A proof is a read of the header, which a successor changes before anything else.
// No other object would do: its OSD may not have heard of the fence.
type prover struct {
	img     *Image
	mu      sync.Mutex
	next    *proof // Not sent yet, so all who ask now can share it.
	running bool
}

type proof struct {
	done chan struct{}
	err  error
}

// ask returns a proof that is sent after this call began.
func (p *prover) ask() *proof {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.next == nil {
		p.next = &proof{done: make(chan struct{})}
	}
	if !p.running {
		p.running = true
		go p.run()
	}
	return p.next
}

func (p *prover) run() {
	img := p.img
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.next != nil {
		sent := p.next
		p.next = nil
		p.mu.Unlock()
		_, err := img.meta.read(img.life, headerName(img.id), librados.IfXattr(ownerAttr, img.self))
		if errors.Is(err, librados.ErrGuard) || errors.Is(err, fs.ErrNotExist) {
			img.end(ErrNotOwner)
		}
		sent.err = img.explain(err)
		close(sent.done)
		p.mu.Lock()
	}
	p.running = false
}

// wait returns nil if the image had no later owner when the proof was asked for.
func (p *proof) wait(ctx context.Context) error {
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// vouched returns next, for one call's pass over the objects below to. It waits for
// a proof before it first relies on an owner's map to lack one.
func (l *layer) vouched(next finder, to int64) finder {
	proven := l.prover == nil
	return func(ctx context.Context, from int64) (int64, error) {
		if !proven && from < to {
			may, err := l.mayHave(ctx, from)
			if err == nil && !may {
				proven, err = true, l.prover.ask().wait(ctx)
			}
			if err != nil {
				return 0, err
			}
		}
		return next(ctx, from)
	}
}
