package wire

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/nowait"
)

func TestFramesOfEverySizeComeBack(t *testing.T) {
	sizes := []int{0, 1, 4096, maxCopied, maxCopied + 1, socketBuffer / 2, socketBuffer + 1, secureChunk, plainChunk + 3}
	source := random(1, 2*plainChunk)
	inBothModes(t, func(t *testing.T, crc bool) {
		h, frames := collect()
		c := newRig(t, crc, patientLimits, echo().accept).connect(h)
		var sent []Frame
		for i, head := range sizes {
			for j, data := range sizes {
				f := Frame{Type: uint8(len(sent)), Head: source[i:][:head], Data: buf.Buf{B: source[100+j:][:data]}}
				sent = append(sent, f)
				if c.Send(f); j%2 == 0 {
					c.Flush()
				}
			}
		}
		for _, f := range sent {
			wantFrame(t, receive(t, frames), f)
		}
		if err := c.WaitQueued(t.Context(), 0); err != nil || c.Queued() != 0 {
			t.Fatalf("%d bytes are still queued: %v", c.Queued(), err)
		}
	})
}

func TestLargestFrame(t *testing.T) {
	if testing.Short() {
		t.Skip("moves 176 MiB")
	}
	source := random(2, MaxData)
	want := Frame{Head: source[:MaxHead], Data: buf.Buf{B: source}}
	same := make(chan bool, 1)
	server := &hooks{frame: func(_ *Conn, f Frame) error {
		same <- bytes.Equal(f.Head, want.Head) && bytes.Equal(f.Data.B, want.Data.B)
		return nil
	}}
	c := newRig(t, false, patientLimits, server.accept).connect(&hooks{})
	c.Send(want)
	c.Flush()
	if !receive(t, same) {
		t.Fatal("the frame changed on its way")
	}
	c.Send(Frame{Head: source[:MaxHead+1]})
	wantError(t, c.Err(), ErrBadFrame)
}

func TestConcurrentSendersKeepTheirOrder(t *testing.T) {
	const senders, each = 8, 600
	source := random(3, 40<<10)
	frame := func(sender, i int) Frame {
		size := (i * 977) % (1 + len(source)>>(i%8))
		return Frame{Type: uint8(sender), Head: binary.AppendUvarint(nil, uint64(i)), Data: buf.Buf{B: source[:size]}}
	}
	inBothModes(t, func(t *testing.T, crc bool) {
		h, frames := collect()
		c := newRig(t, crc, patientLimits, echo().accept).connect(h)
		var wg sync.WaitGroup
		for sender := range senders {
			wg.Go(func() {
				for i := range each {
					f := frame(sender, i)
					f.Data = buf.Copy(f.Data.B)
					c.Send(f)
					f.Data.Release()
					clear(f.Head)
					if sender%2 == 0 {
						c.Flush()
					} else {
						c.FlushSoon()
					}
					if err := c.WaitQueued(t.Context(), 100<<10); err != nil {
						t.Error(err)
					}
				}
			})
		}
		var next [senders]int
		for range senders * each {
			f := receive(t, frames)
			wantFrame(t, f, frame(int(f.Type), next[f.Type]))
			next[f.Type]++
		}
		wg.Wait()
	})
}

// spy records the writes to a socket. It also hides the descriptor, so that
// they take the path of systems that cannot write directly.
type spy struct {
	net.Conn
	mu     sync.Mutex
	writes [][]byte
}

func (s *spy) Write(p []byte) (int, error) {
	s.mu.Lock()
	s.writes = append(s.writes, bytes.Clone(p))
	s.mu.Unlock()
	return s.Conn.Write(p)
}

