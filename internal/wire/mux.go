package wire

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/rados"
)

// One connection's calls share a budget of bytes. Each costs at least a share
// that leaves room for maxCalls, and holds it until its reply is on its way.
const (
	callBudget     = 2 * maxRequest
	minCallCost    = callBudget / maxCalls
	maxCallHead    = 16 + maxMethod
	maxQueuedReply = 4 << 20
)

// Mux answers calls. Its zero value knows no method. All calls of Handle must
// come before it serves.
type Mux struct{ methods map[string]method }

type method func(ctx context.Context, c *Conn, request []byte) ([]byte, error)

// Handle has mux answer m with serve, which gets a goroutine for each call. Its
// context ends when the caller gives up or the connection closes. An error
// reaches the caller with its message and rados.Code, or else as rados.Again.
func (m Method[Req, Rep]) Handle(mux *Mux, serve func(ctx context.Context, c *Conn, req Req) (Rep, error)) {
	name := string(m)
	if mux.methods[name] != nil || len(name) > maxMethod {
		panic("wire: method name is taken or too long: " + name)
	}
	if mux.methods == nil {
		mux.methods = map[string]method{}
	}
	mux.methods[name] = func(ctx context.Context, c *Conn, request []byte) ([]byte, error) {
		var req Req
		if err := codec.Unmarshal(request, &req); err != nil {
			return nil, rados.Errorf(rados.Invalid, "request %s: %v", name, err)
		}
		rep, err := serve(ctx, c, req)
		if err != nil {
			return nil, err
		}
		return codec.Marshal(rep)
	}
}

// Accept returns the handler for one connection, and never fails. It has the
// form that Serve takes.
func (mux *Mux) Accept(*Conn) (Handler, error) {
	return &served{mux: mux, budget: semaphore.NewWeighted(callBudget), running: map[uint64]context.CancelFunc{}}, nil
}

// served runs the calls of one connection.
type served struct {
	mux    *Mux
	budget *semaphore.Weighted
	wg     sync.WaitGroup

	mu      sync.Mutex
	running map[uint64]context.CancelFunc
}

func callCost(size int) int64 { return int64(max(size, minCallCost)) }

func (s *served) Admit(c *Conn, typ uint8, size int) error {
	switch {
	case typ == typeCall && size <= maxCallHead+maxRequest:
		return s.budget.Acquire(c.Context(), callCost(size))
	case typ == typeCancel && size <= maxCallHead:
		return nil
	}
	return fmt.Errorf("%w: type %d with %d bytes where a call belongs", ErrBadFrame, typ, size)
}

func (s *served) Frame(c *Conn, f Frame) error {
	r := codec.NewReader(f.Head)
	id := r.Uint()
	s.mu.Lock()
	defer s.mu.Unlock()
	cancel := s.running[id]
	if f.Type == typeCancel {
		f.Data.Release()
		if r.End() != nil {
			return fmt.Errorf("%w: a malformed cancel", ErrBadFrame)
		}
		if cancel != nil {
			cancel()
		}
		return nil
	}
	name := r.String(maxMethod)
	if r.End() != nil || cancel != nil {
		f.Data.Release()
		return fmt.Errorf("%w: a malformed or repeated call", ErrBadFrame)
	}
	ctx, cancel := context.WithCancel(c.Context())
	s.running[id] = cancel
	cost := callCost(len(f.Head) + len(f.Data.B))
	s.wg.Go(func() {
		defer s.budget.Release(cost)
		defer cancel()
		s.answer(ctx, c, id, name, f.Data)
	})
	return nil
}

func (s *served) answer(ctx context.Context, c *Conn, id uint64, name string, request buf.Buf) {
	body, err := s.mux.run(ctx, c, name, request.B)
	request.Release()
	s.mu.Lock()
	delete(s.running, id)
	s.mu.Unlock()
	if c.Err() != nil {
		return // The caller learns that the connection ended, not how that upset the call.
	}

	code, message := rados.OK, ""
	if err != nil {
		code, message = splitError(err)
	}
	c.Send(Frame{Type: typeReply, Head: codec.Bytes(codec.Uint(codec.Uint(nil, id), code), message), Data: buf.Buf{B: body}})
	c.Flush()
	_ = c.WaitQueued(c.Context(), maxQueuedReply) // Slows a caller that does not read. It fails once that is gone.
}

func (mux *Mux) run(ctx context.Context, c *Conn, name string, request []byte) ([]byte, error) {
	m := mux.methods[name]
	if m == nil {
		return nil, rados.Errorf(rados.Unsupported, "the daemon does not know the request %q; it may need an upgrade", name)
	}
	body, err := m(ctx, c, request)
	if len(body) > MaxData {
		return nil, rados.Errorf(rados.TooLarge, "the reply to %s takes %d bytes, and the limit is %d", name, len(body), MaxData)
	}
	return body, err
}

func (s *served) Idle(*Conn)          {}
func (s *served) Closed(*Conn, error) { s.wg.Wait() }
