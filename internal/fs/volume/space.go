package volume

import (
	"context"
	"sync"
	"time"
)

const (
	spaceTime    = 2 * time.Second
	spaceTimeout = 5 * time.Second
)

// Space is how full the pool is, counting one copy.
type Space struct{ Used, Free, Objects int64 }

// spaceCache spares callers the wait for the OSDs' reports, and for the monitors, without
// which the files still work.
type spaceCache struct {
	mu      sync.Mutex
	space   Space
	at      time.Time
	asking  chan struct{}
	lastErr error
}

// Space returns figures that are a few seconds old, or the last that the monitors gave.
func (v *Volume) Space(ctx context.Context) (Space, error) {
	c := &v.space
	c.mu.Lock()
	age := time.Since(c.at)
	if age > spaceTime && c.asking == nil {
		c.asking = make(chan struct{})
		go v.askSpace()
	}
	asking := c.asking
	c.mu.Unlock()
	if age > 2*spaceTime {
		if err := await(ctx, asking); err != nil {
			return Space{}, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.at.IsZero() {
		return Space{}, c.lastErr
	}
	return c.space, nil
}

func (v *Volume) askSpace() {
	ctx, cancel := context.WithTimeout(v.life, spaceTimeout)
	defer cancel()
	pool := v.store.Pool()
	usage, err := pool.Client().Usage(ctx)
	c := &v.space
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastErr = err; err == nil {
		for _, p := range usage.Pools {
			if p.Name == pool.Name() {
				c.space = Space{p.Bytes, p.Usable, p.Objects}
			}
		}
	}
	if err == nil || !c.at.IsZero() {
		c.at = time.Now()
	}
	close(c.asking)
	c.asking = nil
}
