package librados_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/librados"
)

func (e *env) watch(name string) *librados.Watch {
	e.Helper()
	w, err := e.pool.Watch(e.ctx, name)
	e.ok(err)
	e.Cleanup(func() { e.ok(w.Close()) })
	return w
}

func (e *env) notice(w *librados.Watch, want string) *librados.Notice {
	e.Helper()
	n, err := w.Next(e.ctx)
	e.ok(err)
	e.same(n.Payload, []byte(want))
	return n
}

// notify starts a Notify, and returns a function that waits for its responses.
func (e *env) notify(name, payload string) func() []librados.Response {
	var responses []librados.Response
	done := make(chan error, 1)
	go func() {
		var err error
		responses, err = e.pool.Notify(e.ctx, name, []byte(payload), librados.NotifyTimeout(time.Minute))
		done <- err
	}()
	return func() []librados.Response {
		e.Helper()
		e.ok(<-done)
		return responses
	}
}

// answered takes what each watch should have said, where "" stands for silence.
func (e *env) answered(got []librados.Response, want map[*librados.Watch]string) {
	e.Helper()
	right := len(got) == len(want)
	for w, text := range want {
		right = right && slices.ContainsFunc(got, func(r librados.Response) bool {
			return r.Watcher == w.ID() && string(r.Payload) == text && r.Silent == (text == "")
		})
	}
	if !right {
		e.Fatalf("got the responses %+v, want %v", got, want)
	}
}

func TestWatchAndNotify(t *testing.T) {
	e := newEnv(t)
	other := e.other()
	a, b := e.watch("o"), other.watch("o")
	e.with(librados.InNamespace("ns")).watch("o")
	e.answered(e.notify("unwatched", "hello")(), nil)

	result := e.notify("o", "hello")
	n := e.notice(a, "hello")
	e.lacks("o")
	e.put("o", "held polls and notices block no write")
	e.fails(n.Respond(e.ctx, make([]byte, 4097)), librados.ErrTooLarge, "4 KiB")
	e.ok(n.Respond(e.ctx, []byte("a")))
	e.ok(e.notice(b, "hello").Respond(e.ctx, []byte("b")))
	e.answered(result(), map[*librados.Watch]string{a: "a", b: "b"})

	result = e.notify("o", "bye")
	e.ok(e.notice(a, "bye").Respond(e.ctx, []byte("a")))
	e.ok(b.Close())
	e.answered(result(), map[*librados.Watch]string{a: "a", b: ""})
	e.fails(errOf(b.Next(e.ctx)), fs.ErrClosed)

	responses, err := e.pool.Notify(e.ctx, "o", nil, librados.NotifyTimeout(10*time.Millisecond))
	e.ok(err)
	e.answered(responses, map[*librados.Watch]string{a: ""})

	e.fails(errOf(e.pool.Notify(e.ctx, "o", make([]byte, 64<<10+1))), librados.ErrTooLarge, "64 KiB")
	e.fails(errOf(e.pool.Notify(e.ctx, "o", nil, librados.NotifyTimeout(time.Hour))), fs.ErrInvalid, "5 minutes")
	e.fails(errOf(e.pool.Watch(e.ctx, "")), fs.ErrInvalid, "empty")
}

func TestASiblingEndsWithItsClient(t *testing.T) {
	e := newEnv(t).other()
	first, second := e.client.Sibling(), e.client.Sibling()
	e.ok(first.Close())
	p, err := second.Pool(e.ctx, e.pool.Name(), librados.InNamespace(e.pool.Namespace()))
	e.ok(err)
	w, err := p.Watch(e.ctx, "o")
	e.ok(err)
	result := e.notify("o", "hello")
	e.ok(e.notice(w, "hello").Respond(e.ctx, []byte("here")))
	e.answered(result(), map[*librados.Watch]string{w: "here"})
	e.ok(errOf(e.client.Usage(e.ctx))) // The monitors are still reached.
	e.ok(e.client.Close())
	e.fails(errOf(w.Next(e.ctx)), librados.ErrClosed)
}

