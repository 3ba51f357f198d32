package wire

import (
	"context"
	"errors"
	"io"
	"net"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/nowait"
)

// Why connections end.
var (
	ErrClosed     = errors.New("connection closed")
	ErrPeerClosed = errors.New("connection closed by the peer")
	ErrStalled    = errors.New("connection stalled")
)

// Handler receives what arrives on one connection. All its methods run on
// that connection's reader goroutine, and an error closes the connection.
type Handler interface {
	// Admit comes before each frame is allocated; size counts head and data.
	// It may block, until c.Context ends at the latest, to slow the peer down.
	// Idle is not called meanwhile, so it must first do what Idle would. If
	// the frame then fails to arrive, Closed comes in place of Frame.
	Admit(c *Conn, typ uint8, size int) error
	// Frame delivers a frame. Head is only valid during the call. Data is
	// aligned, and the handler has to release it, also when it fails.
	Frame(c *Conn, f Frame) error
	// Idle says that all buffered frames are delivered: the time to flush.
	Idle(c *Conn)
	// Closed is the last call, and comes exactly once. err is c.Err.
	Closed(c *Conn, err error)
}

// Gate is a Handler that may hold a frame back for what it says.
type Gate interface {
	// Pace comes before Admit, and may block as that does. It gets the first 8 KiB
	// or more of the head, which are not checked yet, and stay valid through Admit.
	Pace(typ uint8, head []byte, size int) error
}

// Placer is a Handler that may know where a large frame's data is wanted.
type Placer interface {
	// Place returns nil to have the data in a buffer as usual. Neither head nor
	// what the Sink gets has been checked, unless Frame follows.
	Place(head []byte, size int) Sink
}

// Sink takes a frame's data in pieces, each of which is still in the CPU's cache.
type Sink interface {
	Put(off int, b []byte)
	// Bytes becomes the frame's Data.
	Bytes() []byte
}

// Conn is an authenticated connection. It is safe for concurrent use.
type Conn struct {
	link    *link
	peer    auth.Identity
	peerKey clustermap.PublicKey
	lane    uint8
	ctx     context.Context
	cancel  context.CancelCauseFunc
	done    chan struct{}

	queue  queue
	writer writer
}

func newConn(l *link, peer auth.Identity, lane uint8) *Conn {
	c := &Conn{link: l, peer: peer, lane: lane, done: make(chan struct{})}
	if l.tls != nil {
		c.peerKey = auth.PeerKey(l.tls.ConnectionState())
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	l.in.traffic.Store(minTraffic)
	c.queue.wake = make(chan struct{}, 1)
	c.queue.busy = true // The handshake owns the socket until run.
	c.writer.link, c.writer.direct = l, nowait.NewWriter(l.sock)
	return c
}

// Peer is the identity that the other end proved.
func (c *Conn) Peer() auth.Identity { return c.peer }

// PeerKey is the public half of the key that the other end proved.
func (c *Conn) PeerKey() clustermap.PublicKey { return c.peerKey }

// Lane is the dialler's DialOptions.Lane.
func (c *Conn) Lane() uint8 { return c.lane }

// CRC reports whether frames travel in plain with checksums.
func (c *Conn) CRC() bool { return c.link.crc }

// LocalAddr is the address of this end.
func (c *Conn) LocalAddr() net.Addr { return c.link.sock.LocalAddr() }

// RemoteAddr is the address of the other end.
func (c *Conn) RemoteAddr() net.Addr { return c.link.sock.RemoteAddr() }

// Context ends when the connection does.
func (c *Conn) Context() context.Context { return c.ctx }

// Err is nil while the connection is open, and then says why it ended.
func (c *Conn) Err() error { return context.Cause(c.ctx) }

// DropIfStalled ends the connection when urgent reports true while the peer has
// neither finished a frame nor read anything for a second. So a suspended peer
// cannot sit on memory that others wait for.
func (c *Conn) DropIfStalled(urgent func() bool) { c.link.stall.urgent.Store(&urgent) }

// Close ends the connection and drops what is queued. It does not wait for
// the handler, so the handler may call it.
func (c *Conn) Close() { c.fail(ErrClosed) }

// Done is closed once Handler.Closed has returned and nothing that was given
// to Send is in use by the connection's goroutines.
func (c *Conn) Done() <-chan struct{} { return c.done }

func (c *Conn) fail(err error) {
	c.cancel(c.link.blame(err))
	_ = c.link.sock.Close() // Fails only when repeated.
}

// run serves the connection until it ends.
func (c *Conn) run(h Handler) {
	defer close(c.done)
	written := make(chan struct{})
	go func() {
		defer close(written)
		c.writeLoop()
	}()
	c.yield()

	err := c.readLoop(h)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = ErrPeerClosed
	}
	c.fail(err)
	<-written
	h.Closed(c, c.Err())
}

func (c *Conn) readLoop(h Handler) error {
	delivered := false
	idle := func() {
		if delivered {
			delivered = false
			c.link.in.traffic.Add(minTraffic)
			h.Idle(c)
		}
	}
	// Only the socket knows when TLS and both buffers have run dry.
	c.link.in.beforeRead = idle
	defer idle()

	r := frameReader{
		src:   c.link.frames(),
		crc:   c.link.crc,
		admit: func(typ uint8, size int) error { return h.Admit(c, typ, size) },
		hurry: c.link.in.hurry,
	}
	r.placer, _ = h.(Placer)
	r.gate, _ = h.(Gate)
	for c.ctx.Err() == nil {
		f, err := r.next()
		if err != nil {
			return err
		}
		delivered = true
		if err := h.Frame(c, f); err != nil {
			return err
		}
	}
	return c.Err()
}
