// Package nbd serves a block image by the Network Block Device protocol, to
// qemu, libnbd and the Linux kernel.
//
// A request is answered once it is durable, and waits for as long as the
// cluster is away. A server that stops, or loses its image, fails no request:
// it hangs up, and a client that reconnects sends the rest to its successor.
package nbd

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"iter"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shoal-storage/shoal/rbd"
)

// Device is what a Server needs of an *rbd.Image. Its methods are called
// concurrently, and a change that returns nil must be durable.
type Device interface {
	// Size is in bytes.
	Size() int64
	// ReadOnly reports whether the device refuses changes.
	ReadOnly() bool
	// Read fills all of b, or fails.
	Read(ctx context.Context, b []byte, off int64, opts ...rbd.Option) error
	// Write stores all of b. After an error, any part of it may have been stored.
	Write(ctx context.Context, b []byte, off int64, opts ...rbd.Option) error
	// Discard may free the space of a range.
	Discard(ctx context.Context, off, n int64, opts ...rbd.Option) error
	// WriteZeroes makes a range read as zeros.
	WriteZeroes(ctx context.Context, off, n int64, opts ...rbd.Option) error
	// Extents lists, in order, the ranges that may hold anything but zeros.
	Extents(ctx context.Context, off, n int64, opts ...rbd.Option) iter.Seq2[rbd.Extent, error]
	// Done is closed when the device can no longer be used.
	Done() <-chan struct{}
	// Err is nil until Done is closed, and then says why.
	Err() error
	io.Closer
}

// ErrServerClosed is returned by Serve and ServeConn once Shutdown has begun.
var ErrServerClosed = errors.New("the NBD server is closed")

var errTooMany = errors.New("too many connections")

const (
	maxPayload = 32 << 20
	// A request is charged at least this, so memory limits their number too.
	minCharge    = 128 << 10
	connMemory   = 64 << 20
	serverMemory = 256 << 20
	maxWorkers   = serverMemory / minCharge
)

// limits are those that tests shorten.
type limits struct {
	conns     int
	handshake time.Duration
	// How long a client may sit on memory that another is waiting for.
	stall time.Duration
}

// Server serves one image, and its snapshots.
type Server struct {
	name      string
	device    Device
	snapshots Snapshots
	tls       *tls.Config
	log       *slog.Logger
	limits    limits

	io       context.Context // Of calls on devices. It outlasts stopping, for the drain.
	abandon  context.CancelFunc
	stopping context.Context
	stop     context.CancelFunc

	memory  *semaphore.Weighted
	changes changeOrder
	work    chan *request // Unbuffered: a send succeeds only if a worker is idle.
	workers atomic.Int32
	lastLog atomic.Int64 // When a failed request was last logged, in Unix seconds.

	mu     sync.Mutex
	conns  map[*conn]struct{}
	active sync.WaitGroup // Calls of Serve and ServeConn. Add needs mu, and stopping not done.
}

// An Option is a setting for NewServer.
type Option func(*settings)

// settings is a Server that does not serve yet. So no caller can apply an option
// to one that does.
type settings Server

// WithTLS makes every client start TLS before it learns anything. See LoadTLS.
func WithTLS(config *tls.Config) Option {
	if config = config.Clone(); config != nil {
		// Connections last long and carry bulk, so they gain nothing from tickets or small records.
		config.SessionTicketsDisabled, config.DynamicRecordSizingDisabled = true, true
	}
	return func(s *settings) { s.tls = config }
}

// WithSnapshots adds a read-only export NAME@SNAP for each snapshot.
func WithSnapshots(snapshots Snapshots) Option { return func(s *settings) { s.snapshots = snapshots } }

// WithLogger reports failed requests and connections. The default is silence.
func WithLogger(logger *slog.Logger) Option { return func(s *settings) { s.log = logger } }

// NewServer exports device under name, and as the default export. The caller
// calls Shutdown, at the latest when the device is done, and then closes the device.
func NewServer(name string, device Device, opts ...Option) *Server {
	s := &Server{
		name:   name,
		device: device,
		log:    slog.New(slog.DiscardHandler),
		limits: limits{conns: 128, handshake: 30 * time.Second, stall: 10 * time.Second},
		memory: semaphore.NewWeighted(serverMemory),
		work:   make(chan *request),
		conns:  make(map[*conn]struct{}),
	}
	s.changes.done.L = &s.changes.mu
	s.io, s.abandon = context.WithCancel(context.Background())
	s.stopping, s.stop = context.WithCancel(s.io)
	for _, opt := range opts {
		opt((*settings)(s))
	}
	return s
}