func TestHowWatchesEnd(t *testing.T) {
	e := newEnv(t)
	other := e.other()
	closed, orphaned := other.watch("o"), e.watch("o")
	brief, cancel := context.WithTimeout(e.ctx, time.Millisecond)
	defer cancel()
	e.fails(errOf(closed.Next(brief)), context.DeadlineExceeded, "a notice")
	e.ok(other.client.Close())
	e.fails(errOf(closed.Next(e.ctx)), librados.ErrClosed)
	e.ok(e.client.RemovePool(e.ctx, e.pool.Name()))
	e.fails(errOf(orphaned.Next(e.ctx)), librados.ErrNoPool)
}

func TestUnreadNoticesAreBounded(t *testing.T) {
	e := newEnv(t)
	w := e.watch("o")
	const room = 256
	for i := range room {
		ctx, cancel := context.WithCancel(e.ctx)
		done := make(chan error)
		go func() {
			done <- errOf(e.pool.Notify(ctx, "o", fmt.Append(nil, i), librados.NotifyTimeout(time.Minute)))
		}()
		e.eventually("the notice", func() bool { return w.Unread() > i })
		if i == 0 { // The PG has room for as many notices as the watch, so one must end.
			e.ok(w.Peek().Respond(e.ctx, nil))
		}
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			e.ok(err)
		}
	}
	result := e.notify("o", "one too many")
	e.eventually("the gap", func() bool { return w.Unread() > room })
	for i := range room {
		e.ok(e.notice(w, fmt.Sprint(i)).Respond(e.ctx, nil))
	}
	e.fails(errOf(w.Next(e.ctx)), librados.ErrWatchLost)
	later := e.notify("o", "later")
	e.ok(e.notice(w, "later").Respond(e.ctx, []byte("yes")))
	e.answered(later(), map[*librados.Watch]string{w: "yes"})
	e.ok(w.Close())
	e.answered(result(), map[*librados.Watch]string{w: ""})
}

func TestRepeatedNoticeGetsTheEarlierResponse(t *testing.T) {
	e := newEnv(t)
	w := e.watch("o")
	done := make(chan error, 1)
	go func() { done <- errOf(e.pool.NotifyAs(e.ctx, "o", 7)) }()
	e.ok(e.notice(w, "").Respond(e.ctx, []byte("once")))
	e.ok(<-done)
	if again, err := e.pool.NotifyAs(e.ctx, "o", 7); err != nil || again != "once" || w.Unread() != 0 {
		t.Fatalf("the repeat got %q, %v, and %d notices are unread", again, err, w.Unread())
	}
}

func TestWatchOutlivesItsOSD(t *testing.T) {
	t.Parallel()
	e := envOn(t, ownCluster(t))
	w := e.other().watch("o")
	at, err := e.pool.Locate("o")
	e.ok(err)
	pending := e.notify("o", "before")
	n := e.notice(w, "before")
	e.ok(e.cluster.StopOSD(at.Primary))
	e.fails(errOf(w.Next(e.ctx)), librados.ErrWatchLost)
	e.ok(n.Respond(e.ctx, []byte("late")))
	if got := pending(); len(got) > 0 { // It may have come before the watch did.
		e.answered(got, map[*librados.Watch]string{w: "late"})
	}
	e.echoes(w)

	e.ok(e.cluster.StartOSD(e.ctx, at.Primary))
	e.fails(errOf(w.Next(e.ctx)), librados.ErrWatchLost)
	e.echoes(w)
	if testing.Short() {
		return
	}

	// Without a serving OSD no token changes, so only the silence tells.
	for _, id := range slices.Backward(at.OSDs) {
		e.ok(e.cluster.StopOSD(id))
	}
	e.fails(errOf(w.Next(e.ctx)), librados.ErrWatchLost)
	for _, id := range at.OSDs {
		e.ok(e.cluster.StartOSD(e.ctx, id))
	}
	e.echoes(w)
}

// echoes wants a notice to reach the watch on "o", after any reports of a loss.
func (e *env) echoes(w *librados.Watch) {
	e.Helper()
	ctx, cancel := context.WithCancel(e.ctx)
	done := make(chan error)
	go func() {
		for {
			n, err := w.Next(ctx)
			if err == nil {
				err = n.Respond(e.ctx, n.Payload)
			}
			if err != nil && !errors.Is(err, librados.ErrWatchLost) {
				done <- err
				return
			}
		}
	}()
	var got []librados.Response
	e.eventually("the watch to register", func() bool { got = e.notify("o", "echo")(); return len(got) > 0 })
	cancel()
	e.fails(<-done, context.Canceled)
	e.answered(got, map[*librados.Watch]string{w: "echo"})
}
