package librados

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/shoal-storage/shoal/internal/osdproto"
	"github.com/shoal-storage/shoal/rados"
)

// WithPartSize makes striped objects small enough to test.
func WithPartSize(n int64) ConnectOption { return func(s *settings) { s.striping.partSize = n } }

// WithGrace sets how long displaced parts stay, and those of silent writers.
func WithGrace(displaced, abandoned time.Duration) ConnectOption {
	return func(s *settings) { s.striping.grace, s.striping.abandoned = displaced, abandoned }
}

// WithSweepEvery sets the time between sweeps.
func WithSweepEvery(d time.Duration) ConnectOption {
	return func(s *settings) { s.striping.sweepEvery = d }
}

// WithLiveness sets how often a writer shows life, and how long others wait for that.
func WithLiveness(heartbeat, silence time.Duration) ConnectOption {
	return func(s *settings) { s.striping.heartbeat, s.striping.silence = heartbeat, silence }
}

// Kill cuts the client off as the death of its process would.
func (c *Client) Kill() { c.osds.Close() }

// Parts reaches the hidden parts.
func (p *Pool) Parts() *Pool { return p.parts() }

// Intents counts the pool's intents.
func (p *Pool) Intents(ctx context.Context) (n int, err error) {
	for _, err := range p.intents().Omap(ctx, osdproto.IntentsObject) {
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return 0, err
		}
		n++
	}
	return n, nil
}

// RestampIntents makes every intent look written by another machine in 1970.
func (p *Pool) RestampIntents(ctx context.Context) error {
	for e, err := range p.intents().Omap(ctx, osdproto.IntentsObject) {
		if err != nil {
			return err
		}
		in, _ := parseIntent(e.Value)
		in.clock, in.stamp = hostClock()+1, 0
		if err := p.storeIntent(ctx, e.Key, &in); err != nil {
			return err
		}
	}
	return nil
}

// IntentsObject reaches the object that holds the intents.
func (p *Pool) IntentsObject() (*Pool, string) { return p.intents(), osdproto.IntentsObject }

// Unread counts the notices and gaps that wait for Next.
func (w *Watch) Unread() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.unread)
}

// Peek returns the first unread notice.
func (w *Watch) Peek() *Notice {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.unread[0]
}

// NotifyAs sends a notice under a given id, as a resend does, and returns the responses end to end.
func (p *Pool) NotifyAs(ctx context.Context, name string, id uint64) (responses string, err error) {
	reply, err := p.talk(ctx, osdproto.Notify, name, osdproto.Talk{Notice: id, Timeout: time.Minute})
	if err != nil {
		return "", err
	}
	for _, note := range reply.Notes {
		responses += note.Payload
	}
	return responses, nil
}

// Locks reaches the hidden records of locks.
func (p *Pool) Locks() *Pool { return p.annex(osdproto.LocksNamespace) }

// FrozenLock takes a lock as a process does that is then frozen, and returns a Pool in its session.
func (p *Pool) FrozenLock(ctx context.Context, name string, h Holder) (*Pool, error) {
	r, err := p.lockRecord(name)
	if err != nil {
		return nil, err
	}
	s := p.client.NewSession()
	h.Session = s.ID()
	if err := r.enter(ctx, &claim{Holder: h}); err != nil {
		return nil, err
	}
	return p.With(InSession(s))
}

// ForgeIntent stores, among those of p's namespace, an intent that names any namespace and session.
func (p *Pool) ForgeIntent(ctx context.Context, namespace string, session rados.SessionID) error {
	from, _ := osdproto.IntentKeys(p.namespace)
	return p.storeIntent(ctx, from+rados.NewUUID().String(), &intent{session: session, namespace: namespace, name: "o"})
}
