package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/rados"
)

// DialOptions says who dials whom, and what for.
type DialOptions struct {
	Keys     *auth.Keys
	Want     auth.Identity // auth.AnyMon() takes every monitor.
	AllowCRC bool          // Leave TLS after the handshake, if the server agrees.
	Lane     uint8         // Tells a peer's connections apart, as control from data.
}

// Dial connects to a daemon and hands what it sends to h. The context covers
// only this call. If Dial fails, h is never called, and Permanent tells
// whether another try could help.
func Dial(ctx context.Context, addr string, o DialOptions, h Handler) (*Conn, error) {
	c, err := dial(ctx, addr, o, standardLimits)
	if err != nil {
		return nil, err
	}
	go c.run(h)
	return c, nil
}

func dial(ctx context.Context, addr string, o DialOptions, lim limits) (*Conn, error) {
	bounded, cancel := context.WithTimeout(ctx, lim.handshake)
	defer cancel()
	var c *Conn
	sock, err := connect(bounded, func(ctx context.Context) (net.Conn, error) {
		return (&net.Dialer{KeepAlive: -1}).DialContext(ctx, "tcp", addr)
	})
	if err == nil {
		abort := func() { _ = sock.Close() }
		stop := context.AfterFunc(bounded, abort)
		l := newLink(sock, lim.stall)
		c, err = greet(l, o)
		if stop() && err == nil {
			return c, nil
		}
		abort()
		err = l.blame(err)
	}
	switch {
	case Permanent(err):
	case ctx.Err() != nil:
		err = ctx.Err()
	case bounded.Err() != nil:
		err = fmt.Errorf("no answer within %v", lim.handshake)
	default:
		err = explain(err)
	}
	return nil, fmt.Errorf("connect to %s: %w", addr, err)
}

// greet is the dialler's side of the handshake.
func greet(l *link, o DialOptions) (*Conn, error) {
	l.tls = tls.Client(&l.under, o.Keys.ClientTLS(o.Want))
	if err := newHello(o.AllowCRC, o.Lane).write(l.tls); err != nil {
		return nil, err
	}
	reply, err := readHello(l.tls)
	if err != nil {
		return nil, err
	}
	if err := reply.checkVersion(); err != nil {
		return nil, err
	}
	if reply.code != rados.OK {
		return nil, joinError(reply.code, reply.message)
	}
	if reply.crc && !o.AllowCRC {
		return nil, fmt.Errorf("%w: it leaves TLS unasked", ErrNotShoal)
	}
	peer, err := o.Keys.Peer(l.tls.ConnectionState())
	if err != nil {
		return nil, err
	}
	l.crc = reply.crc
	l.endHandshake()
	return newConn(l, peer, o.Lane), nil
}

// explain puts the failures of TCP and TLS in the user's terms.
func explain(err error) error {
	var op *net.OpError
	switch {
	case errors.As(err, new(tls.RecordHeaderError)):
		return fmt.Errorf("%w; check the address", ErrNotShoal)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w during the handshake", ErrPeerClosed)
	case !errors.As(err, &op):
		return err
	case op.Op == "remote error": // A TLS alert.
		return rados.Errorf(rados.Permission, "the peer refused the key (%v)", op.Err)
	}
	return op.Err // Without the address, which the caller names.
}

// connect starts another attempt each second, until one has an outcome. The earlier
// ones go on, as they may only be waiting for a slow name server.
func connect(ctx context.Context, attempt func(context.Context) (net.Conn, error)) (net.Conn, error) {
	type outcome struct {
		sock net.Conn
		err  error
	}
	first, decided := make(chan outcome), make(chan struct{})
	defer close(decided)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		go func() {
			sock, err := attempt(ctx)
			select {
			case first <- outcome{sock, err}:
			case <-decided:
				if err == nil {
					_ = sock.Close()
				}
			}
		}()
		select {
		case o := <-first:
			return o.sock, o.err
		case <-time.After(dialAfresh):
		}
	}
}
