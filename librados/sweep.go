package librados

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdclient"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/rados"
)

// A CollectOption changes what Collect takes for garbage.
type CollectOption func(*sweep)

// SkipGrace collects as a writer does that is short of space. Readers of replaced
// and removed objects get ErrChanged, and a PutFrom that shows no sign of life
// for 6 seconds is fenced.
func SkipGrace() CollectOption { return func(s *sweep) { s.hurry = true } }

// Collect frees the parts of striped objects that nothing needs, in all of the
// pool's namespaces: those replaced or removed over a minute ago, and those of
// writers that have been silent for ten minutes. It returns how many it removed.
// It passes over the namespaces that the client's key may not write.
//
// Clients do this by themselves in the pools that they open, and when they run
// out of space, so few programs need to call it.
func (p *Pool) Collect(ctx context.Context, opts ...CollectOption) (removed int64, err error) {
	s := sweep{pool: p.bare()}
	for _, opt := range opts {
		opt(&s)
	}
	err = s.run(ctx)
	return s.removed, p.fail("collect garbage in", "", err)
}

// sweep is one pass over a pool's intents. Any number may run at once.
type sweep struct {
	pool      *Pool
	hurry     bool
	stepLimit time.Duration // If set, the longest wait for the cluster at each step.
	removed   int64
}

// found is an intent as it was read.
type found struct {
	key   string
	value []byte
	intent
}

func (s *sweep) step(ctx context.Context, f func(context.Context) error) error {
	if s.stepLimit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.stepLimit)
		defer cancel()
	}
	return f(ctx)
}

// run goes on past an intent that it cannot deal with, and returns the first error.
func (s *sweep) run(ctx context.Context) (err error) {
	for _, place := range s.pool.client.osds.Rights().PlacesIn(auth.Write, s.pool.id) {
		from, to := "", ""
		if !place.Whole {
			from, to = osdproto.IntentKeys(place.Namespace)
		}
		err = cmp.Or(err, s.runKeys(ctx, from, to))
	}
	return err
}

func (s *sweep) runKeys(ctx context.Context, from, to string) (err error) {
	c := s.pool.client
	var suspects []found // Fencing needs the monitors, so these come last.
	for page := (Page{More: true}); page.More; {
		if n := len(page.Entries); n > 0 {
			from = page.Entries[n-1].Key + "\x00"
		}
		if readErr := s.read(ctx, ReadOmapRange(&page, from, to, 1024)); errors.Is(readErr, fs.ErrNotExist) {
			break
		} else if readErr != nil {
			return readErr
		}
		if from == "" && len(page.Entries) == 0 { // Whoever dropped the last intent got no further.
			return s.step(ctx, s.pool.dropEmptyIntents)
		}
		for _, e := range page.Entries {
			in, known := s.parse(e.Key, e.Value)
			if _, own := c.collector.own.Load(e.Key); !known || own && !in.settled {
				continue
			}
			switch f, now := (found{e.Key, e.Value, in}), time.Now(); {
			case in.settled && (s.hurry || in.older(c.striping.grace, now)):
				err = cmp.Or(err, s.collect(ctx, f))
			case !in.settled && (s.hurry || in.older(c.striping.abandoned, now)):
				suspects = append(suspects, f)
			default:
				err = cmp.Or(err, s.restamp(ctx, f, now))
			}
		}
	}
	return cmp.Or(err, s.fenceSilent(ctx, suspects))
}

func (s *sweep) read(ctx context.Context, q Query) error {
	return s.step(ctx, func(ctx context.Context) error {
		r := newRead([]ReadOption{q})
		defer r.recycle()
		_, err := s.pool.intents().read(ctx, osdproto.IntentsObject, r, nil)
		return err
	})
}

// parse passes over an intent that lies in the range of one namespace and names
// another. Acting on it would lend its writer this client's rights.
func (s *sweep) parse(key string, value []byte) (intent, bool) {
	in, known := parseIntent(value)
	owner, valid := osdproto.IntentOwner(key)
	return in, known && valid && !strings.HasPrefix(in.namespace, namespaces.Reserved) && s.pool.in(in.namespace).place().Namespace == owner
}

// reread returns the present state of an intent, unless it is gone.
func (s *sweep) reread(ctx context.Context, key string) (f found, ok bool, err error) {
	var values map[string][]byte
	if err = s.read(ctx, ReadOmapKeys(&values, key)); errors.Is(err, fs.ErrNotExist) {
		return found{}, false, nil
	}
	in, ok := s.parse(key, values[key])
	return found{key, values[key], in}, ok, err
}

