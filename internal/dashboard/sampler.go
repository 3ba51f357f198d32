package dashboard

import (
	"context"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

const (
	askLimit = 4 * time.Second
	linger   = 5 * time.Second // After a page last asked.
)

// sampler asks the cluster on behalf of all open pages, and only while there is one.
type sampler struct {
	cluster feed[cluster]
	load    feed[rados.Top]
	slow    feed[rados.SlowOps]
	images  feed[catalog]
	events  feed[[]rados.Event]
	history history

	mu      sync.Mutex
	stop    context.CancelFunc // Nil while it rests.
	idle    *time.Timer
	wanted  time.Time
	closed  bool
	workers sync.WaitGroup
}

func newSampler(client *librados.Client) *sampler {
	s := new(sampler)
	s.cluster = feed[cluster]{
		ask:   func(ctx context.Context) (*cluster, error) { return askCluster(ctx, client) },
		pause: every[cluster](time.Second), limit: askLimit,
	}
	s.load = feed[rados.Top]{
		ask:   func(ctx context.Context) (*rados.Top, error) { return askLoad(ctx, client, &s.history) },
		pause: every[rados.Top](time.Second), limit: askLimit,
	}
	s.slow = feed[rados.SlowOps]{
		ask:   func(ctx context.Context) (*rados.SlowOps, error) { return askSlowOps(ctx, client) },
		pause: every[rados.SlowOps](3 * time.Second), limit: askLimit,
	}
	s.images = feed[catalog]{
		ask:   func(ctx context.Context) (*catalog, error) { return askImages(ctx, client) },
		pause: (*catalog).pause, limit: imagesLimit,
	}
	s.events = feed[[]rados.Event]{
		ask:   (&eventLog{client, &[]rados.Event{}}).ask,
		pause: every[[]rados.Event](time.Second), limit: askLimit,
	}
	return s
}

// want keeps the feeds running for a while longer.
func (s *sampler) want() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wanted = time.Now()
	if s.stop != nil || s.closed {
		return
	}
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	for _, run := range []func(context.Context){s.cluster.run, s.load.run, s.slow.run, s.images.run, s.events.run} {
		s.workers.Go(func() { run(ctx) })
	}
	s.idle = time.AfterFunc(linger, s.restUnlessWanted)
}

func (s *sampler) restUnlessWanted() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if left := linger - time.Since(s.wanted); left > 0 && !s.closed {
		s.idle.Reset(left)
		return
	}
	s.rest()
}

// rest waits for the feeds with mu held, so that no feed ever runs twice.
func (s *sampler) rest() {
	if s.stop != nil {
		s.idle.Stop()
		s.stop()
		s.workers.Wait()
		s.stop = nil
	}
}

func (s *sampler) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.rest()
}
