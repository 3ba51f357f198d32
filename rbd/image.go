package rbd

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// Image is an open image, or snapshot. It is safe for concurrent use. Calls that
// overlap in time and place take effect in any order.
type Image struct {
	plain store // Outside the session.
	meta  store
	id    string
	name  string
	at    rados.SnapID // The snapshot that was opened, if any.

	life     context.Context // Its cause is Err.
	end      context.CancelCauseFunc
	watching sync.WaitGroup
	close    func() error

	view     atomic.Pointer[view]
	viewMu   sync.Mutex          // Of those who replace the view.
	turn     *semaphore.Weighted // Of those who change the header or, in a reader, reload it.
	throttle atomic.Pointer[throttle]
	bound    atomic.Pointer[binding] // Of one context that callers use, until it ends.

	// The rest is an owner's.
	session *librados.Session
	self    []byte // The header's owner xattr.
	objects *lazy[objectMap]
	prover  prover
	gate    *semaphore.Weighted // Each change of data takes 1. Taking all drains and holds them.
	copying sync.Map            // Object to a channel that is closed when its copy-up ends.
	jobs    jobs
	// readerTime is how long readers are given to take in a change.
	readerTime time.Duration
	// importing says that the Revert in the header is this owner's own, and tentative.
	// It belongs to whoever has the turn.
	importing bool
}

const wholeGate = math.MaxInt64

// view is what an Image believes at one moment.
type view struct {
	header *header
	top    *layer // Replaced only if reads through the old one may be wrong.
}

func newImage(s store, e entry) *Image {
	img := &Image{plain: s, meta: s, id: e.ID, name: e.Name, turn: semaphore.NewWeighted(1)}
	img.life, img.end = context.WithCancelCause(context.Background())
	img.close = sync.OnceValue(img.release)
	img.prover.img = img
	return img
}

// Open opens an image. ctx covers only this call.
//
// Unless it is ReadOnly or AtSnapshot, the Image becomes the owner. While another
// owner answers, Open fails with a *BusyError. From one that is dead or frozen it
// takes over, within 15 seconds, and that one's late writes are refused. A
// call such as Flatten that holds the image only for want of an owner makes way.
func Open(ctx context.Context, p *librados.Pool, name string, opts ...Option) (img *Image, err error) {
	o := gather(opts)
	snap := take(&o.snapshot)
	err = untilSettled(func() error {
		s, e, err := lookUp(ctx, p, name, o)
		switch {
		case err != nil:
		case o.readOnly || snap != "":
			img, err = openReader(ctx, s, e, snap)
		default:
			img, err = openOwner(ctx, s, e, o)
		}
		return err
	})
	return img, fail("open", p, name, err)
}

func openOwner(ctx context.Context, s store, e entry, o options) (*Image, error) {
	img, err := own(ctx, s, e, o, lasting)
	if err != nil {
		return nil, err
	}
	if err := img.inTurn(ctx, func(ctx context.Context) error { return img.recover(ctx, o) }); err != nil {
		_ = img.close() // The first error says more.
		return nil, err
	}
	return img, nil
}

func openReader(ctx context.Context, s store, e entry, snap string) (_ *Image, err error) {
	img := newImage(s, e)
	// First, so that no change goes unnoticed.
	watch, err := s.pool.Watch(ctx, headerName(e.ID))
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = watch.Close() // It lapses by itself.
		}
	}()
	h, err := s.liveHeader(ctx, e.ID)
	if err != nil {
		return nil, err
	}
	if snap != "" {
		found, err := h.named(snap)
		if err != nil {
			return nil, err
		}
		img.at = found.ID
	}
	if err := img.install(h, false); err != nil {
		return nil, err
	}
	img.watching.Go(func() { img.listen(watch, img.heedChange) })
	return img, nil
}

// install makes h the view. With anew, ancestors are looked up again.
func (img *Image) install(h *header, anew bool) error {
	version := h.head()
	switch {
	case img.at != 0:
		var ok bool
		if version, ok = h.numbered(img.at); !ok {
			img.end(errorf(ErrNoSnapshot, "the snapshot has been removed"))
			return img.Err()
		}
	case !img.ReadOnly() && h.Tentative:
		version = snapshot{Size: h.Size}
	}
	next := &view{header: h}
	if old := img.view.Load(); old != nil && !anew && old.top.at == version.ID && old.top.size == version.Size && old.top.overlap == h.Overlap {
		next.top = old.top
	} else {
		var err error
		if next.top, err = img.meta.layer(img.id, h, version, 0); err != nil {
			return err
		}
		if !img.ReadOnly() {
			next.top.objects, next.top.prover = img.objects, &img.prover
		}
	}
	img.setLimits(h.Limits)
	img.view.Store(next)
	return nil
}

// reload brings the view up to date. An owner's header always is.
func (img *Image) reload(ctx context.Context, anew bool) error {
	if !img.ReadOnly() {
		img.viewMu.Lock()
		defer img.viewMu.Unlock()
		return img.install(img.view.Load().header, anew)
	}
	if err := img.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer img.turn.Release(1)
	h, err := img.meta.liveHeader(ctx, img.id)
	if errors.Is(err, ErrNoImage) {
		img.end(errorf(ErrNoImage, "the image has been removed"))
	}
	if err != nil {
		return err
	}
	return img.install(h, anew)
}

