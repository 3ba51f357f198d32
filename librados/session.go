package librados

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/shoal-storage/shoal/internal/namespaces"
	"github.com/shoal-storage/shoal/rados"
)

// Session is a right to use the cluster that any client can take away. The owner
// of something, such as a disk image, works in a session and stores its ID.
// Whoever takes over fences that ID first, and the old owner's late writes are
// refused. A session is safe for concurrent use; see InSession.
type Session struct {
	client  *Client
	id      rados.SessionID
	settled atomic.Bool
}

// A SessionOption changes a session, or how one is fenced. There are none yet.
type SessionOption func(*sessionSettings)

type sessionSettings struct{}

// NewSession starts a session. It does not involve the cluster.
func (c *Client) NewSession(_ ...SessionOption) *Session {
	return &Session{client: c, id: c.osds.OpenSession()}
}

// ID returns what Fence takes.
func (s *Session) ID() rados.SessionID { return s.id }

// Close ends the session: its further ops fail with ErrFenced. If it has writes
// that are still unanswered, Close fences it, so that after a nil return none
// of them can overtake an op that this client starts.
func (s *Session) Close(ctx context.Context) error {
	if !s.settled.Load() && s.client.osds.CloseSession(s.id) {
		if err := s.client.Fence(ctx, s.id); err != nil {
			return err
		}
	}
	s.settled.Store(true)
	return nil
}

// Fence bars a session, of any client, for good. Once this client has afterwards
// read or written an object, no write of that session can change it any more.
// Fencing needs a quorum of the monitors, and is harmless to repeat.
//
// The fence holds only in the pools and namespaces that this client's key may write.
func (c *Client) Fence(ctx context.Context, id rados.SessionID, _ ...SessionOption) error {
	return c.fence(ctx, id)
}

// Fence is Client.Fence, but bars the session only in p's namespace. Use it for
// an ID that was read from there, which anyone who writes there may have chosen.
func (p *Pool) Fence(ctx context.Context, id rados.SessionID, _ ...SessionOption) error {
	return p.client.fence(ctx, id, p.place())
}

func (c *Client) fence(ctx context.Context, id rados.SessionID, scope ...namespaces.Place) error {
	if id == 0 {
		return invalid("fence: zero is not the id of a session")
	}
	// This returns once the map has the fence, so later ops carry its epoch.
	if _, err := c.mons.Fence(ctx, id, scope...); err != nil {
		return fmt.Errorf("fence session %016x: %w", uint64(id), monError(err))
	}
	return nil
}
