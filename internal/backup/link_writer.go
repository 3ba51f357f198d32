package backup

import (
	"context"
	"io"

	"golang.org/x/sync/errgroup"
)

// linkWriter cuts a stream into pieces, and uploads several at once.
type linkWriter struct {
	store *Store
	at    ref
	ctx   context.Context // Ends at the first failure.
	group *errgroup.Group
	free  chan []byte // Every buffer that is not in use, which bounds the memory.
	open  []byte
	tally *tally
}

// writeLink stores what produce writes. When it returns, no upload is under way.
func (s *Store) writeLink(ctx context.Context, at ref, produce func(context.Context, io.Writer) error) (Link, error) {
	w := &linkWriter{store: s, at: at, free: make(chan []byte, inFlight), tally: newTally(at.id)}
	for range inFlight {
		w.free <- nil
	}
	w.group, w.ctx = errgroup.WithContext(ctx)
	err := produce(w.ctx, w)
	if err == nil && len(w.open) > 0 {
		err = w.send()
	}
	// If the store has failed, produce says only that it was stopped.
	if failed := w.group.Wait(); failed != nil {
		err = failed
	}
	return w.tally.total(), err
}

func (w *linkWriter) Write(b []byte) (n int, err error) {
	size := w.store.pieceSize
	for n < len(b) && err == nil {
		if w.open == nil {
			w.open = make([]byte, 0, size)
		}
		took := min(len(b)-n, size-len(w.open))
		w.open, n = append(w.open, b[n:n+took]...), n+took
		if len(w.open) == size {
			err = w.send()
		}
	}
	return n, err
}

func (w *linkWriter) send() error {
	data, sum := w.open, sumOf(w.open)
	select {
	case w.open = <-w.free:
	case <-w.ctx.Done():
		return context.Cause(w.ctx)
	}
	key := w.at.piece(w.tally.link.Pieces, sum)
	w.tally.add(sum, int64(len(data)))
	w.group.Go(func() error {
		err := w.store.put(w.ctx, key, data, sum, "application/octet-stream")
		if err == nil { // After a failure, the transport may still be reading it.
			w.free <- data[:0]
		}
		return err
	})
	return nil
}