func TestSmallFramesShareOneWrite(t *testing.T) {
	inBothModes(t, func(t *testing.T, crc bool) {
		h, frames := collect()
		c := newRig(t, crc, patientLimits, h.accept).shake()
		s := &spy{Conn: c.link.sock}
		c.link.sock, c.writer.direct = s, nowait.NewWriter(s)
		go c.run(&hooks{})

		f := Frame{Head: []byte("top secret"), Data: buf.Buf{B: random(4, 4096)}}
		for range 50 {
			c.Send(f)
		}
		c.Flush()
		for range 50 {
			wantFrame(t, receive(t, frames), f)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.writes) != 1 {
			t.Fatalf("50 frames took %d writes", len(s.writes))
		}
		if plain := bytes.Contains(s.writes[0], f.Head); plain != crc {
			t.Fatalf("readable on the wire: %v", plain)
		}
	})
}

func TestIdleComesWhileAFrameIsIncomplete(t *testing.T) {
	inBothModes(t, func(t *testing.T, crc bool) {
		for _, size := range []int{100, 1 << 20} {
			var seen int
			idle := make(chan int, 10)
			server := &hooks{frame: func(*Conn, Frame) error { seen++; return nil }, idle: func(*Conn) { idle <- seen }}
			c := newRig(t, crc, patientLimits, server.accept).shake()
			small := Frame{Head: []byte("small")}
			writeRaw(c, encode(crc, small, small, small, Frame{Data: buf.Buf{B: make([]byte, size)}})[:100])
			if n := receive(t, idle); n != 3 {
				t.Fatalf("Idle came after %d of the 3 frames of one write", n)
			}
		}
	})
}

func TestBadFrameClosesOnlyItsConnection(t *testing.T) {
	good := encode(true, Frame{Head: []byte("head"), Data: buf.Buf{B: []byte("data")}})
	flip := func(at int) []byte {
		b := bytes.Clone(good)
		b[at] ^= 1
		return b
	}
	for name, tc := range map[string]struct {
		crc bool
		raw []byte
	}{
		"huge head":      {false, header{head: MaxHead + 1}.append(nil, false)},
		"huge data":      {true, header{data: MaxData + 1}.append(nil, true)},
		"all ones":       {false, bytes.Repeat([]byte{0xff}, 64)},
		"flipped length": {true, flip(3)},
		"flipped head":   {true, flip(crcHeader)},
		"flipped data":   {true, flip(len(good) - 1)},
	} {
		t.Run(name, func(t *testing.T) {
			server := echo()
			r := newRig(t, tc.crc, patientLimits, server.accept)
			h, frames := collect()
			bystander := r.connect(h)
			writeRaw(r.shake(), tc.raw)
			wantError(t, receive(t, server.closed), ErrBadFrame)

			bystander.Send(Frame{Type: 7})
			bystander.Flush()
			wantFrame(t, receive(t, frames), Frame{Type: 7})
		})
	}
}

func TestHandlerErrorClosesTheConnection(t *testing.T) {
	refusal := errors.New("no")
	for _, server := range []*hooks{
		{admit: func(*Conn, uint8, int) error { return refusal }},
		{frame: func(*Conn, Frame) error { return refusal }},
	} {
		server.closed = make(chan error, 1)
		c := newRig(t, false, patientLimits, server.accept).connect(&hooks{})
		c.Send(Frame{})
		c.Flush()
		wantError(t, receive(t, server.closed), refusal)
		receive(t, c.Done())
		wantError(t, c.Err(), ErrPeerClosed)
	}
}

