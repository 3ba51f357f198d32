package librados

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/internal/osdclient"
	"github.com/shoal-storage/shoal/internal/osdproto"
)

const (
	// maxUnread bounds the notices that wait for Next. Further ones count as lost.
	maxUnread = 256
	// keptNotices is how many notices a watch recognises when they come again.
	keptNotices = 1024
	// unwatchWait bounds Close. A watch that is not ended runs out by itself.
	unwatchWait = 2 * time.Second
)

// Watch receives the notices that are sent to one name. It is safe for concurrent use.
type Watch struct {
	pool     *Pool
	name     string
	id       uint64
	stop     context.CancelCauseFunc
	ended    chan struct{} // Closed after err is set.
	err      error
	closing  sync.Once
	closeErr error
	ready    chan struct{} // Holds a token while unread may have something.

	mu     sync.Mutex
	unread []*Notice            // Nil stands for a gap.
	known  map[uint64]*response // Nil until the notice is answered.
	order  []uint64             // The keys of known, oldest first.
}

type response struct{ payload string }

// Notice is a message from Notify, which waits for the watcher to Respond.
type Notice struct {
	Payload []byte // As given to Notify: up to 64 KiB.
	watch   *Watch
	id      uint64
}

// A WatchOption changes a watch. There are none yet.
type WatchOption func(*watchSettings)

type watchSettings struct{}

func randomID() uint64 { return max(1, rand.Uint64()) }

// Watch starts to receive the notices for a name, which needs no object. Every
// Notify that starts after it returns reaches the watch, or else Next reports
// ErrWatchLost. ctx covers only this call.
func (p *Pool) Watch(ctx context.Context, name string, _ ...WatchOption) (*Watch, error) {
	w := &Watch{
		pool: p.at(0), name: name, id: randomID(),
		ended: make(chan struct{}), ready: make(chan struct{}, 1), known: map[uint64]*response{},
	}
	reply, err := w.pool.talk(ctx, osdproto.Poll, name, osdproto.Talk{Watcher: w.id})
	if err != nil {
		return nil, p.fail("watch", name, err)
	}
	life, stop := context.WithCancelCause(p.client.collector.life)
	w.stop = stop
	p.client.collector.spawn(func() {
		defer close(w.ended)
		defer stop(nil)
		w.err = p.fail("watch", name, w.follow(life, reply))
	})
	return w, nil
}

func (p *Pool) talk(ctx context.Context, kind osdproto.OpKind, name string, t osdproto.Talk) (*osdproto.Reply, error) {
	req := p.request(kind, name)
	req.Talk = &t
	return p.run(ctx, &req)
}

// follow takes in a reply, and polls for the next, until the watch ends.
func (w *Watch) follow(life context.Context, reply *osdproto.Reply) (err error) {
	poll := osdproto.Talk{Watcher: w.id, Token: reply.Token}
	for {
		if reply.Token != poll.Token {
			w.lose()
			poll.Token, poll.Seen = reply.Token, 0
		}
		ctx, cancel := context.WithTimeout(life, osdproto.WatchLife)
		for _, note := range reply.Notes {
			poll.Seen = max(poll.Seen, note.Seq)
			if earlier := w.receive(note); earlier != nil {
				_ = w.respond(ctx, note.ID, earlier.payload) // The poll meets the same trouble.
			}
		}
		reply, err = w.pool.talk(ctx, osdproto.Poll, w.name, poll)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			w.lose()
			reply, err = w.pool.talk(life, osdproto.Poll, w.name, poll)
		}
		switch {
		case errors.Is(context.Cause(life), fs.ErrClosed):
			return fs.ErrClosed
		case life.Err() != nil:
			return ErrClosed
		case err != nil:
			return err
		}
	}
}

// receive queues a new notice. For one that has come before, it returns the response, if any.
func (w *Watch) receive(note osdproto.Note) *response {
	w.mu.Lock()
	defer w.mu.Unlock()
	if earlier, repeated := w.known[note.ID]; repeated {
		return earlier
	}
	if len(w.unread) >= maxUnread {
		w.push(nil)
		return nil
	}
	if len(w.order) == keptNotices {
		delete(w.known, w.order[0])
		w.order = w.order[1:]
	}
	w.known[note.ID], w.order = nil, append(w.order, note.ID)
	w.push(&Notice{Payload: []byte(note.Payload), watch: w, id: note.ID})
	return nil
}

func (w *Watch) lose() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.push(nil)
}

// push adds a notice, or a gap unless one is last already.
func (w *Watch) push(n *Notice) {
	if last := len(w.unread) - 1; n != nil || last < 0 || w.unread[last] != nil {
		w.unread = append(w.unread, n)
	}
	w.signal()
}

