package rbd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/shoal-storage/shoal/librados"
)

// The crash tests start from image "disk", a clone of "base@gold" that has
// snapshot "old" and was written since.
const crashSize = ObjectSize + 50_000

var crashGold, crashOld, crashHead, crashEdited = func() (gold, old, head, edited []byte) {
	gold = make([]byte, crashSize)
	copy(gold, noise(1, 9000))
	copy(gold[ObjectSize:], noise(2, 9000))
	old = bytes.Clone(gold)
	copy(old[100:], "old")
	head = resized(old, 2*ObjectSize+10)
	copy(head[100:], "new")
	copy(head[2*ObjectSize:], "new")
	edited = resized(head, 5000)
	copy(edited, "edit")
	return gold, old, head, edited
}()

func setUpCrash(t *testing.T, p *librados.Pool) {
	ctx := t.Context()
	must(t, createFilled(ctx, p, "base", crashSize, gather(nil), func(img *Image) error {
		put(t, img, 0, crashGold[:9000])
		put(t, img, ObjectSize, crashGold[ObjectSize:][:9000])
		return img.CreateSnapshot(ctx, "gold")
	}))
	must(t, Clone(ctx, p, "base", "gold", p, "disk"))
	img := open(t, p, "disk")
	put(t, img, 100, []byte("old"))
	must(t, img.CreateSnapshot(ctx, "old"))
	must(t, img.Resize(ctx, int64(len(crashHead))))
	put(t, img, 100, []byte("new"))
	put(t, img, 2*ObjectSize, []byte("new"))
	must(t, img.Close())
}

type crashCase struct {
	name string
	run  func(ctx context.Context, p *librados.Pool, opts ...Option) error
	// again is what a repeat may say if the first run had got far enough.
	again error
	// image is the one that changes from before to after. Nil means absent.
	image         string
	before, after []byte
	snapshots     int
	detached      bool
}

var crashCases = []crashCase{
	{name: "create", image: "new", after: make([]byte, 10), again: fs.ErrExist,
		run: func(ctx context.Context, p *librados.Pool, opts ...Option) error {
			return Create(ctx, p, "new", 10, opts...)
		}},
	{name: "clone", image: "new", after: crashOld, again: fs.ErrExist,
		run: func(ctx context.Context, p *librados.Pool, opts ...Option) error {
			return Clone(ctx, p, "disk", "old", p, "new", opts...)
		}},
	{name: "copy", image: "new", after: crashGold, again: fs.ErrExist,
		run: func(ctx context.Context, p *librados.Pool, opts ...Option) error {
			return Copy(ctx, p, "base", p, "new", opts...)
		}},
	{name: "rename", image: "new", after: crashHead, snapshots: 1, again: ErrNoImage,
		run: func(ctx context.Context, p *librados.Pool, opts ...Option) error {
			return Rename(ctx, p, "disk", "new", opts...)
		}},
	{name: "remove", image: "disk", before: crashHead, again: ErrNoImage, detached: true,
		run: func(ctx context.Context, p *librados.Pool, opts ...Option) error {
			return Remove(ctx, p, "disk", opts...)
		}},
	{name: "trash and purge", image: "disk", before: crashHead, again: ErrNoImage, detached: true,
		run: func(ctx context.Context, p *librados.Pool, opts ...Option) error {
			if _, err := Trash(ctx, p, "disk", opts...); orAbsent(err) != nil {
				return err
			}
			return Purge(ctx, p, "disk", opts...)
		}},
	{name: "snapshot", image: "disk", before: crashHead, after: crashHead, snapshots: 2, again: fs.ErrExist,
		run: func(ctx context.Context, p *librados.Pool, opts ...Option) error {
			return CreateSnapshot(ctx, p, "disk", "s", opts...)
		}},
	{name: "remove snapshot", image: "disk", before: crashHead, after: crashHead, again: ErrNoSnapshot,
		run: func(ctx context.Context, p *librados.Pool, opts ...Option) error {
			return RemoveSnapshot(ctx, p, "disk", "old", opts...)
		}},
	{name: "shrink", image: "disk", before: crashHead, after: crashHead[:101], snapshots: 1,
		run: func(ctx context.Context, p *librados.Pool, opts ...Option) error {
			return Resize(ctx, p, "disk", 101, opts...)
		}},
	{name: "rollback", image: "disk", before: crashHead, after: crashOld, snapshots: 1,
		run: func(ctx context.Context, p *librados.Pool, opts ...Option) error {
			return Rollback(ctx, p, "disk", "old", opts...)
		}},
	{name: "flatten", image: "disk", before: crashHead, after: crashHead, snapshots: 1, detached: true,
		run: func(ctx context.Context, p *librados.Pool, opts ...Option) error {
			return Flatten(ctx, p, "disk", opts...)
		}},
	{name: "atomic change", image: "disk", before: crashHead, after: crashEdited, snapshots: 2, again: fs.ErrExist,
		run: func(ctx context.Context, p *librados.Pool, opts ...Option) error {
			img, err := Open(ctx, p, "disk", opts...)
			if err != nil {
				return err
			}
			defer img.Close()
			return img.atomically(ctx, "end", func() error {
				return errors.Join(img.Write(ctx, []byte("edit"), 0), img.Resize(ctx, 5000))
			})
		}},
}

// Each operation loses its client before each of its changes in turn.
func TestInterruptedAtEveryStep(t *testing.T) {
	for i, c := range crashCases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			pool := newPool(t)
			step, stride := 1, 1
			if testing.Short() {
				step, stride = 1+i%5, 5
			}
			for crashed := true; crashed; step += stride {
				p, err := pool.With(librados.InNamespace(fmt.Sprint(step)))
				must(t, err)
				t.Log("at step", step)
				crashed = c.interrupt(t, p, step)
			}
		})
	}
}

