package wire

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/nowait"
)

const (
	socketBuffer = 128 << 10 // For reads from the socket.
	secureBuffer = 16 << 10  // For reads from TLS, which yields a record at a time.
	recordHeader = 5         // Of a TLS record: type, version and a 16-bit length.
)

// limits bounds what a slow or silent peer can hold.
type limits struct {
	handshakes int           // That a server runs at once.
	handshake  time.Duration // For connecting and the whole handshake.
	crowded    time.Duration // For the handshake, while another waits for its place.
	stall      time.Duration // For any progress in a write, or in reading an admitted frame.
	idle       time.Duration // Between a server's looks for unused connections.
	conns      [kinds]quota  // That a server keeps.
}

var standardLimits = limits{
	handshakes: 512, handshake: 10 * time.Second, crowded: time.Second, stall: 30 * time.Second, idle: 5 * time.Minute,
	conns: [kinds]quota{daemons: {256, math.MaxInt}, admins: {2048, 4096}, clients: {2048, 8192}, guests: {4, 64}},
}

// stallLimit says how long a connection waits for a peer that makes no progress.
// It counts waits and not time, so a pause of this process is only one.
type stallLimit struct {
	limit  time.Duration
	urgent atomic.Pointer[func() bool]
}

const (
	oneWait     = 500 * time.Millisecond
	urgentWaits = 2
)

func (p *stallLimit) next() time.Time { return time.Now().Add(min(oneWait, p.limit)) }

func (p *stallLimit) spent(waits int) (waited time.Duration, over bool) {
	waited = time.Duration(waits) * min(oneWait, p.limit)
	urgent := p.urgent.Load()
	return waited, waited >= p.limit || waits >= urgentWaits && urgent != nil && (*urgent)()
}

// link is the byte stream under a Conn: a socket, and TLS unless crc is set.
type link struct {
	sock  net.Conn
	stall *stallLimit
	in    socketReader
	under underTLS
	tls   *tls.Conn
	crc   bool
	cut   atomic.Bool // watch has closed the socket.
}

// newLink returns a link that is ready for the handshake.
func newLink(sock net.Conn, stall time.Duration) *link {
	p := &stallLimit{limit: stall}
	l := &link{
		sock:  sock,
		stall: p,
		in:    socketReader{sock: sock, src: nowait.NewReader(sock), stall: p},
		under: underTLS{Conn: sock},
	}
	if tcp, ok := sock.(*net.TCPConn); ok {
		_ = tcp.SetKeepAliveConfig(keepAlive) // Some systems lack some of the settings.
		l.watch(tcp, 0)
	}
	return l
}

// endHandshake switches to buffered reads and writes. Buffers come only now,
// so that a peer without a key costs little.
func (l *link) endHandshake() {
	l.under.src = bufio.NewReaderSize(&l.in, socketBuffer)
	l.under.mu.Lock()
	l.under.holding = true
	l.under.mu.Unlock()
}

// frames is the stream from which frames are read.
func (l *link) frames() *bufio.Reader {
	if l.crc {
		return l.under.src
	}
	return bufio.NewReaderSize(l.tls, secureBuffer)
}

// socketReader is the bottom of the reading side.
type socketReader struct {
	sock       net.Conn
	src        io.Reader
	stall      *stallLimit
	beforeRead func()
	hurried    bool
	armed      bool // The socket has a read deadline.
	// traffic counts bytes since the last look for idleness. A whole frame counts for minTraffic.
	traffic atomic.Int64
}

func (r *socketReader) hurry(on bool) { r.hurried = on }

func (r *socketReader) Read(p []byte) (int, error) {
	r.beforeRead()
	for waits := 1; ; waits++ {
		if r.hurried || r.armed {
			var deadline time.Time
			if r.armed = r.hurried; r.armed {
				deadline = r.stall.next()
			}
			_ = r.sock.SetReadDeadline(deadline) // On a closed socket, Read says so.
		}
		n, err := r.src.Read(p)
		r.traffic.Add(int64(n))
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if waited, over := r.stall.spent(waits); over {
			return n, fmt.Errorf("%w: the peer sent part of a frame and then nothing for %v", ErrStalled, waited)
		}
	}
}

// underTLS is the connection as TLS sees it. After the handshake it merges
// system calls, where TLS would make one for each record.
type underTLS struct {
	net.Conn

	src    *bufio.Reader // Nil during the handshake.
	header []byte        // During the handshake: what has been read of this record's header,
	body   int           // and how much of its body has not.

	mu      sync.Mutex // TLS also writes while it reads: alerts and key updates.
	holding bool
	held    []byte
}

func (u *underTLS) Read(p []byte) (int, error) {
	if u.src != nil {
		return u.src.Read(p)
	}
	// TLS reads ahead if it can. Stopping at the end of each record leaves
	// the plain frames that may follow the handshake in the socket.
	if u.body > 0 {
		n, err := u.Conn.Read(p[:min(len(p), u.body)])
		u.body -= n
		return n, err
	}
	n, err := u.Conn.Read(p[:min(len(p), recordHeader-len(u.header))])
	if u.header = append(u.header, p[:n]...); len(u.header) == recordHeader {
		u.body, u.header = int(binary.BigEndian.Uint16(u.header[3:])), u.header[:0]
	}
	return n, err
}

func (u *underTLS) Write(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case !u.holding:
		return u.Conn.Write(p)
	case len(u.held) > 2*secureChunk:
		return 0, errors.New("the peer asks for too many TLS key updates")
	}
	u.held = append(u.held, p...)
	return len(p), nil
}

// take returns the records written so far, and keeps spare for the next ones.
func (u *underTLS) take(spare []byte) []byte {
	u.mu.Lock()
	defer u.mu.Unlock()
	records := u.held
	u.held = spare[:0]
	return records
}
