// Package monclient connects OSDs and clients to the monitors. It follows the
// cluster map, and sends requests to whichever monitor leads.
//
// Every request is retried until it is answered or its context ends, and is
// safe to repeat. One that fails with its context's error may still take effect.
package monclient

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

// leaderPatience is how long Connect holds out for a leader's map, since one
// from a monitor that is cut off may be old.
const leaderPatience = time.Second

// ErrClosed is returned by every call after Close.
var ErrClosed = errors.New("the connection to the monitors is closed")

// Client is safe for concurrent use. It holds a connection to every monitor, so
// it hears of a new leader at once, even if the old one has only gone silent.
type Client struct {
	keys   *auth.Keys
	log    *slog.Logger
	ctx    context.Context
	cancel context.CancelFunc
	wg     sync.WaitGroup
	m      atomic.Pointer[clustermap.Map]
	upFrom atomic.Uint64

	welcome context.Context // See Welcome.
	ban     context.CancelCauseFunc
	known   *clustermap.Map // From an earlier run, or nil.

	mu      sync.Mutex
	links   []*link
	lead    *reign        // Nil while no leader is known.
	changed chan struct{} // Closed when the map changes.
	moved   chan struct{} // Closed when the map or any link does.
}

// reign is one monitor's time as leader, as seen over one connection.
type reign struct {
	link *link
	conn *wire.Client
	term uint64
	ctx  context.Context // Ends with the reign.
	end  context.CancelFunc
}

// New starts to follow the monitors at the given addresses, and any others that
// the map lists. A nil logger discards.
func New(monitors []string, keys *auth.Keys, logger *slog.Logger) *Client {
	return Resume(monitors, nil, keys, logger)
}

// Resume is New for one who has a map from before, or nil. It also tries the
// monitors of that map, and ignores those that it shows as removed.
func Resume(monitors []string, known *clustermap.Map, keys *auth.Keys, logger *slog.Logger) *Client {
	if known != nil {
		monitors = slices.Concat(monitors, known.MonAddrs())
	}
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	c := &Client{known: known, keys: keys, log: logger, changed: make(chan struct{}), moved: make(chan struct{})}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.welcome, c.ban = context.WithCancelCause(context.Background())
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, addr := range monitors {
		c.addLink(addr)
	}
	return c
}

// Close ends all calls and connections. Map goes on returning the last map.
func (c *Client) Close() error {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.wg.Wait()
	return nil
}

// Map returns the newest map seen, or nil before the first one.
func (c *Client) Map() *clustermap.Map { return c.m.Load() }

// Changed returns a channel that is closed when Map next changes. Take the
// channel before reading the map, or a change between the two is missed.
func (c *Client) Changed() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changed
}

// Meet adds to the addresses at which the client looks for monitors.
func (c *Client) Meet(monitors []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, addr := range monitors {
		c.addLink(addr)
	}
}

// Led reports whether a monitor that leads is in touch.
func (c *Client) Led() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lead != nil
}

// Connect waits for a map. One monitor is enough, with or without a quorum.
func (c *Client) Connect(ctx context.Context) error {
	if err := c.WaitEpoch(ctx, 1); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, leaderPatience)
	defer cancel()
	_, _ = c.leader(ctx) // Without one, the map at hand is the best there is.
	return context.Cause(c.welcome)
}

// Welcome ends once a monitor has said that the key was revoked, or its OSD
// removed. Every call then fails with its cause.
func (c *Client) Welcome() context.Context { return c.welcome }

// heedBan takes one monitor's word, since neither can be undone.
func (c *Client) heedBan(err error) {
	if refusal := wire.Ban(err); refusal != nil && (refusal.Code == rados.Revoked || c.keys.Identity().Role == auth.OSD) {
		c.ban(refusal)
	}
}

// WaitEpoch waits until Map has epoch e or a later one.
func (c *Client) WaitEpoch(ctx context.Context, e rados.Epoch) error {
	has := func() bool { m := c.Map(); return m != nil && m.Epoch >= e }
	if has() {
		return nil
	}
	what := "the cluster map"
	if e > 1 {
		what = fmt.Sprintf("epoch %d of the cluster map", e)
	}
	return c.await(ctx, what, has)
}

