// Package osdclient carries a client's ops to the OSDs. It drives a
// resend.Machine with real connections, maps and time, and turns its ops into
// blocking calls. A call costs no goroutine, timer or context.
package osdclient

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/internal/resend"
	"github.com/shoal-storage/shoal/rados"
)

var (
	// ErrClosed ends the calls of a closed client.
	ErrClosed = errors.New("the client is closed")
	// ErrOutcomeUnknown marks the error of a write that may take effect all the same.
	ErrOutcomeUnknown = errors.New("the write may or may not have been applied")
)

// Maps is where cluster maps come from.
type Maps interface {
	// Map returns the newest map, which is never nil.
	Map() *clustermap.Map
	// Changed returns a channel that is closed when Map next changes.
	Changed() <-chan struct{}
}

// Client is safe for concurrent use.
type Client struct {
	maps   Maps
	keys   *auth.Keys
	rights auth.Rights // A monitor serves a key only once it lists it, so the first map tells.
	logger *slog.Logger
	hello  []byte

	life    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	timer   *time.Timer

	routes  atomic.Pointer[clustermap.Map] // The machine's map.
	lanes   sync.Map                       // From rados.OSDID to *lane.
	resumed atomic.Int32                   // Calls that are done, and whose goroutines have yet to run.

	mu      sync.Mutex
	machine *resend.Machine[*call]
	closed  error // Why it takes no more calls.
	clock   clock
	armed   time.Duration // When the timer fires.
	links   map[rados.OSDID]*link
	apart   map[rados.PoolID]bool // The capped pools that it has used.
	head    []byte                // Scratch space for encoding.
}

// New returns a client that follows maps. It connects to an OSD when an op needs it.
func New(maps Maps, keys *auth.Keys, logger *slog.Logger) *Client {
	c := &Client{
		maps: maps, keys: keys, rights: auth.RightsOf(maps.Map(), keys.Identity()), logger: logger,
		timer: time.NewTimer(resend.Never), armed: resend.Never,
		clock: clock{start: time.Now()},
		links: map[rados.OSDID]*link{}, apart: map[rados.PoolID]bool{},
		hello: osdproto.Hello{Instance: randomID(), PID: os.Getpid(), Program: program()}.Append(nil),
	}
	c.life, c.stop = context.WithCancel(context.Background())
	c.machine = resend.New[*call](maps.Map(), func() object.ClientID { return object.ClientID(randomID()) })
	c.routes.Store(c.machine.Map())
	c.workers.Go(c.follow)
	return c
}

func program() string {
	if len(os.Args) == 0 {
		return ""
	}
	return filepath.Base(os.Args[0])
}

func randomID() (id uint64) {
	for id == 0 {
		var b [8]byte
		_, _ = rand.Read(b[:]) // Documented never to fail.
		id = binary.LittleEndian.Uint64(b[:])
	}
	return id
}

// Close ends all calls and connections.
func (c *Client) Close() {
	c.End(ErrClosed)
	c.workers.Wait()
}

// End is Close without the wait, and with the error that calls are to return.
func (c *Client) End(cause error) {
	c.step(func(time.Duration) {
		c.machine.Stop(osdproto.Reply{Code: rados.Cancelled})
		c.closed = cause
	})
	c.stop()
}

// Ended returns why the client takes no more calls, or nil.
func (c *Client) Ended() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closed
}

// Rights is what the client's key may do.
func (c *Client) Rights() *auth.Rights { return &c.rights }

// OpenSession returns a new session.
func (c *Client) OpenSession() rados.SessionID {
	id := rados.SessionID(randomID())
	c.step(func(time.Duration) { c.machine.OpenSession(id) })
	return id
}

// CloseSession refuses the session's further ops. It reports whether some of
// its writes may still land.
func (c *Client) CloseSession(id rados.SessionID) (unanswered bool) {
	unanswered = true // Unless the machine is still there to deny it.
	c.step(func(now time.Duration) { unanswered = c.machine.CloseSession(id, now) })
	return unanswered
}

func (c *Client) follow() {
	changed := c.maps.Changed()
	for {
		select {
		case <-c.life.Done():
			c.timer.Stop()
			return
		case <-changed:
			changed = c.maps.Changed()
			c.step(func(time.Duration) {})
		case <-c.timer.C:
			c.step(func(now time.Duration) {
				c.armed = resend.Never
				c.machine.Tick(now)
			})
		}
	}
}

// step gives the machine an input, unless the client is closed, and carries out
// the effects.
func (c *Client) step(input func(now time.Duration)) {
	if l := c.stepQueued(time.Now(), input); l != nil {
		l.Flush()
	}
}

// stepQueued is step, except that it may return a socket for the caller to flush.
//
// The newest map goes in first. So an op that is started after a monitor's
// answer, such as a fence, carries that answer's epoch.
func (c *Client) stepQueued(t time.Time, input func(now time.Duration)) (unflushed *socket) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed != nil {
		return nil
	}
	now := c.clock.at(t)
	if m := c.maps.Map(); m != c.machine.Map() {
		c.machine.SetMap(m, now)
		c.routes.Store(c.machine.Map())
		unflushed = c.carryOut(nil)
	}
	input(now)
	if at := c.machine.Deadline(); at < c.armed {
		c.armed = at
		c.timer.Reset(at - now)
	}
	return c.carryOut(unflushed)
}

// carryOut leaves the last socket that has had a send unflushed, and returns it.
func (c *Client) carryOut(unflushed *socket) *socket {
	fx := c.machine.Take()
	for _, osd := range fx.Hangup {
		c.links[osd].hangUp()
		delete(c.links, osd)
	}
	for _, osd := range fx.Dial {
		c.links[osd] = c.dial(osd)
	}
	for _, s := range fx.Send {
		l := c.links[s.To].socketFor(&s.Op.Op)
		if l == nil {
			continue
		}
		if k := s.Op.Owner; k != nil {
			s.Op.Waited = c.clock.last - k.began
		}
		c.head = l.send(&s.Op.Op, c.head)
		if unflushed != nil && unflushed != l {
			unflushed.FlushSoon()
		}
		unflushed = l
	}
	for _, op := range fx.Done {
		op.Owner.finished, op.Owner.closed = true, c.closed
		c.resumed.Add(1)
		op.Owner.done <- struct{}{}
	}
	return unflushed
}

// clock tells the time since start. It never goes back, and it counts a suspend,
// which Go's monotonic time does not: a write must not be resent after the
// OSDs have forgotten its result. A wall clock that leaps ahead passes for a
// suspend, which at worst leaves the outcome of a write unknown.
type clock struct {
	start     time.Time
	last      time.Duration
	drift     time.Duration // Of the wall clock, at the last reading.
	suspended time.Duration
}

func (c *clock) at(t time.Time) time.Duration {
	elapsed := t.Sub(c.start)
	drift := time.Duration(t.UnixNano()-c.start.UnixNano()) - elapsed
	if leap := drift - c.drift; leap > time.Second {
		c.suspended += leap
	}
	c.drift, c.last = drift, max(c.last, elapsed+c.suspended)
	return c.last
}
