package rbd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/shoal-storage/shoal/internal/diffstream"
	"github.com/shoal-storage/shoal/librados"
)

// piped hides that a reader can seek.
func piped(b []byte) io.Reader { return struct{ io.Reader }{bytes.NewReader(b)} }

func diffOf(t *testing.T, p *librados.Pool, name, from, to string) []byte {
	t.Helper()
	var out bytes.Buffer
	must(t, ExportDiff(t.Context(), p, name, &out, FromSnapshot(from), AtSnapshot(to)))
	return out.Bytes()
}

// diffSource changes an image at random, and keeps what each snapshot must hold.
type diffSource struct {
	t     *testing.T
	rng   *rand.Rand
	img   *Image
	model []byte
	snaps [][]byte
}

func diffSnap(i int) string {
	if i < 0 {
		return ""
	}
	return fmt.Sprint("s", i)
}

// point favours the edges of objects.
func (s *diffSource) point(limit int64) int64 {
	if s.rng.IntN(2) == 0 {
		return s.rng.Int64N(limit + 1)
	}
	return min(limit, max(0, s.rng.Int64N(4)*ObjectSize+(s.rng.Int64N(3)-1)*s.rng.Int64N(9000)))
}

func (s *diffSource) step() {
	t, ctx, size := s.t, s.t.Context(), int64(len(s.model))
	off := s.point(size)
	switch n := s.rng.IntN(12); {
	case n < 6:
		data := noise(s.rng.Uint64(), min(size-off, 1+s.rng.Int64N(200<<10)))
		if n == 0 {
			clear(data[len(data)/8:])
		}
		put(t, s.img, off, data)
		copy(s.model[off:], data)
	case n < 9:
		n := s.point(size-off) >> (s.rng.IntN(2) * 8)
		must(t, s.img.Discard(ctx, off, n))
		clear(s.model[off:][:n])
	case n < 11:
		size = s.point(2*ObjectSize + 1<<20)
		must(t, s.img.Resize(ctx, size))
		s.model = append(s.model, make([]byte, size)...)[:size]
	case len(s.snaps) > 0:
		i := s.rng.IntN(len(s.snaps))
		must(t, s.img.Rollback(ctx, diffSnap(i)))
		s.model = slices.Clone(s.snaps[i])
	}
}

func TestDiffsReplayAHistory(t *testing.T) {
	seeds, generations := uint64(2), 3
	if testing.Short() {
		seeds, generations = 1, 1
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			p, ctx := newPool(t), t.Context()
			s := &diffSource{t: t, rng: rand.New(rand.NewPCG(seed, 19)), model: make([]byte, 2*ObjectSize+12345)}
			name := "image"
			create(t, p, name, int64(len(s.model)))
			for generation := range generations {
				s.img, s.snaps = open(t, p, name), nil
				for i := range 4 {
					for range 8 {
						s.step()
					}
					if generation == 2 && i == 1 {
						must(t, s.img.Flatten(ctx))
					}
					must(t, s.img.CreateSnapshot(ctx, diffSnap(i)))
					s.snaps = append(s.snaps, slices.Clone(s.model))
				}
				s.step()
				s.replay(p, name)
				parent := s.rng.IntN(len(s.snaps))
				must(t, Clone(ctx, p, name, diffSnap(parent), p, name+"+"))
				name, s.model = name+"+", s.snaps[parent]
			}
		})
	}
}

