package rbd

import (
	"context"
	"iter"
	"slices"
)

// changeBatch is changes that are fetched with one request, or one of zeros.
type changeBatch struct {
	Change // From the start of the first part to the end of the last.
	parts  []Change
	data   []byte
	err    error // Set before done is closed.
	done   chan struct{}
}

func (b *changeBatch) share() int64 { return max(int64(len(b.data)), transferShare) }

// changeReader reads ahead of its visitor. Its methods are for one goroutine.
type changeReader struct {
	ctx   context.Context
	img   *Image
	meter *progress
	visit func(c Change, data []byte) error

	open   *changeBatch   // Still taking parts.
	queue  []*changeBatch // In flight, oldest first.
	shares int64
}

// readChanges calls visit for each change, in order, with its bytes unless it is
// of zeros. Data comes in pieces of at most one object, valid during the call.
func readChanges(ctx context.Context, img *Image, changes iter.Seq2[Change, error], meter *progress, visit func(Change, []byte) error) error {
	ctx, cancel := context.WithCancel(ctx)
	r := &changeReader{ctx: ctx, img: img, meter: meter, visit: visit}
	defer func() {
		cancel()
		for _, b := range r.queue {
			<-b.done
		}
	}()
	for c, err := range changes {
		if err == nil {
			err = r.add(c)
		}
		if err != nil {
			return err
		}
	}
	if err := r.launch(); err != nil {
		return err
	}
	return r.deliver(0)
}

func (r *changeReader) add(c Change) error {
	for c.Length > 0 {
		part := c
		if !c.Zero {
			part.Length = toObjectEnd(c.Offset, c.Length)
		}
		if b := r.open; b == nil || !b.takes(part) {
			if err := r.launch(); err != nil {
				return err
			}
			r.open = &changeBatch{Change: part, done: make(chan struct{})}
		}
		c.Offset, c.Length = c.Offset+part.Length, c.Length-part.Length
		r.open.Length = c.Offset - r.open.Offset
		r.open.parts = append(r.open.parts, part)
	}
	return nil
}

func (b *changeBatch) takes(c Change) bool {
	end := c.Offset + c.Length
	return !b.Zero && (end-1)/ObjectSize == b.Offset/ObjectSize &&
		c.Offset-(b.Offset+b.Length) < cheapGap && (!c.Zero || c.Length < cheapGap)
}

func (r *changeReader) launch() error {
	b := r.open
	if b == nil {
		return nil
	}
	if r.open = nil; !b.Zero {
		b.data = transferBuffer(b.Length)
	}
	if err := r.deliver(transferWindow - b.share()); err != nil {
		return err
	}
	r.queue, r.shares = append(r.queue, b), r.shares+b.share()
	if b.Zero {
		close(b.done)
		return nil
	}
	go func() {
		defer close(b.done)
		if b.err = r.img.Read(r.ctx, b.data, b.Offset); b.err == nil {
			r.meter.alive() // Under a limit, the oldest batch may be the last to arrive.
		}
	}()
	return nil
}

// deliver visits the oldest batches until at most so many bytes are in flight.
func (r *changeReader) deliver(leave int64) error {
	for r.shares > leave {
		b := r.queue[0]
		r.queue, r.shares = slices.Delete(r.queue, 0, 1), r.shares-b.share()
		if <-b.done; b.err != nil {
			return b.err
		}
		for _, part := range b.parts {
			var data []byte
			if !part.Zero {
				data = b.data[part.Offset-b.Offset:][:part.Length]
			}
			if err := r.visit(part, data); err != nil {
				return err
			}
		}
		recycleTransferBuffer(b.data)
		r.meter.reach(b.Offset + b.Length)
	}
	return nil
}

// readRuns is readChanges that also finds the zeros within the data, and gives
// them as changes of their own.
func readRuns(ctx context.Context, img *Image, since string, meter *progress, visit func(Change, []byte) error) error {
	return readChanges(ctx, img, img.Changes(ctx, since, meter.asStep()), meter, func(c Change, data []byte) error {
		if c.Zero {
			return visit(c, nil)
		}
		for run, zero := range dataRuns(data, c.Offset, holeBlock) {
			if err := visit(Change{run.Offset, run.Length, zero}, data[run.Offset-c.Offset:][:run.Length]); err != nil {
				return err
			}
		}
		return nil
	})
}
