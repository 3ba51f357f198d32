package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/sleep"
)

// ServeOptions configures a Server.
type ServeOptions struct {
	Keys     *auth.Keys
	AllowCRC func() bool  // Asked for each connection. Nil means never.
	Logger   *slog.Logger // Nil discards.
	Guests   bool         // Hand the holders of join tokens to accept too, which must check them.
}

// Server accepts connections from the holders of its cluster's keys.
type Server struct {
	listener net.Listener
	options  ServeOptions
	limits   limits
	tls      *tls.Config
	accept   func(*Conn) (Handler, error)
	lobby    lobby
	crowd    crowd

	ctx    context.Context
	cancel context.CancelFunc
	wg     sync.WaitGroup

	mu       sync.Mutex
	warned   time.Time
	unwarned int
}

// Serve takes over l and returns at once. For each authenticated peer that it has
// room for it calls accept, possibly side by side. An error from accept refuses the peer, which
// gets its message and its rados.Code, or rados.Again if it has none.
func Serve(l net.Listener, o ServeOptions, accept func(*Conn) (Handler, error)) *Server {
	return serve(l, o, accept, standardLimits)
}

func serve(l net.Listener, o ServeOptions, accept func(*Conn) (Handler, error), lim limits) *Server {
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	s := &Server{
		listener: l, options: o, limits: lim, tls: o.Keys.ServerTLS(), accept: accept,
		lobby: lobby{left: make(chan struct{}, 1)},
	}
	if o.Guests {
		s.tls = o.Keys.HostTLS()
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.wg.Go(s.acceptLoop)
	s.wg.Go(s.dropIdle)
	return s
}

// Addr is the address on which the server listens.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Close closes the listener and every connection, and waits for their handlers.
func (s *Server) Close() {
	s.cancel()
	_ = s.listener.Close() // Fails only when repeated.
	s.wg.Wait()
}

func (s *Server) acceptLoop() {
	for {
		sock, err := s.listener.Accept()
		if err == nil {
			if !s.lobby.enter(sock, &s.limits, s.ctx.Done()) {
				_ = sock.Close() // Nothing was written.
				return
			}
			s.wg.Go(func() { s.serveSocket(sock) })
			continue
		}
		if errors.Is(err, net.ErrClosed) {
			return
		}
		// Usually the process is out of descriptors, which passes.
		s.warn("cannot accept a connection", s.listener.Addr(), err)
		sleep.Whole(s.ctx, 100*time.Millisecond)
	}
}

func (s *Server) serveSocket(sock net.Conn) {
	defer sock.Close()
	stop := context.AfterFunc(s.ctx, func() { _ = sock.Close() })
	c, h, err := s.welcome(newLink(sock, s.limits.stall))
	stop()
	s.lobby.leave(sock)
	if err != nil {
		s.warn("refused a connection", sock.RemoteAddr(), err)
		return
	}
	defer s.crowd.leave(c)
	defer context.AfterFunc(s.ctx, c.Close)()
	c.run(h)
	if err := c.Err(); errors.Is(err, ErrBadFrame) || errors.Is(err, ErrStalled) {
		s.options.Logger.Warn("dropped a connection", "peer", c.peer.String(), "addr", sock.RemoteAddr().String(), "err", err)
	}
}

// welcome is the server's side of the handshake. Once accept has given a
// handler it succeeds, perhaps with a closed Conn, so that Closed is called.
func (s *Server) welcome(l *link) (*Conn, Handler, error) {
	if err := l.sock.SetDeadline(time.Now().Add(s.limits.handshake)); err != nil {
		return nil, nil, err
	}
	l.tls = tls.Server(&l.under, s.tls)
	request, err := readHello(l.tls)
	if err != nil {
		return nil, nil, err
	}
	peer, err := s.options.Keys.PeerOrGuest(l.tls.ConnectionState()) // TLS has refused guests, unless they are wanted.
	if err != nil {
		return nil, nil, err
	}
	l.crc = request.crc && s.options.AllowCRC != nil && s.options.AllowCRC()
	c := newConn(l, peer, request.lane)
	reply := newHello(l.crc, request.lane)

	var h Handler
	if err = request.checkVersion(); err == nil {
		err = s.crowd.enter(c, &s.limits.conns)
	}
	if err == nil {
		h, err = s.accept(c)
	}
	if err != nil {
		s.crowd.leave(c)
		reply.code, reply.message = splitError(err)
		_ = reply.write(l.tls) // The refusal is the error to report.
		c.fail(err)
		c.queue.close()
		close(c.done)
		return nil, nil, err
	}
	if err := errors.Join(reply.write(l.tls), l.sock.SetDeadline(time.Time{})); err != nil {
		c.fail(err)
	}
	l.endHandshake()
	return c, h, nil
}

// warn logs at most once a second, since anybody can cause a refusal. A peer
// that just goes away, as probes do, is not worth a warning.
func (s *Server) warn(message string, addr net.Addr, err error) {
	if s.ctx.Err() != nil || errors.Is(explain(err), ErrPeerClosed) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.warned) < time.Second {
		s.unwarned++
		return
	}
	s.options.Logger.Warn(message, "addr", addr.String(), "err", err, "unlogged", s.unwarned)
	s.warned, s.unwarned = time.Now(), 0
}
