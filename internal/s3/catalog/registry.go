package catalog

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/librados"
)

// A lock outlives a holder that dies, until another takes it, and locks cannot be listed.
// So the directory has a key for each writer from before it takes its lock until that is gone.

const writersAtOnce = 16

// registry reaches those keys. Like the lock, they are no step of the work that a tracer follows.
func (c *Catalog) registry(patience time.Duration) cluster {
	return cluster{pool: c.cluster.pool, patience: patience}
}

func (c *Catalog) register(ctx context.Context, writer id, locked bool) error {
	return c.registry(c.opts.Patience).do(ctx, directory, librados.SetOmap(writer.in(writerKeys), codec.Bool(nil, locked)), librados.UseReserve())
}

// lockRegistered takes a new writer's lock. The key is set again afterwards, since a sweep
// that comes in between finds the lock free.
func (c *Catalog) lockRegistered(ctx context.Context, writer id) (*librados.Lock, error) {
	if err := c.register(ctx, writer, false); err != nil {
		return nil, err
	}
	lock, err := c.cluster.pool.Lock(ctx, writerLock(writer), librados.LockTTL(c.opts.WriterTTL))
	if err != nil {
		return nil, err
	}
	if err := c.register(ctx, writer, true); err != nil {
		_ = c.unlock(lock) // A sweep finds what is left.
		return nil, err
	}
	return lock, nil
}

// unregister lets go of a writer's lock, and then removes its key if that still has a value.
func (c *Catalog) unregister(lock *librados.Lock, writer id, value []byte) error {
	if err := c.unlock(lock); err != nil {
		return err
	}
	var ch change
	ch.expect(writer.in(writerKeys), value, errRaced)
	ch.remove(writer.in(writerKeys))
	ch.add(librados.UseReserve())
	return ignoring(errRaced, c.registry(c.opts.WriterTTL/4).apply(context.Background(), directory, &ch))
}

// clearWriters removes the locks of dead writers. It comes last in a sweep, which may have
// taken some of those locks itself. That a lock is free proves nothing of a writer that has yet
// to take it, so no intent is judged by what is found here.
func (s *sweep) clearWriters(ctx context.Context) error {
	start := time.Now()
	var g errgroup.Group
	g.SetLimit(writersAtOnce)
	for e, err := range s.c.cluster.scan(ctx, directory, writerKeys, past(writerKeys)) {
		if err != nil {
			return errors.Join(err, g.Wait())
		}
		var writer id
		copy(writer[:], e.Key[len(writerKeys):])
		if ended, asked := s.ended[writer]; asked && !ended {
			continue
		}
		g.Go(func() error {
			lock, err := s.c.takeOver(ctx, writer)
			if lock == nil {
				return err
			}
			return s.c.unregister(lock, writer, e.Value)
		})
	}
	err := g.Wait()
	s.waited += time.Since(start)
	return err
}