// Serve serves the connections of l until Shutdown, and closes l.
func (s *Server) Serve(l net.Listener) error {
	s.mu.Lock()
	if s.stopping.Err() != nil {
		s.mu.Unlock()
		return errors.Join(ErrServerClosed, l.Close())
	}
	s.active.Add(1)
	s.mu.Unlock()
	defer s.active.Done()

	closeListener := sync.OnceValue(l.Close)
	defer context.AfterFunc(s.stopping, func() { _ = closeListener() })()
	for {
		socket, err := l.Accept()
		switch {
		case err == nil:
			if c, err := s.admit(socket); err == nil {
				go func() { _ = c.serve() }() // It has logged its error.
			}
		case s.stopping.Err() != nil:
			_ = closeListener() // Waits for it, so that a successor finds the address free.
			return ErrServerClosed
		case errors.Is(err, net.ErrClosed):
			return err
		default: // Running out of descriptors must not end the connections that exist.
			s.warn("cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// ServeConn serves one connection, and closes it. It returns when none of its
// requests is still running, with nil if the client said goodbye.
func (s *Server) ServeConn(socket net.Conn) error {
	c, err := s.admit(socket)
	if err != nil {
		return err
	}
	return c.serve()
}

// admit makes room, if need be, at the cost of the oldest unfinished handshake:
// peers that connect and say nothing cannot keep out a client that reconnects.
func (s *Server) admit(socket net.Conn) (*conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Err() != nil {
		return nil, errors.Join(ErrServerClosed, socket.Close())
	}
	if len(s.conns) >= s.limits.conns {
		var oldest *conn
		for c := range s.conns {
			if !c.established && (oldest == nil || c.accepted.Before(oldest.accepted)) {
				oldest = c
			}
		}
		if oldest == nil {
			s.warn("refused a connection", "error", errTooMany, "limit", s.limits.conns)
			return nil, errors.Join(errTooMany, socket.Close())
		}
		oldest.hangUp(errTooMany)
		delete(s.conns, oldest)
	}
	c := newConn(s, socket)
	s.conns[c] = struct{}{}
	s.active.Add(1)
	return c, nil
}

// Shutdown stops listening and reading, answers the requests that are running,
// and hangs up. If ctx ends first, it cancels them, answers none of those, and
// returns the context's error. Either way no call on the device is left running.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	first := s.stopping.Err() == nil
	s.stop()
	s.mu.Unlock()

	drained := context.AfterFunc(ctx, s.abandon)
	s.active.Wait()
	if first {
		close(s.work)
	}
	if !drained() {
		return context.Cause(ctx)
	}
	return nil
}

// dispatch reuses goroutines, whose stacks have already grown to fit the device.
func (s *Server) dispatch(r *request) {
	select {
	case s.work <- r:
		return
	default:
	}
	if s.workers.Add(1) > maxWorkers {
		s.workers.Add(-1)
		s.work <- r
		return
	}
	go func() {
		r.run()
		for r := range s.work {
			r.run()
		}
	}()
}

// reserve waits for the server's memory. While it does, it hangs up on clients
// that hold some and have stopped sending or reading. A client that hinders
// nobody may pause for as long as it likes.
func (s *Server) reserve(ctx context.Context, n int64) error {
	if s.memory.TryAcquire(n) {
		return nil
	}
	for ctx.Err() == nil {
		brief, cancel := context.WithTimeout(ctx, s.limits.stall)
		err := s.memory.Acquire(brief, n)
		cancel()
		if err == nil {
			return nil
		}
		s.mu.Lock()
		for c := range s.conns {
			if ctx.Err() == nil && c.stalled() > s.limits.stall {
				c.hangUp(errors.New("the client has stalled, and others need its memory"))
			}
		}
		s.mu.Unlock()
	}
	return context.Cause(ctx)
}

// warn logs at most a line a second, since clients decide how often it is called.
func (s *Server) warn(message string, args ...any) {
	if now := time.Now().Unix(); s.lastLog.Swap(now) != now {
		s.log.Warn(message, args...)
	}
}