// save stores f's intent, unless somebody else has changed it since it was read.
func (s *sweep) save(ctx context.Context, f *found) error {
	err := s.step(ctx, func(ctx context.Context) error {
		return s.pool.storeIntent(ctx, f.key, &f.intent, IfOmap(f.key, f.value).guard)
	})
	if errors.Is(err, ErrGuard) {
		return nil
	}
	f.value = []byte(f.encode())
	return err
}

// restamp starts to time an intent by this machine's clock, if its stamp is the
// writer's and from another, or if this clock has been set back since.
func (s *sweep) restamp(ctx context.Context, f found, now time.Time) error {
	if ours := f.clock == hostClock(); ours && f.stamp <= now.UnixNano() || !ours && f.restamped {
		return nil
	}
	f.stampNow()
	f.restamped = true
	return s.save(ctx, &f)
}

// fenceSilent collects after the suspects that prove to be dead. Those that are
// not long overdue get a moment to show a sign of life.
func (s *sweep) fenceSilent(ctx context.Context, suspects []found) (err error) {
	times := &s.pool.client.striping
	for start := time.Now(); ; {
		var silent []found
		overdue := time.Since(start) >= times.silence
		for _, was := range suspects {
			f, ok, readErr := s.reread(ctx, was.key)
			switch {
			case readErr != nil:
				return readErr
			case !ok:
			case f.settled && s.hurry:
				err = cmp.Or(err, s.collect(ctx, f))
			case f.settled, f.stamp != was.stamp && !f.restamped:
			case overdue || f.older(times.abandoned, time.Now()):
				err = cmp.Or(err, s.fence(ctx, f))
			default:
				silent = append(silent, was)
			}
		}
		if suspects = silent; len(suspects) == 0 {
			return err
		}
		if sleep.For(ctx, times.heartbeat/4) != nil {
			return osdclient.Interruption(ctx, "a sign of life from the writer of a striped object")
		}
	}
}

func (s *sweep) fence(ctx context.Context, f found) error {
	c := s.pool.client
	c.collector.working.Add(1)
	defer c.collector.working.Add(-1)
	if err := s.step(ctx, func(ctx context.Context) error { return s.pool.in(f.namespace).Fence(ctx, f.session) }); err != nil {
		return err
	}
	// The writer may have named more parts before the fence took hold.
	f, ok, err := s.reread(ctx, f.key)
	if err != nil || !ok {
		return err
	}
	f.settled = true
	return s.collect(ctx, f)
}

// partsPerStep is how many parts are removed between two records of progress.
const partsPerStep = 128

// collect removes a settled intent and those of its parts that the head does not
// name. It saves its progress, so that short-lived clients finish it between them.
func (s *sweep) collect(ctx context.Context, f found) error {
	g := s.pool.client.collector
	g.working.Add(1)
	defer g.working.Add(-1)
	var named headParts
	err := s.step(ctx, func(ctx context.Context) (err error) {
		named, err = s.pool.in(f.namespace).layoutOf(ctx, f.name, nil)
		return err
	})
	for _, garbage := range []*parts{&f.fresh, &f.old} {
		for err == nil && garbage.count > 0 && garbage.id != named.id {
			from := max(0, garbage.count-partsPerStep)
			err = s.step(ctx, func(ctx context.Context) error {
				n, err := s.pool.in(f.namespace).removeParts(ctx, cmp.Or(f.set, named.set), garbage.id, from, garbage.count)
				s.removed += n
				return err
			})
			if garbage.count = from; err == nil && from > 0 {
				err = s.save(ctx, &f)
			}
		}
	}
	if err != nil {
		return err
	}
	return s.step(ctx, func(ctx context.Context) error { return s.pool.dropIntent(ctx, f.key) })
}

// removeParts removes those that exist of the parts from one number up to, not
// including, another, and counts them. They go as members of their head's set,
// whose snapshots thus keep them even if they were written before the head joined it.
func (p *Pool) removeParts(ctx context.Context, set clustermap.SnapSet, id rados.UUID, from, to int64) (int64, error) {
	var removed atomic.Int64
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(4 * parallelParts)
	for n := from; n < to; n++ {
		g.Go(func() error {
			req := p.parts().request(osdproto.Write, partName(id, n))
			req.Effects, req.Set = []object.Effect{Remove().effect}, set
			_, err := p.run(ctx, &req)
			if errors.Is(err, fs.ErrInvalid) { // The part has a set of its own.
				req.Set = 0
				_, err = p.run(ctx, &req)
			}
			if err == nil {
				removed.Add(1)
				p.client.collector.freedAt.Store(new(time.Now()))
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return nil
		})
	}
	err := g.Wait()
	return removed.Load(), err
}
