package nbd

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/nbdproto"
	"github.com/shoal-storage/shoal/rbd"
)

// patience only keeps a broken test from hanging.
const patience = 2 * time.Minute

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// noise has no zero byte.
func noise(seed byte, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	for i := range b {
		b[i] |= 1
	}
	return b
}

// memDevice is a Device in memory, whose holes are its zero bytes.
type memDevice struct {
	readOnly bool
	// before runs ahead of every call, and may hold it up or fail it.
	before        func(ctx context.Context, op string, off int64) error
	calls, closes atomic.Int32
	life          context.Context
	lose          context.CancelCauseFunc

	mu   sync.Mutex
	data []byte
}

func newDevice(data []byte) *memDevice {
	d := &memDevice{data: data}
	d.life, d.lose = context.WithCancelCause(context.Background())
	return d
}

func (d *memDevice) ReadOnly() bool        { return d.readOnly }
func (d *memDevice) Done() <-chan struct{} { return d.life.Done() }
func (d *memDevice) Err() error            { return context.Cause(d.life) }
func (d *memDevice) Close() error          { d.closes.Add(1); return nil }

func (d *memDevice) Size() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return int64(len(d.data))
}

func (d *memDevice) bytes() []byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.data)
}

func (d *memDevice) resize(size int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.data = append(d.data, make([]byte, size)...)[:size]
}

