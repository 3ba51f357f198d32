package nowait

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pair(t *testing.T) (a, b net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	a, err = net.Dial("tcp", l.Addr().String())
	must(t, err)
	b, err = l.Accept()
	must(t, err)
	t.Cleanup(func() { a.Close(); b.Close() })
	return a, b
}

func TestTryStopsAtAFullSocketAndLosesNothing(t *testing.T) {
	a, b := pair(t)
	want := make([]byte, 64<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	// More parts than one call takes, an empty one, and one larger than a call.
	parts := append(slices.Collect(slices.Chunk(want[:30_000], 10)), nil, want[30_000:])
	rest := net.Buffers(NewWriter(a).Try(parts))
	if len(rest) == 0 || supported && len(rest) != 1 {
		t.Fatalf("%d parts are left", len(rest))
	}
	go func() {
		_, _ = rest.WriteTo(a) // A failure shows in what is read.
		a.Close()
	}()
	if got, err := io.ReadAll(NewReader(b)); err != nil || !bytes.Equal(got, want) {
		t.Errorf("read %d bytes, %v", len(got), err)
	}
}

func TestReadFailsAsTheSocketWould(t *testing.T) {
	for want, cause := range map[error]func(near, far net.Conn) error{
		io.EOF:                 func(_, far net.Conn) error { return far.Close() },
		net.ErrClosed:          func(near, _ net.Conn) error { return near.Close() },
		os.ErrDeadlineExceeded: func(near, _ net.Conn) error { return near.SetReadDeadline(time.Now()) },
		syscall.ECONNRESET: func(_, far net.Conn) error {
			return errors.Join(far.(*net.TCPConn).SetLinger(0), far.Close())
		},
	} {
		near, far := pair(t)
		failed := make(chan error)
		go func() {
			_, err := NewReader(near).Read(make([]byte, 1))
			failed <- err
		}()
		must(t, cause(near, far))
		if err := <-failed; !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
