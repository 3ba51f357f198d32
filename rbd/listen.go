package rbd

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/shoal-storage/shoal/librados"
)

// listen gives heed each notice, or nil if some may have been missed, for as long
// as the Image lives.
func (img *Image) listen(watch *librados.Watch, heed func(*librados.Notice)) {
	defer watch.Close()
	for {
		notice, err := watch.Next(img.life)
		if err != nil && !errors.Is(err, librados.ErrWatchLost) {
			img.end(img.explain(err))
			return
		}
		heed(notice)
	}
}

// announce tells the readers to reload the header, and gives them a moment to. One
// that misses it reloads when it learns that its watch was lost.
func (img *Image) announce(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, answerTime+monitorTime)
	defer cancel()
	img.meta.trace.step(false)
	_, _ = img.meta.pool.Notify(ctx, headerName(img.id), nil, librados.NotifyTimeout(img.readerTime))
}

// heedChange is a reader's response to any notice.
func (img *Image) heedChange(notice *librados.Notice) {
	if err := img.reload(img.life, false); err != nil {
		img.end(err)
	}
	if notice != nil {
		img.respond(notice, nil)
	}
}

// respond works even if the notice has ended the Image. If it fails, the sender
// takes that for silence.
func (img *Image) respond(notice *librados.Notice, payload []byte) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*answerTime)
	defer cancel()
	_ = notice.Respond(ctx, payload)
}

// heedRequest is an owner's response to a notice.
func (img *Image) heedRequest(notice *librados.Notice) {
	if notice == nil {
		return
	}
	r, err := decode[request](notice.Payload)
	switch {
	case err != nil:
		img.respond(notice, encode(finished(err)))
	case r.Op == opPing:
		img.respond(notice, encode(finished(nil)))
	case r.Op == opHandOver:
		img.jobs.handOver.Do(func() { go img.handOver() })
		img.respond(notice, encode(response{}))
	default:
		j := img.job(r)
		if j == nil || !j.awaited.TryLock() {
			img.respond(notice, encode(response{}))
			return
		}
		img.watching.Go(func() {
			select {
			case <-j.done:
			case <-time.After(answerTime / 3):
			}
			j.awaited.Unlock()
			img.jobs.mu.Lock()
			status := j.status
			img.jobs.mu.Unlock()
			img.respond(notice, encode(status))
		})
	}
}

// handOver lets the writes in progress finish, and lets go.
func (img *Image) handOver() {
	ctx, cancel := context.WithTimeout(img.life, briefTime)
	defer cancel()
	_ = img.gate.Acquire(ctx, wholeGate) // Those that take longer are fenced.
	img.end(errorf(ErrNotOwner, "the image has been handed over to another owner"))
	_ = img.close() // If that fails, the other takes over.
}

const (
	maxRunning    = 64
	maxRemembered = 1024
	// abandonTime is how long a job goes on after its sender has last asked for it.
	abandonTime = 15 * time.Second
)

// jobs are the requests of others that an owner is running, or has lately finished.
type jobs struct {
	mu       sync.Mutex
	byID     map[string]*job
	finished []string // Oldest first.
	handOver sync.Once
}

type job struct {
	status  response
	done    chan struct{}
	abandon *time.Timer
	awaited sync.Mutex // Held while a response waits for the job.
}

// job returns the job for a request, which it starts if it is new. It returns nil
// if there are too many.
func (img *Image) job(r request) *job {
	all := &img.jobs
	all.mu.Lock()
	defer all.mu.Unlock()
	if j := all.byID[r.ID]; j != nil {
		j.abandon.Reset(abandonTime)
		return j
	}
	if len(all.byID)-len(all.finished) >= maxRunning {
		return nil
	}
	if all.byID == nil {
		all.byID = make(map[string]*job)
	}
	ctx, cancel := context.WithCancel(img.life)
	j := &job{done: make(chan struct{}), abandon: time.AfterFunc(abandonTime, cancel)}
	all.byID[r.ID], r.remote = j, true
	go func() {
		defer close(j.done)
		defer cancel()
		err := img.explain(img.perform(ctx, r, gather([]Option{OnProgress(func(done, total int64) {
			all.mu.Lock()
			defer all.mu.Unlock()
			j.status.Done, j.status.Total = done, total
		})})))
		all.mu.Lock()
		defer all.mu.Unlock()
		j.abandon.Stop()
		if err != nil && (ctx.Err() != nil || errors.Is(err, errTentative)) {
			// The sender's next notice starts it again, here or at the next owner.
			delete(all.byID, r.ID)
			return
		}
		last := finished(err)
		last.Done, last.Total = j.status.Done, j.status.Total
		j.status = last
		if all.finished = append(all.finished, r.ID); len(all.finished) > maxRemembered {
			delete(all.byID, all.finished[0])
			all.finished = all.finished[1:]
		}
	}()
	return j
}