func (d *memDevice) do(ctx context.Context, op string, off, n int64, f func([]byte)) error {
	d.calls.Add(1)
	if d.before != nil {
		if err := d.before(ctx, op, off); err != nil {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if off+n > int64(len(d.data)) {
		return rbd.ErrOutOfRange
	}
	f(d.data[off : off+n])
	return nil
}

func (d *memDevice) Read(ctx context.Context, b []byte, off int64, _ ...rbd.Option) error {
	return d.do(ctx, "read", off, int64(len(b)), func(part []byte) { copy(b, part) })
}

func (d *memDevice) Write(ctx context.Context, b []byte, off int64, _ ...rbd.Option) error {
	return d.do(ctx, "write", off, int64(len(b)), func(part []byte) { copy(part, b) })
}

func (d *memDevice) Discard(ctx context.Context, off, n int64, _ ...rbd.Option) error {
	return d.do(ctx, "discard", off, n, func(part []byte) { clear(part) })
}

func (d *memDevice) WriteZeroes(ctx context.Context, off, n int64, _ ...rbd.Option) error {
	return d.do(ctx, "zero", off, n, func(part []byte) { clear(part) })
}

// Extents cuts at every 1000 bytes, as an image does at every object.
func (d *memDevice) Extents(ctx context.Context, off, n int64, _ ...rbd.Option) iter.Seq2[rbd.Extent, error] {
	return func(yield func(rbd.Extent, error) bool) {
		var found []rbd.Extent
		err := d.do(ctx, "extents", off, n, func(part []byte) {
			for i, b := range part {
				if at := off + int64(i); b != 0 && i > 0 && part[i-1] != 0 && at%1000 != 0 {
					found[len(found)-1].Length++
				} else if b != 0 {
					found = append(found, rbd.Extent{Offset: at, Length: 1})
				}
			}
		})
		if err != nil {
			yield(rbd.Extent{}, err)
		}
		for _, e := range found {
			if !yield(e, nil) {
				return
			}
		}
	}
}

// hold makes calls wait until the gate is closed, or they are cancelled.
func (d *memDevice) hold(which func(op string, off int64) bool) (gate chan struct{}) {
	gate = make(chan struct{})
	d.before = func(ctx context.Context, op string, off int64) error {
		if which != nil && !which(op, off) {
			return nil
		}
		select {
		case <-gate:
			return d.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return gate
}

func (d *memDevice) awaitCalls(t *testing.T, n int32) {
	t.Helper()
	eventually(t, "calls on the device", func() bool { return d.calls.Load() >= n })
}

type memSnapshots map[string]*memDevice

func (m memSnapshots) List(context.Context) ([]string, error) {
	return slices.Sorted(maps.Keys(m)), nil
}

func (m memSnapshots) Open(_ context.Context, name string) (Device, error) {
	if d, ok := m[name]; ok {
		return d, nil
	}
	return nil, rbd.ErrNoSnapshot
}

// socketPath is short enough for a socket, which a test's own folder may not be.
func socketPath(t testing.TB) string {
	dir, err := os.MkdirTemp("", "nbd") //nolint:usetesting // See above.
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

type testServer struct {
	*Server
	t    testing.TB
	path string
}

// serve exports a device as "disk" on a Unix socket, until the test ends.
func serve(t testing.TB, d Device, opts ...Option) testServer {
	s := testServer{NewServer("disk", d, opts...), t, socketPath(t)}
	l, err := ListenUnix(t.Context(), s.path)
	must(t, err)
	ended := make(chan error)
	go func() { ended <- s.Serve(l) }()
	t.Cleanup(func() {
		_ = s.Shutdown(t.Context()) // Which has ended, so there is no drain.
		if err := <-ended; !errors.Is(err, ErrServerClosed) {
			t.Errorf("Serve: %v", err)
		}
		checkIdle(t, s.Server)
	})
	return s
}

// checkIdle finds what a server that has shut down still holds.
func checkIdle(t testing.TB, s *Server) {
	if !s.memory.TryAcquire(serverMemory) || len(s.conns) > 0 || len(s.changes.pending) > 0 {
		t.Errorf("memory, %d connections or %d changes were not given back", len(s.conns), len(s.changes.pending))
	}
}

func (s testServer) connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.conns)
}

// client is an NBD client that sends whatever it is told to.
type client struct {
	net.Conn
	t          testing.TB
	structured bool
	size       uint64
	flags      uint16
	asked      map[uint64]nbdproto.Request
	cookie     uint64
}

func (s testServer) dialOnly() *client {
	s.t.Helper()
	socket, err := net.Dial("unix", s.path)
	must(s.t, err)
	must(s.t, socket.SetDeadline(time.Now().Add(patience)))
	s.t.Cleanup(func() { socket.Close() })
	return &client{Conn: socket, t: s.t, asked: make(map[uint64]nbdproto.Request)}
}

func (s testServer) greet(flags uint32) *client {
	s.t.Helper()
	c := s.dialOnly()
	if got := c.take(18); string(got) != "NBDMAGICIHAVEOPT\x00\x03" {
		s.t.Fatalf("the greeting is %q", got)
	}
	c.put(be.AppendUint32(nil, flags))
	return c
}

// dial gives a client that is ready for options.
func (s testServer) dial() *client { return s.greet(nbdproto.FixedNewstyle | nbdproto.NoZeroes) }

// open gives a client of the default export. A structured one has block status too.
func (s testServer) open(structured bool) *client {
	s.t.Helper()
	c := s.dial()
	if structured {
		c.option(nbdproto.OptStructured, nil, nbdproto.RepAck)
		c.option(nbdproto.OptSetContext, contextQuery("", nbdproto.Allocation), nbdproto.RepAck)
		c.structured = true
	}
	return c.choose("")
}

func (c *client) put(b []byte) {
	c.t.Helper()
	_, err := c.Write(b)
	must(c.t, err)
}

func (c *client) take(n int) []byte {
	c.t.Helper()
	b := make([]byte, n)
	_, err := io.ReadFull(c, b)
	must(c.t, err)
	return b
}

// hungUp checks that the server closes the connection and sends nothing more.
func (c *client) hungUp() {
	c.t.Helper()
	if rest, err := io.ReadAll(c); len(rest) > 0 || err != nil && !isReset(err) {
		c.t.Fatalf("got %.100q and %v; want the end of the connection", rest, err)
	}
}

func infoQuery(name string, kinds ...uint16) []byte {
	b := be.AppendUint16(appendText(nil, name), uint16(len(kinds)))
	for _, kind := range kinds {
		b = be.AppendUint16(b, kind)
	}
	return b
}

func contextQuery(name string, queries ...string) []byte {
	b := be.AppendUint32(appendText(nil, name), uint32(len(queries)))
	for _, query := range queries {
		b = appendText(b, query)
	}
	return b
}

// option checks the last reply to an option, and returns the data of those before it.
func (c *client) option(opt nbdproto.Option, data []byte, want nbdproto.Rep) (before []string) {
	c.t.Helper()
	c.put(nbdproto.AppendOption(nil, opt, data))
	for {
		head := c.take(20)
		rep, data := nbdproto.Rep(be.Uint32(head[12:])), c.take(int(be.Uint32(head[16:])))
		switch {
		case be.Uint64(head) != nbdproto.MagicOptionReply || be.Uint32(head[8:]) != uint32(opt):
			c.t.Fatalf("option %d got the header %x", opt, head)
		case rep == want:
			return before
		case rep == nbdproto.RepAck || rep > nbdproto.RepError:
			c.t.Fatalf("option %d got %#x %q; want %#x", opt, rep, data, want)
		}
		before = append(before, string(data))
	}
}

func (c *client) choose(name string) *client {
	c.t.Helper()
	info := []byte(c.option(nbdproto.OptGo, infoQuery(name), nbdproto.RepAck)[0])
	c.size, c.flags = be.Uint64(info[2:]), be.Uint16(info[10:])
	return c
}

func appendRequest(b []byte, r nbdproto.Request, data []byte) []byte {
	b = be.AppendUint32(b, nbdproto.MagicRequest)
	b = be.AppendUint16(be.AppendUint16(b, r.Flags), uint16(r.Command))
	b = be.AppendUint64(be.AppendUint64(b, r.Cookie), r.Offset)
	return append(be.AppendUint32(b, r.Length), data...)
}

func ask(command nbdproto.Command, flags uint16, off uint64, n uint32) nbdproto.Request {
	return nbdproto.Request{Command: command, Flags: flags, Offset: off, Length: n}
}

func (c *client) send(r nbdproto.Request, data []byte) (cookie uint64) {
	c.t.Helper()
	c.cookie++
	r.Cookie = c.cookie
	c.asked[r.Cookie] = r
	c.put(appendRequest(nil, r, data))
	return r.Cookie
}

func (c *client) sendWrite(data []byte, off uint64) (cookie uint64) {
	c.t.Helper()
	return c.send(ask(nbdproto.Write, 0, off, uint32(len(data))), data)
}

type answer struct {
	cookie uint64
	errno  nbdproto.Errno
	data   []byte // Read data, block status runs, or an error's text.
}

// receive reads a reply, and checks that its form suits the request.
func (c *client) receive() (a answer) {
	c.t.Helper()
	head := c.take(16)
	a.cookie = be.Uint64(head[8:])
	r, ok := c.asked[a.cookie]
	delete(c.asked, a.cookie)
	if ok && be.Uint32(head) == nbdproto.MagicSimple && (!c.structured || r.Command != nbdproto.Read) {
		if a.errno = nbdproto.Errno(be.Uint32(head[4:])); a.errno == 0 && r.Command == nbdproto.Read {
			a.data = c.take(int(r.Length))
		}
		return a
	}
	if !ok || !c.structured || be.Uint32(head) != nbdproto.MagicStructured || be.Uint16(head[4:]) != nbdproto.ChunkDone {
		c.t.Fatalf("%+v got the header %x", r, head)
	}
	switch kind, body := be.Uint16(head[6:]), c.take(int(be.Uint32(c.take(4)))); {
	case kind == nbdproto.ChunkError && be.Uint32(body) != 0 && int(be.Uint16(body[4:])) == len(body)-6:
		a.errno, a.data = nbdproto.Errno(be.Uint32(body)), body[6:]
	case kind == nbdproto.ChunkData && r.Command == nbdproto.Read && be.Uint64(body) == r.Offset:
		a.data = body[8:]
	case kind == nbdproto.ChunkStatus && r.Command == nbdproto.BlockStatus && be.Uint32(body) == allocationID:
		a.data = body[4:]
	default:
		c.t.Fatalf("%+v got a chunk of type %d: %.40x", r, kind, body)
	}
	return a
}

// do sends a request, and checks that the next reply is its own, with the given error.
func (c *client) do(r nbdproto.Request, data []byte, want nbdproto.Errno) []byte {
	c.t.Helper()
	return c.expect(c.send(r, data), want)
}

func (c *client) expect(cookie uint64, want nbdproto.Errno) []byte {
	c.t.Helper()
	r := c.asked[cookie]
	a := c.receive()
	if a.cookie != cookie || a.errno != want {
		c.t.Fatalf("got error %d %.100q for request %d; want %d for %+v", a.errno, a.data, a.cookie, want, r)
	}
	return a.data
}

func (c *client) write(data []byte, off uint64) {
	c.t.Helper()
	c.expect(c.sendWrite(data, off), 0)
}

func (c *client) verify(want []byte, off uint64) {
	c.t.Helper()
	if got := c.do(ask(nbdproto.Read, 0, off, uint32(len(want))), nil, 0); !bytes.Equal(got, want) {
		c.t.Fatalf("the %d bytes at %d are wrong", len(want), off)
	}
}

func bothForms(t *testing.T, test func(t *testing.T, structured bool)) {
	t.Run("simple", func(t *testing.T) { test(t, false) })
	t.Run("structured", func(t *testing.T) { test(t, true) })
}
