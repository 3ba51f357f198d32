package monclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/internal/wire"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// Dials back off from minRedial to maxRedial, and to lazyRedial while
	// another monitor leads.
	minRedial  = 10 * time.Millisecond
	maxRedial  = 200 * time.Millisecond
	lazyRedial = 2 * time.Second

	// silence is how long past monproto.Hold a monitor may take to answer.
	silence = 10 * time.Second
)

// link is the client's tie to one address. Client.mu guards its fields.
type link struct {
	addr     string
	conn     *wire.Client // Nil until the monitor has answered.
	standing monproto.Standing
	err      error // Why there is no conn; nil during the first try.
}

func (l *link) describe() string {
	switch {
	case l.conn != nil:
		return fmt.Sprintf("%s: %s", l.addr, l.standing)
	case l.err != nil:
		return l.err.Error()
	}
	return l.addr + ": no answer yet"
}

// addLink runs under the lock.
func (c *Client) addLink(addr string) {
	if c.ctx.Err() != nil || slices.ContainsFunc(c.links, func(l *link) bool { return l.addr == addr }) {
		return
	}
	l := &link{addr: addr}
	c.links = append(c.links, l)
	c.wg.Go(func() { c.keep(l) })
}

// keep holds a connection to l until the client is closed.
func (c *Client) keep(l *link) {
	for delay := minRedial; c.ctx.Err() == nil && c.welcome.Err() == nil; delay = min(2*delay, maxRedial) {
		conn, err := wire.DialClient(c.ctx, l.addr, wire.DialOptions{Keys: c.keys, Want: auth.AnyMon()})
		if err == nil {
			began := time.Now()
			err = fmt.Errorf("%s: %w", l.addr, c.follow(l, conn))
			conn.Close()
			<-conn.Done()
			if time.Since(began) > maxRedial {
				delay = minRedial
			}
		}
		c.heedBan(err)
		c.update(l, nil, monproto.Standing{}, err)
		sleep.Whole(c.ctx, delay)
		if delay == maxRedial {
			c.restWhileLed()
		}
	}
}

func (c *Client) restWhileLed() {
	c.mu.Lock()
	r := c.lead
	c.mu.Unlock()
	if r != nil {
		sleep.Whole(r.ctx, lazyRedial)
	}
}

// follow subscribes for as long as conn works.
func (c *Client) follow(l *link, conn *wire.Client) error {
	var seen monproto.Standing
	for {
		ctx, cancel := context.WithTimeout(c.ctx, monproto.Hold+silence)
		u, err := monproto.SubscribeCall.Call(ctx, conn, monproto.Subscribe{Have: c.epoch(), Seen: seen})
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			return errors.New("the monitor stopped answering")
		}
		if id := rados.MonID(conn.Peer().ID); err == nil && c.removed(id) {
			err = fmt.Errorf("mon.%d was removed from the cluster", id)
		}
		if err == nil {
			err = c.absorb(&u)
		}
		if err != nil {
			return err
		}
		if u.Standing != seen {
			seen = u.Standing
			c.update(l, conn, seen, nil)
		}
	}
}

// removed is true of a monitor that may still run, and after a recovery even lead its old peers.
func (c *Client) removed(id rados.MonID) bool {
	m := c.Map()
	return m != nil && m.MonRemoved(id) || c.known != nil && c.known.MonRemoved(id)
}

// update records the state of l, and works out who leads.
func (c *Client) update(l *link, conn *wire.Client, standing monproto.Standing, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l.conn, l.standing, l.err = conn, standing, err
	defer broadcast(&c.moved)

	var best *link
	for _, l := range c.links {
		if l.standing.Leading && (best == nil || l.standing.Term > best.standing.Term) {
			best = l
		}
	}
	if r := c.lead; r != nil {
		if best != nil && r.conn == best.conn && r.term == best.standing.Term {
			return
		}
		r.end()
		c.lead = nil
		if c.ctx.Err() == nil {
			c.log.Debug("lost the leading monitor", "state", r.link.describe())
		}
	}
	if best != nil {
		c.lead = &reign{link: best, conn: best.conn, term: best.standing.Term}
		c.lead.ctx, c.lead.end = context.WithCancel(c.ctx)
		c.log.Debug("found the leading monitor", "addr", best.addr, "term", best.standing.Term)
	}
}
