package rbd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

const (
	// patience is how long an owner must be silent, while the cluster is not, to
	// lose its image. It leaves a live one time to find a new primary.
	patience = 9 * time.Second
	// answerTime is how long one notice waits for its responses.
	answerTime = time.Second
	// monitorTime is how long the monitors may take before they count as away.
	monitorTime = 3 * time.Second
	// briefTime is how long an owner that is there for one operation is waited for.
	briefTime = 5 * time.Second
	// askEvery spaces the notices to an owner that is silent or has to be waited for.
	askEvery = 100 * time.Millisecond
)

type tenure bool

const (
	lasting tenure = false
	brief   tenure = true // For one operation.
)

// owner is the header's record of who may write.
type owner struct {
	Session rados.SessionID
	Host    string
	PID     int
	Machine string // Equal only where PID means the same process. Empty if unknown.
	Label   string
	Since   int64 // Unix nanoseconds.
	Tenure  tenure
	Yields  bool // It runs a request, which a lasting owner can finish in its place.
}

func (o *owner) holder() Holder {
	return Holder{Host: o.Host, PID: o.PID, Label: o.Label, Since: time.Unix(0, o.Since)}
}

// mailbox is the name that an owner watches. Being its own, no notice to it waits
// for a reader or an earlier owner.
func mailbox(session rados.SessionID) string { return fmt.Sprintf("owner.%016x", uint64(session)) }

// candidate returns an Image that is ready to be recorded as the owner, and its
// watch. That comes first, so that a recorded owner can always be reached.
func candidate(ctx context.Context, s store, e entry, o options, t tenure) (*Image, *librados.Watch, error) {
	img := newImage(s, e)
	img.session, img.gate = s.client().NewSession(), semaphore.NewWeighted(wholeGate)
	img.readerTime = min(2*answerTime, o.patience)
	var watch *librados.Watch
	var err error
	if img.meta, err = s.with(librados.InSession(img.session)); err == nil {
		s.trace.step(false)
		watch, err = img.meta.pool.Watch(ctx, mailbox(img.session.ID()))
	}
	if err != nil {
		_ = img.close() // Nothing was written.
		return nil, nil, err
	}
	img.objects = img.meta.lazyMap(e.ID, 0, maxObjects)
	host, _ := os.Hostname() // It is only shown.
	img.self = encode(owner{
		Session: img.session.ID(), Host: clip(host), PID: os.Getpid(), Machine: machine(),
		Label: clip(o.label), Since: time.Now().UnixNano(), Tenure: t, Yields: o.yields,
	})
	return img, watch, nil
}

func clip(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxName)], "") }

// errOwned says that another became the owner first.
var errOwned = errors.New("the image has another owner")

// seize becomes the owner in place of the one in seen, which is fenced if there is one.
func seize(ctx context.Context, s store, e entry, seen *header, o options, t tenure) (_ *Image, err error) {
	img, watch, err := candidate(ctx, s, e, o, t)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_, _ = watch.Close(), img.close() // The first error says more.
		}
	}()
	guard := librados.IfXattrAbsent(ownerAttr)
	if seen.owner != nil {
		guard = librados.IfXattr(ownerAttr, seen.ownerRaw)
	}
	err = img.meta.do(ctx, headerName(e.ID), librados.IfExists(), guard, librados.SetXattr(ownerAttr, img.self), librados.UseReserve())
	if errors.Is(err, librados.ErrGuard) {
		return nil, errOwned
	} else if err != nil {
		return nil, err
	}
	// Only now can neither of these change any more.
	h, err := img.meta.header(ctx, e.ID)
	if err != nil {
		return nil, err
	}
	switch now, err := s.entry(ctx, byID+e.ID); {
	case errors.Is(err, ErrNoImage) || err == nil && now.Phase != e.Phase:
		return nil, errMoved
	case err != nil:
		return nil, err
	}
	if err := img.install(h, false); err != nil {
		return nil, err
	}
	img.watching.Go(func() { img.listen(watch, img.heedRequest) })
	return img, nil
}

// own makes the caller the owner, unless a live one stays in the way.
func own(ctx context.Context, s store, e entry, o options, t tenure) (*Image, error) {
	ousts := func(holder *owner) bool { return t == lasting && (o.handOver || holder.Yields) }
	choose := func(holder *owner) request {
		if ousts(holder) {
			return request{Op: opHandOver}
		}
		return request{Op: opPing}
	}
	var first time.Time
	return contend(ctx, s, e, o, t, choose, func(holder *owner, _ response) (bool, error) {
		if first.IsZero() {
			first = time.Now()
		}
		if !ousts(holder) && (holder.Tenure == lasting || time.Since(first) > briefTime) {
			return true, &BusyError{Holder: holder.holder()}
		}
		return false, sleep.ForCause(ctx, askEvery/5)
	})
}

