package nbd

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/nbdproto"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

func atZero(_ string, off int64) bool { return off == 0 }

func TestRepliesComeOutOfOrder(t *testing.T) {
	bothForms(t, func(t *testing.T, structured bool) {
		d := newDevice(make([]byte, 1024))
		gate := d.hold(atZero)
		c := serve(t, d).open(structured)
		slow := c.sendWrite(noise(1, 512), 0)
		c.write(noise(2, 512), 512)
		c.verify(noise(2, 512), 512)
		close(gate)
		c.expect(slow, 0)
	})
}

func TestGoodbyeFinishesRequests(t *testing.T) {
	d := newDevice(make([]byte, 512))
	gate := d.hold(nil)
	c := serve(t, d).open(false)
	write := c.sendWrite(noise(1, 512), 0)
	c.send(ask(nbdproto.Disconnect, 0, 0, 0), nil)
	must(t, c.Conn.(*net.UnixConn).CloseWrite())
	d.awaitCalls(t, 1)
	close(gate)
	c.expect(write, 0)
	c.hungUp()
}

func TestShutdownAnswersWhatIsRunning(t *testing.T) {
	d := newDevice(make([]byte, 512))
	gate := d.hold(nil)
	s := serve(t, d)
	c, idle, greeted := s.open(false), s.open(false), s.dial()
	write := c.sendWrite(noise(1, 512), 0)
	d.awaitCalls(t, 1)
	ended := make(chan error)
	go func() { ended <- s.Shutdown(t.Context()) }()
	idle.hungUp()
	greeted.hungUp()
	close(gate)
	c.expect(write, 0)
	c.hungUp()
	must(t, <-ended)
	if _, err := os.Lstat(s.path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the socket is still there: %v", err)
	}
}

func TestShutdownFailsNoRequest(t *testing.T) {
	d := newDevice(make([]byte, maxPayload))
	d.hold(atZero)
	s := serve(t, d)
	c, deaf := s.open(true), s.open(true)
	c.sendWrite(noise(1, 512), 0)
	c.send(ask(nbdproto.Read, 0, 0, 512), nil)
	deaf.send(ask(nbdproto.Read, 0, 1, 8<<20), nil)
	d.awaitCalls(t, 3)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := s.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Shutdown: %v", err)
	}
	c.hungUp()
}

func TestLostImageFailsNoRequest(t *testing.T) {
	d := newDevice(make([]byte, 512))
	gate := d.hold(nil)
	s := serve(t, d)
	c := s.open(true)
	c.sendWrite(noise(1, 512), 0)
	d.awaitCalls(t, 1)
	d.lose(rbd.ErrNoImage)
	close(gate)
	c.hungUp()
	c = s.dial()
	c.put(nbdproto.AppendOption(nil, nbdproto.OptGo, infoQuery("")))
	c.hungUp()

	// An image may refuse a write before it reports that it is done.
	for _, why := range []error{rbd.ErrNotOwner, librados.ErrFenced} {
		d := newDevice(make([]byte, 512))
		d.before = func(context.Context, string, int64) error { return why }
		c := serve(t, d).open(false)
		c.sendWrite(noise(1, 512), 0)
		c.hungUp()
	}
}

func TestResentWriteWaitsForTheFirstCopy(t *testing.T) {
	d := newDevice(make([]byte, 1024))
	var held atomic.Bool
	gate := d.hold(func(string, int64) bool { return !held.Swap(true) })
	s := serve(t, d)
	abandoned, c := s.open(false), s.open(false)
	abandoned.sendWrite(noise(1, 512), 0)
	d.awaitCalls(t, 1)
	abandoned.Close()

	newer := c.sendWrite(noise(2, 256), 256)
	c.write(noise(3, 512), 512)
	c.verify(make([]byte, 512), 0)
	close(gate)
	c.expect(newer, 0)
	c.verify(append(noise(1, 256), noise(2, 256)...), 0)
}

func TestUnreadWriteOfAnAbandonedConnectionIsDropped(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells a hang-up from the end of sending")
	}
	s := serve(t, newDevice(make([]byte, 512)))
	abandoned, c := s.open(false), s.open(false)
	must(t, s.memory.Acquire(t.Context(), serverMemory))
	abandoned.sendWrite(noise(1, 512), 0)
	abandoned.Close()
	s.memory.Release(serverMemory)
	eventually(t, "the connection to end", func() bool { return s.connections() == 1 })
	c.verify(make([]byte, 512), 0)
}

func TestOneConnectionHasBoundedRequests(t *testing.T) {
	const full = connMemory / minCharge
	d := newDevice(make([]byte, 1024))
	gate := d.hold(atZero)
	s := serve(t, d)
	greedy, c := s.open(false), s.open(false)
	var requests []byte
	for i := range uint64(full + 100) {
		r := nbdproto.Request{Command: nbdproto.Read, Cookie: i, Length: 1}
		greedy.asked[i], requests = r, appendRequest(requests, r, nil)
	}
	greedy.put(requests)
	d.awaitCalls(t, full)
	c.write(noise(2, 512), 512)
	if n := d.calls.Load() - 1; n != full {
		t.Errorf("%d requests of one connection ran at once", n)
	}
	close(gate)
	for len(greedy.asked) > 0 {
		greedy.receive()
	}
}

func TestStalledClientsCannotStarveOthers(t *testing.T) {
	d := newDevice(make([]byte, 8<<20))
	s := serve(t, d, func(s *settings) { s.limits.stall = 50 * time.Millisecond })
	must(t, s.memory.Acquire(t.Context(), serverMemory-16<<20))
	defer s.memory.Release(serverMemory - 16<<20)

	deaf, mute, idle := s.open(false), s.open(false), s.open(false)
	deaf.send(ask(nbdproto.Read, 0, 0, 8<<20), nil)
	mute.send(ask(nbdproto.Write, 0, 0, 8<<20), noise(1, 100))
	eventually(t, "both to stall", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		stalled := 0
		for c := range s.conns {
			if c.stalled() > s.limits.stall {
				stalled++
			}
		}
		return stalled == 2
	})
	idle.verify(make([]byte, 512), 0)
	mute.hungUp()
	if n, _ := io.Copy(io.Discard, deaf); n >= 8<<20 {
		t.Error("the client that did not read was not dropped")
	}
}
