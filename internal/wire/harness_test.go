package wire

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/rados"
)

const patience = 2 * time.Minute

var (
	patientLimits = limits{
		handshakes: standardLimits.handshakes, conns: standardLimits.conns,
		handshake: patience, crowded: patience, stall: patience, idle: patience,
	}
	osd1  = auth.OSDIdentity(1)
	alice = auth.Identity{Role: auth.Client, Name: "alice"}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func receive[T any](t testing.TB, ch <-chan T) T {
	t.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(patience):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

func wantError(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func inBothModes(t *testing.T, test func(t *testing.T, crc bool)) {
	t.Run("secure", func(t *testing.T) { test(t, false) })
	t.Run("crc", func(t *testing.T) { test(t, true) })
}

func random(seed byte, n int) []byte {
	b := make([]byte, n)
	must(rand.NewChaCha8([32]byte{seed}).Read(b))
	return b
}

// hooks is a Handler made of optional functions.
type hooks struct {
	admit  func(c *Conn, typ uint8, size int) error
	frame  func(c *Conn, f Frame) error
	idle   func(c *Conn)
	closed chan error
}

func (h *hooks) Admit(c *Conn, typ uint8, size int) error {
	if h.admit == nil {
		return nil
	}
	return h.admit(c, typ, size)
}

func (h *hooks) Frame(c *Conn, f Frame) error {
	defer f.Data.Release()
	if h.frame == nil {
		return nil
	}
	return h.frame(c, f)
}

func (h *hooks) Idle(c *Conn) {
	if h.idle != nil {
		h.idle(c)
	}
}

func (h *hooks) Closed(_ *Conn, err error) {
	if h.closed != nil {
		h.closed <- err
	}
}

func (h *hooks) accept(*Conn) (Handler, error) { return h, nil }

func echo() *hooks {
	return &hooks{
		frame:  func(c *Conn, f Frame) error { c.Send(f); return nil },
		idle:   (*Conn).Flush,
		closed: make(chan error, 100),
	}
}

// collect returns a handler that passes on copies of its frames.
func collect() (*hooks, <-chan Frame) {
	frames := make(chan Frame, 10000)
	return &hooks{closed: make(chan error, 100), frame: func(_ *Conn, f Frame) error {
		if len(f.Data.B) > 0 && !buf.IsAligned(f.Data.B) {
			return errors.New("data is not aligned")
		}
		frames <- Frame{Type: f.Type, Head: bytes.Clone(f.Head), Data: buf.Buf{B: bytes.Clone(f.Data.B)}}
		return nil
	}}, frames
}

func wantFrame(t testing.TB, got, want Frame) {
	t.Helper()
	if got.Type != want.Type || !bytes.Equal(got.Head, want.Head) || !bytes.Equal(got.Data.B, want.Data.B) {
		t.Fatalf("frame of type %d with %d+%d bytes differs from the one sent, of type %d with %d+%d",
			got.Type, len(got.Head), len(got.Data.B), want.Type, len(want.Head), len(want.Data.B))
	}
}

// rig is a server that runs as osd.1, and the options that reach it.
type rig struct {
	*Server
	t       testing.TB
	ca      *auth.CA
	options DialOptions
}

func newRig(t testing.TB, crc bool, lim limits, accept func(*Conn) (Handler, error)) *rig {
	ca := must(auth.NewCA(rados.NewUUID()))
	o := ServeOptions{Keys: must(ca.Issue(osd1)), AllowCRC: func() bool { return crc }}
	s := serve(listen(t), o, accept, lim)
	t.Cleanup(s.Close)
	return &rig{Server: s, t: t, ca: ca, options: DialOptions{Keys: must(ca.Issue(alice)), Want: osd1, AllowCRC: true}}
}

func listen(t testing.TB) net.Listener {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { l.Close() })
	return l
}

// shake returns a connection that has done the handshake, and does not run.
func (r *rig) shake() *Conn {
	r.t.Helper()
	c, err := dial(r.t.Context(), r.Addr(), r.options, patientLimits)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(c.Close)
	return c
}

func (r *rig) connect(h Handler) *Conn {
	r.t.Helper()
	c := r.shake()
	go c.run(h)
	return c
}

// checkEcho shows that an echoing server still serves.
func (r *rig) checkEcho() {
	r.t.Helper()
	h, frames := collect()
	c := r.connect(h)
	f := Frame{Type: FirstType, Head: []byte("still there?")}
	c.Send(f)
	c.Flush()
	wantFrame(r.t, receive(r.t, frames), f)
}

// writeRaw sends bytes as they are on a connection that does not run.
func writeRaw(c *Conn, b []byte) {
	if !c.link.crc {
		must(c.link.tls.Write(b))
		b = c.link.under.take(nil)
	}
	must(c.link.sock.Write(b))
}

func encode(crc bool, frames ...Frame) []byte {
	var b batch
	for _, f := range frames {
		b.add(f, checksum(f.Head, f.Data), crc)
	}
	return bytes.Join(b.cut(nil, b.size), nil)
}
