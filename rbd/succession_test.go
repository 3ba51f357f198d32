package rbd

import (
	"errors"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
)

func TestDeposedOwnerTrustsNoHole(t *testing.T) {
	ctx, p := t.Context(), newPool(t)
	create(t, p, "base", 4*ObjectSize)
	base := open(t, p, "base")
	put(t, base, ObjectSize, []byte("parent"))
	must(t, base.CreateSnapshot(ctx, "s"))
	const hole = 2 * ObjectSize
	for name, call := range map[string]func(*Image) error{
		"read":         func(img *Image) error { return img.Read(ctx, make([]byte, 3), hole) },
		"read parent":  func(img *Image) error { return img.Read(ctx, make([]byte, 3), ObjectSize) },
		"discard":      func(img *Image) error { return img.Discard(ctx, hole, ObjectSize) },
		"write zeroes": func(img *Image) error { return img.WriteZeroes(ctx, hole, 3) },
		"extents": func(img *Image) error {
			for _, err := range img.Extents(ctx, ObjectSize, 2*ObjectSize) {
				return err
			}
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			must(t, Clone(ctx, p, "base", "s", p, name))
			old := deaf(t, elsewhere(t, p), name, func(*owner) {})
			must(t, call(old)) // It now has the maps.
			next := open(t, p, name, impatient)
			put(t, next, ObjectSize, []byte("new"))
			put(t, next, hole, []byte("new"))
			refused(t, call(old), ErrNotOwner)
		})
	}
}

func TestProofsAreSharedButNeverOld(t *testing.T) {
	ctx, p := t.Context(), newPool(t)
	create(t, p, "disk", 1<<20)
	var stall atomic.Bool
	stalled, resume := make(chan struct{}), make(chan struct{})
	img := open(t, p, "disk", traced(func(bool) {
		if stall.CompareAndSwap(true, false) {
			close(stalled)
			<-resume
		}
	}))
	stall.Store(true)
	first := img.prover.ask()
	<-stalled
	a, b := img.prover.ask(), img.prover.ask()
	close(resume)
	if a == first || a != b {
		t.Fatal("those who ask while a proof is under way must share the next")
	}
	must(t, errors.Join(first.wait(ctx), a.wait(ctx)))
}

func TestCommandsSpareASilentOwner(t *testing.T) {
	ctx, p := t.Context(), newPool(t)
	create(t, p, "disk", 1<<20)
	must(t, CreateSnapshot(ctx, p, "disk", "s"))
	paused := deaf(t, elsewhere(t, p), "disk", func(o *owner) { o.Label = "paused" })
	inbox, err := paused.meta.pool.Watch(ctx, mailbox(paused.session.ID()))
	must(t, err)
	defer inbox.Close()
	for _, err := range []error{
		CreateSnapshot(ctx, p, "disk", "cron", impatient),
		RemoveSnapshot(ctx, p, "disk", "s", impatient),
		Resize(ctx, p, "disk", 1, impatient),
		SetLimits(ctx, p, "disk", Limits{IOPS: 1}, impatient),
		Flatten(ctx, p, "disk", impatient),
		Rollback(ctx, p, "disk", "s", impatient),
		Remove(ctx, p, "disk", impatient),
		second(Trash(ctx, p, "disk", impatient)),
	} {
		refused(t, err, ErrBusy, "paused", "does not answer")
	}
	put(t, paused, 0, []byte("awake"))
	notice, err := inbox.Next(ctx)
	must(t, err)
	if r, err := decode[request](notice.Payload); err != nil || r.Op != opPing {
		t.Fatalf("the owner wakes to a request that has failed: %+v, %v", r, err)
	}

	if machine() != "" {
		gone := exec.Command(os.Args[0], "-test.run=^$")
		must(t, gone.Run())
		deaf(t, p, "disk", func(o *owner) { o.PID = gone.Process.Pid })
		must(t, CreateSnapshot(ctx, p, "disk", "cron"))
	}
}

func TestRequestMakesWayForAWriter(t *testing.T) {
	ctx, p := t.Context(), newPool(t)
	setUpCrash(t, p)
	stalled, resume, flattened := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	stall := sync.OnceFunc(func() {
		close(stalled)
		<-resume
	})
	other := elsewhere(t, p)
	go func() { flattened <- Flatten(ctx, other, "disk", OnProgress(func(_, _ int64) { stall() })) }()
	<-stalled
	holder := stat(t, p, "disk").Owner
	img, err := Open(ctx, p, "disk")
	close(resume)
	must(t, err)
	defer img.Close()
	must(t, <-flattened)
	if holder.Label != "flatten" {
		t.Errorf("the image was held by %v", holder)
	}
	must(t, Remove(ctx, p, "base"))
	holds(t, img, 0, crashHead)
}