func TestAdmitPushesBack(t *testing.T) {
	inBothModes(t, func(t *testing.T, crc bool) {
		const frames = 512 // Of 128 KiB: more than the kernel buffers.
		f := Frame{Type: 9, Head: []byte("abc"), Data: buf.Buf{B: random(5, 128<<10)}}
		sizes, open, last := make(chan int, frames), make(chan struct{}), make(chan struct{})
		var intact atomic.Int32
		server := &hooks{
			admit: func(c *Conn, _ uint8, size int) error {
				sizes <- size
				select {
				case <-open:
				case <-c.Context().Done():
				}
				return nil
			},
			frame: func(_ *Conn, got Frame) error {
				if bytes.Equal(got.Data.B, f.Data.B) && intact.Add(1) == frames {
					close(last)
				}
				return nil
			},
		}
		c := newRig(t, crc, patientLimits, server.accept).connect(&hooks{})
		for range frames {
			c.Send(f)
			c.Flush() // Must return although the socket is full.
		}
		if size := receive(t, sizes); size != len(f.Head)+len(f.Data.B) {
			t.Fatalf("Admit was told of %d bytes", size)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		wantError(t, c.WaitQueued(ctx, 0), context.DeadlineExceeded)
		close(open)
		wantError(t, c.WaitQueued(t.Context(), 0), nil)
		receive(t, last)
	})
}

func TestStalledPeerIsDropped(t *testing.T) {
	lim := patientLimits
	lim.stall = 50 * time.Millisecond
	inBothModes(t, func(t *testing.T, crc bool) {
		big := Frame{Data: buf.Buf{B: make([]byte, 1<<20)}}
		server := echo()
		r := newRig(t, crc, lim, func(c *Conn) (Handler, error) {
			for range 100 * int(c.Lane()) {
				c.Send(big)
			}
			c.Flush()
			return server, nil
		})
		writeRaw(r.shake(), encode(crc, big)[:1000])
		wantError(t, receive(t, server.closed), ErrStalled)

		r.options.Lane = 1
		r.shake() // It never reads.
		wantError(t, receive(t, server.closed), ErrStalled)
	})
}

func TestIdleConnectionHasNoDeadline(t *testing.T) {
	near, far := net.Pipe()
	defer near.Close()
	r := socketReader{sock: near, src: near, stall: &stallLimit{limit: patience}, beforeRead: func() {}}
	send := func() { _, _ = far.Write([]byte{1}) }
	r.hurry(true)
	go send()
	must(r.Read(make([]byte, 1)))
	r.hurry(false)

	wantError(t, near.SetReadDeadline(time.Now().Add(-time.Second)), nil) // The last deadline has passed.
	go send()
	_, err := r.Read(make([]byte, 1))
	wantError(t, err, nil)
}

func TestClose(t *testing.T) {
	server := echo()
	r := newRig(t, false, patientLimits, server.accept)
	h, _ := collect()
	c := r.connect(h)
	wantError(t, c.Err(), nil)
	c.Close()
	c.Close()
	wantError(t, receive(t, h.closed), ErrClosed)
	wantError(t, receive(t, server.closed), ErrPeerClosed)
	receive(t, c.Done())
	c.Send(Frame{Head: []byte("late")})
	c.Flush()
	c.FlushSoon()
	wantError(t, c.WaitQueued(t.Context(), 0), ErrClosed)

	c = r.connect(h)
	silent := must(net.Dial("tcp", r.Addr()))
	defer silent.Close()
	r.Close()
	if len(server.closed) != 1 {
		t.Fatal("Server.Close returned before the handler was closed")
	}
	receive(t, c.Context().Done())
}

func TestFramesDoNotAllocate(t *testing.T) {
	if raceDetector {
		t.Skip("pools drop buffers under the race detector")
	}
	inBothModes(t, func(t *testing.T, crc bool) {
		const frames = 64
		back, seen := make(chan struct{}, 1), 0
		c := newRig(t, crc, patientLimits, echo().accept).connect(&hooks{frame: func(*Conn, Frame) error {
			if seen++; seen%frames == 0 {
				back <- struct{}{}
			}
			return nil
		}})
		f := Frame{Head: make([]byte, 40), Data: buf.Get(1024)}
		allocs := testing.AllocsPerRun(200, func() {
			for range frames {
				c.Send(f)
			}
			c.Flush()
			<-back
		})
		// crypto/tls allocates when it reads a record, which holds many frames.
		if crc && allocs > 0 || allocs >= frames/2 {
			t.Fatalf("%v allocations for %d round trips", allocs, frames)
		}
	})
}
