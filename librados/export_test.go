package librados

import (
	"context"
	"errors"
	"io/fs"
	"time"
)

// WithPartSize makes striped objects small enough to test.
func WithPartSize(n int64) ConnectOption { return func(s *settings) { s.striping.partSize = n } }

// WithGrace sets how long displaced parts stay, and those of silent writers.
func WithGrace(displaced, abandoned time.Duration) ConnectOption {
	return func(s *settings) { s.striping.grace, s.striping.abandoned = displaced, abandoned }
}

// WithSweepEvery sets the time between sweeps.
func WithSweepEvery(d time.Duration) ConnectOption {
	return func(s *settings) { s.striping.sweepEvery = d }
}

// WithLiveness sets how often a writer shows life, and how long others wait for that.
func WithLiveness(heartbeat, silence time.Duration) ConnectOption {
	return func(s *settings) { s.striping.heartbeat, s.striping.silence = heartbeat, silence }
}

// Kill cuts the client off as the death of its process would.
func (c *Client) Kill() { c.osds.Close() }

// Parts reaches the hidden parts.
func (p *Pool) Parts() *Pool { return p.in(partsNamespace) }

// Intents counts the pool's intents.
func (p *Pool) Intents(ctx context.Context) (n int, err error) {
	for _, err := range p.in(intentsNamespace).Omap(ctx, intentsObject) {
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return 0, err
		}
		n++
	}
	return n, nil
}

// RestampIntents makes every intent look written by another machine in 1970.
func (p *Pool) RestampIntents(ctx context.Context) error {
	for e, err := range p.in(intentsNamespace).Omap(ctx, intentsObject) {
		if err != nil {
			return err
		}
		in, _ := parseIntent(e.Value)
		in.clock, in.stamp = hostClock()+1, 0
		if err := p.storeIntent(ctx, e.Key, &in); err != nil {
			return err
		}
	}
	return nil
}

// IntentsObject reaches the object that holds the intents.
func (p *Pool) IntentsObject() (*Pool, string) { return p.in(intentsNamespace), intentsObject }