func (c *Client) leader(ctx context.Context) (r *reign, err error) {
	err = c.await(ctx, "the monitors", func() bool { r = c.lead; return r != nil })
	return r, err
}

// await waits until ready, which runs under the lock, is true.
func (c *Client) await(ctx context.Context, what string, ready func() bool) error {
	for {
		c.mu.Lock()
		ok, moved, hopeless := ready(), c.moved, c.hopeless()
		c.mu.Unlock()
		switch {
		case c.ctx.Err() != nil:
			return ErrClosed
		case c.welcome.Err() != nil:
			return context.Cause(c.welcome)
		case ctx.Err() != nil:
			return c.gaveUp(ctx, what)
		case ok:
			return nil
		case hopeless != nil:
			return hopeless
		}
		select {
		case <-moved:
		case <-c.welcome.Done():
		case <-ctx.Done():
		case <-c.ctx.Done():
		}
	}
}

// hopeless is an error if waiting cannot help: every address has been tried in
// vain, and either one refused the key or none has a monitor behind it.
func (c *Client) hopeless() error {
	if len(c.links) == 0 {
		return rados.Errorf(rados.Invalid, "no monitor address was given; list the monitors in the conf file")
	}
	if slices.ContainsFunc(c.links, func(l *link) bool { return l.err == nil }) {
		return nil
	}
	if c.Map() == nil { // Otherwise the key was good, and the monitors may come back.
		for _, l := range c.links {
			if errors.Is(l.err, rados.Permission) {
				return l.err
			}
		}
	}
	if slices.ContainsFunc(c.links, func(l *link) bool { return !wire.Permanent(l.err) }) {
		return nil
	}
	return c.links[0].err
}

// waitError says what a call was waiting for when its context ended.
type waitError struct {
	message string
	causes  []error
}

func (e *waitError) Error() string   { return e.message }
func (e *waitError) Unwrap() []error { return e.causes }

// gaveUp matches ctx's error, and rados.NoQuorum if monitors answer but none leads.
func (c *Client) gaveUp(ctx context.Context, what string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := &waitError{causes: []error{ctx.Err(), context.Cause(ctx)}}
	var states []string
	for _, l := range c.links {
		states = append(states, l.describe())
	}
	detail := strings.Join(states, "; ")
	switch {
	case c.lead != nil:
		detail = fmt.Sprintf("the leading monitor, at %s, has not answered yet", c.lead.link.addr)
	case slices.ContainsFunc(c.links, func(l *link) bool { return l.conn != nil }):
		detail = "there is no quorum (" + detail + "); start the monitors that are stopped"
		e.causes = append(e.causes, rados.NoQuorum)
	default:
		detail = "no monitor is reachable (" + detail + "); check that the cluster is running, and the addresses in the conf file"
	}
	e.message = fmt.Sprintf("%v while waiting for %s: %s", context.Cause(ctx), what, detail)
	return e
}

// absorb takes what is new in u. Monitors send the same news side by side, and
// an increment follows the epoch that was asked from, so none leaves a gap.
func (c *Client) absorb(u *monproto.Update) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.Map()
	m := old
	if u.Map != nil && (m == nil || u.Map.Epoch > m.Epoch) {
		if err := u.Map.Validate(); err != nil {
			return fmt.Errorf("it sent a bad map: %w", err)
		}
		m = u.Map
	}
	for _, inc := range u.Increments {
		if m == nil || inc == nil {
			return errors.New("it sent a change without a map")
		}
		if inc.Epoch <= m.Epoch {
			continue
		}
		var err error
		if m, err = m.Apply(inc); err != nil {
			return fmt.Errorf("it sent a bad change of the map: %w", err)
		}
	}
	if m == old {
		return nil
	}
	c.m.Store(m)
	for _, mon := range m.Mons {
		c.addLink(mon.Addr)
	}
	broadcast(&c.changed)
	broadcast(&c.moved)
	return nil
}

func (c *Client) epoch() rados.Epoch {
	if m := c.Map(); m != nil {
		return m.Epoch
	}
	return 0
}

func broadcast(ch *chan struct{}) {
	close(*ch)
	*ch = make(chan struct{})
}