func (w *Watch) signal() {
	select {
	case w.ready <- struct{}{}:
	default:
	}
}

func (w *Watch) pop() (n *Notice, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.unread) == 0 {
		return nil, false
	}
	n, w.unread[0] = w.unread[0], nil
	if w.unread = w.unread[1:]; len(w.unread) > 0 {
		w.signal()
	}
	return n, true
}

// Next waits for a notice. ErrWatchLost marks a place where some may have been
// missed: after a change of the serving OSD, after 10 seconds without an answer,
// or behind 256 unread ones. The watch goes on, so read again whatever the notices
// are about, and call Next again. Any other error but ctx's is final: fs.ErrClosed
// after Close, ErrClosed, ErrNoPool or ErrFenced.
func (w *Watch) Next(ctx context.Context) (*Notice, error) {
	for {
		select {
		case <-w.ended:
			return nil, w.err
		default:
		}
		if n, ok := w.pop(); n != nil {
			return n, nil
		} else if ok {
			return nil, w.pool.fail("watch", w.name, ErrWatchLost)
		}
		select {
		case <-w.ready:
		case <-w.ended:
		case <-ctx.Done():
			return nil, w.pool.fail("watch", w.name, osdclient.Interruption(ctx, "a notice"))
		}
	}
}

// ID is the Watcher in the responses of this watch.
func (w *Watch) ID() uint64 { return w.id }

// Close ends the watch, and drops its unread notices. If the cluster does not
// answer soon, it leaves the watch to run out there.
func (w *Watch) Close() error {
	w.closing.Do(func() {
		w.stop(fs.ErrClosed)
		<-w.ended
		ctx, cancel := context.WithTimeout(context.Background(), unwatchWait)
		defer cancel()
		_, err := w.pool.bare().talk(ctx, osdproto.Unwatch, w.name, osdproto.Talk{Watcher: w.id})
		if ctx.Err() == nil && !errors.Is(err, ErrClosed) && !errors.Is(err, ErrNoPool) {
			w.closeErr = w.pool.fail("stop watching", w.name, err)
		}
	})
	return w.closeErr
}

// Respond answers the notice with up to 4 KiB. A response that comes after the
// sender has stopped waiting is dropped without an error.
func (n *Notice) Respond(ctx context.Context, payload []byte) error {
	w, r := n.watch, &response{string(payload)}
	// Before it is sent, or a repeat that comes meanwhile would stay unanswered.
	w.mu.Lock()
	if earlier, ok := w.known[n.id]; ok && earlier == nil && len(payload) <= osdproto.MaxResponse {
		w.known[n.id] = r
	}
	w.mu.Unlock()
	return w.pool.fail("respond to a notice for", w.name, w.respond(ctx, n.id, r.payload))
}

func (w *Watch) respond(ctx context.Context, notice uint64, payload string) error {
	_, err := w.pool.talk(ctx, osdproto.Respond, w.name, osdproto.Talk{Watcher: w.id, Notice: notice, Payload: payload})
	return err
}

// Response is what became of a notice at one watch.
type Response struct {
	Watcher uint64 // Its Watch.ID.
	Payload []byte // As given to Respond: up to 4 KiB. Empty if Silent.
	Silent  bool   // It did not respond in time, or ended first.
}

// A NotifyOption changes what Notify does.
type NotifyOption func(*notifySettings)

type notifySettings struct{ timeout time.Duration }

// NotifyTimeout sets how long Notify waits for responses: 10 seconds by default,
// and at most 5 minutes. It starts again if another OSD takes over meanwhile.
func NotifyTimeout(d time.Duration) NotifyOption { return func(s *notifySettings) { s.timeout = d } }

// Notify sends up to 64 KiB to each watch on a name, and returns their responses
// once all have come or the timeout has passed. No watch gets a notice twice. Just
// after a change of the serving OSD it may miss watches, which then report
// ErrWatchLost, so an empty result does not prove that nobody watches.
func (p *Pool) Notify(ctx context.Context, name string, payload []byte, opts ...NotifyOption) ([]Response, error) {
	s := notifySettings{timeout: 10 * time.Second}
	for _, opt := range opts {
		opt(&s)
	}
	reply, err := p.at(0).talk(ctx, osdproto.Notify, name, osdproto.Talk{Notice: randomID(), Timeout: s.timeout, Payload: string(payload)})
	if err != nil {
		return nil, p.fail("notify", name, err)
	}
	responses := make([]Response, len(reply.Notes))
	for i, note := range reply.Notes {
		responses[i] = Response{Watcher: note.ID, Payload: []byte(note.Payload), Silent: note.Silent}
	}
	return responses, nil
}
