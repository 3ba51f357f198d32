package bench

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/librados"
)

// In a pool, processes find each other by watch and notify, so one that is killed leaves nothing behind.

// lobby is the name that helpers watch.
const lobby = "generators"

// Announce implements Target.
func (p Pool) Announce(ctx context.Context, run RunID) (stop func(), err error) {
	return answer(ctx, p.pool, string(run), func([]byte) []byte { return nil })
}

// Alive implements Target.
func (p Pool) Alive(ctx context.Context, run RunID) (bool, error) {
	responses, err := p.pool.Notify(ctx, string(run), nil)
	return slices.ContainsFunc(responses, func(r librados.Response) bool { return !r.Silent }), err
}

func (p Pool) listen(ctx context.Context, respond func([]byte) []byte) (stop func(), err error) {
	return answer(ctx, p.pool, lobby, respond)
}

func (p Pool) call(RunID) caller { return p }

func (p Pool) send(ctx context.Context, o order) (answers [][]byte, pause time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*pollWait)
	defer cancel()
	responses, err := p.pool.Notify(ctx, lobby, encode(o), librados.NotifyTimeout(pollWait))
	for _, r := range responses {
		if !r.Silent {
			answers = append(answers, r.Payload)
		}
	}
	return answers, pollPause, err
}

func (Pool) hangUp(context.Context) error { return nil }

// answer responds to the notices for a name, until stop is called. ctx covers only this call.
func answer(ctx context.Context, pool *librados.Pool, name string, respond func([]byte) []byte) (stop func(), err error) {
	w, err := pool.Watch(ctx, name)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			n, err := w.Next(ctx)
			if errors.Is(err, librados.ErrWatchLost) {
				continue
			} else if err != nil {
				return
			}
			brief, cancel := context.WithTimeout(ctx, answerTime)
			_ = n.Respond(brief, respond(n.Payload)) // The sender sees the silence, and asks again or gives up.
			cancel()
		}
	}()
	return func() {
		cancel()
		<-done
		_ = w.Close() // A watch that cannot be ended expires.
	}, nil
}

const answerTime = 5 * time.Second
