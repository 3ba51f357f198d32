package nbd

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/nbdproto"
	"github.com/shoal-storage/shoal/internal/nowait"
)

var (
	errRequestMagic = errors.New("a request lacks the magic number, so the stream is out of step")
	errPeerGone     = errors.New("the client has hung up")
)

// unixBuffer lets a large reply go in one write. Unlike TCP's, a Unix socket's buffer does not grow.
const unixBuffer = 1 << 20

// conn is one client's connection. One goroutine reads its requests; workers
// run them, and write the replies.
type conn struct {
	server      *Server
	socket      net.Conn
	peerGone    func() bool
	accepted    time.Time
	established bool // Guarded by server.mu.

	reading     context.Context // Ends, with the reason, when no more requests are to be read.
	stopReading context.CancelCauseFunc

	// The handshake settles these.
	stream     net.Conn // The socket, or TLS on it.
	secure     *secureWriter
	device     Device
	snapshot   bool // The device was opened for this connection.
	structured bool
	allocation bool // Block status may be asked for.

	memory  *semaphore.Weighted
	running atomic.Int32 // Requests that have been read, and have no reply yet.
	replies replyQueue
	// Since when the client has been waited for, as time after accepted; else 0.
	receiving, sending atomic.Int64
}

func newConn(s *Server, socket net.Conn) *conn {
	c := &conn{
		server: s, socket: socket, stream: socket, peerGone: hangUpProbe(socket),
		accepted: time.Now(), memory: semaphore.NewWeighted(connMemory),
	}
	if unix, ok := socket.(*net.UnixConn); ok {
		_ = unix.SetWriteBuffer(unixBuffer) // The system may allow less.
	}
	c.replies.direct = nowait.NewWriter(socket)
	c.reading, c.stopReading = context.WithCancelCause(context.Background())
	return c
}

// hangUp ends the connection with no more replies.
func (c *conn) hangUp(why error) {
	c.stopReading(why)
	_ = c.socket.Close()
}

func (c *conn) clock() int64 { return max(1, int64(time.Since(c.accepted))) }

// stalled is how long the client has been in the middle of sending or reading.
func (c *conn) stalled() (longest time.Duration) {
	for _, since := range [...]int64{c.receiving.Load(), c.sending.Load()} {
		if since != 0 {
			longest = max(longest, time.Duration(c.clock()-since))
		}
	}
	return longest
}

func (c *conn) serve() error {
	s := c.server
	defer s.active.Done()
	defer context.AfterFunc(s.stopping, func() { c.stopReading(ErrServerClosed) })()
	defer context.AfterFunc(s.io, func() { c.hangUp(ErrServerClosed) })()
	context.AfterFunc(c.reading, func() { _ = c.socket.SetReadDeadline(time.Unix(1, 0)) })

	err := c.handshake()
	if err == nil {
		s.mu.Lock()
		c.established = true
		s.mu.Unlock()
		err = c.readRequests()
	}
	if err != nil && c.reading.Err() != nil {
		err = context.Cause(c.reading)
	}
	c.stopReading(err)
	// A request holds memory until its reply is written, so this waits for them all.
	_ = c.memory.Acquire(context.Background(), connMemory)
	_ = c.stream.Close()
	if c.snapshot {
		_ = c.device.Close() // Nothing was written to it.
	}
	s.mu.Lock()
	delete(s.conns, c)
	s.mu.Unlock()

	if err != nil && !ordinaryEnd(err) {
		s.warn("dropped a connection", "client", c.socket.RemoteAddr(), "error", err)
	}
	return err
}

func ordinaryEnd(err error) bool {
	return err == io.EOF || err == errAborted || err == errPeerGone || err == ErrServerClosed || isReset(err)
}

var requests = sync.Pool{New: func() any { return new(request) }}

// readRequests returns nil when the client says goodbye.
func (c *conn) readRequests() error {
	in := bufio.NewReaderSize(nowait.NewReader(c.stream), 64<<10)
	var raw [nbdproto.RequestSize]byte
	for c.reading.Err() == nil {
		if _, err := io.ReadFull(in, raw[:]); err != nil {
			return err
		}
		header, ok := nbdproto.ParseRequest(&raw)
		if !ok {
			return errRequestMagic
		}
		if header.Command == nbdproto.Disconnect {
			return nil
		}
		r := requests.Get().(*request)
		*r = request{Request: header, conn: c}
		r.refusal = r.check()
		if err := c.reserve(r.charge()); err != nil {
			return err
		}
		if err := c.accept(r, in); err != nil {
			r.release()
			return err
		}
		c.running.Add(1)
		c.server.dispatch(r)
	}
	return context.Cause(c.reading)
}

func (c *conn) reserve(n int64) error {
	if !c.memory.TryAcquire(n) {
		if err := c.memory.Acquire(c.reading, n); err != nil {
			return err
		}
	}
	err := c.server.reserve(c.reading, n)
	if err != nil {
		c.memory.Release(n)
	}
	return err
}

// accept reads a write's data, and gives a change its place in the order.
func (c *conn) accept(r *request, in *bufio.Reader) (err error) {
	if r.Command == nbdproto.Write {
		if int64(in.Buffered()) < int64(r.Length) {
			c.receiving.Store(c.clock())
			defer c.receiving.Store(0)
		}
		if r.refusal != nil {
			_, err = io.CopyN(io.Discard, in, int64(r.Length))
			return err
		}
		r.data = buf.Get(int(r.Length))
		if _, err := io.ReadFull(in, r.data.B); err != nil {
			return err
		}
	}
	if r.refusal == nil && r.changes() {
		c.server.changes.add(r)
		// A client that has hung up may have sent this change again elsewhere, and
		// newer ones after it. If it hangs up later, those find this one in the order.
		if c.peerGone() {
			c.server.changes.remove(r)
			return errPeerGone
		}
	}
	return nil
}