// replay rebuilds the image twice: snapshot by snapshot, and skipping some.
func (s *diffSource) replay(p *librados.Pool, name string) {
	t, ctx := s.t, s.t.Context()
	for _, chain := range [][]int{{0, 1, 2, 3}, {s.rng.IntN(2), 3}} {
		create(t, p, "copy", s.point(3*ObjectSize))
		from := -1
		for _, to := range chain {
			must(t, ImportDiff(ctx, p, "copy", piped(diffOf(t, p, name, diffSnap(from), diffSnap(to)))))
			from = to
		}
		must(t, ImportDiff(ctx, p, "copy", bytes.NewReader(diffOf(t, p, name, diffSnap(from), ""))))
		for _, i := range chain {
			sameBytes(t, fmt.Sprintf("%s@s%d through %v", name, i, chain), contents(t, p, "copy", diffSnap(i)), s.snaps[i])
		}
		var raw bytes.Buffer
		must(t, Export(ctx, p, "copy", &raw))
		sameBytes(t, name, raw.Bytes(), s.model)
		must(t, Remove(ctx, p, "copy"))
	}
}

func TestDiffsAreSmallAndReachFar(t *testing.T) {
	const far = 700 << 40
	p, ctx := newPool(t), t.Context()
	create(t, p, "a", MaxSize)
	create(t, p, "b", 0)
	img := open(t, p, "a")
	data := noise(1, 1<<20)
	put(t, img, far, data)
	must(t, img.CreateSnapshot(ctx, "one"))
	copy(data[8192:], noise(2, 4096))
	put(t, img, far+8192, data[8192:][:4096])
	full, change := diffOf(t, p, "a", "", "one"), diffOf(t, p, "a", "one", "")
	if len(full) > len(data)+100 || len(change) > 4096+100 {
		t.Errorf("the diffs have %d and %d bytes", len(full), len(change))
	}
	must(t, ImportDiff(ctx, p, "b", piped(full)))
	must(t, ImportDiff(ctx, p, "b", piped(change)))
	holds(t, open(t, p, "b"), far, data)
	refused(t, ExportDiff(ctx, p, "a", io.Discard, FromSnapshot("none")), ErrNoSnapshot)
}

func TestDiffRecordsApplyInOrder(t *testing.T) {
	p, rng := newPool(t), rand.New(rand.NewPCG(1, 2))
	model := make([]byte, ObjectSize+200<<10)
	var stream bytes.Buffer
	w := diffstream.NewWriter(&stream, diffstream.Header{Size: int64(len(model))})
	for i := range 60 {
		off, data := ObjectSize-100<<10+rng.Int64N(200<<10), noise(uint64(i), rng.Int64N(100<<10))
		if i%3 > 0 && i%2 > 0 {
			clear(data)
		}
		if copy(model[off:], data); i%6 == 1 {
			must(t, w.Zero(off, int64(len(data))))
		} else {
			must(t, w.Data(off, data))
		}
	}
	must(t, w.End())
	create(t, p, "a", 0)
	must(t, ImportDiff(t.Context(), p, "a", &stream))
	sameBytes(t, "the image", contents(t, p, "a", ""), model)
}

// diffTarget makes an image "target" at snapshot "one", and a diff from there that
// writes, discards and shrinks.
func diffTarget(t *testing.T) (p *librados.Pool, full, diff, before, after []byte) {
	p, ctx := newPool(t), t.Context()
	create(t, p, "source", 3*ObjectSize)
	img := open(t, p, "source")
	for i := range int64(3) {
		put(t, img, i*ObjectSize, noise(uint64(i), 200<<10))
	}
	must(t, img.CreateSnapshot(ctx, "one"))
	put(t, img, 100, noise(7, 100<<10))
	must(t, img.Discard(ctx, ObjectSize, 100<<10))
	put(t, img, ObjectSize+1<<20, noise(8, 100<<10))
	must(t, img.Resize(ctx, 2*ObjectSize))
	must(t, img.CreateSnapshot(ctx, "two"))
	create(t, p, "target", 0)
	full = diffOf(t, p, "source", "", "one")
	must(t, ImportDiff(ctx, p, "target", piped(full)))
	return p, full, diffOf(t, p, "source", "one", "two"), contents(t, p, "source", "one"), contents(t, p, "source", "two")
}

// actAtEnd is a reader that does something in place of giving bytes.
type actAtEnd func()

