package wire

import (
	"context"
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shoal-storage/shoal/internal/buf"
)

// deafen drops every packet that arrives for a socket, as a cut would: none has so high a TTL.
// A socket filter would do the same, but newer kernels allow those on TCP only to root.
func deafen(t *testing.T, sock net.Conn) {
	var err error
	wantError(t, must(sock.(syscall.Conn).SyscallConn()).Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_MINTTL, 255)
	}), nil)
	wantError(t, err, nil)
}

// heldPair returns both ends of a connection whose server reads nothing until release is closed.
func heldPair(t *testing.T, release <-chan struct{}) (client, server *Conn, frames <-chan Frame) {
	h, frames := collect()
	h.admit = func(c *Conn, _ uint8, _ int) error {
		select {
		case <-release:
		case <-c.Context().Done():
		}
		return nil
	}
	accepted := make(chan *Conn, 1)
	r := newRig(t, true, patientLimits, func(c *Conn) (Handler, error) { accepted <- c; return h, nil })
	return r.connect(&hooks{}), receive(t, accepted), frames
}

// overfill sends more than the sockets hold.
func overfill(c *Conn) (f Frame, count int) {
	f, count = Frame{Type: FirstType, Data: buf.Buf{B: random(1, 1<<20)}}, 48
	for range count {
		c.Send(f)
	}
	c.Flush()
	return f, count
}

func TestCutEndsAConnection(t *testing.T) {
	t.Parallel()
	idle, _, _ := heldPair(t, nil)
	sending, _, _ := heldPair(t, nil)
	heldUp, _, _ := heldPair(t, nil)
	overfill(heldUp)
	time.Sleep(lookEvery) // The window closes.
	all := []*Conn{idle, sending, heldUp}
	for _, c := range all {
		deafen(t, c.link.sock)
	}
	sending.Send(Frame{Type: FirstType})
	sending.Flush()
	began := time.Now()
	for _, c := range all {
		receive(t, c.Done())
		wantError(t, c.Err(), errCut)
		t.Logf("ended within %v", time.Since(began))
	}
}

func TestBackPressureIsNoCut(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	idle, _, _ := heldPair(t, nil)
	client, server, frames := heldPair(t, release)
	f, count := overfill(client)
	time.Sleep(3 * cutAfter) // The kernel's probes of the window come to be over cutAfter apart.
	for _, c := range []*Conn{idle, client, server} {
		wantError(t, c.Err(), nil)
	}
	if client.Queued() == 0 {
		t.Fatal("the sender was never held up")
	}
	close(release)
	for range count {
		wantFrame(t, receive(t, frames), f)
	}
}

func TestDialDoesNotWaitForALostAttempt(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	addr, abandoned := listen(t).Addr().String(), make(chan struct{})
	var attempts atomic.Int32
	sock, err := connect(ctx, func(ctx context.Context) (net.Conn, error) {
		if attempts.Add(1) == 1 {
			<-ctx.Done()
			close(abandoned)
		}
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	})
	wantError(t, err, nil)
	defer sock.Close()
	receive(t, abandoned)
}
