package librados

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/osdclient"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// patience is how long a caller is held up by tidying that it did not ask for.
	patience = 5 * time.Second
	// glance is how long Close waits to learn whether there is garbage at all.
	glance = 500 * time.Millisecond
	// freeing is how long the space of a removed part may take to become usable.
	freeing = 3 * time.Second
	// roomWait bounds how long a write waits for a collection to make room.
	roomWait = 20 * time.Second
)

// collector runs a client's background work on striped objects. There is no
// daemon for this: every client sweeps the pools that it opens, at once and then
// periodically, and Close lets a sweep finish, so that commands that live for a
// moment do their share.
type collector struct {
	client *Client
	life   context.Context
	stop   context.CancelFunc
	own    sync.Map // The keys of this client's transfers in progress.

	looking, working atomic.Int32 // What Close waits for.
	freedAt          atomic.Pointer[time.Time]
	hurrying         sync.Mutex // Held during a sweep for space.

	mu        sync.Mutex
	workers   sync.WaitGroup
	watched   map[rados.PoolID]bool
	nextHurry chan struct{} // Closed after a sweep for space that has not begun.
}

func newCollector(c *Client) *collector {
	g := &collector{client: c, watched: map[rados.PoolID]bool{}}
	g.life, g.stop = context.WithCancel(context.Background())
	return g
}

func (g *collector) close() {
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		waited := time.Since(start)
		if (g.looking.Load() == 0 || waited > glance) && (g.working.Load() == 0 || waited > patience) {
			break
		}
	}
	g.mu.Lock()
	g.stop()
	g.mu.Unlock()
	g.workers.Wait()
}

// spawn runs f, which ends soon after life does, in the background.
func (g *collector) spawn(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.life.Err() == nil {
		g.workers.Go(f)
	} else {
		go f()
	}
}

// work spawns something that Close should wait for.
func (g *collector) work(f func(context.Context)) <-chan struct{} {
	done := make(chan struct{})
	g.working.Add(1)
	g.spawn(func() {
		defer close(done)
		defer g.working.Add(-1)
		f(g.life)
	})
	return done
}

// watch sweeps a pool after a delay, and from then on for as long as it can.
func (g *collector) watch(p *Pool, delay time.Duration) {
	g.mu.Lock()
	watched := g.watched[p.id]
	g.watched[p.id] = true
	g.mu.Unlock()
	if watched {
		return
	}
	// The first sweep counts from now, or a prompt Close would miss it.
	if delay == 0 {
		g.looking.Add(1)
	}
	g.spawn(func() {
		for ; ; delay = g.client.striping.sweepEvery {
			if delay > 0 {
				if sleep.For(g.life, delay) != nil {
					return
				}
				g.looking.Add(1)
			}
			err := (&sweep{pool: p, stepLimit: g.client.striping.sweepEvery + patience}).run(g.life)
			g.looking.Add(-1)
			if errors.Is(err, ErrNoPool) || errors.Is(err, fs.ErrPermission) {
				return
			}
			if err != nil && g.life.Err() == nil {
				g.client.logger.Warn("cannot collect garbage", "pool", p.Name(), "error", err)
			}
		}
	})
}

// hurry starts a sweep for space, of every pool since they share the disks. Writers
// that ask at the same time share one.
func (g *collector) hurry() <-chan struct{} {
	g.mu.Lock()
	done, joined := g.nextHurry, g.nextHurry != nil
	if !joined {
		done = make(chan struct{})
		g.nextHurry = done
	}
	g.mu.Unlock()
	if joined {
		return done
	}
	g.spawn(func() {
		defer close(done)
		g.hurrying.Lock()
		defer g.hurrying.Unlock()
		g.mu.Lock()
		g.nextHurry = nil
		g.mu.Unlock()
		var sweeps sync.WaitGroup
		for _, pool := range g.client.mons.Map().Pools {
			sweeps.Go(func() {
				s := sweep{pool: &Pool{client: g.client, id: pool.ID, name: pool.Name}, hurry: true, stepLimit: patience}
				if err := s.run(g.life); err != nil {
					g.client.logger.Debug("cannot make room", "pool", pool.Name, "error", err)
				}
			})
		}
		sweeps.Wait()
	})
	return done
}

func (g *collector) freedLately() bool {
	t := g.freedAt.Load()
	return t != nil && time.Since(*t) < freeing
}

// sendMakingRoom sends a write. If there is no space for it but there is garbage,
// it has that collected, and tries again.
func (p *Pool) sendMakingRoom(ctx context.Context, req *osdclient.Request) (*osdproto.Reply, error) {
	reply, err := p.send(ctx, req)
	if err != nil || reply.Code != rados.NoSpace {
		return reply, err
	}
	g := p.client.collector
	swept, start := g.hurry(), time.Now()
	for pause := 10 * time.Millisecond; time.Since(start) < roomWait; pause = min(2*pause, 250*time.Millisecond) {
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("%w; %w", osdclient.ReplyError(reply), osdclient.Interruption(ctx, "garbage to be collected"))
		case <-swept:
			swept = nil
		case <-time.After(pause):
		}
		if g.freedLately() {
			if reply, err = p.send(ctx, req); err != nil || reply.Code != rados.NoSpace {
				break
			}
		} else if swept == nil {
			break
		}
	}
	return reply, err
}
