package wire

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/rados"
)

const (
	upperCall Method[string, string]  = "upper"
	failCall  Method[rados.Code, int] = "fail"
	holdCall  Method[int, int]        = "hold"
)

// service holds each holdCall until it is released or its context ends.
type service struct {
	*rig
	entered, left chan int
	release       chan struct{}
}

func newService(t *testing.T) *service {
	s := &service{entered: make(chan int, 4*maxCalls), left: make(chan int, 4*maxCalls), release: make(chan struct{})}
	var mux Mux
	upperCall.Handle(&mux, func(_ context.Context, c *Conn, text string) (string, error) {
		return c.Peer().Name + strings.ToUpper(text), nil
	})
	failCall.Handle(&mux, func(_ context.Context, _ *Conn, code rados.Code) (int, error) {
		if code == rados.OK {
			return 0, errors.New(strings.Repeat("x", 2*maxMessage))
		}
		return 0, fmt.Errorf("pool a: %w", code)
	})
	holdCall.Handle(&mux, func(ctx context.Context, _ *Conn, n int) (int, error) {
		s.entered <- n
		defer func() { s.left <- n }()
		select {
		case <-s.release:
			return n, nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	})
	s.rig = newRig(t, false, patientLimits, mux.Accept)
	return s
}

func (s *service) client() *Client {
	c := must(DialClient(s.t.Context(), s.Addr(), s.options))
	s.t.Cleanup(c.Close)
	return c
}

func hold(ctx context.Context, c *Client) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := holdCall.Call(ctx, c, 0)
		result <- err
	}()
	return result
}

func TestCallsOvertakeAHeldOne(t *testing.T) {
	s := newService(t)
	c := s.client()
	held := hold(t.Context(), c)
	receive(t, s.entered)
	var wg sync.WaitGroup
	for i := range 3 * maxCalls {
		wg.Go(func() {
			if got, err := upperCall.Call(t.Context(), c, fmt.Sprint("x", i)); err != nil || got != fmt.Sprint("aliceX", i) {
				t.Errorf("call %d: %q, %v", i, got, err)
			}
		})
	}
	wg.Wait()
	close(s.release)
	wantError(t, receive(t, held), nil)
}

func TestCallErrorsKeepCodeAndMessage(t *testing.T) {
	c := newService(t).client()
	_, err := failCall.Call(t.Context(), c, rados.NoPool)
	if wantError(t, err, rados.NoPool); err.Error() != "pool a: no such pool" {
		t.Fatal(err)
	}
	_, err = failCall.Call(t.Context(), c, rados.OK)
	wantError(t, err, rados.Again)
	_, err = Method[int, int]("future").Call(t.Context(), c, 1)
	wantError(t, err, rados.Unsupported)
	_, err = Method[[]int, string]("upper").Call(t.Context(), c, []int{1})
	wantError(t, err, rados.Invalid)
	_, err = Method[string, []int]("upper").Call(t.Context(), c, "a")
	wantError(t, err, codec.ErrMalformed)
	_, err = upperCall.Call(t.Context(), c, strings.Repeat("a", maxRequest))
	wantError(t, err, rados.TooLarge)
	if got, err := upperCall.Call(t.Context(), c, "ok"); got != "aliceOK" {
		t.Fatalf("after the errors: %q, %v", got, err)
	}
}

func TestCancelReachesTheServer(t *testing.T) {
	s := newService(t)
	c := s.client()
	for range maxCalls + 10 { // A cancelled call gives its place back.
		ctx, cancel := context.WithCancel(t.Context())
		result := hold(ctx, c)
		receive(t, s.entered)
		cancel()
		wantError(t, receive(t, result), context.Canceled)
		receive(t, s.left)
	}
}

func TestClosingEndsCalls(t *testing.T) {
	s := newService(t)
	c := s.client()
	result := hold(t.Context(), c)
	receive(t, s.entered)
	c.Close()
	wantError(t, receive(t, result), ErrClosed)
	receive(t, s.left)
	wantError(t, receive(t, hold(t.Context(), c)), ErrClosed)

	result = hold(t.Context(), s.client())
	receive(t, s.entered)
	s.Close()
	if len(s.left) != 1 {
		t.Fatal("Close returned while a call was running")
	}
	wantError(t, receive(t, result), ErrPeerClosed)
}

func TestServerBoundsTheCallsOfAConnection(t *testing.T) {
	s := newService(t)
	h, replies := collect()
	c := s.connect(h) // Unlike a Client, it does not hold back.
	for id := range 2 * maxCalls {
		f := Frame{Type: typeCall, Head: codec.Bytes(codec.Uint(nil, id), string(holdCall))}
		f.Data.B = must(codec.Marshal(id))
		c.Send(f)
	}
	c.Flush()
	for range maxCalls {
		receive(t, s.entered)
	}
	must(upperCall.Call(t.Context(), s.client(), "another connection is served"))
	if extra := len(s.entered); extra > 0 {
		t.Fatalf("%d calls too many are running", extra)
	}
	close(s.release)
	for range 2 * maxCalls {
		receive(t, replies)
	}
}

func TestMalformedCallClosesTheConnection(t *testing.T) {
	s := newService(t)
	held := Frame{Type: typeCall, Head: codec.Bytes(codec.Uint(nil, 1), string(holdCall))}
	held.Data.B = must(codec.Marshal(1))
	for _, frames := range [][]Frame{
		{{Type: typeCall}}, {{Type: typeCancel}}, {{Type: typeReply}}, {{Type: FirstType}}, {held, held},
	} {
		c := s.connect(&hooks{})
		for _, f := range frames {
			c.Send(f)
		}
		c.Flush()
		receive(t, c.Done())
	}

	for _, answer := range []Frame{{Type: typeCall}, {Type: typeReply, Head: []byte{99, 0, 0}}} {
		server := &hooks{frame: func(c *Conn, _ Frame) error { c.Send(answer); return nil }, idle: (*Conn).Flush}
		s.rig = newRig(t, false, patientLimits, server.accept)
		wantError(t, receive(t, hold(t.Context(), s.client())), ErrBadFrame)
	}
}
