package dashboard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/bench"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
)

// MaxStep lets a speed test that tries every concurrency end within its limit.
const MaxStep = 5 * time.Second

const (
	speedtestLimit = 5 * time.Minute
	cleanupLimit   = 30 * time.Second
)

var (
	speedtestSizes = []int64{4 << 10, 4 << 20}
	speedtestOps   = []bench.Op{bench.Put, bench.Get}

	errStopped = errors.New("stopped")
)

type outcome string

const (
	running outcome = "running"
	done    outcome = "done"
	stopped outcome = "stopped"
	failed  outcome = "failed"
)

// speedtestView is the current or latest speed test.
type speedtestView struct {
	State   outcome       `json:"state,omitempty"` // Empty before the first.
	Doing   string        `json:"doing,omitempty"`
	Started time.Time     `json:"started,omitzero"`
	Copies  int           `json:"copies,omitempty"`
	Parts   int           `json:"parts"` // How many results there will be.
	Results []*bench.Peak `json:"results"`
	Error   string        `json:"error,omitempty"`
}

// speedtest runs one test at a time, in a pool of its own that "shoal bench clean" knows.
type speedtest struct {
	client *librados.Client
	step   time.Duration
	worker sync.WaitGroup

	mu       sync.Mutex
	current  speedtestView
	cancel   context.CancelCauseFunc
	closed   bool
	leftover error // Of the latest test's cleanup.
}

func (t *speedtest) view() speedtestView {
	t.mu.Lock()
	defer t.mu.Unlock()
	v := t.current
	v.Results = slices.Clone(v.Results)
	return v
}

func (t *speedtest) update(change func(*speedtestView)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.current)
}

func (t *speedtest) doing(format string, args ...any) {
	t.update(func(v *speedtestView) { v.Doing = fmt.Sprintf(format, args...) })
}

func (t *speedtest) start() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return errors.New("the dashboard is stopping")
	}
	if t.current.State == running {
		return errors.New("a speed test is running already")
	}
	var ctx context.Context
	ctx, t.cancel = context.WithCancelCause(context.Background())
	t.current = speedtestView{State: running, Doing: "making a pool", Started: time.Now(), Parts: len(speedtestSizes) * len(speedtestOps)}
	t.worker.Go(func() { t.run(ctx) })
	return nil
}

func (t *speedtest) interrupt() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cancel != nil {
		t.cancel(errStopped)
	}
}

// close ends a test that is running, and reports a pool that is left behind.
func (t *speedtest) close() error {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	t.interrupt()
	t.worker.Wait()
	return t.leftover
}

func (t *speedtest) run(ctx context.Context) {
	ctx, cancel := context.WithTimeoutCause(ctx, speedtestLimit, fmt.Errorf("gave up after %v", speedtestLimit))
	defer cancel()
	id := bench.NewRunID()
	var leftover error
	err := t.createPool(ctx, id.ScratchPool())
	if errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("the speed test makes a pool, so the dashboard needs an admin's key for it: %w", err)
	} else {
		if err == nil {
			err = t.measure(ctx, id)
		}
		leftover = t.removePool(ctx, id.ScratchPool()) // Even a creation that failed may have taken effect.
	}
	state := done
	if err != nil && context.Cause(ctx) == errStopped {
		state, err = stopped, nil
	}
	t.update(func(v *speedtestView) {
		v.State, v.Doing, t.leftover = state, "", leftover
		if err := errors.Join(err, leftover); err != nil {
			v.State, v.Error = failed, err.Error()
		}
	})
}

// uninterrupted is for the changes of the pool. A creation that was cut short
// could take effect after the removal has found nothing.
func uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(context.WithoutCancel(ctx), cleanupLimit, fmt.Errorf("no answer for %v", cleanupLimit))
}

func (t *speedtest) createPool(ctx context.Context, name string) error {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	return bench.CreateScratchPool(ctx, t.client, name)
}

func (t *speedtest) removePool(ctx context.Context, name string) error {
	t.doing("removing its pool")
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	if err := t.client.RemovePool(ctx, name); err != nil && !errors.Is(err, librados.ErrNoPool) {
		return fmt.Errorf("the speed test cannot clean up: %w; `shoal bench clean` removes what is left", err)
	}
	return nil
}

func (t *speedtest) measure(ctx context.Context, id bench.RunID) error {
	pool, err := t.client.Pool(ctx, id.ScratchPool(), librados.InNamespace(bench.Namespace))
	if err != nil {
		return err
	}
	leave, err := bench.OnPool(pool).Announce(ctx, id)
	if err != nil {
		return err
	}
	defer leave()
	room, err := bench.AwaitRoom(ctx, t.client, pool.Name())
	if err != nil {
		return err
	}
	if p := clustermap.Of(t.client).PoolNamed(pool.Name()); p != nil {
		t.update(func(v *speedtestView) { v.Copies = p.Size })
	}
	for i, size := range speedtestSizes {
		test, err := bench.NewSpeedtest(bench.OnPool(pool), id, i, size, t.step, room)
		if err != nil {
			return fmt.Errorf("there is room for %s, which is too little to test objects of %s", units.Format(room), units.Format(size))
		}
		if err := t.climb(ctx, test, units.Format(size)); err != nil {
			return err
		}
		if i < len(speedtestSizes)-1 { // So that the next size finds the same room.
			t.doing("removing the objects of %s", units.Format(size))
			if err := test.Cleanup(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *speedtest) climb(ctx context.Context, test *bench.Speedtest, size string) error {
	t.doing("preparing objects of %s", size)
	if err := test.Prepare(ctx); err != nil {
		return err
	}
	for _, op := range speedtestOps {
		t.doing("%v %s", op, size)
		peak, err := test.Climb(ctx, op, func(l bench.Level) {
			t.doing("%v %s: %s ops/s with %d in flight", op, size, bench.Decimal(l.OpsPerSecond), l.Concurrency)
		})
		if err != nil {
			return err
		}
		peak.OSDs, peak.Levels = nil, nil // The page shows neither, and asks every second.
		t.update(func(v *speedtestView) { v.Results = append(v.Results, peak) })
	}
	return nil
}