// onTop runs f on the current version, again if that turns out to be out of date:
// an ancestor may have been flattened, and its own parent removed.
func (img *Image) onTop(ctx context.Context, f func(*layer) error) error {
	for tries := 0; ; tries++ {
		top := img.view.Load().top
		err := f(top)
		if err == nil || tries > maxDepth || !vanished(err) {
			return err
		}
		if img.view.Load().top == top {
			if err := img.reload(ctx, true); err != nil {
				return err
			}
		}
	}
}

func vanished(err error) bool {
	return errors.Is(err, ErrNoSnapshot) || errors.Is(err, ErrNoImage) || errors.Is(err, librados.ErrNoPool)
}

// bind returns a context that also ends with the Image.
func (img *Image) bind(ctx context.Context) (context.Context, func()) {
	if ctx == img.life || ctx.Done() == nil {
		return img.life, func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	if img.life.Err() != nil {
		cancel()
	}
	stop := context.AfterFunc(img.life, cancel)
	return ctx, func() { stop(); cancel() }
}

// bindIO is bind for reads and writes. A server passes one context to all of them,
// so they can share one binding.
func (img *Image) bindIO(ctx context.Context) (context.Context, func()) {
	kept, done := img.bound.Load(), ctx.Done()
	if kept != nil && kept.done == done && img.life.Err() == nil {
		return kept.ctx, func() {}
	}
	both, release := img.bind(ctx)
	if both != img.life && (kept == nil || kept.ctx.Err() != nil) && img.bound.CompareAndSwap(kept, &binding{done, both}) {
		context.AfterFunc(both, release)
		return both, func() {}
	}
	return both, release
}

// binding is a context that ends with a caller's, whose Done is done, or with the Image.
type binding struct {
	done <-chan struct{}
	ctx  context.Context
}

// explain replaces an error that follows from the Image's end by the reason for that.
func (img *Image) explain(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, librados.ErrFenced) {
		img.end(ErrNotOwner)
	}
	if img.life.Err() != nil {
		return img.Err()
	}
	return err
}

func (img *Image) fail(op string, err error) error {
	return fail(op, img.plain.user, img.name, img.explain(err))
}

// Name returns the name by which the image was opened.
func (img *Image) Name() string { return img.name }

// Size returns the image's current size in bytes.
func (img *Image) Size() int64 { return img.view.Load().top.size }

// ReadOnly reports whether the Image was opened ReadOnly or AtSnapshot.
func (img *Image) ReadOnly() bool { return img.session == nil }

// Done is closed when the Image stops working. It must still be closed.
func (img *Image) Done() <-chan struct{} { return img.life.Done() }

// Err is nil until Done is closed, and then says why. It matches ErrNotOwner,
// ErrNoImage, ErrNoSnapshot or fs.ErrClosed, or is an error of librados.
func (img *Image) Err() error { return context.Cause(img.life) }

// Close ends the calls in progress, and gives up ownership. If the cluster is away
// it fails after some seconds, and the next owner has to take over. No write that
// was acknowledged is at risk. Further calls return the same result.
func (img *Image) Close() error { return fail("close", img.plain.user, img.name, img.close()) }

const closeTime = 8 * time.Second

func (img *Image) release() error {
	img.end(errorf(fs.ErrClosed, "the image is closed"))
	defer img.watching.Wait()
	if img.ReadOnly() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTime)
	defer cancel()
	// No write may land once the header says that there is no owner.
	if err := img.session.Close(ctx); err != nil {
		return err
	}
	if img.self == nil {
		return nil
	}
	err := img.plain.do(ctx, headerName(img.id), librados.IfXattr(ownerAttr, img.self), librados.RemoveXattr(ownerAttr), librados.UseReserve())
	if errors.Is(err, librados.ErrGuard) {
		return nil
	}
	return err
}

// inTurn runs an owner's operation on the header, one at a time. If ctx ends, it
// returns while a step that cannot be abandoned goes on.
func (img *Image) inTurn(ctx context.Context, op func(context.Context) error) error {
	if img.ReadOnly() {
		return ErrReadOnly
	}
	ctx, cancel := img.bind(ctx)
	defer cancel()
	if err := img.turn.Acquire(ctx, 1); err != nil {
		return img.explain(err)
	}
	done := make(chan error, 1)
	go func() {
		defer img.turn.Release(1)
		done <- op(ctx)
	}()
	select {
	case err := <-done:
		return img.explain(err)
	case <-ctx.Done():
		return img.explain(context.Cause(ctx))
	}
}

// drained runs f while no data is being changed.
func (img *Image) drained(ctx context.Context, f func() error) error {
	// A write that waits for a PG that is down must not keep all others waiting.
	for wait := 2 * time.Second; ; wait = min(2*wait, time.Minute) {
		brief, cancel := context.WithTimeout(ctx, wait)
		err := img.gate.Acquire(brief, wholeGate)
		cancel()
		if err == nil {
			defer img.gate.Release(wholeGate)
			return f()
		}
		if err := sleep.ForCause(ctx, wait); err != nil {
			return err
		}
	}
}

// recover finishes what an earlier operation, or owner, left undone. The caller has the turn.
func (img *Image) recover(ctx context.Context, o options) error {
	if img.view.Load().header.Removing {
		return errRemoving
	}
	if err := img.revert(ctx, o); err != nil {
		return err
	}
	if err := img.trim(ctx, o); err != nil {
		return err
	}
	// These only free space, and must not keep the image from use while the monitors
	// or the parent's pool are away. The header keeps them on record.
	brief, cancel := context.WithTimeout(ctx, monitorTime)
	defer cancel()
	_ = img.sweep(brief)
	_ = img.leaveParent(brief)
	return nil
}
