package wire

import (
	"context"
	"fmt"
	"sync"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/rados"
)

// The frames of a call. Each head starts with the call's number, and bodies
// travel as data. Every call gets one reply, also after a cancel.
const (
	typeCall   = 1 // Then the method's name.
	typeReply  = 2 // Then a rados.Code and its message.
	typeCancel = 3
)

const (
	maxCalls   = 256 // Unanswered on one connection.
	maxRequest = 32 << 20
	maxMethod  = 64
)

// Method names a call and fixes its types, which travel as msgpack:
//
//	const Boot wire.Method[BootRequest, BootReply] = "boot"
type Method[Req, Rep any] string

// Call sends req and waits for the reply. An error from the server is a
// *rados.Error with its code and message. After any other, which comes from
// ctx or the connection, the server may or may not have run the call.
func (m Method[Req, Rep]) Call(ctx context.Context, c *Client, req Req) (Rep, error) {
	var rep Rep
	body, err := codec.Marshal(req)
	if err != nil {
		return rep, err
	}
	data, err := c.call(ctx, string(m), body)
	if err != nil {
		return rep, err
	}
	defer data.Release()
	if err := codec.Unmarshal(data.B, &rep); err != nil {
		return rep, fmt.Errorf("reply of %v to %s: %w", c.Peer(), string(m), err)
	}
	return rep, nil
}

// Client is a connection on which calls are made, any number side by side.
type Client struct {
	*Conn
	calls *calls
}

// calls is a Client's Handler.
type calls struct {
	slots chan struct{} // One for each unanswered call.

	mu      sync.Mutex
	last    uint64
	waiting map[uint64]chan<- reply
}

type reply struct {
	body buf.Buf
	err  error
}

// DialClient is Dial for a server that answers with a Mux.
func DialClient(ctx context.Context, addr string, o DialOptions) (*Client, error) {
	h := &calls{slots: make(chan struct{}, maxCalls), waiting: map[uint64]chan<- reply{}}
	c, err := Dial(ctx, addr, o, h)
	if err != nil {
		return nil, err
	}
	return &Client{Conn: c, calls: h}, nil
}

func (c *Client) call(ctx context.Context, method string, body []byte) (buf.Buf, error) {
	if len(body) > maxRequest {
		return buf.Buf{}, rados.Errorf(rados.TooLarge, "request %s takes %d bytes, and the limit is %d", method, len(body), maxRequest)
	}
	if err := ctx.Err(); err != nil {
		return buf.Buf{}, err
	}
	select {
	case c.calls.slots <- struct{}{}:
	case <-ctx.Done():
		return buf.Buf{}, ctx.Err()
	case <-c.ctx.Done():
		return buf.Buf{}, c.Err()
	}
	answer := make(chan reply, 1)
	id := c.calls.register(answer)
	c.Send(Frame{Type: typeCall, Head: codec.Bytes(codec.Uint(nil, id), method), Data: buf.Buf{B: body}})
	c.Flush()

	select {
	case r := <-answer:
		return r.body, r.err
	case <-ctx.Done():
		c.Send(Frame{Type: typeCancel, Head: codec.Uint(nil, id)})
		c.Flush()
		return buf.Buf{}, ctx.Err()
	case <-c.ctx.Done():
	}
	select {
	case r := <-answer: // It arrived before the connection ended.
		return r.body, r.err
	default:
		return buf.Buf{}, c.Err()
	}
}

func (h *calls) register(answer chan<- reply) uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.last++
	h.waiting[h.last] = answer
	return h.last
}

func (h *calls) Admit(_ *Conn, typ uint8, _ int) error {
	if typ != typeReply {
		return fmt.Errorf("%w: type %d where a reply belongs", ErrBadFrame, typ)
	}
	return nil
}

func (h *calls) Frame(_ *Conn, f Frame) error {
	r := codec.NewReader(f.Head)
	id, code, message := r.Uint(), rados.Code(r.Byte()), r.String(maxMessage)
	h.mu.Lock()
	answer := h.waiting[id]
	delete(h.waiting, id)
	h.mu.Unlock()
	if r.End() != nil || answer == nil {
		f.Data.Release()
		return fmt.Errorf("%w: a reply to no call", ErrBadFrame)
	}
	<-h.slots
	if code != rados.OK {
		f.Data.Release()
		answer <- reply{err: joinError(code, message)}
		return nil
	}
	answer <- reply{body: f.Data}
	return nil
}

func (h *calls) Idle(*Conn)          {}
func (h *calls) Closed(*Conn, error) {}
