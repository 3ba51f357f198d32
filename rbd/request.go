package rbd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/shoal-storage/shoal/internal/imagenames"
	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

type operation string

const (
	opPing           operation = "ping"
	opHandOver       operation = "hand over"
	opSnapshot       operation = "snapshot"
	opRemoveSnapshot operation = "remove snapshot"
	opResize         operation = "resize"
	opFlatten        operation = "flatten"
	opLimit          operation = "limit"
)

// request is work for an image's owner. Its sender repeats it until it is done. One
// owner runs an ID once, and the next can run it again without harm.
type request struct {
	ID     string
	Op     operation
	Name   string       `msgpack:",omitempty"` // Of a snapshot.
	Snap   rados.SnapID `msgpack:",omitempty"` // To remove.
	Size   int64        `msgpack:",omitempty"`
	Limits Limits

	remote bool
}

// response says how a request stands.
type response struct {
	Finished    bool
	Error       string `msgpack:",omitempty"`
	Kind        int    `msgpack:",omitempty"` // One more than the error's place in kinds.
	Done, Total int64
}

// kinds are the errors that keep their identity in a response. The first that matches counts.
// Their places are sent, so a new one goes last.
var kinds = []error{
	ErrNoImage, ErrNoSnapshot, ErrHasChildren, fs.ErrExist, fs.ErrInvalid, fs.ErrPermission, errors.ErrUnsupported,
	librados.ErrOverQuota, librados.ErrNoSpace, librados.ErrTooLarge, librados.ErrCorrupt, librados.ErrNoPool,
}

func finished(err error) response {
	if err == nil {
		return response{Finished: true}
	}
	const longest = 3000
	text := err.Error()
	return response{
		Finished: true,
		Error:    strings.ToValidUTF8(text[:min(len(text), longest)], ""),
		Kind:     1 + slices.IndexFunc(kinds, func(kind error) bool { return errors.Is(err, kind) }),
	}
}

func (r response) err() error {
	switch {
	case r.Error == "":
		return nil
	case r.Kind < 1 || r.Kind > len(kinds):
		return errors.New(r.Error)
	}
	return errorf(kinds[r.Kind-1], "%s", r.Error)
}

func (r request) check() error {
	switch r.Op {
	case opSnapshot:
		return checkName("snapshot", r.Name)
	case opResize:
		return checkSize(r.Size)
	case opLimit:
		return r.Limits.check()
	case opRemoveSnapshot, opFlatten:
		return nil
	}
	return errorf(errors.ErrUnsupported, "the image's owner does not know the request %.40q; upgrade it", r.Op)
}

// submit has an image's owner perform r, or else performs it as the owner.
func submit(ctx context.Context, p *librados.Pool, name string, r request, o options) error {
	if err := r.check(); err != nil {
		return err
	}
	r.ID = imagenames.NewID()
	return untilSettled(func() error {
		s, e, err := lookUp(ctx, p, name, o)
		if err != nil {
			return err
		}
		if r.Op == opRemoveSnapshot {
			if r.Snap, err = s.doomed(ctx, e, r.Name); err != nil {
				return err
			}
		}
		for {
			img, err := deliver(ctx, s, e, r, o)
			if img == nil {
				return err
			}
			if err := img.leave(img.perform(ctx, r, o)); !errors.Is(err, ErrNotOwner) {
				return err
			}
			if err := s.awaitSuccessor(ctx, e, img.session.ID()); err != nil {
				return err
			}
		}
	})
}

// deliver has the owner perform r. If there is none, it returns the caller's Image.
func deliver(ctx context.Context, s store, e entry, r request, o options) (*Image, error) {
	// An owner gets r only once it has answered. One that is paused would find r when
	// it wakes, and perform it after the caller was told that it had failed.
	var awake rados.SessionID
	choose := func(holder *owner) request {
		if holder.Session != awake {
			return request{Op: opPing}
		}
		return r
	}
	o.yields = true
	img, err := contend(ctx, s, e, o.doing(string(r.Op)), brief, choose, func(holder *owner, answer response) (bool, error) {
		if holder.Session != awake {
			awake = holder.Session
			return false, nil
		}
		if o.onProgress(answer.Done, answer.Total); answer.Finished {
			return true, answer.err()
		}
		return false, sleep.ForCause(ctx, askEvery)
	})
	if busy, ok := errors.AsType[*BusyError](err); ok && busy.Silent && awake != 0 {
		err = fmt.Errorf("%w; the request was sent, and may still be carried out", err)
	}
	return img, err
}

// awaitSuccessor gives the one who asked for an image time to take it, before the
// owner that made way contends for it again.
func (s store) awaitSuccessor(ctx context.Context, e entry, former rados.SessionID) error {
	for start := time.Now(); time.Since(start) < 2*answerTime; {
		h, err := s.header(ctx, e.ID)
		if err != nil || h.owner != nil && h.owner.Session != former {
			return err
		}
		if err := sleep.ForCause(ctx, askEvery/5); err != nil {
			return err
		}
	}
	return nil
}

// errTentative puts off what would disturb a change that may yet be undone.
var errTentative = errorf(ErrBusy, "an import into the image is under way")

// perform runs a request in the owner.
func (img *Image) perform(ctx context.Context, r request, o options) error {
	if err := cmp.Or(o.unheeded(), r.check()); err != nil {
		return err
	}
	step := func(op func(context.Context) error) error {
		return img.inTurn(ctx, func(ctx context.Context) error {
			switch h := img.view.Load().header; {
			case h.Removing:
				return errRemoving
			case img.importing && (r.remote || r.Op != opResize):
				return errTentative
			case !img.importing && r.Op != opRemoveSnapshot && r.Op != opLimit:
				// Those two must work even where a full cluster keeps a rollback from finishing.
				if err := img.recover(ctx, o); err != nil {
					return err
				}
			}
			return op(ctx)
		})
	}
	switch r.Op {
	case opSnapshot:
		return step(func(ctx context.Context) error { return img.createSnapshot(ctx, r) })
	case opRemoveSnapshot:
		return step(func(ctx context.Context) error { return img.removeSnapshot(ctx, r) })
	case opResize:
		return step(func(ctx context.Context) error { return img.resize(ctx, r.Size, o) })
	case opLimit:
		return step(func(ctx context.Context) error {
			defer img.announce(ctx)
			return img.commit(func(h *header) { h.Limits = r.Limits })
		})
	}
	// A flatten copies outside its turn, so that it keeps no snapshot waiting.
	if err := step(func(context.Context) error { return nil }); err != nil {
		return err
	}
	bound, cancel := img.bind(ctx)
	defer cancel()
	if err := img.copyUpFrom(bound, 0, o); err != nil {
		return err
	}
	return step(img.detach)
}