func (f actAtEnd) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

func TestBadDiffsLeaveTheImageAsItWas(t *testing.T) {
	p, _, diff, before, after := diffTarget(t)
	ctx := t.Context()
	unchanged := func(what string) {
		t.Helper()
		sameBytes(t, what, contents(t, p, "target", ""), before)
		if info := stat(t, p, "target"); len(info.Snapshots) != 1 || info.Pending != "" || info.Owner != nil || setSize(t, p, info.ID) != 1 {
			t.Fatalf("%s left %+v", what, info)
		}
	}
	end := len(diff) - 1
	for i, bad := range [][]byte{nil, diff[:20], diff[:end/2], diff[:end], append(diff[:end:end], 'q'), slices.Concat(diff, diff)} {
		for _, src := range []io.Reader{piped(bad), bytes.NewReader(bad)} {
			refused(t, ImportDiff(ctx, p, "target", src), ErrBadDiff)
			unchanged(fmt.Sprint("bad diff ", i))
		}
	}
	broken := errors.New("broken")
	refused(t, ImportDiff(ctx, p, "target", io.MultiReader(piped(diff[:end]), iotest.ErrReader(broken))), broken)
	unchanged("a failed read")

	stopped, stop := context.WithCancel(ctx)
	defer stop()
	refused(t, ImportDiff(stopped, p, "target", io.MultiReader(piped(diff[:end]), actAtEnd(func() {
		sameBytes(t, "a reader meanwhile", contents(t, p, "target", ""), before)
		stop()
	}), piped(diff[end:]))), context.Canceled)
	unchanged("an interruption")

	must(t, ImportDiff(ctx, p, "target", piped(diff)))
	sameBytes(t, "the new snapshot", contents(t, p, "target", "two"), after)
	refused(t, ImportDiff(ctx, p, "target", piped(diff)), fs.ErrExist, "two")
}

func TestDiffNeedsItsBase(t *testing.T) {
	p, full, diff, before, after := diffTarget(t)
	ctx := t.Context()
	wrongBase := func(name string, diff []byte, want BaseError) {
		t.Helper()
		was := contents(t, p, name, "")
		err := ImportDiff(ctx, p, name, piped(diff))
		if got, ok := errors.AsType[*BaseError](err); !ok || *got != want {
			t.Fatalf("got %v, want %v", err, &want)
		}
		sameBytes(t, name, contents(t, p, name, ""), was)
	}
	for _, change := range []func(*Image) error{
		func(img *Image) error { return img.Write(ctx, []byte{^before[5]}, 5) },
		func(img *Image) error { return img.Write(ctx, []byte{1}, 3*ObjectSize-1) },
		func(img *Image) error { return img.Discard(ctx, 4096, 4096) },
		func(img *Image) error { return img.Discard(ctx, ObjectSize, ObjectSize) },
		func(img *Image) error { return img.Resize(ctx, 3*ObjectSize+1) },
		func(img *Image) error { return errors.Join(img.Resize(ctx, 1<<20), img.Resize(ctx, 3*ObjectSize)) },
	} {
		img := open(t, p, "target")
		must(t, errors.Join(change(img), img.Close()))
		wrongBase("target", diff, BaseError{Snapshot: "one"})
		must(t, Rollback(ctx, p, "target", "one"))
	}

	must(t, Clone(ctx, p, "source", "one", p, "clone"))
	wrongBase("clone", diff, BaseError{Snapshot: "one", Missing: true})
	wrongBase("clone", full, BaseError{})

	// Writes that change no byte are no change.
	img := open(t, p, "target")
	put(t, img, 0, before[:1<<20])
	refused(t, ImportDiff(ctx, elsewhere(t, p), "target", piped(diff)), ErrBusy)
	must(t, img.Close())
	must(t, ImportDiff(ctx, p, "target", piped(diff)))
	sameBytes(t, "the image", contents(t, p, "target", ""), after)
}