func (c crashCase) interrupt(t *testing.T, p *librados.Pool, step int) (crashed bool) {
	ctx := t.Context()
	setUpCrash(t, p)
	ids := []string{stat(t, p, "base").ID, stat(t, p, "disk").ID}
	victim := elsewhere(t, p)
	var steps atomic.Int64
	err := c.run(ctx, victim, traced(func(changes bool) {
		if changes && steps.Add(1) >= int64(step) {
			victim.Client().Close()
		}
	}))
	if crashed = steps.Load() >= int64(step); !crashed {
		must(t, err)
	}

	seen := c.after
	if got := sample(t, p, c.image, ReadOnly()); bytes.Equal(got, sampleOf(c.before)) {
		seen = c.before
	} else {
		sameBytes(t, "the image after the crash", got, sampleOf(c.after))
	}
	if seen != nil && step%2 == 0 {
		sameBytes(t, "what the next owner sees", sample(t, p, c.image, impatient), sampleOf(seen))
		if info := stat(t, p, c.image); info.Pending != "" {
			t.Fatalf("the next owner has left %+v", info)
		}
	}
	if err := c.run(ctx, p, impatient); err != nil {
		refused(t, err, c.again)
	}
	sameBytes(t, "the image after the repeat", sample(t, p, c.image, ReadOnly()), sampleOf(c.after))
	listed(t, p, nil, Unfinished())
	if c.after != nil {
		c.checkWhole(t, p)
	}
	if children, err := Children(ctx, p, "base"); err != nil || (len(children) == 0) != c.detached {
		t.Fatalf("the parent's children are %v, %v", children, err)
	}

	for _, name := range []string{"new", "disk", "base"} {
		must(t, orAbsent(Remove(ctx, p, name, impatient)))
	}
	if left := stored(t, p); len(left) > 0 || setSize(t, p, ids[0])+setSize(t, p, ids[1]) > 0 {
		t.Fatalf("snapshots or the objects %q are left", left)
	}
	return crashed
}

// sample returns an image's size and the start of each object, which is all that
// these tests write. It is nil if there is no such image.
func sample(t *testing.T, p *librados.Pool, name string, opt Option) []byte {
	img, err := Open(t.Context(), p, name, opt)
	if errors.Is(err, ErrNoImage) {
		return nil
	}
	must(t, err)
	defer img.Close()
	return sampleAt(img.Size(), func(b []byte, off int64) { must(t, img.Read(t.Context(), b, off)) })
}

func sampleOf(image []byte) []byte {
	if image == nil {
		return nil
	}
	return sampleGrown(image, int64(len(image)))
}

func sampleGrown(image []byte, size int64) []byte {
	return sampleAt(size, func(b []byte, off int64) { copy(b, image[min(off, int64(len(image))):]) })
}

func sampleAt(size int64, read func(b []byte, off int64)) []byte {
	all := fmt.Append(nil, size)
	for off := int64(0); off < size; off += ObjectSize {
		b := make([]byte, min(10_000, size-off))
		read(b, off)
		all = append(all, b...)
	}
	return all
}

func (c crashCase) checkWhole(t *testing.T, p *librados.Pool) {
	info := stat(t, p, c.image)
	if n := setSize(t, p, info.ID); info.Pending != "" || n != c.snapshots || len(info.Snapshots) != n {
		t.Fatalf("the set has %d snapshots, want %d, in %+v", n, c.snapshots, info)
	}
	if slices.ContainsFunc(info.Snapshots, func(s Snapshot) bool { return s.Name == "old" }) {
		sameBytes(t, "the snapshot", sample(t, p, c.image, AtSnapshot("old")), sampleOf(crashOld))
	}
	must(t, Resize(t.Context(), p, c.image, 3*ObjectSize, impatient))
	sameBytes(t, "the grown image", sample(t, p, c.image, ReadOnly()), sampleGrown(c.after, 3*ObjectSize))
}

func TestFailedChangesLeaveNothing(t *testing.T) {
	ctx, p, failure := t.Context(), newPool(t), errors.New("failure")
	setUpCrash(t, p)
	img := open(t, p, "disk")
	doomed, cancel := context.WithCancel(ctx)
	defer cancel()
	waiting := make(chan error, 1)
	refused(t, img.atomically(doomed, "end", func() error {
		put(t, img, 0, []byte("edit"))
		must(t, img.Resize(ctx, 5000))
		sameBytes(t, "what readers see meanwhile", contents(t, p, "disk", ""), crashHead)
		go func() { waiting <- CreateSnapshot(ctx, p, "disk", "later") }()
		cancel()
		return failure
	}), failure)
	holds(t, img, 0, crashHead)
	must(t, <-waiting)
	sameBytes(t, "a snapshot asked for meanwhile", contents(t, p, "disk", "later"), crashHead)

	before := len(stored(t, p))
	refused(t, createFilled(ctx, p, "new", 100, gather(nil), func(img *Image) error {
		put(t, img, 0, []byte("data"))
		listed(t, p, []string{"base", "disk"})
		listed(t, p, []string{"new"}, Unfinished())
		refused(t, second(Open(ctx, p, "new")), ErrNoImage, "creation")
		return failure
	}), failure)
	listed(t, p, nil, Unfinished())
	if after := stored(t, p); len(after) != before {
		t.Fatalf("the objects are %q, want %d", after, before)
	}
}
