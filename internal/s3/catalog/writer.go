package catalog

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// A writer is a session in which a process writes what no entry names yet. It holds a
// lock for as long as that work may go on. Whoever else gets the lock may fence the
// session, and then clear away all that its intents name.
type writer struct {
	id      id
	lock    *librados.Lock
	cluster cluster
	users   int // Under writers.mu. Being the current one counts.
}

func (w *writer) session() rados.SessionID { return w.lock.Session().ID() }

func writerLock(writer id) string { return "writer." + writer.String() }

type writers struct {
	mu       sync.Mutex
	current  *writer
	starting singleflight.Group
}

// joinWriter returns the current writer, and starts one if need be.
func (c *Catalog) joinWriter(ctx context.Context) (*writer, error) {
	for {
		c.writers.mu.Lock()
		w := c.writers.current
		if w != nil {
			w.users++
		}
		c.writers.mu.Unlock()
		switch {
		case w == nil:
			started := c.writers.starting.DoChan("", func() (any, error) { return nil, c.startWriter() })
			select {
			case <-ctx.Done():
				return nil, ctx.Err()
			case result := <-started:
				if result.Err != nil {
					return nil, result.Err
				}
			}
		case w.lock.Err() != nil:
			c.leaveWriter(w, false)
		default:
			return w, nil
		}
	}
}

func (c *Catalog) startWriter() error {
	ctx, cancel := context.WithTimeout(c.life, c.opts.Patience)
	defer cancel()
	w := &writer{id: newID(), cluster: c.cluster, users: 1}
	lock, err := c.lockRegistered(ctx, w.id)
	if err != nil {
		return explain(c.life, err)
	}
	w.lock, w.cluster.pool = lock, lock.Pool()
	c.writers.mu.Lock()
	defer c.writers.mu.Unlock()
	c.replaceWriter(w)
	return nil
}

// leaveWriter ends one use of w. If that has left an intent behind, w takes no more
// work, so that its lock comes free and a sweep finds the intent.
func (c *Catalog) leaveWriter(w *writer, tidy bool) {
	c.writers.mu.Lock()
	defer c.writers.mu.Unlock()
	if !tidy && c.writers.current == w {
		c.replaceWriter(nil)
	}
	c.dropWriter(w)
}

func (c *Catalog) retireWriter() {
	c.writers.mu.Lock()
	defer c.writers.mu.Unlock()
	c.replaceWriter(nil)
}

func (c *Catalog) replaceWriter(next *writer) {
	if c.writers.current != nil {
		c.dropWriter(c.writers.current)
	}
	c.writers.current = next
}

func (c *Catalog) dropWriter(w *writer) {
	if w.users--; w.users == 0 {
		c.background.Go(func() { _ = c.unregister(w.lock, w.id, codec.Bool(nil, true)) }) // Or else a sweep does.
	}
}

func (c *Catalog) unlock(l *librados.Lock) error {
	ctx, cancel := context.WithTimeout(context.Background(), c.opts.WriterTTL/4)
	defer cancel()
	return l.Unlock(ctx)
}

// takeOver returns a writer's lock, or nil if the writer is alive. It takes its TTL to see that it died.
func (c *Catalog) takeOver(ctx context.Context, writer id) (*librados.Lock, error) {
	c.writers.mu.Lock()
	w := c.writers.current
	c.writers.mu.Unlock()
	if w != nil && w.id == writer && w.lock.Err() == nil {
		return nil, nil
	}
	bounded, cancel := context.WithTimeout(ctx, c.opts.Patience+max(c.opts.WriterTTL, DefaultWriterTTL))
	defer cancel()
	lock, err := c.cluster.pool.TryLock(bounded, writerLock(writer), librados.LockTTL(c.opts.WriterTTL))
	if errors.Is(err, librados.ErrLocked) {
		return nil, ctx.Err()
	}
	return lock, explain(ctx, err)
}

// ended reports whether a writer has stopped. If so, none of its writes can land on an
// object that this process has touched since.
func (c *Catalog) ended(ctx context.Context, writer id, session rados.SessionID) (bool, error) {
	lock, err := c.takeOver(ctx, writer)
	if lock == nil {
		return false, err
	}
	defer func() { _ = c.unlock(lock) }() // Or else it runs out.
	bounded, cancel := context.WithTimeout(ctx, c.opts.Patience)
	defer cancel()
	err = c.cluster.pool.Fence(bounded, session)
	return err == nil, explain(ctx, err)
}