// contend sends the image's owner what choose returns, again and again, until heard
// is content with a response. If there is no owner, or it stays silent, the caller
// becomes the owner instead, and gets the Image. But a brief caller leaves a lasting
// owner that may be alive in place: nobody would serve that one's users afterwards.
func contend(ctx context.Context, s store, e entry, o options, t tenure, choose func(*owner) request, heard func(*owner, response) (bool, error)) (*Image, error) {
	var quiet silence
	for {
		h, err := s.header(ctx, e.ID)
		if err != nil {
			return nil, err
		}
		if h.owner != nil {
			start, ended := time.Now(), processEnded(h.owner)
			wait := min(answerTime, o.patience)
			if ended {
				wait /= 4
			}
			answer, err := s.ask(ctx, h.owner, choose(h.owner), wait)
			if err != nil {
				return nil, err
			}
			if answer != nil {
				quiet = silence{}
				if done, err := heard(h.owner, *answer); done || err != nil {
					return nil, err
				}
				continue
			}
			if !ended && !quiet.lasted(ctx, s, h.owner, start, o) {
				if err := sleep.ForCause(ctx, askEvery); err != nil {
					return nil, fmt.Errorf("%w while waiting for %v, which holds the image, to answer", err, h.owner.holder())
				}
				continue
			}
			if !ended && t == brief && h.owner.Tenure == lasting {
				return nil, &BusyError{Holder: h.owner.holder(), Silent: true}
			}
			s.trace.step(true)
			if err := s.pool.Fence(ctx, h.owner.Session); err != nil {
				return nil, err
			}
		}
		if img, err := seize(ctx, s, e, h, o, t); !errors.Is(err, errOwned) {
			return img, err
		}
	}
}

// ask sends an owner a request. The response is nil if none comes in time.
func (s store) ask(ctx context.Context, o *owner, r request, wait time.Duration) (*response, error) {
	s.trace.step(false)
	responses, err := s.pool.Notify(ctx, mailbox(o.Session), encode(r), librados.NotifyTimeout(wait))
	for _, got := range responses {
		if len(got.Payload) > 0 { // A key that only reads can watch too, but say nothing.
			answer, err := decode[response](got.Payload)
			return &answer, err
		}
	}
	return nil, err
}

// silence times an owner's failure to answer. Time counts only while the owner could
// have: watches die with their primary, and an owner needs the monitors to find the next.
type silence struct {
	session  rados.SessionID
	primary  rados.OSDID
	boot     rados.Epoch
	since    time.Time // Zero while the cluster is not known to work.
	last     time.Time
	reported bool
}

// lasted counts a notice, sent at start, that went unanswered, and reports whether
// the owner is now to be taken for dead.
func (q *silence) lasted(ctx context.Context, s store, o *owner, start time.Time, opts options) bool {
	if q.session != o.Session {
		*q = silence{session: o.Session, last: start}
	}
	ctx, cancel := context.WithTimeout(ctx, monitorTime)
	defer cancel()
	_, away := s.client().Pools(ctx)
	at, _ := s.pool.Locate(mailbox(o.Session)) // The next notice reports a pool that has gone.
	now := time.Now()
	if q.since.IsZero() || away != nil || at.Primary != q.primary || at.PrimaryUpFrom != q.boot || now.Sub(q.last) > answerTime+monitorTime {
		q.since = now
	} else if !q.reported {
		// Not at the first notice, which an owner that is just leaving also misses.
		q.reported = true
		opts.onWait(o.holder())
	}
	q.primary, q.boot, q.last = at.Primary, at.PrimaryUpFrom, now
	return now.Sub(q.since) >= opts.patience
}

// briefly runs f as the owner. It is refused while another is.
func briefly(ctx context.Context, s store, e entry, o options, f func(*Image) error) error {
	img, err := own(ctx, s, e, o, brief)
	if err != nil {
		return err
	}
	return img.leave(f(img))
}

// leave ends a brief ownership, whose work had the result err. If letting go fails,
// the work is still done, and the next owner takes over.
func (img *Image) leave(err error) error {
	err = img.explain(err)
	_ = img.close()
	return err
}
